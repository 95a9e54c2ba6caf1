// Sufficient statistics for a few random candidate splits of every feature at once, as in extremely
// randomised trees (Geurts, Ernst and Wehenkel, 2006). The kernels are vectorised across features,
// in single precision. They only rank splits; models are then fitted in double precision.
#ifndef METATREES_LEARNERS_SPLIT_SEARCH_H
#define METATREES_LEARNERS_SPLIT_SEARCH_H
#include "common/random.h"

namespace metatrees {

// The rows of one tree node, in a row-major matrix.
struct NodeRows {
  const float* values;
  Index row_stride;  // A multiple of kFloatPadding.
  RowIndices rows;

  const float* operator[](Index i) const { return values + rows[i] * row_stride; }
  NodeRows head(Index max_count) const {
    return {values, row_stride, rows.head(std::min(max_count, rows.size))};
  }
};

// The number of candidate thresholds for each column.
constexpr Index kCandidateCount = 4;

struct SplitCandidate {
  int column;
  float threshold;
  float score;
};

// Writes `row_stride` minima, and then as many maxima.
void compute_column_ranges(const NodeRows& node, float* ranges);

// Writes kCandidateCount rows of `row_stride` thresholds, then one row of infinities, whose sums
// are the node's totals. A threshold lies between the values of two random rows or, if those are
// equal, between that value and the farther end of the node's range.
void draw_thresholds(const NodeRows& node, Random& random, std::vector<float>& thresholds);

// Over the rows below each of the first `threshold_count` rows of `thresholds`, the sums of w, wx,
// wxx, wr, wxr and wrr: w is the weight, r the residual, and x the column minus its value in the
// node's first row. Sum s of threshold c and column j is at
// (c * kLineSumCount + s) * row_stride + j.
constexpr Index kLineSumCount = 6;
void accumulate_line_sums(const NodeRows& node, const float* weights, const float* residuals,
                          const float* thresholds, Index threshold_count, float* sums);

// Over the rows below each of all kCandidateCount + 1 rows of `thresholds`, the sum of `weights`,
// then for each slot the sum of its `amounts`. Each row has `entries_per_row` consecutive `slots`
// and `amounts`. Sum s of threshold c and column j is at (c * (slot_count + 1) + s) * row_stride +
// j.
void accumulate_slot_sums(const NodeRows& node, const float* weights, const int* slots,
                          const float* amounts, Index entries_per_row, Index slot_count,
                          const float* thresholds, float* sums);

// For each candidate and column, the reduction in the sum of squares from a ridge regression on
// that column on each side. A slope contributes its gain in excess of `min_slope_gain`. A split
// with an empty side gets a large negative gain.
void compute_line_gains(const float* sums, Index row_stride, float ridge, float min_slope_gain,
                        float* gains);

// For both, `size` is a multiple of kFloatPadding.
float dot(const float* a, const float* b, Index size);
void add_scaled(float* destination, const float* source, float factor, Index size);

}  // namespace metatrees
#endif
