#include "mcmc/regressor_screening.h"

#include <numeric>

#include "common/dense.h"

namespace metatrees {
namespace {

// These were chosen empirically.
constexpr Index kMaxScreeningRows = 1000;
constexpr Index kMinRowsPerSelection = 4;
// Added to a column's squared norm, which suppresses columns that are collinear with the selected
// ones.
constexpr double kCollinearityRidge = 1e-4;

// These keep rounding error from selecting a column or breaking a tie.
constexpr double kAbsoluteGainTolerance = 1e-12;
constexpr double kRelativeGainTolerance = 1e-6;

double dot_columns(const Doubles& a, const Doubles& b) {
  return dot(a.data(), b.data(), length(a));
}

// Returns `row_count` evenly spaced rows of each column, centred and scaled to unit norm. A
// constant column becomes zero.
std::vector<Doubles> normalise_columns(MatrixView matrix, Index row_count) {
  std::vector<Doubles> columns(matrix.cols, Doubles(row_count));
  for (Index j = 0; j < matrix.cols; ++j) {
    Doubles& column = columns[j];
    double max_magnitude = 0;
    for (Index i = 0; i < row_count; ++i) {
      column[i] = matrix(i * matrix.rows / row_count, j) - matrix(0, j);
      max_magnitude = std::max(max_magnitude, std::abs(column[i]));
    }
    if (max_magnitude == 0) continue;
    const double mean =
        std::accumulate(column.begin(), column.end(), 0.0) / static_cast<double>(row_count);
    // Dividing by max_magnitude first keeps the squared norm from overflowing.
    for (double& value : column) value = (value - mean) / max_magnitude;
    const double norm = std::sqrt(dot_columns(column, column));
    for (double& value : column) value /= norm;
  }
  return columns;
}

// One step of modified Gram-Schmidt: makes each of `columns` orthogonal to `direction`.
void orthogonalise_columns(std::vector<Doubles>& columns, const Doubles& direction) {
  const double squared_norm = dot_columns(direction, direction);
  for (Doubles& column : columns) {
    const double coefficient = dot_columns(column, direction) / squared_norm;
    for (Index i = 0; i < length(column); ++i) column[i] -= coefficient * direction[i];
  }
}

}  // namespace

std::vector<int> screen_regressors(MatrixView x, MatrixView y, Index max_count) {
  const Index row_count = std::min(x.rows, kMaxScreeningRows);
  std::vector<Doubles> columns = normalise_columns(x, row_count);
  std::vector<Doubles> residuals = normalise_columns(y, row_count);
  std::vector<int> selected;
  while (length(selected) < max_count && kMinRowsPerSelection * length(selected) < row_count) {
    double residual_variance = 0;
    for (const Doubles& residual : residuals) {
      residual_variance +=
          dot_columns(residual, residual) / static_cast<double>(row_count * y.cols);
    }
    // A gain is a reduction in the residual sum of squares.
    double max_gain = 2 * std::log(x.cols) * residual_variance + kAbsoluteGainTolerance;
    int best_column = -1;
    for (int j = 0; j < x.cols; ++j) {
      double gain = 0;
      for (const Doubles& residual : residuals) gain += square(dot_columns(columns[j], residual));
      gain /= dot_columns(columns[j], columns[j]) + kCollinearityRidge;
      if (gain <= max_gain * (1 + kRelativeGainTolerance)) continue;
      max_gain = gain;
      best_column = j;
    }
    if (best_column < 0) break;
    selected.push_back(best_column);
    const Doubles direction = columns[best_column];
    orthogonalise_columns(columns, direction);
    orthogonalise_columns(residuals, direction);
  }
  std::sort(selected.begin(), selected.end());
  return selected;
}

}  // namespace metatrees
