// SIMD implementations of the functions that dense.h declares and documents. compile_kernels.h
// includes this file once per instruction set, so it has no include guard.

inline double accumulate_scatter(const double* data, const double* weights, RowIndices rows,
                                 Index column_count, Index stride, double* mean, double* scatter,
                                 double* scratch) {
  double* centred = scratch;
  double* weighted = scratch + rows.size * stride;
  double total_weight = 0;
  for (const int row : rows) total_weight += weights[row];
  if (total_weight == 0) return 0;
  for (Index j = 0; j < stride; j += kDoubleLanes) {
    // Summing differences from the first row avoids cancellation when the mean is large.
    const DoubleVector first = load(data + rows[0] * stride + j);
    DoubleVector sum{};
    for (const int row : rows) sum += weights[row] * (load(data + row * stride + j) - first);
    const DoubleVector column_mean = first + sum / total_weight;
    store(mean + j, column_mean);
    for (Index i = 0; i < rows.size; ++i) {
      const DoubleVector deviation = load(data + rows[i] * stride + j) - column_mean;
      store(centred + i * stride + j, deviation);
      store(weighted + i * stride + j, deviation * weights[rows[i]]);
    }
  }
  // A tile of 4 rows by one vector of the scatter matrix stays in registers.
  for (Index tile_row = 0; tile_row < column_count; tile_row += 4) {
    for (Index column = 0; column < std::min(tile_row + 4, column_count); column += kDoubleLanes) {
      DoubleVector sums[4] = {};
      for (Index offset = 0; offset < rows.size * stride; offset += stride) {
        const DoubleVector deviation = load(centred + offset + column);
#pragma GCC unroll 4
        for (Index r = 0; r < 4; ++r) sums[r] += weighted[offset + tile_row + r] * deviation;
      }
#pragma GCC unroll 4
      for (Index r = 0; r < 4; ++r) {
        double* destination = scatter + (tile_row + r) * stride + column;
        if (tile_row + r < column_count) store(destination, load(destination) + sums[r]);
      }
    }
  }
  return total_weight;
}

inline void add_scaled(double* destination, const double* source, double factor, Index size) {
  for (Index j = 0; j < size; j += kDoubleLanes)
    store(destination + j, load(destination + j) + factor * load(source + j));
}

inline void merge_means(double* mean, const double* other_mean, double other_fraction,
                        double scatter_weight, Index column_count, Index stride,
                        double* difference) {
  for (Index j = 0; j < stride; j += kDoubleLanes)
    store(difference + j, load(other_mean + j) - load(mean + j));
  add_scaled(mean, difference, other_fraction, stride);
  if (scatter_weight == 0) return;
  double* scatter = mean + stride;
  for (Index i = 0; i < column_count; ++i)
    add_scaled(scatter + i * stride, difference, scatter_weight * difference[i], i + 1);
}

inline void factorise_ldl(double* matrix, Index size, Index pivot_count, Index stride,
                          const double* min_pivots, double* pivot_column) {
  for (Index j = 0; j < pivot_count; ++j) {
    double& pivot = matrix[j * stride + j];
    pivot = std::max(pivot, min_pivots[j]);
    const double inverse_pivot = 1 / pivot;
    for (Index i = j + 1; i < size; ++i) {
      double* row = matrix + i * stride;
      pivot_column[i] = row[j];
      const double multiplier = row[j] * inverse_pivot;
      for (Index k = j + 1; k <= i; ++k) row[k] -= multiplier * pivot_column[k];
    }
  }
}

// Updates kVectorCount vectors, starting at `column`, in each of the 4 rows of the `band` that
// starts at `band_row`.
template <Index kVectorCount>
METATREES_INLINE void add_to_band(const double* data, RowIndices rows, Index stride, double sign,
                                  Index band_row, Index column, double* band) {
  DoubleVector sums[4 * kVectorCount] = {};
  for (const int row : rows) {
    const double* z = data + row * stride;
#pragma GCC unroll 8
    for (Index k = 0; k < 4 * kVectorCount; ++k)
      sums[k] += z[band_row + k % 4] * load(z + column + k / 4 * kDoubleLanes);
  }
#pragma GCC unroll 8
  for (Index k = 0; k < 4 * kVectorCount; ++k) {
    double* destination = band + k % 4 * (band_row + 4) + column + k / 4 * kDoubleLanes;
    store(destination, load(destination) + sign * sums[k]);
  }
}

inline void add_to_gram(const double* data, RowIndices rows, Index stride, double sign,
                        double* gram) {
  constexpr Index kChunkSize = 128;  // Rows that stay in the L1 cache between bands.
  for (Index first = 0; first < rows.size; first += kChunkSize) {
    const RowIndices chunk = rows.subspan(first).head(std::min(kChunkSize, rows.size - first));
    for (Index band_row = 0; band_row < stride; band_row += 4) {
      double* band = gram + get_packed_gram_size(band_row);
      Index column = 0;
      for (; column + 2 * kDoubleLanes <= band_row + 4; column += 2 * kDoubleLanes)
        add_to_band<2>(data, chunk, stride, sign, band_row, column, band);
      if (column < band_row + 4) add_to_band<1>(data, chunk, stride, sign, band_row, column, band);
    }
  }
}

