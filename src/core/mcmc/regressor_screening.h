// Selects the regressors of linear leaves by forward selection, with the threshold 2 log(p) of the
// risk inflation criterion (Foster and George, 1994) as the stopping rule.
#ifndef METATREES_MCMC_REGRESSOR_SCREENING_H
#define METATREES_MCMC_REGRESSOR_SCREENING_H
#include "common/numbers.h"

namespace metatrees {

// Returns the sorted indices of at most `max_count` columns of `x` that predict the columns of `y`.
// Uses at most 1,000 evenly spaced rows.
std::vector<int> screen_regressors(MatrixView x, MatrixView y, Index max_count);

}  // namespace metatrees
#endif
