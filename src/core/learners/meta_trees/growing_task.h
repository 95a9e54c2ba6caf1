// All that growing a meta-tree reads, apart from the likelihood.
#ifndef METATREES_LEARNERS_META_TREES_GROWING_TASK_H
#define METATREES_LEARNERS_META_TREES_GROWING_TASK_H
#include "data/resampling_plan.h"

namespace metatrees {

struct TreeGrowingTask {
  Dataset data;
  Span<const Fold> folds;
  Span<const int> in_stacking_sample;
  Span<const float> null_scores;
  Floats base_scores;               // Out of fold and row-major.
  Index pilot_column = kNone;       // Of `base_scores`.
  bool allows_base_scores = false;  // Whether a tree may have them among its columns.
  bool has_default_regressors = true;
  Doubles feature_importance;

  // The tree prior.
  int max_depth = 0;
  double split_prob = 0;
  Doubles feature_weights;

  uint64_t seed = 0;

  Index get_base_score_count() const { return length(base_scores) / data.row_count; }
  Span<const float> get_base_scores(Index row) const {
    const Index count = get_base_score_count();
    return {base_scores.data() + row * count, count};
  }
};

}  // namespace metatrees
#endif
