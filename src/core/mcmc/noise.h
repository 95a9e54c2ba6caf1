// Estimates the noise distribution of a meta-tree with one Gaussian outcome: fits a location-scale
// mixture of Student t distributions to the standardised leave-one-out residuals by
// expectation-maximisation (EM), and chooses the number of components by the Bayesian information
// criterion (BIC). Residuals far beyond the rest get components of their own
// (distributions/tail_components.h), and are left out of the EM.
#ifndef METATREES_MCMC_NOISE_H
#define METATREES_MCMC_NOISE_H
#include "mcmc/loo_predictor.h"

namespace metatrees {

// A training row with its leave-one-out predictive distribution.
struct LooObservation {
  double y;
  double weight;
  std::vector<LooComponent> components;
};

struct NoiseFit {
  NoiseMixture mixture;
  double log_score;  // The log likelihood minus the BIC penalty, per unit of weight.
};

// `min_scale` is a lower limit on the scale of a component, in the units of the response. The
// result is the identity mixture unless another has a better BIC.
NoiseFit fit_noise_mixture(const std::vector<LooObservation>& observations, double min_scale,
                           const Runtime& runtime);

}  // namespace metatrees
#endif
