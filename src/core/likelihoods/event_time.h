// Right-censored, left-truncated event times with an unknown baseline hazard. The response's
// columns are the time, the status and the time of entry. Under proportional hazards (Cox, 1972)
// the cumulative baseline hazard of an event time is exponential, so that is the working response.
// calibration/event_time_calibrator.h then relaxes the proportionality.
#ifndef METATREES_LIKELIHOODS_EVENT_TIME_H
#define METATREES_LIKELIHOODS_EVENT_TIME_H
#include "likelihoods/additive_support.h"
#include "likelihoods/exponential.h"
#include "regression/baseline_hazard.h"

namespace metatrees {

// Saves or loads the keys "knot_times" and "knot_hazards".
void serialize_hazard(Archive& archive, PiecewiseLinearHazard& hazard);

class EventTimeLikelihood : public ExponentialLikelihood, public AdditiveModelSupport {
 public:
  std::unique_ptr<Likelihood> clone() const override;
  void serialize(Archive& archive) override;
  // The baseline is that of an additive model, at the mean of its linear predictor.
  void fit(const Dataset& data, Runtime& runtime) override;

  std::unique_ptr<RegressionLoss> make_additive_loss(const Response& observed) const override;
  void compute_additive_scores(double predictor, Span<const double> intercepts,
                               float* scores) const override;

  const PiecewiseLinearHazard& get_baseline() const { return baseline_; }
  // The result borrows `observed`.
  TimeGrid make_time_grid(const Response& observed) const {
    return {observed.get_observations(), get_time_resolution()};
  }
  std::vector<StageCounts> count_by_stage(const Response& observed) const {
    return make_time_grid(observed).count_by_stage(baseline_);
  }
  // The score of a row whose hazard is the baseline's. Other scores exceed it by their log hazard
  // ratio.
  double get_baseline_score() const { return -get_score_scale(0).origin; }

 protected:
  double compute_time_at_risk(const RiskInterval& interval) const override;

 private:
  PiecewiseLinearHazard baseline_;
};

}  // namespace metatrees
#endif
