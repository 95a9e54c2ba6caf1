// Gradient boosting (boosting_trainer.h) as a base learner. The result averages the folds' models.
#include "learners/boosting/boosting_trainer.h"

namespace metatrees {
namespace {

// All are chosen empirically.
constexpr BoostingBudget kFullBudget{{30, 2}, 0.2, 3000, 400};
constexpr BoostingBudget kReducedBudget{{14, 2}, 0.3, 1500, 200};
constexpr BoostingBudget kScreeningBudget{{7, 2}, 0.3, 600, 200};
// Up to this many rows, a continuous outcome and classes get these numbers of batches. With more,
// the numbers grow as the root of the rows.
constexpr double kReferenceRowCount = 2500;
constexpr double kContinuousBatchCount = 10;
constexpr double kClassBatchCount = 18;
constexpr double kClassLearningRate = 0.3;

// A response that still gains from boosting after a few batches has little noise or many rows. In
// the first case the other learners predict it better, unless they build on boosting, as the
// meta-trees of a rate do.
BoostingBudget select_budget(const LearnerInputs& inputs) {
  if (inputs.settings.effort == Effort::kScreening) return kScreeningBudget;
  const Link link = inputs.likelihood.get_link();
  if (link == Link::kLog) return kFullBudget;
  const double relative_size = static_cast<double>(inputs.data.row_count) / kReferenceRowCount;
  const double batch_count = (link == Link::kIdentity ? kContinuousBatchCount : kClassBatchCount) *
                             std::sqrt(std::max(relative_size, 1.0));
  BoostingBudget budget = inputs.settings.effort == Effort::kFull ? kFullBudget : kReducedBudget;
  budget.schedule.max_iterations =
      std::min(static_cast<int>(batch_count), budget.schedule.max_iterations);
  if (link == Link::kLogit) budget.learning_rate = kClassLearningRate;
  return budget;
}

class BoostingLearner : public IterativeLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.is_robust = true;
    capabilities.is_pilot = true;
    return capabilities;
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    LearnerFitResult result;
    result.feature_importance.resize(inputs.data.feature_count);
    BoostedTreesBuilder all_folds;
    std::vector<BoostedTrees> fold_models;
    for (const IterationRecords& records : train_folds(inputs, runtime)) {
      BoostedTreesBuilder fold_model;
      BatchRecord record;
      for (const ArchiveNode& node : records) {
        Archive::load(node, record);
        fold_model.append(record.batch);
      }
      for (Index j = 0; j < length(record.feature_gains); ++j)
        result.feature_importance[j] += record.feature_gains[j];
      fold_models.push_back(fold_model.build(1));
      all_folds.append(fold_models.back());
    }
    const auto add_scores = [&](Index fold, const FeatureBlock& block, float* scores) {
      fold_models[fold].add_scores(block, inputs.null_scores.size, scores);
    };
    result.out_of_fold.scores = predict_out_of_fold(inputs, add_scores, runtime);
    model_ = all_folds.build(1 / static_cast<float>(std::max<Index>(inputs.folds.size, 1)));
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    model_.add_scores(block, context.null_scores.size, out.scores.data());
  }

  void serialize(Archive& archive) override { model_.serialize(archive); }

 private:
  EarlyStoppingSchedule get_schedule(const LearnerInputs& inputs) const override {
    return select_budget(inputs).schedule;
  }
  std::unique_ptr<FoldTrainer> create_trainer(const LearnerInputs& inputs,
                                              Index fold) const override {
    return create_boosting_trainer(inputs, fold, select_budget(inputs));
  }

  BoostedTrees model_;
};

}  // namespace

std::unique_ptr<BaseLearner> create_boosting_learner() {
  return std::make_unique<BoostingLearner>();
}

}  // namespace metatrees
