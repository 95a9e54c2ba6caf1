#include "distributions/transformed.h"

namespace metatrees {
namespace {

// In both functions, `kind` is not kNone.
double apply_transform(Transform::Kind kind, double y) {
  if (kind == Transform::kSqrt) return std::sqrt(y);
  if (kind == Transform::kLog10) return std::log10(y);
  return kind == Transform::kLog ? std::log(y) : std::log1p(y);
}

double invert_transform(Transform::Kind kind, double z) {
  if (kind == Transform::kSqrt) return z * z;
  if (kind == Transform::kLog10) return std::pow(10.0, z);
  return kind == Transform::kLog ? std::exp(z) : std::expm1(z);
}

// The chain rule for f(z(y)) z'(y), given the first three derivatives d1, d2 and d3 of z(y).
DensityDerivatives change_variable(double y, const DensityDerivatives& f, double d1, double d2,
                                   double d3) {
  const double slope = f.slope * d1 * d1 + f.density * d2;
  const double curvature = f.curvature * d1 * d1 * d1 + 3 * f.slope * d1 * d2 + f.density * d3;
  return {y, f.density * d1, slope, curvature};
}

class TransformedDistribution : public ContinuousDistribution {
 public:
  TransformedDistribution(std::unique_ptr<ContinuousDistribution> base, Transform transform)
      : base_(std::move(base)), transform_(transform) {}

  void set_mixture(const Mixture& mixture) override {
    ContinuousDistribution::set_mixture(mixture);
    base_->set_mixture(mixture);
    const double lower = invert_transform_exactly(transform_, base_->get_lower_bound());
    const double upper = invert_transform_exactly(transform_, base_->get_upper_bound());
    const bool is_folded = transform_.kind == Transform::kSqrt && base_->get_lower_bound() < 0;
    lower_bound_ = is_folded ? 0 : lower;
    upper_bound_ = std::max(lower, upper);
  }
  double get_lower_bound() const override { return lower_bound_; }
  double get_upper_bound() const override { return upper_bound_; }

  Doubles make_search_grid(double min_density) override {
    // The density of y has a pole at its lower bound, so every exact highest-density region
    // includes a tiny interval there. Starting the grid at this quantile omits that interval unless
    // it has more mass; chosen empirically.
    constexpr double kMinPoleMass = 1e-4;
    const LocationScale estimate = base_->estimate_location_scale();
    const double first = quantile(kMinPoleMass);
    const double min_jacobian =
        std::min(compute_jacobian(estimate.location - 3 * estimate.scale),
                 compute_jacobian(std::abs(estimate.location) + 3 * estimate.scale));
    Doubles grid{first};
    for (const double z : base_->make_search_grid(min_density * min_jacobian))
      grid.push_back(to_y(z));
    // The Jacobian moves modes into the lower tail.
    for (const double probability : {3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3})
      grid.push_back(quantile(probability));
    const auto is_excluded = [&](double y) {
      return y < first || y <= get_lower_bound() || std::isinf(y);
    };
    grid.erase(std::remove_if(grid.begin(), grid.end(), is_excluded), grid.end());
    if (grid.empty()) grid.push_back(first);
    std::sort(grid.begin(), grid.end());
    return grid;
  }

  double get_smoothness_radius(double y) override {
    const double z = to_z(y);
    return base_->get_smoothness_radius(z) * compute_jacobian(z);
  }

 protected:
  double to_y(double z) const {
    return std::clamp(invert_transform(transform_.kind, z), lower_bound_, upper_bound_);
  }
  double to_z(double y) const {
    return std::clamp(apply_transform(transform_.kind, y), base_->get_lower_bound(),
                      base_->get_upper_bound());
  }
  virtual double compute_jacobian(double z) const = 0;  // |dy / dz|

  std::unique_ptr<ContinuousDistribution> base_;
  Transform transform_;

 private:
  double lower_bound_ = 0;
  double upper_bound_ = kInfinity;
};

// z = log(y + shift) / log_base. If z has a polynomial upper tail, the mean and the CRPS of y are
// infinite. Transform::finite_moments replaces that tail by an exponential one, which is a Pareto
// tail in y.
class ExponentiatedDistribution : public TransformedDistribution {
 public:
  ExponentiatedDistribution(std::unique_ptr<ContinuousDistribution> base, Transform transform)
      : TransformedDistribution(std::move(base), transform),
        log_base_(transform.kind == Transform::kLog10 ? std::log(10.0) : 1),
        shift_(transform.kind == Transform::kLog1p ? 1 : 0) {}

  void set_mixture(const Mixture& mixture) override {
    TransformedDistribution::set_mixture(mixture);
    tail_start_ = kInfinity;
    tail_rate_ = kInfinity;
    if (!transform_.finite_moments || std::isfinite(get_upper_bound())) return;
    tail_start_ = base_->quantile(1 - kTailMass);
    const double continuous_rate = base_->evaluate_density(tail_start_).density / kTailMass;
    tail_rate_ = std::max(continuous_rate, kMinTailIndex * log_base_);
  }

