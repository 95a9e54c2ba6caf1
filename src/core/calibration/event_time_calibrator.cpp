#include "calibration/event_time_calibrator.h"

#include "likelihoods/event_time.h"

namespace metatrees {
namespace {

struct CoefficientPrior {
  double mean;
  double precision;
  double lower_bound;
};

// All chosen empirically.
struct EventTimeHyperparameters {
  // For each HazardModel::Term. The last applies to every time-varying effect.
  std::array<CoefficientPrior, HazardModel::kFirstTimeVarying + 1> priors = {{
      {1, 8, 0},
      {0, 60, -kInfinity},
      {0, 4, -kInfinity},
      {0, 4, -kInfinity},
      {0.4, 25, 0},
  }};
  int max_iterations = 10;
  double max_step = 0.3;    // Of a coefficient, in one iteration.
  double tolerance = 5e-3;  // The iterations end with a step below this.
  int coordinate_sweep_count = 200;
  // The weight, in rows, that the baseline gives to rows without an out-of-fold prediction.
  double max_unpredicted_row_count = 50;
};
constexpr EventTimeHyperparameters kEventTime;

const CoefficientPrior& get_coefficient_prior(Index term) {
  return kEventTime.priors[std::min<Index>(term, HazardModel::kFirstTimeVarying)];
}

HazardCovariates average_covariates(Span<const RowPrediction> imputations,
                                    const EventTimeLikelihood& likelihood) {
  const auto count = static_cast<float>(imputations.size);
  HazardCovariates mean;
  mean.risk_score = -likelihood.get_baseline_score();
  mean.time_varying_effects.resize(imputations[0].base.auxiliary_outputs.size());
  for (const RowPrediction& prediction : imputations) {
    mean.risk_score += prediction.stacked.get_extrapolated_score(0) / count;
    for (Index k = 0; k < length(mean.time_varying_effects); ++k)
      mean.time_varying_effects[k] += prediction.base.auxiliary_outputs[k] / count;
  }
  return mean;
}

// Minimises the quadratic approximation of the penalised objective within the bounds, by coordinate
// descent. Returns the largest change of a coefficient.
double take_bounded_newton_step(CoxDerivatives derivatives, Doubles& coefficients) {
  const Index size = length(coefficients);
  Doubles& gradient = derivatives.gradient;
  Doubles& hessian = derivatives.hessian;
  for (Index i = 0; i < size; ++i) {
    const CoefficientPrior& prior = get_coefficient_prior(i);
    gradient[i] += prior.precision * (coefficients[i] - prior.mean);
    hessian[i * size + i] += prior.precision;
  }
  const Doubles start = coefficients;
  for (int sweep = 0; sweep < kEventTime.coordinate_sweep_count; ++sweep) {
    for (Index i = 0; i < size; ++i) {
      const double lower =
          std::max(start[i] - kEventTime.max_step, get_coefficient_prior(i).lower_bound);
      const double updated = std::clamp(coefficients[i] - gradient[i] / hessian[i * size + i],
                                        lower, start[i] + kEventTime.max_step);
      for (Index j = 0; j < size; ++j)
        gradient[j] += hessian[i * size + j] * (updated - coefficients[i]);
      coefficients[i] = updated;
    }
  }
  double max_change = 0;
  for (Index i = 0; i < size; ++i)
    max_change = std::max(max_change, std::abs(coefficients[i] - start[i]));
  return max_change;
}

}  // namespace

std::unique_ptr<Calibrator> EventTimeCalibrator::clone() const {
  return std::make_unique<EventTimeCalibrator>(*this);
}

void EventTimeCalibrator::serialize(Archive& archive) {
  archive.field("hazard_model", hazard_model_);
  archive.field("rate_calibrator", rate_calibrator_);
}

void EventTimeCalibrator::fit(const StackingData& stacking, const CalibrationContext& context,
                              Runtime& runtime) {
  const auto& likelihood = static_cast<const EventTimeLikelihood&>(context.likelihood);
  rate_calibrator_.fit(stacking, context, runtime);

  const TimeGrid grid = likelihood.make_time_grid(stacking.data.observed);
  hazard_model_.time_resolution = likelihood.get_time_resolution();
  hazard_model_.stages = grid.get_stages();
  for (const double time : grid.get_knots()) {
    hazard_model_.reference_cumulative_hazards.push_back(
        likelihood.get_baseline().evaluate(time).cumulative_hazard);
  }
  Index term_count = HazardModel::kFirstTimeVarying;
  for (const LearnerCapabilities& capabilities : context.layout.capabilities)
    term_count += capabilities.auxiliary_output_count / kStageCount;
  for (Index term = 0; term < term_count; ++term)
    hazard_model_.coefficients.push_back(get_coefficient_prior(term).mean);

  std::vector<CoxRow> rows;
  double total_weight = 0;
  double total_risk_score = 0;
  for (const OutOfFoldRow& row : stacking.rows) {
    rows.push_back({row.row, average_covariates(row.as_imputations(), likelihood)});
    total_weight += row.weight;
    total_risk_score += row.weight * rows.back().covariates.risk_score;
  }
  hazard_model_.mean_risk_score = total_weight > 0 ? total_risk_score / total_weight : 0;
  runtime.parallel_for(1, [&](Index, int) {
    fit_coefficients(grid, rows, runtime);
    fit_baseline(grid, rows, likelihood.get_baseline());
  });
}

void EventTimeCalibrator::fit_coefficients(const TimeGrid& grid, Span<const CoxRow> rows,
                                           const Runtime& runtime) {
  for (int iteration = 0; iteration < kEventTime.max_iterations; ++iteration) {
    const double max_change =
        take_bounded_newton_step(differentiate_cox_objective(hazard_model_, grid, rows, runtime),
                                 hazard_model_.coefficients);
    if (max_change < kEventTime.tolerance) break;
  }
}

// Rows without an out-of-fold prediction enter as pseudo-observations with a risk score of 0, whose
// events follow the `reference` hazard. They determine the baseline where no other row is at risk:
// if there are no folds, or if only the early rows of a rolling-origin plan have long follow-up.
void EventTimeCalibrator::fit_baseline(const TimeGrid& grid, Span<const CoxRow> rows,
                                       const PiecewiseLinearHazard& reference) {
  KnotTotals totals(length(grid.get_knots()));
  std::vector<int> is_predicted(grid.get_row_count());
  Doubles terms;
  for (const CoxRow& row : rows) {
    is_predicted[row.row] = 1;
    grid.visit_knots(row.row, [&](Index knot, double events, double exposure) {
      totals.events[knot] += events;
      totals.exposures[knot] +=
          exposure * hazard_model_.compute_hazard_ratio(row.covariates, knot, terms);
    });
  }

  Doubles unpredicted_exposures(grid.get_knots().size());
  for (Index row = 0; row < grid.get_row_count(); ++row) {
    if (is_predicted[row] != 0) continue;
    grid.visit_knots(
        row, [&](Index knot, double, double exposure) { unpredicted_exposures[knot] += exposure; });
  }
  const auto unpredicted_count = static_cast<double>(grid.get_row_count() - rows.size);
  const double weight = kEventTime.max_unpredicted_row_count /
                        std::max(unpredicted_count, kEventTime.max_unpredicted_row_count);
  const HazardCovariates zeros{0, Floats(hazard_model_.coefficients.size() * kStageCount)};
  for (Index knot = 0; knot < length(unpredicted_exposures); ++knot) {
    const double exposure = weight * unpredicted_exposures[knot];
    totals.events[knot] += exposure * reference.evaluate(grid.get_knots()[knot]).hazard;
    totals.exposures[knot] += exposure * hazard_model_.compute_hazard_ratio(zeros, knot, terms);
  }
  hazard_model_.baseline = grid.fit_baseline(std::move(totals));
}

void EventTimeCalibrator::predict(Span<const RowPrediction> imputations,
                                  const CalibrationContext& context,
                                  const CalibrationRequest& request, Mixture& out) {
  const HazardCovariates covariates =
      average_covariates(imputations, static_cast<const EventTimeLikelihood&>(context.likelihood));
  const double exposure = imputations[0].base.exposure;
  if (!request.target.is_mean) return hazard_model_.predict_time(covariates, exposure, out);
  hazard_model_.predict_mean(covariates, exposure,
                             mix_imputations(rate_calibrator_, imputations, context, request), out);
}

}  // namespace metatrees
