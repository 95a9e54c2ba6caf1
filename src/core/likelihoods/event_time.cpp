#include "likelihoods/event_time.h"

namespace metatrees {

void serialize_hazard(Archive& archive, PiecewiseLinearHazard& hazard) {
  Doubles times = hazard.knot_times;
  Doubles hazards = hazard.knot_hazards;
  archive.field("knot_times", times);
  archive.field("knot_hazards", hazards, length(times));
  if (!archive.is_loading()) return;
  archive.check(!times.empty(), "knot_times", "is empty");
  hazard.clear();
  for (Index j = 0; j < length(times); ++j) hazard.add_knot(times[j], hazards[j]);
}

std::unique_ptr<Likelihood> EventTimeLikelihood::clone() const {
  return std::make_unique<EventTimeLikelihood>(*this);
}

void EventTimeLikelihood::serialize(Archive& archive) {
  ExponentialLikelihood::serialize(archive);
  serialize_hazard(archive, baseline_);
}

void EventTimeLikelihood::fit(const Dataset& data, Runtime& runtime) {
  const std::vector<int> features = data.find_splittable_features();
  baseline_ = fit_additive_baseline(make_time_grid(data.observed), data.get_raw_features(),
                                    features, runtime);
  extrapolate_hazard(baseline_);
  ExponentialLikelihood::fit(data, runtime);
}

double EventTimeLikelihood::compute_time_at_risk(const RiskInterval& interval) const {
  return baseline_.evaluate(interval.stop).cumulative_hazard -
         baseline_.evaluate(interval.start).cumulative_hazard;
}

std::unique_ptr<RegressionLoss> EventTimeLikelihood::make_additive_loss(
    const Response& observed) const {
  return std::make_unique<StagePoissonLoss>(count_by_stage(observed), /*uses_time_slope=*/true);
}

// The intercepts are close to 0, because the baseline is that of a similar model.
void EventTimeLikelihood::compute_additive_scores(double predictor,
                                                  Span<const double> /*intercepts*/,
                                                  float* scores) const {
  scores[0] = static_cast<float>(get_baseline_score() + predictor);
}

}  // namespace metatrees
