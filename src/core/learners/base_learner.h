// The interface of a base learner: a model whose out-of-fold predictions the stacker combines.
// Learners are fitted in the order of learners/registry.cpp, and each sees the results of the
// earlier ones. The rest of the pipeline knows a learner only by its capabilities.
#ifndef METATREES_LEARNERS_BASE_LEARNER_H
#define METATREES_LEARNERS_BASE_LEARNER_H
#include "data/resampling_plan.h"
#include "learners/predictions.h"
#include "likelihoods/likelihood.h"

namespace metatrees {

struct LearnerCapabilities {
  // It tolerates outliers, so it is fitted before Likelihood::refine().
  bool is_robust = false;
  // Its scores are the reference for the learners after it. The first learner has this.
  bool is_pilot = false;
  // It has about one parameter for each feature, which bounds the sampling variance of its scores.
  bool is_parametric = false;
  // It selects among many features, so the stacker favours it if they outnumber the rows.
  bool is_sparse = false;
  // Its scores are continuous in the numeric features.
  bool is_smooth = false;
  // Its scores are meaningful beyond the range of the training features.
  bool extrapolates = false;
  // It fills LearnerPredictions::variances.
  bool predicts_variance = false;
  // It fills LearnerPredictions::components, and reads FeatureBlock::base_scores. The last learner
  // has this, and is the only one to be fitted even without folds or usable features.
  bool predicts_components = false;
  // The number of LearnerPredictions::auxiliary_outputs for each row.
  Index auxiliary_output_count = 0;
  // Added to the prior mean of the log of its stacking weight.
  double prior_log_weight = 0;
};

// Runs BaseLearner::run_tasks() on other machines, for a LearnerJob (remote_job.h).
using RemoteExecutor =
    std::function<std::vector<ArchiveNode>(const ArchiveNode& job, Index first, Index count)>;

// How much work a learner does.
enum class Effort {
  kFull,
  kReduced,    // For a fit that is not returned: a nested k-fold, a trial, a nuisance model.
  kScreening,  // Rough scores suffice, as they do for ensemble/pilot.h.
};

// The user's settings, and the purpose of the fit.
struct LearnerSettings {
  // Between these limits, the number of meta-trees follows from their out-of-fold gain.
  Index min_tree_count = 0;
  Index max_tree_count = 0;
  TreePrior tree_prior{};
  bool has_default_regressors = true;  // If so, leaves may regress on any feature or base score.
  Effort effort = Effort::kFull;
  RemoteExecutor remote_executor;  // Empty to work locally.
};

// All that a learner may learn from. Under a nested plan, `data` has one fold's training rows only.
struct LearnerInputs {
  const Dataset& data;
  const Likelihood& likelihood;
  const LearnerSettings& settings;
  // Each row is a validation row of exactly one. Empty only for a learner that predicts components.
  Span<const Fold> folds;
  // For each row, whether the stacker reads its out-of-fold prediction.
  Span<const int> in_stacking_sample;
  Span<const float> null_scores;
  Span<const double> feature_importance;  // From the earlier learners. Sums to 1, or to 0.
  Span<const Floats> base_scores;         // Out of fold, from each earlier learner.
  Index pilot_index;                      // Into `base_scores`; kNone if that is empty.
  uint64_t seed;
  // BaseLearner::run_tasks() for these inputs, on other machines. Empty to work locally.
  std::function<std::vector<ArchiveNode>(Index first, Index count)> run_remote_tasks = nullptr;
};

struct LearnerDiagnostics {
  // Leave-one-out error over cross-validated error, if the learner can compute it.
  double loo_to_cv_error_ratio = 1;
  // Turns LearnerPredictions::variances into the sampling variance of the scores.
  double sampling_variance_ratio = 0;
  // The log probability that its out-of-fold scores gain from tuning that the folds share, as
  // estimated by Akaike's criterion.
  double optimism = 0;
  Index tree_count = 0;  // Of a learner that predicts components.
};

struct LearnerFitResult {
  // For each row of the dataset, from a model that was not trained on that row's fold. But there
  // are components only for the rows of the stacking sample, in order. Only those rows need scores
  // and variances if the learner predicts components, or if there are more than kLargeRowCount
  // rows.
  LearnerPredictions out_of_fold;
  Doubles feature_importance;  // Non-negative, on any scale. May be empty.
  LearnerDiagnostics diagnostics;
};

// What a learner needs, beside its own parameters, to predict.
struct PredictionContext {
  const Likelihood& likelihood;
  Span<const float> null_scores;
  Span<const int> level_counts;
  Index pilot_index;  // Among the learners of FeatureBlock::base_scores; kNone if there are none.
  PredictionTarget target;
};

class BaseLearner {
 public:
  virtual ~BaseLearner() = default;
  virtual LearnerCapabilities get_capabilities() const = 0;

  // Whether the ensemble includes this learner. It is asked once, about all rows. fit() must then
  // succeed on the training rows of any fold, if need be by predicting the null scores.
  virtual bool is_applicable(const Dataset& /*data*/, const Likelihood& /*likelihood*/) const {
    return true;
  }

  virtual LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) = 0;

  // Runs `count` of the independent parts of fit(), such as folds or trees, from index `first`. A
  // result depends only on `inputs` and its index, so any machine gives the same one.
  virtual std::vector<ArchiveNode> run_tasks(const LearnerInputs& /*inputs*/, Index /*first*/,
                                             Index /*count*/, Runtime& /*runtime*/) const {
    return {};
  }

  // `out` arrives from LearnerPredictions::reset(). Several threads may call this at once.
  virtual void predict(const FeatureBlock& block, const PredictionContext& context,
                       LearnerPredictions& out) const = 0;

  virtual void serialize(Archive& archive) = 0;
};

}  // namespace metatrees
#endif
