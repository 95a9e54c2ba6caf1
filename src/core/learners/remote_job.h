// A learner's name and inputs, in a form that can be sent to another machine.
#ifndef METATREES_LEARNERS_REMOTE_JOB_H
#define METATREES_LEARNERS_REMOTE_JOB_H
#include "learners/base_learner.h"

namespace metatrees {

class LearnerJob {
 public:
  LearnerJob() = default;
  // Borrows the arrays of `inputs`.
  LearnerJob(std::string learner_name, const LearnerInputs& inputs);

  // See BaseLearner::run_tasks(). `likelihood` is that of the inputs.
  std::vector<ArchiveNode> run_tasks(const Likelihood& likelihood, Index first, Index count,
                                     Runtime& runtime) const;
  void serialize(Archive& archive);

 private:
  std::string learner_name_;
  Dataset data_;
  LearnerSettings settings_;
  std::vector<Fold> folds_;
  Array<int> in_stacking_sample_;
  Array<float> null_scores_;
  Array<double> feature_importance_;
  std::vector<Floats> base_scores_;
  Index pilot_index_ = kNone;
  uint64_t seed_ = 0;
};

}  // namespace metatrees
#endif
