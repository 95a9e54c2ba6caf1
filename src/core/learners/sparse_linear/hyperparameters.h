// The fixed settings of the sparse linear learner. Chosen empirically, on simulations like those of
// bench/wide.R, unless stated otherwise. spike_slab_sampler.h defines the model.
#ifndef METATREES_LEARNERS_SPARSE_LINEAR_HYPERPARAMETERS_H
#define METATREES_LEARNERS_SPARSE_LINEAR_HYPERPARAMETERS_H
#include "common/numbers.h"

namespace metatrees {

// A chain stops at `max_sweep_count` sweeps or when it has done `max_work`, but not before
// `min_sweep_count`. A unit of work is one read of an entry of the design matrix.
struct ChainLength {
  double min_sweep_count;
  double max_sweep_count;
  double max_work;
};

struct SparseChainLengths {
  ChainLength all_rows;
  ChainLength fold;  // Serves only the out-of-fold scores.
};

struct SparseLinearHyperparameters {
  // Where the learner is used. With more rows for each feature, selection gains little.
  Index min_feature_count = 20;
  Index max_rows_per_feature = 5;
  Index max_output_count = 10;       // The cost grows as its square.
  Index max_design_size = 25000000;  // Rows times columns. Bounds a thread's memory at 100 MB.

  // The expected model size is exponential with this mean, on a geometric grid.
  double mean_model_size = 10;
  double min_model_size = 0.5;
  double model_size_grid_ratio = 1.15;
  double max_inclusion_probability = 0.9;

  // The variance of the linear predictor has a scaled inverse chi-squared prior. Its scale is a
  // fraction of the null variance: that of the working response at the null scores.
  double signal_df = 4;
  double signal_fraction = 0.5;
  double max_null_variance = 4;  // That of two balanced classes.
  // The noise variance of an identity link likewise, with 1 degree of freedom.
  double noise_fraction = 0.01;

  int max_initial_model_size = 15;  // For the forward selection that starts a chain.

  SparseChainLengths full_chains{{25, 300, 2e8}, {10, 50, 3e7}};
  SparseChainLengths reduced_chains{{15, 80, 6e7}, {5, 15, 1e7}};
  double work_per_loss = 100;  // For the loss of one row and output.
  double burn_in_fraction = 0.2;
};
inline constexpr SparseLinearHyperparameters kSparseLinear;

}  // namespace metatrees
#endif
