// The success probability of a new row of trials, as a beta distribution, so that its successes are
// beta-binomial. The mean is the calibrated class probability, and the intraclass correlation is
// estimated by maximum likelihood on the out-of-fold rows.
#ifndef METATREES_CALIBRATION_BINOMIAL_CALIBRATOR_H
#define METATREES_CALIBRATION_BINOMIAL_CALIBRATOR_H
#include "calibration/categorical_calibrator.h"

namespace metatrees {

class BinomialCalibrator : public Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override;
  void serialize(Archive& archive) override;
  void fit(const StackingData& stacking, const CalibrationContext& context,
           Runtime& runtime) override;
  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override;
  bool pools_imputations() const override { return true; }

 private:
  double predict_success_probability(Span<const RowPrediction> imputations,
                                     const CalibrationContext& context);

  CategoricalCalibrator class_calibrator_;
  double correlation_ = 0;
};

}  // namespace metatrees
#endif
