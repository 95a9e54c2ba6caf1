// Bindings for SHAP values and treatment effects. R supplies every prediction, so these functions
// are independent of the kind of fit.
#include "convert.h"
#include "explain/censoring_transform.h"
#include "explain/effect_estimator.h"
#include "explain/shapley.h"

using namespace metatrees;

namespace {

Rcpp::NumericMatrix write_row_major_matrix(const Doubles& values, Index row_count,
                                           Index column_count) {
  Rcpp::NumericMatrix matrix = allocate_matrix(row_count, column_count);
  double* output = matrix.begin();
  for (Index i = 0; i < row_count; ++i) {
    for (Index j = 0; j < column_count; ++j) {
      output[i + j * row_count] = values[i * column_count + j];
    }
  }
  return matrix;
}

Background read_background(SEXP list) {
  Background background;
  background.x = read_matrix(get_field(list, "x"));
  background.weights = view_vector<double>(list, "weights");
  background.level_counts = view_vector<int>(list, "level_counts");
  background.feature_group = view_vector<int>(list, "feature_group");
  background.group_count = read_field<int>(list, "group_count");
  return background;
}

Covariates read_covariates(SEXP list) {
  Covariates covariates;
  covariates.x = read_matrix(get_field(list, "x"));
  covariates.level_counts = view_vector<int>(list, "level_counts");
  covariates.outcome_prediction = view_vector<double>(list, "outcome_prediction");
  covariates.knot_predictions = read_matrix(get_field(list, "knot_predictions"));
  covariates.weights = view_vector<double>(list, "weights");
  const Index row_count = covariates.x.rows;
  for (SEXP predictions : List(get_field(list, "treatment_predictions"))) {
    covariates.treatment_predictions.push_back(read_matrix(predictions));
    check_integrity(covariates.treatment_predictions.back().rows == row_count);
  }
  check_integrity(covariates.level_counts.size == covariates.x.cols);
  check_integrity(covariates.outcome_prediction.size == row_count);
  check_integrity(covariates.knot_predictions.rows == row_count);
  check_integrity(covariates.weights.size == row_count);
  return covariates;
}

EffectData read_effect_data(SEXP list) {
  EffectData data;
  data.covariates = read_covariates(list);
  data.y = view_vector<double>(list, "y");
  data.cluster_ids = view_vector<int>(list, "cluster_ids");
  data.has_frequency_weights = read_field<bool>(list, "has_frequency_weights");
  data.event_size = read_field<double>(list, "event_size");
  Index knot_combination_count = 1;
  for (SEXP element : List(get_field(list, "treatments"))) {
    Treatment& treatment = data.treatments.emplace_back();
    treatment.values = view_vector<double>(element, "values");
    treatment.level_count = read_field<int>(element, "level_count");
    treatment.knots = view_vector<double>(element, "knots");
    check_integrity(treatment.values.size == data.y.size);
    knot_combination_count *= treatment.knots.size;
  }
  check_integrity(data.y.size == data.covariates.x.rows);
  check_integrity(knot_combination_count == data.covariates.knot_predictions.cols);
  return data;
}

// Converts R's 1-based indices to 0-based ones.
std::vector<int> read_subgroup_rows(SEXP subgroup, const char* name) {
  std::vector<int> rows;
  for (const int row : view_vector<int>(subgroup, name)) rows.push_back(row - 1);
  return rows;
}

// `matrix` is NULL, or has one column per treatment.
std::vector<TreatmentValues> read_treatment_values(SEXP matrix) {
  if (Rf_isNull(matrix) != 0) return {};
  const MatrixView view = read_matrix(matrix);
  std::vector<TreatmentValues> values;
  for (Index i = 0; i < view.rows; ++i) values.push_back({view(i, 0), view(i, view.cols - 1)});
  return values;
}

}  // namespace

