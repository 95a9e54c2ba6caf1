#include "explain/effect_estimator.h"

namespace metatrees {
namespace {

// The change-point search, all chosen empirically.
constexpr int kMaxChangePoints = 6;
constexpr double kMinSegmentWeight = 8;  // On each side of a change point.
constexpr Index kMaxCandidateLocations = 2000;
constexpr double kScoreThresholdOffset = 8;  // The threshold is this plus log(total weight).
// The local noise variance uses kMinWindowRadius + rows / kRowsPerWindowRadius rows on each side.
constexpr Index kMinWindowRadius = 10;
constexpr Index kRowsPerWindowRadius = 20;
// A numerical safeguard for a step function that is collinear with the design.
constexpr double kMinRelativeStepVariance = 1e-6;

// The standard errors, all chosen empirically.
constexpr double kMinResidualDf = 0.25;  // With fewer, the standard error is infinite.
// Up to this leverage a cluster's residual is inflated as in HC2 (MacKinnon and White, 1985). The
// pooled noise variance accounts for any leverage above it.
constexpr double kMaxCorrectedLeverage = 0.5;
// The effective sample size is between one per cluster and one per row.
constexpr double kEffectiveRowsPerCluster = 2;
// Beyond the outer knots, an ICE curve is extrapolated by at most this fraction of a knot interval.
constexpr double kMaxKnotExtrapolation = 0.5;

// One weight per knot: an indicator for a level, or linear interpolation for a numeric value.
Doubles compute_interpolation_weights(const Treatment& treatment, double value) {
  const Span<const double>& knots = treatment.knots;
  Doubles weights(knots.size);
  if (treatment.level_count > 0 || knots.size == 1) {
    for (Index k = 0; k < knots.size; ++k) weights[k] = knots[k] == value ? 1 : 0;
    return weights;
  }
  const Index upper = std::upper_bound(knots.begin() + 1, knots.end() - 1, value) - knots.begin();
  const double fraction = (value - knots[upper - 1]) / (knots[upper] - knots[upper - 1]);
  weights[upper] = std::clamp(fraction, -kMaxKnotExtrapolation, 1 + kMaxKnotExtrapolation);
  weights[upper - 1] = 1 - weights[upper];
  return weights;
}

}  // namespace

EffectEstimator::EffectEstimator(const EffectData& data, const std::vector<int>& rows,
                                 const Runtime& runtime)
    : data_(data) {
  for (const int row : rows) {
    const TreatmentValues values = get_treatment_values(row);
    if (std::isnan(values[0] + values[1])) continue;
    rows_.push_back(row);
    weights_.push_back(data.covariates.weights[row]);
  }
  if (rows_.empty()) return;
  total_weight_ = sum_values(weights_);
  fit_ice_centring();
  design_.emplace(data, rows_, weights_, compute_effective_sample_size());
  for (const int row : rows_) controls_.push_back(design_->compute_controls(data.covariates, row));
  compute_regression_targets();
  fit_regression();
  for (Index treatment = 0; treatment < length(data.treatments); ++treatment) {
    if (!design_->get_basis(treatment).is_numeric()) continue;
    for (int k = 0; k < kMaxChangePoints; ++k) {
      const std::optional<double> location = find_change_point(treatment);
      if (!location) break;
      design_->get_basis(treatment).add_change_point(*location);
      runtime.check_cancelled();
      fit_regression();
    }
  }
  compute_cluster_leverages();
}

TreatmentValues EffectEstimator::get_treatment_values(Index row) const {
  TreatmentValues values{};
  for (Index t = 0; t < length(data_.treatments); ++t) values[t] = data_.treatments[t].values[row];
  return values;
}

// One interpolation weight per column of Covariates::knot_predictions.
Doubles EffectEstimator::compute_knot_weights(TreatmentValues values) const {
  Doubles first_weights = compute_interpolation_weights(data_.treatments[0], values[0]);
  if (data_.treatments.size() == 1) return first_weights;
  Doubles product_weights;
  for (const double second_weight : compute_interpolation_weights(data_.treatments[1], values[1])) {
    for (const double weight : first_weights) product_weights.push_back(weight * second_weight);
  }
  return product_weights;
}

// The fitted model's individual conditional expectation (ICE) curve for `row` at the knots, minus
// the row's level and the mean curve. Only this interaction is taken from the fitted model, which
// was trained on these rows; the level and the mean curve come from out-of-fold residuals.
Doubles EffectEstimator::compute_centred_ice_curve(const Covariates& covariates, Index row) const {
  Doubles curve(mean_ice_curve_.size());
  for (Index k = 0; k < length(curve); ++k) curve[k] = covariates.knot_predictions(row, k);
  const double level = dot_vectors(curve, knot_frequencies_);
  for (Index k = 0; k < length(curve); ++k) curve[k] = curve[k] - level - mean_ice_curve_[k];
  return curve;
}

// A training row's centred ICE curve at its observed treatments.
double EffectEstimator::compute_heterogeneity_offset(Index row) const {
  return dot_vectors(compute_knot_weights(get_treatment_values(row)),
                     compute_centred_ice_curve(data_.covariates, row));
}

// Sets `knot_frequencies_` and `mean_ice_curve_`.
void EffectEstimator::fit_ice_centring() {
  const Covariates& covariates = data_.covariates;
  const Index knot_count = covariates.knot_predictions.cols;
  knot_frequencies_.resize(knot_count);
  for (const int row : rows_) {
    const Doubles knot_weights = compute_knot_weights(get_treatment_values(row));
    add_scaled_vector(knot_frequencies_, knot_weights.data(), covariates.weights[row]);
  }
  const double total_knot_weight = sum_values(knot_frequencies_);
  if (total_knot_weight > 0) {
    for (double& frequency : knot_frequencies_) frequency /= total_knot_weight;
  }
  mean_ice_curve_.resize(knot_count);  // While it is 0, centring removes only each row's level.
  Doubles mean_curve(knot_count);
  for (const int row : rows_) {
    const Doubles curve = compute_centred_ice_curve(covariates, row);
    add_scaled_vector(mean_curve, curve.data(), covariates.weights[row] / total_weight_);
  }
  mean_ice_curve_ = std::move(mean_curve);
}

double EffectEstimator::compute_effective_sample_size() const {
  if (!has_clusters()) return total_weight_;
  std::vector<bool> is_present(data_.y.size);
  for (const int row : rows_) is_present[get_cluster_index(row)] = true;
  const auto cluster_count =
      static_cast<double>(std::count(is_present.begin(), is_present.end(), true));
  return std::min(total_weight_, kEffectiveRowsPerCluster * cluster_count);
}

// The targets are centred and scaled to [-1, 1], so that their squares cannot overflow.
void EffectEstimator::compute_regression_targets() {
  for (Index i = 0; i < length(rows_); ++i) {
    const int row = rows_[i];
    const double target =
        data_.y[row] - data_.covariates.outcome_prediction[row] - compute_heterogeneity_offset(row);
    targets_.push_back(target);
    target_standardiser_.mean += target * (weights_[i] / total_weight_);
  }
  double max_deviation = 0;
  for (const double target : targets_) {
    max_deviation = std::max(max_deviation, std::abs(target - target_standardiser_.mean));
  }
  if (max_deviation > 0) target_standardiser_.scale = max_deviation;
  for (double& target : targets_) target = target_standardiser_.standardise_value(target);
}

void EffectEstimator::fit_regression() {
  std::vector<PriorBlock> blocks;
  design_matrix_.clear();
  for (Index i = 0; i < length(rows_); ++i) {
    design_->append_row(get_treatment_values(rows_[i]), controls_[i], design_matrix_,
                        i == 0 ? &blocks : nullptr);
  }
  regression_.emplace(design_matrix_, targets_, weights_, blocks);
  const Doubles& coefficients = regression_->get_coefficients();
  residuals_ = targets_;
  for (Index i = 0; i < length(rows_); ++i) {
    residuals_[i] -= dot(get_design_row(i), coefficients.data(), length(coefficients));
  }
}

// A spline smooths over a discontinuity. This returns the value of a numeric treatment at which the
// score test for adding a step function is largest, if it exceeds a threshold that allows for the
// number of locations. The test uses the larger of the pooled and the local noise variance.
std::optional<double> EffectEstimator::find_change_point(Index treatment) const {
  const Index row_count = length(rows_);
  const auto get_value = [&](int i) { return data_.treatments[treatment].values[rows_[i]]; };
  std::vector<int> order = make_index_sequence(row_count);
  std::stable_sort(order.begin(), order.end(),
                   [&](int left, int right) { return get_value(left) < get_value(right); });
  Doubles cumulative_weights{0};
  Doubles cumulative_squares{0};
  for (const int i : order) {
    cumulative_weights.push_back(cumulative_weights.back() + weights_[i]);
    cumulative_squares.push_back(cumulative_squares.back() + weights_[i] * square(residuals_[i]));
  }
  const double total_weight = cumulative_weights.back();
  const Index window_radius = kMinWindowRadius + row_count / kRowsPerWindowRadius;
  const Index stride = 1 + row_count / kMaxCandidateLocations;

  // Weighted sums over the first k rows of `order`, which are left of the candidate location.
  Doubles left_design_sums(get_column_count());
  double left_residual_sum = 0;
  double best_score = kScoreThresholdOffset + std::log(total_weight);
  std::optional<double> best_location;
  Index next_candidate = 0;
  for (Index k = 1; k < row_count; ++k) {
    const int i = order[k - 1];
    add_scaled_vector(left_design_sums, get_design_row(i), weights_[i]);
    left_residual_sum += weights_[i] * residuals_[i];
    const double left_weight = cumulative_weights[k];
    if (k < next_candidate || get_value(i) == get_value(order[k])) continue;
    if (std::min(left_weight, total_weight - left_weight) < kMinSegmentWeight) continue;
    next_candidate = k + stride;

    const Index begin = std::max<Index>(0, k - window_radius);
    const Index end = std::min(row_count, k + window_radius);
    const double local_variance = (cumulative_squares[end] - cumulative_squares[begin]) /
                                  (cumulative_weights[end] - cumulative_weights[begin]);
    const double noise_variance = std::max(regression_->get_noise_variance(), local_variance);
    // The sum of squares of the step function that the current design does not explain.
    const double step_variance =
        std::max(left_weight - regression_->compute_leverage(left_design_sums),
                 kMinRelativeStepVariance * left_weight);
    const double score = square(left_residual_sum) / (noise_variance * step_variance);
    if (score > best_score) {
      best_score = score;
      best_location = get_value(i) / 2 + get_value(order[k]) / 2;
    }
  }
  return best_location;
}

// A cluster's leverage is taken along its mean design row, the direction of its shared error.
void EffectEstimator::compute_cluster_leverages() {
  std::vector<std::vector<int>> clusters(data_.y.size);
  for (int i = 0; i < length(rows_); ++i) clusters[get_cluster_index(rows_[i])].push_back(i);
  for (const std::vector<int>& cluster : clusters) {
    Doubles design_sums(get_column_count());
    double cluster_weight = 0;
    for (const int i : cluster) {
      const double weight = has_replicated_rows() ? 1 : weights_[i];
      add_scaled_vector(design_sums, get_design_row(i), weight);
      cluster_weight += weight;
    }
    cluster_leverages_.push_back(
        cluster.empty() ? 0 : regression_->compute_leverage(design_sums) / cluster_weight);
  }
}

Doubles EffectEstimator::compute_treatment_terms() const {
  Doubles terms(data_.y.size);
  if (!design_) return terms;
  const Doubles zero_controls(controls_[0].size());
  Doubles design_row;
  double mean_term = 0;
  for (const int row : rows_) {
    design_row.clear();
    design_->append_row(get_treatment_values(row), zero_controls, design_row);
    terms[row] =
        target_standardiser_.scale * dot_vectors(design_row, regression_->get_coefficients()) +
        compute_heterogeneity_offset(row);
    mean_term += terms[row] * (data_.covariates.weights[row] / total_weight_);
  }
  for (const int row : rows_) terms[row] -= mean_term;
  return terms;
}

// Returns the standard error and degrees of freedom of `contrast` times the coefficients, and
// leaves the value unset. The variance is a cluster-robust sandwich estimate plus the variance of
// the shrinkage bias. sampling_influence[j] is the influence, per unit weight, of including
// population.rows[j] in the average.
EffectEstimate EffectEstimator::estimate_uncertainty(const Doubles& contrast,
                                                     const TargetPopulation& population,
                                                     const Doubles& sampling_influence) const {
  EffectEstimate estimate;
  if (regression_->get_residual_df() < kMinResidualDf) {
    estimate.standard_error = kInfinity;
    estimate.degrees_of_freedom = 1;
    return estimate;
  }
  const Doubles solved_contrast = regression_->solve_precision(contrast);
  const bool is_replicated = has_replicated_rows();
  const Span<const double>& row_weights = data_.covariates.weights;
  std::vector<ClusterInfluence> clusters(data_.y.size);
  double max_balancing_weight = 0;
  for (Index i = 0; i < length(rows_); ++i) {
    const double balancing_weight =
        dot(get_design_row(i), solved_contrast.data(), length(solved_contrast));
    const double weight = is_replicated ? 1 : weights_[i];
    ClusterInfluence& cluster = clusters[get_cluster_index(rows_[i])];
    cluster.weighted_residual += weight * balancing_weight * residuals_[i];
    cluster.squared_balancing_weight += square(weight * balancing_weight);
    max_balancing_weight = std::max(max_balancing_weight, std::abs(balancing_weight));
  }
  // Sampling a training row is correlated with its residual; sampling a new row is not.
  double variance = 0;
  for (Index j = 0; j < length(population.rows); ++j) {
    const int row = population.rows[j];
    if (population.covariates == &data_.covariates) {
      const double weight = is_replicated ? 1 : row_weights[row];
      clusters[get_cluster_index(row)].sampling_influence += sampling_influence[j] * weight;
    } else {
      variance += square(sampling_influence[j]);
    }
  }

  double squared_variance_sum = 0;
  double weight_second_moment = 0;
  double weight_fourth_moment = 0;
  const double noise_variance = regression_->get_noise_variance();
  for (Index k = 0; k < length(clusters); ++k) {
    const ClusterInfluence& cluster = clusters[k];
    const double replicate_count = is_replicated ? row_weights[k] : 1;
    const double residual_fraction = 1 - std::min(cluster_leverages_[k], kMaxCorrectedLeverage);
    const double excess_leverage = std::max(cluster_leverages_[k] - kMaxCorrectedLeverage, 0.0);
    const double influence =
        cluster.weighted_residual / std::sqrt(residual_fraction) + cluster.sampling_influence;
    const double pooled_variance =
        excess_leverage / residual_fraction * noise_variance * cluster.squared_balancing_weight;
    const double cluster_variance = square(influence) + pooled_variance;
    variance += replicate_count * cluster_variance;
    squared_variance_sum += replicate_count * square(cluster_variance);
    weight_second_moment += replicate_count * cluster.squared_balancing_weight;
    weight_fourth_moment += replicate_count * square(cluster.squared_balancing_weight);
  }

  // Selecting terms both shrinks the residuals and adds variance, so its df count twice.
  const double selection_inflation = 1 + 2 * design_->get_selection_df() / total_weight_;
  // With rare events every residual may be small, so half an event is added at the largest weight.
  const double rare_event_variance =
      square(data_.event_size / target_standardiser_.scale * max_balancing_weight) / 2;
  const double total_variance = variance * selection_inflation +
                                regression_->compute_bias_variance(solved_contrast) +
                                rare_event_variance;
  estimate.standard_error = target_standardiser_.scale * std::sqrt(total_variance);

  // Satterthwaite's (1946) approximation, from the balancing weights alone and from the observed
  // cluster variances. The second is smaller if the residuals have a kurtosis above the normal's 3.
  const double design_df = square(weight_second_moment) / weight_fourth_moment - 1;
  const double empirical_df = 3 * square(variance) / squared_variance_sum;
  const double df = std::min({design_df, regression_->get_residual_df(), empirical_df});
  estimate.degrees_of_freedom = df > 1 ? df : 1;  // Also replaces NaN.
  return estimate;
}

std::vector<EffectEstimate> EffectEstimator::estimate_effects(
    const TargetPopulation& population, const std::vector<TreatmentValues>& to,
    const std::vector<TreatmentValues>& from, const Runtime& runtime) const {
  std::vector<EffectEstimate> estimates(to.size());
  if (!design_ || population.rows.empty()) return estimates;
  const Covariates& covariates = *population.covariates;
  const Index row_count = length(population.rows);
  double population_weight = 0;
  for (const int row : population.rows) population_weight += covariates.weights[row];
  std::vector<Doubles> controls;
  std::vector<Doubles> ice_curves;
  Doubles mean_controls(controls_[0].size());
  for (const int row : population.rows) {
    controls.push_back(design_->compute_controls(covariates, row));
    ice_curves.push_back(compute_centred_ice_curve(covariates, row));
    add_scaled_vector(mean_controls, controls.back().data(),
                      covariates.weights[row] / population_weight);
  }
  // sqrt(n (n - 1)), so that the squared influences sum to the variance of a mean.
  const double influence_divisor =
      std::sqrt(population_weight * std::max(population_weight - 1, 1.0));
  const Doubles& coefficients = regression_->get_coefficients();
  const bool is_difference = !from.empty();

  for (Index k = 0; k < length(to); ++k) {
    runtime.check_cancelled();
    if (!design_->is_estimable(to[k])) continue;
    if (is_difference && !design_->is_estimable(from[k])) continue;
    // The design is affine in the controls, so its population mean is its row at their mean.
    Doubles contrast;
    design_->append_row(to[k], mean_controls, contrast);
    Doubles slopes = design_->compute_control_slopes(to[k], coefficients);
    Doubles knot_weights = compute_knot_weights(to[k]);
    if (is_difference) {
      Doubles reference_row;
      design_->append_row(from[k], mean_controls, reference_row);
      add_scaled_vector(contrast, reference_row.data(), -1);
      add_scaled_vector(slopes, design_->compute_control_slopes(from[k], coefficients).data(), -1);
      add_scaled_vector(knot_weights, compute_knot_weights(from[k]).data(), -1);
    }

    // The plug-in part of the estimate, which the regression corrects.
    Doubles plug_in_values(row_count);
    double plug_in_mean = 0;
    for (Index j = 0; j < row_count; ++j) {
      const int row = population.rows[j];
      const double outcome_prediction = is_difference ? 0 : covariates.outcome_prediction[row];
      plug_in_values[j] = dot_vectors(knot_weights, ice_curves[j]) + outcome_prediction;
      plug_in_mean += plug_in_values[j] * (covariates.weights[row] / population_weight);
    }
    const double mean_control_term = dot_vectors(slopes, mean_controls);
    Doubles sampling_influence(row_count);
    for (Index j = 0; j < row_count; ++j) {
      const double deviation = (plug_in_values[j] - plug_in_mean) / target_standardiser_.scale +
                               dot_vectors(slopes, controls[j]) - mean_control_term;
      sampling_influence[j] = deviation / influence_divisor;
    }
    estimates[k] = estimate_uncertainty(contrast, population, sampling_influence);
    estimates[k].value = plug_in_mean +
                         target_standardiser_.scale * dot_vectors(contrast, coefficients) +
                         (is_difference ? 0 : target_standardiser_.mean);
  }
  return estimates;
}

}  // namespace metatrees
