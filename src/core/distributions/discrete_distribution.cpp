#include "distributions/discrete_distribution.h"

#include <numeric>

#include "common/root_finding.h"

namespace metatrees {
namespace {

// Within this probability of 0 or 1, the absolute error of a CountTable is a large relative error.
constexpr double kMinTableProbability = 1e-5;

bool is_within_table(double probability) {
  return probability > kMinTableProbability && probability < 1 - kMinTableProbability;
}

}  // namespace

void DiscreteDistribution::set_mixture(const Mixture& mixture) {
  Distribution::set_mixture(mixture);
  summaries_.clear();
  likely_masses_.clear();
  has_pmf_ = false;
  has_table_ = false;
}

double DiscreteDistribution::log_density(double y) {
  if (y < 0 || y != std::floor(y) || y > get_max_value() || std::isinf(y)) return -kInfinity;
  return log_average_components(
      [&](const double* component) { return compute_log_pmf(component, y); });
}

double DiscreteDistribution::cdf(double y) {
  if (y < 0) return 0;
  if (y >= get_max_value()) return 1;
  const double count = std::floor(y);
  if (is_wide()) {
    const double probability = get_table().cdf(count);
    return is_within_table(probability) ? probability : compute_tail_cdf(count);
  }
  if (!likely_values_.contains(count)) return std::min(1.0, compute_tail_cdf(count));
  tabulate_likely_values();
  return std::min(1.0, likely_cdf_[static_cast<Index>(count - likely_values_.lower)]);
}

double DiscreteDistribution::quantile(double probability) {
  if (probability >= 1) return get_max_value();
  const double target = probability * (1 - kProbabilityTolerance);
  if (is_wide() && is_within_table(target)) return get_table().quantile(target);
  const auto is_reached = [&](double y) { return cdf(y) >= target; };
  if (is_reached(likely_values_.lower)) {
    return find_first_integer(-1, likely_values_.lower, is_reached);
  }
  double lower = likely_values_.lower;
  double upper = likely_values_.upper;
  double step = upper - lower + 1;
  while (!is_reached(upper) && std::isfinite(upper)) {
    lower = upper;
    upper += step;
    step *= 2;
  }
  return find_first_integer(lower, upper, is_reached);
}

Region DiscreteDistribution::find_region(double level) {
  // Both chosen empirically.
  constexpr double kTailReductionFactor = 1000;
  constexpr double kMinTailProbability = 1e-10;
  if (is_wide()) return get_table().find_region(level);
  // No omitted value can belong to the region once each omitted tail has less mass than every
  // endpoint of the region.
  double tail_probability = 1 - level;
  for (;;) {
    tail_probability /= kTailReductionFactor;
    enumerate_without_tails(tail_probability);
    Region region = find_highest_mass_region(values_, masses_, level);
    double min_mass = 1;
    for (const Interval& interval : region) {
      for (const double endpoint : {interval.lower, interval.upper})
        min_mass = std::min(min_mass, masses_[static_cast<Index>(endpoint - values_[0])]);
    }
    if (tail_probability < min_mass || tail_probability < kMinTailProbability) return region;
  }
}

double DiscreteDistribution::crps(double y) {
  constexpr double kTailProbability = 1e-8;  // Its square is at the level of rounding error.
  if (is_wide()) return get_table().crps(y);
  enumerate_without_tails(kTailProbability);
  double cumulative_mass = cdf(values_[0] - 1);
  double score = std::max(values_[0] - y, 0.0) + std::max(y - values_.back() - 1, 0.0);
  for (Index i = 0; i < length(values_); ++i) {
    cumulative_mass += masses_[i];
    const double fraction_below_y = std::clamp(y - values_[i], 0.0, 1.0);
    score += fraction_below_y * square(cumulative_mass) +
             (1 - fraction_below_y) * square(1 - cumulative_mass);
  }
  return score;
}

std::vector<PointMass> DiscreteDistribution::enumerate_likely_values() {
  if (is_wide()) return {};
  enumerate_values(likely_values_.lower, likely_values_.upper);
  std::vector<PointMass> points;
  for (Index i = 0; i < length(values_); ++i) points.push_back({values_[i], masses_[i]});
  return points;
}

const CountPmf& DiscreteDistribution::get_pmf() {
  if (!has_pmf_) {
    has_pmf_ = true;
    Doubles log_masses_at_zero;
    for (Index c = 0; c < get_mixture().size(); ++c)
      log_masses_at_zero.push_back(compute_log_pmf(get_mixture()[c], 0));
    pmf_.set_mixture(get_mixture(), log_masses_at_zero);
  }
  return pmf_;
}

bool DiscreteDistribution::is_wide() {
  // All chosen empirically.
  constexpr double kMaxEnumeratedRange = 1200;
  constexpr double kRangeSds = 6;
  constexpr double kTailDispersionMultiple = 15;  // Of variance / mean, for a geometric tail.
  constexpr double kMinMean = 1e-300;
  if (!summaries_.empty()) return is_wide_;
  double lower = kInfinity;
  double upper = 0;
  for (Index c = 0; c < get_mixture().size(); ++c) {
    const double component_mean = compute_component_mean(get_mixture()[c]);
    const double component_variance = compute_component_variance(get_mixture()[c]);
    const double sd = std::sqrt(component_variance);
    const double tail_length =
        kTailDispersionMultiple * component_variance / std::max(component_mean, kMinMean);
    summaries_.push_back({component_mean, sd});
    lower = std::min(lower, std::max(component_mean - kRangeSds * sd, 0.0));
    upper = std::max(upper, component_mean + kRangeSds * sd + tail_length);
  }
  likely_values_ = std::isfinite(get_max_value()) ? Limits{0, get_max_value()}
                                                  : Limits{std::floor(lower), std::ceil(upper)};
  is_wide_ = is_count() && likely_values_.upper - likely_values_.lower > kMaxEnumeratedRange;
  return is_wide_;
}

const CountTable& DiscreteDistribution::get_table() {
  if (!has_table_) {
    has_table_ = true;
    table_.build(get_pmf(), summaries_, get_max_value());
  }
  return table_;
}

void DiscreteDistribution::enumerate_without_tails(double tail_probability) {
  if (std::isfinite(get_max_value())) {
    enumerate_values(0, get_max_value());
  } else {
    enumerate_values(quantile(tail_probability), quantile(1 - tail_probability));
  }
}

void DiscreteDistribution::enumerate_values(double first, double last) {
  values_.resize(static_cast<Index>(last - first) + 1);
  std::iota(values_.begin(), values_.end(), first);
  if (!likely_values_.contains(first) || !likely_values_.contains(last)) {
    masses_.resize(values_.size());
    compute_masses(first, masses_);
    return;
  }
  tabulate_likely_values();
  const auto begin = likely_masses_.begin() + static_cast<Index>(first - likely_values_.lower);
  masses_.assign(begin, begin + length(values_));
}

void DiscreteDistribution::tabulate_likely_values() {
  if (!likely_masses_.empty()) return;
  const double first = likely_values_.lower;
  likely_masses_.resize(static_cast<Index>(likely_values_.upper - first) + 1);
  compute_masses(first, likely_masses_);
  likely_cdf_ = likely_masses_;
  if (first > 0) likely_cdf_[0] += compute_tail_cdf(first - 1);
  std::partial_sum(likely_cdf_.begin(), likely_cdf_.end(), likely_cdf_.begin());
}

Region find_highest_mass_region(const Doubles& values, const Doubles& masses, double level) {
  std::vector<int> order = make_index_sequence(length(masses));
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return masses[a] > masses[b]; });
  Index count = 0;
  double total_mass = 0;
  while (count < length(order) && total_mass < level * (1 - kProbabilityTolerance)) {
    total_mass += masses[order[count]];
    ++count;
  }
  order.resize(count);
  std::sort(order.begin(), order.end());

  Region region;
  for (const int i : order) {
    if (region.empty() || values[i] != region.back().upper + 1)
      region.push_back({values[i], values[i], 0});
    region.back().upper = values[i];
    region.back().mass += masses[i];
  }
  return region;
}

}  // namespace metatrees
