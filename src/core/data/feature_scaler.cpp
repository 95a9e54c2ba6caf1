#include "data/feature_scaler.h"

#include <numeric>

namespace metatrees {
namespace {

// Gaps are measured on a systematic sample of a column and on its extremes. Bounds the cost.
constexpr Index kGapSampleSize = 2000;
constexpr Index kExtremeCount = 16;
// One of the largest tenth of the gaps is narrowed if it exceeds kMaxGapRatio times the sum of all
// smaller gaps, to kNarrowedGapRatio times that sum. Chosen empirically.
constexpr double kMaxGapRatio = 8;
constexpr double kNarrowedGapRatio = 2;
constexpr Index kMinSmallerGapCount = 8;
// Relative to the distance from the centre. Derived from a float's 24-bit significand.
constexpr double kMinRelativeGap = 0x1p-20;
constexpr double kWidenedRelativeGap = 0x1p-13;

Doubles sample_sorted_values(const double* column, Index row_count) {
  Doubles sample(column, column + row_count);
  if (row_count > kGapSampleSize) {
    std::nth_element(sample.begin(), sample.begin() + kExtremeCount, sample.end());
    std::nth_element(sample.begin() + kExtremeCount, sample.end() - kExtremeCount, sample.end());
    sample.erase(sample.begin() + kExtremeCount, sample.end() - kExtremeCount);
    for (Index i = 0; i < kGapSampleSize; ++i)
      sample.push_back(column[i * row_count / kGapSampleSize]);
  }
  std::sort(sample.begin(), sample.end());
  return sample;
}

void narrow_large_gaps(Doubles& gaps) {
  std::vector<int> order = make_index_sequence(length(gaps));
  std::sort(order.begin(), order.end(), [&](int a, int b) { return gaps[a] < gaps[b]; });
  const Index first_candidate = std::max(kMinSmallerGapCount, length(gaps) * 9 / 10);
  double smaller_sum = 0;
  for (Index k = 0; k < length(gaps); ++k) {
    double& gap = gaps[order[k]];
    if (k >= first_candidate && gap > kMaxGapRatio * smaller_sum)
      gap = kNarrowedGapRatio * smaller_sum;
    smaller_sum += gap;
  }
}

// A single small gap arises by chance. It is widened only if a neighbouring gap is small too, or if
// both of its values recur.
void widen_small_gaps(const Doubles& values, const std::vector<int>& counts, Index centre_index,
                      Doubles& gaps) {
  Doubles positions{0};
  std::partial_sum(gaps.begin(), gaps.end(), std::back_inserter(positions));
  const auto get_distance = [&](Index k) {
    return std::abs(positions[k] - positions[centre_index]);
  };
  const Doubles original_gaps = gaps;
  const auto is_small = [&](Index k) {
    return k >= 0 && k < length(gaps) && original_gaps[k] < kMinRelativeGap * get_distance(k) &&
           original_gaps[k] > 8 * kEpsilon * std::abs(values[k]);
  };
  for (Index k = 0; k < length(gaps); ++k) {
    const bool values_recur = std::min(counts[k], counts[k + 1]) > 2;
    if (is_small(k) && (is_small(k - 1) || is_small(k + 1) || values_recur))
      gaps[k] = kWidenedRelativeGap * get_distance(k);
  }
}

struct ColumnMap {
  double centre = 0;
  Doubles knot_inputs;
  Doubles knot_outputs;
};

// The centre is a value of the column, so that floats are most precise where most rows are.
ColumnMap fit_column_map(const double* column, Index row_count) {
  const Doubles sample = sample_sorted_values(column, row_count);
  ColumnMap map;
  map.centre = sample[sample.size() / 2];
  Doubles values;
  Doubles gaps;
  std::vector<int> counts;
  for (const double value : sample) {
    if (values.empty() || value != values.back()) {
      if (!values.empty()) gaps.push_back(value - values.back());
      values.push_back(value);
      counts.push_back(0);
    }
    ++counts.back();
  }
  const Index centre_index = std::find(values.begin(), values.end(), map.centre) - values.begin();
  const Doubles original_gaps = gaps;
  narrow_large_gaps(gaps);
  widen_small_gaps(values, counts, centre_index, gaps);
  if (gaps == original_gaps) return map;

  Doubles positions(values.size());
  for (Index k = centre_index; k < length(gaps); ++k) positions[k + 1] = positions[k] + gaps[k];
  for (Index k = centre_index; k > 0; --k) positions[k - 1] = positions[k] - gaps[k - 1];
  const auto is_changed = [&](Index k) {
    return k >= 0 && k < length(gaps) && gaps[k] != original_gaps[k];
  };
  for (Index k = 0; k < length(values); ++k) {
    if (k != centre_index && !is_changed(k - 1) && !is_changed(k)) continue;
    map.knot_inputs.push_back(values[k]);
    map.knot_outputs.push_back(positions[k]);
  }
  return map;
}

}  // namespace

void FeatureScaler::fit(const FeatureMatrix& features, Runtime& runtime) {
  const Index row_count = features.x.rows;
  const Index feature_count = features.x.cols;
  std::vector<ColumnMap> maps(feature_count);
  runtime.parallel_for(feature_count, [&](Index j, int) {
    if (features.level_counts[j] <= 2) maps[j] = fit_column_map(features.x.column(j), row_count);
  });
  Doubles centres;
  Doubles inputs;
  Doubles outputs;
  std::vector<int> offsets{0};
  for (const ColumnMap& map : maps) {
    centres.push_back(map.centre);
    inputs.insert(inputs.end(), map.knot_inputs.begin(), map.knot_inputs.end());
    outputs.insert(outputs.end(), map.knot_outputs.begin(), map.knot_outputs.end());
    offsets.push_back(static_cast<int>(inputs.size()));
  }
  centres_ = std::move(centres);
  knot_inputs_ = std::move(inputs);
  knot_outputs_ = std::move(outputs);
  knot_offsets_ = std::move(offsets);

  Doubles scales(feature_count, 1);
  runtime.parallel_for(feature_count, [&](Index j, int) {
    if (features.level_counts[j] > 2) return;
    // Values are divided by their mean absolute deviation first, so that squares cannot overflow.
    const double row_weight = 1 / static_cast<double>(row_count);
    double deviation = 0;
    double mean_square = 0;
    for (Index i = 0; i < row_count; ++i)
      deviation += std::abs(centre(j, features.x(i, j))) * row_weight;
    for (Index i = 0; i < row_count && deviation > 0; ++i)
      mean_square += square(centre(j, features.x(i, j)) / deviation) * row_weight;
    // Every value of a feature that was constant in training maps to 0.
    scales[j] =
        deviation > 0 ? deviation * std::sqrt(mean_square) : std::numeric_limits<double>::max();
  });
  scales_ = std::move(scales);
}

void FeatureScaler::serialize(Archive& archive) {
  archive.field("centres", centres_);
  archive.field("scales", scales_, centres_.size());
  archive.field("knot_offsets", knot_offsets_, centres_.size() + 1);
  archive.field("knot_inputs", knot_inputs_, knot_offsets_[centres_.size()]);
  archive.field("knot_outputs", knot_outputs_, knot_inputs_.size());
}

double FeatureScaler::interpolate(Index feature, double value) const {
  const Index first = knot_offsets_[feature];
  const Index last = knot_offsets_[feature + 1] - 1;
  const double* inputs = knot_inputs_.data();
  const double* outputs = knot_outputs_.data();
  if (value <= inputs[first]) return outputs[first] + (value - inputs[first]);
  if (!(value < inputs[last])) return outputs[last] + (value - inputs[last]);
  const Index k = std::upper_bound(inputs + first, inputs + last, value) - inputs - 1;
  const double fraction = (value - inputs[k]) / (inputs[k + 1] - inputs[k]);
  return outputs[k] + fraction * (outputs[k + 1] - outputs[k]);
}

}  // namespace metatrees
