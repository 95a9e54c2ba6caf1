// The gamma-Poisson and gamma-exponential families: a Poisson process whose rate has a gamma prior.
// An observation is either a count y over an exposure x, or an event time with hazard x times the
// rate. For an event time, the columns of y are the time and the status (1 for an event, 0 if
// censored).
//   statistics  the total events and the total exposure
//   model       the posterior shape and rate
#ifndef METATREES_CONJUGATE_GAMMA_RATE_H
#define METATREES_CONJUGATE_GAMMA_RATE_H
#include "common/special.h"
#include "conjugate/family.h"

namespace metatrees {

class GammaRateFamily : public ConjugateFamily {
 public:
  struct EventsAndExposure {
    double events;
    double exposure;
  };

  GammaRateFamily(double prior_shape, double prior_rate, bool is_event_time)
      : shape(prior_shape), rate(prior_rate), is_event_time_(is_event_time) {}

  // The prior's hyperparameters.
  double shape;
  double rate;

  bool is_event_time() const { return is_event_time_; }

  // `status` is ignored for a count.
  EventsAndExposure read_observation(double x, double y, double status) const {
    return is_event_time_ ? EventsAndExposure{status, x * y} : EventsAndExposure{y, x};
  }
  EventsAndExposure read_observation(const Observations& data, Index row) const {
    return read_observation(data.x(row, 0), data.y(row, 0), data.y(row, data.y.cols - 1));
  }

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<GammaRateFamily>(*this);
  }
  Index get_statistics_size() const override { return 2; }
  Index get_model_size() const override { return 2; }
  Index get_parameter_count() const override { return 1; }

  void add_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    for (const int row : rows) {
      const double* record = records[row];
      const EventsAndExposure observation = read_observation(record[0], record[1], record[2]);
      statistics[kEvents] += records.weight[row] * observation.events;
      statistics[kExposure] += records.weight[row] * observation.exposure;
    }
  }

  void rescale_statistics(double* statistics, const Doubles& factors) const override {
    statistics[kExposure] *= factors.at(0) * (is_event_time_ ? factors.at(1) : 1);
  }

  double compute_log_evidence(const double* statistics) override {
    const double events = statistics[kEvents];
    const double exposure = statistics[kExposure];
    return log_rising_factorial(shape, events) - shape * std::log1p(exposure / rate) -
           events * std::log(rate + exposure);
  }

  double compute_log_base_measure(const Observations& data, Index row) const override {
    const double events = read_observation(data, row).events;
    return events == 0 ? 0 : events * std::log(data.x(row, 0)) - log_gamma(events + 1);
  }

  void compute_posterior(const double* statistics, double* model) override {
    model[kShape] = shape + statistics[kEvents];
    model[kRate] = rate + statistics[kExposure];
  }

  void add_component(const double* model, const double* x, PredictionTarget target, double weight,
                     Mixture& out) override {
    const double scaled_rate = model[kRate] / *x;
    if (is_event_time_) {
      const ComponentFamily family =
          target.is_mean ? ComponentFamily::kInverseGamma : ComponentFamily::kLomax;
      out.add_component(family, {model[kShape], scaled_rate}, weight);
    } else if (target.is_mean) {
      out.add_component(ComponentFamily::kGamma, {model[kShape], scaled_rate}, weight);
    } else {
      const double mean = model[kShape] / scaled_rate;
      out.add_component(ComponentFamily::kNegativeBinomial, {model[kShape], mean}, weight);
    }
  }

  void add_marginal(const double* model, Index /*term*/, Mixture& out) override {
    out.add_component(ComponentFamily::kGamma, {model[kShape], model[kRate]}, 1);
  }

  void draw_parameters(const double* model, Random& random, double* parameters) override {
    *parameters = random.gamma(model[kShape]) / model[kRate];
  }

  void draw_response(const double* parameters, const double* x, Index /*class_index*/,
                     Random& random, double* y, double* mean) override {
    const double intensity = *parameters * *x;
    if (is_event_time_) {
      *mean = 1 / intensity;
      *y = *mean * random.exponential();
    } else {
      *mean = intensity;
      *y = random.poisson(intensity);
    }
  }

  // Indices into the statistics.
  static constexpr Index kEvents = 0;
  static constexpr Index kExposure = 1;
  // Indices into a model.
  static constexpr Index kShape = 0;
  static constexpr Index kRate = 1;

 private:
  bool is_event_time_;
};

}  // namespace metatrees
#endif
