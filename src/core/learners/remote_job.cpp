#include "learners/remote_job.h"

#include "learners/registry.h"

namespace metatrees {

LearnerJob::LearnerJob(std::string learner_name, const LearnerInputs& inputs)
    : learner_name_(std::move(learner_name)),
      data_(inputs.data),
      settings_(inputs.settings),
      folds_(inputs.folds.begin(), inputs.folds.end()),
      in_stacking_sample_(inputs.in_stacking_sample.data, inputs.in_stacking_sample.size),
      null_scores_(inputs.null_scores.data, inputs.null_scores.size),
      feature_importance_(inputs.feature_importance.data, inputs.feature_importance.size),
      base_scores_(inputs.base_scores.begin(), inputs.base_scores.end()),
      pilot_index_(inputs.pilot_index),
      seed_(inputs.seed) {}

std::vector<ArchiveNode> LearnerJob::run_tasks(const Likelihood& likelihood, Index first,
                                               Index count, Runtime& runtime) const {
  const LearnerInputs inputs{
      data_,        likelihood,          settings_,    folds_,       in_stacking_sample_,
      null_scores_, feature_importance_, base_scores_, pilot_index_, seed_};
  return create_learner(learner_name_)->run_tasks(inputs, first, count, runtime);
}

void LearnerJob::serialize(Archive& archive) {
  archive.field("learner_name", learner_name_);
  archive.field("data", data_);
  archive.field("max_depth", settings_.tree_prior.max_depth);
  archive.field("split_prob", settings_.tree_prior.split_prob);
  archive.field("feature_weights", settings_.tree_prior.feature_weights, data_.feature_count);
  archive.field("has_default_regressors", settings_.has_default_regressors);
  auto effort = static_cast<int>(settings_.effort);
  archive.field("effort", effort);
  settings_.effort = static_cast<Effort>(effort);
  archive.field("folds", folds_);
  archive.field("in_stacking_sample", in_stacking_sample_, data_.row_count);
  archive.field("null_scores", null_scores_);
  archive.field("feature_importance", feature_importance_, data_.feature_count);
  Index learner_count = length(base_scores_);
  archive.field("learner_count", learner_count);
  base_scores_.resize(learner_count);
  for (Index learner = 0; learner < learner_count; ++learner)
    archive.field(("scores_" + std::to_string(learner)).c_str(), base_scores_[learner]);
  archive.field("pilot_index", pilot_index_);
  std::string seed = std::to_string(seed_);  // R has no type for 64 bits.
  archive.field("seed", seed);
  seed_ = std::stoull(seed);
}

}  // namespace metatrees
