// The standard normal distribution.
#ifndef METATREES_DISTRIBUTIONS_NORMAL_H
#define METATREES_DISTRIBUTIONS_NORMAL_H
#include "common/numbers.h"

namespace metatrees {

inline double compute_normal_density(double z) { return std::exp(-z * z / 2) / std::sqrt(2 * kPi); }
inline double compute_normal_cdf(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

// Newton's method on the log of the distribution function, which is concave, so the iteration
// converges from any starting point. `probability` is in (0, 1).
inline double compute_normal_quantile(double probability) {
  // Convergence is quadratic, so the error after a step this small is about 1e-10.
  constexpr double kStepTolerance = 1e-5;
  if (probability > 0.5) return -compute_normal_quantile(1 - probability);
  double z = -std::sqrt(-2 * std::log(2 * probability));
  double step = 0;
  do {
    const double cdf = compute_normal_cdf(z);
    const double inverse_density = std::exp((z * z + kLogPi + std::log(2.0)) / 2);
    step = std::log(cdf / probability) * cdf * inverse_density;
    z -= step;
  } while (std::abs(step) > kStepTolerance);
  return z;
}

}  // namespace metatrees
#endif
