// The highest-density region of a sample: a few intervals of minimal total length that contain a
// new draw with the required probability. There is no kernel density estimate, so the region never
// extends past a bound of the support and distant modes are not smoothed together.
//
// Each spacing between consecutive draws, out of n, has an expected probability of 1 / (n + 1)
// (Wilks, 1941). The shortest intervals have less than that, because they are selected where the
// draws happen to be dense. Repeated K-fold cross-validation estimates this optimism, and the
// region spans correspondingly more spacings.
#include "distributions/discrete.h"
#include "distributions/tabulated.h"

namespace metatrees {
namespace {

// Draws with at most this many distinct values may be classes. Chosen empirically.
constexpr Index kSmallSupportSize = 10;
// Doubles of a larger magnitude are too coarse for spread_ties().
constexpr double kMaxInteger = 0x1p40;

// The sorted draws from index `first` to index `last`, inclusive.
struct DrawRange {
  Index first;
  Index last;
  Index get_spacing_count() const { return last - first; }
};
using DrawRanges = std::vector<DrawRange>;

Index count_spacings(const DrawRanges& ranges) {
  Index count = 0;
  for (const DrawRange& range : ranges) count += range.get_spacing_count();
  return count;
}

Index count_draws(const DrawRanges& ranges) { return count_spacings(ranges) + length(ranges); }

double compute_total_length(const Doubles& draws, const DrawRanges& ranges) {
  double sum = 0;
  for (const DrawRange& range : ranges) sum += draws[range.last] - draws[range.first];
  return sum;
}

Index round_count_up(double count) {
  return static_cast<Index>(std::ceil(count * (1 - kProbabilityTolerance)));
}

// Maximises draw count - density * total length - interval_penalty * interval count by dynamic
// programming. This is the excess mass of Mueller and Sawitzki (1991), with a penalty that keeps
// random clusters from becoming intervals.
DrawRanges maximise_excess_mass(const Doubles& draws, double density, double interval_penalty) {
  const Index draw_count = length(draws);
  std::vector<char> starts_interval(draw_count);
  std::vector<char> ends_interval(draw_count);
  double best_score = 0;
  double open_score = -kInfinity;  // The best score with an interval that ends at the current draw.
  for (Index i = 0; i < draw_count; ++i) {
    const double extend_score =
        i > 0 ? open_score - density * (draws[i] - draws[i - 1]) : open_score;
    const double start_score = best_score - interval_penalty;
    starts_interval[i] = start_score > extend_score ? 1 : 0;
    open_score = 1 + std::max(extend_score, start_score);
    ends_interval[i] = open_score > best_score ? 1 : 0;
    best_score = std::max(best_score, open_score);
  }
  DrawRanges ranges;
  for (Index i = draw_count - 1; i >= 0; --i) {
    if (ends_interval[i] == 0) continue;
    const Index last = i;
    while (starts_interval[i] == 0) --i;
    ranges.push_back({i, last});
  }
  std::reverse(ranges.begin(), ranges.end());
  return ranges;
}

// The single range inside `limits` with the largest excess mass, by Kadane's algorithm.
DrawRange find_max_excess_range(const Doubles& draws, DrawRange limits, double density) {
  DrawRange best{limits.first, limits.first};
  double best_score = 0;
  Index open_first = limits.first;
  double open_score = 0;
  for (Index i = limits.first + 1; i <= limits.last; ++i) {
    open_score += 1 - density * (draws[i] - draws[i - 1]);
    if (open_score < 0) {
      open_first = i;
      open_score = 0;
    } else if (open_score > best_score) {
      best = {open_first, i};
      best_score = open_score;
    }
  }
  return best;
}

// Bisects for the highest density at which find_ranges(density) satisfies is_sufficient(ranges),
// and returns those ranges. Returns `fallback` if no density does.
template <class FindRanges, class IsSufficient>
DrawRanges bisect_density(double typical_density, DrawRanges fallback, FindRanges find_ranges,
                          IsSufficient is_sufficient) {
  constexpr double kLogDensityHalfRange = 25;
  constexpr int kBisectionCount = 18;  // Determines the density to about 0.02%.
  double min_log_density = std::log(typical_density) - kLogDensityHalfRange;
  double max_log_density = min_log_density + 2 * kLogDensityHalfRange;
  DrawRanges best = std::move(fallback);
  for (int i = 0; i < kBisectionCount; ++i) {
    const double log_density = (min_log_density + max_log_density) / 2;
    DrawRanges candidate = find_ranges(std::exp(log_density));
    if (is_sufficient(candidate)) {
      best = std::move(candidate);
      min_log_density = log_density;
    } else {
      max_log_density = log_density;
    }
  }
  return best;
}

// The shortest range of `spacing_count` spacings inside `limits`.
DrawRange find_shortest_range(const Doubles& draws, DrawRange limits, Index spacing_count) {
  Index best = limits.first;
  for (Index i = limits.first; i + spacing_count <= limits.last; ++i) {
    if (draws[i + spacing_count] - draws[i] < draws[best + spacing_count] - draws[best]) best = i;
  }
  return {best, best + spacing_count};
}

// Greedily removes spacings until `required_count` remain, each time from the range where that
// reduces the total length most. A range with no spacing is removed.
void remove_excess_spacings(const Doubles& draws, Index required_count, DrawRanges& ranges) {
  constexpr Index kExcessDivisor = 8;  // Each iteration removes 1/8 of the excess, rounded up.
  while (count_spacings(ranges) > required_count) {
    const Index excess = count_spacings(ranges) - required_count;
    const Index removal_count = (excess + kExcessDivisor - 1) / kExcessDivisor;
    DrawRanges best;
    for (Index r = 0; r < length(ranges); ++r) {
      DrawRanges candidate = ranges;
      const Index remaining_count = ranges[r].get_spacing_count() - removal_count;
      if (remaining_count > 0) {
        candidate[r] = find_shortest_range(draws, ranges[r], remaining_count);
      } else {
        candidate.erase(candidate.begin() + r);
      }
      if (r == 0 || compute_total_length(draws, candidate) < compute_total_length(draws, best))
        best = candidate;
    }
    ranges = best;
  }
}

// The signed root of the likelihood ratio statistic for a lower density of draws in `gap` than in
// `range`, less the penalty of Duembgen and Walther (2008) for a scan over all locations and sizes.
double compute_gap_statistic(const Doubles& draws, DrawRange gap, DrawRange range) {
  const auto gap_count = static_cast<double>(gap.get_spacing_count());
  const auto range_count = static_cast<double>(range.get_spacing_count());
  const double gap_length = draws[gap.last] - draws[gap.first];
  const double range_length = draws[range.last] - draws[range.first];
  if (!(gap_count * range_length < range_count * gap_length)) return -kInfinity;
  const double pooled_density = (gap_count + range_count) / (gap_length + range_length);
  const double log_ratio = gap_count * std::log(gap_count / gap_length / pooled_density) +
                           range_count * std::log(range_count / range_length / pooled_density);
  const double fraction = std::min(gap_count, range_count) / static_cast<double>(draws.size());
  return std::sqrt(2 * std::max(log_ratio, 0.0)) - std::sqrt(2 * (1 - std::log(fraction)));
}

// Merges adjacent ranges until every gap is significantly sparser than the ranges on both sides.
void merge_insignificant_gaps(const Doubles& draws, DrawRanges& ranges) {
  // By simulation, about 1% of uniform samples exceed this. They are the least favourable of the
  // unimodal distributions.
  constexpr double kCriticalValue = 0.5;
  while (ranges.size() > 1) {
    Doubles statistics;
    for (Index r = 0; r + 1 < length(ranges); ++r) {
      const DrawRange gap{ranges[r].last, ranges[r + 1].first};
      statistics.push_back(std::min(compute_gap_statistic(draws, gap, ranges[r]),
                                    compute_gap_statistic(draws, gap, ranges[r + 1])));
    }
    const Index r = std::min_element(statistics.begin(), statistics.end()) - statistics.begin();
    if (statistics[r] > kCriticalValue) return;
    ranges[r].last = ranges[r + 1].last;
    ranges.erase(ranges.begin() + r + 1);
  }
}

// The partition of the real line into segments, each of which has at most one interval.
struct ModePartition {
  Doubles boundaries;  // Increasing; empty for a single interval.
  double typical_density = 0;
  bool has_tested_gaps = false;  // Whether several intervals were considered, and perhaps merged.
};

// Separates the intervals of the shortest set that contains the fraction `level` of the draws.
ModePartition partition_modes(const Doubles& draws, double level, const Runtime& runtime) {
  const auto draw_count = static_cast<double>(draws.size());
  const Index required_count = std::max<Index>(1, round_count_up(level * draw_count));
  const DrawRange single = find_shortest_range(draws, {0, length(draws) - 1}, required_count - 1);
  const double single_length = compute_total_length(draws, {single});
  if (!(single_length > 0)) return {};

  // Of the order of the sampling error in a count; chosen empirically.
  const double interval_penalty = 2 + std::sqrt(draw_count * std::min(level, 1 - level));
  ModePartition partition;
  partition.typical_density = draw_count / single_length;
  DrawRanges ranges = bisect_density(
      partition.typical_density, {},
      [&](double density) {
        runtime.check_cancelled();
        return maximise_excess_mass(draws, density, interval_penalty);
      },
      [&](const DrawRanges& candidate) { return count_draws(candidate) >= required_count; });
  if (ranges.size() < 2) return {};
  remove_excess_spacings(draws, std::max<Index>(required_count - length(ranges), 1), ranges);
  if (compute_total_length(draws, ranges) >= single_length) return {};
  partition.has_tested_gaps = true;
  merge_insignificant_gaps(draws, ranges);
  for (Index r = 1; r < length(ranges); ++r)
    partition.boundaries.push_back(draws[ranges[r - 1].last] / 2 + draws[ranges[r].first] / 2);
  return partition;
}

// The shortest ranges with `spacing_count` spacings in all, or with as many as there are.
DrawRanges find_shortest_ranges(const Doubles& draws, const ModePartition& partition,
                                Index spacing_count) {
  DrawRanges segments;
  Index first = 0;
  for (Index s = 0; s <= length(partition.boundaries); ++s) {
    const bool is_last = s == length(partition.boundaries);
    const Index end = is_last ? length(draws) : count_less_equal(draws, partition.boundaries[s]);
    if (end > first) segments.push_back({first, end - 1});
    first = end;
  }
  if (count_spacings(segments) <= spacing_count) return segments;
  if (segments.size() == 1) return {find_shortest_range(draws, segments[0], spacing_count)};
  DrawRanges ranges = bisect_density(
      partition.typical_density, segments,
      [&](double density) {
        DrawRanges candidate;
        for (const DrawRange& segment : segments) {
          const DrawRange range = find_max_excess_range(draws, segment, density);
          if (range.get_spacing_count() > 0) candidate.push_back(range);
        }
        return candidate;
      },
      [&](const DrawRanges& candidate) { return count_spacings(candidate) >= spacing_count; });
  remove_excess_spacings(draws, spacing_count, ranges);
  return ranges;
}

// Ranges whose endpoints are each moved inwards by the fraction `trim` of a spacing.
struct TrimmedRanges {
  DrawRanges ranges;
  double trim = 0;
  double nominal_coverage = 0;  // The number of spacings that remain, over the draw count plus 1.

