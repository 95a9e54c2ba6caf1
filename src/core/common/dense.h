// Small dense linear algebra for inner loops, where the overhead of a general library exceeds
// the arithmetic. Matrices are row-major. A `stride` is a row length padded to a multiple of 4.
#ifndef METATREES_COMMON_DENSE_H
#define METATREES_COMMON_DENSE_H
#include "common/numbers.h"

namespace metatrees {

// For the given `rows` u_i of `data`, writes their weighted mean to `mean`, adds
// sum_i w_i (u_i - mean)(u_i - mean)' to the lower triangle of `scatter`, and returns sum_i w_i.
// The first `column_count` of the `stride` columns are in use. `scratch` holds
// 2 * rows.size * stride values.
double accumulate_scatter(const double* data, const double* weights, RowIndices rows,
                          Index column_count, Index stride, double* mean, double* scatter,
                          double* scratch);

// The pairwise update of Chan, Golub and LeVeque (1979). With d = other_mean - mean, adds
// other_fraction * d to `mean`, and scatter_weight * d d' to the scatter matrix that follows `mean`
// in memory. `scratch` holds `stride` values.
void merge_means(double* mean, const double* other_mean, double other_fraction,
                 double scatter_weight, Index column_count, Index stride, double* scratch);

// destination += factor * source, for `size` values, a multiple of 4.
void add_scaled(double* destination, const double* source, double factor, Index size);

// The L D L' factorisation, in place, of the first `pivot_count` columns of a symmetric matrix held
// in its lower triangle. Afterwards entry (i, j) is L_ij d_j. Pivot j is raised to min_pivots[j],
// its lower bound in exact arithmetic. `scratch` holds `stride` values.
void factorise_ldl(double* matrix, Index size, Index pivot_count, Index stride,
                   const double* min_pivots, double* scratch);

// A packed Gram matrix holds its lower triangle in bands of 4 rows, each band as wide as its last
// row. Returns the number of values for a matrix of order `size`.
constexpr Index get_packed_gram_size(Index size) {
  return round_up(size, 4) * (round_up(size, 4) + 4) / 2;
}
// The offset of a row.
constexpr Index get_packed_gram_row(Index row) {
  return get_packed_gram_size(row / 4 * 4) + row % 4 * (row / 4 * 4 + 4);
}
// Adds sign * sum_i z_i z_i' to the packed `gram`, for the given `rows` z_i of `data`.
void add_to_gram(const double* data, RowIndices rows, Index stride, double sign, double* gram);
// The pivots of I + gram, eliminated from the last row to the first. `scratch` is as large as
// `gram`.
void compute_gram_pivots(const double* gram, Index size, double* scratch, double* pivots);

// A `block` holds kPointBlockSize points: all their first coordinates, then all their second ones,
// and so on.
constexpr Index kPointBlockSize = 32;
// Replaces each point x of `block` by lower * x, where `lower` is lower triangular.
void multiply_lower(const double* lower, Index dimension, double* block);
// For each point x of `block`, log_constant - (df + dimension) / 2 * log(1 + q / df), where
// q = |inverse_cholesky (x - mean)|^2; log_constant - q / 2 if df is infinite. Overwrites `block`.
void compute_student_log_densities(const double* inverse_cholesky, const double* mean,
                                   Index dimension, double df, double log_constant, double* block,
                                   double* out);
// For each point i of a block, log sum_c exp(terms[c * kPointBlockSize + i]) over c < term_count.
void compute_block_log_sum_exp(const double* terms, Index term_count, double* out);

// Replaces `matrix` by its lower Cholesky factor. A pivot that is lost to rounding is raised to
// kEpsilon times its diagonal entry.
void factorise_cholesky(double* matrix, Index dimension);
void invert_lower(const double* lower, Index dimension, double* inverse);

// Forward substitution: replaces x by lower^-1 x.
inline void solve_lower(const double* lower, Index dimension, double* x) {
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j < i; ++j) x[i] -= lower[i * dimension + j] * x[j];
    x[i] /= lower[i * dimension + i];
  }
}

double dot_vectorised(const double* a, const double* b, Index size);
inline double dot(const double* a, const double* b, Index size) {
  constexpr Index kMinVectorisedSize = 32;  // Chosen empirically.
  if (size >= kMinVectorisedSize) return dot_vectorised(a, b, size);
  double sum = 0;
  for (Index i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}
inline double dot(const Doubles& a, const Doubles& b) { return dot(a.data(), b.data(), length(a)); }

}  // namespace metatrees
#endif