  double get_tail_index() override {
    const bool has_moments = std::isfinite(get_upper_bound()) || std::isfinite(tail_start_);
    return has_moments ? tail_rate_ / log_base_ : 0;
  }

  double cdf(double y) override {
    if (y <= get_lower_bound()) return 0;
    if (y >= get_upper_bound()) return 1;
    const double z = to_z(y);
    return z > tail_start_ ? -std::expm1(compute_tail_log_survival(z)) : base_->cdf(z);
  }

  double log_survival(double y) override {
    if (y <= get_lower_bound()) return 0;
    if (y >= get_upper_bound()) return -kInfinity;
    const double z = to_z(y);
    return z > tail_start_ ? compute_tail_log_survival(z) : base_->log_survival(z);
  }

  double quantile(double probability) override {
    if (probability <= 0) return get_lower_bound();
    if (probability >= 1) return get_upper_bound();
    if (probability <= 1 - kTailMass || !has_pareto_tail())
      return to_y(base_->quantile(probability));
    return to_y(tail_start_ + std::log(kTailMass / (1 - probability)) / tail_rate_);
  }

  double log_density(double y) override {
    if (y < get_lower_bound() || y > get_upper_bound() || y + shift_ == 0) return -kInfinity;
    const double z = to_z(y);
    const double log_density_of_z = z > tail_start_
                                        ? compute_tail_log_survival(z) + std::log(tail_rate_)
                                        : base_->log_density(z);
    return log_density_of_z - std::log(log_base_ * (y + shift_));
  }

  DensityDerivatives evaluate_density(double y) override {
    const double z = to_z(y);
    const DensityDerivatives density_of_z =
        z > tail_start_ ? evaluate_tail_density(z) : base_->evaluate_density(z);
    const double reciprocal = 1 / (y + shift_);
    return change_variable(y, density_of_z, reciprocal / log_base_,
                           -reciprocal * reciprocal / log_base_,
                           2 * reciprocal * reciprocal * reciprocal / log_base_);
  }

  LocationScale estimate_location_scale() override {
    const LocationScale estimate = base_->estimate_location_scale();
    return {to_y(estimate.location), compute_jacobian(estimate.location) * estimate.scale};
  }

  Doubles make_search_grid(double min_density) override {
    constexpr double kRelativeOffset = 1e-9;
    Doubles grid = TransformedDistribution::make_search_grid(min_density);
    if (!has_pareto_tail()) return grid;
    // The density may jump upwards where the tail starts, and decreases from there on.
    const double offset = kRelativeOffset / tail_rate_;
    const double before_tail = to_y(tail_start_ - offset);
    grid.erase(std::lower_bound(grid.begin(), grid.end(), before_tail), grid.end());
    grid.insert(grid.end(), {before_tail, to_y(tail_start_ + offset)});
    return grid;
  }

  double draw_given_uniform(double uniform, Random& random) override {
    const double z = base_->draw_given_uniform(uniform, random);
    return to_y(z > tail_start_ ? tail_start_ + random.exponential() / tail_rate_ : z);
  }

  double mean() override {
    return get_tail_index() > 1 ? compute_shifted_mean() - shift_ : kInfinity;
  }

  double variance() override {
    const double tail_index = get_tail_index();
    if (tail_index <= 2) return kInfinity;
    const double shifted_mean = compute_shifted_mean();
    const double below_tail = integrate_below_tail(
        [&](double z) { return 2 * std::log(std::abs(std::exp(log_base_ * z) - shifted_mean)); });
    if (!has_pareto_tail()) return below_tail;
    const double tail_mean = compute_shifted_tail_mean();
    const double tail_variance = square(tail_mean) / (tail_index * (tail_index - 2));
    return below_tail + kTailMass * (square(tail_mean - shifted_mean) + tail_variance);
  }

 protected:
  double compute_jacobian(double z) const override { return log_base_ * std::exp(log_base_ * z); }

 private:
  static constexpr double kTailMass = 1e-3;   // Chosen empirically.
  static constexpr double kMinTailIndex = 3;  // Above 2, so that the variance is finite.

  bool has_pareto_tail() const { return !std::isinf(tail_start_); }
  double compute_tail_log_survival(double z) const {
    return std::log(kTailMass) - tail_rate_ * (z - tail_start_);
  }
  DensityDerivatives evaluate_tail_density(double z) const {
    const double density = tail_rate_ * std::exp(compute_tail_log_survival(z));
    return {z, density, -tail_rate_ * density, tail_rate_ * tail_rate_ * density};
  }
  double integrate_below_tail(const std::function<double(double)>& log_function) {
    return base_->integrate_expectation(log_function, base_->get_lower_bound(),
                                        std::min(tail_start_, base_->get_upper_bound()));
  }
  // E(y + shift), within the tail and overall.
  double compute_shifted_tail_mean() const {
    return std::exp(log_base_ * tail_start_) / (1 - log_base_ / tail_rate_);
  }
  double compute_shifted_mean() {
    const double below_tail = integrate_below_tail([&](double z) { return log_base_ * z; });
    return below_tail + (has_pareto_tail() ? kTailMass * compute_shifted_tail_mean() : 0);
  }

