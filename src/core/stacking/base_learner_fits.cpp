#include "stacking/base_learner_fits.h"

#include <numeric>

#include "learners/remote_job.h"

namespace metatrees {
namespace {

void compute_feature_ranges(const Dataset& data, BaseLearnerFits& fits) {
  Floats minima(data.get_scaled_row(0), data.get_scaled_row(0) + data.feature_count);
  Floats maxima = minima;
  for (Index row = 1; row < data.row_count; ++row) {
    const float* values = data.get_scaled_row(row);
    for (Index j = 0; j < data.feature_count; ++j) {
      minima[j] = std::min(minima[j], values[j]);
      maxima[j] = std::max(maxima[j], values[j]);
    }
  }
  for (Index j = 0; j < data.feature_count; ++j) {
    if (!data.is_categorical(j)) continue;
    minima[j] = 1;
    maxima[j] = static_cast<float>(data.level_counts[j]);
  }
  fits.feature_minima = std::move(minima);
  fits.feature_maxima = std::move(maxima);
}

// Fits learners one after another, and passes each the scores and importance of the earlier ones.
class LearnerSequence {
 public:
  LearnerSequence(const Dataset& data, const Likelihood& likelihood, const BaseLearnerTask& task)
      : data_(data), likelihood_(likelihood), task_(task) {
    result_.feature_importance.resize(data.feature_count);
    restart();
  }

  // Discards the learners, but keeps their feature importance.
  void restart() {
    result_.fits.learners.clear();
    result_.fits.null_scores = likelihood_.compute_null_scores(data_.response);
    result_.out_of_fold.clear();
    result_.diagnostics.clear();
    scores_.clear();
    pilot_index_ = kNone;
  }

  void fit_learners(bool is_robust, Runtime& runtime) {
    for (const LearnerRegistration& registration : task_.registrations) {
      const std::shared_ptr<BaseLearner> learner = registration.create();
      if (learner->get_capabilities().is_robust != is_robust) continue;
      LearnerInputs inputs{data_,
                           likelihood_,
                           task_.settings,
                           task_.folds,
                           task_.in_stacking_sample,
                           result_.fits.null_scores,
                           result_.feature_importance,
                           scores_,
                           pilot_index_,
                           derive_key(task_.seed, scores_.size())};
      if (const RemoteExecutor& executor = task_.settings.remote_executor) {
        inputs.run_remote_tasks = [&](Index first, Index count) {
          LearnerJob job(registration.name, inputs);
          return executor(Archive::save(job), first, count);
        };
      }
      LearnerFitResult fitted = learner->fit(inputs, runtime);
      if (learner->get_capabilities().is_pilot) pilot_index_ = length(scores_);
      update_importance(fitted.feature_importance);
      scores_.push_back(std::move(fitted.out_of_fold.scores));
      result_.fits.learners.push_back({registration.name, learner});
      result_.out_of_fold.push_back(std::move(fitted.out_of_fold));
      result_.diagnostics.push_back(fitted.diagnostics);
    }
  }

  const std::vector<Floats>& get_scores() const { return scores_; }
  const Doubles& get_feature_importance() const { return result_.feature_importance; }

  BaseLearnerTraining release_result() {
    for (Index learner = 0; learner < length(scores_); ++learner)
      result_.out_of_fold[learner].scores = std::move(scores_[learner]);
    return std::move(result_);
  }

 private:
  // The latest learner that reports any importance replaces the earlier values.
  void update_importance(const Doubles& importance) {
    const double total = std::accumulate(importance.begin(), importance.end(), 0.0);
    if (!(total > 0)) return;
    for (Index j = 0; j < data_.feature_count; ++j)
      result_.feature_importance[j] = importance[j] / total;
  }

  const Dataset& data_;
  const Likelihood& likelihood_;
  const BaseLearnerTask& task_;
  BaseLearnerTraining result_;
  std::vector<Floats> scores_;
  Index pilot_index_ = kNone;
};

}  // namespace

LearnerLayout BaseLearnerFits::get_layout() const {
  LearnerLayout layout{{}, null_scores};
  for (const NamedLearner& named : learners)
    layout.capabilities.push_back(named.learner->get_capabilities());
  return layout;
}

void BaseLearnerFits::serialize(Archive& archive) {
  archive.field("learners", learners);
  archive.field("null_scores", null_scores);
  archive.field("level_counts", level_counts);
  archive.field("feature_minima", feature_minima, level_counts.size());
  archive.field("feature_maxima", feature_maxima, level_counts.size());
  archive.field("trends", trends);
  archive.field("random_effects", random_effects);
}

std::vector<LearnerRegistration> select_learners(const Dataset& data, const Likelihood& likelihood,
                                                 bool has_folds, bool robust_only) {
  const bool can_cross_validate = has_folds && data.count_splittable_features() > 0;
  std::vector<LearnerRegistration> selected;
  for (const LearnerRegistration& registration : get_learner_registry()) {
    const std::unique_ptr<BaseLearner> learner = registration.create();
    const LearnerCapabilities capabilities = learner->get_capabilities();
    const bool is_allowed = can_cross_validate && (capabilities.is_robust || !robust_only);
    if (capabilities.predicts_components ||
        (is_allowed && learner->is_applicable(data, likelihood)))
      selected.push_back(registration);
  }
  return selected;
}

BaseLearnerTraining fit_base_learners(Dataset data, Likelihood& likelihood,
                                      const BaseLearnerTask& task, Runtime& runtime) {
  data.response = likelihood.make_working_response(data.observed);
  LearnerSequence sequence(data, likelihood, task);
  sequence.fit_learners(/*is_robust=*/true, runtime);
  if (!sequence.get_scores().empty()) {
    RefinedResponse refined =
        likelihood.refine(data, sequence.get_scores(), sequence.get_feature_importance());
    data.response = std::move(refined.response);
    if (refined.requires_refit) {
      sequence.restart();
      sequence.fit_learners(/*is_robust=*/true, runtime);
    }
  }
  sequence.fit_learners(/*is_robust=*/false, runtime);

  BaseLearnerTraining training = sequence.release_result();
  training.in_sample.assign(task.in_stacking_sample.begin(), task.in_stacking_sample.end());
  training.fits.level_counts = data.level_counts;
  compute_feature_ranges(data, training.fits);
  // Random validation rows lie within the range of the features, or nearly.
  if (task.settings.effort == Effort::kFull)
    training.fits.trends = fit_feature_trends(data, likelihood, training, runtime);
  return training;
}

std::vector<Floats> cross_validate_robust_learners(Dataset data, const Likelihood& likelihood,
                                                   const BaseLearnerTask& task, Runtime& runtime) {
  data.response = likelihood.make_working_response(data.observed);
  LearnerSequence sequence(data, likelihood, task);
  sequence.fit_learners(/*is_robust=*/true, runtime);
  return sequence.get_scores();
}

}  // namespace metatrees