// Blocked Gaussian elimination, one band at a time. The rows that pad the last band are zero, and
// so have no effect.
inline void compute_gram_pivots(const double* gram, Index size, double* scratch, double* pivots) {
  for (Index band_row = round_up(size, 4) - 4; band_row >= 0; band_row -= 4) {
    const double* source = gram + get_packed_gram_size(band_row);
    double* band = scratch + get_packed_gram_size(band_row);
    const Index band_width = band_row + 4;

    // Factorise the 4 x 4 diagonal block.
    double block[4][4];
    double inverse_pivots[4];
    double multipliers[4][4];
#pragma GCC unroll 16
    for (Index k = 0; k < 16; ++k)
      block[k / 4][k % 4] = source[k / 4 * band_width + band_row + k % 4];
#pragma GCC unroll 4
    for (Index j = 3; j >= 0; --j) {
      const double pivot = 1 + std::max(block[j][j], 0.0);
      if (band_row + j < size) pivots[band_row + j] = pivot;
      inverse_pivots[j] = 1 / pivot;
#pragma GCC unroll 3
      for (Index i = 0; i < j; ++i) {
        multipliers[j][i] = block[j][i] * inverse_pivots[j];
#pragma GCC unroll 3
        for (Index k = 0; k <= i; ++k) block[i][k] -= multipliers[j][i] * block[j][k];
      }
    }

    // Apply the same row operations to the rest of the band.
    for (Index column = 0; column < band_row; column += kDoubleLanes) {
      DoubleVector reduced[4];
#pragma GCC unroll 4
      for (Index i = 3; i >= 0; --i) {
        reduced[i] = load(source + i * band_width + column);
#pragma GCC unroll 3
        for (Index j = 3; j > i; --j) reduced[i] -= multipliers[j][i] * reduced[j];
        store(band + i * band_width + column, reduced[i]);
      }
    }

    // Subtract the band's rank-4 term from the rows above it, which gives the Schur complement.
    for (Index column = 0; column < band_row; column += kDoubleLanes) {
      DoubleVector scaled[4];
#pragma GCC unroll 4
      for (Index j = 0; j < 4; ++j)
        scaled[j] = inverse_pivots[j] * load(band + j * band_width + column);
      for (Index upper_row = band_row - 4; upper_row + 4 > column; upper_row -= 4) {
#pragma GCC unroll 4
        for (Index r = 0; r < 4; ++r) {
          const Index offset = get_packed_gram_size(upper_row) + r * (upper_row + 4) + column;
          const double* factors = band + upper_row + r;
          store(scratch + offset,
                load(gram + offset) - factors[0] * scaled[0] - factors[band_width] * scaled[1] -
                    (factors[2 * band_width] * scaled[2] + factors[3 * band_width] * scaled[3]));
        }
      }
    }
    gram = scratch;
  }
}

inline void multiply_lower(const double* lower, Index dimension, double* block) {
  for (Index point = 0; point < kPointBlockSize; point += 8 * kDoubleLanes) {
    // Coordinate i depends only on coordinates j <= i, so descending order works in place.
    for (Index i = dimension - 1; i >= 0; --i) {
      DoubleVector sums[8] = {};
      for (Index j = 0; j <= i; ++j) {
#pragma GCC unroll 8
        for (Index k = 0; k < 8; ++k)
          sums[k] += lower[i * dimension + j] *
                     load(block + j * kPointBlockSize + point + k * kDoubleLanes);
      }
#pragma GCC unroll 8
      for (Index k = 0; k < 8; ++k)
        store(block + i * kPointBlockSize + point + k * kDoubleLanes, sums[k]);
    }
  }
}

inline void compute_student_log_densities(const double* inverse_cholesky, const double* mean,
                                          Index dimension, double df, double log_constant,
                                          double* block, double* out) {
  for (Index offset = 0; offset < dimension * kPointBlockSize; offset += kDoubleLanes)
    store(block + offset, load(block + offset) - mean[offset / kPointBlockSize]);
  multiply_lower(inverse_cholesky, dimension, block);
  const double exponent = (df + static_cast<double>(dimension)) / 2;
  for (Index point = 0; point < kPointBlockSize; point += kDoubleLanes) {
    DoubleVector squared_distance{};
    for (Index j = 0; j < dimension; ++j) {
      const DoubleVector coordinate = load(block + j * kPointBlockSize + point);
      squared_distance += coordinate * coordinate;
    }
    const DoubleVector ratio = squared_distance * (1 / df);
    const DoubleVector log_decay =
        df == kInfinity ? squared_distance / 2 : exponent * log1p(ratio, 1 / (1 + ratio));
    // The vector logarithm needs a finite argument, so Inf and NaN bypass it.
    store(out + point,
          log_constant - (squared_distance < kInfinity ? log_decay : squared_distance));
  }
}

inline void compute_block_log_sum_exp(const double* terms, Index term_count, double* out) {
  for (Index point = 0; point < kPointBlockSize; point += kDoubleLanes) {
    DoubleVector max_term = load(terms + point);
    for (Index c = 1; c < term_count; ++c)
      max_term = lane_max(max_term, load(terms + c * kPointBlockSize + point));
    DoubleVector sum{};
    for (Index c = 0; c < term_count; ++c)
      sum += exp(load(terms + c * kPointBlockSize + point) - max_term);
    store(out + point, max_term + log(sum));
  }
}
