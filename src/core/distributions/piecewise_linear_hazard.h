// A hazard function h(t) that is linear between knots and constant after the last, with its
// cumulative hazard H(t). If an event time T has the hazard r h(t), H(T) is exponential with rate
// r.
#ifndef METATREES_DISTRIBUTIONS_PIECEWISE_LINEAR_HAZARD_H
#define METATREES_DISTRIBUTIONS_PIECEWISE_LINEAR_HAZARD_H
#include "common/numbers.h"

namespace metatrees {

struct PiecewiseLinearHazard {
  Doubles knot_times;  // Increasing, starting at 0.
  Doubles knot_hazards;
  Doubles knot_cumulative_hazards;

  // H(t), h(t) and h'(t).
  struct Evaluation {
    double cumulative_hazard;
    double hazard;
    double slope;
  };

  void clear() {
    knot_times.clear();
    knot_hazards.clear();
    knot_cumulative_hazards.clear();
  }

  void add_knot(double time, double hazard) {
    double cumulative_hazard = 0;
    if (!knot_times.empty()) {
      const double area = (time - knot_times.back()) * (hazard + knot_hazards.back()) / 2;
      cumulative_hazard = knot_cumulative_hazards.back() + area;
    }
    knot_times.push_back(time);
    knot_hazards.push_back(hazard);
    knot_cumulative_hazards.push_back(cumulative_hazard);
  }

  Evaluation evaluate(double time) const {
    const Index j = find_segment(knot_times, time);
    const double elapsed = time - knot_times[j];
    const double slope = compute_slope(j);
    const double mean_hazard = knot_hazards[j] + elapsed * slope / 2;
    return {knot_cumulative_hazards[j] + elapsed * mean_hazard, knot_hazards[j] + elapsed * slope,
            slope};
  }

  // The time t at which H(t) = cumulative_hazard.
  double invert_cumulative_hazard(double cumulative_hazard) const {
    if (std::isinf(cumulative_hazard)) return cumulative_hazard;
    const Index j = find_segment(knot_cumulative_hazards, cumulative_hazard);
    // The root of a quadratic, in a form that does not cancel as the slope tends to 0.
    const double linear_root = (cumulative_hazard - knot_cumulative_hazards[j]) / knot_hazards[j];
    const double discriminant = 1 + 2 * linear_root * compute_slope(j) / knot_hazards[j];
    return knot_times[j] + 2 * linear_root / (1 + std::sqrt(std::max(discriminant, 0.0)));
  }

  // The mean event time under the hazard hazard_ratio * h(t).
  double compute_mean_time(double hazard_ratio) const;

 private:
  // The index of the last of the increasing `knots` that is at most x, or 0 if there is none.
  static Index find_segment(const Doubles& knots, double x) {
    return std::upper_bound(knots.begin() + 1, knots.end(), x) - knots.begin() - 1;
  }
  double compute_slope(Index j) const {
    if (j + 1 >= length(knot_times)) return 0;
    return (knot_hazards[j + 1] - knot_hazards[j]) / (knot_times[j + 1] - knot_times[j]);
  }
};

}  // namespace metatrees
#endif
