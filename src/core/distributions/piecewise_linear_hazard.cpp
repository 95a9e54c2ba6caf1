#include "distributions/piecewise_linear_hazard.h"

#include "common/quadrature.h"

namespace metatrees {

// The integral of the survival function, up to the time at which it is exp(-25), about 1e-11.
double PiecewiseLinearHazard::compute_mean_time(double hazard_ratio) const {
  constexpr double kRelativeTolerance = 1e-6;
  Doubles breakpoints{0};
  for (const double cumulative_hazard : {0.1, 1.0, 5.0, 25.0})
    breakpoints.push_back(invert_cumulative_hazard(cumulative_hazard / hazard_ratio));
  const auto survival_function = [&](double time) {
    return std::exp(-hazard_ratio * evaluate(time).cumulative_hazard);
  };
  return integrate(survival_function, breakpoints, kRelativeTolerance);
}

}  // namespace metatrees
