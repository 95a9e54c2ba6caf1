// Fits the base learners to one set of rows, in the order of the registry.
#ifndef METATREES_STACKING_BASE_LEARNER_FITS_H
#define METATREES_STACKING_BASE_LEARNER_FITS_H
#include "learners/registry.h"
#include "stacking/base_prediction.h"
#include "stacking/feature_trends.h"
#include "stacking/random_effects.h"

namespace metatrees {

struct BaseLearnerFits {
  std::vector<NamedLearner> learners;
  Floats null_scores;
  // For each feature. The range is of its scaled training values.
  Array<int> level_counts;
  Array<float> feature_minima;
  Array<float> feature_maxima;
  std::vector<FeatureTrend> trends;
  RandomEffects random_effects;

  LearnerLayout get_layout() const;
  void serialize(Archive& archive);
};

// What fit_base_learners() is to fit, and on which folds the learners cross-validate themselves.
struct BaseLearnerTask {
  Span<const LearnerRegistration> registrations;
  const LearnerSettings& settings;
  Span<const Fold> folds;
  Span<const int> in_stacking_sample;
  uint64_t seed;
};

struct BaseLearnerTraining {
  std::vector<int> in_sample;  // BaseLearnerTask::in_stacking_sample.
  BaseLearnerFits fits;
  std::vector<LearnerPredictions> out_of_fold;  // For each learner.
  std::vector<LearnerDiagnostics> diagnostics;  // Likewise.
  Doubles feature_importance;                   // Sums to 1, or to 0.
  InputScores input_scores;  // Those that the random effects were fitted to, if there are any.
  // With groups, for each output: the variance of each factor's intercepts and then the dispersion,
  // in the units of the link.
  Doubles variance_components;
};

// The learners that apply to a dataset. `robust_only` leaves out those that are slow to tune.
std::vector<LearnerRegistration> select_learners(const Dataset& data, const Likelihood& likelihood,
                                                 bool has_folds, bool robust_only);

// `likelihood` has been fitted to `data`. Its nuisance parameters may be refined.
BaseLearnerTraining fit_base_learners(Dataset data, Likelihood& likelihood,
                                      const BaseLearnerTask& task, Runtime& runtime);

// The out-of-fold scores of each robust learner.
std::vector<Floats> cross_validate_robust_learners(Dataset data, const Likelihood& likelihood,
                                                   const BaseLearnerTask& task, Runtime& runtime);

}  // namespace metatrees
#endif
