#include "calibration/tail_model.h"

#include "common/special.h"
#include "distributions/tail_components.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct TailHyperparameters {
  // The gain in log likelihood, for each feature and one more, that makes the probability vary.
  double min_gain_per_feature = 2.5;
  double df = 8;
  double max_scale_ratio = 2;  // A residual grows with a row's scale by at most this factor.
};
constexpr TailHyperparameters kTail;

WeightedResidual make_weighted_residual(const DensityObservation& observation) {
  const auto& [response, weight, row] = observation;
  return {response - row.location, row.scale, weight};
}

PointLoss compute_logistic_loss(bool is_event, double weight, double log_odds) {
  const double probability = logistic(log_odds);
  const double event = is_event ? 1 : 0;
  return {weight * (log_sum_exp(0, log_odds) - event * log_odds), weight * (probability - event),
          weight * probability * (1 - probability)};
}

}  // namespace

std::vector<int> find_tail_rows(Span<const DensityObservation> observations,
                                const Support& support) {
  std::vector<int> indices;
  std::vector<WeightedResidual> residuals;
  for (int i = 0; i < observations.size; ++i) {
    if (find_point_mass(support, observations[i].response) != kNone) continue;
    indices.push_back(i);
    residuals.push_back(make_weighted_residual(observations[i]));
  }
  const std::vector<int> is_extreme = find_tail_residuals(residuals);
  std::vector<int> is_tail(observations.size);
  for (Index k = 0; k < length(indices); ++k) is_tail[indices[k]] = is_extreme[k];
  return is_tail;
}

void TailModel::fit(const StackingData& stacking, Span<const DensityObservation> observations,
                    Span<const int> is_tail, Runtime& runtime) {
  std::vector<WeightedResidual> residuals;
  double total_weight = 0;
  double tail_weight = 0;
  for (Index i = 0; i < observations.size; ++i) {
    total_weight += observations[i].weight;
    if (is_tail[i] == 0) continue;
    tail_weight += observations[i].weight;
    residuals.push_back(make_weighted_residual(observations[i]));
  }
  for (const WeightedResidual& bin : bin_tail_residuals(residuals)) {
    residuals_.push_back(bin.residual);
    scales_.push_back(bin.scale);
    fractions_.push_back(bin.weight / tail_weight);
  }
  probability_ = tail_weight / total_weight;

  const Index feature_count =
      std::min(stacking.calibration_features.size, SmoothFunction::kMaxFeatureCount);
  const double min_gain = kTail.min_gain_per_feature * static_cast<double>(feature_count + 1);
  // No function can gain more than the tail rows lose under a constant probability.
  if (feature_count == 0 || -tail_weight * std::log(probability_) < 2 * min_gain) return;
  const SmoothLoss loss = [&](Index i, double log_odds) {
    return compute_logistic_loss(is_tail[i] != 0, observations[i].weight, log_odds);
  };
  const SmoothFunctionFitter fitter(stacking.data, stacking.get_row_indices(),
                                    stacking.calibration_features, runtime);
  runtime.parallel_for(1, [&](Index, int) {
    const SmoothFunction function = fitter.fit(loss, logit(probability_), {}, runtime);
    double gain = 0;
    for (Index i = 0; i < observations.size; ++i) {
      gain += loss(i, logit(probability_)).loss -
              loss(i, function.predict(stacking.rows[i].base.features.data())).loss;
    }
    if (gain > min_gain) log_odds_ = {function};
  });
}

void TailModel::add_components(const float* features, const LocationScale& row,
                               const Support& support, Mixture& mixture) const {
  if (residuals_.empty()) return;
  const double probability =
      log_odds_.empty() ? probability_ : logistic(log_odds_[0].predict(features));
  for (double& weight : mixture.weights) weight *= 1 - probability;
  for (PointMass& point : mixture.point_masses) point.mass *= 1 - probability;
  for (Index k = 0; k < length(residuals_); ++k) {
    const double residual = residuals_[k] * std::min(row.scale / scales_[k], kTail.max_scale_ratio);
    const double location = std::clamp(row.location + residual, support.lower, support.upper);
    mixture.add_component(ComponentFamily::kStudent,
                          {kTail.df, location, square(kTailBandwidthRatio * residual)},
                          probability * fractions_[k]);
  }
}

void TailModel::serialize(Archive& archive) {
  archive.field("residuals", residuals_);
  archive.field("scales", scales_, length(residuals_));
  archive.field("fractions", fractions_, length(residuals_));
  archive.field("probability", probability_);
  archive.field("log_odds", log_odds_);
}

}  // namespace metatrees
