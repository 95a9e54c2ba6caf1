// A fast scorer for Gaussian regression. It computes the evidence from the pivots of I + Z'Z, where
// Z holds the whitened rows. It does not centre the data, which makes it several times faster than
// GaussianUpdate but less accurate when Z is large.
#ifndef METATREES_CONJUGATE_GRAM_SCORER_H
#define METATREES_CONJUGATE_GRAM_SCORER_H
#include "conjugate/family.h"
#include "conjugate/gaussian_update.h"

namespace metatrees {

// Returns null if `records` has no whitened rows, or if they are too large for accurate results.
std::unique_ptr<EvidenceScorer> make_gram_scorer(const GaussianUpdate& update,
                                                 const PackedRows& records);

}  // namespace metatrees
#endif
