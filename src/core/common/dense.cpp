#include "common/dense.h"

#define METATREES_KERNELS "common/dense_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

double accumulate_scatter(const double* data, const double* weights, RowIndices rows,
                          Index column_count, Index stride, double* mean, double* scatter,
                          double* scratch) {
  return METATREES_KERNEL(accumulate_scatter)(data, weights, rows, column_count, stride, mean,
                                              scatter, scratch);
}

void merge_means(double* mean, const double* other_mean, double other_fraction,
                 double scatter_weight, Index column_count, Index stride, double* scratch) {
  METATREES_KERNEL(merge_means)
  (mean, other_mean, other_fraction, scatter_weight, column_count, stride, scratch);
}

void add_scaled(double* destination, const double* source, double factor, Index size) {
  METATREES_KERNEL(add_scaled)(destination, source, factor, size);
}

void factorise_ldl(double* matrix, Index size, Index pivot_count, Index stride,
                   const double* min_pivots, double* scratch) {
  METATREES_KERNEL(factorise_ldl)(matrix, size, pivot_count, stride, min_pivots, scratch);
}

void add_to_gram(const double* data, RowIndices rows, Index stride, double sign, double* gram) {
  METATREES_KERNEL(add_to_gram)(data, rows, stride, sign, gram);
}

void compute_gram_pivots(const double* gram, Index size, double* scratch, double* pivots) {
  METATREES_KERNEL(compute_gram_pivots)(gram, size, scratch, pivots);
}

void multiply_lower(const double* lower, Index dimension, double* block) {
  METATREES_KERNEL(multiply_lower)(lower, dimension, block);
}

void compute_student_log_densities(const double* inverse_cholesky, const double* mean,
                                   Index dimension, double df, double log_constant, double* block,
                                   double* out) {
  METATREES_KERNEL(compute_student_log_densities)
  (inverse_cholesky, mean, dimension, df, log_constant, block, out);
}

void compute_block_log_sum_exp(const double* terms, Index term_count, double* out) {
  METATREES_KERNEL(compute_block_log_sum_exp)(terms, term_count, out);
}

// Four partial sums in two vectors, so that consecutive additions are independent.
double dot_vectorised(const double* a, const double* b, Index size) {
  using portable::load;
  portable::DoubleVector first_sums{};
  portable::DoubleVector second_sums{};
  Index i = 0;
  for (; i + 4 <= size; i += 4) {
    first_sums += load(a + i) * load(b + i);
    second_sums += load(a + i + 2) * load(b + i + 2);
  }
  first_sums += second_sums;
  if (i + 2 <= size) {
    first_sums += load(a + i) * load(b + i);
    i += 2;
  }
  double sum = first_sums[0] + first_sums[1];
  if (i < size) sum += a[i] * b[i];
  return sum;
}

void factorise_cholesky(double* matrix, Index dimension) {
  for (Index i = 0; i < dimension; ++i) {
    double* row = matrix + i * dimension;
    for (Index j = 0; j < i; ++j)
      row[j] = (row[j] - dot(row, matrix + j * dimension, j)) / matrix[j * dimension + j];
    const double pivot = row[i] - dot(row, row, i);
    const double min_pivot = row[i] * kEpsilon;
    row[i] = std::sqrt(std::max(pivot, min_pivot));
    std::fill(row + i + 1, row + dimension, 0.0);
  }
}

void invert_lower(const double* lower, Index dimension, double* inverse) {
  std::fill_n(inverse, dimension * dimension, 0.0);
  for (Index i = 0; i < dimension; ++i) {
    double* row = inverse + i * dimension;
    row[i] = 1;
    for (Index j = 0; j < i; ++j) {
      const double factor = lower[i * dimension + j];
      const double* inverse_row = inverse + j * dimension;
      Index k = 0;
      for (; k < j; k += 2) {
        portable::store(row + k,
                        portable::load(row + k) - factor * portable::load(inverse_row + k));
      }
      if (k == j) row[k] -= factor * inverse_row[k];
    }
    for (Index j = 0; j <= i; ++j) row[j] /= lower[i * dimension + i];
  }
}

}  // namespace metatrees
