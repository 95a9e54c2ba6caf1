// The continuous ranked probability score (Matheson and Winkler, 1976) at an observation y: the
// integral of G^2, where G(x) = F(x) - [x >= y]. Each evaluation gives the cdf F and three of its
// derivatives, so adaptive two-point Hermite quadrature of order 8 needs only a few dozen.
#include "common/quadrature.h"
#include "distributions/continuous.h"

namespace metatrees {
namespace {

// All chosen empirically.
constexpr double kCrpsTolerance = 1e-6;       // For each subinterval, relative to the whole score.
constexpr double kCrpsTailTolerance = 1e-10;  // For an omitted tail, relative to the scale.
constexpr double kErrorSafetyFactor = 1000;
constexpr int kMaxCrpsBisectionCount = 2000;
constexpr size_t kTypicalKnotCount = 64;

// The density and the cdf of the continuous part, both multiplied by its weight.
struct CdfKnot {
  DensityDerivatives point;
  double cdf;
};

// An interval between two knots, on which G = CdfKnot::cdf + offset.
struct CrpsSubinterval {
  Index left_knot;
  Index right_knot;
  double offset;
  QuadratureEstimate integral;
};

// The error estimate has two terms: the difference from the rule of order 6, and the part of the
// increase in the cdf that the derivatives at the ends do not explain, which reveals a narrow mode
// between them.
QuadratureEstimate apply_hermite_rule(const CdfKnot& left, const CdfKnot& right, double offset) {
  const double width = right.point.y - left.point.y;
  double endpoint_sums[4] = {};  // Of G^2 and its derivatives; odd ones are left minus right.
  double predicted_increase = 0;
  double max_abs_g = 0;
  for (const double sign : {1.0, -1.0}) {
    const CdfKnot& knot = sign > 0 ? left : right;
    // G and its derivatives with respect to x / width.
    const double g = knot.cdf + offset;
    const double g1 = width * knot.point.density;
    const double g2 = width * knot.point.slope * width;
    const double g3 = width * knot.point.curvature * width * width;
    endpoint_sums[0] += g * g;
    endpoint_sums[1] += sign * 2 * g * g1;
    endpoint_sums[2] += 2 * (g1 * g1 + g * g2);
    endpoint_sums[3] += sign * 2 * (3 * g1 * g2 + g * g3);
    predicted_increase += g1 / 2 + sign * g2 / 10 + g3 / 120;
    max_abs_g = std::max(max_abs_g, std::abs(g));
  }
  const double order_8 = endpoint_sums[0] / 2 + endpoint_sums[1] * 3 / 28 + endpoint_sums[2] / 84 +
                         endpoint_sums[3] / 1680;
  const double order_6 = endpoint_sums[0] / 2 + endpoint_sums[1] / 10 + endpoint_sums[2] / 120;
  const double error =
      std::abs(order_8 - order_6) + max_abs_g * std::abs(right.cdf - left.cdf - predicted_increase);
  // G is monotone, which bounds the error of the trapezoidal rule even at a pole of the density.
  const double trapezoid_error =
      std::abs(square(right.cdf + offset) - square(left.cdf + offset)) / 2;
  if (!(error < trapezoid_error))
    return {width * endpoint_sums[0] / 2, kErrorSafetyFactor * width * trapezoid_error};
  // The estimate is reliable only when it is far below the error of the trapezoidal rule.
  const double safety_factor = 1 + kErrorSafetyFactor * std::sqrt(error / trapezoid_error);
  return {width * order_8, width * error * safety_factor};
}

CdfKnot evaluate_knot(ContinuousDistribution& distribution, double weight, double x) {
  const bool is_outside = x < distribution.get_lower_bound() || x > distribution.get_upper_bound();
  const DensityDerivatives point =
      is_outside ? DensityDerivatives{x, 0, 0, 0} : distribution.evaluate_density(x);
  return {{x, weight * point.density, weight * point.slope, weight * point.curvature},
          weight * distribution.cdf(x)};
}

CrpsSubinterval integrate_subinterval(const std::vector<CdfKnot>& knots, Index left, Index right,
                                      double offset) {
  return {left, right, offset, apply_hermite_rule(knots[left], knots[right], offset)};
}

// The subintervals between consecutive sorted `knots`, which include y and every point mass.
std::vector<CrpsSubinterval> make_subintervals(const std::vector<CdfKnot>& knots,
                                               Span<const PointMass> point_masses, double y) {
  std::vector<CrpsSubinterval> subintervals;
  subintervals.reserve(kTypicalKnotCount);
  double cumulative_mass = 0;
  Index next_point_mass = 0;
  for (Index i = 1; i < length(knots); ++i) {
    const double x = knots[i - 1].point.y;
    while (next_point_mass < point_masses.size && point_masses[next_point_mass].value <= x) {
      cumulative_mass += point_masses[next_point_mass].mass;
      ++next_point_mass;
    }
    const double offset = cumulative_mass - (x >= y);
    if (knots[i].point.y > x)
      subintervals.push_back(integrate_subinterval(knots, i - 1, i, offset));
  }
  return subintervals;
}

}  // namespace

double ContinuousDistribution::compute_crps_with_point_masses(Span<const PointMass> point_masses,
                                                              double weight, double y) {
  if (std::isinf(y) || get_tail_index() <= 0.5) return kInfinity;
  std::vector<CdfKnot> knots;
  knots.reserve(kTypicalKnotCount);
  const auto add_knot = [&](double x) { knots.push_back(evaluate_knot(*this, weight, x)); };

  // Knots at the discontinuities of G, and into each tail until the remainder is negligible.
  const LocationScale estimate = estimate_location_scale();
  add_knot(y);
  for (const PointMass& point_mass : point_masses) add_knot(point_mass.value);
  for (const double direction : {-1.0, 1.0}) {
    const double bound = direction < 0 ? get_lower_bound() : get_upper_bound();
    const double end = expand_bracket(estimate.location, direction, [&](double x) {
      add_knot(x);
      const double tail_probability = knots.back().cdf / weight - (direction > 0);
      const double remainder = square(tail_probability) * std::abs(x - estimate.location);
      return direction * (x - y) >= 0 && remainder < kCrpsTailTolerance * estimate.scale;
    });
    if (end != bound) continue;
    if (std::isinf(bound)) return kInfinity;
    add_knot(bound);
  }
  std::sort(knots.begin(), knots.end(),
            [](const CdfKnot& a, const CdfKnot& b) { return a.point.y < b.point.y; });

  std::vector<CrpsSubinterval> subintervals = make_subintervals(knots, point_masses, y);
  if (subintervals.empty()) return 0;
  for (int bisection_count = 0;; ++bisection_count) {
    double score = 0;
    CrpsSubinterval* worst = subintervals.data();
    for (CrpsSubinterval& subinterval : subintervals) {
      score += subinterval.integral.value;
      if (subinterval.integral.error > worst->integral.error) worst = &subinterval;
    }
    if (!(worst->integral.error > kCrpsTolerance * score)) return score;
    if (bisection_count > kMaxCrpsBisectionCount) return score;
    const CrpsSubinterval parent = *worst;
    const Index middle = length(knots);
    add_knot(knots[parent.left_knot].point.y / 2 + knots[parent.right_knot].point.y / 2);
    *worst = integrate_subinterval(knots, parent.left_knot, middle, parent.offset);
    subintervals.push_back(integrate_subinterval(knots, middle, parent.right_knot, parent.offset));
  }
}

}  // namespace metatrees
