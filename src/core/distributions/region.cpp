// The highest-density region (Hyndman, 1996) of a continuous distribution: the set where the
// density is at least a threshold. Knots divide the support into segments on which the density is
// monotone, and Newton's method solves for the threshold at which the set has probability `level`.
#include "common/root_finding.h"
#include "distributions/continuous.h"

namespace metatrees {
namespace {

// Modes below this fraction of the threshold are ignored. One could only move an endpoint to where
// the density is within this fraction of the threshold.
constexpr double kMinRelativeModeDensity = 1e-3;
constexpr double kMassTolerance = 1e-10;
constexpr double kMaxFiniteDensity = 1e300;  // Replaces the density at a pole.

// The cubic Hermite interpolant a + b t + c t^2 + d t^3 of the density between two points, for t in
// [0, 1].
struct CubicInterpolant {
  double a;
  double b;
  double c;
  double d;

  CubicInterpolant(const DensityDerivatives& left, const DensityDerivatives& right)
      : a(left.density), b(left.slope * (right.y - left.y)) {
    const double increase = right.density - a;
    const double right_slope = right.slope * (right.y - left.y);
    c = 3 * increase - 2 * b - right_slope;
    d = b + right_slope - 2 * increase;
  }
  double evaluate(double t) const { return a + t * (b + t * (c + t * d)); }
  double evaluate_slope(double t) const { return b + t * (2 * c + 3 * t * d); }
  double integrate_to(double t) const { return t * (a + t * (b / 2 + t * (c / 3 + t * d / 4))); }
  // An approximate t at which the interpolant equals a `density` between those of its ends.
  double find_crossing(double density) const {
    constexpr int kNewtonStepCount = 3;
    double t = (density - a) / (b + c + d);
    for (int i = 0; i < kNewtonStepCount; ++i) {
      const double next = t - (evaluate(t) - density) / evaluate_slope(t);
      if (next > 0 && next < 1) t = next;
    }
    return t >= 0 && t <= 1 ? t : 0.5;
  }
};

// The step of Halley's method from `point` towards where the density equals `threshold`.
double compute_halley_step(const DensityDerivatives& point, double threshold) {
  const double newton_step = (threshold - point.density) / point.slope;
  const double curvature_term = newton_step * point.curvature / point.slope;
  return std::abs(curvature_term) < 1 ? newton_step / (1 + curvature_term / 2) : newton_step;
}

class RegionSolver {
 public:
  RegionSolver(ContinuousDistribution& distribution, double level)
      : distribution_(distribution), level_(level) {}
  Region find_region();

 private:
  // An end of an interval. y and cdf are extrapolated from the last point that was evaluated.
  struct Endpoint {
    DensityDerivatives last_evaluation;
    double y;
    double cdf;
  };

  double find_max_density() const;
  void build_knots(double min_density);
  void append_segment(const DensityDerivatives& right, int depth);
  DensityDerivatives find_extremum(const DensityDerivatives& left, const DensityDerivatives& right);
  void extend_tails(double threshold);
  double approximate_threshold();
  Endpoint find_endpoint(const DensityDerivatives& left, const DensityDerivatives& right,
                         double threshold);
  double evaluate_threshold(double threshold);
  Region trim_excess_mass();

