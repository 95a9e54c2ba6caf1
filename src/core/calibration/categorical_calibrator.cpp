#include "calibration/categorical_calibrator.h"

#include <numeric>

#include "common/special.h"
#include "distributions/discrete.h"
#include "likelihoods/categorical.h"

namespace metatrees {
namespace {

struct CategoricalCalibratorHyperparameters {
  // Smoothing adds one row, divided among the classes by their frequencies. Cross-validation on
  // many rows limits overconfidence by itself, so the weight of that row is 1 / (1 + rows / this).
  // Chosen empirically: a constant weight triples the log loss on separable classes.
  double smoothing_half_weight_rows = 20;
  // It is at least this fraction of all rows, which keeps every log score moderate.
  double min_smoothing_fraction = 2e-5;
  // The trees' variance is divided by this over their weight. Chosen for 95% coverage of simulated
  // probabilities.
  double tree_variance_divisor = 4;
  // With both shapes at least this, a beta's mean lies below its 0.85 quantile and above its 0.15
  // quantile, so a confidence interval contains the probability. Derived.
  double min_beta_shape = 0.15;
  // The bounds of the beta's concentration. Chosen empirically.
  double min_concentration = 4;
  double max_concentration = 1e4;
  // The fraction of the trees' disagreement that the components keep. Chosen empirically.
  double max_component_spread = 0.5;
};
constexpr CategoricalCalibratorHyperparameters kCategoricalCalibrator;

template <class Real>
void compute_softmax_probabilities(const Likelihood& likelihood, const Real* scores, Doubles& out) {
  const auto& categorical = static_cast<const CategoricalLikelihood&>(likelihood);
  out.resize(categorical.get_class_count());
  for (Index k = 0; k < length(out); ++k) out[k] = categorical.get_logit(scores, k);
  softmax(out);
}

}  // namespace

std::unique_ptr<Calibrator> CategoricalCalibrator::clone() const {
  return std::make_unique<CategoricalCalibrator>(*this);
}

void CategoricalCalibrator::serialize(Archive& archive) {
  archive.field("score_variance", score_variance_);
  archive.field("smoothing", smoothing_);
  archive.field("tree_variance_divisor", tree_variance_divisor_);
  archive.field("min_beta_shape", min_beta_shape_);
}

void CategoricalCalibrator::fit(const StackingData& stacking, const CalibrationContext& context,
                                Runtime& /*runtime*/) {
  score_variance_.fit(stacking, context.stacker);
  compute_softmax_probabilities(context.likelihood, context.layout.null_scores.data(), smoothing_);
  const double total_weight = stacking.data.response.compute_total_weight();
  const double pseudo_row_count =
      1 / (1 + total_weight / kCategoricalCalibrator.smoothing_half_weight_rows);
  const double fraction =
      std::max(pseudo_row_count / total_weight, kCategoricalCalibrator.min_smoothing_fraction);
  const auto class_count = static_cast<double>(smoothing_.size());
  // The frequencies are Laplace's, so that a class without rows gets some mass.
  for (double& mass : smoothing_)
    mass = fraction * (mass * total_weight + 1) / (total_weight + class_count);
  const Index trees = context.layout.find_learner(&LearnerCapabilities::predicts_components);
  tree_variance_divisor_ = kCategoricalCalibrator.tree_variance_divisor /
                           std::clamp(context.stacker.get_weights(0)[trees], 0.01, 1.0);
  min_beta_shape_ = kCategoricalCalibrator.min_beta_shape;
}

void CategoricalCalibrator::add_probability_distribution(const RowPrediction& prediction,
                                                         const LearnerLayout& layout,
                                                         Index class_index, Mixture& out) const {
  const Mixture& trees = prediction.base.components.mixture;
  const double tree_mean = tree_probabilities_[class_index];
  double tree_variance = 0;
  for (Index c = 0; c < trees.size(); ++c)
    tree_variance += trees.weights[c] * square(trees[c][class_index] - tree_mean);
  const Index output = layout.get_output_count() == 1 ? 0 : class_index;
  const double probability = probabilities_[class_index];
  const double score_variance = score_variance_.predict(prediction, layout, output) +
                                prediction.base.added_score_variances[output];
  // A beta with concentration c has a variance of about p (1 - p) / c.
  const double inverse_concentration =
      (tree_variance + 1e-12) / (tree_variance_divisor_ * tree_mean * (1 - tree_mean)) +
      score_variance * probability * (1 - probability);
  const double success = std::max(probability, 1e-9);
  const double failure = std::max(1 - probability, 1e-9);
  const double concentration =
      std::max(std::clamp(1 / inverse_concentration, kCategoricalCalibrator.min_concentration,
                          kCategoricalCalibrator.max_concentration),
               min_beta_shape_ / std::min(success, failure));
  out.add_component(ComponentFamily::kBeta, {concentration * success, concentration * failure}, 1);
}

void CategoricalCalibrator::predict(Span<const RowPrediction> imputations,
                                    const CalibrationContext& context,
                                    const CalibrationRequest& request, Mixture& out) {
  const RowPrediction& prediction = imputations[0];
  const Mixture& trees = prediction.base.components.mixture;
  tree_probabilities_ = compute_class_probabilities(trees);
  scores_.resize(context.layout.get_output_count());
  for (Index output = 0; output < length(scores_); ++output)
    scores_[output] = prediction.stacked.get_extrapolated_score(output);
  compute_softmax_probabilities(context.likelihood, scores_.data(), probabilities_);
  const Index class_count = length(probabilities_);
  const double total = std::accumulate(smoothing_.begin(), smoothing_.end(), 1.0);
  for (Index k = 0; k < class_count; ++k)
    probabilities_[k] = (probabilities_[k] + smoothing_[k]) / total;
  if (request.target.is_mean)
    return add_probability_distribution(prediction, context.layout, request.target.class_index,
                                        out);

  // The components average to `probabilities_`, and differ as much as the simplex allows.
  double spread = kCategoricalCalibrator.max_component_spread;
  for (Index k = 0; k < class_count; ++k)
    spread = std::min(spread, probabilities_[k] / tree_probabilities_[k]);
  for (Index c = 0; c < trees.size(); ++c) {
    double* component =
        out.add_component(ComponentFamily::kCategorical, class_count, trees.weights[c]);
    for (Index k = 0; k < class_count; ++k) {
      component[k] =
          std::max(probabilities_[k] + spread * (trees[c][k] - tree_probabilities_[k]), 0.0);
    }
  }
}

}  // namespace metatrees
