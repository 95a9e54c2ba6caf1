// Bayesian variable selection for a generalised linear model (Mitchell and Beauchamp, 1988; George
// and McCulloch, 1997). For each output, with p columns,
//
//   a coefficient is 0 with probability 1 - s / p, and otherwise normal with variance V / s,
//
// where the expected model size s and the signal variance V have hyperpriors. As in Guan and
// Stephens (2011), larger models thus have smaller effects, so the prior spans sparse and dense
// signals. The log likelihood is minus the loss over a dispersion.
//
// Each sweep updates one coefficient at a time by Metropolis-Hastings. The proposal is its
// conditional posterior under one step of iteratively reweighted least squares (Gamerman, 1997),
// which for squared error is the Gibbs sampler. Only a proposed change evaluates the loss. Each
// sweep also proposes to swap an included column for an excluded one.
#ifndef METATREES_LEARNERS_SPARSE_LINEAR_SPIKE_SLAB_SAMPLER_H
#define METATREES_LEARNERS_SPARSE_LINEAR_SPIKE_SLAB_SAMPLER_H
#include "common/random.h"
#include "learners/base_learner.h"
#include "learners/sparse_linear/hyperparameters.h"

namespace metatrees {

// The posterior mean of the coefficients given `rows`, as in LinearModelLayout and relative to the
// null scores. It averages the proposals' means, which have less variance than the draws.
Floats estimate_spike_slab_coefficients(const LearnerInputs& inputs, Span<const int> rows,
                                        ChainLength chain_length, const Random& random,
                                        const Runtime& runtime);

}  // namespace metatrees
#endif
