// update-makevars: separate object
#include "common/linear_algebra.h"

// GCC warns (-Wignored-attributes) wherever Eigen passes an SSE type as a template argument. The
// hot paths use the kernels of dense.h, which select their instruction set at run time.
#define EIGEN_DONT_VECTORIZE
#include <Eigen/Cholesky>
#include <Eigen/Core>

namespace metatrees {

// Eigen is column-major, so each map is the transpose of the row-major argument.
using TransposedMatrix = Eigen::Map<Eigen::MatrixXd>;
using ConstTransposedMatrix = Eigen::Map<const Eigen::MatrixXd>;

bool try_factorise_cholesky(double* matrix, Index dimension) {
  TransposedMatrix transposed(matrix, dimension, dimension);
  const Eigen::LLT<Eigen::MatrixXd> factorisation(transposed.transpose());
  if (factorisation.info() != Eigen::Success) return false;
  const Eigen::MatrixXd& lower = factorisation.matrixLLT();
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j < dimension; ++j) matrix[i * dimension + j] = j <= i ? lower(i, j) : 0;
  }
  return true;
}

// Solves X' L' = B'.
void solve_lower_triangular(const double* lower, Index dimension, double* right_hand_side,
                            Index column_count) {
  const ConstTransposedMatrix upper(lower, dimension, dimension);
  TransposedMatrix solution(right_hand_side, column_count, dimension);
  upper.triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(solution);
}

}  // namespace metatrees
