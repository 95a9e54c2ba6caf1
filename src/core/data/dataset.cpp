#include "data/dataset.h"

#include <cstring>

namespace metatrees {
namespace {

template <class T>
std::vector<T> select_matrix_rows(const Array<T>& matrix, Index row_count, Span<const int> rows) {
  std::vector<T> selected;
  selected.reserve(matrix.size() / row_count * rows.size);
  for (Index offset = 0; offset < matrix.size(); offset += row_count) {
    for (const int row : rows) selected.push_back(matrix[offset + row]);
  }
  return selected;
}

}  // namespace

std::vector<int> renumber_ids(std::vector<int> ids) {
  std::vector<int> new_ids;
  int next_id = 0;
  for (int& id : ids) {
    if (id >= length(new_ids)) new_ids.resize(id + 1, kNone);
    if (new_ids[id] == kNone) new_ids[id] = next_id++;
    id = new_ids[id];
  }
  return ids;
}

double Response::compute_total_weight() const {
  double total = 0;
  for (Index row = 0; row < row_count; ++row) total += get_weight(row);
  return total;
}

Observations Response::get_observations() const {
  return {{exposures.data(), row_count, exposures.empty() ? 0 : 1},
          {values.data(), row_count, get_column_count()},
          weights.empty() ? nullptr : weights.data()};
}

Response Response::select_rows(Span<const int> rows) const {
  return {rows.size, select_matrix_rows(values, row_count, rows),
          select_matrix_rows(exposures, row_count, rows),
          select_matrix_rows(weights, row_count, rows),
          select_matrix_rows(offsets, row_count, rows)};
}

void Response::serialize(Archive& archive) {
  archive.field("row_count", row_count);
  archive.field("values", values);
  archive.field("exposures", exposures);
  archive.field("weights", weights);
  archive.field("offsets", offsets);
}

bool Dataset::has_categorical_features() const {
  return std::any_of(level_counts.begin(), level_counts.end(), [](int count) { return count > 2; });
}

Index Dataset::count_splittable_features() const {
  return std::count(allows_split.begin(), allows_split.end(), 1);
}

std::vector<int> Dataset::find_splittable_features() const {
  std::vector<int> features;
  for (int j = 0; j < feature_count; ++j) {
    if (allows_split[j] != 0) features.push_back(j);
  }
  return features;
}

Index Dataset::count_clusters() const {
  return 1 + *std::max_element(cluster_ids.begin(), cluster_ids.end());
}

// Rows are compared by a 64-bit hash.
Index Dataset::count_distinct_feature_rows() const {
  std::vector<uint64_t> hashes(row_count);
  for (Index offset = 0; offset < raw_features.size(); offset += row_count) {
    for (Index row = 0; row < row_count; ++row) {
      const double value = raw_features[offset + row] + 0.0;  // Turns -0 into 0.
      uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof bits);
      hashes[row] = derive_key(hashes[row], bits);
    }
  }
  std::sort(hashes.begin(), hashes.end());
  return std::unique(hashes.begin(), hashes.end()) - hashes.begin();
}

void Dataset::scale_features(const FeatureScaler& scaler) {
  constexpr Index kTransposeBlockRows = 256;  // Keeps the rows being written in cache.
  const Index stride = get_row_stride();
  Floats scaled(row_count * stride);
  for (Index begin = 0; begin < row_count; begin += kTransposeBlockRows) {
    const Index end = std::min(row_count, begin + kTransposeBlockRows);
    for (Index j = 0; j < feature_count; ++j) {
      for (Index row = begin; row < end; ++row)
        scaled[row * stride + j] = scaler.transform(j, raw_features[j * row_count + row]);
    }
  }
  scaled_features = std::move(scaled);
}

Dataset Dataset::select_rows(Span<const int> rows) const {
  Dataset subset = *this;
  subset.row_count = rows.size;
  subset.raw_features = select_matrix_rows(raw_features, row_count, rows);
  Floats scaled;
  scaled.reserve(rows.size * get_row_stride());
  for (const int row : rows)
    scaled.insert(scaled.end(), get_scaled_row(row), get_scaled_row(row + 1));
  subset.scaled_features = std::move(scaled);
  subset.observed = observed.select_rows(rows);
  subset.response = response.select_rows(rows);
  subset.cluster_ids = renumber_ids(select_matrix_rows(cluster_ids, row_count, rows));
  subset.times = select_matrix_rows(times, row_count, rows);
  subset.keys = {rows.size, select_matrix_rows(keys.group_ids, row_count, rows),
                 select_matrix_rows(keys.series_ids, row_count, rows),
                 select_matrix_rows(keys.time_steps, row_count, rows)};
  return subset;
}

void Dataset::serialize(Archive& archive) {
  archive.field("row_count", row_count);
  archive.field("feature_count", feature_count);
  archive.field("raw_features", raw_features, row_count * feature_count);
  archive.field("scaled_features", scaled_features, row_count * get_row_stride());
  archive.field("level_counts", level_counts, feature_count);
  archive.field("allows_split", allows_split, feature_count);
  archive.field("allows_slope", allows_slope, feature_count);
  archive.field("observed", observed);
  archive.field("response", response);
  archive.field("cluster_ids", cluster_ids, row_count);
  archive.field("times", times);
}

}  // namespace metatrees
