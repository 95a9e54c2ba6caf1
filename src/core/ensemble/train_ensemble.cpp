#include "ensemble/train_ensemble.h"

#include "stacking/intercept_balance.h"
#include "stacking/mixed_model.h"

namespace metatrees {
namespace {

// The stacker and the calibrator learn from at most this many rows. Bounds their cost.
constexpr Index kMaxStackingRows = 16000;
// Under a nested plan, the fit to all rows chooses its number of trees on at most this many.
constexpr Index kMaxTuningRows = 3000;
// A calibrator conditions on about this many features, so more would have to be selected.
constexpr Index kMaxUnselectedFeatures = 18;
// The base learners' part of the time of a fit, for the progress bar.
constexpr double kLearnerProgressFraction = 0.85;

// The random streams of one fit.
enum EnsembleStream { kPlanStream, kSampleStream, kLearnerStream, kOrderStream, kCalibratorStream };

// Adapts configure() to Archive::load().
template <class Configurable>
struct SettingsLoader {
  Configurable& target;
  void serialize(Archive& archive) { target.configure(archive); }
};

template <class Configurable>
void load_settings(const ArchiveNode& settings, Configurable& target) {
  SettingsLoader<Configurable> loader{target};
  Archive::load(settings, loader);
}

}  // namespace

EnsembleTraining::EnsembleTraining(Dataset data, const EnsembleSettings& settings)
    : data_(std::move(data)), settings_(settings) {
  const ResponseType& type = find_response_type(settings.response_type);
  model_.response_type = {type.name, type.create_likelihood()};
  model_.calibrator = type.create_calibrator();
  load_settings(settings.response_settings, *model_.response_type.likelihood);
  load_settings(settings.response_settings, *model_.calibrator);
  plan_ = make_resampling_plan(data_, model_.get_likelihood().get_strata(data_.observed),
                               derive_key(settings.seed, kPlanStream));
  if (settings.is_trial && data_.times.empty()) plan_.is_nested = false;
}

void EnsembleTraining::prepare(Runtime& runtime) {
  model_.scaler.fit(data_.get_raw_features(), runtime);
  data_.scale_features(model_.scaler);
  Likelihood& likelihood = *model_.response_type.likelihood;
  configured_likelihood_ = likelihood.clone();
  likelihood.fit(data_, runtime);
  data_.response = likelihood.make_working_response(data_.observed);
  learners_ =
      select_learners(data_, likelihood, !plan_.folds.empty(), settings_.robust_learners_only);
  in_stacking_sample_ = draw_stacking_sample(plan_.folds, data_.row_count, kMaxStackingRows,
                                             derive_key(settings_.seed, kSampleStream));
}

BaseLearnerTask EnsembleTraining::make_task() const {
  return {learners_, settings_.learners, plan_.folds, in_stacking_sample_,
          derive_key(settings_.seed, kLearnerStream)};
}

FoldModel EnsembleTraining::fit_fold(Index index, Index tree_count, Runtime& runtime) const {
  return fit_fold_model(data_, *configured_likelihood_, make_task(), index, tree_count, runtime);
}

// The fit to all rows cross-validates itself only to tune its learners.
BaseLearnerTraining EnsembleTraining::fit_nested_learners(Runtime& runtime) {
  Likelihood& likelihood = *model_.response_type.likelihood;
  const uint64_t seed = make_task().seed;
  const std::vector<Fold> folds = make_k_folds(data_, likelihood.get_strata(data_.observed), seed);
  const std::vector<int> in_sample =
      draw_stacking_sample(folds, data_.row_count, kMaxTuningRows, seed);
  BaseLearnerTraining training = fit_mixed_model(
      data_, likelihood, {learners_, settings_.learners, folds, in_sample, seed}, runtime);
  for (LearnerDiagnostics& diagnostics : training.diagnostics) {
    diagnostics.optimism = 0;
    diagnostics.loo_to_cv_error_ratio = 1;
  }

  const Index tree_count = training.diagnostics.back().tree_count;
  std::vector<ArchiveNode> remote_results;
  if (settings_.remote_fold_executor)
    remote_results = settings_.remote_fold_executor(length(plan_.folds), tree_count);
  const auto get_fold_model = [&](Index index) {
    if (remote_results.empty()) return fit_fold(index, tree_count, runtime);
    FoldModel model{configured_likelihood_->clone(), {}};
    Archive::load(remote_results[index], model);
    return model;
  };
  rows_ =
      predict_nested_folds(data_, plan_, in_stacking_sample_, get_fold_model, likelihood, runtime);
  return training;
}

void EnsembleTraining::fit_base_learners(Runtime& runtime) {
  prepare(runtime);
  Likelihood& likelihood = *model_.response_type.likelihood;
  const double fit_count = plan_.is_nested ? 1.0 + static_cast<double>(plan_.folds.size()) : 1;
  runtime.set_progress_weight(kLearnerProgressFraction / fit_count);
  BaseLearnerTraining training = plan_.is_nested
                                     ? fit_nested_learners(runtime)
                                     : fit_mixed_model(data_, likelihood, make_task(), runtime);
  if (!plan_.is_nested) {
    rows_ = collect_shared_predictions(data_, in_stacking_sample_, training);
    add_cross_fitted_intercepts(data_, likelihood, training, plan_.folds, rows_, runtime);
  }
  model_.base_learners = std::move(training.fits);
  layout_ = model_.base_learners.get_layout();
  diagnostics_ = std::move(training.diagnostics);
  feature_importance_ = std::move(training.feature_importance);
  variance_components_ = std::move(training.variance_components);
  data_.response = likelihood.make_working_response(data_.observed);
  prepare_out_of_fold_rows();
  select_calibration_features();
}

void EnsembleTraining::prepare_out_of_fold_rows() {
  Random random(settings_.seed, kOrderStream);
  for (Index i = 0; i < length(rows_); ++i) {
    std::swap(rows_[i], rows_[i + random.uniform_index(length(rows_) - i)]);
    rows_[i].weight = data_.get_weight(rows_[i].row);
    match_between_tree_variance(rows_[i].base.components, diagnostics_.back().tree_count);
  }
}

// Importance comes from the responses of all rows. Under a nested plan, a selection by it would
// leak those into the calibrator's own out-of-fold predictions, so it gets all features or none.
void EnsembleTraining::select_calibration_features() {
  if (plan_.is_nested && data_.count_splittable_features() > kMaxUnselectedFeatures) return;
  for (int j = 0; j < data_.feature_count; ++j) {
    if (data_.allows_split[j] != 0) calibration_features_.push_back(j);
  }
  std::stable_sort(calibration_features_.begin(), calibration_features_.end(),
                   [&](int a, int b) { return feature_importance_[a] > feature_importance_[b]; });
}

StackingData EnsembleTraining::get_stacking_data() const {
  return {data_,
          model_.get_likelihood(),
          layout_,
          rows_,
          diagnostics_,
          calibration_features_,
          diagnostics_.back().tree_count,
          derive_key(settings_.seed, kCalibratorStream),
          data_.times.empty() && data_.row_count > kMaxStackingRows};
}

HeldOutPredictions EnsembleTraining::stack_and_calibrate(Runtime& runtime) {
  const StackingData stacking = get_stacking_data();
  const std::unique_ptr<Calibrator> unfitted_calibrator = model_.calibrator->clone();
  fit_stacker_and_calibrator(stacking, rows_, model_.stacker, *model_.calibrator, runtime);
  runtime.set_progress_weight(1 - kLearnerProgressFraction);
  // Rolling-origin folds are not exchangeable, so one cannot be calibrated on the others.
  const bool is_cross_fitted =
      settings_.reports_held_out_scores && plan_.is_nested && data_.times.empty();
  HeldOutPredictions held_out =
      is_cross_fitted ? cross_fit_held_out(*unfitted_calibrator, stacking, plan_.folds, runtime)
                      : predict_held_out(model_, stacking, runtime);
  // These read in-sample predictions, so they follow the held-out ones.
  model_.calibrator->balance_in_sample(stacking, model_.base_learners,
                                       {model_.get_likelihood(), layout_, model_.stacker}, runtime);
  balance_intercepts(stacking, model_.base_learners, model_.stacker, runtime);
  return held_out;
}

HeldOutPredictions train_ensemble(EnsembleTraining& training, Runtime& runtime) {
  training.fit_base_learners(runtime);
  return training.stack_and_calibrate(runtime);
}

}  // namespace metatrees
