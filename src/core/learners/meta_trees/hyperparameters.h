// The hyperparameters of the meta-trees. Each value was chosen empirically unless its comment gives
// another source.
#ifndef METATREES_LEARNERS_META_TREES_HYPERPARAMETERS_H
#define METATREES_LEARNERS_META_TREES_HYPERPARAMETERS_H
#include "common/archive.h"

namespace metatrees {

struct MetaTreeHyperparameters {
  // The number of trees. See tree_count.h.

  // A tree pays for its time if it lowers the ensemble's loss by this fraction. Above
  // `gain_row_count` rows a tree is a larger part of the time, so the fraction grows as their root.
  double min_gain_per_tree = 6e-4;
  double min_class_gain_per_tree = 2e-3;  // Log loss varies more between trees than squared error.
  double gain_row_count = 2500;
  Index max_trial_score_count = 3000;  // Rows times outputs. Bounds the cost of the estimate.

  // The columns of one tree.

  Index max_column_count = 24;      // Features and base scores together.
  Index max_base_score_count = 6;   // Of those columns.
  double min_feature_weight = 0.1;  // Added to the root of each feature's relative importance.
  float base_score_log_prior = -2;  // Of a split on a base score, relative to one on a feature.
  // A tree gets base scores with probability min(max_base_score_prob, base_score_row_count / rows).
  // With many rows the trees find the additive part themselves.
  double max_base_score_prob = 0.4;
  double base_score_row_count = 2000;

  // The split search.

  // A larger node selects its split, its regressors and its modes on this many of its rows.
  Index max_search_row_count = 700;
  double min_split_prob = 0.05;  // A split with a lower posterior probability is pruned.

  // Gaussian leaves. A child's prior expects `child_variance_ratio` of its parent's residual
  // variance, with `child_df` degrees of freedom. Prior precisions are in rows.

  double child_variance_ratio = 0.6;
  double child_df = 3;
  double child_slope_precision = 0.5;
  double root_slope_precision = 0.01;
  Index min_rows_per_slope = 3;
  Index min_rescoring_row_count = 12;
  // A child weighs at least max(min_child_weight, sqrt(rows / child_weight_row_count)), which
  // bounds the size of a large fit.
  double min_child_weight = 2;
  double child_weight_row_count = 600;
  // Beyond a regressor's range of width w, a slope adds variance for a distance of at most
  // w (extrapolation_limit + extrapolation_limit_growth w).
  float extrapolation_limit = 2;
  float extrapolation_limit_growth = 10;

  // Bimodal Gaussian leaves, which have a regression for each mode.

  Index min_bimodal_row_count = 20;
  // Kurtosis less squared skewness is 1 for two points, 1.8 for a uniform and 3 for a normal.
  double max_bimodal_kurtosis = 1.8;
  double mode_variance_divisor = 10;  // A child's prior variance over a mode's.
  double mode_intercept_precision = 0.05;
  double bimodal_log_prior = -3;

  // Categorical leaves. A child's prior has its parent's posterior mean.

  double child_concentration = 1;  // In rows.
  float min_categorical_child_weight = 1;
  // Times the null probabilities, it is added to the trees' probabilities before their logarithm.
  double probability_smoothing = 0.004;

  // Rate leaves. A child's prior has its parent's posterior mean.

  double child_gamma_shape = 8;  // In events.
  float min_rate_child_weight = 5;

  // Prediction.

  // A node with less posterior probability of being a row's leaf gives no component, and passes
  // that probability to the next node on the row's path.
  double min_component_weight = 0.08;

  // These bound the memory of many classes or outcomes. With more classes than the first, a node
  // stores only those that it has. Components with more parameters than the second are pooled.
  Index max_dense_class_count = 32;
  Index max_component_size = 64;

  // Only those that predictions read.
  void serialize(Archive& archive) {
    archive.field("child_concentration", child_concentration);
    archive.field("max_dense_class_count", max_dense_class_count);
    archive.field("max_component_size", max_component_size);
    archive.field("child_df", child_df);
    archive.field("extrapolation_limit", extrapolation_limit);
    archive.field("extrapolation_limit_growth", extrapolation_limit_growth);
    archive.field("min_component_weight", min_component_weight);
  }
};

}  // namespace metatrees
#endif
