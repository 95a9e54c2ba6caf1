// The doubly robust censoring unbiased transformation (Rubin and van der Laan, 2007) of the
// restricted survival time min(T, horizon), under right censoring and left truncation.
#ifndef METATREES_EXPLAIN_CENSORING_TRANSFORM_H
#define METATREES_EXPLAIN_CENSORING_TRANSFORM_H
#include "common/numbers.h"

namespace metatrees {

// Returns one pseudo-observation per subject. Its expectation is that of min(T, horizon) if either
// `survival` is correct, or censoring and entry depend only on the subject's element of `strata`.
// `event_times` has the columns time, event indicator and, optionally, entry time.
// survival(i, k) is subject i's P(T > (k + 1) * horizon / survival.cols).
Doubles compute_pseudo_observations(MatrixView event_times, Span<const double> weights,
                                    Span<const int> strata, MatrixView survival, double horizon);

}  // namespace metatrees
#endif
