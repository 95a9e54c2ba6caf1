#include "tree/split_prior.h"

#include <numeric>

namespace metatrees {
namespace {

// Relative tolerances that keep rounding error, and so the units of a feature, from changing a
// split.
constexpr double kMidpointTolerance = 2e-11;
constexpr double kTieTolerance = 1e-9;
// Rejection sampling of a different feature takes 1 / (1 - weight) draws. This limits it to 1,000.
constexpr double kMaxExcludableWeight = 0.999;

// Returns a threshold slightly below the midpoint, so that values within rounding error of the
// midpoint go right in any units. It exceeds `low` even if `low` and `high` are adjacent doubles.
double compute_midpoint(double low, double high) {
  const double half_range = high / 2 - low / 2;
  const double magnitude = std::max(std::abs(low), std::abs(high));
  const double offset =
      std::min(kMidpointTolerance * half_range + 4 * kEpsilon * magnitude, half_range / 2);
  const double threshold = low + half_range - offset;
  return threshold > low ? threshold : high;
}

// Returns the threshold that minimises the within-cluster sum of squares of `values`, which are
// sorted and distinct.
double compute_two_means_threshold(const Doubles& values) {
  const double range = values.back() - values[0];
  const auto count = static_cast<double>(values.size());
  double total = 0;
  for (const double value : values) total += (value - values[0]) / range;
  double left_sum = 0;
  double max_between_squares = -1;
  int best_left_count = 1;
  for (int i = 1; i < length(values); ++i) {
    left_sum += (values[i - 1] - values[0]) / range;
    const double between_squares = square(left_sum - total * i / count) / (i * (count - i));
    if (between_squares > max_between_squares * (1 + kTieTolerance)) {
      max_between_squares = between_squares;
      best_left_count = i;
    }
  }
  return compute_midpoint(values[best_left_count - 1], values[best_left_count]);
}

}  // namespace

SplitPrior::SplitPrior(const FeatureMatrix& features, TreePrior prior, Runtime& runtime)
    : features_(features),
      prior_(std::move(prior)),
      ranks_(features.x.cols),
      thresholds_(features.x.cols) {
  Doubles& weights = prior_.feature_weights;
  const double total_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  double cumulative_weight = 0;
  bool has_random_split = false;
  for (int j = 0; j < length(weights); ++j) {
    if (weights[j] > 0) weights[j] /= total_weight;
    log_weights_.push_back(weights[j] > 0 ? std::log(weights[j]) : -kInfinity);
    if (weights[j] == 0) continue;
    usable_features_.push_back(j);
    cumulative_weight += weights[j];
    cumulative_weights_.push_back(cumulative_weight);
    if (has_sampled_threshold(j) || features.uses_level_mask(j)) has_random_split = true;
  }
  runtime.parallel_for(length(usable_features_), [&](Index index, int) {
    const int feature = usable_features_[index];
    if (has_sampled_threshold(feature)) compute_ranks_and_thresholds(feature);
  });
  one_split_per_feature_ = !has_random_split && usable_features_.size() > 1 &&
                           *std::max_element(weights.begin(), weights.end()) < kMaxExcludableWeight;
}

void SplitPrior::compute_ranks_and_thresholds(int feature) {
  std::vector<std::pair<double, int>> sorted(features_.x.rows);
  for (int row = 0; row < length(sorted); ++row) sorted[row] = {features_.x(row, feature), row};
  std::sort(sorted.begin(), sorted.end());
  Doubles& thresholds = thresholds_[feature];
  ranks_[feature].resize(sorted.size());
  for (Index i = 1; i < length(sorted); ++i) {
    const auto [value, row] = sorted[i];
    const double previous_value = sorted[i - 1].first;
    if (value > previous_value) thresholds.push_back(compute_midpoint(previous_value, value));
    ranks_[feature][row] = static_cast<int>(thresholds.size());
  }
}

bool SplitPrior::is_terminal(RowIndices rows, int depth) const {
  if (depth >= prior_.max_depth || rows.size < 2) return true;
  for (const int row : rows.subspan(1)) {
    for (const int feature : usable_features_) {
      if (features_.x(row, feature) != features_.x(rows[0], feature)) return false;
    }
  }
  return true;
}

RankRange SplitPrior::find_rank_range(int feature, RowIndices rows) const {
  const int* ranks = ranks_[feature].data();
  int low = ranks[rows[0]];
  int high = low;
  for (const int row : rows) {
    low = std::min(low, ranks[row]);
    high = std::max(high, ranks[row]);
  }
  return {low, high};
}

double SplitPrior::compute_fixed_threshold(int feature, RowIndices rows) const {
  if (features_.level_counts[feature] > 0) return kBinaryFactorThreshold;
  const double* column = features_.x.column(feature);
  double low = column[rows[0]];
  double high = low;
  for (const int row : rows) {
    low = std::min(low, column[row]);
    high = std::max(high, column[row]);
  }
  if (low == high) return low;
  if (prior_.threshold_rule == ThresholdRule::kMidpoint) return compute_midpoint(low, high);
  Doubles values;
  values.reserve(rows.size);
  for (const int row : rows) values.push_back(column[row]);
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return compute_two_means_threshold(values);
}

Split SplitPrior::draw_split(RowIndices rows, int excluded_feature, Random& random,
                             std::vector<uint32_t>& level_masks) const {
  Split split;
  do {
    split.feature = usable_features_[random.categorical_from_cumulative(cumulative_weights_)];
  } while (split.feature == excluded_feature);
  if (features_.uses_level_mask(split.feature)) {
    split.threshold = static_cast<double>(level_masks.size());
    const Index word_count = count_mask_words(features_.level_counts[split.feature]);
    for (Index w = 0; w < word_count; ++w) {
      level_masks.push_back(static_cast<uint32_t>(random.next_bits()));
    }
  } else if (has_sampled_threshold(split.feature)) {
    const auto [low, high] = find_rank_range(split.feature, rows);
    if (high > low) {
      split.threshold_index = low + random.uniform_index(high - low);
      split.threshold = thresholds_[split.feature][split.threshold_index];
    } else {
      split.threshold = -kInfinity;  // The feature is constant in `rows`, so they all go right.
    }
  } else {
    split.threshold = compute_fixed_threshold(split.feature, rows);
  }
  return split;
}

double SplitPrior::refit_split(Split& split, RowIndices rows) const {
  const double log_weight = log_weights_[split.feature];
  if (features_.uses_level_mask(split.feature)) {
    return log_weight - features_.level_counts[split.feature] * std::log(2.0);
  }
  if (!has_sampled_threshold(split.feature)) {
    split.threshold = compute_fixed_threshold(split.feature, rows);
    return log_weight;
  }
  const auto [low, high] = find_rank_range(split.feature, rows);
  if (low == high) return split.threshold_index == kNone ? log_weight : -kInfinity;
  if (split.threshold_index < low || split.threshold_index >= high) return -kInfinity;
  return log_weight - std::log(high - low);
}

double SplitPrior::compute_log_partition_prior(int feature, RowIndices left_rows,
                                               RowIndices right_rows) const {
  const double log_weight = log_weights_[feature];
  if (features_.uses_level_mask(feature)) {
    // Absent levels may go either way, and a mask's complement gives the same partition.
    std::vector<char> is_present(features_.level_counts[feature] + 1);
    for (const RowIndices rows : {left_rows, right_rows}) {
      for (const int row : rows) is_present[static_cast<Index>(features_.x(row, feature))] = 1;
    }
    const Index present_count = std::count(is_present.begin(), is_present.end(), 1);
    return log_weight - static_cast<double>(present_count - 1) * std::log(2.0);
  }
  if (!has_sampled_threshold(feature) || left_rows.size == 0 || right_rows.size == 0) {
    return log_weight;
  }
  const RankRange left = find_rank_range(feature, left_rows);
  const RankRange right = find_rank_range(feature, right_rows);
  return log_weight + std::log(right.low - left.high) - std::log(right.high - left.low);
}

}  // namespace metatrees
