// The regression targets of the Gaussian process. They are the working response of one Newton step
// from the null scores, with the mean curvature. A single continuous outcome may then be
// transformed by a shifted logarithm, chosen by maximum likelihood as in Box and Cox (1964).
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_TARGETS_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_TARGETS_H
#include "learners/base_learner.h"

namespace metatrees {

// Maps a target t back to a score, relative to the null score: origin + (exp(c u) - 1) / c, where
// u = mean + unit * t and c is the curvature. It continues linearly above `max_target`.
struct InverseTargetTransform {
  float origin = 0;
  float curvature = 0;
  float mean = 0;
  float unit = 0;
  float max_target = 0;

  float compute_score(float target) const {
    const float u = mean + unit * std::min(target, max_target);
    const float offset = curvature > 0 ? std::expm1(curvature * u) / curvature : u;
    if (!(target > max_target)) return origin + offset;
    return origin + offset + compute_derivative(max_target) * (target - max_target);
  }
  float compute_derivative(float target) const {
    return unit * std::exp(curvature * (mean + unit * std::min(target, max_target)));
  }
  void serialize(Archive& archive);
};

struct RegressionTargets {
  Index output_count = 0;
  Floats values;  // Rows by outputs, row-major, with a weighted mean square of 1.
  InverseTargetTransform inverse_transform;

  bool is_constant() const { return !(inverse_transform.unit > 0); }  // If so, `values` is invalid.
};

RegressionTargets compute_regression_targets(const LearnerInputs& inputs);

}  // namespace metatrees
#endif
