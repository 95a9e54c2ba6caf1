// The bounds of several outcomes, imposed by the reflection method (Schuster, 1985): an unbounded
// latent vector is reflected at the bounds, coordinate by coordinate, until it lies within them.
#ifndef METATREES_DISTRIBUTIONS_OUTCOME_BOUNDS_H
#define METATREES_DISTRIBUTIONS_OUTCOME_BOUNDS_H
#include "distributions/mixture.h"

namespace metatrees {

// The closed interval of one outcome. Either bound, or both, may be infinite.
struct Bounds {
  double lower;
  double upper;

  double get_width() const { return upper - lower; }
  bool contains(double y) const { return y >= lower && y <= upper; }
  double reflect(double latent_value) const;
};

// One element for each outcome, or none if all are unbounded.
using OutcomeBounds = std::vector<Bounds>;

// Prepares the kStudent components of `mixture` for reflection. A location outside its bounds moves
// to the nearest one, since reflection would otherwise reverse a trend that crosses it. A scale is
// limited to half the width of the bounds, the largest standard deviation that they allow.
void constrain_components(const OutcomeBounds& bounds, Mixture& mixture);

// Maps `y`, a draw from the unconstrained kStudent `component`, to a draw from its constrained and
// reflected counterpart.
void constrain_draw(const OutcomeBounds& bounds, const double* component, double* y);

// Writes to the empty `out` the distribution of the reflection of coordinate `outcome` of the
// kStudent mixture `latent`. It is a mixture of the mirror images of the components, truncated to
// `bounds`. With two finite bounds they form an infinite series, whose negligible terms are
// omitted.
void reflect_marginal(const Mixture& latent, Index outcome, Bounds bounds, Mixture& out);

// The mean of the distribution that reflect_marginal() gives.
double compute_reflected_mean(const Mixture& latent, Index outcome, Bounds bounds);

// Shifts the locations of the constrained mixture `latent`, within `bounds`, so that its reflection
// has the same means as that of `reference`.
void match_reflected_means(const OutcomeBounds& bounds, const Mixture& reference, Mixture& latent);

}  // namespace metatrees
#endif