  ContinuousDistribution& distribution_;
  double level_;
  std::vector<DensityDerivatives> knots_;
  // From the last call of evaluate_threshold(): its endpoints, and -d mass / d threshold.
  std::vector<Endpoint> previous_endpoints_;
  double mass_sensitivity_ = 0;
  // The last region with less mass than level_, and the smallest with enough.
  Region inner_region_;
  Region outer_region_;
  double excess_mass_ = kInfinity;  // Of outer_region_ over level_.
};

Region RegionSolver::find_region() {
  constexpr int kMaxGridPassCount = 3;
  constexpr double kRelativeTolerance = 1e-11;  // On the smaller of level_ and 1 - level_.
  constexpr double kAbsoluteTolerance = 1e-15;

  // The resolution of the grid depends on the threshold. Start from a low guess, and rebuild the
  // grid if the threshold turns out to be much lower still.
  double assumed_threshold = 0.25 * (1 - level_) / distribution_.estimate_location_scale().scale;
  double start = 0;
  for (int pass = 0; pass < kMaxGridPassCount; ++pass) {
    build_knots(kMinRelativeModeDensity * assumed_threshold);
    start = approximate_threshold();
    if (start > assumed_threshold / 4) break;
    assumed_threshold = start / 2;
  }

  const double tolerance = kRelativeTolerance * std::min(level_, 1 - level_) + kAbsoluteTolerance;
  find_root(0, 2 * std::max(find_max_density(), start), start, [&](double threshold) {
    const double residual = evaluate_threshold(threshold) - level_;
    return RootStep{residual < 0, residual / mass_sensitivity_, std::abs(residual) < tolerance};
  });
  return trim_excess_mass();
}

double RegionSolver::find_max_density() const {
  double max_density = 0;
  for (const DensityDerivatives& knot : knots_)
    max_density = std::max(max_density, std::min(knot.density, kMaxFiniteDensity));
  return max_density;
}

void RegionSolver::build_knots(double min_density) {
  knots_.clear();
  for (const double y : distribution_.make_search_grid(min_density)) {
    const DensityDerivatives point = distribution_.evaluate_density(y);
    if (knots_.empty()) {
      knots_.push_back(point);
    } else if (y > knots_.back().y) {
      append_segment(point, 0);
    }
  }
}

// Appends the local extrema of the density between the last knot and `right`, and then `right`.
void RegionSolver::append_segment(const DensityDerivatives& right, int depth) {
  // All chosen empirically.
  constexpr int kMaxDepth = 3;
  constexpr double kMinInflection = 0.02;
  constexpr double kMaxInflection = 0.98;
  constexpr double kMinSlopeRatio = 0.25;

  const DensityDerivatives left = knots_.back();
  if (left.slope * right.slope < 0 && std::isfinite(left.slope - right.slope)) {
    knots_.push_back(find_extremum(left, right));
  } else if (depth < kMaxDepth) {
    // Slopes of equal sign may enclose a shallow maximum and minimum. Subdivide if the interpolant
    // is much flatter at its inflection point than at both ends.
    const CubicInterpolant cubic(left, right);
    const double inflection = -cubic.c / (3 * cubic.d);
    const double min_end_slope = std::min(std::abs(cubic.b), std::abs(cubic.evaluate_slope(1)));
    const double inflection_slope = cubic.evaluate_slope(inflection) * std::copysign(1.0, cubic.b);
    if (inflection > kMinInflection && inflection < kMaxInflection &&
        inflection_slope < kMinSlopeRatio * min_end_slope) {
      const double y = left.y + inflection * (right.y - left.y);
      append_segment(distribution_.evaluate_density(y), depth + 1);
      append_segment(right, depth + 1);
      return;
    }
  }
  knots_.push_back(right);
}

// The zero of the slope between two points whose slopes have opposite signs.
DensityDerivatives RegionSolver::find_extremum(const DensityDerivatives& left,
                                               const DensityDerivatives& right) {
  constexpr double kRelativeTolerance = 1e-5;
  const double width = right.y - left.y;
  const double start = left.y + width * left.slope / (left.slope - right.slope);
  DensityDerivatives point = left;
  find_root(left.y, right.y, start, [&](double y) {
    point = distribution_.evaluate_density(y);
    const double increment = -point.slope / point.curvature;
    const bool converged = point.slope == 0 || std::abs(increment) < kRelativeTolerance * width;
    return RootStep{(point.slope > 0) != (left.slope > 0), increment, converged};
  });
  return point;
}

// Adds knots in both tails until the density is below `threshold` or the support ends.
void RegionSolver::extend_tails(double threshold) {
  for (const double direction : {-1.0, 1.0}) {
    const DensityDerivatives outermost = direction < 0 ? knots_.front() : knots_.back();
    if (!(outermost.density >= threshold) || direction * outermost.slope >= 0) continue;
    const auto add_knot = [&](const DensityDerivatives& point) {
      knots_.insert(direction < 0 ? knots_.begin() : knots_.end(), point);
    };
    const double bound =
        direction < 0 ? distribution_.get_lower_bound() : distribution_.get_upper_bound();
    const double end = distribution_.expand_bracket(outermost.y, direction, [&](double y) {
      const DensityDerivatives point = distribution_.evaluate_density(y);
      add_knot(point);
      return point.density < threshold;
    });
    if (end != bound || std::isinf(bound)) continue;
    const DensityDerivatives point_at_bound = distribution_.evaluate_density(bound);
    if (point_at_bound.density < threshold) add_knot(point_at_bound);
  }
}

// The threshold for the interpolated density, which needs new evaluations only in the tails.
double RegionSolver::approximate_threshold() {
  constexpr double kRelativeTolerance = 1e-3;
  constexpr double kMinRelativeThreshold = 1e-12;
  const double max_density = find_max_density();
  return find_root(0, max_density, max_density * (1 - level_), [&](double threshold) {
    extend_tails(threshold);
    double mass = 0;
    double sensitivity = 0;
    for (Index i = 1; i < length(knots_); ++i) {
      const DensityDerivatives& left = knots_[i - 1];
      const DensityDerivatives& right = knots_[i];
      const bool is_left_inside = left.density >= threshold;
      const bool is_right_inside = right.density >= threshold;
      if (!is_left_inside && !is_right_inside) continue;
      const CubicInterpolant cubic(left, right);
      if (!std::isfinite(cubic.d)) continue;
      const bool has_crossing = is_left_inside != is_right_inside;
      const double width = right.y - left.y;
      const double t = has_crossing ? cubic.find_crossing(threshold) : 1;
      const double left_area = cubic.integrate_to(t);
      mass += width * (is_left_inside ? left_area : cubic.integrate_to(1) - left_area);
      if (has_crossing) sensitivity += threshold * width / std::abs(cubic.evaluate_slope(t));
    }
    const double increment = (mass - level_) / sensitivity;
    const bool converged = std::abs(increment) < kRelativeTolerance * threshold ||
                           threshold < kMinRelativeThreshold * max_density;
    return RootStep{mass < level_, increment, converged};
  });
}

// The point between two knots where the density equals `threshold`. Adds to mass_sensitivity_.
RegionSolver::Endpoint RegionSolver::find_endpoint(const DensityDerivatives& left,
                                                   const DensityDerivatives& right,
                                                   double threshold) {
  // Before the last step. Halley's method converges cubically, so about 1e-12 remains after it.
  constexpr double kRelativeTolerance = 1e-4;
  const double width = right.y - left.y;
  const auto is_in_segment = [&](double y) { return y > left.y && y < right.y; };
  double start = left.y + width * CubicInterpolant(left, right).find_crossing(threshold);
  for (const Endpoint& previous : previous_endpoints_) {
    const double warm_start =
        previous.last_evaluation.y + compute_halley_step(previous.last_evaluation, threshold);
    if (is_in_segment(previous.y) && is_in_segment(warm_start)) start = warm_start;
  }

  DensityDerivatives point = left;
  const double root = find_root(left.y, right.y, start, [&](double y) {
    point = distribution_.evaluate_density(y);
    const double increment = compute_halley_step(point, threshold);
    const bool converged =
        std::abs(increment) < kRelativeTolerance * width &&
        std::abs(increment * point.curvature) < kRelativeTolerance * std::abs(point.slope) &&
        std::abs(point.density - threshold) < kRelativeTolerance * threshold;
    return RootStep{(point.density >= threshold) != (left.density >= threshold), increment,
                    converged};
  });

  const double step = root - point.y;
  const double step_mass =
      step * (point.density + step * (point.slope / 2 + step * point.curvature / 6));
  mass_sensitivity_ += threshold / std::abs(point.slope + step * point.curvature);
  const double cdf = distribution_.evaluate_cdf(point) + (std::isfinite(step_mass) ? step_mass : 0);
  return {point, root, cdf};
}

// Returns the mass of the region where the density is at least `threshold`, and updates
// inner_region_ or outer_region_.
double RegionSolver::evaluate_threshold(double threshold) {
  extend_tails(threshold);
  mass_sensitivity_ = 0;
  std::vector<Endpoint> endpoints;
  if (knots_.front().density >= threshold)
    endpoints.push_back({knots_.front(), distribution_.get_lower_bound(), 0});
  for (Index i = 1; i < length(knots_); ++i) {
    if ((knots_[i - 1].density >= threshold) != (knots_[i].density >= threshold))
      endpoints.push_back(find_endpoint(knots_[i - 1], knots_[i], threshold));
  }
  if (knots_.back().density >= threshold)
    endpoints.push_back({knots_.back(), distribution_.get_upper_bound(), 1});

  Region region;
  double mass = 0;
  for (Index i = 1; i < length(endpoints); i += 2) {
    region.push_back({endpoints[i - 1].y, endpoints[i].y, endpoints[i].cdf - endpoints[i - 1].cdf});
    mass += region.back().mass;
  }
  previous_endpoints_ = endpoints;
  if (mass < level_ - kMassTolerance) {
    inner_region_ = region;
  } else if (mass - level_ <= excess_mass_) {
    excess_mass_ = mass - level_;
    outer_region_ = region;
  }
  return mass;
}

// If the density is constant at the threshold, no threshold gives exactly level_, and any subset of
// the constant part is valid. Removes the excess from the ends of outer_region_ that lie outside
// inner_region_.
Region RegionSolver::trim_excess_mass() {
  if (outer_region_.empty()) evaluate_threshold(std::numeric_limits<double>::min());
  for (Index i = length(outer_region_) - 1; i >= 0 && excess_mass_ > kMassTolerance; --i) {
    Interval& interval = outer_region_[i];
    double required_lower = interval.upper;
    double required_upper = interval.lower;
    for (const Interval& inner : inner_region_) {
      if (inner.upper < interval.lower || inner.lower > interval.upper) continue;
      required_lower = std::min(required_lower, inner.lower);
      required_upper = std::max(required_upper, inner.upper);
    }
    const double lower_cdf = distribution_.cdf(interval.lower);
    const double upper_cdf = lower_cdf + interval.mass;
    const double upper_trim =
        std::clamp(upper_cdf - distribution_.cdf(required_upper), 0.0, excess_mass_);
    const double max_lower_cdf =
        std::min(distribution_.cdf(required_lower), upper_cdf - upper_trim);
    const double lower_trim = std::clamp(max_lower_cdf - lower_cdf, 0.0, excess_mass_ - upper_trim);
    if (upper_trim > 0) interval.upper = distribution_.quantile(upper_cdf - upper_trim);
    if (lower_trim > 0) interval.lower = distribution_.quantile(lower_cdf + lower_trim);
    interval.mass -= upper_trim + lower_trim;
    excess_mass_ -= upper_trim + lower_trim;
    if (interval.mass < kMassTolerance) outer_region_.erase(outer_region_.begin() + i);
  }
  return outer_region_;
}

}  // namespace

Region ContinuousDistribution::find_region(double level) {
  return RegionSolver(*this, level).find_region();
}

}  // namespace metatrees
