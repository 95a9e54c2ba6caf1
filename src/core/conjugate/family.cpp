#include "conjugate/family.h"

#include <array>
#include <numeric>

namespace metatrees {
namespace {

// Rows are transposed in blocks that stay in the cache. Chosen empirically.
constexpr Index kPackingBlockRowCount = 128;

}  // namespace

void PackedRows::assign(const Observations& data, Index begin, Index end) {
  const Index column_count = data.x.cols + data.y.cols;
  const Index row_count = end - begin;
  width = round_up(column_count, kDoublePadding);
  values.resize(row_count * width);
  weight.resize(row_count);
  for (Index block_begin = 0; block_begin < row_count; block_begin += kPackingBlockRowCount) {
    const Index block_end = std::min(row_count, block_begin + kPackingBlockRowCount);
    for (Index j = 0; j < column_count; ++j) {
      const double* column = j < data.x.cols ? data.x.column(j) : data.y.column(j - data.x.cols);
      for (Index i = block_begin; i < block_end; ++i) values[i * width + j] = column[begin + i];
    }
  }
  for (Index i = 0; i < row_count; ++i) weight[i] = data.get_weight(begin + i);
}

void EvidenceScorer::remove_rows(const PackedRows& records, RowIndices rows, double* statistics) {
  removed_statistics_.assign(get_statistics_size(), 0.0);
  add_rows(records, rows, removed_statistics_.data());
  merge_statistics(statistics, removed_statistics_.data(), -1);
}

void accumulate_range(ConjugateFamily& family, const Observations& data, Index begin, Index end,
                      PackedRows& scratch, double* statistics) {
  std::array<int, kPackingBlockRowCount> rows{};
  std::iota(rows.begin(), rows.end(), 0);
  for (Index block_begin = begin; block_begin < end; block_begin += kPackingBlockRowCount) {
    scratch.assign(data, block_begin, std::min(end, block_begin + kPackingBlockRowCount));
    family.add_rows(scratch, {rows.data(), length(scratch.weight)}, statistics);
  }
}

void compute_cumulative_statistics(ConjugateFamily& family, const Observations& data, Index start,
                                   Span<const int> ends, double* out) {
  const Index statistics_size = family.get_statistics_size();
  PackedRows scratch;
  for (const int end : ends) {
    std::copy_n(out, statistics_size, out + statistics_size);
    out += statistics_size;
    accumulate_range(family, data, start, end, scratch, out);
    start = end;
  }
}

}  // namespace metatrees
