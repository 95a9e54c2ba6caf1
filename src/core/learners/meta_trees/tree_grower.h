// Grows one meta-tree: a randomised tree whose prunings are all averaged by their posterior
// probability (Nakahara, Saito, Ichijo, Kazama and Matsushima, 2025).
//
// Trees take the folds in turn. A tree is grown on its fold's training rows and predicts the
// validation rows. Its splits are then kept, and its leaf models are refitted to both sets of rows.
#ifndef METATREES_LEARNERS_META_TREES_TREE_GROWER_H
#define METATREES_LEARNERS_META_TREES_TREE_GROWER_H
#include "learners/meta_trees/leaf_model.h"

namespace metatrees {

struct GrownTree {
  TreeArrays arrays;
  Doubles evidence_gains;  // For each feature, and then each base score.
  // For its fold's validation rows in the stacking sample, in order. `tree_ends` has each row's
  // end.
  TreeComponents out_of_fold;

  void serialize(Archive& archive);
};

// `index` counts from 0, and selects the fold and the random stream.
GrownTree grow_meta_tree(const TreeGrowingTask& task, const Likelihood& likelihood, Index index,
                         const Runtime& runtime);

}  // namespace metatrees
#endif
