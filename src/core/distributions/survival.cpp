#include "distributions/survival.h"

#include <map>

#include "common/quadrature.h"
#include "distributions/positive.h"

namespace metatrees {
namespace {

// Bins the gamma distributions of the hazard ratio by mean and shape, and replaces each bin by the
// gamma distribution with the same mean and variance. A meta-tree has thousands of similar ones.
void merge_hazard_ratios(const Mixture& mixture, Mixture& out) {
  // All chosen empirically.
  constexpr double kBinsPerLogMean = 4;
  constexpr double kMaxBinnedShape = 25;
  // A merged shape stays above this if its components' do, which keeps the variance of T finite.
  constexpr double kFiniteMomentShape = 3;
  constexpr double kMinWeight = 1e-100;
  constexpr double kMinSquaredVariation = 1e-12;

  struct Bin {
    double weight = 0;
    double first_moment_sum = 0;
    double second_moment_sum = 0;
    double min_shape = kInfinity;
  };
  std::map<std::pair<double, double>, Bin> bins;
  for (Index c = 0; c < mixture.size(); ++c) {
    const auto [shape, scale] = ShapeScaleParameters(mixture[c]);
    const double weight = mixture.weights[c];
    const double mean_ratio = shape / scale;
    const double mean_key = std::floor(kBinsPerLogMean * std::log(mean_ratio));
    const double shape_key = std::floor(std::log(std::min(shape, kMaxBinnedShape)));
    Bin& bin = bins[{mean_key, shape_key}];
    bin.weight += weight;
    bin.first_moment_sum += weight * mean_ratio;
    bin.second_moment_sum += weight * square(mean_ratio) * (1 + 1 / shape);
    bin.min_shape = std::min(bin.min_shape, shape);
  }
  for (const auto& [key, bin] : bins) {
    if (!(bin.weight > kMinWeight)) continue;
    const double mean_ratio = bin.first_moment_sum / bin.weight;
    const double squared_variation =
        std::max(bin.second_moment_sum / bin.weight / square(mean_ratio) - 1, kMinSquaredVariation);
    const double shape =
        std::max(1 / squared_variation, std::min(bin.min_shape, kFiniteMomentShape));
    out.add_component(ComponentFamily::kLomax, {shape, shape / mean_ratio}, bin.weight);
  }
}

// Breakpoints on [0, horizon] at quantiles, so that quadrature cannot miss the bulk of the mass.
Doubles make_time_breakpoints(Distribution& event_time, double horizon) {
  Doubles breakpoints{0};
  for (const double probability : {0.1, 0.5, 0.99, 1 - 1e-9}) {
    const double time = event_time.quantile(probability);
    if (time < horizon) breakpoints.push_back(time);
  }
  breakpoints.push_back(horizon);
  return breakpoints;
}

class SurvivalDistribution : public ContinuousDistribution {
 public:
  void set_mixture(const Mixture& mixture) override {
    constexpr Index kMaxUnmergedSize = 48;  // Chosen empirically.
    ContinuousDistribution::set_mixture(mixture);
    merged_.clear();
    if (mixture.size() > kMaxUnmergedSize) merge_hazard_ratios(mixture, merged_);
    lomax_->set_mixture(get_lomax_mixture());
  }

  double get_lower_bound() const override { return 0; }
  double get_tail_index() override { return lomax_->get_tail_index(); }
  double cdf(double y) override { return -std::expm1(log_survival(y)); }
  double log_survival(double y) override {
    if (y <= 0) return 0;
    if (std::isinf(y)) return -kInfinity;
    return lomax_->log_survival(get_baseline().evaluate(y).cumulative_hazard);
  }
  double quantile(double probability) override { return to_time(lomax_->quantile(probability)); }

  double log_density(double y) override {
    if (y < 0 || std::isinf(y)) return -kInfinity;
    const auto baseline = get_baseline().evaluate(y);
    return lomax_->log_density(baseline.cumulative_hazard) + std::log(baseline.hazard);
  }

  // The chain rule for f(H(y)) h(y), where f is the Lomax density and h'' = 0.
  DensityDerivatives evaluate_density(double y) override {
    if (y < 0 || std::isinf(y)) return {y, 0, 0, 0};
    const auto [cumulative_hazard, hazard, hazard_slope] = get_baseline().evaluate(y);
    const DensityDerivatives f = lomax_->evaluate_density(cumulative_hazard);
    const double slope = f.slope * square(hazard) + f.density * hazard_slope;
    const double curvature = hazard * (f.curvature * square(hazard) + 3 * f.slope * hazard_slope);
    return {y, f.density * hazard, slope, curvature};
  }

  // The slope of the density is discontinuous at the knots.
  double get_smoothness_radius(double y) override {
    double distance = kInfinity;
    for (const double knot : get_baseline().knot_times)
      distance = std::min(distance, std::abs(y - knot));
    return distance;
  }

