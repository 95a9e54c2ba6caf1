// Mixtures on the positive reals (Lomax, gamma, inverse gamma) or on the unit interval (beta).
#ifndef METATREES_DISTRIBUTIONS_POSITIVE_H
#define METATREES_DISTRIBUTIONS_POSITIVE_H
#include "distributions/continuous.h"

namespace metatrees {

// The parameters of a kLomax, kSurvival or kInverseGamma component, by name.
struct ShapeScaleParameters {
  double shape;
  double scale;

  explicit ShapeScaleParameters(const double* parameters)
      : shape(parameters[0]), scale(parameters[1]) {}
};

std::unique_ptr<ContinuousDistribution> make_lomax_distribution();
std::unique_ptr<ContinuousDistribution> make_gamma_distribution();
std::unique_ptr<ContinuousDistribution> make_inverse_gamma_distribution();
std::unique_ptr<ContinuousDistribution> make_beta_distribution();

}  // namespace metatrees
#endif
