#include "calibration/variance_objective.h"

#include <array>
#include <numeric>
#include <utility>

#include "common/optimise.h"
#include "common/quantile.h"

namespace metatrees {
namespace {

enum VarianceParameter {
  kLogSpread,
  kLogWithinWeight,
  kLogIntercept,
  kLogModelWeight,
  kLogBetweenLearnerWeight,
  kVarianceParameterCount
};

// The two t distributions, and their densities at 0.
constexpr double kHeavyTailDf = 7;
constexpr double kHeavyTailPeak = 0.385;
constexpr double kLightTailDf = 31;
constexpr double kLightTailPeak = 0.3957;

}  // namespace

VarianceObjective::VarianceObjective(const StackingData& stacking,
                                     const std::vector<VarianceFeatures>& features, Index outcome) {
  const auto sample_size = static_cast<double>(kVarianceOptions.components_per_row);
  Doubles cumulative_weights;
  Doubles errors;
  for (Index i = 0; i < length(features); ++i) {
    const OutOfFoldRow& row = stacking.rows[i];
    const Mixture& mixture = row.base.components.mixture;
    const Index dimension = mixture.get_dimension();
    const double response = compute_standardised_residual(stacking, row, outcome, 0);
    rows_.push_back(
        {row.weight, features[i].model_variance, features[i].between_learner_variance, 0});
    const double row_scale = std::sqrt(features[i].variance_ratio);
    errors.push_back(std::abs(response - features[i].location) / row_scale);
    cumulative_weights.resize(mixture.size());
    std::partial_sum(mixture.weights.begin(), mixture.weights.end(), cumulative_weights.begin());
    Index previous = kNone;
    for (Index k = 0; k < kVarianceOptions.components_per_row; ++k) {
      const Index c =
          Random::find_category(cumulative_weights, (static_cast<double>(k) + 0.5) / sample_size);
      if (std::exchange(previous, c) == c) {
        ++components_.back().multiplicity;
        continue;
      }
      ++rows_.back().component_count;
      const double location = mixture[c][1 + outcome];
      const bool is_mode = row.base.components.is_mode[c] != 0;
      Component& component = components_.emplace_back();
      component.residual = (response - (is_mode ? location : features[i].location)) / row_scale;
      component.deviation = is_mode ? 0 : location - features[i].trees.mean;
      component.squared_scale = mixture[c][1 + dimension + outcome * (dimension + 1)];
      component.multiplicity = 1;
      component.has_heavy_tails = mixture[c][0] < 2 * kHeavyTailDf;
    }
  }
  // Keeps the likelihood bounded where most residuals are 0.
  min_intercept_ = square(1e-3 * select_quantile(errors, 0.9)) + 1e-14;
  prior_mean_.resize(kVarianceParameterCount);
  prior_mean_[kLogSpread] = kVarianceOptions.log_spread_mean;
  prior_mean_[kLogWithinWeight] = kVarianceOptions.log_within_weight_mean;
  prior_mean_[kLogIntercept] = std::log(square(select_quantile(errors, 0.5)) / 3 + min_intercept_);
  prior_mean_[kLogModelWeight] = kVarianceOptions.log_model_weight_mean;
  prior_mean_[kLogBetweenLearnerWeight] = kVarianceOptions.log_between_learner_weight_mean;
}

VarianceCoefficients VarianceObjective::to_coefficients(const Doubles& parameters) const {
  VarianceCoefficients coefficients;
  coefficients.spread = std::exp(parameters[kLogSpread]);
  coefficients.within_weight = std::exp(parameters[kLogWithinWeight]);
  coefficients.intercept = std::exp(parameters[kLogIntercept]) + min_intercept_;
  coefficients.model_weight = std::exp(parameters[kLogModelWeight]);
  coefficients.between_learner_weight = std::exp(parameters[kLogBetweenLearnerWeight]);
  return coefficients;
}

double VarianceObjective::evaluate(const Doubles& parameters, Doubles& gradient) const {
  const VarianceCoefficients coefficients = to_coefficients(parameters);
  std::array<double, kVarianceParameterCount> coefficient_derivatives{};
  double value = 0;
  const Component* component = components_.data();
  for (const Row& row : rows_) {
    const double added_variance =
        coefficients.intercept + coefficients.model_weight * row.model_variance +
        coefficients.between_learner_weight * row.between_learner_variance;
    // The row's density, and its derivatives.
    double density = 1e-300;
    double by_spread = 0;
    double by_within_weight = 0;
    double by_added_variance = 0;
    for (Index k = 0; k < row.component_count; ++k, ++component) {
      const bool is_heavy = component->has_heavy_tails;
      const double precision =
          1 / (coefficients.within_weight * component->squared_scale + added_variance);
      const double residual = component->residual - coefficients.spread * component->deviation;
      const double df = is_heavy ? kHeavyTailDf : kLightTailDf;
      // The density is proportional to base^((df + 1) / 2).
      const double base = df / (df + residual * residual * precision);
      const double fourth_power = square(square(base));
      const double component_density = component->multiplicity * std::sqrt(precision) *
                                       (is_heavy ? kHeavyTailPeak * fourth_power
                                                 : kLightTailPeak * square(square(fourth_power)));
      const double location_score =
          (is_heavy ? 1 + 1 / kHeavyTailDf : 1 + 1 / kLightTailDf) * base * residual * precision;
      const double by_variance =
          component_density * precision * (location_score * residual - 1) / 2;
      density += component_density;
      by_spread += component_density * location_score * component->deviation;
      by_within_weight += by_variance * component->squared_scale;
      by_added_variance += by_variance;
    }
    value -= row.weight * std::log(density);
    const double factor = -row.weight / density;
    coefficient_derivatives[kLogSpread] += factor * by_spread;
    coefficient_derivatives[kLogWithinWeight] += factor * by_within_weight;
    coefficient_derivatives[kLogIntercept] += factor * by_added_variance;
    coefficient_derivatives[kLogModelWeight] += factor * by_added_variance * row.model_variance;
    coefficient_derivatives[kLogBetweenLearnerWeight] +=
        factor * by_added_variance * row.between_learner_variance;
  }
  for (Index j = 0; j < kVarianceParameterCount; ++j) {
    const double precision = j == kLogSpread ? kVarianceOptions.log_spread_precision
                                             : kVarianceOptions.log_weight_precision;
    const double deviation = parameters[j] - prior_mean_[j];
    value += precision * square(deviation) / 2;
    gradient[j] += std::exp(parameters[j]) * coefficient_derivatives[j] + precision * deviation;
  }
  return value;
}

VarianceCoefficients VarianceObjective::minimise() const {
  const auto objective = [this](const Doubles& parameters, Doubles& gradient) {
    return evaluate(parameters, gradient);
  };
  return to_coefficients(minimise_bfgs(objective, prior_mean_, kVarianceOptions.max_iterations));
}

}  // namespace metatrees
