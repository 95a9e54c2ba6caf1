// The change of variables from the transformed response z, on which a model was fitted, back to the
// response y.
#ifndef METATREES_DISTRIBUTIONS_TRANSFORMED_H
#define METATREES_DISTRIBUTIONS_TRANSFORMED_H
#include "distributions/continuous.h"

namespace metatrees {

// The distribution of y, given the distribution `base` of z = transform(y).
std::unique_ptr<ContinuousDistribution> make_transformed_distribution(
    std::unique_ptr<ContinuousDistribution> base, Transform transform);

// The inverse transform of a point mass or a bound. Rounds the result to 12 significant digits if
// that has the same transform, so that it compares equal to the value in the data.
double invert_transform_exactly(Transform transform, double z);

// The limits of y, given the non-empty `limits` of z.
Limits invert_limits(Transform transform, Limits limits);

}  // namespace metatrees
#endif
