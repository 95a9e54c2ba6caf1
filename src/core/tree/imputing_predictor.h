// The base class of tree predictors, which handles missing feature values (NaN) by
// nearest-neighbour hot-deck multiple imputation. Each of the nearest training rows donates its
// values in turn, and the resulting mixtures are pooled, so the predictive distribution includes
// the imputation uncertainty. A factor level that was not seen in training is imputed likewise, but
// only from rows in which that factor is observed.
#ifndef METATREES_TREE_IMPUTING_PREDICTOR_H
#define METATREES_TREE_IMPUTING_PREDICTOR_H
#include <map>

#include "distributions/mixture.h"
#include "tree/splits.h"

namespace metatrees {

struct ImputationSettings {
  int donor_count;
  // The kernel bandwidth that smooths the donors' predictions, relative to their dispersion.
  double bandwidth;
  // For each feature, the value that marks a missing training value, or 0. If empty, an unseen
  // level is imputed as a missing value is.
  Span<const int> missing_codes;
  // For each missing indicator, the one-based feature that it describes; negative for the others.
  Span<const int> indicator_sources;
};

class ImputingPredictor : public Predictor {
 public:
  // `x` holds the rows to predict. `exposure` has a value for each, or is null for exposures of 1.
  ImputingPredictor(const FeatureMatrix& training_features, ImputationSettings imputation,
                    MatrixView x, const double* exposure)
      : training_features_(training_features),
        imputation_(imputation),
        x_(x),
        exposure_(exposure),
        point_(x.cols) {}

  void predict_mixture(Index row, Mixture& out) override;

 protected:
  // Appends the components for `point`, one of `imputation_count` imputations of a row. Their
  // weights must sum to 1 / imputation_count.
  virtual void add_components(const double* point, double exposure, int imputation_index,
                              int imputation_count, Mixture& out) = 0;

  // Makes `row` the current row and returns its number of imputations, 1 if it is complete.
  int load_row(Index row);
  // Returns the current row with its missing values taken from donor `imputation_index`.
  const double* impute_row(int imputation_index);
  double get_exposure(Index row) const { return exposure_ == nullptr ? 1 : exposure_[row]; }

  FeatureMatrix training_features_;

 private:
  using Donors = std::vector<std::pair<double, Index>>;  // (distance, training row)

  // Evenly spaced training rows in which `feature` is observed; for kNone, any training rows.
  const std::vector<Index>& get_donor_candidates(int feature);
  void compute_feature_scales();
  // The candidates for `feature` that are nearest to the current row, nearest first.
  Donors find_donors(int feature);

  ImputationSettings imputation_;
  MatrixView x_;
  const double* exposure_;
  Doubles point_;
  Doubles feature_scales_;  // Mean absolute differences between candidate donors; computed once.
  std::vector<int> missing_features_;
  Donors donors_;                                            // Shared by missing_features_.
  std::vector<std::pair<int, Donors>> unseen_level_donors_;  // By feature.
  std::map<int, std::vector<Index>> donor_candidates_;       // By feature; each computed once.
};

}  // namespace metatrees
#endif
