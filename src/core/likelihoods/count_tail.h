// Very large counts that the features do not explain. They would dominate the Poisson loss, so they
// are separated by a finite mixture (McLachlan and Peel, 2000):
//
//   bulk  negative binomial, with a mean proportional to the learners' out-of-fold prediction
//   tail  geometric, with a mean proportional to the exposure
//
// The bulk is at least as dispersed as a geometric distribution, so a count that a learner predicts
// to within its order of magnitude stays in it. Learners and the stacker are fitted to the bulk,
// and the calibrator adds the tail's events back to the mean.
#ifndef METATREES_LIKELIHOODS_COUNT_TAIL_H
#define METATREES_LIKELIHOODS_COUNT_TAIL_H
#include <optional>

#include "data/dataset.h"

namespace metatrees {

struct CountTail {
  Doubles responsibilities;  // For each row, the posterior probability that it is in the tail.
  Response bulk;             // Each count, with that probability replaced by the bulk's mean.
  double row_count = 0;      // The weighted sum of the responsibilities.
  double excess_rate = 0;    // The events that `bulk` lacks, for each unit of exposure.
};

// `expected_counts` has an out-of-fold prediction for each row. Empty unless the mixture improves
// on the bulk alone by the Bayesian information criterion.
std::optional<CountTail> fit_count_tail(const Response& response, const Doubles& expected_counts);

}  // namespace metatrees
#endif
