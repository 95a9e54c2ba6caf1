// Conditions the Gaussian process on its training rows. Out-of-fold predictions follow in closed
// form from the inverse covariance matrix, so no fold is refitted.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_SOLVER_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_SOLVER_H
#include "learners/gaussian_process/posterior.h"
#include "learners/gaussian_process/tuning.h"

namespace metatrees {

// Conditions on `rows`, or on a subset if too many are identical. For the rows that it uses, adds
// to the out-of-fold scores of `result` and sets their variances. Also sets the two ratios of its
// diagnostics.
GaussianProcessPosterior solve_gaussian_process(const LearnerInputs& inputs,
                                                const Array<InputColumn>& columns,
                                                const RegressionTargets& targets,
                                                const TunedCovariance& covariance,
                                                const std::vector<int>& rows,
                                                Index max_leaf_row_count, LearnerFitResult& result,
                                                Runtime& runtime);

}  // namespace metatrees
#endif
