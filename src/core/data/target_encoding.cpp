#include "data/target_encoding.h"

namespace metatrees {

Floats draw_level_codes(Span<const int> levels, Index level_count, const float* residuals,
                        const float* weights, Random& random) {
  Doubles level_weights(level_count);
  Doubles level_sums(level_count);
  double total_weight = 0;
  double mean = 0;
  double sum_of_squares = 0;
  for (Index i = 0; i < levels.size; ++i) {
    level_weights[levels[i]] += weights[i];
    level_sums[levels[i]] += weights[i] * residuals[i];
    total_weight += weights[i];
    mean += weights[i] * residuals[i];
    sum_of_squares += weights[i] * square(residuals[i]);
  }
  mean /= total_weight;

  double between_sum_of_squares = 0;
  double observed_level_count = 0;
  for (Index level = 0; level < level_count; ++level) {
    level_sums[level] -= level_weights[level] * mean;
    if (level_weights[level] == 0) continue;
    between_sum_of_squares += square(level_sums[level]) / level_weights[level];
    ++observed_level_count;
  }
  const double variance = std::max(sum_of_squares / total_weight - mean * mean, 1e-20);
  const double moment_estimate = (between_sum_of_squares / variance - (observed_level_count - 1)) /
                                 std::max(total_weight - observed_level_count, 1.0);
  // The bounds keep the shrinkage finite and positive.
  const double intraclass_correlation =
      std::clamp(moment_estimate, 0.1 / (total_weight + 10), 0.95);
  const double prior_weight = (1 - intraclass_correlation) / intraclass_correlation;

  Floats codes(level_count);
  for (Index level = 0; level < level_count; ++level) {
    const double posterior_weight = level_weights[level] + prior_weight;
    const double effect =
        level_sums[level] / posterior_weight / std::sqrt(variance * intraclass_correlation);
    codes[level] =
        static_cast<float>(effect + random.normal() * std::sqrt(prior_weight / posterior_weight));
  }
  return codes;
}

}  // namespace metatrees
