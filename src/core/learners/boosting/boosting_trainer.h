// Trains one fold's boosted trees: stochastic gradient boosting (Friedman, 2002) with Newton steps,
// of the piecewise-linear trees of boosted_trees.h. A node's children are fitted to its residuals.
// One iteration adds a batch of trees that share a sample of the features.
#ifndef METATREES_LEARNERS_BOOSTING_BOOSTING_TRAINER_H
#define METATREES_LEARNERS_BOOSTING_BOOSTING_TRAINER_H
#include "learners/boosting/boosted_trees.h"
#include "learners/early_stopping.h"

namespace metatrees {

// The settings that determine the time of a fit.
struct BoostingBudget {
  EarlyStoppingSchedule schedule;  // In batches.
  double learning_rate;
  Index max_rows_per_tree;
  Index max_search_row_count;  // For choosing a split, or screening the features.
};

// The record of one iteration.
struct BatchRecord {
  BoostedTrees batch;
  Doubles feature_gains;  // Of all iterations so far.

  void serialize(Archive& archive) {
    archive.field("batch", batch);
    archive.field("feature_gains", feature_gains);
  }
};

std::unique_ptr<FoldTrainer> create_boosting_trainer(const LearnerInputs& inputs, Index fold,
                                                     const BoostingBudget& budget);

}  // namespace metatrees
#endif
