#include "distributions/continuous.h"

#include "common/quadrature.h"
#include "common/root_finding.h"

namespace metatrees {

// If the previous quantile is close, extrapolates from it by the third-order Taylor expansion of
// the quantile function.
double ContinuousDistribution::choose_quantile_start(double probability) {
  constexpr double kMaxProbabilityChange = 0.11;  // Admits consecutive deciles.
  const DensityDerivatives& point = last_quantile_point_;
  const double probability_change = probability - last_quantile_cdf_;
  const double newton_step = probability_change / point.density;
  // The relative changes in the density over that step, from its slope and from its curvature.
  const double slope_term = newton_step * point.slope / point.density;
  const double curvature_term = newton_step * newton_step * point.curvature / point.density;
  const bool is_close = std::abs(probability_change) < kMaxProbabilityChange &&
                        std::abs(slope_term) < 1 && std::abs(curvature_term) < 2;
  const double correction = 1 - slope_term / 2 + (3 * slope_term * slope_term - curvature_term) / 6;
  const double y =
      is_close ? point.y + newton_step * correction : approximate_quantile(probability);
  return y > get_lower_bound() && y < get_upper_bound() ? y : estimate_location_scale().location;
}

// Halley's method inside a bracket. The last step is accepted without evaluating the cdf again if
// its estimated error is negligible and it stays within the smoothness radius.
double ContinuousDistribution::quantile(double probability) {
  // Tolerances on the cdf: relative to `probability` for the first, and to the smaller tail
  // probability for the others.
  constexpr double kRoundingTolerance = 1e-15;
  constexpr double kMaxErrorBeforeLastStep = 1e-4;
  constexpr double kMaxErrorAfterLastStep = 1e-13;
  constexpr int kMaxUnbracketedHalleySteps = 50;

  if (probability <= 0) return get_lower_bound();
  if (probability >= 1) return get_upper_bound();
  const double tail_probability = std::min(probability, 1 - probability);
  const auto compute_step = [&](double y) {
    const DensityDerivatives point = evaluate_density(y);
    last_quantile_cdf_ = evaluate_cdf(point);
    last_quantile_point_ = point;
    const double residual = last_quantile_cdf_ - probability;
    if (std::abs(residual) < kRoundingTolerance * probability)
      return RootStep{residual > 0, 0, true};
    const double newton_step = -residual / point.density;
    const double slope_term = newton_step * point.slope / point.density;
    const double curvature_term = newton_step * newton_step * point.curvature / point.density;
    const double increment =
        std::abs(slope_term) < 1 ? newton_step / (1 + slope_term / 2) : newton_step;
    const double next_error = std::abs(residual) * (square(slope_term) + std::abs(curvature_term));
    const bool converged = std::abs(residual) < kMaxErrorBeforeLastStep * tail_probability &&
                           next_error < kMaxErrorAfterLastStep * tail_probability &&
                           std::abs(increment) < get_smoothness_radius(y);
    return RootStep{residual > 0, increment, converged};
  };

  double lower = get_lower_bound();
  double upper = get_upper_bound();
  double y = choose_quantile_start(probability);
  // While an end of the bracket is infinite, steps are limited to a size that grows when it binds.
  double max_step = 2 * estimate_location_scale().scale;
  for (int iteration = 0; std::isinf(lower) || std::isinf(upper); ++iteration) {
    const RootStep step = compute_step(y);
    if (step.is_past_root) {
      upper = y;
    } else {
      lower = y;
    }
    if (step.converged) return std::clamp(y + step.increment, lower, upper);
    if (std::abs(step.increment) < max_step && iteration < kMaxUnbracketedHalleySteps) {
      if (y + step.increment == y) return y;
      y += step.increment;
    } else {
      y += step.is_past_root ? -max_step : max_step;
      max_step = 4 * max_step + std::numeric_limits<double>::min();
    }
    if (!(y > lower && y < upper) && std::isfinite(upper - lower)) break;
    if (!std::isfinite(y)) return y;
  }
  if (!(y > lower && y < upper)) y = find_bisection_point(lower, upper);
  return find_root(lower, upper, y, compute_step);
}

// The substitution y = location + scale * sinh(t) makes polynomial tails decay exponentially in t.
// Breakpoints from the search grid keep the quadrature from missing a narrow mode.
double ContinuousDistribution::integrate_expectation(
    const std::function<double(double)>& log_function, double lower, double upper) {
  // All chosen empirically.
  constexpr double kMaxAbsT = 150;
  constexpr double kMinModeMass = 1e-9;
  constexpr Index kGridPointsPerBreakpoint = 3;
  constexpr double kTailBreakpoints[] = {-12, -3, 3, 12};
  constexpr double kRelativeTolerance = 1e-8;

  const LocationScale estimate = estimate_location_scale();
  const auto transform_to_t = [&](double y) {
    return std::clamp(std::asinh((y - estimate.location) / estimate.scale), -kMaxAbsT, kMaxAbsT);
  };
  const double lower_t = transform_to_t(lower);
  const double upper_t = transform_to_t(upper);
  Doubles breakpoints{lower_t, upper_t};
  const auto add_breakpoint = [&](double t) {
    if (t > lower_t && t < upper_t) breakpoints.push_back(t);
  };
  const Doubles grid = make_search_grid(kMinModeMass / estimate.scale);
  for (Index i = 0; i < length(grid); i += kGridPointsPerBreakpoint)
    add_breakpoint(transform_to_t(grid[i]));
  for (const double t : kTailBreakpoints) add_breakpoint(t);
  std::sort(breakpoints.begin(), breakpoints.end());

  const auto integrand = [&](double t) {
    const double y = estimate.location + estimate.scale * std::sinh(t);
    const double log_density_at_y = log_density(y);
    if (!std::isfinite(log_density_at_y)) return 0.0;
    return std::exp(log_density_at_y + log_function(y)) * estimate.scale * std::cosh(t);
  };
  return integrate(integrand, breakpoints, kRelativeTolerance);
}

double ContinuousDistribution::compute_variance_of_square() {
  if (get_tail_index() <= 4) return kInfinity;
  const double mean_square = variance() + square(mean());
  return integrate_expectation(
      [&](double y) { return 2 * std::log(std::abs(y * y - mean_square)); }, get_lower_bound(),
      get_upper_bound());
}

}  // namespace metatrees
