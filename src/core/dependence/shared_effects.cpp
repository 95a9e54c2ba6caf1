#include "dependence/shared_effects.h"

#include <cstring>
#include <map>
#include <tuple>

#include "common/random.h"

namespace metatrees {
namespace {

// The widths of the candidate components, in time steps. Chosen empirically.
constexpr Index kMaxWidth = 256;
constexpr double kWidths[] = {1, 2, 4, 16, 64, kMaxWidth};
// Times that differ by less than one tick are equal. Steps such as months vary in length, so a tick
// is shorter than a step.
constexpr double kTicksPerStep = 8;

// A hash of the row's group under `grouping`, or 0 if no other row shares it. Unseen groups have
// negative ids, and a row without a group has NaN.
uint64_t get_group_key(const RowKeys& keys, Index row, int grouping) {
  uint64_t key = derive_key(0, grouping - VarianceComponent::kSeries);
  if (grouping == VarianceComponent::kAllRows) return key;
  if (keys.group_ids.empty()) return 0;
  for (Index factor = 0; factor < keys.get_factor_count(); ++factor) {
    if (grouping != VarianceComponent::kSeries && grouping != factor) continue;
    const double id = keys.group_ids[factor * keys.row_count + row];
    if (std::isnan(id)) return 0;
    key = hash_number(key, id);
  }
  return key;
}

double get_rounded_time(const RowKeys& keys, Index row) {
  return keys.time_steps.empty() ? kNaN
                                 : std::round(kTicksPerStep * keys.time_steps[row]) / kTicksPerStep;
}

double compute_lag_correlation(double width, Index lag) {
  return std::max(1 - static_cast<double>(lag) / width, 0.0);
}

// Sums of the products of two different rows' values, by the lag between the rows. The last element
// is for all lags of at least kMaxWidth.
class Covariogram {
 public:
  // Pairs the rows that have the same nonzero element of `cluster_keys`, and values other than NaN.
  Covariogram(const std::vector<uint64_t>& cluster_keys, const RowKeys& keys, const double* values,
              const Runtime& runtime) {
    std::vector<Cell> rows;
    for (Index row = 0; row < length(cluster_keys); ++row) {
      if (cluster_keys[row] == 0 || std::isnan(values[row])) continue;
      const double time = get_rounded_time(keys, row);
      rows.push_back({cluster_keys[row], std::isnan(time) ? 0 : time, values[row]});
    }
    std::stable_sort(rows.begin(), rows.end(), [](const Cell& a, const Cell& b) {
      return std::tie(a.cluster_key, a.time) < std::tie(b.cluster_key, b.time);
    });
    std::vector<Cell> cells;  // Of the current cluster.
    double cluster_sum = 0;
    for (const Cell& row : rows) {
      runtime.check_cancelled();
      if (!cells.empty() && cells.back().cluster_key != row.cluster_key) {
        cells.clear();
        cluster_sum = 0;
      }
      double distant_sum = cluster_sum;
      for (auto cell = cells.rbegin(); cell != cells.rend(); ++cell) {
        const double lag = row.time - cell->time;
        if (lag >= kMaxWidth) break;
        sums_[lag == 0 ? 0 : std::max<Index>(std::lround(lag), 1)] += row.sum * cell->sum;
        distant_sum -= cell->sum;
      }
      sums_[kMaxWidth] += row.sum * distant_sum;
      cluster_sum += row.sum;
      if (cells.empty() || cells.back().time != row.time)
        cells.push_back({row.cluster_key, row.time, 0});
      cells.back().sum += row.sum;
    }
  }

  // The sum over pairs, weighted by their correlations under one width, or the product under two.
  double sum_products(double width, double other_width = kInfinity) const {
    double sum = 0;
    for (Index lag = 0; lag <= kMaxWidth; ++lag) {
      sum += sums_[lag] * compute_lag_correlation(width, lag) *
             compute_lag_correlation(other_width, lag);
    }
    return sum;
  }

 private:
  struct Cell {
    uint64_t cluster_key;
    double time;
    double sum;
  };

