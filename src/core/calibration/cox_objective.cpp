#include "calibration/cox_objective.h"

namespace metatrees {
namespace {

// Sums over the rows of a risk set. A row's risk is its exposure times its hazard ratio.
struct RiskSetSums {
  double events = 0;
  double risk = 0;
  Doubles first_moments;   // Of the terms, weighted by risk.
  Doubles second_moments;  // Likewise, in the lower triangle.
};

}  // namespace

CoxDerivatives differentiate_cox_objective(const HazardModel& model, const TimeGrid& grid,
                                           Span<const CoxRow> rows, const Runtime& runtime) {
  const Index size = length(model.coefficients);
  CoxDerivatives result{0, Doubles(size), Doubles(size * size)};
  std::vector<RiskSetSums> risk_sets(grid.get_knots().size(),
                                     {0, 0, Doubles(size), Doubles(size * size)});
  Doubles terms;
  for (const CoxRow& row : rows) {
    runtime.check_cancelled();
    grid.visit_knots(row.row, [&](Index knot, double events, double exposure) {
      const double hazard_ratio = model.compute_hazard_ratio(row.covariates, knot, terms);
      const double risk = exposure * hazard_ratio;
      RiskSetSums& sums = risk_sets[knot];
      sums.events += events;
      sums.risk += risk;
      if (events > 0) result.value -= events * std::log(hazard_ratio);
      for (Index i = 0; i < size; ++i) {
        result.gradient[i] -= events * terms[i];
        sums.first_moments[i] += risk * terms[i];
        for (Index j = 0; j <= i; ++j)
          sums.second_moments[i * size + j] += risk * terms[i] * terms[j];
      }
    });
  }
  for (const RiskSetSums& sums : risk_sets) {
    if (!(sums.risk > 0)) continue;
    result.value += sums.events * std::log(sums.risk);
    for (Index i = 0; i < size; ++i) {
      const double mean = sums.first_moments[i] / sums.risk;
      result.gradient[i] += sums.events * mean;
      for (Index j = 0; j <= i; ++j) {
        const double covariance =
            (sums.second_moments[i * size + j] - mean * sums.first_moments[j]) / sums.risk;
        result.hessian[i * size + j] += sums.events * covariance;
        result.hessian[j * size + i] = result.hessian[i * size + j];
      }
    }
  }
  return result;
}

}  // namespace metatrees
