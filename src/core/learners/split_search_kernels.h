// The kernels of split_search.h, which documents them. Compiled once per instruction set.
#include "learners/split_sides.h"

struct ColumnRanges {
  FloatVector minimum;
  FloatVector maximum;
};

METATREES_INLINE ColumnRanges find_ranges(const NodeRows& node, Index first_column) {
  ColumnRanges ranges{load(node[0] + first_column), load(node[0] + first_column)};
  for (Index i = 1; i < node.rows.size; ++i) {
    ranges.minimum = lane_min(ranges.minimum, load(node[i] + first_column));
    ranges.maximum = lane_max(ranges.maximum, load(node[i] + first_column));
  }
  return ranges;
}

inline void compute_column_ranges(const NodeRows& node, float* ranges) {
  for (Index j = 0; j < node.row_stride; j += kFloatLanes) {
    const auto [minimum, maximum] = find_ranges(node, j);
    store(ranges + j, minimum);
    store(ranges + node.row_stride + j, maximum);
  }
}

inline void draw_thresholds(const NodeRows& node, const int* row_pairs, const float* fractions,
                            float* thresholds) {
  const Index stride = node.row_stride;
  for (Index j = 0; j < stride; j += kFloatLanes) {
    const auto [minimum, maximum] = find_ranges(node, j);
    for (Index c = 0; c < kCandidateCount; ++c) {
      const FloatVector start = load(node[row_pairs[2 * c]] + j);
      const FloatVector second_value = load(node[row_pairs[2 * c + 1]] + j);
      const FloatVector farther_end = maximum - start > start - minimum ? maximum : minimum;
      const FloatVector end = second_value != start ? second_value : farther_end;
      store(thresholds + c * stride + j, start + fractions[c] * (end - start));
    }
    store(thresholds + kCandidateCount * stride + j,
          broadcast(std::numeric_limits<float>::infinity()));
  }
}

inline void accumulate_line_sums(const NodeRows& node, const float* weights, const float* residuals,
                                 const float* thresholds, Index threshold_count, float* sums) {
  const Index stride = node.row_stride;
  for (Index j = 0; j < stride; j += kFloatLanes) {
    const FloatVector origin = load(node[0] + j);
    for (Index c = 0; c < threshold_count; ++c) {
      const FloatVector threshold = load(thresholds + c * stride + j);
      FloatVector totals[kLineSumCount] = {};
      for (const int row : node.rows) {
        const FloatVector value = load(node.values + row * stride + j);
        const FloatVector x = value - origin;
        const FloatVector r = broadcast(residuals[row]);
        const FloatVector w = apply_mask(value < threshold, broadcast(weights[row]));
        const FloatVector wx = w * x;
        const FloatVector wr = w * r;
        totals[0] += w;
        totals[1] += wx;
        totals[2] += wx * x;
        totals[3] += wr;
        totals[4] += wx * r;
        totals[5] += wr * r;
      }
#pragma GCC unroll 6
      for (Index s = 0; s < kLineSumCount; ++s)
        store(sums + (c * kLineSumCount + s) * stride + j, totals[s]);
    }
  }
}

inline void accumulate_slot_sums(const NodeRows& node, const float* weights, const int* slots,
                                 const float* amounts, Index entries_per_row, Index slot_count,
                                 const float* thresholds, float* sums) {
  const Index stride = node.row_stride;
  const Index candidate_stride = (slot_count + 1) * stride;
  std::fill_n(sums, (kCandidateCount + 1) * candidate_stride, 0.0F);
  for (Index j = 0; j < stride; j += kFloatLanes) {
    FloatVector weight_sums[kCandidateCount + 1] = {};
    for (const int row : node.rows) {
      const FloatVector value = load(node.values + row * stride + j);
#pragma GCC unroll 5
      for (Index c = 0; c <= kCandidateCount; ++c) {
        const FloatBits is_below = value < load(thresholds + c * stride + j);
        weight_sums[c] += apply_mask(is_below, broadcast(weights[row]));
        for (Index entry = row * entries_per_row; entry < (row + 1) * entries_per_row; ++entry) {
          float* sum = sums + c * candidate_stride + (slots[entry] + 1) * stride + j;
          store(sum, load(sum) + apply_mask(is_below, broadcast(amounts[entry])));
        }
      }
    }
#pragma GCC unroll 5
    for (Index c = 0; c <= kCandidateCount; ++c)
      store(sums + c * candidate_stride + j, weight_sums[c]);
  }
}

inline void compute_line_gains(const float* sums, Index row_stride, float ridge,
                               float min_slope_gain, float* gains) {
  constexpr float kEmptySideGain = -1e30F;
  for (Index c = 0; c < kCandidateCount; ++c) {
    for (Index j = 0; j < row_stride; j += kFloatLanes) {
      FloatVector gain{};
      for (const bool is_left : {true, false}) {
        const LineSums side = load_line_sums(sums + j, row_stride, c, is_left);
        const FloatVector intercept_gain = side.r * side.r / (side.count + ridge);
        const FloatVector slope_gain = side.compute_slope_gain(broadcast(ridge));
        gain += intercept_gain + lane_max(slope_gain - min_slope_gain, FloatVector{});
        gain = side.count > 0 ? gain : broadcast(kEmptySideGain);
      }
      store(gains + c * row_stride + j, gain);
    }
  }
}

inline float dot(const float* a, const float* b, Index size) {
  FloatVector lane_sums{};
  for (Index j = 0; j < size; j += kFloatLanes) lane_sums += load(a + j) * load(b + j);
  float sum = 0;
#pragma GCC unroll 8
  for (Index i = 0; i < kFloatLanes; ++i) sum += lane_sums[i];
  return sum;
}

inline void add_scaled(float* destination, const float* source, float factor, Index size) {
  for (Index j = 0; j < size; j += kFloatLanes)
    store(destination + j, load(destination + j) + factor * load(source + j));
}
