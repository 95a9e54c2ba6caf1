// Hooks through which the tests reach steps of train_ensemble(). `spec` is as for
// train_ensemble_cpp().
#include "calibration/variance_objective.h"
#include "convert_ensemble.h"

using namespace metatrees;

namespace {

// The value and gradient of `objective` at its prior mean plus each column of `offsets`, whose rows
// are recycled. Returns a matrix with the value in its first row.
template <class Objective>
SEXP evaluate_near_prior_mean(Objective& objective, SEXP offsets) {
  const MatrixView view = read_matrix(offsets);
  const Index size = length(objective.get_prior_mean());
  Rcpp::NumericMatrix out = allocate_matrix(1 + size, view.cols);
  for (Index column = 0; column < view.cols; ++column) {
    Doubles parameters = objective.get_prior_mean();
    for (Index j = 0; j < size; ++j) parameters[j] += view(j % view.rows, column);
    Doubles gradient(size);
    out[column * (1 + size)] = objective.evaluate(parameters, gradient);
    std::copy(gradient.begin(), gradient.end(), out.begin() + column * (1 + size) + 1);
  }
  return out;
}

}  // namespace

// Each out-of-fold row's number, and its learners' and null scores on the link scale.
// [[Rcpp::export(rng = false)]]
SEXP predict_base_out_of_fold_cpp(SEXP spec, SEXP run) {
  Runtime runtime = read_runtime(run);
  const EnsembleSettings settings = read_ensemble_settings(spec);
  EnsembleTraining training(read_dataset(spec), settings);
  training.fit_base_learners(runtime);
  const StackingData stacking = training.get_stacking_data();
  std::vector<int> rows;
  Doubles scores;
  for (const OutOfFoldRow& row : stacking.rows) {
    rows.push_back(row.row + 1);
    for (const Floats* values : {&row.base.scores, &row.base.null_scores}) {
      for (Index index = 0; index < length(*values); ++index) {
        const ScoreScale scale =
            stacking.likelihood.get_score_scale(index % stacking.layout.get_output_count());
        scores.push_back(scale.origin + scale.unit * (*values)[index]);
      }
    }
  }
  return List::create(_["rows"] = to_r(rows), _["scores"] = to_r(scores));
}

// `name` is "stacker" or "variance". See evaluate_near_prior_mean().
// [[Rcpp::export(rng = false)]]
SEXP evaluate_ensemble_objective_cpp(SEXP spec, const std::string& name, SEXP offsets, SEXP run) {
  Runtime runtime = read_runtime(run);
  const EnsembleSettings settings = read_ensemble_settings(spec);
  EnsembleTraining training(read_dataset(spec), settings);
  train_ensemble(training, runtime);
  const StackingData stacking = training.get_stacking_data();
  const Stacker& stacker = training.get_model().stacker;
  if (name == "variance") {
    VarianceObjective objective(stacking, VarianceModel().fit(stacking, stacker, 0), 0);
    return evaluate_near_prior_mean(objective, offsets);
  }
  StackerObjective objective = stacker.make_objective(stacking, get_stacker_options(stacking), 0);
  objective.update_loss(objective.get_prior_mean());
  return evaluate_near_prior_mean(objective, offsets);
}

// For each column of `scores`: the loss of row `row`, its negative gradient and its curvature.
// [[Rcpp::export(rng = false)]]
SEXP evaluate_likelihood_cpp(SEXP spec, int row, SEXP scores, SEXP run) {
  Runtime runtime = read_runtime(run);
  const EnsembleSettings settings = read_ensemble_settings(spec);
  EnsembleTraining training(read_dataset(spec), settings);
  training.fit_base_learners(runtime);
  const StackingData stacking = training.get_stacking_data();
  const MatrixView view = read_matrix(scores);
  check_integrity(view.rows == stacking.layout.get_output_count());
  Doubles out;
  Floats derivatives(2 * view.rows);
  for (Index column = 0; column < view.cols; ++column) {
    const Floats point(view.column(column), view.column(column + 1));
    out.push_back(stacking.likelihood.compute_loss(stacking.data.response, row - 1, point.data(),
                                                   derivatives.data(), &derivatives[view.rows]));
    out.insert(out.end(), derivatives.begin(), derivatives.end());
  }
  return to_r(out);
}
