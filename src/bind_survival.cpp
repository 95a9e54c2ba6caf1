// The baseline hazard of metatree(), the scores of censored event times, and binomial draws. A
// matrix `y` has the columns time, status and entry, and no missing values.
#include "convert_survival.h"
#include "data/survival_scores.h"
#include "regression/baseline_hazard.h"

using namespace metatrees;

// `training_rows` is from make_baseline_training_rows() in R. If `hazard_ratios` is empty, the
// rows' hazard ratios are those of an additive model.
// [[Rcpp::export(rng = false)]]
SEXP fit_baseline_hazard_cpp(SEXP training_rows, double time_resolution,
                             const std::vector<double>& hazard_ratios, SEXP run) {
  Runtime runtime = read_runtime(run);
  const TimeGrid grid(read_observations(get_field(training_rows, "rows")), time_resolution);
  check_integrity(hazard_ratios.empty() || length(hazard_ratios) == grid.get_row_count());
  PiecewiseLinearHazard baseline =
      hazard_ratios.empty()
          ? fit_additive_baseline(grid, read_predictors(training_rows),
                                  view_vector<int>(training_rows, "features"), runtime)
          : grid.fit_baseline(hazard_ratios);
  extrapolate_hazard(baseline);
  return write_hazard(baseline);
}

// The integral of `baseline` over each row's interval at risk.
// [[Rcpp::export(rng = false)]]
SEXP compute_cumulative_hazards_cpp(SEXP baseline, SEXP y, double time_resolution) {
  const PiecewiseLinearHazard hazard = read_hazard(baseline);
  const MatrixView times = read_matrix(y);
  Doubles integrals(times.rows);
  for (Index row = 0; row < times.rows; ++row) {
    const RiskInterval interval(times(row, 0), times(row, 1), times(row, 2), time_resolution);
    integrals[row] = hazard.evaluate(interval.stop).cumulative_hazard -
                     hazard.evaluate(interval.start).cumulative_hazard;
  }
  return to_r(integrals);
}

// [[Rcpp::export(rng = false)]]
SEXP compute_kaplan_meier_cpp(SEXP y, SEXP weights, bool censoring) {
  const Observations data{{}, read_matrix(y), view_vector<double>(weights).data};
  const KaplanMeierCurve curve = compute_kaplan_meier(data, censoring);
  return List::create(_["time"] = to_r(curve.times), _["survival"] = to_r(curve.survival),
                      _["variance"] = to_r(curve.log_variances));
}

// [[Rcpp::export(rng = false)]]
SEXP count_concordant_pairs_cpp(SEXP y, SEXP weights, const std::vector<double>& predicted) {
  const Observations data{{}, read_matrix(y), view_vector<double>(weights).data};
  check_integrity(length(predicted) == data.y.rows);
  const ConcordanceCounts counts = count_concordant_pairs(data, predicted);
  return List::create(_["concordant"] = to_r(counts.concordant),
                      _["comparable"] = to_r(counts.comparable));
}
