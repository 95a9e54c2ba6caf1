// The components that a collection of meta-trees predicts for a block of rows.
#ifndef METATREES_LEARNERS_META_TREES_TREE_PREDICTOR_H
#define METATREES_LEARNERS_META_TREES_TREE_PREDICTOR_H
#include "learners/base_learner.h"
#include "learners/meta_trees/leaf_model.h"

namespace metatrees {

// Sets the `components` of `out` and, if the target is the mean, its `mean_components`.
void predict_tree_components(const TreeCollection& trees, const FeatureBlock& block,
                             const PredictionContext& context,
                             const MetaTreeHyperparameters& hyperparameters, LeafModel& leaf_model,
                             LearnerPredictions& out);

}  // namespace metatrees
#endif
