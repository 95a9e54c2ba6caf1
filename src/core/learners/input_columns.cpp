#include "learners/input_columns.h"

namespace metatrees {
namespace {

// All are chosen empirically.
struct InputColumnOptions {
  Index max_column_count = 128;
  Index max_levels_per_feature = 32;
  float min_level_row_count = 2.5F;      // Three rows, allowing for rounding.
  Index max_sampled_row_count = 2000;    // For the quantiles and moments of a numeric feature.
  float asinh_scale_in_iqrs = 3;         // The warp is nearly linear within this distance.
  float min_iqr = 0.01F;                 // A smaller interquartile range is replaced by 1.
  double min_unit = 1e-6;                // Below it a column counts as constant.
  double total_prior_importance = 0.01;  // Divided equally among the features.
};
constexpr InputColumnOptions kInputColumns;

InputColumn fit_numeric_column(const Dataset& data, int feature) {
  const Index count = std::min(data.row_count, kInputColumns.max_sampled_row_count);
  Floats values(count);
  for (Index i = 0; i < count; ++i)
    values[i] = data.get_scaled_row(i * data.row_count / count)[feature];
  std::sort(values.begin(), values.end());
  const float iqr = values[count * 3 / 4] - values[count / 4];

  InputColumn column;
  column.feature = feature;
  column.centre = values[count / 2];
  column.asinh_scale = kInputColumns.asinh_scale_in_iqrs * (iqr > kInputColumns.min_iqr ? iqr : 1);
  double mean = 0;
  for (float& value : values) {
    value = std::asinh((value - column.centre) / column.asinh_scale);
    mean += value / static_cast<double>(count);
  }
  double variance = 0;
  for (const float value : values) variance += square(value - mean) / static_cast<double>(count);
  const float range = values.back() - values.front();
  const bool is_binary = std::unique(values.begin(), values.end()) - values.begin() == 2;
  column.mean = static_cast<float>(mean);
  // The two values of a binary feature are 2 apart, as those of an indicator are.
  column.unit = is_binary ? range / 2 : static_cast<float>(std::sqrt(variance));
  return column;
}

struct RankedInputColumn {
  double importance;
  InputColumn column;
};

// The most frequent levels divide the feature's `importance` in proportion to their frequencies.
void add_indicator_columns(const Dataset& data, int feature, double importance,
                           std::vector<RankedInputColumn>& candidates) {
  const auto row_count = static_cast<float>(data.row_count);
  Floats frequencies(data.level_counts[feature]);
  for (Index i = 0; i < data.row_count; ++i)
    frequencies[static_cast<Index>(data.get_scaled_row(i)[feature]) - 1] += 1 / row_count;
  std::vector<int> levels = make_index_sequence(length(frequencies));
  std::stable_sort(levels.begin(), levels.end(),
                   [&](int a, int b) { return frequencies[a] > frequencies[b]; });
  levels.resize(std::min(length(levels), kInputColumns.max_levels_per_feature));
  for (const int level : levels) {
    if (frequencies[level] * row_count <= kInputColumns.min_level_row_count) continue;
    InputColumn column;
    column.feature = feature;
    column.level = level + 1;
    column.mean = frequencies[level];
    candidates.push_back({importance * frequencies[level], column});
  }
}

}  // namespace

std::vector<InputColumn> select_input_columns(const Dataset& data,
                                              Span<const double> feature_importance) {
  const double prior_importance =
      kInputColumns.total_prior_importance / static_cast<double>(data.feature_count);
  std::vector<RankedInputColumn> candidates;
  for (int feature = 0; feature < data.feature_count; ++feature) {
    if (data.allows_split[feature] == 0) continue;
    const double importance = feature_importance[feature] + prior_importance;
    if (data.is_categorical(feature)) {
      add_indicator_columns(data, feature, importance, candidates);
    } else {
      candidates.push_back({importance, InputColumn{feature}});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.importance > b.importance; });

  std::vector<InputColumn> columns;
  for (const RankedInputColumn& candidate : candidates) {
    if (length(columns) == kInputColumns.max_column_count) break;
    const bool is_indicator = candidate.column.level > 0;
    const InputColumn column =
        is_indicator ? candidate.column : fit_numeric_column(data, candidate.column.feature);
    if (column.unit > kInputColumns.min_unit) columns.push_back(column);
  }
  return columns;
}

}  // namespace metatrees
