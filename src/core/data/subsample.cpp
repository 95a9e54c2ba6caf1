#include "data/subsample.h"

namespace metatrees {

std::vector<int> sample_rows(Span<const int> rows, Index max_count, Random& random) {
  std::vector<int> sample(rows.begin(), rows.end());
  const Index count = std::min(max_count, rows.size);
  random.shuffle(sample, count);
  sample.resize(count);
  return sample;
}

std::vector<int> sample_features(const Doubles& weights, Index max_count, Random& random) {
  std::vector<std::pair<double, int>> keys;
  for (int j = 0; j < length(weights); ++j) {
    const double draw = random.exponential();
    if (weights[j] > 0) keys.emplace_back(draw / weights[j], j);
  }
  const Index count = std::min(max_count, length(keys));
  std::partial_sort(keys.begin(), keys.begin() + count, keys.end());
  std::vector<int> sample(count);
  for (Index i = 0; i < count; ++i) sample[i] = keys[i].second;
  std::sort(sample.begin(), sample.end());
  return sample;
}

void Subsample::gather(const Dataset& data, const float* residuals, Index training_row_count,
                       Random& random, TargetEncodingBuilder& encoding) {
  constexpr Index kPrefetchDistance = 8;
  const Index row_count = length(rows);
  const Index column_count = length(features);
  row_stride = round_up(std::max<Index>(column_count, 1), kFloatPadding);
  values.assign(row_count * row_stride, 0);
  weights.resize(row_count);
  for (Index i = 0; i < row_count; ++i) {
    const Index row = rows[i];
    const float* scaled = data.get_scaled_row(row);
    __builtin_prefetch(data.get_scaled_row(rows[std::min(i + kPrefetchDistance, row_count - 1)]));
    weights[i] = static_cast<float>(data.get_weight(row));
    for (Index j = 0; j < column_count; ++j) {
      const Index score = features[j] - data.feature_count;
      values[i * row_stride + j] =
          score < 0 ? scaled[features[j]] : base_scores[row * base_score_count + score];
    }
  }

  std::vector<int> levels;
  for (Index j = 0; j < column_count; ++j) {
    const int feature = features[j];
    if (feature >= data.feature_count || !data.is_categorical(feature)) continue;
    levels.resize(row_count);
    for (Index i = 0; i < row_count; ++i)
      levels[i] = static_cast<int>(values[i * row_stride + j]) - 1;
    const Floats codes =
        draw_level_codes({levels.data(), training_row_count}, data.level_counts[feature], residuals,
                         weights.data(), random);
    encoding.add_feature(feature, codes);
    for (Index i = 0; i < row_count; ++i) values[i * row_stride + j] = codes[levels[i]];
  }
}

}  // namespace metatrees
