// Right-censored event times whose hazard is constant over time. The response's columns are the
// time, the status (1 for an event) and optionally the time of entry. The working response has the
// time at risk and the status. With a gamma rate, an event time has a Lomax distribution.
#ifndef METATREES_LIKELIHOODS_EXPONENTIAL_H
#define METATREES_LIKELIHOODS_EXPONENTIAL_H
#include "conjugate/survival.h"
#include "likelihoods/rate.h"

namespace metatrees {

class ExponentialLikelihood : public RateLikelihood {
 public:
  std::unique_ptr<Likelihood> clone() const override;
  void configure(Archive& settings) override;
  void serialize(Archive& archive) override;

  Response make_working_response(const Response& observed) const override;
  EventsAndExposure get_events_and_exposure(const Response& response, Index row) const override {
    return {response.get_value(row, 1), response.get_exposure(row) * response.get_value(row, 0)};
  }
  double compute_gamma_shape(const double* dispersion_roots, double expected_events) const override;
  // Above 2, a Lomax distribution has a finite variance.
  double get_min_gamma_shape() const override { return 2.05; }
  void add_component(double shape, double mean_rate, double exposure, PredictionTarget target,
                     double weight, Mixture& out) const override;

  // If positive, times are rounded to its multiples.
  double get_time_resolution() const { return time_resolution_; }

 protected:
  // Two events more than the shape of 2 at which the variance of an event time is infinite.
  double get_default_root_shape() const override { return 4; }
  virtual double compute_time_at_risk(const RiskInterval& interval) const {
    return interval.stop - interval.start;
  }

 private:
  double time_resolution_ = 0;
};

}  // namespace metatrees
#endif
