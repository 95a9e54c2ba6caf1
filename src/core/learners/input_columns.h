// The numeric inputs of the learners that need a small, dense and standardised design matrix.
#ifndef METATREES_LEARNERS_INPUT_COLUMNS_H
#define METATREES_LEARNERS_INPUT_COLUMNS_H
#include "learners/base_learner.h"

namespace metatrees {

// A numeric feature, or the indicator of one level of a categorical feature.
struct InputColumn {
  static constexpr const char* kLayout = "iiffff";
  int feature = 0;
  int level = 0;  // From 1; 0 for a numeric feature.
  // A numeric feature x is warped to (asinh((x - centre) / asinh_scale) - mean) / unit.
  float centre = 0;
  float asinh_scale = 1;
  float mean = 0;  // For an indicator, the level's frequency.
  float unit = 1;

  // Linear in the scaled feature, so that a model can extrapolate a trend.
  float get_linear_value(const float* scaled_row) const {
    if (level == 0) return scaled_row[feature];
    return 2 * (static_cast<float>(scaled_row[feature] == static_cast<float>(level)) - mean);
  }
  // With compressed tails, so that a few extreme values do not set the scale of distances.
  float get_warped_value(const float* scaled_row) const {
    if (level > 0) return get_linear_value(scaled_row);
    return (std::asinh((scaled_row[feature] - centre) / asinh_scale) - mean) / unit;
  }
};

// The non-constant columns of the splittable features, in decreasing order of importance, up to a
// fixed number. May be empty.
std::vector<InputColumn> select_input_columns(const Dataset& data,
                                              Span<const double> feature_importance);

}  // namespace metatrees
#endif
