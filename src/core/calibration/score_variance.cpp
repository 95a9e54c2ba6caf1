#include "calibration/score_variance.h"

namespace metatrees {

double get_sampling_variance_ratio(const StackingData& stacking) {
  double ratio = 0;
  for (const LearnerDiagnostics& diagnostics : stacking.diagnostics)
    ratio = std::max(ratio, diagnostics.sampling_variance_ratio);
  return ratio;
}

void ScoreVarianceModel::fit(const StackingData& stacking, const Stacker& stacker) {
  // An intercept and the stacker's total weight.
  constexpr double kParameterCount = 2;
  const Floats& null_scores = stacking.layout.null_scores;
  double information = 1;
  if (stacking.rows.size > 0) {
    std::vector<int> rows;
    Doubles scores;
    for (const OutOfFoldRow& row : stacking.rows) {
      rows.push_back(row.row);
      for (Index output = 0; output < length(null_scores); ++output)
        scores.push_back(row.stacked.get_extrapolated_score(output));
    }
    const StackingLoss loss =
        stacking.likelihood.make_stacking_loss(stacking.data.response, 0, rows, scores);
    const Doubles null_point(null_scores.begin(), null_scores.end());
    Doubles negative_gradient(null_scores.size());
    Doubles curvature(null_scores.size());
    for (const OutOfFoldRow& row : stacking.rows) {
      loss(row.row, null_point.data(), negative_gradient.data(), curvature.data());
      information += row.weight * curvature[0];
    }
  }
  intercept_ = kParameterCount / information;
  model_variance_weight_ = get_sampling_variance_ratio(stacking) *
                           (1 - stacker.compute_parametric_fraction(stacking.layout, 0));
  between_learner_weight_ = 1;
}

double ScoreVarianceModel::predict(const RowPrediction& prediction, const LearnerLayout& layout,
                                   Index output) const {
  const Index offset = output * (layout.get_learner_count() + 1);
  double total_weight = 1e-300;
  double sum = 0;
  double sum_of_squares = 0;
  for (Index learner = 0; learner < layout.get_learner_count(); ++learner) {
    const double weight = std::abs(prediction.stacked.weights[offset + learner]);
    const double score = prediction.stacked.inputs[offset + learner];
    total_weight += weight;
    sum += weight * score;
    sum_of_squares += weight * score * score;
  }
  const double between_learner_variance =
      std::max(sum_of_squares / total_weight - square(sum / total_weight), 0.0);
  return intercept_ + model_variance_weight_ * layout.compute_model_variance(prediction.base) +
         between_learner_weight_ * between_learner_variance;
}

void ScoreVarianceModel::serialize(Archive& archive) {
  archive.field("intercept", intercept_);
  archive.field("model_variance_weight", model_variance_weight_);
  archive.field("between_learner_weight", between_learner_weight_);
}

}  // namespace metatrees
