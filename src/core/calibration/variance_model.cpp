#include "calibration/variance_model.h"

#include <numeric>

#include "calibration/score_variance.h"
#include "calibration/variance_objective.h"
#include "common/quantile.h"

namespace metatrees {
namespace {

// Model variances count for less where the stacked score errs less than the learners that have one.
double estimate_out_of_distribution_weight(const StackingData& stacking, Index outcome) {
  const LearnerLayout& layout = stacking.layout;
  const Index offset = outcome * (layout.get_learner_count() + 1);
  double stacked_error = 0;
  double learner_error = 1e-300;
  for (const OutOfFoldRow& row : stacking.rows) {
    const auto compute_error = [&](double score) {
      const double location = score + row.stacked.extrapolation_terms[outcome];
      return std::abs(compute_standardised_residual(stacking, row, outcome, location));
    };
    stacked_error += compute_error(row.stacked.scores[outcome]);
    for (Index learner = 0; learner < layout.get_learner_count(); ++learner) {
      if (layout.capabilities[learner].predicts_variance)
        learner_error += compute_error(row.stacked.inputs[offset + learner]);
    }
  }
  return square(std::min(kVarianceOptions.error_ratio_margin * stacked_error / learner_error, 1.0));
}

// The final fit has seen every fold and averages more trees, which lowers its error. The stacker
// and this model were fitted to the out-of-fold rows, which lowers theirs.
double estimate_final_error_ratio(const StackingData& stacking, const Stacker& stacker,
                                  const VarianceCoefficients& coefficients,
                                  const std::vector<VarianceFeatures>& features, Index outcome) {
  double optimism_per_row = 0;
  double loo_to_cv_error_ratio = 1;
  for (Index learner = 0; learner < stacking.diagnostics.size; ++learner) {
    const LearnerDiagnostics& diagnostics = stacking.diagnostics[learner];
    optimism_per_row += stacker.get_weights(outcome)[learner] * diagnostics.optimism /
                        static_cast<double>(stacking.data.row_count);
    loo_to_cv_error_ratio = std::min(loo_to_cv_error_ratio, diagnostics.loo_to_cv_error_ratio);
  }
  double total_weight = 1e-9;
  double tree_weight_sum = 0;
  double squared_error = 1e-300;
  double excess_error = 0;
  for (Index i = 0; i < length(features); ++i) {
    const OutOfFoldRow& row = stacking.rows[i];
    const double residual =
        compute_standardised_residual(stacking, row, outcome, features[i].location);
    const double precision = 1 / square(coefficients.compute_total_scale(features[i]));
    const double tree_weight = features[i].tree_weight;
    total_weight += row.weight;
    tree_weight_sum += row.weight * tree_weight;
    squared_error +=
        row.weight * std::min(square(residual) * precision, kVarianceOptions.max_squared_residual);
    excess_error +=
        row.weight * precision * tree_weight *
        (tree_weight - coefficients.between_learner_weight * (1 - tree_weight)) *
        compute_excess_variance(features[i].trees, row.base.components, stacking.tree_count);
  }
  // The final prediction error of Akaike (1970).
  const double sample_fraction = estimate_effective_sample_fraction(stacking, features, outcome);
  const double parameter_count = std::min(
      kVarianceOptions.fitted_parameter_count / sample_fraction + optimism_per_row * total_weight,
      total_weight / 3);
  const double inflation = (total_weight + parameter_count) / (total_weight - parameter_count);
  // Trees gain twice from the other folds: they see more rows, and each fold grows other splits.
  const double tree_fraction =
      std::min(static_cast<double>(stacking.tree_count) / kVarianceOptions.min_tree_count, 1.0);
  const double exponent = (1 + tree_weight_sum / total_weight) * tree_fraction;
  const double remaining_error =
      std::max(1 - excess_error / squared_error, kVarianceOptions.min_remaining_error);
  return std::sqrt(inflation * remaining_error) * std::pow(loo_to_cv_error_ratio, exponent);
}

// The variance of a weighted mean of learners whose errors are independent and equally large, over
// the weighted variance between them. Learner k differs from that mean with a variance
// proportional to 1 - 2 w_k + sum w^2.
double derive_between_learner_weight(Span<const double> weights) {
  const double sum_of_squares =
      std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
  double mean_variance = 0;
  double between_variance = 1e-300;
  for (const double weight : weights) {
    const double deviation_variance = 1 - 2 * weight + sum_of_squares;
    mean_variance += weight * weight * deviation_variance;
    between_variance += weight * deviation_variance;
  }
  return mean_variance / between_variance;
}

// The error of the mean has terms for the trees, an intercept, the parametric learners, the
// learners with a variance of their own, and the disagreement between learners.
VarianceCoefficients derive_mean_coefficients(const StackingData& stacking, const Stacker& stacker,
                                              const VarianceCoefficients& observation,
                                              const std::vector<VarianceFeatures>& features,
                                              Index outcome) {
  const LearnerLayout& layout = stacking.layout;
  const Span<const double> weights = stacker.get_weights(outcome);
  const double tree_weight =
      weights[layout.find_learner(&LearnerCapabilities::predicts_components)];
  const double parametric_fraction = stacker.compute_parametric_fraction(layout, outcome);
  const double sampling_variance_ratio = get_sampling_variance_ratio(stacking);
  Doubles noise_variances;
  Doubles sampling_variances;
  for (const VarianceFeatures& row : features) {
    noise_variances.push_back(observation.intercept +
                              observation.within_weight * row.trees.within_variance +
                              observation.model_weight * row.model_variance);
    sampling_variances.push_back(sampling_variance_ratio * row.model_variance);
  }
  double total_weight = 0;
  for (const OutOfFoldRow& row : stacking.rows) total_weight += row.weight;
  const double variance_per_parameter = select_quantile(noise_variances, 0.5) / total_weight;
  const double parametric_variance =
      std::min(variance_per_parameter * static_cast<double>(stacking.data.feature_count),
               select_quantile(sampling_variances, 0.5));

  VarianceCoefficients mean;
  mean.spread = kVarianceOptions.mean_spread * tree_weight;
  mean.within_weight = kVarianceOptions.mean_within_weight * square(tree_weight);
  mean.intercept = 2 * variance_per_parameter + parametric_fraction * parametric_variance;
  mean.model_weight = sampling_variance_ratio * square(1 - parametric_fraction);
  mean.between_learner_weight = derive_between_learner_weight(weights);
  return mean;
}

}  // namespace

void VarianceCoefficients::serialize(Archive& archive) {
  archive.field("spread", spread);
  archive.field("within_weight", within_weight);
  archive.field("intercept", intercept);
  archive.field("model_weight", model_weight);
  archive.field("between_learner_weight", between_learner_weight);
}

void VarianceModel::serialize(Archive& archive) {
  archive.field("observation", observation);
  archive.field("mean", mean);
  archive.field("final_error_ratio", final_error_ratio);
  archive.field("max_training_model_variance", max_training_model_variance);
  archive.field("out_of_distribution_weight", out_of_distribution_weight);
}

VarianceFeatures VarianceModel::compute_features(const RowPrediction& prediction,
                                                 const LearnerLayout& layout, Index outcome) const {
  const StackedPrediction& stacked = prediction.stacked;
  const Index offset = outcome * (layout.get_learner_count() + 1);
  const double score = stacked.scores[outcome];
  VarianceFeatures row;
  row.extrapolation_term = stacked.extrapolation_terms[outcome];
  row.location = score + row.extrapolation_term;
  row.trees = stacked.tree_moments[outcome];
  row.tree_weight =
      stacked.weights[offset + layout.find_learner(&LearnerCapabilities::predicts_components)];
  for (Index index = offset; index < offset + layout.get_learner_count(); ++index)
    row.between_learner_variance += stacked.weights[index] * square(stacked.inputs[index] - score);

  // In a gap of the training data, the row's distance from the null score is uncertain too. Beyond
  // their range it is not, since the score at the boundary is known.
  const double clipped_variance = layout.compute_model_variance(prediction.base);
  const double outside_variance = prediction.base.extrapolation_variance;
  const double gap_excess = std::clamp(clipped_variance - max_training_model_variance, 0.0, 1.0);
  const double outside_excess =
      std::clamp(outside_variance - max_training_model_variance, 0.0, 1.0);
  const double null_distance = score - prediction.base.null_scores[outcome];
  row.model_variance =
      std::max(clipped_variance, std::min(outside_variance, max_training_model_variance));
  row.out_of_distribution_variance =
      out_of_distribution_weight *
      (std::max(gap_excess, outside_excess) + gap_excess * square(null_distance));
  if (!prediction.base.variance_ratios.empty()) {
    row.variance_ratio = prediction.base.variance_ratios[outcome];
    row.noise_fraction = prediction.base.noise_fractions[outcome];
  }
  return row;
}

std::vector<VarianceFeatures> VarianceModel::fit(const StackingData& stacking,
                                                 const Stacker& stacker, Index outcome) {
  if (stacking.rows.size == 0) {
    // The variances of a normal sample's predictive t distribution and of its mean.
    const double row_count = std::max(stacking.data.response.compute_total_weight(), 2.0);
    observation.intercept = (row_count + 1) / (row_count - 1);
    mean.intercept = 1 / (row_count - 1);
    return {};
  }
  Doubles model_variances{0};
  for (const OutOfFoldRow& row : stacking.rows) {
    model_variances.push_back(std::max<double>(stacking.layout.compute_model_variance(row.base),
                                               row.base.extrapolation_variance));
  }
  max_training_model_variance =
      select_quantile(model_variances, kVarianceOptions.training_variance_probability);
  out_of_distribution_weight = estimate_out_of_distribution_weight(stacking, outcome);

  std::vector<VarianceFeatures> features;
  for (const OutOfFoldRow& row : stacking.get_first_rows(kVarianceOptions.max_row_count))
    features.push_back(compute_features(row, stacking.layout, outcome));
  observation = VarianceObjective(stacking, features, outcome).minimise();
  mean = derive_mean_coefficients(stacking, stacker, observation, features, outcome);
  final_error_ratio = estimate_final_error_ratio(stacking, stacker, observation, features, outcome);
  return features;
}

void VarianceModel::refit_observation(const StackingData& stacking, Index outcome) {
  std::vector<VarianceFeatures> features;
  for (const OutOfFoldRow& row : stacking.get_first_rows(kVarianceOptions.max_row_count))
    features.push_back(compute_features(row, stacking.layout, outcome));
  observation = VarianceObjective(stacking, features, outcome).minimise();
}

double compute_standardised_residual(const StackingData& stacking, const OutOfFoldRow& row,
                                     Index outcome, double location) {
  const ScoreScale scale = stacking.likelihood.get_score_scale(outcome);
  return (stacking.data.response.get_value(row.row, outcome) - scale.origin) / scale.unit -
         location;
}

// Rows may be dependent both within a cluster and within a block of time. The stronger counts.
double estimate_effective_sample_fraction(const StackingData& stacking,
                                          const std::vector<VarianceFeatures>& features,
                                          Index outcome) {
  Doubles dependence_sums(stacking.data.row_count);
  Doubles cluster_sums(stacking.data.row_count);
  double independent_variance = 0;
  for (Index i = 0; i < length(features); ++i) {
    const OutOfFoldRow& row = stacking.rows[i];
    const double signed_weight = std::copysign(
        row.weight, compute_standardised_residual(stacking, row, outcome, features[i].location));
    dependence_sums[row.dependence_id] += signed_weight;
    cluster_sums[stacking.data.cluster_ids[row.row]] += signed_weight;
    independent_variance += square(row.weight);
  }
  const auto sum_squares = [](const Doubles& sums) {
    return std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0);
  };
  const double variance = std::max(sum_squares(dependence_sums), sum_squares(cluster_sums));
  return variance > independent_variance ? independent_variance / variance : 1;
}

}  // namespace metatrees
