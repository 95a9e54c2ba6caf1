// One-dimensional root finding by Newton-type steps, safeguarded by bisection.
#ifndef METATREES_COMMON_ROOT_FINDING_H
#define METATREES_COMMON_ROOT_FINDING_H
#include "common/numbers.h"

namespace metatrees {

// The midpoint of a and b, or their geometric mean if their magnitudes differ greatly, so that
// bisection reaches a root near 0 in few iterations.
inline double find_bisection_point(double a, double b) {
  // Both chosen empirically.
  constexpr double kMinGeometricRatio = 1e4;
  constexpr double kMinRelativeMagnitude = 1e-8;  // Replaces a smaller magnitude, such as 0.
  const double min_magnitude = std::min(std::abs(a), std::abs(b));
  const double max_magnitude = std::max(std::abs(a), std::abs(b));
  const bool has_sign_change = (a < 0) != (b < 0) && min_magnitude > 0;
  if (has_sign_change || max_magnitude < kMinGeometricRatio * min_magnitude) return a / 2 + b / 2;
  const double lower = std::max(min_magnitude, max_magnitude * kMinRelativeMagnitude);
  return std::copysign(std::sqrt(lower) * std::sqrt(max_magnitude), a + b);
}

// The result of evaluating a function at a point x, for find_root().
struct RootStep {
  bool is_past_root;  // The root lies between `bracket_start` and x.
  double increment;   // The step of Newton's or a higher-order method; may be NaN.
  bool converged;     // x + increment is accurate enough.
};

// Finds the root between `bracket_start` and `bracket_end`, in either order, starting from x.
// evaluate(x) returns a RootStep. Bisects when a step leaves the bracket, or is more than half as
// long as the step before the last.
template <class Evaluate>
double find_root(double bracket_start, double bracket_end, double x, Evaluate evaluate) {
  constexpr int kMaxIterations = 300;
  double last_step_size = kInfinity;
  double second_last_step_size = kInfinity;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    const RootStep step = evaluate(x);
    if (step.is_past_root) {
      bracket_end = x;
    } else {
      bracket_start = x;
    }
    double next = x + step.increment;
    const bool is_in_bracket = next >= std::min(bracket_start, bracket_end) &&
                               next <= std::max(bracket_start, bracket_end);
    if (step.converged || next == x) return is_in_bracket ? next : x;
    if (!is_in_bracket || std::abs(step.increment) > second_last_step_size / 2)
      next = find_bisection_point(bracket_start, bracket_end);
    if (next == bracket_start || next == bracket_end) return next;
    second_last_step_size = last_step_size;
    last_step_size = std::abs(next - x);
    x = next;
  }
  return x;
}

// The smallest integer in (lower, upper] that satisfies `predicate`, by bisection. The predicate
// must be monotone, and is taken to be false at `lower` and true at `upper`.
template <class Predicate>
double find_first_integer(double lower, double upper, Predicate predicate) {
  for (;;) {
    const double middle = std::floor(lower / 2 + upper / 2);
    if (!(middle > lower && middle < upper)) return upper;
    if (predicate(middle)) {
      upper = middle;
    } else {
      lower = middle;
    }
  }
}

}  // namespace metatrees
#endif
