#include "dependence/total.h"

#include "common/root_finding.h"
#include "common/special.h"
#include "dependence/copula.h"
#include "dependence/normal_mixture.h"
#include "dependence/quantile_table.h"
#include "distributions/student.h"
#include "distributions/transformed.h"

namespace metatrees {
namespace {

// Each value was chosen empirically.
struct TotalHyperparameters {
  Index max_draw_count = 4096;
  Index term_draw_budget = Index{1} << 23;
  double kernel_df = 1000;
  // A wide component with the weight of a fraction of one draw stands for the tails beyond them.
  double tail_draw_count = 0.25;
  double tail_df = 4;
  double min_relative_scale = 1e-6;  // Of a component, to that of the draws.
  // Draws that span at most this many lattice points become a list of point masses.
  double max_enumerated_range = 256;
  // A lattice point keeps its own frequency if that is at least this, or if it is this many
  // standard errors from the smooth estimate.
  double min_unsmoothed_frequency = 0.04;
  double max_smoothing_z = 4;
};
constexpr TotalHyperparameters kTotal;

void add_limits(Limits& sum, const Limits& term, double weight) {
  sum.lower += weight * (weight > 0 ? term.lower : term.upper);
  sum.upper += weight * (weight > 0 ? term.upper : term.lower);
}

// Whether `count` draws at `value` are too many for a smooth distribution.
bool is_point_mass(const Doubles& sorted_draws, double value, double count,
                   const Lattice& lattice) {
  if (count < 2 || !lattice.has_spacing()) return count >= 2;
  double neighbour_count = 0;
  for (const double direction : {-1, 1}) {
    const double neighbour = lattice.round(value + direction * lattice.spacing);
    const auto [first, last] =
        std::equal_range(sorted_draws.begin(), sorted_draws.end(), neighbour);
    neighbour_count = std::max(neighbour_count, static_cast<double>(last - first));
  }
  return count - neighbour_count > kTotal.max_smoothing_z * std::sqrt(count + neighbour_count);
}

// Adds the point masses to `mixture`, and returns the other draws.
Doubles extract_point_masses(const Doubles& sorted_draws, const Lattice& lattice,
                             Mixture& mixture) {
  Doubles other_draws;
  for (auto first = sorted_draws.begin(); first != sorted_draws.end();) {
    const auto last = std::find_if(first, sorted_draws.end(),
                                   [&](double draw) { return !is_nearly_equal(draw, *first); });
    const auto count = static_cast<double>(last - first);
    if (is_point_mass(sorted_draws, *first, count, lattice)) {
      mixture.add_point_mass(*first, count / static_cast<double>(sorted_draws.size()));
    } else {
      other_draws.insert(other_draws.end(), first, last);
    }
    first = last;
  }
  return other_draws;
}

// The standard deviation of the draws. If they are all equal, the distance at which a component of
// the tail's weight could explain the mean.
double estimate_scale(const Doubles& sorted_draws, const AdditiveSummary& summary) {
  const auto count = static_cast<double>(sorted_draws.size());
  const double median = sorted_draws[sorted_draws.size() / 2];
  double mean_square = 0;
  for (const double draw : sorted_draws) mean_square += square(draw - median) / count;
  const double min_scale = summary.lattice.has_spacing() ? summary.lattice.spacing / 2 : 0;
  if (mean_square > 0 || min_scale > 0) return std::max(std::sqrt(mean_square), min_scale);
  const bool is_explained = !std::isfinite(summary.mean) || is_nearly_equal(summary.mean, median);
  return is_explained ? 0 : std::abs(summary.mean - median) * count / kTotal.tail_draw_count;
}

void normalise_weights(Mixture& mixture) {
  double sum = 0;
  for (const double weight : mixture.weights) sum += weight;
  for (const PointMass& point : mixture.point_masses) sum += point.mass;
  for (double& weight : mixture.weights) weight /= sum;
  for (PointMass& point : mixture.point_masses) point.mass /= sum;
}

// The tail's degrees of freedom decide which moments exist.
void add_components(const Doubles& sorted_draws, const Doubles& smooth_draws, double scale,
                    const AdditiveSummary& summary, Mixture& mixture) {
  const auto draw_count = static_cast<double>(sorted_draws.size());
  if (!smooth_draws.empty()) {
    const double spacing = summary.lattice.has_spacing() ? summary.lattice.spacing : 0;
    const double min_variance =
        std::max(square(spacing) / 12, square(kTotal.min_relative_scale * scale));
    const double fraction = static_cast<double>(smooth_draws.size()) / draw_count;
    for (const NormalComponent& normal : fit_normal_mixture(smooth_draws, min_variance)) {
      if (!(normal.weight > 0)) continue;
      // Rounding adds a variance of spacing^2 / 12 (Sheppard's correction).
      const double variance = std::max(normal.variance - square(spacing) / 12, min_variance);
      mixture.add_component(ComponentFamily::kStudent, {kTotal.kernel_df, normal.mean, variance},
                            fraction * normal.weight);
    }
  }
  double tail_df = summary.has_finite_variance ? kTotal.tail_df : 2;
  if (!std::isfinite(summary.mean)) tail_df = 1;
  mixture.add_component(ComponentFamily::kStudent,
                        {tail_df, sorted_draws[sorted_draws.size() / 2], square(2 * scale)},
                        kTotal.tail_draw_count / draw_count);
  normalise_weights(mixture);
}

// Replaces the components by point masses at the lattice points around the draws.
void enumerate_lattice(const Doubles& sorted_draws, const Lattice& lattice, Mixture& mixture) {
  const auto draw_count = static_cast<double>(sorted_draws.size());
  const double margin = (sorted_draws.back() - sorted_draws.front()) / 2 + 3 * lattice.spacing;
  const double lower = std::max(sorted_draws.front() - margin, mixture.lower);
  const double upper = std::min(sorted_draws.back() + margin, mixture.upper);
  const double first_position = std::round(lattice.get_position(lower));
  const Index size = std::lround(lattice.get_position(upper) - first_position) + 1;

  // The cell of a bound extends beyond it.
  Mixture smooth = mixture;
  smooth.lower -= lattice.spacing / 2;
  smooth.upper += lattice.spacing / 2;
  const std::unique_ptr<Distribution> base = make_distribution(ComponentFamily::kStudent);
  base->set_mixture(smooth);
  RoundedDistribution rounded;
  rounded.set_base(*base, smooth, lattice);

  mixture.weights.clear();
  mixture.parameters.clear();
  mixture.point_masses.clear();
  for (Index index = 0; index < size; ++index) {
    const double value = lattice.get_value(first_position + static_cast<double>(index));
    const auto [first, last] = std::equal_range(sorted_draws.begin(), sorted_draws.end(), value);
    const double frequency = static_cast<double>(last - first) / draw_count;
    const double mass = rounded.probability_mass(value);
    const double z = (frequency - mass) / std::sqrt(std::max(mass, frequency) / draw_count);
    const bool is_unsmoothed = frequency >= kTotal.min_unsmoothed_frequency ||
                               (frequency > 0 && std::abs(z) > kTotal.max_smoothing_z);
    mixture.add_point_mass(value, is_unsmoothed ? frequency : mass);
  }
  normalise_weights(mixture);
}

// Exponential tilting: multiplies the weight of each part by exp(tilt * its mean), which is the
// least change in Kullback-Leibler divergence that gives the mixture the mean `target`.
void tilt_to_mean(double target, double scale, Mixture& mixture) {
  constexpr double kMaxTilt = 50;  // For each `scale`.
  constexpr double kTolerance = 1e-12;
  StudentMixture components;
  components.set_mixture(mixture);
  std::vector<double*> weights;
  Doubles errors;
  for (Index c = 0; c < mixture.size(); ++c) {
    weights.push_back(&mixture.weights[c]);
    errors.push_back((components.compute_component_mean(mixture[c]) - target) / scale);
  }
  for (PointMass& point : mixture.point_masses) {
    weights.push_back(&point.mass);
    errors.push_back((point.value - target) / scale);
  }
  Doubles tilted(weights.size());
  const auto compute_step = [&](double tilt) {
    for (Index k = 0; k < length(tilted); ++k) tilted[k] = std::log(*weights[k]) + tilt * errors[k];
    softmax(tilted);
    double mean = 0;
    double mean_square = 0;
    for (Index k = 0; k < length(tilted); ++k) {
      mean += tilted[k] * errors[k];
      mean_square += tilted[k] * square(errors[k]);
    }
    return RootStep{mean > 0, -mean / (mean_square - square(mean)), std::abs(mean) < kTolerance};
  };
  compute_step(find_root(-kMaxTilt, kMaxTilt, 0, compute_step));
  for (Index k = 0; k < length(tilted); ++k) *weights[k] = tilted[k];
}

// Removes most of the error of the mean by moving the components, which keeps their shape. Near a
// bound they are instead scaled about it.
void shift_to_mean(double target, Mixture& mixture) {
  constexpr int kIterationCount = 4;
  constexpr double kMaxScaleChange = 0.25;
  double total_weight = 0;
  double weighted_location = 0;
  double weighted_scale = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    const StudentParameters component(mixture[c]);
    total_weight += mixture.weights[c];
    weighted_location += mixture.weights[c] * component.location;
    weighted_scale += mixture.weights[c] * std::sqrt(component.squared_scale);
  }
  const double location = weighted_location / total_weight;
  const double bound =
      location - mixture.lower < mixture.upper - location ? mixture.lower : mixture.upper;
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    const double error = target - compute_mixture_mean(mixture);
    if (std::abs(error) > weighted_scale) return;
    const double shift = error / total_weight;
    const double scale_change = std::isinf(bound) ? 0 : shift / (location - bound);
    if (!(std::abs(scale_change) < kMaxScaleChange)) return;
    for (Index c = 0; c < mixture.size(); ++c) {
      double* parameters = mixture[c];
      parameters[1] += std::isinf(bound) ? shift : scale_change * (parameters[1] - bound);
      parameters[2] *= square(1 + scale_change);
    }
  }
}

}  // namespace

