#include "distributions/point_masses.h"

#include <numeric>

#include "common/special.h"
#include "distributions/discrete.h"
#include "distributions/discretisation.h"
#include "distributions/transformed.h"

namespace metatrees {
namespace {

class MixedDistribution : public Distribution {
 public:
  MixedDistribution(std::unique_ptr<ContinuousDistribution> continuous, Transform transform)
      : continuous_(std::move(continuous)), transform_(transform) {}

  void set_mixture(const Mixture& mixture) override {
    Distribution::set_mixture(mixture);
    if (mixture.time_resolution > 0) {
      set_rounded_times(mixture);
      return;
    }
    set_point_masses(mixture.point_masses);
    if (points_.empty()) {
      continuous_weight_ = 1;
      continuous_->set_mixture(mixture);
      return;
    }
    continuous_weight_ = std::accumulate(mixture.weights.begin(), mixture.weights.end(), 0.0);
    if (continuous_weight_ == 0) return;
    normalised_components_.clear();
    normalised_components_.append(mixture);
    normalised_components_.point_masses.clear();
    for (double& weight : normalised_components_.weights) weight /= continuous_weight_;
    continuous_->set_mixture(normalised_components_);
  }

  Span<const PointMass> get_point_masses() const override { return points_; }

  double probability_mass(double y) override {
    const Index count = count_points_up_to(y);
    return count > 0 && is_nearly_equal(points_[count - 1].value, y) ? points_[count - 1].mass : 0;
  }

  double log_density(double y) override {
    const double mass = probability_mass(y);
    if (mass > 0) return std::log(mass);
    const double log_density = has_continuous_part()
                                   ? std::log(continuous_weight_) + continuous_->log_density(y)
                                   : -kInfinity;
    return log_density == -kInfinity ? compute_excluded_log_density(y) : log_density;
  }

  double cdf(double y) override {
    const Index count = count_points_up_to(y);
    const double continuous_cdf = has_continuous_part() ? continuous_->cdf(y) : 1;
    if (count == length(points_) && continuous_cdf == 1) return 1;
    return std::min(1.0, cumulative_masses_[count] + continuous_weight_ * continuous_cdf);
  }

  double log_survival(double y) override {
    if (points_.empty()) return continuous_->log_survival(y);
    const Index first_above = count_points_up_to(y);
    double mass_above = 0;
    for (Index k = length(points_) - 1; k >= first_above; --k) mass_above += points_[k].mass;
    const double log_continuous_mass =
        has_continuous_part() ? std::log(continuous_weight_) + continuous_->log_survival(y)
                              : -kInfinity;
    return std::min(0.0, log_sum_exp(std::log(mass_above), log_continuous_mass));
  }

  double quantile(double probability) override {
    if (points_.empty()) return continuous_->quantile(probability);
    if (probability <= 0) {
      const double value = points_.front().value;
      return has_continuous_part() ? std::min(value, continuous_->get_lower_bound()) : value;
    }
    if (probability >= 1) {
      const double value = points_.back().value;
      return has_continuous_part() ? std::max(value, continuous_->get_upper_bound()) : value;
    }
    const Index k = find_first_point_reaching(probability);
    if (continuous_weight_ == 0) return points_[std::min(k, length(points_) - 1)].value;
    const bool has_point = k < length(points_);
    if (has_point) {
      const double mass_below = cumulative_masses_[k] + get_continuous_mass_below(k);
      if (mass_below <= probability * (1 + kProbabilityTolerance)) return points_[k].value;
    }
    const double y =
        continuous_->quantile((probability - cumulative_masses_[k]) / continuous_weight_);
    return std::clamp(y, k > 0 ? points_[k - 1].value : -kInfinity,
                      has_point ? points_[k].value : kInfinity);
  }

