#include "distributions/positive.h"

#include "common/special.h"

namespace metatrees {
namespace {

// log(x^exponent), which is 0 for exponent 0 even at x = 0.
double log_power(double x, double exponent) { return exponent == 0 ? 0 : exponent * std::log(x); }

// A log density and its first two derivatives.
struct LogDensityDerivatives {
  double value;
  double slope;
  double curvature;
};

// A mixture whose support starts at 0. A subclass defines one component.
class PositiveMixture : public ContinuousDistribution {
 public:
  double get_lower_bound() const override { return 0; }

  double log_density(double y) override {
    if (is_outside_support(y)) return -kInfinity;
    return log_average_components(
        [&](const double* component) { return evaluate_log_density(component, y).value; });
  }

  double cdf(double y) override {
    if (y <= 0) return 0;
    if (y >= get_upper_bound()) return 1;
    const double sum = average_components(
        [&](const double* component) { return compute_component_cdf(component, y); });
    return std::min(1.0, sum);
  }

  double log_survival(double y) override {
    if (y <= 0) return 0;
    if (y >= get_upper_bound()) return -kInfinity;
    const double log_sum = log_average_components(
        [&](const double* component) { return compute_component_log_survival(component, y); });
    return std::min(0.0, log_sum);
  }

  DensityDerivatives evaluate_density(double y) override {
    DensityDerivatives sum{y, 0, 0, 0};
    if (is_outside_support(y)) return sum;
    const Mixture& mixture = get_mixture();
    for (Index c = 0; c < mixture.size(); ++c) {
      const LogDensityDerivatives logarithm = evaluate_log_density(mixture[c], y);
      const double density = mixture.weights[c] * std::exp(logarithm.value);
      sum.density += density;
      sum.slope += density * logarithm.slope;
      sum.curvature += density * (square(logarithm.slope) + logarithm.curvature);
    }
    return sum;
  }

  LocationScale estimate_location_scale() override {
    const double location = average_components(
        [&](const double* component) { return summarise_component(component).location; });
    const double scale = average_components([&](const double* component) {
      const LocationScale summary = summarise_component(component);
      return std::hypot(summary.scale, summary.location - location);
    });
    return {location, scale};
  }

  Doubles make_search_grid(double min_density) override {
    // The mode of a skewed component is much nearer to a bound than its scale suggests, so the
    // first and the last step are subdivided at these fractions; chosen empirically.
    constexpr double kFractionsFromZero[] = {1e-6, 1e-3, 0.03, 0.3};
    constexpr double kFractionsFromBound[] = {0.3, 0.03, 1e-3, 1e-6};
    const Mixture& mixture = get_mixture();
    const double bound = get_upper_bound();
    double end = 0;
    for (Index c = 0; c < mixture.size(); ++c) {
      const LocationScale summary = summarise_component(mixture[c]);
      end = std::max(end, summary.location + summary.scale);
    }
    const double overall_scale = estimate_location_scale().scale;
    Doubles grid{0};
    while (grid.back() < std::min(end, bound)) {
      const double y = grid.back();
      double step = overall_scale + y;
      for (Index c = 0; c < mixture.size(); ++c) {
        const LocationScale summary = summarise_component(mixture[c]);
        if (mixture.weights[c] > min_density * summary.scale)
          step = std::min(step, 0.5 * std::max(summary.scale, std::abs(y - summary.location)));
      }
      if (y == 0) {
        for (const double fraction : kFractionsFromZero) grid.push_back(fraction * step);
      }
      if (y + step >= bound) {
        for (const double fraction : kFractionsFromBound)
          grid.push_back(bound - fraction * (bound - y));
      }
      grid.push_back(std::min(bound, std::max(y + step, std::nextafter(y, kInfinity))));
    }
    return grid;
  }

 protected:
  virtual LogDensityDerivatives evaluate_log_density(const double* component, double y) const = 0;
  virtual double compute_component_cdf(const double* component, double y) const = 0;
  virtual double compute_component_log_survival(const double* component, double y) const = 0;
  // A rough location and scale. Families whose moments may be infinite override this.
  virtual LocationScale summarise_component(const double* component) const {
    return {compute_component_mean(component), std::sqrt(compute_component_variance(component))};
  }

 private:
  bool is_outside_support(double y) const {
    return y < 0 || y > get_upper_bound() || std::isinf(y);
  }
};

class LomaxMixture : public PositiveMixture {
 public:
  double get_tail_index() override { return find_min_parameter(0); }
  // The density is decreasing, so the region starts at 0.
  Region find_region(double level) override { return {{0, quantile(level), level}}; }
  double draw_from_component(const double* component, Random& random) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return scale * std::expm1(random.exponential() / shape);
  }
  double compute_component_mean(const double* component) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return shape > 1 ? scale / (shape - 1) : kInfinity;
  }

 protected:
  double compute_component_variance(const double* component) const override {
    const double shape = ShapeScaleParameters(component).shape;
    return shape > 2 ? square(compute_component_mean(component)) * shape / (shape - 2) : kInfinity;
  }
  LogDensityDerivatives evaluate_log_density(const double* component, double y) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    const double value = std::log(shape / scale) - (shape + 1) * std::log1p(y / scale);
    const double slope = -(shape + 1) / (scale + y);
    return {value, slope, -slope / (scale + y)};
  }
  double compute_component_cdf(const double* component, double y) const override {
    return -std::expm1(compute_component_log_survival(component, y));
  }
  double compute_component_log_survival(const double* component, double y) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return -shape * std::log1p(y / scale);
  }
  LocationScale summarise_component(const double* component) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return {scale / shape, scale / shape};
  }
};

