// The last stage of the pipeline: turns a row's stacked scores into a predictive distribution. A
// calibrator is fitted to out-of-fold predictions, and is where an ensemble estimates a row's
// variance. (A single meta-tree's comes from its leaves: see conjugate/ and mcmc/noise.h.)
//
//   Responses            Calibrator                The variance of an observation comes from
//   continuous           continuous_calibrator.h   variance_model.h, then conditional_density.h
//   classes, ordinal     categorical_calibrator.h  the probabilities
//   binomial             binomial_calibrator.h     the intraclass correlation of the trials
//   counts, exponential  rate_calibrator.h         the dispersion of a gamma-distributed rate
//   survival             event_time_calibrator.h   the row's hazard function, in hazard_model.h
//
// On a logit or log scale, score_variance.h gives the variance of a row's mean.
#ifndef METATREES_CALIBRATION_CALIBRATOR_H
#define METATREES_CALIBRATION_CALIBRATOR_H
#include "stacking/stacker.h"

namespace metatrees {

struct BaseLearnerFits;

// The rest of the fit, which outlives the calibrator's use of it.
struct CalibrationContext {
  const Likelihood& likelihood;
  const LearnerLayout& layout;
  const Stacker& stacker;
};

struct CalibrationRequest {
  PredictionTarget target;
  // For an out-of-fold row, its OutOfFoldRow::dependence_id, so that a calibrator that stores
  // training rows can exclude it. kNone for a new row.
  int dependence_id = kNone;
  double unforeseen_offset = 0;  // See OutOfFoldRow. It is left out of the prediction.
  double mean = kNaN;            // From Calibrator::predict_moments(), if that was called.
};

// Of a single outcome. NaN where they are unknown.
struct RowMoments {
  double mean = kNaN;
  double variance = kNaN;
};

// Its prediction methods use scratch space, so each thread has its own clone.
class Calibrator {
 public:
  virtual ~Calibrator() = default;
  virtual std::unique_ptr<Calibrator> clone() const = 0;
  // Loads the settings that describe_likelihood() gives in R, before fit().
  virtual void configure(Archive& /*settings*/) {}
  virtual void serialize(Archive& archive) = 0;

  // The rows of `stacking` have their stacked predictions. Called on the main thread: long work
  // belongs in runtime.parallel_for(), where it can be interrupted.
  virtual void fit(const StackingData& stacking, const CalibrationContext& context,
                   Runtime& runtime) = 0;

  // The last step of a fit, after the held-out predictions. May adjust the calibrator so that the
  // training rows' means add up to their responses. Called on the main thread.
  virtual void balance_in_sample(const StackingData& /*stacking*/, const BaseLearnerFits& /*fits*/,
                                 const CalibrationContext& /*context*/, Runtime& /*runtime*/) {}

  // Writes one row's distribution to `out`, which arrives empty. `imputations` has one element,
  // unless the row has missing features and pools_imputations() is true.
  virtual void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
                       const CalibrationRequest& request, Mixture& out) = 0;

  // The moments of an observation of a row without missing features, if the calibrator can predict
  // them without its distribution. The variance is approximate. The mean is exact for a new row,
  // whose Student mixture the caller tilts to it.
  virtual RowMoments predict_moments(const RowPrediction& /*prediction*/,
                                     const CalibrationContext& /*context*/, int /*dependence_id*/) {
    return {};
  }

  // If false, each imputation of a row is predicted on its own and the distributions are mixed.
  virtual bool pools_imputations() const { return false; }

  // The last step, after the distributions of a row's imputations have been mixed.
  virtual void finalise(const CalibrationContext& /*context*/, PredictionTarget /*target*/,
                        int /*imputation_count*/, Mixture& /*mixture*/) {}
};

// The equal mixture of the distributions that `calibrator` gives each of `imputations` on its own.
// They must have no point masses.
inline Mixture mix_imputations(Calibrator& calibrator, Span<const RowPrediction> imputations,
                               const CalibrationContext& context,
                               const CalibrationRequest& request) {
  Mixture mixture;
  for (const RowPrediction& prediction : imputations) {
    Mixture single;
    calibrator.predict(prediction.as_imputations(), context, request, single);
    for (double& weight : single.weights) weight /= static_cast<double>(imputations.size);
    mixture.append(single);
  }
  return mixture;
}

}  // namespace metatrees
#endif
