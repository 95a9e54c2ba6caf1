#include "stacking/forecast_bias.h"

#include <map>

namespace metatrees {
namespace {

// The prior standard deviation of a real bias, in that of the errors. It is about the distance from
// the mean of a skewed response to the robust location that the learners fit.
constexpr double kBiasPriorDeviation = 0.1;

// The mean error is the sum of a real bias, of independent noise, and of errors that folds share.
// Returns the posterior mean of the last, whose variance is the excess of the cluster-robust one.
double estimate_chance_bias(const Doubles& errors, const OutOfFoldView& rows) {
  double total_weight = 0;
  double mean = 0;
  for (Index i = 0; i < rows.size; ++i) {
    total_weight += rows[i].weight;
    mean += rows[i].weight * errors[i];
  }
  mean /= total_weight;
  std::map<int, double> cluster_sums;
  double variance = 0;
  for (Index i = 0; i < rows.size; ++i) {
    const double fraction = rows[i].weight / total_weight;
    cluster_sums[rows[i].dependence_id] += fraction * (errors[i] - mean);
    variance += fraction * square(errors[i] - mean);
  }
  const auto cluster_count = static_cast<double>(cluster_sums.size());
  double clustered_variance = 0;
  for (const auto& [id, sum] : cluster_sums)
    clustered_variance += square(sum) * cluster_count / std::max(cluster_count - 1, 1.0);
  const double shared_variance = clustered_variance - variance / total_weight;
  if (!(shared_variance > 0)) return 0;
  return mean * shared_variance / (clustered_variance + square(kBiasPriorDeviation) * variance);
}

}  // namespace

void remove_chance_bias(const StackingData& stacking, Span<OutOfFoldRow> rows) {
  if (stacking.data.times.empty() || stacking.likelihood.get_link() != Link::kIdentity) return;
  for (Index output = 0; output < stacking.layout.get_output_count(); ++output) {
    const ScoreScale scale = stacking.likelihood.get_score_scale(output);
    Doubles errors;
    for (const OutOfFoldRow& row : rows) {
      const double response = stacking.data.response.get_value(row.row, output);
      errors.push_back((response - scale.origin) / scale.unit -
                       row.stacked.get_extrapolated_score(output));
    }
    const double bias = estimate_chance_bias(errors, stacking.rows);
    for (OutOfFoldRow& row : rows) row.stacked.scores[output] += bias;
  }
}

}  // namespace metatrees
