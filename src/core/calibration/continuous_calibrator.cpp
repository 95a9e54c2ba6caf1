#include "calibration/continuous_calibrator.h"

#include <array>

#include "common/dense.h"
#include "common/quantile.h"
#include "distributions/discretisation.h"
#include "distributions/multivariate_student.h"
#include "distributions/student.h"

namespace metatrees {
namespace {

// Chosen empirically, unless stated.
struct ContinuousCalibratorHyperparameters {
  double typical_error_probability = 0.9;
  double max_correlation_residual = 2.5;  // In typical errors. Bounds one row's influence.
  // For several outcomes: the alternatives to no shrinkage and to multipliers of 1.
  std::array<double, 3> correlation_shrinkages{0.5, 0.8, 1};
  std::array<double, 3> inverse_df_multipliers{0.5, 0.2, 0.05};
  std::array<double, 3> scale_multipliers{0.97, 1.03, 1.06};
  Index max_joint_row_count = 500;  // Bounds the cost.
  double min_df = 2.2;              // Above 2, so that the variance stays finite.
  // Near a bound, the scale of the mean's distribution is at most this fraction of the distance.
  double max_scale_to_bound_ratio = 0.6;
};
constexpr ContinuousCalibratorHyperparameters kContinuousCalibrator;

// Moves the correlations of a scale matrix by the fraction `shrinkage` towards `correlations`.
void shrink_correlations(double* scale, Index dimension, const double* correlations,
                         double shrinkage) {
  for (Index d = 0; d < dimension; ++d) {
    for (Index e = 0; e < d; ++e) {
      const double target = correlations[d * dimension + e] *
                            std::sqrt(scale[d * (dimension + 1)]) *
                            std::sqrt(scale[e * (dimension + 1)]);
      scale[d * dimension + e] += shrinkage * (target - scale[d * dimension + e]);
      scale[e * dimension + d] = scale[d * dimension + e];
    }
  }
}

// Multiplies the inverse df of a Student component by `multiplier`, and keeps its marginal 80%
// intervals. To first order (Cornish-Fisher), a squared quantile is z^2 (1 + (z^2 + 1) / (2 df)).
void lighten_tails(double* component, Index dimension, double multiplier) {
  constexpr double kNormalQuantile = 1.2816;
  const double excess = (square(kNormalQuantile) + 1) / (2 * component[0]);
  const double factor = (1 + excess) / (1 + multiplier * excess);
  component[0] /= multiplier;
  double* scale = component + 1 + dimension;
  for (Index i = 0; i < dimension * dimension; ++i) scale[i] *= factor;
}

// Multiplies a univariate Student mixture by `slope`.
void apply_delta_method(double slope, Mixture& mixture) {
  for (Index c = 0; c < mixture.size(); ++c) {
    mixture[c][1] *= slope;
    mixture[c][2] *= square(slope);
  }
}

// Moves a univariate Student mixture so that, within the bounds of `support`, it has the given
// mean. Near a bound it narrows as a gamma would. Secant steps then undo the shift that truncation
// causes.
void recentre_within_bounds(double mean, const Support& support, Mixture& mixture) {
  constexpr int kMaxSteps = 8;
  constexpr double kMinSlope = 0.2;
  const TreeMoments moments = compute_tree_moments(mixture, {}, 0);
  const double distance = std::min(mean - support.lower, support.upper - mean);
  const double scale = std::sqrt(moments.between_variance + moments.within_variance);
  const double contraction =
      std::clamp(kContinuousCalibrator.max_scale_to_bound_ratio * distance / scale, 1e-6, 1.0);
  for (Index c = 0; c < mixture.size(); ++c) {
    mixture[c][1] = mean + contraction * (mixture[c][1] - moments.mean);
    mixture[c][2] *= square(contraction);
  }
  mixture.lower = support.lower;
  mixture.upper = support.upper;
  double previous_error = 0;
  double slope = 1;
  for (int step = 0; step < kMaxSteps && std::isfinite(distance); ++step) {
    const double error = mean - compute_mixture_mean(mixture);
    if (std::abs(error) < 1e-10 * distance) break;
    if (step > 0)
      slope = std::clamp(slope * (previous_error - error) / previous_error, kMinSlope, 1.0);
    for (Index c = 0; c < mixture.size(); ++c) mixture[c][1] += error / slope;
    previous_error = error;
  }
}

}  // namespace

std::unique_ptr<Calibrator> ContinuousCalibrator::clone() const {
  return std::make_unique<ContinuousCalibrator>(*this);
}

void ContinuousCalibrator::serialize_settings(Archive& archive) {
  archive.field("support", support_);
  archive.field("log_link", link_);
  archive.field("level_shifts", level_shifts_);
  link_support_ = apply_link(link_, support_);
}

void ContinuousCalibrator::configure(Archive& settings) { serialize_settings(settings); }

void ContinuousCalibrator::serialize(Archive& archive) {
  serialize_settings(archive);
  archive.field("variance_models", variance_models_);
  const Index outcome_count = get_outcome_count();
  archive.field("added_inverse_df", added_inverse_df_);
  archive.field("typical_errors", typical_errors_, outcome_count);
  archive.field("residual_correlations", residual_correlations_, outcome_count * outcome_count);
  archive.field("correlation_shrinkage", correlation_shrinkage_);
  archive.field("inverse_df_multiplier", inverse_df_multiplier_);
  archive.field("scale_multiplier", scale_multiplier_);
  archive.field("rounds_df", rounds_df_);
  archive.field("has_conditional_density", has_conditional_density_);
  if (has_conditional_density_) archive.field("conditional_density", conditional_density_);
  archive.field("has_smooth_density", has_smooth_density_);
  if (has_smooth_density_) archive.field("smooth_density", smooth_density_);
  archive.field("max_link_residual", max_link_residual_);
  archive.field("first_time_step", first_time_step_);
  archive.field("tail", tail_);
  archive.field("balance", balance_);
  archive.field("mean_surrogate", mean_surrogate_);
}

void ContinuousCalibrator::fit(const StackingData& stacking, const CalibrationContext& context,
                               Runtime& runtime) {
  const Index outcome_count = context.layout.get_output_count();
  level_shifts_.scale_times(stacking.data);
  const Array<double>& time_steps = stacking.data.keys.time_steps;
  for (Index i = 0; i < stacking.rows.size && !time_steps.empty(); ++i)
    first_time_step_ = std::min(first_time_step_, time_steps[stacking.rows[i].row]);
  variance_models_.resize(outcome_count);
  std::vector<std::vector<VarianceFeatures>> features(outcome_count);
  runtime.parallel_for(outcome_count, [&](Index outcome, int) {
    features[outcome] = variance_models_[outcome].fit(stacking, context.stacker, outcome);
  });
  // A variance from n rows has n - 1 degrees of freedom. The bound keeps that of a prediction
  // finite.
  added_inverse_df_ = 1 / std::max(stacking.data.response.compute_total_weight() - 1, 3.0);
  estimate_residual_correlations(stacking, features);
  if (stacking.rows.size == 0) return;
  if (outcome_count > 1) {
    runtime.parallel_for(1, [&](Index, int) { select_joint_shape(stacking, context); });
    // A covariance of D outcomes that is estimated from n rows makes the squared Mahalanobis
    // distances of new rows larger by (D + 2) / n, to first order.
    const auto row_count = static_cast<double>(features[0].size());
    scale_multiplier_ *= std::sqrt(1 + static_cast<double>(outcome_count + 2) / row_count);
    return;
  }
  fit_density(stacking, context, estimate_effective_sample_fraction(stacking, features[0], 0),
              runtime);
}

// The correlations are shrunk as though each outcome added one uncorrelated row.
void ContinuousCalibrator::estimate_residual_correlations(
    const StackingData& stacking, const std::vector<std::vector<VarianceFeatures>>& features) {
  const Index outcome_count = get_outcome_count();
  const Index row_count = length(features[0]);
  const double limit = kContinuousCalibrator.max_correlation_residual;
  std::vector<Doubles> residuals(outcome_count, Doubles(row_count));
  typical_errors_.assign(outcome_count, 1);
  for (Index outcome = 0; outcome < outcome_count && row_count > 0; ++outcome) {
    Doubles errors(row_count);
    for (Index i = 0; i < row_count; ++i) {
      residuals[outcome][i] = compute_standardised_residual(stacking, stacking.rows[i], outcome,
                                                            features[outcome][i].location);
      errors[i] = std::abs(residuals[outcome][i]);
    }
    typical_errors_[outcome] =
        select_quantile(errors, kContinuousCalibrator.typical_error_probability) + 1e-9;
    for (Index i = 0; i < row_count; ++i) {
      residuals[outcome][i] =
          std::sqrt(stacking.rows[i].weight) *
          std::clamp(residuals[outcome][i] / typical_errors_[outcome], -limit, limit);
    }
  }
  const auto multiply = [&](Index d, Index e) {
    return dot(residuals[d].data(), residuals[e].data(), row_count);
  };
  const double shrinkage =
      static_cast<double>(row_count) / static_cast<double>(row_count + outcome_count);
  residual_correlations_.assign(outcome_count * outcome_count, 1);
  for (Index d = 0; d < outcome_count; ++d) {
    for (Index e = 0; e < outcome_count; ++e) {
      if (d == e) continue;
      residual_correlations_[d * outcome_count + e] =
          shrinkage * multiply(d, e) / std::sqrt(multiply(d, d) * multiply(e, e) + 1e-300);
    }
  }
}

double ContinuousCalibrator::compute_joint_log_score(const StackingData& stacking,
                                                     const CalibrationContext& context) {
  MultivariateStudentMixture distribution;
  Mixture mixture;
  Doubles response(get_outcome_count());
  double score = 0;
  for (const OutOfFoldRow& row :
       stacking.get_first_rows(kContinuousCalibrator.max_joint_row_count)) {
    mixture.clear();
    predict(row.as_imputations(), context, {{}, row.dependence_id}, mixture);
    distribution.set_mixture(mixture);
    for (Index outcome = 0; outcome < length(response); ++outcome)
      response[outcome] = stacking.data.response.get_value(row.row, outcome);
    score += row.weight * distribution.log_density(response.data());
  }
  return score;
}

// A small leaf's correlations are noisy, but the true ones may vary with the features. Its few
// degrees of freedom give all outcomes one random scale, which widens a joint region far more than
// a marginal one. The out-of-fold joint density selects how much of each to keep, and then the
// scale.
void ContinuousCalibrator::select_joint_shape(const StackingData& stacking,
                                              const CalibrationContext& context) {
  double best_score = compute_joint_log_score(stacking, context);
  const auto select_value = [&](double& parameter, const auto& alternatives) {
    double best_value = parameter;
    for (const double alternative : alternatives) {
      parameter = alternative;
      const double score = compute_joint_log_score(stacking, context);
      if (!(score > best_score)) continue;
      best_score = score;
      best_value = alternative;
    }
    parameter = best_value;
  };
  select_value(correlation_shrinkage_, kContinuousCalibrator.correlation_shrinkages);
  select_value(inverse_df_multiplier_, kContinuousCalibrator.inverse_df_multipliers);
  select_value(scale_multiplier_, kContinuousCalibrator.scale_multipliers);
}

void ContinuousCalibrator::load_row(const RowPrediction& prediction, const LearnerLayout& layout,
                                    double unforeseen_offset) {
  row_offset_ = level_shifts_.get_offset(prediction.base.features.data()) - unforeseen_offset;
  row_features_.clear();
  for (Index outcome = 0; outcome < get_outcome_count(); ++outcome)
    row_features_.push_back(
        variance_models_[outcome].compute_features(prediction, layout, outcome));
}

void ContinuousCalibrator::use_observation_coefficients(double scale_multiplier,
                                                        bool is_final_fit) {
  coefficients_.clear();
  for (const VarianceModel& model : variance_models_) {
    const double error_ratio = is_final_fit ? model.final_error_ratio : 1;
    coefficients_.push_back(model.observation.multiply_scale(scale_multiplier * error_ratio));
  }
}

// Of the variance that an observation has beyond its mean's, a part is that of the random effects.
void ContinuousCalibrator::use_mean_coefficients() {
  for (Index outcome = 0; outcome < get_outcome_count(); ++outcome) {
    VarianceFeatures& row = row_features_[outcome];
    VarianceCoefficients& coefficients = coefficients_[outcome];
    const double observation_variance = square(coefficients.compute_total_scale(row));
    row.variance_ratio = 1;
    coefficients = variance_models_[outcome].mean;
    const double excess_variance =
        observation_variance - square(coefficients.compute_total_scale(row));
    coefficients.intercept += (1 - row.noise_fraction) * std::max(excess_variance, 0.0);
  }
}

// A component that marks a mode of the response is not an estimate of the mean, so it keeps its
// location. The result is on the scale of the link.
void ContinuousCalibrator::recentre_components(const TreeComponents& components,
                                               const Likelihood& likelihood, bool is_mean,
                                               Mixture& out) const {
  const Index dimension = get_outcome_count();
  out.append(components.mixture);
  for (Index d = 0; d < dimension; ++d) {
    const VarianceFeatures& row = row_features_[d];
    const ScoreScale scale = likelihood.get_score_scale(d);
    const double tree_mean =
        is_mean ? compute_tree_moments(components.mixture, {}, d).mean : row.trees.mean;
    const double centre = row.location + row.tree_weight * (tree_mean - row.trees.mean);
    for (Index c = 0; c < out.size(); ++c) {
      double& location = out[c][1 + d];
      if (components.is_mode[c] == 0)
        location = centre +
                   std::sqrt(row.variance_ratio) * coefficients_[d].spread * (location - tree_mean);
      location = scale.origin + row_offset_ + scale.unit * location;
    }
    for (Index e = 0; e < dimension; ++e) {
      const Index index = 1 + dimension + d * dimension + e;
      const double unit = scale.unit * likelihood.get_score_scale(e).unit;
      const double within_weight =
          std::sqrt(row.variance_ratio * coefficients_[d].within_weight *
                    row_features_[e].variance_ratio * coefficients_[e].within_weight);
      const double added_covariance =
          std::sqrt(coefficients_[d].compute_added_variance(row) *
                    coefficients_[e].compute_added_variance(row_features_[e])) *
          residual_correlations_[d * dimension + e];
      for (Index c = 0; c < out.size(); ++c)
        out[c][index] = unit * (within_weight * out[c][index] + added_covariance);
    }
  }
  for (Index c = 0; c < out.size(); ++c) {
    if (dimension > 1 && !is_mean) lighten_tails(out[c], dimension, inverse_df_multiplier_);
    double& df = out[c][0];
    df = std::max(1 / (1 / df + added_inverse_df_), std::min(df, kContinuousCalibrator.min_df));
    if (dimension > 1 && !is_mean) {
      shrink_correlations(out[c] + 1 + dimension, dimension, residual_correlations_.data(),
                          correlation_shrinkage_);
    }
  }
}

DensityQuery ContinuousCalibrator::make_density_query(const RowPrediction& prediction,
                                                      const Likelihood& likelihood) const {
  const VarianceFeatures& row = row_features_[0];
  const ScoreScale scale = likelihood.get_score_scale(0);
  DensityQuery query{};
  query.base = &prediction.base;
  query.location_scale.location = scale.origin + row_offset_ + scale.unit * row.location;
  query.location_scale.scale = scale.unit * coefficients_[0].compute_total_scale(row);
  // The out-of-fold responses say nothing of those across a level shift, or of earlier ones.
  const bool is_distant =
      !level_shifts_.times.empty() || prediction.base.time_step < first_time_step_;
  query.location_scale.extrapolation =
      is_distant ? kInfinity : row.extrapolation_term / typical_errors_[0];
  query.standardised_location = row.location;
  query.standardised_scale = variance_models_[0].observation.compute_total_scale(row);
  query.standardised_tree_mean = row.trees.mean;
  return query;
}

void ContinuousCalibrator::predict_base_distribution(const RowPrediction& prediction,
                                                     const Likelihood& likelihood, Mixture& out) {
  const auto location_scale = make_density_query(prediction, likelihood).location_scale;
  recentre_components(prediction.base.components, likelihood, /*is_mean=*/false, out);
  merger_.merge(out, location_scale.location, location_scale.scale);
  if (rounds_df_) round_df_to_closed_form(out);
  apply_bounds(link_support_, out);
}

void ContinuousCalibrator::predict(Span<const RowPrediction> imputations,
                                   const CalibrationContext& context,
                                   const CalibrationRequest& request, Mixture& out) {
  const RowPrediction& prediction = imputations[0];
  const BasePrediction& base = prediction.base;
  const bool is_mean = request.target.is_mean;
  load_row(prediction, context.layout, request.unforeseen_offset);
  use_observation_coefficients(scale_multiplier_, /*is_final_fit=*/request.dependence_id == kNone);
  if (!has_density()) {
    if (is_mean) use_mean_coefficients();
    recentre_components(is_mean ? base.mean_components : base.components, context.likelihood,
                        is_mean, out);
    if (get_outcome_count() == 1 && (is_mean || !support_.is_discrete())) {
      out.lower = support_.lower;
      out.upper = support_.upper;
    }
    return;
  }
  if (!is_mean || std::isnan(request.mean))
    predict_density(prediction, context, request.dependence_id, {kNone, kNone, 0}, out);
  if (!is_mean) return;

  // The distribution of the mean is centred on the mean of an observation's distribution.
  double mean = request.mean;
  if (std::isnan(mean)) {
    finalise(context, {}, 1, out);
    mean = compute_mixture_mean(out);
    out.clear();
  }
  use_mean_coefficients();
  recentre_components(base.mean_components, context.likelihood, /*is_mean=*/true, out);
  if (link_.is_active) apply_delta_method(mean + link_.shift, out);
  recentre_within_bounds(mean, support_, out);
}

void ContinuousCalibrator::finalise(const CalibrationContext& /*context*/, PredictionTarget target,
                                    int imputation_count, Mixture& mixture) {
  if (target.is_mean || get_outcome_count() > 1) return;
  if (imputation_count > 1 && has_density() && !link_.is_active && mixture.point_masses.empty()) {
    const TreeMoments moments = compute_tree_moments(mixture, {}, 0);
    merger_.merge(mixture, moments.mean,
                  std::sqrt(moments.between_variance + moments.within_variance));
    if (rounds_df_) round_df_to_closed_form(mixture);
  }
  // Fits of formats 1 and 2 have no limits, and leave the component for unseen values unbounded.
  if (!support_.limits.is_empty()) {
    mixture.lower = support_.lower;
    mixture.upper = support_.upper;
  }
  const Span<const double> points = support_.is_lattice
                                        ? extend_lattice(mixture, support_.points, lattice_points_)
                                        : Span<const double>(support_.points);
  if (points.size > 0) {
    scratch_.clear();
    discretise_to_support(mixture, points, support_.unseen_value_probability, scratch_);
    std::swap(mixture, scratch_);
  }
  balance_.apply(mixture);
  mixture.limits = support_.limits;
}

}  // namespace metatrees
