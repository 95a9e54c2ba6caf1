// Blocked matrix multiplication and Cholesky factorisation in single precision, with the
// instruction set selected at run time. Matrices are row-major, and the length of a row is a
// multiple of kPanelWidth.
#ifndef METATREES_LEARNERS_PANEL_MATRIX_H
#define METATREES_LEARNERS_PANEL_MATRIX_H
#include "common/numbers.h"

namespace metatrees {

constexpr Index kPanelWidth = 16;

// A non-owning view of a matrix.
template <class Real>
struct StridedMatrix {
  Real* data;
  Index row_stride;
  Index column_stride = 1;

  Real& operator()(Index i, Index j) const { return data[i * row_stride + j * column_stride]; }
  // The submatrix whose first entry is (i, j).
  StridedMatrix offset(Index i, Index j) const {
    return {&(*this)(i, j), row_stride, column_stride};
  }
  StridedMatrix<const Real> transpose() const { return {data, column_stride, row_stride}; }
  operator StridedMatrix<const Real>() const { return {data, row_stride, column_stride}; }
};
using PanelMatrix = StridedMatrix<float>;
using ConstPanelMatrix = StridedMatrix<const float>;

// Makes `storage` a matrix of zeros, and returns a view of it.
inline PanelMatrix assign_zero_matrix(std::vector<float>& storage, Index row_count,
                                      Index column_count) {
  storage.clear();  // resize() then zeroes by memset, which assign() does not.
  storage.resize(row_count * column_count);
  return {storage.data(), column_count};
}

// c += factor * a b, where `a` is row_count by inner_count and `b` is inner_count by column_count.
// Only `a` may be transposed.
void multiply_add(ConstPanelMatrix a, ConstPanelMatrix b, PanelMatrix c, Index row_count,
                  Index inner_count, Index column_count, float factor);

// Writes the elementwise product of `a` and `b` to `products`, and returns its sum.
float multiply_elementwise(const float* a, const float* b, Index count, float* products);

// Overwrites the upper triangle of the symmetric `matrix` with U, where matrix = U'U. Returns false
// if a squared pivot does not exceed `min_squared_pivot`.
[[nodiscard]] bool try_factorise_upper(PanelMatrix matrix, Index size, float min_squared_pivot);

// Writes the inverse of U' to `inverse`, which must be zero on entry.
void invert_transposed_upper(ConstPanelMatrix upper, Index size, PanelMatrix inverse);

// Replaces y by the solution x of U'U x = y.
void solve_factorised(ConstPanelMatrix upper, Index size, float* y);

}  // namespace metatrees
#endif
