// A t distribution whose density and cdf are interpolated in a table. Its cdf is accurate to about
// 2e-3 and it is many times faster than the exact one, which suits the fitting of weights.
#ifndef METATREES_CALIBRATION_APPROXIMATE_STUDENT_H
#define METATREES_CALIBRATION_APPROXIMATE_STUDENT_H
#include "common/numbers.h"

namespace metatrees {

class ApproximateStudent {
 public:
  struct Value {
    double density;
    double cdf;
  };

  // A `df` below 2 counts as 2.
  ApproximateStudent(double df, double location, double scale);

  Value evaluate(double y) const {
    const double z = (y - location_) * inverse_scale_;
    const double position = kCellCount * kMiddleZ / (kMiddleZ + std::abs(z));
    // The comparison also maps NaN to the first cell.
    const int cell = position > 0 ? static_cast<int>(position) : 0;
    const double fraction = position - cell;
    const Value& outer = table_[cell];
    const Value& inner = table_[cell + 1];
    const double tail = outer.cdf + fraction * (inner.cdf - outer.cdf);
    return {inverse_scale_ * (outer.density + fraction * (inner.density - outer.density)),
            0.5 + std::copysign(0.5 - tail, z)};
  }
  double cdf(double y) const { return evaluate(y).cdf; }

 private:
  // The cells are evenly spaced in 1 / (kMiddleZ + |z|), from z = -infinity to 0.
  static constexpr int kCellCount = 256;
  static constexpr double kMiddleZ = 3;
  static constexpr int kRowLength = kCellCount + 2;

  static std::vector<Value> make_table();

  const Value* table_;  // The row of the nearest 1 / df.
  double location_;
  double inverse_scale_;
};

}  // namespace metatrees
#endif