void AdditiveSummary::add(const AdditiveSummary& term, double weight) {
  mean += weight * term.mean;
  has_finite_variance = has_finite_variance && term.has_finite_variance;
  add_limits(bounds, term.bounds, weight);
  add_limits(limits, term.limits, weight);
  lattice.add(term.lattice, weight);
}

AdditiveSummary summarise_distribution(Distribution& distribution, const Mixture& mixture,
                                       Transform transform) {
  AdditiveSummary summary;
  summary.mean = distribution.mean();
  // The variance is slow to compute. The first parameter of a heavy-tailed family is its tail
  // index.
  const double min_tail_index = transform.kind == Transform::kSqrt ? 4 : 2;
  bool may_be_infinite = false;
  for (Index c = 0; c < mixture.size(); ++c) may_be_infinite |= mixture[c][0] <= min_tail_index;
  summary.has_finite_variance =
      std::isfinite(summary.mean) && (!may_be_infinite || std::isfinite(distribution.variance()));
  if (has_integer_components(mixture)) {
    const double lower = mixture.family == ComponentFamily::kCategorical ? 1 : 0;
    summary.bounds = {lower, distribution.quantile(1)};
    summary.lattice = {0, 1};
  } else {
    summary.bounds = {distribution.quantile(0), distribution.quantile(1)};
    summary.lattice = {0, kNaN};
  }
  if (has_only_point_masses(distribution, mixture))
    summary.lattice = find_lattice(distribution.get_point_masses());
  summary.limits = summary.bounds;
  if (!mixture.limits.is_empty()) {
    const Limits limits = invert_limits(transform, mixture.limits);
    summary.limits = {std::min(limits.lower, summary.bounds.lower),
                      std::max(limits.upper, summary.bounds.upper)};
  }
  return summary;
}

