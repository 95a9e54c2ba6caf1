#include "calibration/approximate_student.h"

#include "common/special.h"
#include "distributions/student.h"

namespace metatrees {
namespace {

// The rows of the table are at multiples of 1 / kMaxTabulatedDf in 1 / df, from 0 to 1/2. They
// include the degrees of freedom of the kernels.
constexpr double kMaxTabulatedDf = 60;
constexpr int kLastTableRow = 30;

}  // namespace

std::vector<ApproximateStudent::Value> ApproximateStudent::make_table() {
  std::vector<Value> table;
  for (int row = 0; row <= kLastTableRow; ++row) {
    const double df = row > 0 ? kMaxTabulatedDf / row : kInfinity;
    table.push_back({0, 0});
    for (int cell = 1; cell < kRowLength; ++cell) {
      const double z = kMiddleZ - kMiddleZ * kCellCount / cell;
      table.push_back({std::exp(log_student_density(z * z, df, 1)), student_cdf(z, df)});
    }
  }
  return table;
}

ApproximateStudent::ApproximateStudent(double df, double location, double scale)
    : location_(location), inverse_scale_(1 / scale) {
  static const std::vector<Value> table = make_table();
  const double row = df > 2 ? kMaxTabulatedDf / df : kLastTableRow;
  table_ = &table[static_cast<Index>(2 * row + 1) / 2 * kRowLength];
}

}  // namespace metatrees