  // About the median, and half the distance between the 10% and the 86% quantile.
  LocationScale estimate_location_scale() override {
    const double lomax_location = lomax_->estimate_location_scale().location;
    return {to_time(0.7 * lomax_location),
            (to_time(2 * lomax_location) - to_time(0.1 * lomax_location)) / 2};
  }

  // A point on either side of each knot, for its one-sided slopes, and some quantiles.
  Doubles make_search_grid(double /*min_density*/) override {
    constexpr double kRelativeKnotOffset = 1e-12;
    Doubles grid;
    for (const double knot : get_baseline().knot_times) {
      if (knot > 0) grid.push_back(knot * (1 - kRelativeKnotOffset));
      grid.push_back(knot);
    }
    for (const double probability : {0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99})
      grid.push_back(quantile(probability));
    std::sort(grid.begin(), grid.end());
    return grid;
  }

  double draw_from_component(const double* component, Random& random) const override {
    return to_time(lomax_->draw_from_component(component, random));
  }
  // The mean time at the component's mean hazard ratio.
  double compute_component_mean(const double* component) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return get_baseline().compute_mean_time(shape / scale);
  }
  double mean() override { return get_tail_index() > 1 ? compute_moment(1) : kInfinity; }
  double variance() override {
    if (!(get_tail_index() > 2)) return kInfinity;
    return std::max(compute_moment(2) - square(compute_moment(1)), 0.0);
  }

 private:
  const PiecewiseLinearHazard& get_baseline() const { return get_mixture().baseline_hazard; }
  const Mixture& get_lomax_mixture() const { return merged_.size() > 0 ? merged_ : get_mixture(); }
  double to_time(double cumulative_hazard) const {
    return get_baseline().invert_cumulative_hazard(cumulative_hazard);
  }

  // E T^order for order 1 or 2: quadrature up to the last knot, and a closed form beyond it, where
  // the residual time of each component has a Lomax distribution.
  double compute_moment(int order) {
    constexpr double kRelativeTolerance = 1e-7;
    const double last_knot = get_baseline().knot_times.back();
    const double last_hazard = get_baseline().knot_hazards.back();
    const double last_cumulative_hazard = get_baseline().knot_cumulative_hazards.back();
    const Mixture& mixture = get_lomax_mixture();
    const auto compute_surviving_mass = [&](Index c, double cumulative_hazard) {
      const auto [shape, scale] = ShapeScaleParameters(mixture[c]);
      return mixture.weights[c] * std::exp(-shape * std::log1p(cumulative_hazard / scale));
    };
    const auto integrand = [&](double time) {
      const double cumulative_hazard = get_baseline().evaluate(time).cumulative_hazard;
      double survival = 0;
      for (Index c = 0; c < mixture.size(); ++c)
        survival += compute_surviving_mass(c, cumulative_hazard);
      return (order == 1 ? 1 : 2 * time) * survival;
    };
    double moment =
        integrate(integrand, make_time_breakpoints(*this, last_knot), kRelativeTolerance);
    for (Index c = 0; c < mixture.size(); ++c) {
      const auto [shape, scale] = ShapeScaleParameters(mixture[c]);
      const double residual_scale = (scale + last_cumulative_hazard) / last_hazard;
      const double tail_mass = compute_surviving_mass(c, last_cumulative_hazard);
      const double factor = order == 1 ? 1 : 2 * (last_knot + residual_scale / (shape - 2));
      moment += tail_mass * residual_scale / (shape - 1) * factor;
    }
    return moment;
  }

  std::unique_ptr<ContinuousDistribution> lomax_ = make_lomax_distribution();
  Mixture merged_;  // Empty if the mixture is small.
};

}  // namespace

std::unique_ptr<ContinuousDistribution> make_survival_distribution() {
  return std::make_unique<SurvivalDistribution>();
}

double compute_restricted_mean(Distribution& event_time, double horizon) {
  constexpr double kRelativeTolerance = 1e-8;
  if (std::isinf(horizon)) return event_time.mean();
  const Span<const PointMass> point_masses = event_time.get_point_masses();
  if (point_masses.size == 0) {
    return integrate([&](double time) { return 1 - event_time.cdf(time); },
                     make_time_breakpoints(event_time, horizon), kRelativeTolerance);
  }
  // Rounded event times have no continuous part.
  double sum = 0;
  for (const PointMass& point : point_masses) sum += point.mass * std::min(point.value, horizon);
  return sum;
}

// The squared coefficient of variation of an inverse gamma distribution is 1 / (shape - 2).
void add_mean_time_component(double shape, double mean, double elasticity, double weight,
                             Mixture& out) {
  // These keep the variance finite and positive; chosen empirically.
  constexpr double kMinShapeExcess = 0.05;
  constexpr double kMinElasticity = 1e-3;
  const double time_shape =
      2 + std::max(shape - 2, kMinShapeExcess) / square(std::max(elasticity, kMinElasticity));
  out.add_component(ComponentFamily::kInverseGamma, {time_shape, mean * (time_shape - 1)}, weight);
}

}  // namespace metatrees