  Doubles sums_ = Doubles(kMaxWidth + 1);
};

// Equal for rows that share their origin and both groupings.
std::vector<uint64_t> make_cluster_keys(const RowKeys& keys, Index row_count, int grouping,
                                        int other_grouping, Span<const double> origins) {
  std::vector<uint64_t> cluster_keys(row_count);
  for (Index row = 0; row < row_count; ++row) {
    const uint64_t key = get_group_key(keys, row, grouping);
    const uint64_t other_key = get_group_key(keys, row, other_grouping);
    if (key == 0 || other_key == 0) continue;
    cluster_keys[row] =
        hash_number(derive_key(key, other_key), origins.size > 0 ? origins[row] : 0);
  }
  return cluster_keys;
}

// Without times, an effect on all rows is part of the fit's error, and is not a candidate.
VarianceComponents list_candidates(const RowKeys& keys) {
  const bool has_times = !keys.time_steps.empty();
  std::vector<int> groupings = make_index_sequence(keys.get_factor_count());
  if (keys.get_factor_count() > 1) groupings.push_back(VarianceComponent::kSeries);
  if (has_times) groupings.push_back(VarianceComponent::kAllRows);
  VarianceComponents candidates;
  for (const int grouping : groupings) {
    for (const double width : kWidths) {
      if (has_times) candidates.push_back({grouping, width, 0});
    }
    candidates.push_back({grouping, kInfinity, 0});
  }
  return candidates;
}

// Minimises x' gram x / 2 - x' products over x >= 0, by coordinate descent.
Doubles solve_nonnegative_least_squares(const Doubles& gram, const Doubles& products) {
  constexpr int kMaxSweepCount = 2000;
  constexpr double kTolerance = 1e-7;
  const Index size = length(products);
  Doubles solution(size);
  for (int sweep = 0; sweep < kMaxSweepCount; ++sweep) {
    double max_change = 0;
    for (Index a = 0; a < size; ++a) {
      if (!(gram[a * size + a] > 0)) continue;
      double residual = products[a];
      for (Index b = 0; b < size; ++b) residual -= gram[a * size + b] * solution[b];
      const double updated = std::max(solution[a] + residual / gram[a * size + a], 0.0);
      max_change = std::max(max_change, std::abs(updated - solution[a]));
      solution[a] = updated;
    }
    if (max_change < kTolerance) break;
  }
  return solution;
}

// The inner products of the candidates' correlations, over the pairs of rows that have residuals.
Doubles compute_gram_matrix(const VarianceComponents& candidates, MatrixView residuals,
                            const RowKeys& keys, Span<const double> origins,
                            const Runtime& runtime) {
  Doubles indicators(residuals.rows);
  for (Index row = 0; row < residuals.rows; ++row)
    indicators[row] = std::isnan(residuals(row, 0)) ? kNaN : 1;
  std::map<std::pair<int, int>, Covariogram> pair_counts;
  Doubles gram;
  for (const VarianceComponent& a : candidates) {
    for (const VarianceComponent& b : candidates) {
      const std::pair<int, int> groupings = std::minmax(a.grouping, b.grouping);
      if (pair_counts.count(groupings) == 0) {
        const auto cluster_keys =
            make_cluster_keys(keys, residuals.rows, a.grouping, b.grouping, origins);
        pair_counts.try_emplace(groupings, cluster_keys, keys, indicators.data(), runtime);
      }
      gram.push_back(pair_counts.at(groupings).sum_products(a.width, b.width));
    }
  }
  return gram;
}

// For each component, the sum over pairs of rows of their correlation times their `values`.
Doubles sum_correlated_products(const VarianceComponents& components, const Doubles& values,
                                const RowKeys& keys, Span<const double> origins,
                                const Runtime& runtime) {
  std::map<int, Covariogram> covariograms;
  Doubles sums;
  for (const VarianceComponent& component : components) {
    const int grouping = component.grouping;
    if (covariograms.count(grouping) == 0) {
      const auto cluster_keys =
          make_cluster_keys(keys, length(values), grouping, grouping, origins);
      covariograms.try_emplace(grouping, cluster_keys, keys, values.data(), runtime);
    }
    sums.push_back(covariograms.at(grouping).sum_products(component.width));
  }
  return sums;
}

}  // namespace

uint64_t hash_number(uint64_t key, double value) {
  value += 0.0;  // Converts -0 to 0.
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return derive_key(derive_key(key, bits), 0);
}

double sum_variances(const VarianceComponents& components) {
  double sum = 0;
  for (const VarianceComponent& component : components) sum += component.variance;
  return sum;
}

void RowEffect::add_draws(uint64_t seed, double factor, Span<double> draws) const {
  const uint64_t effect_key = derive_key(seed, key);
  const double scale = factor * sd;
  if (std::isinf(width) || width == 1) {
    Random random(effect_key, width == 1 ? static_cast<int64_t>(kTicksPerStep * time) : 0);
    for (double& draw : draws) draw += scale * random.normal();
    return;
  }
  // The time is in one of two windows, depending on the offset.
  const double first_window = std::floor(time / width);
  const double phase = time / width - first_window;
  const auto window_index = static_cast<int64_t>(first_window);
  const uint64_t window_keys[] = {derive_key(effect_key, window_index),
                                  derive_key(effect_key, window_index + 1)};
  // The offsets are a Weyl sequence of 32-bit fractions, so they are spread evenly over the draws.
  constexpr uint32_t kGoldenRatioFraction = 0x9E3779B9;
  const auto threshold = static_cast<uint64_t>(phase * 0x1p32);
  auto offset = static_cast<uint32_t>(derive_key(~effect_key, 0));
  for (Index index = 0; index < draws.size; ++index) {
    offset += kGoldenRatioFraction;
    draws[index] += scale * Random(window_keys[offset < threshold], index).normal();
  }
}

bool try_add_effect(const VarianceComponent& component, const RowKeys& keys, Index row,
                    std::vector<RowEffect>& effects) {
  constexpr double kMaxTime = 1e15;  // Keeps the conversion to an integer in range.
  const uint64_t key = get_group_key(keys, row, component.grouping);
  const double time = get_rounded_time(keys, row);
  if (key == 0 || (std::isfinite(component.width) && !(std::abs(time) < kMaxTime))) return false;
  effects.push_back(
      {hash_number(key, component.width), component.width, time, std::sqrt(component.variance)});
  return true;
}

Doubles standardise_residuals(const double* residuals, Index row_count) {
  constexpr double kMaxResidual = 6;  // Chosen empirically.
  Doubles values(residuals, residuals + row_count);
  double sum_of_squares = 0;
  double count = 0;
  for (double& value : values) {
    if (std::isnan(value)) continue;
    value = std::clamp(value, -kMaxResidual, kMaxResidual);
    sum_of_squares += square(value);
    ++count;
  }
  if (sum_of_squares == 0) return values;
  for (double& value : values) value *= std::sqrt(count / sum_of_squares);
  return values;
}

VarianceComponents estimate_components(MatrixView residuals, const RowKeys& keys,
                                       Span<const double> origins, const Runtime& runtime) {
  constexpr double kMaxTotalVariance = 0.99;  // Leaves each row some noise of its own.
  VarianceComponents candidates = list_candidates(keys);
  Doubles products(candidates.size());
  for (Index outcome = 0; outcome < residuals.cols; ++outcome) {
    const Doubles values = standardise_residuals(residuals.column(outcome), residuals.rows);
    const Doubles sums = sum_correlated_products(candidates, values, keys, origins, runtime);
    for (Index c = 0; c < length(sums); ++c)
      products[c] += sums[c] / static_cast<double>(residuals.cols);
  }
  const Doubles variances = solve_nonnegative_least_squares(
      compute_gram_matrix(candidates, residuals, keys, origins, runtime), products);
  double total_variance = 0;
  for (const double variance : variances) total_variance += variance;
  const double factor = kMaxTotalVariance / std::max(total_variance, kMaxTotalVariance);
  VarianceComponents components;
  for (Index c = 0; c < length(candidates); ++c) {
    candidates[c].variance = factor * variances[c];
    if (variances[c] > 0) components.push_back(candidates[c]);
  }
  return components;
}

double compute_weighted_sum_variance(const VarianceComponents& components, const RowKeys& keys,
                                     const Doubles& weights, Span<const double> origins,
                                     const Runtime& runtime) {
  double sum_of_squares = 0;
  for (const double weight : weights) sum_of_squares += square(weight);
  const Doubles pair_sums = sum_correlated_products(components, weights, keys, origins, runtime);
  double variance = 0;
  for (Index c = 0; c < length(components); ++c)
    variance += components[c].variance * (sum_of_squares + 2 * pair_sums[c]);
  return variance;
}

}  // namespace metatrees
