#include "distributions/distribution.h"

#include <numeric>

#include "distributions/covariance.h"
#include "distributions/discrete.h"
#include "distributions/point_masses.h"
#include "distributions/positive.h"
#include "distributions/student.h"
#include "distributions/survival.h"
#include "distributions/transformed.h"

namespace metatrees {

double Distribution::mean() {
  return average_components(
      [&](const double* component) { return compute_component_mean(component); });
}

// The law of total variance.
double Distribution::variance() {
  const double within_variance = average_components(
      [&](const double* component) { return compute_component_variance(component); });
  if (!std::isfinite(within_variance)) return within_variance;
  const double overall_mean = mean();
  const double between_variance = average_components([&](const double* component) {
    return square(compute_component_mean(component) - overall_mean);
  });
  return within_variance + between_variance;
}

const double* Distribution::select_component(double uniform) {
  if (cumulative_weights_.empty()) {
    std::partial_sum(mixture_->weights.begin(), mixture_->weights.end(),
                     std::back_inserter(cumulative_weights_));
  }
  return (*mixture_)[Random::find_category(cumulative_weights_, uniform)];
}

double Distribution::find_min_parameter(Index parameter_index) const {
  double minimum = kInfinity;
  for (Index c = 0; c < mixture_->size(); ++c) {
    if (mixture_->weights[c] > 0) minimum = std::min(minimum, (*mixture_)[c][parameter_index]);
  }
  return minimum;
}

std::unique_ptr<Distribution> make_distribution(ComponentFamily family, Transform transform) {
  std::unique_ptr<ContinuousDistribution> continuous;
  switch (family) {
    case ComponentFamily::kCategorical:
      return make_categorical_distribution();
    case ComponentFamily::kNegativeBinomial:
      return make_negative_binomial_distribution();
    case ComponentFamily::kBetaBinomial:
      return make_beta_binomial_distribution();
    case ComponentFamily::kStudent:
      continuous = std::make_unique<StudentMixture>();
      break;
    case ComponentFamily::kCovariance:
      continuous = make_covariance_distribution();
      break;
    case ComponentFamily::kLomax:
      continuous = make_lomax_distribution();
      break;
    case ComponentFamily::kSurvival:
      continuous = make_survival_distribution();
      break;
    case ComponentFamily::kGamma:
      continuous = make_gamma_distribution();
      break;
    case ComponentFamily::kInverseGamma:
      continuous = make_inverse_gamma_distribution();
      break;
    case ComponentFamily::kBeta:
      continuous = make_beta_distribution();
      break;
  }
  return add_point_masses(make_transformed_distribution(std::move(continuous), transform),
                          transform);
}

}  // namespace metatrees
