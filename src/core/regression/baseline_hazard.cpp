#include "regression/baseline_hazard.h"

#include <numeric>

#include "common/dense.h"
#include "regression/additive_model.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct BaselineHyperparameters {
  // Knots are at equally spaced quantiles of the event times, and at further ones in the tails.
  int quantile_count = 24;
  std::array<double, 6> tail_probabilities = {1.0 / 384, 1.0 / 192,    1.0 / 96,
                                              1.0 / 48,  1 - 1.0 / 48, 1 - 1.0 / 96};
  double max_gap_fraction = 1.0 / 8;  // Of follow-up. Longer gaps get knots at censoring times.

  double zero_time_fraction = 1.0 / 8;  // Of the second knot: replaces time 0 in log time.
  double prior_event_count = 0.1;       // Keeps the hazard positive where there are no events.
  double weibull_precision = 0.25;      // Of the coefficient of log time.
  double initial_penalty = 100;
  double min_penalty = 0.5;
  double max_penalty = 1e5;
  double max_step = 2;  // Of a log hazard, in one iteration.
  int iteration_count = 40;
  int first_tuning_iteration = 8;
  int last_tuning_iteration = 35;

  // Beyond follow-up the hazard is a power of time, with knots at these multiples of its end.
  std::array<double, 4> extrapolation_multiples = {1.2, 1.5, 2, 3};
  double min_extrapolation_exponent = -0.5;
  double max_extrapolation_exponent = 4;
};
constexpr BaselineHyperparameters kBaseline;

// The log hazard is a multiple of log time, as in a Weibull distribution, plus a function whose
// first and second differences are penalised (Eilers and Marx, 1996). The penalty on the second is
// chosen by the update of MacKay (1992), so it is large if the data are close to a Weibull.
// The parameters are the log hazard at each knot, and then the multiple.
class LogHazardSmoother {
 public:
  LogHazardSmoother(const Doubles& knots, KnotTotals totals)
      : totals_(std::move(totals)),
        knot_count_(length(knots)),
        size_(knot_count_ + 1),
        parameters_(size_),
        covariance_(size_ * size_) {
    for (const double knot : knots)
      log_times_.push_back(std::log(knot > 0 ? knot : knots[1] * kBaseline.zero_time_fraction));
    second_differences_ = make_penalty_matrix({1, -2, 1});
    first_differences_ = make_penalty_matrix({1, -1});
  }

  Doubles fit() {
    for (int iteration = 0; iteration < kBaseline.iteration_count; ++iteration) {
      take_newton_step();
      if (iteration >= kBaseline.first_tuning_iteration &&
          iteration <= kBaseline.last_tuning_iteration)
        update_penalty();
    }
    return parameters_;
  }

 private:
  // The quadratic form in the parameters that sums the squared differences of the function.
  Doubles make_penalty_matrix(const Doubles& stencil) const {
    Doubles matrix(size_ * size_);
    for (Index first = 0; first + length(stencil) <= knot_count_; ++first) {
      Doubles contrast(size_);
      std::copy(stencil.begin(), stencil.end(), &contrast[first]);
      contrast[knot_count_] = -dot(contrast.data(), log_times_.data(), knot_count_);
      for (Index i = 0; i < size_ * size_; ++i)
        matrix[i] += contrast[i / size_] * contrast[i % size_];
    }
    return matrix;
  }

  void take_newton_step() {
    Doubles hessian(size_ * size_);
    for (Index i = 0; i < size_ * size_; ++i)
      hessian[i] = penalty_ * second_differences_[i] + first_differences_[i];
    hessian.back() += kBaseline.weibull_precision;
    Doubles gradient(size_);
    for (Index j = 0; j < size_; ++j)
      gradient[j] = dot(&hessian[j * size_], parameters_.data(), size_);
    for (Index j = 0; j < knot_count_; ++j) {
      const double expected_events = totals_.exposures[j] * std::exp(parameters_[j]);
      gradient[j] += expected_events - totals_.events[j];
      hessian[j * size_ + j] += expected_events;
    }
    covariance_ = std::move(hessian);
    invert_symmetric(covariance_, size_);
    Doubles step(size_);
    double divisor = 1;
    for (Index j = 0; j < size_; ++j) {
      step[j] = dot(&covariance_[j * size_], gradient.data(), size_);
      divisor = std::max(divisor, std::abs(step[j]) / kBaseline.max_step);
    }
    for (Index j = 0; j < size_; ++j) parameters_[j] -= step[j] / divisor;
  }

