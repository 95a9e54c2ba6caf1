// The negative log posterior of VarianceCoefficients, given the out-of-fold rows. The parameters
// are the logs of the coefficients. Each row is represented by a stratified sample of its
// components, which count as t distributions of 7 or 31 degrees of freedom, since those densities
// need no logarithm.
#ifndef METATREES_CALIBRATION_VARIANCE_OBJECTIVE_H
#define METATREES_CALIBRATION_VARIANCE_OBJECTIVE_H
#include "calibration/variance_model.h"

namespace metatrees {

// Chosen empirically, on the `tune` tables of bench/README.md and on simulations, unless stated.
struct VarianceHyperparameters {
  // The normal prior of the log coefficients. The intercept's mean comes from the residuals.
  double log_spread_mean = -0.7;
  double log_spread_precision = 2;
  double log_within_weight_mean = -0.7;
  double log_model_weight_mean = -2;
  double log_between_learner_weight_mean = -1;
  double log_weight_precision = 0.5;

  // The out-of-distribution variance starts at this quantile of the model variances. It has its
  // full weight unless the stacked error is this many times smaller than the learners'.
  double training_variance_probability = 0.998;
  double error_ratio_margin = 1.5;

  // The final error ratio.
  double fitted_parameter_count = 5;
  double max_squared_residual = 9;   // Three standard deviations.
  double min_remaining_error = 0.3;  // After the trees' excess variance is removed.
  double min_tree_count = 20;        // With fewer, the trees gain less from the other folds.

  // The trees' terms in the variance of the mean. Chosen for 95% coverage of simulated means.
  double mean_spread = 0.25;
  double mean_within_weight = 0.01;

  // These bound the cost.
  Index max_row_count = 2000;
  Index components_per_row = 12;
  int max_iterations = 30;
};
inline constexpr VarianceHyperparameters kVarianceOptions;

class VarianceObjective {
 public:
  VarianceObjective(const StackingData& stacking, const std::vector<VarianceFeatures>& features,
                    Index outcome);

  VarianceCoefficients minimise() const;

  const Doubles& get_prior_mean() const { return prior_mean_; }
  // Adds the gradient to `gradient`.
  double evaluate(const Doubles& parameters, Doubles& gradient) const;

 private:
  struct Row {
    double weight;
    double model_variance;
    double between_learner_variance;
    Index component_count;
  };
  struct Component {
    double residual;   // At a spread of 0.
    double deviation;  // Of its location from the components' mean.
    double squared_scale;
    double multiplicity;  // In the sample.
    bool has_heavy_tails;
  };

  VarianceCoefficients to_coefficients(const Doubles& parameters) const;

  std::vector<Row> rows_;
  std::vector<Component> components_;
  Doubles prior_mean_;
  double min_intercept_;
};

}  // namespace metatrees
#endif
