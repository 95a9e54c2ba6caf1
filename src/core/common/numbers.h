// Numeric types and constants, non-owning array views, and branch-free search and partition.
#ifndef METATREES_COMMON_NUMBERS_H
#define METATREES_COMMON_NUMBERS_H
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace metatrees {

// Signed, and wide enough for the product of any two dimensions.
using Index = std::ptrdiff_t;
using Doubles = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr double kPi = 3.14159265358979323846;
constexpr double kLogPi = 1.1447298858494001741;

// Arrays that SIMD kernels read are padded to a multiple of the widest vector, 32 bytes.
constexpr Index kFloatPadding = 8;
constexpr Index kDoublePadding = 4;

constexpr Index round_up(Index value, Index multiple) {
  return (value + multiple - 1) / multiple * multiple;
}
constexpr double square(double x) { return x * x; }

// The size of a container as a signed Index.
template <class Container>
Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

// A non-owning view of contiguous values, like std::span.
template <class T>
struct Span {
  T* data = nullptr;
  Index size = 0;

  Span() = default;
  Span(T* first, Index count) : data(first), size(count) {}
  template <class U>
  Span(std::vector<U>& values) : data(values.data()), size(length(values)) {}
  template <class U>
  Span(const std::vector<U>& values) : data(values.data()), size(length(values)) {}

  T* begin() const { return data; }
  T* end() const { return data + size; }
  T& operator[](Index i) const { return data[i]; }
  Span head(Index count) const { return {data, count}; }
  Span subspan(Index offset) const { return {data + offset, size - offset}; }
};
using RowIndices = Span<int>;

// A non-owning view of a column-major matrix, which is R's layout.
struct MatrixView {
  const double* data = nullptr;
  Index rows = 0;
  Index cols = 0;

  const double* column(Index j) const { return data + j * rows; }
  double operator()(Index i, Index j) const { return data[i + j * rows]; }
};

// 0, 1, ..., count - 1.
inline std::vector<int> make_index_sequence(Index count) {
  std::vector<int> indices(count);
  for (int i = 0; i < count; ++i) indices[i] = i;
  return indices;
}

// The number of `sorted_values` that are at most `limit`. The binary search is branch-free, because
// branches on a random `limit` are mispredicted half of the time.
inline Index count_less_equal(Span<const double> sorted_values, double limit) {
  if (sorted_values.size == 0) return 0;
  Index first = 0;
  for (Index size = sorted_values.size; size > 1; size -= size / 2) {
    const Index mask = -static_cast<Index>(sorted_values[first + size / 2 - 1] <= limit);
    first += size / 2 & mask;
  }
  return first + static_cast<Index>(sorted_values[first] <= limit);
}

// A stable partition: moves the rows that satisfy `predicate` to the front and returns their count.
// `scratch` holds rows.size values. Branch-free, because the side of a split is unpredictable.
template <class Predicate>
Index partition_rows(RowIndices rows, int* scratch, Predicate predicate) {
  Index true_count = 0;
  Index false_count = 0;
  for (const int row : rows) {
    const bool is_true = predicate(row);
    rows[true_count] = row;
    scratch[false_count] = row;
    true_count += is_true;
    false_count += !is_true;
  }
  std::copy_n(scratch, false_count, rows.data + true_count);
  return true_count;
}

}  // namespace metatrees
#endif
