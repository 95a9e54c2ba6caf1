// Discretises a continuous distribution: each point of a grid receives the probability of its cell,
// the set of values that are nearer to it than to any other point.
#ifndef METATREES_DISTRIBUTIONS_DISCRETISATION_H
#define METATREES_DISTRIBUTIONS_DISCRETISATION_H
#include <functional>

#include "distributions/mixture.h"

namespace metatrees {

// For a response that takes only the increasing `support_points`. Discretises the Student t
// components of `continuous`, ignoring their bounds, and copies its point masses. A fraction
// `unseen_value_probability` of the components' weight goes to one wide component instead, for
// values that are not among the support points. `out` must be empty.
void discretise_to_support(const Mixture& continuous, Span<const double> support_points,
                           double unseen_value_probability, Mixture& out);

// The points on which to discretise `continuous`: `lattice_points`, continued within its bounds as
// far as its components reach, in `storage` if need be. Empty if those would be too many, as far
// along a trend. The mixture is then left continuous.
Span<const double> extend_lattice(const Mixture& continuous, Span<const double> lattice_points,
                                  Doubles& storage);

// For a non-negative variable that is rounded to multiples of `resolution`, given its survival
// function P(Y > y). Adds the point masses to `out`; the last one includes the remaining tail.
void discretise_to_multiples(const std::function<double(double)>& survival_function,
                             double resolution, Mixture& out);

// The nearest to y of at least two increasing `support_points`; the lower one in a tie.
double find_nearest_support_point(Span<const double> support_points, double y);

}  // namespace metatrees
#endif
