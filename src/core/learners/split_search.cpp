#include "learners/split_search.h"

#include <array>

#define METATREES_KERNELS "learners/split_search_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

void compute_column_ranges(const NodeRows& node, float* ranges) {
  METATREES_KERNEL(compute_column_ranges)(node, ranges);
}

void draw_thresholds(const NodeRows& node, Random& random, std::vector<float>& thresholds) {
  // Keeps a threshold strictly between the two values after rounding.
  constexpr double kMargin = 0.02;
  std::array<int, 2 * kCandidateCount> row_pairs{};
  for (int& row : row_pairs) row = random.uniform_index(node.rows.size);
  std::array<float, kCandidateCount> fractions{};
  for (float& fraction : fractions)
    fraction = static_cast<float>(kMargin + (1 - 2 * kMargin) * random.uniform());
  thresholds.resize((kCandidateCount + 1) * node.row_stride);
  METATREES_KERNEL(draw_thresholds)(node, row_pairs.data(), fractions.data(), thresholds.data());
}

void accumulate_line_sums(const NodeRows& node, const float* weights, const float* residuals,
                          const float* thresholds, Index threshold_count, float* sums) {
  METATREES_KERNEL(accumulate_line_sums)
  (node, weights, residuals, thresholds, threshold_count, sums);
}

void accumulate_slot_sums(const NodeRows& node, const float* weights, const int* slots,
                          const float* amounts, Index entries_per_row, Index slot_count,
                          const float* thresholds, float* sums) {
  METATREES_KERNEL(accumulate_slot_sums)
  (node, weights, slots, amounts, entries_per_row, slot_count, thresholds, sums);
}

void compute_line_gains(const float* sums, Index row_stride, float ridge, float min_slope_gain,
                        float* gains) {
  METATREES_KERNEL(compute_line_gains)(sums, row_stride, ridge, min_slope_gain, gains);
}

float dot(const float* a, const float* b, Index size) { return METATREES_KERNEL(dot)(a, b, size); }

void add_scaled(float* destination, const float* source, float factor, Index size) {
  METATREES_KERNEL(add_scaled)(destination, source, factor, size);
}

}  // namespace metatrees
