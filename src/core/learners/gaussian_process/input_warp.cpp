#include "learners/gaussian_process/input_warp.h"

#include "learners/gaussian_process/hyperparameters.h"

namespace metatrees {

float InputWarp::apply(float value) const {
  constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  float sum = 0;
#pragma GCC unroll 6
  for (Index segment = 0; segment < kSegmentCount; ++segment) {
    const float lower = segment == 0 ? -kUnbounded : knots[segment - 1];
    const float upper = segment == kSegmentCount - 1 ? kUnbounded : knots[segment];
    const auto clip = [&](float x) { return std::min(std::max(x, lower), upper); };
    sum += slopes[segment] * (clip(value) - clip(0));
  }
  return sum;
}

// A segment between two quantiles is evenly spread if its width is between those that a uniform and
// a normal input would give it.
InputWarp fit_input_warp(Floats values) {
  constexpr Index kCount = InputWarp::kSegmentCount;
  constexpr std::array<double, kCount + 1> kProbabilities{0.02, 0.15, 0.32, 0.5, 0.68, 0.85, 0.98};
  constexpr std::array<float, kCount> kMinWidths{0.45F, 0.57F, 0.47F, 0.47F, 0.57F, 0.45F};
  constexpr std::array<float, kCount> kMaxWidths{1.02F, 0.59F, 0.62F, 0.62F, 0.59F, 1.02F};
  std::sort(values.begin(), values.end());
  const auto get_quantile = [&](Index k) {
    return values[static_cast<Index>(kProbabilities[k] * static_cast<double>(values.size()))];
  };
  InputWarp warp{};
  for (Index k = 0; k < kCount; ++k) {
    if (k > 0) warp.knots[k - 1] = get_quantile(k);
    const float width = get_quantile(k + 1) - get_quantile(k);
    const float ratio = width > 0 ? std::clamp(width, kMinWidths[k], kMaxWidths[k]) / width : 1;
    const float limit = kGaussianProcess.max_warp_ratio;
    warp.slopes[k] = std::pow(std::clamp(ratio, 1 / limit, limit), kGaussianProcess.warp_exponent);
  }
  return warp;
}

}  // namespace metatrees
