// The distinct times of each series among the training rows. A series at one time is a cell.
#ifndef METATREES_RANDOM_EFFECTS_SERIES_INDEX_H
#define METATREES_RANDOM_EFFECTS_SERIES_INDEX_H
#include "common/archive.h"
#include "data/row_keys.h"

namespace metatrees {

// A training row, in order of series and then of time.
struct SeriesRow {
  int row;
  int series;
  double elapsed;  // Time steps since the previous row; infinite at the start of a series.
};

// Where a row lies relative to the training rows of its series.
struct SeriesPosition {
  static constexpr Index kAbsent = -1;

  Index series = kAbsent;  // If it has training rows.
  Index cell = kAbsent;    // The first that is not earlier than the row, if there is one.
  double horizon = 0;      // Otherwise, the time steps since the last cell.
};

class SeriesIndex {
 public:
  // Rows of one cell are returned in a random order.
  std::vector<SeriesRow> fit(const RowKeys& keys);
  SeriesPosition locate(const RowKeys& keys, Index row) const;

  Index get_series_count() const { return series_ends_.size(); }
  double get_span() const { return span_; }  // From the first time to the last.
  void serialize(Archive& archive);

 private:
  Array<int> series_ends_;  // For each series, the index after its last cell.
  Array<double> cell_times_;
  double span_ = 0;
};

}  // namespace metatrees
#endif
