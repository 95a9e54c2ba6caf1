// For a log link: a mixture of gamma distributions of the rate, one for each tree, whose mean is
// the stacked rate. Their dispersion is estimated by maximum likelihood on the out-of-fold rows.
// The RateLikelihood turns each gamma into a distribution of the response. If it has separated a
// tail (likelihoods/count_tail.h), the stacked rate is the bulk's, and the tail is one more
// component.
#ifndef METATREES_CALIBRATION_RATE_CALIBRATOR_H
#define METATREES_CALIBRATION_RATE_CALIBRATOR_H
#include "calibration/score_variance.h"

namespace metatrees {

// The tail adds multiplier * rate^exponent to the mean of a row whose bulk has the given rate.
struct RateTailModel {
  double probability = 0;  // 0 if there is no tail.
  double multiplier = 0;
  double exponent = 0;
  double squared_variation = 0;  // The squared coefficient of variation of `multiplier`.

  void fit(const StackingData& stacking);
  double compute_excess_rate(double rate) const { return multiplier * std::pow(rate, exponent); }
  void serialize(Archive& archive);
};

class RateCalibrator : public Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override;
  void serialize(Archive& archive) override;
  void fit(const StackingData& stacking, const CalibrationContext& context,
           Runtime& runtime) override;
  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override;

 private:
  void fit_dispersion(const StackingData& stacking, const CalibrationContext& context);

  ScoreVarianceModel score_variance_;
  RateTailModel tail_;
  Doubles dispersion_roots_;  // See RateLikelihood::compute_gamma_shape().
};

}  // namespace metatrees
#endif