  double get_lower(const Doubles& draws, DrawRange range) const {
    return interpolate(draws[range.first], draws[std::min(range.first + 1, range.last)]);
  }
  double get_upper(const Doubles& draws, DrawRange range) const {
    return interpolate(draws[range.last], draws[std::max(range.last - 1, range.first)]);
  }
  double interpolate(double outer, double inner) const {
    return trim > 0 ? outer + trim * (inner - outer) : outer;
  }
};

// The shortest ranges with this `nominal_coverage`, or with the largest that the draws allow.
TrimmedRanges select_ranges(const Doubles& draws, const ModePartition& partition,
                            double nominal_coverage) {
  const auto total_count = static_cast<double>(draws.size() + 1);
  const double required_count = nominal_coverage * total_count;
  TrimmedRanges selection;
  selection.ranges = find_shortest_ranges(draws, partition, round_count_up(required_count));
  const auto spacing_count = static_cast<double>(count_spacings(selection.ranges));
  const double excess = std::max(spacing_count - required_count, 0.0);
  selection.trim = excess / static_cast<double>(2 * selection.ranges.size());
  selection.nominal_coverage = (spacing_count - excess) / total_count;
  return selection;
}

// The mean amount by which the nominal coverage of select_ranges() exceeds its coverage of held-out
// draws. Ties are broken by the order of the draws. If `partition` rests on a test, each fold
// repeats that test at `level`.
double cross_validate_optimism(const Doubles& draws, const ModePartition& partition, double level,
                               double nominal_coverage, const Runtime& runtime) {
  constexpr Index kMaxFoldCount = 10;
  // Small samples repeat the cross-validation until about this many draws have been held out.
  constexpr Index kTargetHeldOutCount = 1000;
  constexpr Index kMaxRepeatCount = 10;
  const Index draw_count = length(draws);
  const Index fold_count = std::min(kMaxFoldCount, draw_count);
  const Index repeat_count =
      std::clamp<Index>(kTargetHeldOutCount / draw_count, 1, kMaxRepeatCount);
  std::vector<int> folds = make_index_sequence(draw_count);
  for (int& fold : folds) fold %= static_cast<int>(fold_count);

  Random random(0, 0);
  Doubles training_draws;
  std::vector<Index> training_indices;
  double optimism_sum = 0;
  for (Index repeat = 0; repeat < repeat_count; ++repeat) {
    random.shuffle(folds, draw_count);
    for (Index fold = 0; fold < fold_count; ++fold) {
      runtime.check_cancelled();
      training_draws.clear();
      training_indices.clear();
      for (Index i = 0; i < draw_count; ++i) {
        if (folds[i] == fold) continue;
        training_draws.push_back(draws[i]);
        training_indices.push_back(i);
      }
      const ModePartition fold_partition =
          partition.has_tested_gaps ? partition_modes(training_draws, level, runtime) : partition;
      const TrimmedRanges selection =
          select_ranges(training_draws, fold_partition, nominal_coverage);
      const auto held_out_count = static_cast<double>(draw_count - length(training_draws));
      optimism_sum += held_out_count * selection.nominal_coverage;
      for (const DrawRange& range : selection.ranges) {
        const double lower = selection.get_lower(training_draws, range);
        const double upper = selection.get_upper(training_draws, range);
        for (Index i = training_indices[range.first]; i < training_indices[range.last]; ++i) {
          if (folds[i] == fold && draws[i] >= lower && draws[i] <= upper) --optimism_sum;
        }
      }
    }
  }
  return optimism_sum / static_cast<double>(repeat_count * draw_count);
}

// The region of sorted `draws`. The `mass` of an interval is its estimated probability.
Region find_calibrated_region(const Doubles& draws, double level, const Runtime& runtime) {
  // The optimism depends on the nominal coverage, so that is found by fixed-point iteration.
  constexpr int kIterationCount = 2;
  const ModePartition partition = partition_modes(draws, level, runtime);
  double optimism = 0;
  for (int i = 0; i < kIterationCount; ++i) {
    const double estimate =
        cross_validate_optimism(draws, partition, level, level + optimism, runtime);
    optimism = std::max(estimate, 0.0);
  }
  const TrimmedRanges selection = select_ranges(draws, partition, level + optimism);
  const double total_mass = std::min(level, selection.nominal_coverage);

  Region region;
  for (const DrawRange& range : selection.ranges) {
    const double lower = selection.get_lower(draws, range);
    const double upper = selection.get_upper(draws, range);
    const double fraction = static_cast<double>(range.get_spacing_count() + 1) /
                            static_cast<double>(count_draws(selection.ranges));
    // Draws outside the range that are tied with an endpoint add to the mass.
    const Index first_inside = std::lower_bound(draws.begin(), draws.end(), lower) - draws.begin();
    const Index tied_count = std::max<Index>(range.first - first_inside, 0) +
                             std::max<Index>(count_less_equal(draws, upper) - 1 - range.last, 0);
    const double tied_mass = static_cast<double>(tied_count) / static_cast<double>(draws.size());
    region.push_back({lower, upper, fraction * total_mass + tied_mass});
  }
  return region;
}

// The sorted integers `draws`, with the ties at each spread evenly over its rounding interval.
Doubles spread_ties(const Doubles& draws) {
  Doubles spread_draws;
  for (Index first = 0; first < length(draws);) {
    const Index tie_count = count_less_equal(draws, draws[first]) - first;
    for (Index k = 0; k < tie_count; ++k) {
      const double fraction = (static_cast<double>(k) + 0.5) / static_cast<double>(tie_count);
      spread_draws.push_back(draws[first] + fraction - 0.5);
    }
    first += tie_count;
  }
  return spread_draws;
}

// The region of sorted integer `draws`: that of their continuous counterparts, rounded to integers.
Region find_integer_region(const Doubles& draws, double level, const Runtime& runtime) {
  const Doubles spread_draws = spread_ties(draws);
  const auto count_between = [](const Doubles& values, double lower, double upper) {
    const Index first = std::lower_bound(values.begin(), values.end(), lower) - values.begin();
    return static_cast<double>(count_less_equal(values, upper) - first);
  };
  const auto draw_count = static_cast<double>(draws.size());
  Region region;
  for (const Interval& interval : find_calibrated_region(spread_draws, level, runtime)) {
    const double required_count =
        std::max(count_between(spread_draws, interval.lower, interval.upper), 1.0);
    double lower = std::round(interval.lower);
    double upper = std::round(interval.upper);
    if (count_between(draws, lower, upper) == 0) {  // The interval lies between two draws.
      lower = draws[count_less_equal(draws, lower) - 1];
      upper = draws[count_less_equal(draws, upper)];
    }
    // Rounding extends both ends, so the interval may have enough draws without one of them.
    const double count_without_lower = count_between(draws, lower + 1, upper);
    const double count_without_upper = count_between(draws, lower, upper - 1);
    if (lower < upper && std::max(count_without_lower, count_without_upper) >= required_count) {
      if (count_without_lower > count_without_upper) {
        ++lower;
      } else {
        --upper;
      }
    }
    if (!region.empty() && lower <= region.back().upper + 1) {
      lower = region.back().lower;
      region.pop_back();
    }
    region.push_back({lower, upper, count_between(draws, lower, upper) / draw_count});
  }
  return region;
}

// If the sorted `draws` are rounded to a regular grid, their integer coordinates on it. Otherwise
// none. `values` are the distinct draws.
Doubles find_grid_coordinates(const Doubles& draws, const Doubles& values) {
  constexpr double kTolerance = 1e-3;  // In grid steps; allows for floating-point error.
  if (length(values) <= kSmallSupportSize || values.size() == draws.size()) return {};
  double step = kInfinity;
  for (Index i = 1; i < length(values); ++i) step = std::min(step, values[i] - values[i - 1]);
  Doubles coordinates;
  for (const double draw : draws) {
    const double coordinate = (draw - draws.front()) / step;
    if (!(coordinate <= kMaxInteger) || std::abs(std::remainder(coordinate, 1)) > kTolerance)
      return {};
    coordinates.push_back(std::round(coordinate));
  }
  return coordinates;
}

}  // namespace

Region find_region_from_draws(Doubles draws, double level, const Runtime& runtime) {
  std::sort(draws.begin(), draws.end());
  const auto draw_count = static_cast<double>(draws.size());
  Doubles values;
  Doubles masses;
  bool are_integers = true;
  for (const double draw : draws) {
    if (values.empty() || draw != values.back()) {
      values.push_back(draw);
      masses.push_back(0);
    }
    masses.back() += 1 / draw_count;
    are_integers = are_integers && draw == std::floor(draw);
  }
  // Without a value that is drawn only once, the Good-Turing probability of a new value is 0.
  const bool are_classes = are_integers && length(values) <= kSmallSupportSize &&
                           *std::min_element(masses.begin(), masses.end()) > 1 / draw_count;
  if (values.size() == 1 || are_classes) return find_highest_mass_region(values, masses, level);
  if (are_integers && std::max(-values.front(), values.back()) <= kMaxInteger)
    return find_integer_region(draws, level, runtime);
  const Doubles coordinates = find_grid_coordinates(draws, values);
  if (coordinates.empty()) return find_calibrated_region(draws, level, runtime);
  Region region = find_integer_region(coordinates, level, runtime);
  for (Interval& interval : region) {
    interval.lower = draws[count_less_equal(coordinates, interval.lower - 1)];
    interval.upper = draws[count_less_equal(coordinates, interval.upper) - 1];
  }
  return region;
}

}  // namespace metatrees
