// The hyperparameters of the conditional density estimator. Each value was chosen empirically
// unless its comment gives another source.
#ifndef METATREES_CALIBRATION_DENSITY_HYPERPARAMETERS_H
#define METATREES_CALIBRATION_DENSITY_HYPERPARAMETERS_H
#include "common/archive.h"

namespace metatrees {

struct DensityHyperparameters {
  // The neighbour forests. Where g = sqrt(rows / leaf_growth_row_count) exceeds 1, leaf weights are
  // multiplied by g and tree counts divided by sqrt(g), which bounds the forests' size.

  Index max_column_count = 16;
  // With this many observations for each distinct row of features, they read only the features.
  double min_feature_only_cell_weight = 30;
  Index max_search_row_count = 100;  // A larger node is searched on this many of its rows.
  double min_forest_weight = 0.05;   // A forest with less weight in the pool is dropped.
  double leaf_growth_row_count = 2400;
  Index residual_tree_count = 18;
  float residual_leaf_weight = 10;
  Index residual_class_count = 6;  // The quantile classes that the residual forest separates.
  Index response_tree_count = 42;
  float response_leaf_weight = 1.5;

  // The kernels. For n residuals there are
  // min(max_kernel_count, min_kernel_count + kernels_per_doubling log2(1 + n)).

  Index max_kernel_count = 28;
  double min_kernel_count = 4;
  double kernels_per_doubling = 2.2;
  Index response_bin_count = 96;
  // The outermost bins have about this many rows, but start within `max_bin_z` on the normal scale.
  double tail_row_count = 2;
  double max_bin_z = 3.2;
  double bandwidth_ratio = 0.75;   // A kernel's scale over the spacing of the kernels near it.
  double max_spacing_ratio = 1.5;  // That spacing over the spacing on either side alone.
  double min_bandwidth = 1e-3;     // In units of a row's scale.
  double kernel_df = 30;
  double tail_kernel_df = 4;  // Of the first and the last kernel.

  // The linear pool.

  Index max_pool_row_count = 1500;
  int max_pool_iteration_count = 40;
  // The Dirichlet prior keeps every weight positive, and favours smooth estimates when rows are
  // few.
  double base_pseudocount = 3;    // For the base learners' own distribution.
  double smooth_pseudocount = 1;  // For the residuals of similar residuals and of all rows.
  double default_pseudocount = 0.15;
  // For a normal distribution, a relative change in the CRPS equals the change in the log score.
  // The objective counts it this many times.
  double crps_weight = 2;
  // Added to a row's best likelihood, so that an outlier does not choose the scale multiplier.
  double min_density = 1e-4;  // In units of the row's scale.
  double min_probability = 1e-5;

  // The scale multiplier and the recalibration.

  double log_multiplier_step = 0.18;  // The multipliers tried are exp(-k step) for k = 0, 1, 2.
  double coverage_penalty = 3;        // For each squared standard error of tail coverage.
  Index recalibration_term_count = 10;
  double min_recalibration_density = 0.3;

  // Only those that predictions read.
  void serialize(Archive& archive) {
    archive.field("min_recalibration_density", min_recalibration_density);
  }
};

}  // namespace metatrees
#endif
