#include "ensemble/pilot.h"

#include "learners/registry.h"
#include "likelihoods/gaussian.h"

namespace metatrees {

PilotPredictions cross_validate_pilot(Dataset data, Runtime& runtime) {
  constexpr uint64_t kSeed = 0;  // What is inferred about a response does not depend on `seed`.
  FeatureScaler scaler;
  scaler.fit(data.get_raw_features(), runtime);
  data.scale_features(scaler);
  GaussianLikelihood likelihood;
  likelihood.fit(data, runtime);
  const ScoreScale scale = likelihood.get_score_scale(0);
  const std::vector<Fold> folds = make_k_folds(data, likelihood.get_strata(data.observed), kSeed);
  const std::vector<int> all_rows(data.row_count, 1);
  const Floats null_scores = likelihood.compute_null_scores(data.response);
  const Doubles no_importance(data.feature_count);
  LearnerSettings settings;
  settings.effort = Effort::kScreening;
  const LearnerInputs inputs{data,        likelihood,    settings, folds, all_rows,
                             null_scores, no_importance, {},       kNone, kSeed};

  PilotPredictions result;
  for (const LearnerRegistration& registration : get_learner_registry()) {
    const std::unique_ptr<BaseLearner> learner = registration.create();
    const LearnerCapabilities capabilities = learner->get_capabilities();
    if (!capabilities.is_robust || capabilities.is_sparse) continue;
    const LearnerFitResult fitted = learner->fit(inputs, runtime);
    for (const float score : fitted.out_of_fold.scores)
      result.predictions.push_back(scale.origin + scale.unit * score);
    result.is_parametric.push_back(capabilities.is_parametric ? 1 : 0);
    if (capabilities.is_pilot) result.feature_importance = fitted.feature_importance;
  }
  return result;
}

}  // namespace metatrees