  double log_base_;
  double shift_;
  // On the scale of z; both are infinite if the tail is not replaced.
  double tail_start_ = kInfinity;
  double tail_rate_ = kInfinity;
};

// y = z^2. If z can be negative the distribution is folded: both signs of z contribute.
class SquaredDistribution : public TransformedDistribution {
 public:
  using TransformedDistribution::TransformedDistribution;

  double get_tail_index() override { return base_->get_tail_index() / 2; }

  double cdf(double y) override {
    if (y <= get_lower_bound()) return 0;
    if (y >= get_upper_bound()) return 1;
    return base_->cdf(std::sqrt(y)) - base_->cdf(-std::sqrt(y));
  }

  double log_survival(double y) override {
    if (y <= get_lower_bound()) return 0;
    const double log_upper_tail = base_->log_survival(std::sqrt(y));
    if (!is_folded()) return log_upper_tail;
    return std::log(std::exp(log_upper_tail) + base_->cdf(-std::sqrt(y)));
  }

  double quantile(double probability) override {
    if (is_folded() || probability <= 0 || probability >= 1)
      return ContinuousDistribution::quantile(probability);
    return to_y(base_->quantile(probability));
  }

  double log_density(double y) override {
    if (is_folded() || y <= 0 || y < get_lower_bound() || y > get_upper_bound())
      return ContinuousDistribution::log_density(y);
    const double z = to_z(y);
    return base_->log_density(z) - std::log(compute_jacobian(z));
  }

  DensityDerivatives evaluate_density(double y) override {
    if (y < get_lower_bound() || y > get_upper_bound() || std::isinf(y)) return {y, 0, kNaN, kNaN};
    if (y == 0) return {y, kInfinity, kNaN, kNaN};
    const double z = is_folded() ? std::sqrt(y) : to_z(y);
    const double d1 = 0.5 / z;
    const double d2 = -0.5 * d1 / y;
    const double d3 = -1.5 * d2 / y;
    const DensityDerivatives positive = change_variable(y, base_->evaluate_density(z), d1, d2, d3);
    // The branch -sqrt(y) is decreasing, so its terms have the opposite sign.
    const DensityDerivatives negative =
        change_variable(y, base_->evaluate_density(-z), -d1, -d2, -d3);
    return {y, positive.density - negative.density, positive.slope - negative.slope,
            positive.curvature - negative.curvature};
  }

  LocationScale estimate_location_scale() override {
    const LocationScale estimate = base_->estimate_location_scale();
    double location = square(estimate.location) + square(estimate.scale);
    if (!(location < get_upper_bound())) location = get_lower_bound() / 2 + get_upper_bound() / 2;
    return {location, estimate.scale * (2 * std::abs(estimate.location) + estimate.scale)};
  }

  double draw_given_uniform(double uniform, Random& random) override {
    return to_y(base_->draw_given_uniform(uniform, random));
  }
  double mean() override {
    return get_tail_index() > 1 ? base_->variance() + square(base_->mean()) : kInfinity;
  }
  double variance() override { return base_->compute_variance_of_square(); }

 protected:
  double compute_jacobian(double z) const override { return 2 * std::abs(z); }

 private:
  bool is_folded() const { return base_->get_lower_bound() < 0; }
};

}  // namespace

double invert_transform_exactly(Transform transform, double z) {
  constexpr double kSignificantDigits = 12;
  if (transform.kind == Transform::kNone) return z;
  const double y = invert_transform(transform.kind, z);
  if (y == 0 || std::isinf(y)) return y;
  const double decimals = kSignificantDigits - std::ceil(std::log10(std::abs(y)));
  const double power = std::pow(10.0, std::abs(decimals));
  const double rounded =
      decimals > 0 ? std::round(y * power) / power : std::round(y / power) * power;
  return is_nearly_equal(apply_transform(transform.kind, rounded), z) ? rounded : y;
}

Limits invert_limits(Transform transform, Limits limits) {
  if (transform.kind == Transform::kSqrt) limits.lower = std::max(limits.lower, 0.0);
  return {invert_transform_exactly(transform, limits.lower),
          invert_transform_exactly(transform, limits.upper)};
}

std::unique_ptr<ContinuousDistribution> make_transformed_distribution(
    std::unique_ptr<ContinuousDistribution> base, Transform transform) {
  if (transform.kind == Transform::kNone) return base;
  if (transform.kind == Transform::kSqrt)
    return std::make_unique<SquaredDistribution>(std::move(base), transform);
  return std::make_unique<ExponentiatedDistribution>(std::move(base), transform);
}

}  // namespace metatrees
