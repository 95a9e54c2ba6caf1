#include "learners/gaussian_process/targets.h"

#include "learners/gaussian_process/hyperparameters.h"

namespace metatrees {
namespace {

// If errors grow in proportion to 1 + c (y - minimum), the logarithm of that has errors of constant
// size. Returns the c that maximises the Laplace likelihood of the pilot learner's errors.
float select_transform_curvature(const LearnerInputs& inputs, const Floats& targets,
                                 float minimum) {
  constexpr double kTiny = 1e-300;  // Keeps the loss finite if all targets are equal.
  const Floats& pilot_scores = inputs.base_scores[inputs.pilot_index];
  const Index sample_size = std::min(length(targets), kGaussianProcess.max_transform_row_count);
  float best_curvature = 0;
  double best_loss = kInfinity;
  for (const float curvature : kGaussianProcess.transform_curvatures) {
    double absolute_error = kTiny;
    double negative_log_jacobian = 0;
    double count = kTiny;
    for (Index k = 0; k < sample_size; ++k) {
      const Index row = k * length(targets) / sample_size;
      // A point mass at the minimum has small errors under any transform.
      if (targets[row] == minimum) continue;
      const float prediction = std::max(pilot_scores[row] - inputs.null_scores[0], minimum);
      const float log_target = std::log1p(curvature * (targets[row] - minimum));
      const float log_prediction = std::log1p(curvature * (prediction - minimum));
      absolute_error += curvature > 0 ? std::abs(log_target - log_prediction) / curvature
                                      : std::abs(targets[row] - prediction);
      negative_log_jacobian += log_target;
      ++count;
    }
    const double penalty = curvature > 0 ? kGaussianProcess.transform_penalty : 0;
    const double loss = std::log(absolute_error) + negative_log_jacobian / count + penalty;
    if (loss < best_loss) {
      best_loss = loss;
      best_curvature = curvature;
    }
  }
  return best_curvature;
}

}  // namespace

void InverseTargetTransform::serialize(Archive& archive) {
  archive.field("origin", origin);
  archive.field("curvature", curvature);
  archive.field("mean", mean);
  archive.field("unit", unit);
  archive.field("max_target", max_target);
}

RegressionTargets compute_regression_targets(const LearnerInputs& inputs) {
  const Dataset& data = inputs.data;
  const Index output_count = inputs.null_scores.size;
  Floats targets(data.row_count * output_count);
  Floats curvatures(output_count);
  double total_curvature = 0;
  double total_weight = 0;
  for (Index row = 0; row < data.row_count; ++row) {
    inputs.likelihood.compute_unbounded_derivatives(data.response, row, inputs.null_scores.data,
                                                    &targets[row * output_count],
                                                    curvatures.data());
    double row_curvature = 0;
    for (const float curvature : curvatures) row_curvature += curvature;
    total_curvature += data.get_weight(row) * row_curvature;
    total_weight += data.get_weight(row) * static_cast<double>(output_count);
  }
  for (float& target : targets) target *= static_cast<float>(total_weight / total_curvature);

  InverseTargetTransform inverse;
  const float minimum = *std::min_element(targets.begin(), targets.end());
  if (output_count == 1 && inputs.likelihood.get_link() == Link::kIdentity &&
      inputs.pilot_index >= 0)
    inverse.curvature = select_transform_curvature(inputs, targets, minimum);
  double mean = 0;
  if (inverse.curvature > 0) {
    inverse.origin = minimum;
    for (Index row = 0; row < data.row_count; ++row) {
      targets[row] = std::log1p(inverse.curvature * (targets[row] - minimum)) / inverse.curvature;
      mean += data.get_weight(row) * targets[row] / total_weight;
    }
  }

  double sum_of_squares = 0;
  for (Index k = 0; k < length(targets); ++k)
    sum_of_squares += data.get_weight(k / output_count) * square(targets[k] - mean);
  inverse.mean = static_cast<float>(mean);
  inverse.unit = static_cast<float>(std::sqrt(sum_of_squares / total_weight));
  for (float& target : targets) target = (target - inverse.mean) / inverse.unit;
  inverse.max_target = *std::max_element(targets.begin(), targets.end());
  return {output_count, std::move(targets), inverse};
}

}  // namespace metatrees
