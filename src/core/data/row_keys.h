// What relates a row to others: its groups, its series and its time. R/row-keys.R encodes them, for
// training rows and new rows alike.
#ifndef METATREES_DATA_ROW_KEYS_H
#define METATREES_DATA_ROW_KEYS_H
#include "common/array.h"

namespace metatrees {

// An id counts from 1. Any other value, NaN included, is that of a group or series that the fit has
// not seen.
struct RowKeys {
  Index row_count = 0;
  Array<double> group_ids;   // Column-major: rows by grouping factors. Empty if there are none.
  Array<double> series_ids;  // Empty if all rows are one series.
  Array<double> time_steps;  // Empty without a time. NaN if a row's time is unknown.

  Index get_factor_count() const { return group_ids.empty() ? 0 : group_ids.size() / row_count; }
  // These two are zero-based, or kUnseen.
  int get_group(Index row, Index factor) const {
    return to_index(group_ids[factor * row_count + row]);
  }
  int get_series(Index row) const { return series_ids.empty() ? 0 : to_index(series_ids[row]); }
  bool has_seen_group(Index row) const {
    for (Index factor = 0; factor < get_factor_count(); ++factor) {
      if (get_group(row, factor) != kUnseen) return true;
    }
    return false;
  }

  static constexpr int kUnseen = -1;

 private:
  static int to_index(double id) { return id >= 1 ? static_cast<int>(id) - 1 : kUnseen; }
};

}  // namespace metatrees
#endif
