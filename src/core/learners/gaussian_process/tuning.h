// Estimates the covariance function by stochastic gradient descent on the loss of objective.h. Each
// batch is the nearest neighbours of one row, which are the rows that a prediction depends on most.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_TUNING_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_TUNING_H
#include "common/random.h"
#include "learners/gaussian_process/covariance.h"
#include "learners/gaussian_process/input_warp.h"
#include "learners/gaussian_process/targets.h"
#include "learners/input_columns.h"

namespace metatrees {

struct TunedCovariance {
  CovarianceFunction function;
  std::vector<int> stationary_columns;  // The columns that the stationary kernels read.
  std::vector<InputWarp> warps;         // For each of those.
};

TunedCovariance tune_covariance(const LearnerInputs& inputs, Span<const InputColumn> columns,
                                const RegressionTargets& targets, Span<const int> rows,
                                const Random& random, Runtime& runtime);

}  // namespace metatrees
#endif
