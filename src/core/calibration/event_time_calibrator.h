// A hazard function for each row, from a HazardModel that is fitted to the out-of-fold rows. Its
// risk score is the stacked score, and its time-varying effects are the learners' auxiliary
// outputs.
#ifndef METATREES_CALIBRATION_EVENT_TIME_CALIBRATOR_H
#define METATREES_CALIBRATION_EVENT_TIME_CALIBRATOR_H
#include "calibration/cox_objective.h"
#include "calibration/rate_calibrator.h"

namespace metatrees {

class EventTimeCalibrator : public Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override;
  void serialize(Archive& archive) override;
  void fit(const StackingData& stacking, const CalibrationContext& context,
           Runtime& runtime) override;
  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override;
  // A mixture has one hazard function, so the imputations' covariates are averaged.
  bool pools_imputations() const override { return true; }

 private:
  void fit_coefficients(const TimeGrid& grid, Span<const CoxRow> rows, const Runtime& runtime);
  void fit_baseline(const TimeGrid& grid, Span<const CoxRow> rows,
                    const PiecewiseLinearHazard& reference);

  HazardModel hazard_model_;
  RateCalibrator rate_calibrator_;  // Gives the uncertainty of the mean.
};

}  // namespace metatrees
#endif
