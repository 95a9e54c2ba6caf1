// The errors of one rolling-origin fold share a forecast, so the mean error of a few folds is
// mostly chance. A calibrator would learn it as a bias, and add it to every forecast.
#ifndef METATREES_STACKING_FORECAST_BIAS_H
#define METATREES_STACKING_FORECAST_BIAS_H
#include "stacking/base_prediction.h"

namespace metatrees {

// Adds the part of the mean error that is due to chance to the stacked scores of `rows`, the
// mutable view of stacking.rows. Only continuous outcomes with a time are changed.
void remove_chance_bias(const StackingData& stacking, Span<OutOfFoldRow> rows);

}  // namespace metatrees
#endif
