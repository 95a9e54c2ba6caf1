#include "distributions/affine.h"

#include "distributions/discrete.h"

namespace metatrees {

void AffineDistribution::set_base(Distribution& base, AffineMap map) {
  base_ = &base;
  map_ = map;
  point_masses_.clear();
  if (is_constant()) {
    point_masses_.push_back({map.shift, 1});
    return;
  }
  for (const PointMass& point : base.get_point_masses())
    point_masses_.push_back({map.apply(point.value), point.mass});
  if (map.scale < 0) std::reverse(point_masses_.begin(), point_masses_.end());
}

// Whether the map takes x to y, up to the rounding error of a few compositions.
bool AffineDistribution::is_image(double x, double y) const {
  constexpr double kRelativeTolerance = 16 * kEpsilon;
  const double magnitude = std::abs(map_.scale * x) + std::abs(map_.shift);
  return std::isfinite(x) && std::abs(map_.apply(x) - y) <= kRelativeTolerance * magnitude;
}

// Rounding error must not move the preimage off a point mass, a bound or an integer.
double AffineDistribution::invert(double y) const {
  for (const PointMass& point : base_->get_point_masses()) {
    if (is_image(point.value, y)) return point.value;
  }
  const double x = (y - map_.shift) / map_.scale;
  for (const double candidate : {std::round(x), base_->quantile(1)}) {
    if (is_image(candidate, y)) return candidate;
  }
  return x;
}

// P(X >= x)
double AffineDistribution::compute_upper_tail(double x) {
  return std::min(1.0, std::exp(base_->log_survival(x)) + base_->probability_mass(x));
}

double AffineDistribution::log_density(double y) {
  if (is_constant()) return std::log(probability_mass(y));
  const double x = invert(y);
  const double log_jacobian = base_->probability_mass(x) > 0 ? 0 : std::log(std::abs(map_.scale));
  return base_->log_density(x) - log_jacobian;
}

double AffineDistribution::cdf(double y) {
  if (is_constant()) return y >= map_.shift ? 1 : 0;
  return map_.scale > 0 ? base_->cdf(invert(y)) : compute_upper_tail(invert(y));
}

double AffineDistribution::log_survival(double y) {
  return map_.scale > 0 ? base_->log_survival(invert(y)) : std::log1p(-cdf(y));
}

double AffineDistribution::probability_mass(double y) {
  if (is_constant()) return is_image(0, y) ? 1 : 0;
  return base_->probability_mass(invert(y));
}

double AffineDistribution::quantile(double probability) {
  if (map_.scale >= 0) return map_.apply(base_->quantile(probability));
  const double complement = 1 - probability;
  double x = base_->quantile(complement);
  // Where the cdf of X is flat at `complement`, the reflection needs the upper end of that
  // interval.
  if (probability < 1 && base_->probability_mass(x) > 0)
    x = base_->quantile(std::min(1.0, complement * (1 + 4 * kProbabilityTolerance)));
  return map_.apply(x);
}

double AffineDistribution::crps(double y) {
  if (is_constant()) return std::abs(y - map_.shift);
  return std::abs(map_.scale) * base_->crps(invert(y));
}

Region AffineDistribution::find_region(double level) {
  if (is_constant()) return {{map_.shift, map_.shift, 1}};
  Region region = base_->find_region(level);
  for (Interval& interval : region) {
    const double first = map_.apply(interval.lower);
    const double second = map_.apply(interval.upper);
    interval = {std::min(first, second), std::max(first, second), interval.mass};
  }
  if (map_.scale < 0) std::reverse(region.begin(), region.end());
  return region;
}

}  // namespace metatrees
