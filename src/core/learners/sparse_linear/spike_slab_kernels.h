// compute_proposal() for all columns of one row-major `panel`. Compiled once per instruction set.
#include "learners/float_math.h"

inline void compute_panel_proposals(const float* panel, Index row_count, const float* row_gradients,
                                    const float* row_curvatures, const float* coefficients,
                                    const SpikeSlab& prior, double dispersion,
                                    PanelProposals& out) {
  constexpr Index kVectorCount = kPanelWidth / kFloatLanes;
  FloatVector negative_gradients[kVectorCount] = {};
  FloatVector curvatures[kVectorCount] = {};
  for (Index i = 0; i < row_count; ++i) {
#pragma GCC unroll 4
    for (Index k = 0; k < kVectorCount; ++k) {
      const FloatVector x = load(panel + i * kPanelWidth + k * kFloatLanes);
      negative_gradients[k] += x * row_gradients[i];
      curvatures[k] += x * x * row_curvatures[i];
    }
  }
  const auto inverse_dispersion = static_cast<float>(1 / dispersion);
  const auto prior_precision = static_cast<float>(prior.precision);
#pragma GCC unroll 4
  for (Index k = 0; k < kVectorCount; ++k) {
    const Index lane = k * kFloatLanes;
    const FloatVector precision = curvatures[k] * inverse_dispersion + prior_precision;
    const FloatVector mean = (negative_gradients[k] + curvatures[k] * load(coefficients + lane)) *
                             inverse_dispersion / precision;
    const FloatVector log_bayes_factor =
        0.5F * (precision * mean * mean - log(precision * (1 / prior_precision)));
    const FloatVector log_odds = static_cast<float>(prior.log_odds) + log_bayes_factor;
    const FloatVector smaller_odds = exp_negative(lane_max(log_odds, -log_odds));
    store(&out.negative_gradients[lane], negative_gradients[k]);
    store(&out.curvatures[lane], curvatures[k]);
    store(&out.log_odds[lane], log_odds);
    store(&out.inclusion_probabilities[lane],
          (log_odds > 0 ? broadcast(1.0F) : smaller_odds) / (1 + smaller_odds));
    store(&out.slab_means[lane], mean);
  }
}
