// Training an ensemble. `spec` is from make_training_spec() in R, and returned rows count from 1.
#include "convert_ensemble.h"
#include "ensemble/pilot.h"
#include "learners/remote_job.h"

using namespace metatrees;

namespace {

Rcpp::RObject write_row_numbers(Span<const int> rows) {
  std::vector<int> numbers(rows.begin(), rows.end());
  for (int& number : numbers) ++number;
  return to_r(numbers);
}

// For each of `rows`, the number of the fold that validates it.
std::vector<int> find_fold_numbers(const ResamplingPlan& plan, Span<const int> rows) {
  std::vector<int> numbers;
  for (const int row : rows) {
    const auto fold =
        std::find_if(plan.folds.begin(), plan.folds.end(), [&](const Fold& candidate) {
          return std::binary_search(candidate.validation_rows.begin(),
                                    candidate.validation_rows.end(), row);
        });
    numbers.push_back(1 + static_cast<int>(fold - plan.folds.begin()));
  }
  return numbers;
}

// Makes `settings` send its work to the functions of make_distributor() in R. `results` keeps what
// they return, from which the learners borrow.
void connect_distributor(SEXP distributor, EnsembleTraining& training, EnsembleSettings& settings,
                         std::vector<Rcpp::RObject>& results) {
  settings.learners.remote_executor = [&, distributor](const ArchiveNode& job, Index first,
                                                       Index count) {
    const Rcpp::Function run_tasks(get_field(distributor, "run_learner_tasks"));
    results.emplace_back(run_tasks(static_cast<int>(count), static_cast<int>(first),
                                   write_archive(job),
                                   save_to_r(training.get_model().response_type)));
    return read_archive(results.back()).children;
  };
  settings.remote_fold_executor = [&, distributor](Index fold_count, Index tree_count) {
    const Rcpp::Function fit_folds(get_field(distributor, "fit_folds"));
    results.emplace_back(fit_folds(static_cast<int>(fold_count), static_cast<int>(tree_count)));
    return read_archive(results.back()).children;
  };
}

}  // namespace

// On a worker: BaseLearner::run_tasks() for a LearnerJob. `indices` are consecutive, and index 1 is
// task `first_task`.
// [[Rcpp::export(rng = false)]]
SEXP run_learner_tasks_cpp(std::vector<int> indices, int first_task, SEXP job, SEXP likelihood,
                           SEXP run) {
  Runtime runtime = read_runtime(run);
  ArchiveNode results;
  results.children = load_from_r<LearnerJob>(job).run_tasks(
      *load_from_r<NamedLikelihood>(likelihood).likelihood, first_task + indices.at(0) - 1,
      length(indices), runtime);
  return write_archive(results);
}

// On a worker: a FoldModel for each of `indices`, which count the folds of a nested plan from 1.
// [[Rcpp::export(rng = false)]]
SEXP fit_folds_cpp(const std::vector<int>& indices, SEXP spec, int tree_count, SEXP run) {
  Runtime runtime = read_runtime(run);
  const EnsembleSettings settings = read_ensemble_settings(spec);
  EnsembleTraining training(read_dataset(spec), settings);
  training.prepare(runtime);
  List models;
  for (const int index : indices) {
    FoldModel model = training.fit_fold(index - 1, tree_count, runtime);
    models.push_back(save_to_r(model));
  }
  return models;
}

// `distributor` is NULL to work locally.
// [[Rcpp::export(rng = false)]]
SEXP train_ensemble_cpp(SEXP spec, SEXP distributor, SEXP run) {
  Runtime runtime = read_runtime(run);
  EnsembleSettings settings = read_ensemble_settings(spec);
  EnsembleTraining training(read_dataset(spec), settings);
  std::vector<Rcpp::RObject> remote_results;
  if (Rf_isNull(distributor) == 0)
    connect_distributor(distributor, training, settings, remote_results);
  const HeldOutPredictions held_out = train_ensemble(training, runtime);
  const ResamplingPlan& plan = training.get_plan();
  return List::create(
      _["ensemble"] = save_to_r(training.get_model()),
      _["resampling"] = List::create(_["method"] = plan.get_method_name(),
                                     _["fold_count"] = static_cast<int>(plan.folds.size()),
                                     _["is_nested"] = plan.is_nested),
      _["feature_importance"] = to_r(training.get_feature_importance()),
      _["variance_components"] = to_r(training.get_variance_components()),
      _["held_out"] = List::create(_["rows"] = write_row_numbers(held_out.rows),
                                   _["folds"] = to_r(find_fold_numbers(plan, held_out.rows)),
                                   _["mixtures"] = write_packed_mixtures(held_out.mixtures),
                                   _["means"] = to_r(held_out.means),
                                   _["variances"] = to_r(held_out.variances)));
}

// The folds that train_ensemble_cpp() uses for the same `spec`.
// [[Rcpp::export(rng = false)]]
SEXP make_folds_cpp(SEXP spec) {
  const EnsembleSettings settings = read_ensemble_settings(spec);
  const EnsembleTraining training(read_dataset(spec), settings);
  List folds;
  for (const Fold& fold : training.get_plan().folds) {
    folds.push_back(List::create(_["training_rows"] = write_row_numbers(fold.training_rows),
                                 _["validation_rows"] = write_row_numbers(fold.validation_rows)));
  }
  return folds;
}

// `spec` needs only the fields that read_dataset() reads.
// [[Rcpp::export(rng = false)]]
SEXP cross_validate_pilot_cpp(SEXP spec, SEXP run) {
  Runtime runtime = read_runtime(run);
  const PilotPredictions pilot = cross_validate_pilot(read_dataset(spec), runtime);
  return List::create(_["predictions"] = to_r(pilot.predictions),
                      _["is_parametric"] = to_r(pilot.is_parametric),
                      _["feature_importance"] = to_r(pilot.feature_importance));
}
