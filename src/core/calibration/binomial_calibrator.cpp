#include "calibration/binomial_calibrator.h"

#include "common/special.h"
#include "conjugate/binomial.h"
#include "distributions/discrete.h"

namespace metatrees {

std::unique_ptr<Calibrator> BinomialCalibrator::clone() const {
  return std::make_unique<BinomialCalibrator>(*this);
}

void BinomialCalibrator::serialize(Archive& archive) {
  archive.field("class_calibrator", class_calibrator_);
  archive.field("correlation", correlation_);
}

// Without out-of-fold rows, the correlation is estimated around the null model's probability.
void BinomialCalibrator::fit(const StackingData& stacking, const CalibrationContext& context,
                             Runtime& runtime) {
  class_calibrator_.fit(stacking, context, runtime);
  const double default_probability =
      stacking.rows.size == 0 ? logistic(context.layout.null_scores[0]) : kNaN;
  Doubles probabilities(stacking.data.row_count, default_probability);
  for (const OutOfFoldRow& row : stacking.rows)
    probabilities[row.row] = predict_success_probability(row.as_imputations(), context);
  correlation_ =
      fit_intraclass_correlation(stacking.data.observed.get_observations(), probabilities);
}

double BinomialCalibrator::predict_success_probability(Span<const RowPrediction> imputations,
                                                       const CalibrationContext& context) {
  return compute_class_probabilities(
      mix_imputations(class_calibrator_, imputations, context, {}))[1];
}

void BinomialCalibrator::predict(Span<const RowPrediction> imputations,
                                 const CalibrationContext& context,
                                 const CalibrationRequest& request, Mixture& out) {
  if (request.target.is_mean) {
    out = mix_imputations(class_calibrator_, imputations, context, request);
    return;
  }
  // The delta method, in a form that stays below the limit of p (1 - p). The correlation already
  // includes the error of the probability within the range of the features.
  const double probability = predict_success_probability(imputations, context);
  const double trial_variance = probability * (1 - probability);
  const double variance_ratio = imputations[0].base.added_score_variances[0] * trial_variance;
  add_group_probability(probability, trial_variance * variance_ratio / (1 + variance_ratio),
                        correlation_, /*weight=*/1, out);
}

}  // namespace metatrees
