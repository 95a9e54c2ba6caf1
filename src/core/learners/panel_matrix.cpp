#include "learners/panel_matrix.h"

#include "learners/split_search.h"

namespace metatrees {
namespace {

// Entries of a factor below this are set to 0. Their products would be subnormal, which is slow.
constexpr float kMinFactorMagnitude = 1e-15F;

}  // namespace
}  // namespace metatrees

#define METATREES_KERNELS "learners/panel_matrix_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {
namespace {

// The number of rows that one pass over the completed rows updates. Chosen empirically.
constexpr Index kBandRowCount = 3 * kPanelWidth;

// The transpose of a submatrix. A tall one is copied to `storage`, which products read faster.
// `row_count` is a multiple of kPanelWidth.
ConstPanelMatrix pack_transposed(ConstPanelMatrix source, Index row_count, Index column_count,
                                 std::vector<float>& storage) {
  constexpr Index kMinPackedRowCount = 192;  // Fewer rows stay in the cache.
  if (row_count < kMinPackedRowCount) return source.transpose();
  const Index stride = row_count | kPanelWidth;  // An odd number of panels avoids cache conflicts.
  storage.resize(stride * column_count);
  for (Index first = 0; first < row_count; first += kPanelWidth) {
    for (Index j = 0; j < column_count; ++j) {
      for (Index i = first; i < first + kPanelWidth; ++i) storage[j * stride + i] = source(i, j);
    }
  }
  return {storage.data(), stride};
}

// Factorises a square block of kPanelWidth rows, and zeroes it below the diagonal.
bool try_factorise_diagonal_block(PanelMatrix block, float min_squared_pivot) {
  for (Index i = 0; i < kPanelWidth; ++i) {
    if (!(block(i, i) > min_squared_pivot)) return false;
    const float pivot = std::sqrt(block(i, i));
    const float reciprocal = 1 / pivot;
    for (Index j = 0; j < kPanelWidth; ++j) {
      const bool is_zero = j < i || std::abs(block(i, j)) < kMinFactorMagnitude;
      block(i, j) = is_zero ? 0 : block(i, j) * reciprocal;
    }
    block(i, i) = pivot;
    for (Index row = i + 1; row < kPanelWidth; ++row)
      add_scaled(&block(row, 0), &block(i, 0), -block(i, row), kPanelWidth);
  }
  return true;
}

}  // namespace

void multiply_add(ConstPanelMatrix a, ConstPanelMatrix b, PanelMatrix c, Index row_count,
                  Index inner_count, Index column_count, float factor) {
  METATREES_KERNEL(multiply_add)(a, b, c, row_count, inner_count, column_count, factor);
}

float multiply_elementwise(const float* a, const float* b, Index count, float* products) {
  return METATREES_KERNEL(multiply_elementwise)(a, b, count, products);
}

bool try_factorise_upper(PanelMatrix matrix, Index size, float min_squared_pivot) {
  std::vector<float> storage;
  for (Index band = 0; band < size; band += kBandRowCount) {
    const Index row_count = std::min(kBandRowCount, size - band);
    const ConstPanelMatrix above =
        pack_transposed(matrix.offset(0, band), band, row_count, storage);
    multiply_add(above, matrix.offset(0, band), matrix.offset(band, band), row_count, band,
                 size - band, -1);
    for (Index i = band; i < band + row_count; i += kPanelWidth) {
      multiply_add(matrix.offset(band, i).transpose(), matrix.offset(band, i), matrix.offset(i, i),
                   kPanelWidth, i - band, size - i, -1);
      if (!try_factorise_diagonal_block(matrix.offset(i, i), min_squared_pivot)) return false;
      METATREES_KERNEL(substitute_forward)
      (matrix.offset(i, i), matrix.offset(i, i + kPanelWidth), size - i - kPanelWidth);
    }
  }
  return true;
}

void invert_transposed_upper(ConstPanelMatrix upper, Index size, PanelMatrix inverse) {
  std::vector<float> storage;
  for (Index band = 0; band < size; band += kBandRowCount) {
    const Index row_count = std::min(kBandRowCount, size - band);
    const ConstPanelMatrix left = pack_transposed(upper.offset(0, band), band, row_count, storage);
    // Column j of the inverse is zero above row j.
    for (Index j = 0; j < band; j += kPanelWidth)
      multiply_add(left.offset(0, j), inverse.offset(j, j), inverse.offset(band, j), row_count,
                   band - j, kPanelWidth, -1);
    for (Index i = band; i < band + row_count; i += kPanelWidth) {
      multiply_add(upper.offset(band, i).transpose(), inverse.offset(band, 0), inverse.offset(i, 0),
                   kPanelWidth, i - band, i, -1);
      for (Index row = i; row < i + kPanelWidth; ++row) inverse(row, row) = 1;
      METATREES_KERNEL(substitute_forward)
      (upper.offset(i, i), inverse.offset(i, 0), i + kPanelWidth);
    }
  }
}

// A diagonal block is zero below the diagonal, so each row is read from the start of its block.
void solve_factorised(ConstPanelMatrix upper, Index size, float* y) {
  for (Index i = 0; i < size; ++i) {
    const Index start = i / kPanelWidth * kPanelWidth;
    const float solution = y[i] / upper(i, i);
    add_scaled(y + start, &upper(i, start), -solution, size - start);
    y[i] = solution;
  }
  for (Index i = size - 1; i >= 0; --i) {
    const Index start = i / kPanelWidth * kPanelWidth;
    const float right_hand_side = y[i];
    y[i] = 0;
    y[i] = (right_hand_side - dot(y + start, &upper(i, start), size - start)) / upper(i, i);
  }
}

}  // namespace metatrees
