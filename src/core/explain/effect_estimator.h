// Average treatment effects and dose-response curves by debiased machine learning (Chernozhukov and
// others, 2018), with cluster-robust standard errors.
//
// The response minus its out-of-fold prediction is regressed on an EffectDesign. As in augmented
// inverse probability weighting (AIPW), the estimate is a mean of predictions plus a weighted sum
// of residuals. Here the regression implies the weights: they balance the covariates and the
// propensity scores, and avoid the extreme values of inverse probabilities.
#ifndef METATREES_EXPLAIN_EFFECT_ESTIMATOR_H
#define METATREES_EXPLAIN_EFFECT_ESTIMATOR_H
#include <optional>

#include "common/runtime.h"
#include "explain/effect_design.h"

namespace metatrees {

// Every field is NaN if the training rows cannot identify the effect.
struct EffectEstimate {
  double value = kNaN;
  double standard_error = kNaN;
  double degrees_of_freedom = kNaN;  // Of the t distribution for a confidence interval.
};

class EffectEstimator {
 public:
  // Fits to those of `rows` whose treatments are not missing. `data` must outlive the estimator.
  EffectEstimator(const EffectData& data, const std::vector<int>& rows, const Runtime& runtime);

  // The mean response of `population` with the treatments set to each element of `to`. If `from`
  // is not empty, the mean at its corresponding element is subtracted.
  std::vector<EffectEstimate> estimate_effects(const TargetPopulation& population,
                                               const std::vector<TreatmentValues>& to,
                                               const std::vector<TreatmentValues>& from,
                                               const Runtime& runtime) const;
  // For each row of `data`, the part of its fitted mean that is due to its observed treatments.
  // Centred to a weighted mean of 0, and 0 for rows that were not fitted.
  Doubles compute_treatment_terms() const;

 private:
  // Sums over the rows of one cluster. A row's balancing weight is its coefficient in the estimate.
  struct ClusterInfluence {
    double weighted_residual = 0;
    double sampling_influence = 0;
    double squared_balancing_weight = 0;
  };

  TreatmentValues get_treatment_values(Index row) const;
  bool has_clusters() const { return data_.cluster_ids.size > 0; }
  // Without cluster ids, each row is its own cluster.
  Index get_cluster_index(Index row) const {
    return has_clusters() ? data_.cluster_ids[row] - 1 : row;
  }
  // Whether a row of weight w represents w independent clusters of one row each.
  bool has_replicated_rows() const { return data_.has_frequency_weights && !has_clusters(); }
  Index get_column_count() const { return length(regression_->get_coefficients()); }
  const double* get_design_row(Index i) const { return &design_matrix_[i * get_column_count()]; }

  Doubles compute_knot_weights(TreatmentValues values) const;
  Doubles compute_centred_ice_curve(const Covariates& covariates, Index row) const;
  double compute_heterogeneity_offset(Index row) const;
  void fit_ice_centring();
  double compute_effective_sample_size() const;
  void compute_regression_targets();
  void fit_regression();
  std::optional<double> find_change_point(Index treatment) const;
  void compute_cluster_leverages();
  EffectEstimate estimate_uncertainty(const Doubles& contrast, const TargetPopulation& population,
                                      const Doubles& sampling_influence) const;

  const EffectData& data_;
  std::vector<int> rows_;
  double total_weight_ = 0;
  // These have one element, or one matrix row, per element of `rows_`.
  Doubles weights_;
  std::vector<Doubles> controls_;
  Doubles design_matrix_;  // Row-major.
  Doubles targets_;        // Out-of-fold residuals, standardised by `target_standardiser_`.
  Doubles residuals_;      // Of the regression.

  ScalarStandardiser target_standardiser_;
  Doubles knot_frequencies_;  // The distribution of the observed treatments over the knots.
  Doubles mean_ice_curve_;    // At the knots, after each row's level is removed.
  Doubles cluster_leverages_;
  std::optional<EffectDesign> design_;
  std::optional<BlockRidgeRegression> regression_;
};

}  // namespace metatrees
#endif