class GammaMixture : public PositiveMixture {
 public:
  double draw_from_component(const double* component, Random& random) const override {
    const auto [shape, rate] = read_parameters(component);
    return random.gamma(shape) / rate;
  }
  double compute_component_mean(const double* component) const override {
    const auto [shape, rate] = read_parameters(component);
    return shape / rate;
  }

 protected:
  double compute_component_variance(const double* component) const override {
    const auto [shape, rate] = read_parameters(component);
    return shape / square(rate);
  }
  LogDensityDerivatives evaluate_log_density(const double* component, double y) const override {
    const auto [shape, rate] = read_parameters(component);
    const double value =
        std::log(rate) + log_power(rate * y, shape - 1) - rate * y - log_gamma(shape);
    return {value, (shape - 1) / y - rate, (1 - shape) / (y * y)};
  }
  double compute_component_cdf(const double* component, double y) const override {
    const auto [shape, rate] = read_parameters(component);
    return gamma_cdf(rate * y, shape);
  }
  double compute_component_log_survival(const double* component, double y) const override {
    const auto [shape, rate] = read_parameters(component);
    return std::log(gamma_cdf(rate * y, shape, /*upper_tail=*/true));
  }

 private:
  struct Parameters {
    double shape;
    double rate;
  };
  static Parameters read_parameters(const double* component) {
    return {component[0], component[1]};
  }
};

class InverseGammaMixture : public PositiveMixture {
 public:
  double get_tail_index() override { return find_min_parameter(0); }
  double draw_from_component(const double* component, Random& random) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return scale / random.gamma(shape);
  }
  double compute_component_mean(const double* component) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return shape > 1 ? scale / (shape - 1) : kInfinity;
  }

 protected:
  double compute_component_variance(const double* component) const override {
    const double shape = ShapeScaleParameters(component).shape;
    return shape > 2 ? square(compute_component_mean(component)) / (shape - 2) : kInfinity;
  }
  LogDensityDerivatives evaluate_log_density(const double* component, double y) const override {
    if (y == 0) return {-kInfinity, 0, 0};
    const auto [shape, scale] = ShapeScaleParameters(component);
    const double ratio = scale / y;
    const double value = shape * std::log(ratio) - ratio - std::log(y) - log_gamma(shape);
    return {value, (ratio - shape - 1) / y, (shape + 1 - 2 * ratio) / (y * y)};
  }
  double compute_component_cdf(const double* component, double y) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return gamma_cdf(scale / y, shape, /*upper_tail=*/true);
  }
  double compute_component_log_survival(const double* component, double y) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return std::log(gamma_cdf(scale / y, shape));
  }
  // The Laplace approximation.
  LocationScale summarise_component(const double* component) const override {
    const auto [shape, scale] = ShapeScaleParameters(component);
    return {scale / (shape + 1), scale / std::pow(shape + 1, 1.5)};
  }
};

class BetaMixture : public PositiveMixture {
 public:
  double get_upper_bound() const override { return 1; }
  double draw_from_component(const double* component, Random& random) const override {
    const auto [alpha, beta] = read_parameters(component);
    return random.beta(alpha, beta);
  }
  double compute_component_mean(const double* component) const override {
    const auto [alpha, beta] = read_parameters(component);
    return alpha / (alpha + beta);
  }

 protected:
  double compute_component_variance(const double* component) const override {
    const auto [alpha, beta] = read_parameters(component);
    return alpha * beta / (square(alpha + beta) * (alpha + beta + 1));
  }
  LogDensityDerivatives evaluate_log_density(const double* component, double y) const override {
    const auto [alpha, beta] = read_parameters(component);
    const double value =
        log_power(y, alpha - 1) + log_power(1 - y, beta - 1) - log_beta(alpha, beta);
    const double slope = (alpha - 1) / y - (beta - 1) / (1 - y);
    const double curvature = -(alpha - 1) / (y * y) - (beta - 1) / square(1 - y);
    return {value, slope, curvature};
  }
  double compute_component_cdf(const double* component, double y) const override {
    const auto [alpha, beta] = read_parameters(component);
    return beta_cdf(y, 1 - y, alpha, beta);
  }
  double compute_component_log_survival(const double* component, double y) const override {
    const auto [alpha, beta] = read_parameters(component);
    return std::log(beta_cdf(1 - y, y, beta, alpha));
  }

 private:
  struct Parameters {
    double alpha;
    double beta;
  };
  static Parameters read_parameters(const double* component) {
    return {component[0], component[1]};
  }
};

}  // namespace

std::unique_ptr<ContinuousDistribution> make_lomax_distribution() {
  return std::make_unique<LomaxMixture>();
}
std::unique_ptr<ContinuousDistribution> make_gamma_distribution() {
  return std::make_unique<GammaMixture>();
}
std::unique_ptr<ContinuousDistribution> make_inverse_gamma_distribution() {
  return std::make_unique<InverseGammaMixture>();
}
std::unique_ptr<ContinuousDistribution> make_beta_distribution() {
  return std::make_unique<BetaMixture>();
}

}  // namespace metatrees