  void update_penalty() {
    double roughness = 0;
    for (Index j = 0; j < size_; ++j)
      roughness += parameters_[j] * dot(&second_differences_[j * size_], parameters_.data(), size_);
    const double effective_df =
        static_cast<double>(knot_count_ - 2) -
        penalty_ * dot(covariance_.data(), second_differences_.data(), size_ * size_);
    penalty_ = std::clamp(std::max(effective_df, 1e-3) / std::max(roughness, 1e-12),
                          kBaseline.min_penalty, kBaseline.max_penalty);
  }

  KnotTotals totals_;
  Index knot_count_;
  Index size_;
  Doubles log_times_;
  Doubles second_differences_;
  Doubles first_differences_;
  double penalty_ = kBaseline.initial_penalty;
  Doubles parameters_;
  Doubles covariance_;
};

}  // namespace

TimeGrid::TimeGrid(const Observations& data, double time_resolution) : data_(data) {
  constexpr double kGoldenRatioFraction = 0.6180339887498949;
  for (Index row = 0; row < data.y.rows; ++row) {
    const double time = data.y(row, 0);
    RiskInterval& interval =
        intervals_.emplace_back(time, data.y(row, 1), data.y(row, 2), time_resolution);
    if (time_resolution == 0 || interval.event == 0) continue;
    // A low-discrepancy sequence spreads rounded events over the times that round to theirs.
    const double lower = std::max(time - time_resolution / 2, 0.0);
    const double fraction = std::fmod(kGoldenRatioFraction * static_cast<double>(row + 1), 1.0);
    interval.stop = lower + fraction * (time + time_resolution / 2 - lower);
  }
  choose_knots();
  compute_stages();
}

// Every knot after the first is a time in the data, so that ties leave no knot without events.
void TimeGrid::choose_knots() {
  Doubles event_times;
  Doubles all_times;
  for (const RiskInterval& interval : intervals_) {
    all_times.push_back(interval.stop);
    if (interval.event > 0 && interval.stop > 0) event_times.push_back(interval.stop);
  }
  std::sort(event_times.begin(), event_times.end());
  std::sort(all_times.begin(), all_times.end());
  knots_ = {0, all_times.back() > 0 ? all_times.back() : 1};
  if (!event_times.empty()) {
    const auto add_quantile = [&](double probability) {
      const auto rank = static_cast<Index>(probability * static_cast<double>(event_times.size()));
      knots_.push_back(event_times[rank]);
    };
    for (const double probability : kBaseline.tail_probabilities) add_quantile(probability);
    for (int k = 1; k < kBaseline.quantile_count; ++k)
      add_quantile(static_cast<double>(k) / kBaseline.quantile_count);
  }
  std::sort(knots_.begin(), knots_.end());
  knots_.erase(std::unique(knots_.begin(), knots_.end()), knots_.end());

  const double max_gap = knots_.back() * kBaseline.max_gap_fraction;
  for (Index j = 1; j < length(knots_); ++j) {
    const auto next = std::lower_bound(all_times.begin(), all_times.end(), knots_[j - 1] + max_gap);
    if (next != all_times.end() && *next < knots_[j] - max_gap / 2)
      knots_.insert(knots_.begin() + j, *next);
  }
}

void TimeGrid::compute_stages() {
  Doubles knot_events(knots_.size());
  for (Index row = 0; row < get_row_count(); ++row)
    visit_knots(row, [&](Index knot, double events, double) { knot_events[knot] += events; });
  stages_.assign(1, 0);
  for (Index j = 1; j < length(knots_); ++j)
    stages_.push_back(stages_.back() + knot_events[j - 1] + knot_events[j] + 1e-9);
  const double total = stages_.back();
  for (double& stage : stages_) stage *= (kStageCount - 1) / total;
}

PiecewiseLinearHazard TimeGrid::fit_baseline(Span<const double> hazard_ratios) const {
  KnotTotals totals(length(knots_));
  for (Index row = 0; row < get_row_count(); ++row) {
    visit_knots(row, [&](Index knot, double events, double exposure) {
      totals.events[knot] += events;
      totals.exposures[knot] += exposure * hazard_ratios[row];
    });
  }
  return fit_baseline(std::move(totals));
}

