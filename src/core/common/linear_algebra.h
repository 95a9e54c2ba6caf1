// Cholesky factorisation and triangular solves, for code off the hot path. Matrices are row-major.
// linear_algebra.cpp is the only source that includes Eigen, which is slow to compile.
#ifndef METATREES_COMMON_LINEAR_ALGEBRA_H
#define METATREES_COMMON_LINEAR_ALGEBRA_H
#include "common/numbers.h"

namespace metatrees {

// Overwrites the symmetric `matrix` A, of which only the lower triangle is read, with the lower
// triangular L such that A = L L'. Returns false, and leaves `matrix` unspecified, if a pivot is
// zero or negative.
[[nodiscard]] bool try_factorise_cholesky(double* matrix, Index dimension);

// Overwrites `right_hand_side` B, which is `dimension` by `column_count`, with L^-1 B.
void solve_lower_triangular(const double* lower, Index dimension, double* right_hand_side,
                            Index column_count);

}  // namespace metatrees
#endif
