// The fixed settings of the Gaussian process. Chosen empirically, unless stated otherwise.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_HYPERPARAMETERS_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_HYPERPARAMETERS_H
#include <array>

#include "common/numbers.h"

namespace metatrees {

// With n rows, tuning takes steps_per_root_row_count * sqrt(n) steps, within the limits.
struct TuningBudget {
  Index batch_row_count;
  double steps_per_root_row_count;
  Index min_step_count;
  Index max_step_count;
};

struct GaussianProcessHyperparameters {
  Index min_row_count = 20;
  Index max_output_count = 50;

  // The transform of a single continuous outcome. See targets.h.
  std::array<float, 7> transform_curvatures{0, 0.25F, 0.5F, 1, 2, 4, 8};
  Index max_transform_row_count = 5000;
  // In log probability for each row. A transform must make up for curving linear effects.
  double transform_penalty = 0.05;

  // Tuning of the kernel. The last budget is for Effort::kReduced.
  Index max_tuning_row_count = 4000;
  Index distant_row_count = 3;  // Of each batch.
  TuningBudget continuous_budget{160, 3.5, 40, 170};
  TuningBudget discrete_budget{128, 2.5, 30, 120};
  TuningBudget reduced_budget{64, 2.5, 30, 120};

  // The loss. See objective.h. A continuous outcome's is nearly its absolute error, and that of any
  // other response nearly its squared error, which is consistent for a mean.
  double log_score_fraction = 0.2;
  double log_score_df = 4;
  float continuous_huber_delta = 0.5F;
  float discrete_huber_delta = 3;
  float error_scale_rate = 0.2F;  // Of the moving average of the batches' errors.

  // Initial values. With d columns, a column of importance s has the log scale
  // log(s + prior_importance / d) / 2 + log_scale_offset in the Matern kernel, and that minus 1 in
  // the exponential one.
  double prior_importance = 0.5;
  double log_scale_offset = -0.3;
  float initial_log_variance = -2;
  float initial_log_noise_variance = -3;

  // Adam. The learning rate decreases linearly to 0 over the last 1 / decay_slope of the steps.
  double learning_rate = 0.15;
  double decay_slope = 2.5;
  float variance_rate_multiplier = 2;
  float mixing_rate_multiplier = 0.3F;
  float first_moment_rate = 0.2F;    // 1 - beta_1
  float second_moment_rate = 0.05F;  // 1 - beta_2
  float adam_epsilon = 1e-2F;
  float min_log_variance = -14;
  float max_log_variance = 6;

  // After this fraction of the steps, the stationary kernels keep only the columns with the largest
  // scales, and the Matern kernel gets a mixing matrix if there are enough rows.
  double screening_fraction = 0.25;
  Index max_dimension = 40;
  Index min_rows_per_mixed_dimension = 30;

  // The slopes of an InputWarp are this power of those that would make the input evenly spread,
  // which are limited to a factor `max_warp_ratio` from 1.
  float warp_exponent = 0.5F;
  float max_warp_ratio = 10;
  Index max_warp_row_count = 500;

  // Normal priors: of the log scales about their mean, and of the mixing matrix about 0.
  float log_scale_precision = 0.25F;
  float mixing_precision = 7;

  // The largest number of rows in a leaf of the k-d tree. The cost for each row is proportional to
  // its square. Up to `max_single_leaf_row_count` rows are one leaf in any case.
  Index leaf_row_count = 620;
  Index max_single_leaf_row_count = 1250;
  // If the process lowers the pilot learner's out-of-fold loss by the fraction `min_relative_gain`,
  // its n rows are solved again with leaves of max_exact_row_count^2 / n rows, provided that those
  // are `min_leaf_growth` times as large.
  double min_relative_gain = 0.02;
  Index max_exact_row_count = 2500;
  double min_leaf_growth = 1.5;

  // The least noise variance, relative to a row's prior variance: about 100 rounding errors of a
  // float.
  float min_jitter = 1e-5F;
  float rows_per_extra_jitter = 500;  // Rounding errors grow with the order of the matrix.
  float jitter_multiplier = 8;        // Applied each time that a factorisation fails.
  float max_jitter = 10;

  Index neighbour_count = 8;  // The training rows that a predictive variance is conditioned on.
  double max_sampling_variance_ratio = 2;
};
inline constexpr GaussianProcessHyperparameters kGaussianProcess;

}  // namespace metatrees
#endif
