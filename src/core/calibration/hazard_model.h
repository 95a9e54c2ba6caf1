// A Cox model with time-dependent covariates (Cox, 1972), on the knots of a TimeGrid. A row with
// the risk score s, which is a log hazard ratio, has the hazard h0(t) exp(b' z(t)), with z(t):
//
//   s - mean(s)                 so that its coefficient calibrates the score
//   (s - mean(s)) e(t)          where e(t) is large early in follow-up
//   log(1 + c H(t) exp(s))      for two values of c, where H is a reference cumulative hazard
//   the time-varying effects    one for each learner that has any
//
// The logarithms let a high risk accelerate time instead of multiplying the hazard, as in a gamma
// frailty or a log-logistic model.
#ifndef METATREES_CALIBRATION_HAZARD_MODEL_H
#define METATREES_CALIBRATION_HAZARD_MODEL_H
#include "common/archive.h"
#include "distributions/mixture.h"
#include "regression/baseline_hazard.h"

namespace metatrees {

struct HazardCovariates {
  double risk_score = 0;
  Floats time_varying_effects;  // kStageCount for each learner that has any.
};

struct HazardModel {
  // The indices of z(t) and of `coefficients`.
  enum Term { kRisk, kEarlyRisk, kLateFrailty, kEarlyFrailty, kFirstTimeVarying };

  PiecewiseLinearHazard baseline;  // Up to the end of follow-up.
  // For each knot.
  Doubles stages;
  Doubles reference_cumulative_hazards;

  double mean_risk_score = 0;
  Doubles coefficients;
  double time_resolution = 0;

  // Writes z(t) at a knot to `terms`, and returns exp(b' z(t)).
  double compute_hazard_ratio(const HazardCovariates& covariates, Index knot, Doubles& terms) const;

  // Writes the distribution of an event time whose hazard is multiplied by `exposure`.
  void predict_time(const HazardCovariates& covariates, double exposure, Mixture& out) const;

  // Writes the distribution of its mean. `exponential_means` are inverse gamma components for the
  // mean under a constant hazard, and give the relative uncertainty of the row's hazard.
  void predict_mean(const HazardCovariates& covariates, double exposure,
                    const Mixture& exponential_means, Mixture& out) const;

  void serialize(Archive& archive);
};

// The mean of a mixture of Lomax or of inverse gamma components.
double compute_exponential_mean(const Mixture& mixture);

}  // namespace metatrees
#endif
