// The mixed distribution of a continuous part and point masses, as for a zero-inflated, a rounded
// or a discretised response.
#ifndef METATREES_DISTRIBUTIONS_POINT_MASSES_H
#define METATREES_DISTRIBUTIONS_POINT_MASSES_H
#include "distributions/continuous.h"

namespace metatrees {

// Extends `continuous`, which evaluates the components of a mixture, by the mixture's point masses.
// Their values are mapped to the scale of the response by the inverse of `transform`.
std::unique_ptr<Distribution> add_point_masses(std::unique_ptr<ContinuousDistribution> continuous,
                                               Transform transform);

}  // namespace metatrees
#endif
