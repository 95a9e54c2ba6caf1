// Feature importance of a fitted meta-tree, averaged over structures and prunings.
#ifndef METATREES_TREE_FEATURE_USAGE_H
#define METATREES_TREE_FEATURE_USAGE_H
#include "tree/metatree.h"

namespace metatrees {

// Both vectors have an entry per feature.
struct FeatureUsage {
  // The posterior probability that a split or a leaf regression uses the feature.
  Doubles inclusion_probability;
  // The expected gain in log evidence from the feature's splits (children minus parent), plus the
  // log Bayes factor of its leaf slopes if that is positive.
  Doubles log_evidence_gain;
};

FeatureUsage compute_feature_usage(const Metatree& fit, const Runtime& runtime);

}  // namespace metatrees
#endif
