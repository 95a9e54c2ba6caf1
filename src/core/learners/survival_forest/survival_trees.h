// A random survival forest (Ishwaran et al., 2008) of extremely randomised trees. A leaf holds its
// rows' observed and expected events at each stage, per unit of weight, so effects can interact
// with each other and with time. Splits maximise a Poisson likelihood ratio (LeBlanc and Crowley,
// 1992).
#ifndef METATREES_LEARNERS_SURVIVAL_FOREST_SURVIVAL_TREES_H
#define METATREES_LEARNERS_SURVIVAL_FOREST_SURVIVAL_TREES_H
#include "data/dataset.h"
#include "regression/baseline_hazard.h"
#include "tree/extra_trees.h"

namespace metatrees {

// Thresholds are in raw units. That of a categorical feature is the key of a random set of levels.
using SurvivalTrees = ExtraTrees<double, StageCounts>;
using SurvivalTreesBuilder = ExtraTreesBuilder<double, StageCounts>;

// All chosen empirically.
struct SurvivalForestHyperparameters {
  // The number of trees is a multiple of the meta-trees', within bounds.
  Index trees_per_meta_tree = 4;
  Index min_tree_count = 60;
  Index max_tree_count = 2000;
  // A tree is grown on this fraction of a fold's training clusters, or on about this many rows.
  double sample_fraction = 0.75;
  double max_sample_row_count = 10000;

  int thresholds_per_feature = 2;
  double min_events_to_split = 12;
  double min_child_weight = 5;
  // Subtracted from the deviance that a split gains by time-varying effects: Akaike's penalty for
  // one parameter.
  double time_varying_penalty = 2;
  // The fraction of a mean row's events that is added to a prediction's observed and expected ones.
  double shrinkage = 0.03;
};
inline constexpr SurvivalForestHyperparameters kSurvivalForest;

// Grows one tree on `rows`. `counts` has an element for each row of `data`.
SurvivalTreesBuilder grow_survival_tree(const Dataset& data, Span<const StageCounts> counts,
                                        RowIndices rows, int max_depth, Random random);

// For each of `rows` of `x`, the mean leaf of the trees first_tree, first_tree + tree_stride, ...
std::vector<StageCounts> average_leaves(const SurvivalTrees& trees, const FeatureMatrix& x,
                                        Span<const int> rows, Index first_tree = 0,
                                        Index tree_stride = 1);

// Returns the log hazard ratio of `counts`, and writes its deviation from that at each stage.
// `pseudocount` is added to the observed and to the expected events.
double estimate_log_hazard_ratio(const StageCounts& counts, double pseudocount,
                                 float* time_varying_effects);

}  // namespace metatrees
#endif
