#include "data/resampling_plan.h"

#include <array>

namespace metatrees {
namespace {

struct ResamplingOptions {
  Index min_row_count = 10;  // Two validation rows in each fold.
  // Rolling origin validates the later half of the rows, in blocks of equal size.
  Index origin_count = 6;
  Index min_rows_before_origin = 20;
  // Holding out whole clusters as well may divide a fold's training rows by at most this.
  Index max_training_reduction = 4;
  // The folds of a shared plan share about one parameter for each feature, and a few more. The
  // optimism of its squared error is about twice their number over the clusters (Akaike, 1970), of
  // which the calibrator corrects a part. bench/README.md has the measured optimism at this limit.
  Index fixed_shared_parameter_count = 4;
  Index min_clusters_per_shared_parameter = 15;
};
constexpr ResamplingOptions kResampling;

bool can_share_tuning(const Dataset& data) {
  const Index parameter_count = data.feature_count + kResampling.fixed_shared_parameter_count;
  return data.count_clusters() >= kResampling.min_clusters_per_shared_parameter * parameter_count;
}

// Rows for which `is_training` and `is_validation` hold.
template <class TrainingTest, class ValidationTest>
Fold make_fold(Index row_count, TrainingTest is_training, ValidationTest is_validation) {
  std::vector<int> training_rows;
  std::vector<int> validation_rows;
  for (int row = 0; row < row_count; ++row) {
    if (is_training(row)) training_rows.push_back(row);
    if (is_validation(row)) validation_rows.push_back(row);
  }
  return {std::move(training_rows), std::move(validation_rows)};
}

// Removes each fold's validation clusters from its training rows. Empty if that leaves any fold too
// few rows, which shows that the clusters are series that run through the whole period.
std::vector<Fold> remove_validation_clusters(const Dataset& data, std::vector<Fold> folds) {
  for (Fold& fold : folds) {
    std::vector<int> is_validated(data.row_count);
    for (const int row : fold.validation_rows) is_validated[data.cluster_ids[row]] = 1;
    std::vector<int> kept_rows;
    for (const int row : fold.training_rows) {
      if (is_validated[data.cluster_ids[row]] == 0) kept_rows.push_back(row);
    }
    const Index min_count =
        std::max(kResampling.min_rows_before_origin,
                 fold.training_rows.size() / kResampling.max_training_reduction);
    if (length(kept_rows) < min_count) return {};
    fold.training_rows = std::move(kept_rows);
  }
  return folds;
}

}  // namespace

const char* ResamplingPlan::get_method_name() const {
  constexpr std::array kNames{"none", "k_fold", "grouped_k_fold", "rolling_origin",
                              "grouped_rolling_origin"};
  return kNames[static_cast<int>(method)];
}

ResamplingPlan make_resampling_plan(const Dataset& data, Span<const int> strata, uint64_t seed) {
  if (!data.times.empty()) {
    std::vector<Fold> folds = make_rolling_origin_folds(data.times);
    if (folds.empty()) return {};
    std::vector<Fold> grouped_folds = remove_validation_clusters(data, folds);
    if (data.has_clusters() && !grouped_folds.empty())
      return {ResamplingMethod::kGroupedRollingOrigin, true, std::move(grouped_folds)};
    return {ResamplingMethod::kRollingOrigin, true, std::move(folds)};
  }
  if (data.row_count < kResampling.min_row_count || data.count_clusters() < 2) return {};
  // With fewer effective observations than folds, a few rows have most of the weight, and a fit
  // without one of them says nothing about the fit to all rows.
  if (data.response.compute_total_weight() < kFoldCount) return {};
  std::vector<Fold> folds = make_k_folds(data, strata, seed);
  const bool is_nested = !can_share_tuning(data);
  // Learners cannot cross-validate themselves on one row, which a dominant cluster may leave.
  const auto is_unusable = [&](const Fold& fold) {
    return is_nested && fold.training_rows.size() < 2;
  };
  folds.erase(std::remove_if(folds.begin(), folds.end(), is_unusable), folds.end());
  return {data.has_clusters() ? ResamplingMethod::kGroupedKFold : ResamplingMethod::kKFold,
          is_nested, std::move(folds)};
}

// Clusters are shuffled, sorted by size or by stratum, and assigned to the folds in rotation, which
// balances the folds in that key.
std::vector<Fold> make_k_folds(const Dataset& data, Span<const int> strata, uint64_t seed,
                               Index max_fold_count) {
  const bool is_one_cluster = data.count_clusters() == 1;
  const Index cluster_count = is_one_cluster ? data.row_count : data.count_clusters();
  const auto get_cluster = [&](Index row) { return is_one_cluster ? row : data.cluster_ids[row]; };
  std::vector<int> sort_keys(cluster_count);
  for (Index row = 0; row < data.row_count; ++row) {
    int& key = sort_keys[get_cluster(row)];
    key = cluster_count == data.row_count && strata.size > 0 ? strata[row] : key - 1;
  }
  std::vector<int> order = make_index_sequence(cluster_count);
  Random(seed, -1).shuffle(order, cluster_count);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return sort_keys[a] < sort_keys[b]; });

  const Index fold_count = std::min(max_fold_count, cluster_count);
  std::vector<Index> cluster_folds(cluster_count);
  for (Index rank = 0; rank < cluster_count; ++rank)
    cluster_folds[order[rank]] = (rank + 1) % fold_count;
  std::vector<Fold> folds;
  for (Index fold = 0; fold < fold_count; ++fold) {
    const auto is_validation = [&](int row) { return cluster_folds[get_cluster(row)] == fold; };
    folds.push_back(make_fold(
        data.row_count, [&](int row) { return !is_validation(row); }, is_validation));
  }
  return folds;
}

std::vector<Fold> make_rolling_origin_folds(Span<const int> times) {
  std::vector<int> sorted(times.begin(), times.end());
  std::sort(sorted.begin(), sorted.end());
  const Index part_count = 2 * kResampling.origin_count;
  std::vector<int> origins;
  for (Index part = kResampling.origin_count; part < part_count; ++part) {
    const Index rank = (times.size * part + part_count - 1) / part_count;
    const int origin = sorted[std::min(rank, times.size - 1)];
    const Index earlier_count =
        std::lower_bound(sorted.begin(), sorted.end(), origin) - sorted.begin();
    const bool is_new = origins.empty() || origin != origins.back();
    if (is_new && earlier_count >= kResampling.min_rows_before_origin) origins.push_back(origin);
  }
  origins.push_back(sorted.back() + 1);
  std::vector<Fold> folds;
  for (Index k = 0; k + 1 < length(origins); ++k) {
    folds.push_back(make_fold(
        times.size, [&](int row) { return times[row] < origins[k]; },
        [&](int row) { return times[row] >= origins[k] && times[row] < origins[k + 1]; }));
  }
  return folds;
}

}  // namespace metatrees