// The smoother estimates the hazard relative to the pooled rate.
PiecewiseLinearHazard TimeGrid::fit_baseline(KnotTotals totals) const {
  // Jeffreys' prior adds half an event.
  const double total_events =
      std::accumulate(totals.events.begin(), totals.events.end(), 0.0) + 0.5;
  const double total_exposure =
      std::accumulate(totals.exposures.begin(), totals.exposures.end(), 0.0);
  const double pooled_rate = total_events / std::max(total_exposure, 1e-9 * knots_.back());
  for (Index j = 0; j < length(knots_); ++j) {
    totals.exposures[j] = totals.exposures[j] * pooled_rate + 1e-12;
    totals.events[j] += kBaseline.prior_event_count * totals.exposures[j] / total_events;
  }
  const Doubles log_hazards = LogHazardSmoother(knots_, std::move(totals)).fit();
  PiecewiseLinearHazard baseline;
  for (Index j = 0; j < length(knots_); ++j)
    baseline.add_knot(knots_[j], pooled_rate * std::exp(log_hazards[j]));
  return baseline;
}

std::vector<StageCounts> TimeGrid::count_by_stage(const PiecewiseLinearHazard& baseline) const {
  Doubles hazards;
  for (const double time : knots_) hazards.push_back(baseline.evaluate(time).hazard);
  std::vector<StageCounts> counts(get_row_count());
  for (Index row = 0; row < get_row_count(); ++row) {
    visit_knots(row, [&](Index knot, double events, double exposure) {
      const int left = find_left_stage(stages_[knot]);
      for (const int k : {left, left + 1}) {
        const double fraction = 1 - std::abs(stages_[knot] - k);
        counts[row].observed[k] += static_cast<float>(fraction * events);
        counts[row].expected[k] += static_cast<float>(fraction * exposure * hazards[knot]);
      }
    });
  }
  return counts;
}

RowDerivatives StagePoissonLoss::differentiate(Index row, LinearPredictors predictors,
                                               const double* intercepts) const {
  constexpr int kMain = RowDerivatives::kMain;
  constexpr int kSlope = RowDerivatives::kTimeSlope;
  RowDerivatives sum;
  sum.intercept_count = kStageCount;
  for (int k = 0; k < kStageCount; ++k) {
    const double observed = counts_[row].observed[k];
    if (observed == 0 && counts_[row].expected[k] == 0) continue;
    const double time = centre_stage(k);
    const double log_ratio = predictors.main + predictors.time_slope * time + intercepts[k];
    const double expected = counts_[row].expected[k] * std::exp(log_ratio);
    const int intercept = RowDerivatives::kFirstIntercept + k;
    sum.loss += expected - observed * log_ratio;
    sum.gradient[kMain] += expected - observed;
    sum.gradient[kSlope] += (expected - observed) * time;
    sum.gradient[intercept] = expected - observed;
    sum.hessian[kMain][kMain] += expected;
    sum.hessian[kSlope][kMain] += expected * time;
    sum.hessian[kSlope][kSlope] += expected * time * time;
    sum.hessian[intercept][kMain] = expected;
    sum.hessian[intercept][kSlope] = expected * time;
    sum.hessian[intercept][intercept] = expected;
  }
  return sum;
}

PiecewiseLinearHazard fit_additive_baseline(const TimeGrid& grid, const FeatureMatrix& x,
                                            Span<const int> features, Runtime& runtime) {
  Doubles hazard_ratios(grid.get_row_count(), 1);
  const StagePoissonLoss loss(grid.count_by_stage(grid.fit_baseline(hazard_ratios)),
                              /*uses_time_slope=*/false);
  const AdditiveModelFitter fitter(x, features, runtime);
  runtime.parallel_for(1, [&](Index, int) {
    const AdditiveModel model = fitter.fit(loss, {}, runtime);
    for (Index row = 0; row < grid.get_row_count(); ++row)
      hazard_ratios[row] = std::exp(model.predict(x, row).main);
  });
  return grid.fit_baseline(hazard_ratios);
}

void extrapolate_hazard(PiecewiseLinearHazard& hazard) {
  const double end_time = hazard.knot_times.back();
  const double end_hazard = hazard.knot_hazards.back();
  const double exponent =
      std::clamp(std::log2(end_hazard / hazard.evaluate(end_time / 2).hazard),
                 kBaseline.min_extrapolation_exponent, kBaseline.max_extrapolation_exponent);
  for (const double multiple : kBaseline.extrapolation_multiples)
    hazard.add_knot(end_time * multiple, end_hazard * std::pow(multiple, exponent));
}

}  // namespace metatrees
