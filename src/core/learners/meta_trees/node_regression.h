// The Bayesian linear regression at one node of a meta-tree, under a normal-inverse-Wishart prior.
// It fits the residuals of the node's ancestors on the few columns that best explain them.
#ifndef METATREES_LEARNERS_META_TREES_NODE_REGRESSION_H
#define METATREES_LEARNERS_META_TREES_NODE_REGRESSION_H
#include "conjugate/gaussian_update.h"
#include "learners/meta_trees/leaf_model.h"

namespace metatrees {

// The positions of a regression's parameters, for D outcomes:
//
//   the weight of its rows
//   D intercepts, at the lower end of each regressor's range
//   the D x D squared scale of a new residual
//   the lower end of each regressor's range in the node, and then the upper ends
//   for each outcome, the coefficient of each regressor
struct RegressionLayout {
  static constexpr Index kRowWeight = 0;
  static constexpr Index kIntercepts = 1;
  // The rows of the matrix at get_slopes_offset(), which has a column for each regressor.
  static constexpr Index kLower = 0;
  static constexpr Index kUpper = 1;
  static constexpr Index kCoefficients = 2;

  Index outcome_count;

  Index get_scale_offset() const { return kIntercepts + outcome_count; }
  Index get_slopes_offset() const { return get_scale_offset() + outcome_count * outcome_count; }
  Index get_slope_size() const { return kCoefficients + outcome_count; }
};

// One stored regression.
struct RegressionView {
  RegressionView(const TreeArrays& tree, int model, RegressionLayout layout) {
    const Index slope_begin = model == 0 ? 0 : tree.regression_headers[model - 1].slope_end;
    const RegressionHeader& header = tree.regression_headers[model];
    features = {tree.slope_features.data() + slope_begin, header.slope_end - slope_begin};
    parameters = tree.leaf_parameters.data() + model * layout.get_slopes_offset() +
                 slope_begin * layout.get_slope_size();
    is_bimodal = header.mode_count > 0;
  }
  float get_row_weight() const { return parameters[RegressionLayout::kRowWeight]; }

  Span<const int> features;  // Of its slopes.
  const float* parameters;
  bool is_bimodal;
};

struct RegressionPrior {
  double intercept_precision;
  double slope_precision;  // Over the variance of the slope's column in the node.
  double df;
  const double* scale;  // Outcomes by outcomes.
};

class NodeRegression {
 public:
  NodeRegression(Index outcome_count, const MetaTreeHyperparameters& hyperparameters)
      : outcome_count_(outcome_count), hyperparameters_(hyperparameters) {}

  // Appends a regression of `residuals` to `models`, and returns its log evidence.
  double fit(const Subsample& sample, const NodeRows& node, const RegressionPrior& prior,
             LeafModelBuffers& models);
  // Subtracts the last fit from the residuals of its `node`.
  void subtract_fit(const NodeRows& node);

  // Of the last fit.
  const std::vector<int>& get_columns() const { return columns_; }  // The best first.
  double get_row_weight() const { return row_weight_; }
  const Doubles& get_residual_covariance() const { return covariance_; }
  double compute_slope_gain(Index slope) const {
    return row_weight_ / 2 * std::log1p(explained_ratios_[slope]);
  }

  Doubles residuals;        // Rows of the sample by outcomes, row-major.
  Floats allows_slope;      // 1 or 0 for each column of the sample.
  Floats search_residuals;  // Scratch: one for each row of the sample.

 private:
  void compute_column_gains(const Subsample& sample, const NodeRows& node,
                            const RegressionPrior& prior);
  void select_columns(const Subsample& sample, const NodeRows& node, const RegressionPrior& prior);
  void write_ranges(const NodeRows& node, float* slopes);
  void accumulate_statistics(const Subsample& sample, const NodeRows& node);
  void compute_posterior(const RegressionPrior& prior);
  void write_parameters(const RegressionPrior& prior, float* parameters);

  Index outcome_count_;
  const MetaTreeHyperparameters& hyperparameters_;

  std::vector<int> columns_;
  double row_weight_ = 0;
  Doubles covariance_;
  Doubles explained_ratios_;  // For each slope, the variance it explains over the residual one.

  GaussianUpdate update_;
  Doubles origin_;
  Doubles block_;  // For some rows: 1, the regressors and the residuals, times the weight's root.
  std::vector<int> block_rows_;  // 0, 1, 2, ...
  Doubles gram_;
  Doubles statistics_;
  Doubles column_means_;
  Doubles coefficients_;  // For each outcome, the intercept and then the slopes.
  Floats column_gains_;
  Floats ranges_;
  Floats sums_;
  Floats infinite_thresholds_;
};

}  // namespace metatrees
#endif
