// The design matrix of the leaf models: a leading column (the intercept or the exposure) if the
// family has one, then the selected features, winsorised and standardised.
#ifndef METATREES_TREE_LEAF_DESIGN_H
#define METATREES_TREE_LEAF_DESIGN_H
#include "common/numbers.h"

namespace metatrees {

struct LeafDesign {
  bool has_leading_column = false;
  // Each span has an entry per selected feature.
  Span<const int> columns;
  Span<const double> centre;
  Span<const double> scale;
  Span<const double> lower;  // Winsorising limits, for a feature with outliers.
  Span<const double> upper;

  Index size() const { return has_leading_column + columns.size; }

  // Writes one row of the design to x[0], x[stride], ...; get_feature(j) returns the row's feature
  // j. For an intercept, `exposure` is 1.
  template <class FeatureGetter>
  void fill_row(FeatureGetter get_feature, double exposure, double* x, Index stride) const {
    // Keeps the predictive variance, which is quadratic in x, from overflowing.
    constexpr double kMaxMagnitude = 1e60;
    if (has_leading_column) x[0] = exposure;
    for (Index j = 0; j < columns.size; ++j) {
      const double value = std::clamp(get_feature(columns[j]), lower[j], upper[j]);
      const double standardised = (value - centre[j]) / scale[j];
      x[(has_leading_column + j) * stride] =
          std::clamp(standardised, -kMaxMagnitude, kMaxMagnitude);
    }
  }
};

}  // namespace metatrees
#endif
