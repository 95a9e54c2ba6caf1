// The whole of one fit, for every response type:
//
//   1. Scale the features and choose the ResamplingPlan.
//   2. Fit the likelihood and the base learners to all rows.
//   3. Get the learners' out-of-fold predictions under the plan.
//   4. Fit the Stacker, and then the Calibrator, to those predictions.
//   5. Predict the out-of-fold rows through both, for held_out() and summary(). Under a nested
//      k-fold plan, these two are cross-fitted as well.
#ifndef METATREES_ENSEMBLE_TRAIN_ENSEMBLE_H
#define METATREES_ENSEMBLE_TRAIN_ENSEMBLE_H
#include "ensemble/ensemble_model.h"
#include "ensemble/held_out.h"
#include "stacking/out_of_fold.h"

namespace metatrees {

struct EnsembleSettings {
  std::string response_type;
  ArchiveNode response_settings;  // For Likelihood::configure() and Calibrator::configure().
  LearnerSettings learners;
  // Calls EnsembleTraining::fit_fold() for every fold of a nested plan, on other machines. Empty to
  // work locally.
  std::function<std::vector<ArchiveNode>(Index fold_count, Index tree_count)> remote_fold_executor;
  bool robust_learners_only = false;
  // Whether held-out scores will be reported. If not, step 5 is never cross-fitted.
  bool reports_held_out_scores = true;
  // Whether its held-out scores serve only to compare it with a like fit. Their optimism is then
  // harmless, so its k-fold plan is never nested.
  bool is_trial = false;
  uint64_t seed = 0;
};

// The state of a fit between its steps.
class EnsembleTraining {
 public:
  // `data` has no scaled features or working response yet. The executor of `settings` may read
  // get_model().response_type while the learners are fitted.
  EnsembleTraining(Dataset data, const EnsembleSettings& settings);

  // Step 1, and the likelihood's part of step 2.
  void prepare(Runtime& runtime);
  // After prepare(), one fold of a nested plan. `tree_count` is that of the fit to all rows.
  FoldModel fit_fold(Index index, Index tree_count, Runtime& runtime) const;

  // Steps 1 to 3.
  void fit_base_learners(Runtime& runtime);
  StackingData get_stacking_data() const;

  // Steps 4 and 5.
  HeldOutPredictions stack_and_calibrate(Runtime& runtime);

  EnsembleModel& get_model() { return model_; }
  const ResamplingPlan& get_plan() const { return plan_; }
  const Doubles& get_feature_importance() const { return feature_importance_; }
  // See BaseLearnerTraining.
  const Doubles& get_variance_components() const { return variance_components_; }

 private:
  BaseLearnerTask make_task() const;
  BaseLearnerTraining fit_nested_learners(Runtime& runtime);
  void prepare_out_of_fold_rows();
  void select_calibration_features();

  Dataset data_;
  const EnsembleSettings& settings_;
  EnsembleModel model_;
  ResamplingPlan plan_;
  std::unique_ptr<Likelihood> configured_likelihood_;  // Before any fit.
  std::vector<LearnerRegistration> learners_;
  std::vector<int> in_stacking_sample_;
  LearnerLayout layout_;
  std::vector<OutOfFoldRow> rows_;
  std::vector<LearnerDiagnostics> diagnostics_;
  Doubles feature_importance_;
  Doubles variance_components_;
  std::vector<int> calibration_features_;
};

// Runs every step. The fitted model is then training.get_model().
HeldOutPredictions train_ensemble(EnsembleTraining& training, Runtime& runtime);

}  // namespace metatrees
#endif