  double crps(double y) override {
    if (has_continuous_part())
      return continuous_->compute_crps_with_point_masses(points_, continuous_weight_, y);
    // The cdf is a step function, so the integral is a finite sum.
    double score =
        std::max(points_.front().value - y, 0.0) + std::max(y - points_.back().value, 0.0);
    for (Index k = 1; k < length(points_); ++k) {
      const double lower = points_[k - 1].value;
      const double upper = points_[k].value;
      const double split = std::clamp(y, lower, upper);
      score += (split - lower) * square(cumulative_masses_[k]) +
               (upper - split) * square(1 - cumulative_masses_[k]);
    }
    return score;
  }

  // Point masses have zero length, so they enter the region before any of the continuous part.
  Region find_region(double level) override {
    if (points_.empty()) return continuous_->find_region(level);
    const double total_point_mass = cumulative_masses_.back();
    if (total_point_mass >= level * (1 - kProbabilityTolerance) || !has_continuous_part())
      return find_point_mass_region(level);
    Region region = continuous_->find_region((level - total_point_mass) / continuous_weight_);
    for (Interval& interval : region) interval.mass *= continuous_weight_;
    for (const PointMass& point : points_) {
      const auto position =
          std::find_if(region.begin(), region.end(),
                       [&](const Interval& interval) { return interval.upper >= point.value; });
      if (position != region.end() && position->lower <= point.value) {
        position->mass += point.mass;
      } else {
        region.insert(position, {point.value, point.value, point.mass});
      }
    }
    return region;
  }

  double mean() override { return combine_means(has_continuous_part() ? continuous_->mean() : 0); }

  double variance() override {
    double sum = has_continuous_part() ? continuous_weight_ * continuous_->variance() : 0;
    if (points_.empty() || !std::isfinite(sum)) return sum;
    const double continuous_mean = has_continuous_part() ? continuous_->mean() : 0;
    const double overall_mean = combine_means(continuous_mean);
    for (const PointMass& point : points_) sum += point.mass * square(point.value - overall_mean);
    return sum + continuous_weight_ * square(continuous_mean - overall_mean);
  }

  // `uniform` selects only the component, and not a point mass.
  double draw_given_uniform(double uniform, Random& random) override {
    if (points_.empty() || random.uniform() < continuous_weight_)
      return continuous_->draw_given_uniform(uniform, random);
    const auto cumulative_masses = Span<const double>(cumulative_masses_).subspan(1);
    return points_[random.categorical_from_cumulative(cumulative_masses)].value;
  }

 private:
  struct CachedInverse {
    double transformed_value;
    double value;
  };

  bool has_continuous_part() const { return continuous_weight_ > 0; }

  // A Cauchy density of negligible mass, within Mixture::limits.
  double compute_excluded_log_density(double y) {
    constexpr double kMass = 1e-12;
    constexpr double kTailProbability = 1e-3;
    const Limits limits = get_mixture().limits;
    const bool is_possible = !limits.is_empty() && invert_limits(transform_, limits).contains(y);
    if (!is_possible || !std::isfinite(y)) return -kInfinity;
    const double distance = std::abs(y - quantile(0.5));
    const double range = quantile(1 - kTailProbability) - quantile(kTailProbability);
    const double scale = range > 0 ? range : distance;
    return std::log(kMass / kPi) + std::log(scale) - 2 * std::log(std::hypot(scale, distance));
  }

  // Replaces the components by point masses at the multiples of mixture.time_resolution.
  void set_rounded_times(const Mixture& mixture) {
    continuous_weight_ = 0;
    continuous_->set_mixture(mixture);
    const auto survival_function = [&](double time) {
      return std::exp(continuous_->log_survival(invert_transform_exactly(transform_, time)));
    };
    rounded_times_.clear();
    discretise_to_multiples(survival_function, mixture.time_resolution, rounded_times_);
    set_point_masses(rounded_times_.point_masses);
  }

