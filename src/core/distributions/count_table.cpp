#include "distributions/count_table.h"

#include "common/quadrature.h"
#include "common/root_finding.h"

namespace metatrees {
namespace {

// Horner's method; the coefficients are in order of increasing degree.
template <class Coefficients>
double evaluate_polynomial(const Coefficients& coefficients, double t) {
  double sum = 0;
  for (Index j = length(coefficients) - 1; j >= 0; --j) sum = sum * t + coefficients[j];
  return sum;
}

}  // namespace

double CountTable::Block::evaluate_pmf(double y) const {
  return size == 1 ? pmf_coefficients[0] : evaluate_polynomial(pmf_coefficients, transform_to_t(y));
}

double CountTable::Block::sum_up_to(double y) const {
  if (size == 1) return mass_before + pmf_coefficients[0];
  return mass_before + evaluate_polynomial(sum_coefficients, transform_to_t(y + 0.5));
}

CountTable::Block CountTable::make_block(const CountPmf& pmf, double first, double size) {
  Block block;
  block.first = first;
  block.size = size;
  auto& coefficients = block.pmf_coefficients;
  if (size == 1) {
    coefficients[0] = pmf.evaluate(first);
    return block;
  }

  // Newton's divided differences at the Chebyshev nodes, expanded into powers of t.
  std::array<double, kNodeCount> nodes{};
  std::array<double, kNodeCount> differences{};
  for (int i = 0; i < kNodeCount; ++i) {
    nodes[i] = std::cos((2 * i + 1) * (kPi / 2) / kNodeCount);
    differences[i] = pmf.evaluate(first - 0.5 + size * (nodes[i] + 1) / 2);
  }
  for (int order = 1; order < kNodeCount; ++order) {
    for (int i = kNodeCount - 1; i >= order; --i)
      differences[i] = (differences[i] - differences[i - 1]) / (nodes[i] - nodes[i - order]);
  }
  for (int i = kNodeCount - 1; i >= 0; --i) {
    for (int j = kNodeCount - 1; j >= 0; --j)
      coefficients[j] = (j > 0 ? coefficients[j - 1] : differences[i]) - nodes[i] * coefficients[j];
  }

  // Partial sums by the midpoint form of the Euler-Maclaurin formula.
  auto& sums = block.sum_coefficients;
  const double step = 2 / size;
  for (int j = 0; j < kNodeCount; ++j) {
    sums[j + 1] += coefficients[j] / (step * (j + 1));
    if (j >= 1) sums[j - 1] -= coefficients[j] * j * step / 24;
    if (j >= 3)
      sums[j - 3] += coefficients[j] * j * (j - 1) * (j - 2) * step * step * step * 7 / 5760;
  }
  sums[0] -= evaluate_polynomial(sums, -1);
  return block;
}

// A block is no longer than its distance from either end of the support, where the pmf may have a
// pole, nor than a few standard deviations of any component near it.
void CountTable::build(const CountPmf& pmf, const std::vector<ComponentSummary>& components,
                       double max_count) {
  // All chosen empirically. A count with a finite support can have a long lower tail.
  constexpr double kUnboundedLowerTailSds = 7;
  constexpr double kBoundedLowerTailSds = 30;
  constexpr double kMaxBlockSds = 2.5;
  constexpr double kUpperTailTolerance = 1e-11;

  const bool is_unbounded = std::isinf(max_count);
  const double lower_tail_sds = is_unbounded ? kUnboundedLowerTailSds : kBoundedLowerTailSds;
  double first = kInfinity;
  double upper_tail_start = 0;
  for (const auto& [mean, sd] : components) {
    first = std::min(first, std::max(std::floor(mean - lower_tail_sds * sd), 0.0));
    upper_tail_start = std::max(upper_tail_start, mean + sd);
  }

  blocks_.clear();
  total_mass_ = 0;
  while (first <= max_count) {
    double size = std::min(first, (max_count - first) / 2);
    for (const auto& [mean, sd] : components)
      size = std::min(size, std::max(kMaxBlockSds * sd, std::abs(first - mean) / 2));
    size = size < kNodeCount ? 1 : std::floor(size);
    Block& block = blocks_.emplace_back(make_block(pmf, first, size));
    block.mass_before = total_mass_;
    const double last = block.get_last();
    total_mass_ = block.sum_up_to(last);
    if (!(first + size > first)) break;  // The size is below the precision of a double.
    const bool is_in_upper_tail = is_unbounded && first > upper_tail_start;
    if (is_in_upper_tail && !(evaluate_pmf(last) * last > kUpperTailTolerance)) break;
    first += size;
  }
}

const CountTable::Block& CountTable::find_block(double y) const {
  const auto next = std::partition_point(blocks_.begin() + 1, blocks_.end(),
                                         [&](const Block& block) { return block.first <= y; });
  return *(next - 1);
}

double CountTable::cdf(double y) const {
  if (y >= get_last()) return 1;
  if (y < get_first()) return 0;
  return std::clamp(find_block(y).sum_up_to(y) / total_mass_, 0.0, 1.0);
}

double CountTable::quantile(double probability) const {
  return find_first_integer(get_first() - 1, get_last(),
                            [&](double y) { return cdf(y) >= probability; });
}

// The sum of (cdf(k) - target)^2 over the counts first <= k <= last of one block, as an integral
// with the first Euler-Maclaurin correction.
double CountTable::sum_squared_cdf_errors(const Block& block, double first, double last,
                                          double target) const {
  if (last < first) return 0;
  const auto compute_error = [&](double k) { return block.sum_up_to(k) / total_mass_ - target; };
  if (first == last) return square(compute_error(first));
  const auto compute_slope = [&](double k) {
    return 2 * compute_error(k) * block.evaluate_pmf(k + 0.5) / total_mass_;
  };
  std::array<double, kKronrodNodeCount> values{};
  const double half_width = (last - first + 1) / 2;
  for (Index i = 0; i < kKronrodNodeCount; ++i)
    values[i] = square(compute_error(first - 0.5 + half_width * (1 + get_kronrod_node(i))));
  const double correction = (compute_slope(last + 0.5) - compute_slope(first - 0.5)) / 24;
  return apply_kronrod_rule(values.data(), half_width).value - correction;
}

double CountTable::crps(double y) const {
  const double floor_y = std::floor(y);
  double score = std::max(get_first() - y, 0.0) + std::max(y - get_last() - 1, 0.0);
  for (const Block& block : blocks_) {
    score += sum_squared_cdf_errors(block, block.first, std::min(block.get_last(), floor_y - 1), 0);
    score += sum_squared_cdf_errors(block, std::max(block.first, floor_y), block.get_last(), 1);
  }
  // Between floor_y and y the target is 0, not 1.
  if (floor_y >= get_first() && floor_y <= get_last())
    score += (y - floor_y) * (2 * cdf(floor_y) - 1);
  return score;
}

// Increasing counts with their masses, between which the pmf is monotone.
std::vector<PointMass> CountTable::find_monotone_segments() const {
  constexpr int kKnotsPerBlock = 6;  // Chosen empirically.
  std::vector<PointMass> knots;
  for (const Block& block : blocks_) {
    const int knot_count = block.size == 1 ? 1 : kKnotsPerBlock;
    for (int i = 0; i < knot_count; ++i) {
      const double y = block.first + std::floor(block.size * i / knot_count);
      knots.push_back({y, block.evaluate_pmf(y)});
    }
  }
  knots.push_back({get_last(), evaluate_pmf(get_last())});

  // Where the direction changes, move the knot to the exact extremum.
  for (Index i = 1; i + 1 < length(knots); ++i) {
    const bool was_increasing = knots[i].mass > knots[i - 1].mass;
    if (was_increasing == (knots[i + 1].mass > knots[i].mass)) continue;
    const double extremum = find_first_integer(
        knots[i - 1].value, knots[i + 1].value,
        [&](double y) { return (evaluate_pmf(y + 1) > evaluate_pmf(y)) != was_increasing; });
    if (extremum < knots[i + 1].value) knots[i] = {extremum, evaluate_pmf(extremum)};
  }
  return knots;
}

// The counts whose mass is at least `threshold`, given the result of find_monotone_segments().
Region CountTable::find_counts_above(const std::vector<PointMass>& knots, double threshold) const {
  Region region;
  double first = knots[0].value;
  for (Index i = 1; i <= length(knots); ++i) {
    const bool is_end = i == length(knots);
    const bool was_inside = knots[i - 1].mass >= threshold;
    const bool is_inside = !is_end && knots[i].mass >= threshold;
    if (was_inside == is_inside) continue;
    const auto has_crossed = [&](double y) { return (evaluate_pmf(y) >= threshold) != was_inside; };
    const double crossing =
        is_end ? get_last() + 1
               : find_first_integer(knots[i - 1].value, knots[i].value, has_crossed);
    if (was_inside) region.push_back({first, crossing - 1, cdf(crossing - 1) - cdf(first - 1)});
    first = crossing;
  }
  return region;
}

// Bisection on the smallest mass that belongs to the region.
Region CountTable::find_region(double level) const {
  constexpr int kMaxBisectionCount = 60;
  // An excess below this fraction of the threshold shows that no count can be dropped.
  constexpr double kMaxRelativeExcess = 0.99;

  const std::vector<PointMass> knots = find_monotone_segments();
  double min_threshold = 0;
  double max_threshold = 0;
  for (const PointMass& knot : knots) max_threshold = std::max(max_threshold, 2 * knot.mass);
  Region best{{get_first(), get_last(), 1}};
  for (int i = 0; i < kMaxBisectionCount; ++i) {
    const double threshold = (min_threshold + max_threshold) / 2;
    Region region = find_counts_above(knots, threshold);
    double mass = 0;
    for (const Interval& interval : region) mass += interval.mass;
    if (!(mass >= level)) {
      max_threshold = threshold;
      continue;
    }
    min_threshold = threshold;
    best = std::move(region);
    if (mass - level < kMaxRelativeExcess * threshold) break;
  }

  // No threshold separates counts of equal mass, so any excess is removed from the upper end.
  double excess_mass = -level;
  for (const Interval& interval : best) excess_mass += interval.mass;
  Interval& last = best.back();
  const double trimmed_upper = quantile(cdf(last.upper) - excess_mass);
  const double upper = std::clamp(trimmed_upper, last.lower, last.upper);
  last.upper = upper;
  last.mass = cdf(upper) - cdf(last.lower - 1);
  return best;
}

}  // namespace metatrees
