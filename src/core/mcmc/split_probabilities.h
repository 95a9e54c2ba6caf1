// The posterior support for the splits of a reference tree, such as the MAP tree. A posterior node
// corresponds to a reference node if their ancestors split on the same features, at any thresholds.
#ifndef METATREES_MCMC_SPLIT_PROBABILITIES_H
#define METATREES_MCMC_SPLIT_PROBABILITIES_H
#include "tree/metatree.h"

namespace metatrees {

// The summary for one reference node. At a leaf, the vectors are empty.
struct SplitProbabilities {
  // The probability that a corresponding node exists and splits on each feature.
  Doubles by_feature;
  // That probability for the reference node's feature, within each tree set.
  Doubles by_tree_set;
  // The central 90% interval of the thresholds of the splits on that feature.
  double lower = kNaN;
  double upper = kNaN;
};

// Returns an entry for each node of `reference_tree`.
std::vector<SplitProbabilities> compute_split_probabilities(const Metatree& fit,
                                                            const TreeStructures& reference_tree,
                                                            const Runtime& runtime);

}  // namespace metatrees
#endif
