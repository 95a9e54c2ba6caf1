// The BFGS method, declared in optimise.h.
#include "common/dense.h"
#include "common/optimise.h"

namespace metatrees {
namespace {

// All chosen empirically.
constexpr double kFirstStepNorm = 0.5;
constexpr double kMaxParameterChange = 2;
constexpr double kInitialInverseHessianFactor = 4;  // Multiplies the usual scaling s'y / y'y.
constexpr double kArmijoConstant = 1e-3;
constexpr double kBacktrackingFactor = 0.3;
constexpr int kMaxBacktrackCount = 6;
constexpr double kMinImprovement = 0.01;
constexpr int kMaxIterationsWithoutImprovement = 2;
// Guards against division by zero.
constexpr double kGradientNormOffset = 1e-9;
constexpr double kMinCurvature = 1e-12;

// The BFGS update for a `step` s that changed the gradient by y. Skipped unless s'y is positive.
void update_inverse_hessian(const Doubles& step, const Doubles& gradient_change, bool is_first,
                            Doubles& inverse_hessian) {
  const Index size = length(step);
  const double curvature = dot(step, gradient_change);
  if (!(curvature > kMinCurvature)) return;
  if (is_first) {
    const double diagonal =
        kInitialInverseHessianFactor * curvature / dot(gradient_change, gradient_change);
    for (Index j = 0; j < size; ++j) inverse_hessian[j * (size + 1)] = diagonal;
  }
  Doubles predicted_step(size);
  for (Index j = 0; j < size; ++j)
    predicted_step[j] = dot(&inverse_hessian[j * size], gradient_change.data(), size);
  const double factor = 1 + dot(predicted_step, gradient_change) / curvature;
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) {
      inverse_hessian[i * size + j] +=
          (factor * step[i] * step[j] - step[i] * predicted_step[j] - predicted_step[i] * step[j]) /
          curvature;
    }
  }
}

}  // namespace

Doubles minimise_bfgs(const DifferentiableLoss& loss, Doubles parameters, int max_iterations) {
  const Index size = length(parameters);
  Doubles gradient(size);
  double value = loss(parameters, gradient);

  Doubles inverse_hessian(size * size);
  const double gradient_norm = std::sqrt(dot(gradient, gradient));
  for (Index j = 0; j < size; ++j)
    inverse_hessian[j * (size + 1)] = kFirstStepNorm / (kGradientNormOffset + gradient_norm);

  Doubles step(size);
  Doubles next_parameters(size);
  Doubles next_gradient(size);
  Doubles gradient_change(size);
  int iterations_without_improvement = 0;
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    double max_change = kMaxParameterChange;
    for (Index j = 0; j < size; ++j) {
      step[j] = -dot(&inverse_hessian[j * size], gradient.data(), size);
      max_change = std::max(max_change, std::abs(step[j]));
    }

    double next_value = kNaN;
    for (int backtrack_count = 0;; ++backtrack_count) {
      const double factor =
          backtrack_count == 0 ? kMaxParameterChange / max_change : kBacktrackingFactor;
      for (Index j = 0; j < size; ++j) {
        step[j] *= factor;
        next_parameters[j] = parameters[j] + step[j];
      }
      std::fill(next_gradient.begin(), next_gradient.end(), 0.0);
      next_value = loss(next_parameters, next_gradient);
      if (next_value <= value + kArmijoConstant * dot(step, gradient)) break;
      if (backtrack_count == kMaxBacktrackCount) return parameters;
    }

    for (Index j = 0; j < size; ++j) gradient_change[j] = next_gradient[j] - gradient[j];
    update_inverse_hessian(step, gradient_change, iteration == 0, inverse_hessian);
    iterations_without_improvement =
        value - next_value < kMinImprovement ? iterations_without_improvement + 1 : 0;
    parameters = next_parameters;
    gradient = next_gradient;
    value = next_value;
    if (iterations_without_improvement == kMaxIterationsWithoutImprovement) break;
  }
  return parameters;
}

}  // namespace metatrees
