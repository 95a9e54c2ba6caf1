// The spike-and-slab distribution of one coefficient, as a prior and as the sampler's proposal.
#ifndef METATREES_LEARNERS_SPARSE_LINEAR_PROPOSAL_H
#define METATREES_LEARNERS_SPARSE_LINEAR_PROPOSAL_H
#include <array>

#include "common/random.h"
#include "common/special.h"
#include "learners/panel_matrix.h"

namespace metatrees {

// The distribution of one coefficient: 0, or normal with the given odds.
struct SpikeSlab {
  double log_odds = 0;
  double mean = 0;
  double precision = 1;

  // Both log densities omit log(2 pi) / 2 from the normal, which cancels in an acceptance ratio.
  double compute_slab_log_density(double value) const {
    return (std::log(precision) - precision * square(value - mean)) / 2;
  }
  double compute_log_density(double value) const {
    const double log_spike_probability = -log_sum_exp(0, log_odds);
    if (value == 0) return log_spike_probability;
    return log_spike_probability + log_odds + compute_slab_log_density(value);
  }
  double draw_from_slab(Random& random) const {
    return mean + random.normal() / std::sqrt(precision);
  }
};

// Of the loss in one coefficient.
struct CoefficientDerivatives {
  double negative_gradient = 0;
  double curvature = 0;
};

// The posterior from a `prior` of mean 0 and the quadratic expansion of the loss at `coefficient`.
inline SpikeSlab compute_proposal(const SpikeSlab& prior, double dispersion,
                                  CoefficientDerivatives derivatives, double coefficient) {
  SpikeSlab proposal;
  proposal.precision = derivatives.curvature / dispersion + prior.precision;
  proposal.mean = (derivatives.negative_gradient + derivatives.curvature * coefficient) /
                  dispersion / proposal.precision;
  const double log_bayes_factor = (proposal.precision * square(proposal.mean) -
                                   std::log(proposal.precision / prior.precision)) /
                                  2;
  proposal.log_odds = prior.log_odds + log_bayes_factor;
  return proposal;
}

// The derivatives and the proposal of each of kPanelWidth columns.
struct PanelProposals {
  std::array<float, kPanelWidth> negative_gradients;
  std::array<float, kPanelWidth> curvatures;
  std::array<float, kPanelWidth> log_odds;
  std::array<float, kPanelWidth> inclusion_probabilities;
  std::array<float, kPanelWidth> slab_means;

  CoefficientDerivatives get_derivatives(Index lane) const {
    return {negative_gradients[lane], curvatures[lane]};
  }
};

}  // namespace metatrees
#endif
