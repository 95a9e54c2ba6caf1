// Hooks through which the tests check the derivatives of the additive losses and of the Cox
// objective. Each returns the objective's `value`, its `gradient` and its `hessian`. A matrix `y`
// of event times has the columns time, status and entry.
#include "calibration/cox_objective.h"
#include "convert.h"
#include "likelihoods/ordinal.h"

using namespace metatrees;

namespace {

SEXP write_derivatives(double value, const Doubles& gradient, const Doubles& hessian) {
  return List::create(_["value"] = value, _["gradient"] = to_r(gradient),
                      _["hessian"] = to_r(hessian));
}

}  // namespace

// The total loss, if all rows have the linear predictors and intercepts in `parameters`. If `y` has
// one column it holds ordered classes, and otherwise event times.
// [[Rcpp::export(rng = false)]]
SEXP differentiate_additive_loss_cpp(SEXP y, const std::vector<double>& weights,
                                     const std::vector<double>& parameters) {
  constexpr int kOffset = RowDerivatives::kFirstIntercept;
  const MatrixView values = read_matrix(y);
  const Index size = length(parameters);
  const Response response{values.rows, {values.data, values.rows * values.cols}, {}, weights};
  std::unique_ptr<RegressionLoss> loss;
  if (values.cols == 1) {
    loss = std::make_unique<CumulativeLogitLoss>(response, size - kOffset + 1);
  } else {
    check_integrity(size == kOffset + kStageCount);
    const TimeGrid grid(response.get_observations(), 0);
    loss =
        std::make_unique<StagePoissonLoss>(grid.count_by_stage(grid.fit_baseline(weights)), true);
  }
  double value = 0;
  Doubles gradient(size);
  Doubles hessian(size * size);
  for (Index row = 0; row < values.rows; ++row) {
    const RowDerivatives terms =
        loss->differentiate(row, {parameters[0], parameters[1]}, &parameters[kOffset]);
    const auto get_index = [&](int i) { return i < kOffset ? i : i + terms.first_intercept; };
    value += terms.loss;
    for (int i = 0; i < kOffset + terms.intercept_count; ++i) {
      gradient[get_index(i)] += terms.gradient[i];
      for (int j = 0; j < kOffset + terms.intercept_count; ++j)
        hessian[get_index(i) * size + get_index(j)] +=
            terms.hessian[std::max(i, j)][std::min(i, j)];
    }
  }
  return write_derivatives(value, gradient, hessian);
}

// A row of `covariates` has a risk score, and then the time-varying effects.
// [[Rcpp::export(rng = false)]]
SEXP differentiate_cox_objective_cpp(SEXP y, const std::vector<double>& weights, SEXP covariates,
                                     const std::vector<double>& coefficients, SEXP run) {
  const TimeGrid grid({{}, read_matrix(y), weights.data()}, 0);
  HazardModel model;
  model.stages = grid.get_stages();
  model.reference_cumulative_hazards = grid.get_knots();
  model.coefficients = coefficients;
  const MatrixView values = read_matrix(covariates);
  const Index effect_count = length(coefficients) - HazardModel::kFirstTimeVarying;
  check_integrity(values.cols == 1 + effect_count * kStageCount);
  std::vector<CoxRow> rows;
  for (int row = 0; row < values.rows; ++row) {
    HazardCovariates row_covariates{values(row, 0), {}};
    for (Index j = 1; j < values.cols; ++j)
      row_covariates.time_varying_effects.push_back(static_cast<float>(values(row, j)));
    rows.push_back({row, row_covariates});
  }
  const CoxDerivatives result = differentiate_cox_objective(model, grid, rows, read_runtime(run));
  return write_derivatives(result.value, result.gradient, result.hessian);
}
