// The distribution of an event time T under proportional hazards, where the hazard ratio follows a
// mixture of gamma distributions. The baseline cumulative hazard H(T) is then a Lomax mixture.
#ifndef METATREES_DISTRIBUTIONS_SURVIVAL_H
#define METATREES_DISTRIBUTIONS_SURVIVAL_H
#include "distributions/continuous.h"

namespace metatrees {

// For kSurvival mixtures, whose baseline_hazard defines H.
std::unique_ptr<ContinuousDistribution> make_survival_distribution();

// The restricted mean survival time, E min(T, horizon).
double compute_restricted_mean(Distribution& event_time, double horizon);

// Adds a component for the distribution of the mean event time, when the hazard ratio is gamma with
// `shape` and the mean time is locally proportional to ratio^-elasticity. The component is inverse
// gamma with the given `mean`, and its coefficient of variation is proportional to `elasticity`.
void add_mean_time_component(double shape, double mean, double elasticity, double weight,
                             Mixture& out);

}  // namespace metatrees
#endif
