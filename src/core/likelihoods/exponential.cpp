#include "likelihoods/exponential.h"

#include <array>

namespace metatrees {

std::unique_ptr<Likelihood> ExponentialLikelihood::clone() const {
  return std::make_unique<ExponentialLikelihood>(*this);
}

void ExponentialLikelihood::configure(Archive& settings) {
  RateLikelihood::configure(settings);
  settings.field("time_resolution", time_resolution_);
}

void ExponentialLikelihood::serialize(Archive& archive) {
  RateLikelihood::serialize(archive);
  archive.field("time_resolution", time_resolution_);
}

Response ExponentialLikelihood::make_working_response(const Response& observed) const {
  // Of the mean time at risk. An event after no time at all would have an infinite rate.
  constexpr double kMinTimeFraction = 1e-4;
  if (observed.get_column_count() == 2) return observed;
  const Index row_count = observed.row_count;
  Doubles values(2 * row_count);
  double mean_time = 0;
  for (Index row = 0; row < row_count; ++row) {
    const RiskInterval interval(observed.get_value(row, 0), observed.get_value(row, 1),
                                observed.get_value(row, 2), time_resolution_);
    values[row] = compute_time_at_risk(interval);
    values[row_count + row] = interval.event;
    mean_time += values[row] / static_cast<double>(row_count);
  }
  for (Index row = 0; row < row_count; ++row)
    values[row] = std::max(values[row], kMinTimeFraction * mean_time);
  Response working = observed;
  working.values = std::move(values);
  return working;
}

double ExponentialLikelihood::compute_gamma_shape(const double* dispersion_roots,
                                                  double /*expected_events*/) const {
  return get_min_gamma_shape() + 1 / (1e-6 + square(dispersion_roots[0]));
}

void ExponentialLikelihood::add_component(double shape, double mean_rate, double exposure,
                                          PredictionTarget target, double weight,
                                          Mixture& out) const {
  const std::array parameters{shape, shape / mean_rate};
  GammaRateFamily(shape, shape / mean_rate, true)
      .add_component(parameters.data(), &exposure, target, weight, out);
  if (!target.is_mean) out.time_resolution = time_resolution_;
}

}  // namespace metatrees
