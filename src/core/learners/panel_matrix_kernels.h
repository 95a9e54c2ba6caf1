// The kernels of panel_matrix.h. Compiled once per instruction set.

// A tile of the product fills 12 of the 16 vector registers.
constexpr Index kTileRowCount = 6;
constexpr Index kTileColumnCount = 2 * kFloatLanes;
constexpr Index kMaxStripDepth = 256;  // Keeps a strip within the first-level cache.

// multiply_add() for an `a` of one row.
inline void multiply_add_row(ConstPanelMatrix a, ConstPanelMatrix b, float* c, Index inner_count,
                             Index column_count, float factor) {
  for (Index j = 0; j < column_count; j += kTileColumnCount) {
    FloatVector left{};
    FloatVector right{};
    for (Index k = 0; k < inner_count; ++k) {
      left += a(0, k) * load(&b(k, j));
      right += a(0, k) * load(&b(k, j + kFloatLanes));
    }
    store(c + j, load(c + j) + factor * left);
    store(c + j + kFloatLanes, load(c + j + kFloatLanes) + factor * right);
  }
}

// Copies a strip of `b` to contiguous memory, and multiplies it by kTileRowCount rows of `a` at a
// time.
inline void multiply_add(ConstPanelMatrix a, ConstPanelMatrix b, PanelMatrix c, Index row_count,
                         Index inner_count, Index column_count, float factor) {
  if (row_count == 1) {
    multiply_add_row(a, b, c.data, inner_count, column_count, factor);
    return;
  }
  alignas(64) float strip[kMaxStripDepth * kTileColumnCount];
  for (Index begin = 0; begin < inner_count; begin += kMaxStripDepth) {
    const Index depth = std::min(kMaxStripDepth, inner_count - begin);
    for (Index j = 0; j < column_count; j += kTileColumnCount) {
      const Index prefetched_column = std::min(j + 2 * kTileColumnCount, column_count - 1);
      for (Index k = 0; k < depth; ++k) {
        store(strip + k * kTileColumnCount, load(&b(begin + k, j)));
        store(strip + k * kTileColumnCount + kFloatLanes, load(&b(begin + k, j + kFloatLanes)));
        __builtin_prefetch(&b(begin + k, prefetched_column), 0, 2);
      }
      for (Index i = 0; i < row_count; i += kTileRowCount) {
        FloatVector tile[kTileRowCount][2] = {};
        const float* a_rows[kTileRowCount];
#pragma GCC unroll 6
        for (Index r = 0; r < kTileRowCount; ++r)
          a_rows[r] = &a(std::min(i + r, row_count - 1), begin);
#pragma GCC unroll 4
        for (Index k = 0; k < depth; ++k) {
          const FloatVector left = load(strip + k * kTileColumnCount);
          const FloatVector right = load(strip + k * kTileColumnCount + kFloatLanes);
          const Index a_offset = k * a.column_stride;
#pragma GCC unroll 6
          for (Index r = 0; r < kTileRowCount; ++r) {
            tile[r][0] += a_rows[r][a_offset] * left;
            tile[r][1] += a_rows[r][a_offset] * right;
          }
        }
#pragma GCC unroll 6
        for (Index r = 0; r < kTileRowCount; ++r) {
          if (i + r >= row_count) break;
          float* destination = &c(i + r, j);
          store(destination, load(destination) + factor * tile[r][0]);
          store(destination + kFloatLanes, load(destination + kFloatLanes) + factor * tile[r][1]);
        }
      }
    }
  }
}

// Replaces `b` by the solution X of U'X = b, where U is `upper`, of order kPanelWidth.
inline void substitute_forward(ConstPanelMatrix upper, PanelMatrix b, Index column_count) {
  float reciprocals[kPanelWidth];
  for (Index i = 0; i < kPanelWidth; ++i) reciprocals[i] = 1 / upper(i, i);
  for (Index j = 0; j < column_count; j += kFloatLanes) {
    FloatVector solution[kPanelWidth];
#pragma GCC unroll 16
    for (Index i = 0; i < kPanelWidth; ++i) {
      FloatVector value = load(&b(i, j));
#pragma GCC unroll 16
      for (Index k = 0; k < i; ++k) value -= upper(k, i) * solution[k];
      value *= reciprocals[i];
      solution[i] = apply_mask(lane_max(value, -value) > kMinFactorMagnitude, value);
      store(&b(i, j), solution[i]);
    }
  }
}

inline float multiply_elementwise(const float* a, const float* b, Index count, float* products) {
  FloatVector lane_sums{};
  for (Index j = 0; j < count; j += kFloatLanes) {
    const FloatVector product = load(a + j) * load(b + j);
    store(products + j, product);
    lane_sums += product;
  }
  float sum = 0;
  for (Index i = 0; i < kFloatLanes; ++i) sum += lane_sums[i];
  return sum;
}
