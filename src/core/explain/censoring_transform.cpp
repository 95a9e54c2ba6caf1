#include "explain/censoring_transform.h"

#include <map>

namespace metatrees {
namespace {

// A risk set below this fraction of the total weight is rounding error, and counts as empty.
constexpr double kEmptyRiskSetTolerance = 1e-9;

struct EventTime {
  double entry = 0;
  double time = 0;
  double event = 0;  // 1 for an event, 0 for censoring.
};

EventTime read_event_time(MatrixView event_times, Index row) {
  EventTime subject;
  subject.time = event_times(row, 0);
  subject.event = event_times(row, 1);
  if (event_times.cols > 2) subject.entry = event_times(row, 2);
  return subject;
}

// Q(t) = E[min(T, horizon) | T > t] at t = 0 and at each time of `survival`, by the trapezoid rule.
Doubles compute_conditional_restricted_means(MatrixView survival, Index row, double horizon) {
  const Index step_count = survival.cols;
  const double step_size = horizon / step_count;
  Doubles conditional_means(step_count + 1, horizon);
  double mean_residual_life = 0;
  for (Index k = step_count - 1; k >= 0; --k) {
    const double start_survival = k == 0 ? 1 : survival(row, k - 1);
    const double step_survival =
        start_survival > 0 ? std::clamp(survival(row, k) / start_survival, 0.0, 1.0) : 0;
    mean_residual_life = step_size * (1 + step_survival) / 2 + step_survival * mean_residual_life;
    conditional_means[k] = k * step_size + mean_residual_life;
  }
  return conditional_means;
}

// The step function 1 / G(t), where G(t) is the probability of being under observation given
// survival to t. G is estimated by the fraction of subjects at risk, over the Kaplan-Meier
// survival.
class InverseCensoringWeights {
 public:
  InverseCensoringWeights(MatrixView event_times, Span<const double> weights,
                          const std::vector<int>& rows) {
    double total_weight = 0;
    intervals_.try_emplace(0);
    for (const int i : rows) {
      const EventTime subject = read_event_time(event_times, i);
      total_weight += weights[i];
      intervals_[subject.entry].entry_weight += weights[i];
      intervals_[subject.time].exit_weight += weights[i];
      intervals_[subject.time].event_weight += weights[i] * subject.event;
    }
    double at_risk_weight = 0;
    double surviving_weight = total_weight;
    double integral = 0;
    double previous_time = 0;
    for (auto& [time, interval] : intervals_) {
      const double risk_set_weight = time == 0 ? interval.entry_weight : at_risk_weight;
      if (risk_set_weight > kEmptyRiskSetTolerance * total_weight) {
        interval.inverse_probability = surviving_weight / risk_set_weight;
        surviving_weight *= 1 - interval.event_weight / risk_set_weight;
      }
      integral += interval.inverse_probability * (time - previous_time);
      interval.cumulative_integral = integral;
      at_risk_weight += interval.entry_weight - interval.exit_weight;
      previous_time = time;
    }
  }

  // In both, `time` must not exceed the last exit time.
  double get_weight(double time) const {
    return intervals_.lower_bound(time)->second.inverse_probability;
  }
  double integrate_to(double time) const {
    const auto& [end_time, interval] = *intervals_.lower_bound(time);
    return interval.cumulative_integral - interval.inverse_probability * (end_time - time);
  }

 private:
  struct Interval {
    // The total weights of the subjects who enter, exit and have an event at the interval's end.
    double entry_weight = 0;
    double exit_weight = 0;
    double event_weight = 0;
    double inverse_probability = 0;  // 1 / G on the interval.
    double cumulative_integral = 0;  // Of 1 / G, from 0 to the interval's end.
  };
  std::map<double, Interval> intervals_;  // Keyed by end time.
};

// Q(0) plus the integral of dQ / G over the subject's follow-up. Q is linear between the
// `conditional_means` while no event occurs, and jumps to the event time at an event.
double compute_pseudo_observation(EventTime subject, const Doubles& conditional_means,
                                  const InverseCensoringWeights& censoring_weights,
                                  double horizon) {
  const Index step_count = length(conditional_means) - 1;
  const double step_size = horizon / step_count;
  double pseudo_observation = conditional_means[0];
  double mean_at_exit = conditional_means[0];
  for (Index k = 0; k < step_count && k * step_size < subject.time; ++k) {
    const double slope = (conditional_means[k + 1] - conditional_means[k]) / step_size;
    const double start = std::max(k * step_size, subject.entry);
    const double end = std::min((k + 1) * step_size, subject.time);
    if (start < end) {
      pseudo_observation +=
          slope * (censoring_weights.integrate_to(end) - censoring_weights.integrate_to(start));
    }
    mean_at_exit = conditional_means[k] + slope * (end - k * step_size);
  }
  if (subject.event == 1 && subject.time < horizon) {
    pseudo_observation +=
        (subject.time - mean_at_exit) * censoring_weights.get_weight(subject.time);
  }
  return pseudo_observation;
}

}  // namespace

Doubles compute_pseudo_observations(MatrixView event_times, Span<const double> weights,
                                    Span<const int> strata, MatrixView survival, double horizon) {
  std::map<int, std::vector<int>> rows_by_stratum;
  for (int i = 0; i < event_times.rows; ++i) rows_by_stratum[strata[i]].push_back(i);
  Doubles pseudo_observations(event_times.rows);
  for (const auto& [stratum, rows] : rows_by_stratum) {
    const InverseCensoringWeights censoring_weights(event_times, weights, rows);
    for (const int i : rows) {
      const Doubles conditional_means = compute_conditional_restricted_means(survival, i, horizon);
      pseudo_observations[i] = compute_pseudo_observation(
          read_event_time(event_times, i), conditional_means, censoring_weights, horizon);
    }
  }
  return pseudo_observations;
}

}  // namespace metatrees
