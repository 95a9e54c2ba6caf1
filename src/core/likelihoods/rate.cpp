#include "likelihoods/rate.h"

#include <array>

namespace metatrees {

void RateLikelihood::configure(Archive& settings) {
  settings.field("has_user_prior", has_user_prior_);
  if (has_user_prior_) RateLikelihood::serialize(settings);
}

void RateLikelihood::serialize(Archive& archive) {
  archive.field("root_shape", root_shape_);
  archive.field("root_rate", root_rate_);
}

void RateLikelihood::fit(const Dataset& data, Runtime& /*runtime*/) {
  if (has_user_prior_) return;
  const Response response = make_working_response(data.observed);
  double events = 0.5;  // Jeffreys' prior.
  double exposure = 0;
  for (Index row = 0; row < response.row_count; ++row) {
    const EventsAndExposure observation = get_events_and_exposure(response, row);
    events += response.get_weight(row) * observation.events;
    exposure += response.get_weight(row) * observation.exposure;
  }
  root_shape_ = get_default_root_shape();
  root_rate_ = root_shape_ * (exposure > 0 ? exposure / events : 1);
}

Floats RateLikelihood::compute_null_scores(const Response& response) const {
  double events = root_shape_;
  double expected_events = root_shape_;
  for (Index row = 0; row < response.row_count; ++row) {
    const EventsAndExposure observation = get_events_and_exposure(response, row);
    events += response.get_weight(row) * observation.events;
    expected_events += response.get_weight(row) * observation.exposure * compute_rate(0);
  }
  return {static_cast<float>(std::log(events / expected_events))};
}

// With a dispersion, this is half the negative binomial deviance.
double RateLikelihood::compute_row_loss(EventsAndExposure observation, double expected_events,
                                        double score) const {
  const double events = observation.events;
  if (dispersion_ == 0) return expected_events - events * score;
  const double relative_error = (expected_events - events) / compute_variance_inflation(events);
  const double loss = (events + 1 / dispersion_) * std::log1p(dispersion_ * relative_error);
  return events > 0 ? loss - events * std::log(expected_events / events) : loss;
}

double RateLikelihood::compute_loss(const Response& response, Index row, const float* scores,
                                    float* negative_gradient, float* curvature) const {
  // The curvature is at least the events over this, which bounds a Newton step by it.
  constexpr double kMaxNewtonStep = 4;
  const EventsAndExposure observation = get_events_and_exposure(response, row);
  const double expected_events = observation.exposure * compute_rate(*scores);
  const double inflation = compute_variance_inflation(expected_events);
  *negative_gradient = static_cast<float>((observation.events - expected_events) / inflation);
  // Fisher scoring: the curvature is its expectation.
  *curvature = static_cast<float>(
      std::max({expected_events, observation.events / kMaxNewtonStep, 1e-6}) / inflation);
  return compute_row_loss(observation, expected_events, *scores);
}

StackingLoss RateLikelihood::make_stacking_loss(const Response& response, Index /*first_output*/,
                                                Span<const int> rows, const Doubles& scores) const {
  double squared_gradient = 0;
  double information = 0;
  for (Index i = 0; i < rows.size; ++i) {
    const EventsAndExposure observation = get_events_and_exposure(response, rows[i]);
    const double expected_events = observation.exposure * compute_rate(scores[i]);
    const double inflation = compute_variance_inflation(expected_events);
    const double weight = response.get_weight(rows[i]);
    squared_gradient += weight * square((observation.events - expected_events) / inflation);
    information += weight * expected_events / inflation;
  }
  const double scale = squared_gradient > information ? squared_gradient / information : 1;
  return [this, response, scale](Index row, const double* score, double* negative_gradient,
                                 double* curvature) {
    const EventsAndExposure observation = get_events_and_exposure(response, row);
    const double expected_events = observation.exposure * compute_rate(*score);
    const double inflation = scale * compute_variance_inflation(expected_events);
    *negative_gradient = (observation.events - expected_events) / inflation;
    *curvature = expected_events / inflation;
    return compute_row_loss(observation, expected_events, *score) / scale;
  };
}

// The squares of the roots are the NB2 and the NB1 dispersion (Cameron and Trivedi, 1986). The
// constants keep the shape finite.
double RateLikelihood::compute_gamma_shape(const double* dispersion_roots,
                                           double expected_events) const {
  return 1 / (1e-6 + square(dispersion_roots[0]) +
              square(dispersion_roots[1]) / (expected_events + 0.1));
}

void RateLikelihood::add_component(double shape, double mean_rate, double exposure,
                                   PredictionTarget target, double weight, Mixture& out) const {
  const std::array parameters{shape, shape / mean_rate};
  GammaRateFamily(shape, shape / mean_rate, false)
      .add_component(parameters.data(), &exposure, target, weight, out);
}

double RateLikelihood::compute_log_marginal(const Response& response, Index row, double shape,
                                            double mean_rate) const {
  const EventsAndExposure observation = get_events_and_exposure(response, row);
  const std::array statistics{observation.events, observation.exposure};
  return GammaRateFamily(shape, shape / mean_rate, false).compute_log_evidence(statistics.data());
}

}  // namespace metatrees
