#include "distributions/lattice.h"

namespace metatrees {
namespace {

// A value within this many spacings of a lattice point differs from it only by rounding error.
constexpr double kPositionTolerance = 1e-6;

// Euclid's algorithm. The result is NaN unless both are multiples of it, up to rounding error.
double find_common_spacing(double a, double b) {
  constexpr double kRelativeTolerance = 1e-10;
  constexpr double kMaxMultiple = 1e7;  // Unrelated numbers give about 1 / kRelativeTolerance.
  if (std::isnan(a + b)) return kNaN;
  const double largest = std::max(a, b);
  double divisor = std::min(a, b);
  if (divisor == 0) return largest;
  const double smallest = divisor;
  const double tolerance = kRelativeTolerance * largest;
  double remainder = std::abs(std::remainder(largest, divisor));
  while (remainder > tolerance) {
    const double next_remainder = std::abs(std::remainder(divisor, remainder));
    divisor = remainder;
    remainder = next_remainder;
  }
  if (divisor == smallest) return smallest;
  // The division removes the rounding error that the remainders accumulated.
  const double spacing = smallest / std::round(smallest / divisor);
  const double multiple = largest / spacing;
  const bool is_multiple = std::abs(multiple - std::round(multiple)) < kPositionTolerance;
  return is_multiple && multiple < kMaxMultiple ? spacing : kNaN;
}

}  // namespace

void Lattice::add(const Lattice& other, double weight) {
  origin += weight * other.origin;
  spacing = find_common_spacing(spacing, std::abs(weight) * other.spacing);
  if (!has_spacing()) return;
  origin = std::remainder(origin, spacing);
  if (std::abs(origin) < kPositionTolerance * spacing) origin = 0;
}

Lattice find_lattice(Span<const PointMass> points) {
  Lattice lattice{points[0].value, 0};
  for (Index k = 1; k < points.size; ++k)
    lattice.spacing = find_common_spacing(lattice.spacing, points[k].value - points[k - 1].value);
  return lattice;
}

void RoundedDistribution::set_base(Distribution& base, const Mixture& mixture, Lattice lattice) {
  base_ = &base;
  lattice_ = lattice;
  is_enumerated_ = mixture.size() == 0;
}

bool RoundedDistribution::is_on_lattice(double y) const {
  const double nearest = lattice_.round(y);
  return std::isfinite(y) && (std::abs(y - nearest) < kPositionTolerance * lattice_.spacing ||
                              is_nearly_equal(y, nearest));
}

// The largest value that rounds to y or less.
double RoundedDistribution::find_cell_end(double y) const {
  const double position = lattice_.get_position(y);
  return lattice_.get_value((is_on_lattice(y) ? std::round(position) : std::floor(position)) + 0.5);
}

// The probability of the lattice points from `lower` to `upper`, computed from the nearer tail.
double RoundedDistribution::compute_interval_mass(double lower, double upper) {
  const double previous = lower - lattice_.spacing;
  const double mass_below = cdf(previous);
  if (mass_below < 0.5) return cdf(upper) - mass_below;
  return std::exp(log_survival(previous)) - std::exp(log_survival(upper));
}

double RoundedDistribution::probability_mass(double y) {
  if (!is_on_lattice(y)) return 0;
  return is_enumerated_ ? base_->probability_mass(lattice_.round(y))
                        : std::max(compute_interval_mass(y, y), 0.0);
}

// A value that the mixture excludes gets the negligible density of Mixture::limits.
double RoundedDistribution::log_density(double y) {
  if (!is_on_lattice(y)) return -kInfinity;
  const double mass = probability_mass(y);
  return mass > 0 ? std::log(mass) : base_->log_density(lattice_.round(y));
}

double RoundedDistribution::quantile(double probability) {
  return lattice_.round(base_->quantile(probability));
}

// Rounds the intervals outwards, so that the region has at least the mass `level`.
Region RoundedDistribution::find_region(double level) {
  if (is_enumerated_) return base_->find_region(level);
  Region region;
  for (const Interval& interval : base_->find_region(level)) {
    const double lower = lattice_.round(interval.lower);
    if (region.empty() || lower > region.back().upper + 1.5 * lattice_.spacing)
      region.push_back({lower, lower, 0});
    region.back().upper = lattice_.round(interval.upper);
  }
  for (Interval& interval : region)
    interval.mass = compute_interval_mass(interval.lower, interval.upper);
  return region;
}

Span<const PointMass> RoundedDistribution::get_point_masses() const {
  return is_enumerated_ ? base_->get_point_masses() : Span<const PointMass>();
}

}  // namespace metatrees