Index choose_draw_count(Index term_count) {
  Index count = kTotal.max_draw_count;
  while (count > LatentField::kMatchedDrawCount && count * term_count > kTotal.term_draw_budget)
    count /= 2;
  return count;
}

Mixture fit_total_mixture(Doubles draws, const AdditiveSummary& summary) {
  constexpr double kMaxMagnitude = 1e150;  // Its square is finite.
  const Lattice& lattice = summary.lattice;
  Mixture mixture;
  mixture.lower = summary.bounds.lower;
  mixture.upper = summary.bounds.upper;
  mixture.limits = summary.limits;
  for (double& draw : draws) {
    draw = std::isnan(draw) ? 0 : std::clamp(draw, -kMaxMagnitude, kMaxMagnitude);
    draw = std::clamp(draw, mixture.lower, mixture.upper);
    if (lattice.has_spacing()) draw = lattice.round(draw);
  }
  std::sort(draws.begin(), draws.end());
  const double scale = estimate_scale(draws, summary);
  if (scale == 0 || mixture.lower == mixture.upper) {
    mixture.add_point_mass(draws[0], 1);
    return mixture;
  }
  const Doubles smooth_draws = extract_point_masses(draws, lattice, mixture);
  add_components(draws, smooth_draws, scale, summary, mixture);
  if (!std::isfinite(summary.mean)) return mixture;
  const bool is_narrow =
      draws.back() - draws.front() <= kTotal.max_enumerated_range * lattice.spacing;
  if (is_narrow && summary.has_finite_variance) {
    enumerate_lattice(draws, lattice, mixture);
  } else {
    shift_to_mean(summary.mean, mixture);
  }
  tilt_to_mean(summary.mean, scale, mixture);
  return mixture;
}

}  // namespace metatrees
