// Winsorises the values of a continuous outcome that its predictions do not explain, so that they
// cannot dominate a least-squares fit. Calibration and scoring use the original values.
#ifndef METATREES_DATA_OUTLIERS_H
#define METATREES_DATA_OUTLIERS_H
#include "data/dataset.h"

namespace metatrees {

// The range of the bulk of a sample.
struct CentralRange {
  double lower;
  double upper;

  double get_width() const { return upper - lower; }
  // Clips `value` to the range, widened on each side by `margin` times its width, unless that is 0.
  double clip(double value, double margin) const {
    if (!(get_width() > 0)) return value;
    return std::clamp(value, lower - margin * get_width(), upper + margin * get_width());
  }
};

// The central 95% of `values`, or less if up to 10% at one end lie very far from the rest.
// `weights` is empty for equal weights.
CentralRange find_central_range(const Doubles& values, Span<const double> weights);

struct WinsorisedOutcome {
  Doubles values;
  // The sum of squared changes over the sum of squared residuals.
  double removed_error_fraction = 0;
};

// `predictions` has the out-of-fold predictions of one or more models. A row's residual is the
// smallest among them. `feature_importance` weights the distance between rows.
WinsorisedOutcome winsorise_outcome(const Dataset& data, const Doubles& values,
                                    const std::vector<Doubles>& predictions,
                                    Span<const double> feature_importance);

}  // namespace metatrees
#endif
