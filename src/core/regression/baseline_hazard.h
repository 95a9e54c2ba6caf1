// The baseline hazard of event times, as a penalised linear spline. Each knot has a hat function,
// which gives it a part of the events and of the time at risk around it, so that its hazard is a
// Poisson rate.
//
// Effects vary over time on the scale of `stages`: a stage runs from 0 to kStageCount - 1 in
// proportion to the events so far, and an effect is linear between whole stages.
#ifndef METATREES_REGRESSION_BASELINE_HAZARD_H
#define METATREES_REGRESSION_BASELINE_HAZARD_H
#include <functional>

#include "conjugate/survival.h"
#include "regression/ridge.h"
#include "tree/splits.h"

namespace metatrees {

constexpr int kStageCount = 4;

// The whole stage at which the segment that contains `stage` starts.
inline int find_left_stage(double stage) {
  return std::min(static_cast<int>(stage), kStageCount - 2);
}

// The covariate that multiplies LinearPredictors::time_slope. It runs from -1 to 1.
inline double centre_stage(double stage) { return 2 * stage / (kStageCount - 1) - 1; }

// Weighted observed events, and those expected under a baseline hazard, at each whole stage.
struct StageCounts {
  static constexpr const char* kLayout = "ffffffff";
  std::array<float, kStageCount> observed{};
  std::array<float, kStageCount> expected{};

  void add(const StageCounts& other, float factor = 1) {
    for (int k = 0; k < kStageCount; ++k) {
      observed[k] += factor * other.observed[k];
      expected[k] += factor * other.expected[k];
    }
  }
};

// The weighted events and time at risk of each knot.
struct KnotTotals {
  Doubles events;
  Doubles exposures;

  explicit KnotTotals(Index knot_count) : events(knot_count), exposures(knot_count) {}
};

// The knots for one table, and its rows' intervals at risk.
class TimeGrid {
 public:
  // Borrows the buffers of `data`, which is as SurvivalFamily reads it.
  TimeGrid(const Observations& data, double time_resolution);

  Index get_row_count() const { return length(intervals_); }
  const Doubles& get_knots() const { return knots_; }
  const Doubles& get_stages() const { return stages_; }  // Of each knot.

  // Calls visit(knot, events, exposure) for each knot whose hat function overlaps the row's
  // interval. Both quantities are weighted.
  template <class Visitor>
  void visit_knots(Index row, Visitor visit) const {
    const RiskInterval& interval = intervals_[row];
    const double weight = data_.get_weight(row);
    const double exposure = data_.x.cols > 0 ? weight * data_.x(row, 0) : weight;
    const auto next_knot = std::upper_bound(knots_.begin() + 1, knots_.end() - 1, interval.start);
    double carried_exposure = 0;  // The current knot's part of the previous segment.
    for (Index knot = next_knot - knots_.begin() - 1;; ++knot) {
      const double width = knots_[knot + 1] - knots_[knot];
      const double from = std::max(interval.start - knots_[knot], 0.0) / width;
      const double to = std::min((interval.stop - knots_[knot]) / width, 1.0);
      const double right_exposure = exposure * width * (to * to - from * from) / 2;
      const bool is_last = interval.stop <= knots_[knot + 1];
      const double events = is_last ? weight * interval.event : 0;
      visit(knot, events * (1 - to),
            carried_exposure + exposure * width * (to - from) - right_exposure);
      if (is_last) return visit(knot + 1, events * to, right_exposure);
      carried_exposure = right_exposure;
    }
  }

  // The baseline, up to the last knot, if row i has the hazard ratio hazard_ratios[i].
  PiecewiseLinearHazard fit_baseline(Span<const double> hazard_ratios) const;
  // The same from exposures that have been multiplied by the hazard ratios.
  PiecewiseLinearHazard fit_baseline(KnotTotals totals) const;

  // For each row.
  std::vector<StageCounts> count_by_stage(const PiecewiseLinearHazard& baseline) const;

 private:
  void choose_knots();
  void compute_stages();

  Observations data_;
  std::vector<RiskInterval> intervals_;
  Doubles knots_;
  Doubles stages_;
};

// The Poisson loss of each row's StageCounts, with an intercept for each stage.
class StagePoissonLoss : public RegressionLoss {
 public:
  StagePoissonLoss(std::vector<StageCounts> counts, bool uses_time_slope)
      : counts_(std::move(counts)), uses_time_slope_(uses_time_slope) {}

  bool uses_time_slope() const override { return uses_time_slope_; }
  Doubles compute_initial_intercepts() const override { return Doubles(kStageCount); }
  RowDerivatives differentiate(Index row, LinearPredictors predictors,
                               const double* intercepts) const override;

 private:
  std::vector<StageCounts> counts_;
  bool uses_time_slope_;
};

// The baseline of a proportional hazards model that is additive in the given `features` of `x`.
PiecewiseLinearHazard fit_additive_baseline(const TimeGrid& grid, const FeatureMatrix& x,
                                            Span<const int> features, Runtime& runtime);

// Adds knots beyond the last, over which the hazard follows its recent trend. It is then constant.
void extrapolate_hazard(PiecewiseLinearHazard& hazard);

}  // namespace metatrees
#endif