  void set_point_masses(const std::vector<PointMass>& transformed_points) {
    response_scale_points_.clear();
    inverse_cache_.resize(transformed_points.size(), {kNaN, kNaN});
    for (Index k = 0; k < length(transformed_points); ++k) {
      const PointMass& point = transformed_points[k];
      CachedInverse& cached = inverse_cache_[k];
      if (cached.transformed_value != point.value)
        cached = {point.value, invert_transform_exactly(transform_, point.value)};
      if (point.mass > 0) response_scale_points_.add_point_mass(cached.value, point.mass);
    }
    cumulative_masses_.assign(1, 0);
    for (const PointMass& point : points_)
      cumulative_masses_.push_back(cumulative_masses_.back() + point.mass);
    continuous_masses_below_.assign(points_.size(), kNaN);
  }

  Index count_points_up_to(double y) const {
    const auto end =
        std::partition_point(points_.begin(), points_.end(), [&](const PointMass& point) {
          return point.value <= y || is_nearly_equal(point.value, y);
        });
    return end - points_.begin();
  }

  // The index of the first point mass at which the cdf reaches `probability`, or their count.
  Index find_first_point_reaching(double probability) {
    Index first = 0;
    Index end = length(points_);
    while (first < end) {
      const Index middle = (first + end) / 2;
      const double cdf_at_point =
          cumulative_masses_[middle + 1] + get_continuous_mass_below(middle);
      if (cdf_at_point >= probability * (1 - kProbabilityTolerance)) {
        end = middle;
      } else {
        first = middle + 1;
      }
    }
    return first;
  }

  double get_continuous_mass_below(Index point_index) {
    double& mass = continuous_masses_below_[point_index];
    if (std::isnan(mass)) {
      mass = has_continuous_part()
                 ? continuous_weight_ * continuous_->cdf(points_[point_index].value)
                 : 0;
    }
    return mass;
  }

  // The overall mean, given the mean of the continuous part.
  double combine_means(double continuous_mean) const {
    double sum = 0;
    for (const PointMass& point : points_) sum += point.mass * point.value;
    return sum + continuous_weight_ * continuous_mean;
  }

  // The region of the largest point masses. On a discrete support, adjacent ones form one interval,
  // which includes the continuous mass between them.
  Region find_point_mass_region(double level) {
    // find_highest_mass_region() joins consecutive integers, so a stride of 2 prevents joining.
    const Index stride = get_mixture().has_discrete_support || continuous_weight_ == 0 ? 1 : 2;
    Doubles positions;
    Doubles masses;
    for (Index k = 0; k < length(points_); ++k) {
      positions.push_back(static_cast<double>(k * stride));
      masses.push_back(points_[k].mass);
    }
    Region region = find_highest_mass_region(positions, masses, level);
    for (Interval& interval : region) {
      const Index first = static_cast<Index>(interval.lower) / stride;
      const Index last = static_cast<Index>(interval.upper) / stride;
      interval.lower = points_[first].value;
      interval.upper = points_[last].value;
      if (last > first)
        interval.mass += get_continuous_mass_below(last) - get_continuous_mass_below(first);
    }
    return region;
  }

  std::unique_ptr<ContinuousDistribution> continuous_;
  Transform transform_;
  double continuous_weight_ = 1;
  Mixture normalised_components_;
  Mixture rounded_times_;
  Mixture response_scale_points_;  // Only the point masses, each with a positive mass.
  const std::vector<PointMass>& points_ = response_scale_points_.point_masses;
  Doubles cumulative_masses_;                 // Element k is the total mass of the first k points.
  Doubles continuous_masses_below_;           // For each point; NaN until it is needed.
  std::vector<CachedInverse> inverse_cache_;  // Consecutive rows usually have the same values.
};

}  // namespace

std::unique_ptr<Distribution> add_point_masses(std::unique_ptr<ContinuousDistribution> continuous,
                                               Transform transform) {
  return std::make_unique<MixedDistribution>(std::move(continuous), transform);
}

}  // namespace metatrees
