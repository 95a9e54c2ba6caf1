#include "dependence/forest_dependence.h"

#include "common/dense.h"

namespace metatrees {
namespace {

// The base learners disagree about a forecast mostly in its trend, which rows share. This is the
// variance that the fit's error needs, so that with the `components` it makes up `mean_fraction` of
// an observation's variance.
double compute_trend_variance(const VarianceComponents& components, double mean_fraction) {
  constexpr double kMaxFraction = 0.9;  // Leaves some noise.
  const double fraction = std::min(kMaxFraction, mean_fraction);
  return (fraction - sum_variances(components)) / (1 - fraction);
}

}  // namespace

void ForestDependence::ErrorModel::serialize(Archive& archive) {
  archive.field("components", components);
  archive.field("fit_error", fit_error);
}

void ForestDependence::Intercepts::serialize(Archive& archive) {
  archive.field("variance_ratio", variance_ratio);
  archive.field("observation_counts", observation_counts);
}

void ForestDependence::serialize(Archive& archive) {
  archive.field("models", models_);
  archive.field("intercepts", intercepts_);
}

void ForestDependence::fit(const FitErrorData& data, const HeldOutResiduals& population,
                           const HeldOutResiduals& conditional, Runtime& runtime) {
  const auto estimate = [&](const HeldOutResiduals& residuals) {
    if (residuals.values.cols == 0) return VarianceComponents();
    return estimate_components(residuals.values, data.keys, residuals.origins, runtime);
  };
  models_.resize(conditional.values.cols > 0 ? 2 : 1);
  models_[0].components = estimate(population);
  // A forecast's residuals show the uncertainty about a seen group's level. Those of random folds
  // do not, because the other rows of the group were used to predict them.
  if (models_.size() == 2 && !data.keys.time_steps.empty()) {
    models_[1].components = estimate(conditional);
  } else if (models_.size() == 2) {
    fit_intercepts(data);
  }
  for (Index index = 0; index < length(models_); ++index) {
    const auto& [residuals, origins] = index == 0 ? population : conditional;
    TrainingNoise noise{models_[index].components, Doubles(data.features.x.rows, kNaN), origins};
    if (residuals.cols > 0) noise.residuals = standardise_residuals(residuals.data, residuals.rows);
    models_[index].fit_error.fit(data, noise, runtime);
  }
}

void ForestDependence::fit_intercepts(const FitErrorData& data) {
  double within_variance = 1;
  intercepts_.resize(data.keys.get_factor_count());
  for (const VarianceComponent& component : models_[0].components) {
    if (component.grouping < 0) continue;
    intercepts_[component.grouping].variance_ratio = component.variance;
    within_variance -= component.variance;
  }
  for (Index factor = 0; factor < length(intercepts_); ++factor) {
    intercepts_[factor].variance_ratio /= within_variance;
    Doubles& counts = intercepts_[factor].observation_counts;
    for (Index row = 0; row < data.keys.row_count; ++row) {
      const int group = data.keys.get_group(row, factor);
      if (group == RowKeys::kUnseen) continue;
      if (group >= length(counts)) counts.resize(group + 1);
      counts[group] += data.observation_counts[row];
    }
  }
}

// An intercept with the variance ratio tau and n observations has the posterior variance
// tau / (1 + n tau). It also absorbs the error of the overall mean, but for 1 / (1 + n tau) of its
// variance.
void ForestDependence::add_intercept_errors(const RowKeys& keys, Index row, bool is_mean,
                                            SharedError& error) const {
  double total_variance = 1;
  double min_prior_weight = 1;
  for (int factor = 0; factor < length(intercepts_); ++factor) {
    const auto& [ratio, counts] = intercepts_[factor];
    const int group = keys.get_group(row, factor);
    const bool is_seen = group != RowKeys::kUnseen && group < length(counts);
    const double prior_weight = is_seen ? 1 / (1 + counts[group] * ratio) : 1;
    min_prior_weight = std::min(min_prior_weight, prior_weight);
    total_variance += ratio * prior_weight;
    if (ratio > 0 && (is_seen || !is_mean))
      try_add_effect({factor, kInfinity, ratio * prior_weight}, keys, row, error.effects);
  }
  error.loadings[0] *= std::sqrt(min_prior_weight);
  const double total_sd = std::sqrt(total_variance);
  for (double& loading : error.loadings) loading /= total_sd;
  for (RowEffect& effect : error.effects) effect.sd /= total_sd;
}

void ForestDependence::compute_shared_error(const FeatureMatrix& features, const RowKeys& keys,
                                            Index row, const PredictedRow& predicted,
                                            SharedError& error) const {
  const bool is_seen = keys.has_seen_group(row);
  const bool is_forecast = !keys.time_steps.empty() && keys.time_steps[row] > 0;
  const ErrorModel& model = is_seen ? models_.back() : models_.front();
  error.loadings.resize(FitError::kFactorCount);
  model.fit_error.compute_loadings(features, row, error.loadings.data());
  error.effects.clear();
  if (is_seen) add_intercept_errors(keys, row, predicted.is_mean, error);
  for (const VarianceComponent& component : model.components) {
    if (!predicted.is_mean || (is_forecast && component.width > 1))
      try_add_effect(component, keys, row, error.effects);
  }
  double squared_scale = predicted.precision;
  if (is_forecast) {
    const double min_variance = compute_trend_variance(model.components, predicted.mean_fraction);
    squared_scale = std::max(squared_scale, min_variance / dot(error.loadings, error.loadings));
  }
  for (double& loading : error.loadings) loading *= std::sqrt(squared_scale);
}

}  // namespace metatrees
