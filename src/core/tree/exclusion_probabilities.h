// The posterior probability that a random pruning of a subtree does not use a feature. One minus
// that is the feature's inclusion probability.
#ifndef METATREES_TREE_EXCLUSION_PROBABILITIES_H
#define METATREES_TREE_EXCLUSION_PROBABILITIES_H
#include "tree/flat_tree.h"

namespace metatrees {

// (feature, probability) pairs sorted by feature. Features that are not listed have probability 1.
using ExclusionProbabilities = std::vector<std::pair<int, double>>;

// With posterior split probability g at `node`, P = 1 - g + g P(left) P(right); the product is 0
// for the node's split feature. get_model_features(node) lists the features that the node's own
// model uses whether or not it splits; they have P = 0.
template <class Scalar, class FeatureGetter>
ExclusionProbabilities compute_exclusion_probabilities(const FlatTree<Scalar>& tree, int node,
                                                       const FeatureGetter& get_model_features) {
  // Sorts before the feature's probabilities.
  constexpr double kModelFeatureMarker = -1;
  ExclusionProbabilities entries;
  double split_prob = 0;
  if (tree.is_internal(node)) {
    const NodeIndices& indices = tree.nodes[node];
    split_prob = tree.split_parameters[node].split_prob;
    entries = compute_exclusion_probabilities(tree, indices.left, get_model_features);
    const ExclusionProbabilities right_entries =
        compute_exclusion_probabilities(tree, indices.right, get_model_features);
    entries.insert(entries.end(), right_entries.begin(), right_entries.end());
    entries.emplace_back(indices.feature, 0);
  }
  for (const int feature : get_model_features(node)) {
    entries.emplace_back(feature, kModelFeatureMarker);
  }
  std::sort(entries.begin(), entries.end());

  // Reduces each feature's run of entries to one, in place.
  Index feature_count = 0;
  Index i = 0;
  while (i < length(entries)) {
    const int feature = entries[i].first;
    const bool is_model_feature = entries[i].second < 0;
    double product = 1;
    for (; i < length(entries) && entries[i].first == feature; ++i) product *= entries[i].second;
    entries[feature_count] = {feature,
                              is_model_feature ? 0 : 1 - split_prob + split_prob * product};
    ++feature_count;
  }
  entries.resize(feature_count);
  return entries;
}

}  // namespace metatrees
#endif
