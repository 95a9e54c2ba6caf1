// The marginal distribution of an off-diagonal entry of an inverse-Wishart matrix.
#ifndef METATREES_DISTRIBUTIONS_COVARIANCE_H
#define METATREES_DISTRIBUTIONS_COVARIANCE_H
#include "distributions/continuous.h"

namespace metatrees {

// For a mixture with a single kCovariance component.
std::unique_ptr<ContinuousDistribution> make_covariance_distribution();

}  // namespace metatrees
#endif
