// Chooses the number of meta-trees from what they gain out of fold.
//
// The trees are independent, so the loss of K of them, blended with weight w into the best other
// learner, is about L(w) + c(w) / K. One and two trees for each fold estimate both
// terms. The result is the K at which another tree would gain `min_gain_per_tree` of the loss.
#ifndef METATREES_LEARNERS_META_TREES_TREE_COUNT_H
#define METATREES_LEARNERS_META_TREES_TREE_COUNT_H
#include "learners/base_learner.h"
#include "learners/meta_trees/hyperparameters.h"

namespace metatrees {

// `single_scores` and `pair_scores` are the out-of-fold scores of each fold's first tree, and of
// its first two. `inputs` has at least one earlier learner. The result is within the limits of
// LearnerSettings.
Index select_tree_count(const LearnerInputs& inputs, const Floats& single_scores,
                        const Floats& pair_scores, const MetaTreeHyperparameters& hyperparameters);

}  // namespace metatrees
#endif
