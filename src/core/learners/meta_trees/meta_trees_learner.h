// The base learner that predicts whole distributions: an equally weighted mixture of meta-trees,
// each grown independently (tree_grower.h) with conjugate models at its nodes (leaf_model.h).
#ifndef METATREES_LEARNERS_META_TREES_META_TREES_LEARNER_H
#define METATREES_LEARNERS_META_TREES_META_TREES_LEARNER_H
#include "learners/base_learner.h"
#include "learners/meta_trees/hyperparameters.h"
#include "learners/meta_trees/tree_storage.h"

namespace metatrees {

class MetaTreesLearner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override;
  // If there are fewer trees than folds, the rows of the remaining folds get no components.
  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override;
  // Task k grows tree k.
  std::vector<ArchiveNode> run_tasks(const LearnerInputs& inputs, Index first, Index count,
                                     Runtime& runtime) const override;
  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override;
  void serialize(Archive& archive) override;

  // For each feature, the mean over the trees of the posterior probability that a split or a slope
  // uses it.
  Doubles compute_feature_usage(const Likelihood& likelihood, Index feature_count,
                                Runtime& runtime) const;

 private:
  MetaTreeHyperparameters hyperparameters_;
  TreeCollection trees_;
  Doubles smoothing_;       // See LeafModel::compute_smoothing().
  Doubles evidence_gains_;  // The mean over the trees of GrownTree::evidence_gains.
};

std::unique_ptr<BaseLearner> create_meta_trees_learner();

}  // namespace metatrees
#endif
