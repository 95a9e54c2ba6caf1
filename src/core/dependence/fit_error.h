// The error of a forest's fitted mean, as a Gaussian process of low rank over the features, in
// units of the noise's standard deviation.
//
// The fit is approximated by a linear smoother of the training rows: a ridge regression, plus a
// forest of totally randomised trees (Geurts, Ernst and Wehenkel, 2006) on its residuals. The error
// is that smoother applied to the training rows' noise. Its overall mean is one exact factor, and
// the rest is sketched by smoothing simulated noise. The smoothed out-of-fold residuals are one
// more factor, which stands for the bias of the fit.
#ifndef METATREES_DEPENDENCE_FIT_ERROR_H
#define METATREES_DEPENDENCE_FIT_ERROR_H
#include "dependence/shared_effects.h"
#include "tree/extra_trees.h"
#include "tree/splits.h"

namespace metatrees {

struct FitErrorData {
  FeatureMatrix features;
  Span<const double> feature_importance;  // Non-negative; empty if all are equal.
  RowKeys keys;
  // For each row: its weight in the fit, how many observations of average precision it holds, and
  // the precision of each relative to the average.
  Span<const double> weights;
  Span<const double> observation_counts;
  Span<const double> precisions;
};

struct TrainingNoise {
  VarianceComponents components;  // The rest of the unit variance is independent.
  Doubles residuals;              // Standardised; NaN where unknown.
  Span<const double> origins;     // Of the forecasts that gave the residuals; empty without a time.
};

class FitError {
 public:
  // Including the residuals. The relative error of a sketched variance is sqrt(2 / 63).
  static constexpr Index kSketchSize = 64;
  static constexpr Index kFactorCount = 1 + kSketchSize;

  void fit(const FitErrorData& data, const TrainingNoise& noise, const Runtime& runtime);
  void serialize(Archive& archive);

  // Writes kFactorCount values for `row` of the new `features`. The first is the overall mean's.
  void compute_loadings(const FeatureMatrix& features, Index row, double* loadings) const;

 private:
  // A standardised numeric feature, or the centred indicator of one level of a factor.
  struct Regressor {
    int feature = 0;
    int level = 0;  // 0 for a numeric feature.
    double centre = 0;
    double scale = 1;

    double evaluate(MatrixView x, Index row) const;
    void serialize(Archive& archive);
  };

  void select_regressors(const FitErrorData& data, const Doubles& weights, double effective_count);
  void grow_trees(const FitErrorData& data, double effective_count);
  void fit_ridge(const FitErrorData& data, const Doubles& weights, double effective_count,
                 const TrainingNoise& noise, const Runtime& runtime);
  void fit_leaves(const FitErrorData& data, const Doubles& weights, const TrainingNoise& noise,
                  const Runtime& runtime);
  void add_regression(MatrixView x, Index row, double factor, double* sketch) const;
  int find_leaf(const FeatureMatrix& features, Index row, Index tree) const;

  double mean_sd_ = 0;
  std::vector<Regressor> regressors_;
  ExtraTrees<double, int> trees_;  // A leaf is its own index.
  // kSketchSize values for each regressor, and for each leaf.
  Array<double> coefficients_;
  Array<double> leaf_values_;
};

}  // namespace metatrees
#endif
