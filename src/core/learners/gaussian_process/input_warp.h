// A monotone piecewise-linear map of one input of the stationary kernels. It stretches the ranges
// where the input is dense, so that a skewed or clustered one has a shorter length scale there.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_INPUT_WARP_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_INPUT_WARP_H
#include <array>

#include "common/array.h"

namespace metatrees {

struct InputWarp {
  static constexpr Index kSegmentCount = 6;
  static constexpr const char* kLayout = "fffffffffff";
  std::array<float, kSegmentCount - 1> knots;
  std::array<float, kSegmentCount> slopes;

  // Maps 0 to 0.
  float apply(float value) const;
};

// `values` are a sample of a standardised input.
InputWarp fit_input_warp(Floats values);

}  // namespace metatrees
#endif
