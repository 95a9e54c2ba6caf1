#include "random_effects/series_index.h"

#include <tuple>

#include "common/random.h"

namespace metatrees {

std::vector<SeriesRow> SeriesIndex::fit(const RowKeys& keys) {
  const auto make_sort_key = [&](int row) {
    return std::make_tuple(keys.get_series(row), keys.time_steps[row], derive_key(0, row));
  };
  std::vector<int> order = make_index_sequence(keys.row_count);
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return make_sort_key(a) < make_sort_key(b); });

  std::vector<SeriesRow> rows;
  std::vector<int> series_ends;
  Doubles cell_times;
  for (const int row : order) {
    const int series = keys.get_series(row);
    const bool is_first = series >= length(series_ends);
    const double elapsed = is_first ? kInfinity : keys.time_steps[row] - cell_times.back();
    series_ends.resize(series + 1, static_cast<int>(cell_times.size()));
    if (elapsed > 0) cell_times.push_back(keys.time_steps[row]);
    series_ends.back() = static_cast<int>(cell_times.size());
    rows.push_back({row, series, elapsed});
  }
  const auto [first_time, last_time] = std::minmax_element(cell_times.begin(), cell_times.end());
  span_ = *last_time - *first_time;
  series_ends_ = std::move(series_ends);
  cell_times_ = std::move(cell_times);
  return rows;
}

SeriesPosition SeriesIndex::locate(const RowKeys& keys, Index row) const {
  // A row of unknown time is forecast at the middle of a rolling-origin fold.
  constexpr double kDefaultHorizonFraction = 1.0 / 24;
  const int series = keys.get_series(row);
  if (series == RowKeys::kUnseen || series >= get_series_count()) return {};
  const double* first = cell_times_.begin() + (series > 0 ? series_ends_[series - 1] : 0);
  const double* end = cell_times_.begin() + series_ends_[series];
  if (first == end) return {};
  const double time = keys.time_steps.empty() ? kNaN : keys.time_steps[row];
  if (std::isnan(time)) return {series, SeriesPosition::kAbsent, kDefaultHorizonFraction * span_};
  const double* cell = std::lower_bound(first, end, time);
  if (cell == end) return {series, SeriesPosition::kAbsent, time - *(end - 1)};
  return {series, cell - cell_times_.begin()};
}

void SeriesIndex::serialize(Archive& archive) {
  archive.field("series_ends", series_ends_);
  archive.field("cell_times", cell_times_);
  archive.field("span", span_);
}

}  // namespace metatrees
