// A proportional-hazards family for right-censored, left-truncated event times: the hazard is a
// known baseline hazard times a rate with a gamma prior. Event times are exponential on the scale
// of the cumulative baseline hazard, so the prior is conjugate. The columns of y are the time, the
// status and the entry time. Statistics and models are those of GammaRateFamily.
#ifndef METATREES_CONJUGATE_SURVIVAL_H
#define METATREES_CONJUGATE_SURVIVAL_H
#include <map>

#include "conjugate/gamma_rate.h"
#include "distributions/survival.h"

namespace metatrees {

// The interval in which a row was at risk. If times are rounded to multiples of `time_resolution`,
// an event is placed at the midpoint of its rounding interval, and an entry or censoring time at
// the upper end.
struct RiskInterval {
  RiskInterval(double time, double status, double entry_time, double time_resolution)
      : start(entry_time > 0 ? entry_time + time_resolution / 2 : 0),
        stop(status > 0 ? std::max(time, time_resolution / 4) : time + time_resolution / 2),
        event(status) {}

  double start;
  double stop;
  double event;  // 1 if the interval ends in an event, otherwise 0.
};

class SurvivalFamily : public ConjugateFamily {
 public:
  SurvivalFamily(GammaRateFamily rate_family, PiecewiseLinearHazard baseline,
                 double time_resolution)
      : rate_family_(std::move(rate_family)),
        baseline_(std::move(baseline)),
        time_resolution_(time_resolution) {}

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<SurvivalFamily>(*this);
  }
  Index get_statistics_size() const override { return rate_family_.get_statistics_size(); }
  Index get_model_size() const override { return rate_family_.get_model_size(); }
  Index get_parameter_count() const override { return rate_family_.get_parameter_count(); }

  void add_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    for (const int row : rows) {
      const double* record = records[row];
      const double exposure = record[0];
      const RiskInterval interval(record[1], record[2], record[3], time_resolution_);
      const double hazard_before_entry =
          interval.start > 0 ? baseline_.evaluate(interval.start).cumulative_hazard : 0;
      const double cumulative_hazard =
          baseline_.evaluate(interval.stop).cumulative_hazard - hazard_before_entry;
      statistics[GammaRateFamily::kEvents] += records.weight[row] * interval.event;
      statistics[GammaRateFamily::kExposure] += records.weight[row] * exposure * cumulative_hazard;
    }
  }

  double compute_log_evidence(const double* statistics) override {
    return rate_family_.compute_log_evidence(statistics);
  }

  double compute_log_base_measure(const Observations& data, Index row) const override {
    const bool is_censored = data.y(row, 1) == 0;
    if (is_censored) return 0;
    return std::log(data.x(row, 0) * baseline_.evaluate(data.y(row, 0)).hazard);
  }

  void compute_posterior(const double* statistics, double* model) override {
    rate_family_.compute_posterior(statistics, model);
  }

  void add_component(const double* model, const double* x, PredictionTarget target, double weight,
                     Mixture& out) override {
    const double shape = model[GammaRateFamily::kShape];
    const double rate = model[GammaRateFamily::kRate];
    if (target.is_mean) {
      const MeanTime mean_time = interpolate_mean_time((shape - 1) * *x / rate);
      add_mean_time_component(shape, mean_time.value, mean_time.elasticity, weight, out);
      return;
    }
    out.add_component(ComponentFamily::kSurvival, {shape, rate / *x}, weight);
    if (out.baseline_hazard.knot_times.empty()) out.baseline_hazard = baseline_;
    out.time_resolution = time_resolution_;
  }

  void add_marginal(const double* model, Index term, Mixture& out) override {
    rate_family_.add_marginal(model, term, out);
  }

  void draw_parameters(const double* model, Random& random, double* parameters) override {
    rate_family_.draw_parameters(model, random, parameters);
  }

  void draw_response(const double* parameters, const double* x, Index /*class_index*/,
                     Random& random, double* y, double* mean) override {
    const double hazard_ratio = *parameters * *x;
    *mean = interpolate_mean_time(hazard_ratio).value;
    *y = baseline_.invert_cumulative_hazard(random.exponential() / hazard_ratio);
    if (time_resolution_ > 0) *y = time_resolution_ * std::round(*y / time_resolution_);
  }

 private:
  // Mean event times are cached at log hazard ratios k / kGridDensity. Chosen empirically.
  static constexpr double kGridDensity = 8;

  struct MeanTime {
    double value;
    double elasticity;  // -d log(value) / d log(hazard ratio)
  };

  // Interpolates the mean event time linearly on the log-log scale.
  MeanTime interpolate_mean_time(double hazard_ratio) {
    const double position = kGridDensity * std::log(hazard_ratio);
    const double grid_index = std::floor(position);
    const double log_mean = get_log_mean_time(grid_index);
    const double decrement = log_mean - get_log_mean_time(grid_index + 1);
    return {std::exp(log_mean - (position - grid_index) * decrement), kGridDensity * decrement};
  }

  double get_log_mean_time(double grid_index) {
    const auto [entry, is_new] = log_mean_times_.try_emplace(grid_index, 0);
    if (is_new) {
      entry->second = std::log(baseline_.compute_mean_time(std::exp(grid_index / kGridDensity)));
    }
    return entry->second;
  }

  GammaRateFamily rate_family_;
  PiecewiseLinearHazard baseline_;
  double time_resolution_;
  std::map<double, double> log_mean_times_;  // By grid index.
};

}  // namespace metatrees
#endif
