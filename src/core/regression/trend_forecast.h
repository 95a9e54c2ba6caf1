// Forecasts a noisy function of one variable beyond both ends of its range, by intrinsic kriging
// (Matheron, 1973). The function is one of
//
//   - a line, which may be flat;
//   - a line with level shifts, which are a random walk;
//   - a line with cycles, which are a smooth stationary process;
//   - a damped trend (Gardner and McKenzie, 1985), whose slope is an Ornstein-Uhlenbeck process
//     about 0. It covers growth that has started, slowed or ended.
//
// Forecasts average a grid of these models by their posterior probabilities.
#ifndef METATREES_REGRESSION_TREND_FORECAST_H
#define METATREES_REGRESSION_TREND_FORECAST_H
#include "common/numbers.h"

namespace metatrees {

struct TrendObservation {
  double position = 0;  // From 0 to 1.
  double value = 0;
  double variance = 0;
};

// The change in the function from an end of the range to a position outside it.
struct TrendChange {
  double mean = 0;
  double variance = 0;
};

struct TrendForecast {
  Doubles smoothed_values;           // For each observation.
  std::vector<TrendChange> changes;  // For each target position.
};

// The priors are for values on a log or logit scale. `observations` is not empty, and each of
// `target_positions` is below 0 or above 1.
TrendForecast forecast_trend(Span<const TrendObservation> observations,
                             Span<const double> target_positions);

}  // namespace metatrees
#endif