// `predict(x, submodel)` predicts the rows of the matrix `x` with the full model if `submodel` is
// 0, and otherwise with one of `submodel_count` submodels. `background` has the fields of a
// Background, and `tolerance` those of a ToleranceRange.
// [[Rcpp::export(rng = false)]]
SEXP compute_shapley_values_cpp(SEXP predict, int submodel_count, SEXP background, SEXP rows,
                                const std::vector<double>& tolerance) {
  const Background background_data = read_background(background);
  const MatrixView x = read_matrix(rows);
  check_integrity(x.cols == background_data.x.cols && x.cols > 0);
  const Rcpp::Function predict_in_r(predict);
  BlackBoxModel model;
  model.submodel_count = submodel_count;
  model.predict = [&](const Doubles& batch, int submodel) {
    const Index row_count = length(batch) / x.cols;
    const Rcpp::RObject output =
        predict_in_r(write_row_major_matrix(batch, row_count, x.cols), submodel + 1);
    const Span<const double> predictions = view_vector<double>(output);
    check_integrity(predictions.size == row_count);
    return Doubles(predictions.begin(), predictions.end());
  };
  const ShapleyValues result =
      compute_shapley_values(model, background_data, x, {tolerance.at(0), tolerance.at(1)});
  const Index group_count = background_data.group_count;
  return List::create(
      _["values"] = write_row_major_matrix(result.values, x.rows, group_count),
      _["errors"] = write_row_major_matrix(result.standard_errors, x.rows, group_count),
      _["baseline"] = result.baseline);
}

// `training` has the fields of an EffectData and of its Covariates.
// [[Rcpp::export(rng = false)]]
SEXP compute_treatment_terms_cpp(SEXP training, SEXP runtime_options) {
  const EffectData data = read_effect_data(training);
  Runtime runtime = read_runtime(runtime_options);
  Doubles terms;
  // A single task, so that the main thread can poll for interrupts.
  runtime.parallel_for(1, [&](Index, int) {
    const EffectEstimator estimator(data, make_index_sequence(data.y.size), runtime);
    terms = estimator.compute_treatment_terms();
  });
  return to_r(terms);
}

// Each of `subgroups` is fitted to its `estimation_rows` of `training`. It is averaged over its
// `target_rows` of `target`, or of `training` if `target` is NULL. Returns a matrix of estimate,
// standard error and degrees of freedom, with a row for each row of `to` within each subgroup.
// [[Rcpp::export(rng = false)]]
SEXP estimate_effects_cpp(SEXP training, SEXP target, SEXP subgroups, SEXP to, SEXP from,
                          SEXP runtime_options) {
  const EffectData data = read_effect_data(training);
  const bool has_target = Rf_isNull(target) == 0;
  const Covariates target_covariates = has_target ? read_covariates(target) : Covariates();
  const std::vector<TreatmentValues> to_values = read_treatment_values(to);
  const std::vector<TreatmentValues> from_values = read_treatment_values(from);
  std::vector<std::vector<int>> estimation_rows;
  std::vector<TargetPopulation> populations;
  for (SEXP subgroup : List(subgroups)) {
    estimation_rows.push_back(read_subgroup_rows(subgroup, "estimation_rows"));
    TargetPopulation& population = populations.emplace_back();
    population.covariates = has_target ? &target_covariates : &data.covariates;
    population.rows = read_subgroup_rows(subgroup, "target_rows");
  }
  Doubles results;
  Runtime runtime = read_runtime(runtime_options);
  runtime.parallel_for(1, [&](Index, int) {
    std::optional<EffectEstimator> estimator;
    for (Index k = 0; k < length(populations); ++k) {
      const bool needs_fit = k == 0 || estimation_rows[k] != estimation_rows[k - 1];
      if (needs_fit) estimator.emplace(data, estimation_rows[k], runtime);
      for (const EffectEstimate& estimate :
           estimator->estimate_effects(populations[k], to_values, from_values, runtime)) {
        results.insert(results.end(),
                       {estimate.value, estimate.standard_error, estimate.degrees_of_freedom});
      }
    }
  });
  constexpr Index kColumnCount = 3;
  return write_row_major_matrix(results, length(results) / kColumnCount, kColumnCount);
}

// [[Rcpp::export(rng = false)]]
SEXP compute_pseudo_observations_cpp(SEXP event_times, SEXP weights, SEXP strata, SEXP survival,
                                     double horizon) {
  return to_r(compute_pseudo_observations(read_matrix(event_times), view_vector<double>(weights),
                                          view_vector<int>(strata), read_matrix(survival),
                                          horizon));
}
