// The training table of an ensemble. It is built once for each fit, and its copies share their
// buffers.
#ifndef METATREES_DATA_DATASET_H
#define METATREES_DATA_DATASET_H
#include "conjugate/family.h"
#include "data/feature_scaler.h"
#include "data/row_keys.h"

namespace metatrees {

struct Response {
  Index row_count = 0;
  Array<double> values;     // Column-major. Each likelihood documents its columns.
  Array<double> exposures;  // Empty for exposures of 1.
  Array<double> weights;    // In units of one observation. Empty for weights of 1.
  // Known terms of the link of the mean, in the shape of `values`. Empty for offsets of 0.
  Array<double> offsets = {};

  Index get_column_count() const { return values.size() / row_count; }
  double get_value(Index row, Index column = 0) const { return values[column * row_count + row]; }
  double get_exposure(Index row) const { return exposures.empty() ? 1 : exposures[row]; }
  double get_weight(Index row) const { return weights.empty() ? 1 : weights[row]; }
  double get_offset(Index row, Index column = 0) const {
    return offsets.empty() ? 0 : offsets[column * row_count + row];
  }
  double compute_total_weight() const;
  Observations get_observations() const;  // The view that conjugate families read.

  Response select_rows(Span<const int> rows) const;
  void serialize(Archive& archive);
};

struct Dataset {
  Index row_count = 0;
  Index feature_count = 0;
  Array<double> raw_features;    // Column-major, in the user's units.
  Array<float> scaled_features;  // Row-major, get_row_stride() apart. See FeatureScaler.

  // For each feature.
  Array<int> level_counts;  // 0 unless it is an unordered factor, whose codes start at 1.
  Array<int> allows_split;
  Array<int> allows_slope;

  Response observed;  // As the user gave it.
  Response response;  // As base learners read it. See Likelihood::make_working_response().

  // For each row.
  Array<int> cluster_ids;  // Dependent rows share an id. Consecutive from 0.
  Array<int> times;        // Ranks. Empty if the rows have no time.
  RowKeys keys;  // For the random effects. No base learner reads them, so they are not serialized.

  Index get_row_stride() const { return round_up(feature_count, kFloatPadding); }
  const float* get_scaled_row(Index row) const {
    return scaled_features.data() + row * get_row_stride();
  }
  FeatureMatrix get_raw_features() const {
    return {{raw_features.data(), row_count, feature_count}, level_counts};
  }
  double get_weight(Index row) const { return response.get_weight(row); }

  // A factor of two levels is treated as a number.
  bool is_categorical(Index feature) const { return level_counts[feature] > 2; }
  bool has_categorical_features() const;
  Index count_splittable_features() const;
  std::vector<int> find_splittable_features() const;
  Index count_clusters() const;
  bool has_clusters() const { return count_clusters() < row_count; }
  Index count_distinct_feature_rows() const;

  void scale_features(const FeatureScaler& scaler);  // Fills `scaled_features`.
  Dataset select_rows(Span<const int> rows) const;
  void serialize(Archive& archive);
};

// Numbers non-negative ids consecutively from 0, in order of first appearance.
std::vector<int> renumber_ids(std::vector<int> ids);

}  // namespace metatrees
#endif
