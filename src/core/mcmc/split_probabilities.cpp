#include "mcmc/split_probabilities.h"

#include <numeric>

namespace metatrees {
namespace {

// A node of one of the posterior's structures, and the probability that the pruned tree contains
// it.
struct WeightedNode {
  int set_index;
  int node;
  double probability;
};

class SplitProbabilityCalculator {
 public:
  SplitProbabilityCalculator(const Metatree& fit, const TreeStructures& reference_tree,
                             const Runtime& runtime, std::vector<SplitProbabilities>& out)
      : fit_(fit), reference_tree_(reference_tree), runtime_(runtime), out_(out) {}

  // `rows` are the training rows of `reference_node`, and `matches` are its corresponding nodes.
  void summarise_subtree(int reference_node, RowIndices rows,
                         const std::vector<WeightedNode>& matches) {
    const NodeIndices& reference = reference_tree_.nodes[reference_node];
    if (reference.feature == kNone) return;
    std::vector<int> scratch(rows.size);
    const Index left_count = reference_tree_.partition_at_node(
        fit_.training_features, reference_node, rows, scratch.data());
    SplitProbabilities& summary = out_[reference_node];
    summary.by_feature.resize(fit_.training_features.x.cols);
    summary.by_tree_set.resize(fit_.tree_sets.size());
    std::vector<WeightedNode> left_matches;
    std::vector<WeightedNode> right_matches;
    std::vector<std::pair<double, double>> weighted_thresholds;
    for (WeightedNode match : matches) {
      runtime_.check_cancelled();
      if (!descend_to_proper_split(match)) continue;
      const Metatree::TreeSet& tree_set = fit_.tree_sets[match.set_index];
      const NodeIndices& indices = tree_set.tree.nodes[match.node];
      summary.by_feature[indices.feature] += match.probability;
      if (indices.feature != reference.feature) continue;
      summary.by_tree_set[match.set_index] += match.probability;
      weighted_thresholds.emplace_back(tree_set.get_threshold(match.node), match.probability);
      const bool is_reversed = is_reversed_split(tree_set, match.node, rows, left_count);
      left_matches.push_back(
          {match.set_index, is_reversed ? indices.right : indices.left, match.probability});
      right_matches.push_back(
          {match.set_index, is_reversed ? indices.left : indices.right, match.probability});
    }
    for (Index i = 0; i < length(fit_.tree_sets); ++i) {
      const Span<const double> weights = fit_.tree_sets[i].root_weights;
      summary.by_tree_set[i] /= std::accumulate(weights.begin(), weights.end(), kMinTotalWeight);
    }
    std::sort(weighted_thresholds.begin(), weighted_thresholds.end());
    const double total_probability = summary.by_feature[reference.feature];
    double cumulative_probability = 0;
    for (const auto& [threshold, probability] : weighted_thresholds) {
      if (cumulative_probability <= kLowerQuantile * total_probability) summary.lower = threshold;
      if (cumulative_probability < kUpperQuantile * total_probability) summary.upper = threshold;
      cumulative_probability += probability;
    }
    summarise_subtree(reference.left, rows.head(left_count), left_matches);
    summarise_subtree(reference.right, rows.subspan(left_count), right_matches);
  }

 private:
  static constexpr double kLowerQuantile = 0.05;
  static constexpr double kUpperQuantile = 0.95;
  // Avoids 0 / 0 for a tree set whose weights are all zero.
  static constexpr double kMinTotalWeight = 1e-300;

  // Moves `match` down past the splits that have an empty child, and multiplies its probability by
  // the split probabilities, including that of the final node. Returns false if it reaches a leaf.
  bool descend_to_proper_split(WeightedNode& match) const {
    const Metatree::TreeSet& tree_set = fit_.tree_sets[match.set_index];
    while (tree_set.tree.is_internal(match.node)) {
      const NodeIndices& indices = tree_set.tree.nodes[match.node];
      match.probability *= tree_set.get_split_prob(match.node);
      const bool is_left_empty = tree_set.get_header(indices.left).count == 0;
      if (!is_left_empty && tree_set.get_header(indices.right).count > 0) return true;
      match.node = is_left_empty ? indices.right : indices.left;
    }
    return false;
  }

  // Whether the level mask of `node` disagrees with the reference split on most of `rows`. The
  // reference split sends the first `left_count` of them left.
  bool is_reversed_split(const Metatree::TreeSet& tree_set, int node, RowIndices rows,
                         Index left_count) const {
    const int feature = tree_set.tree.nodes[node].feature;
    if (!fit_.training_features.uses_level_mask(feature)) return false;
    Index agreement_count = 0;
    for (Index i = 0; i < rows.size; ++i) {
      const double level = fit_.training_features.x(rows[i], feature);
      const bool goes_left = fit_.goes_left(tree_set, feature, tree_set.get_threshold(node), level);
      if (goes_left == (i < left_count)) ++agreement_count;
    }
    return 2 * agreement_count < rows.size;
  }

  const Metatree& fit_;
  const TreeStructures& reference_tree_;
  const Runtime& runtime_;
  std::vector<SplitProbabilities>& out_;
};

}  // namespace

std::vector<SplitProbabilities> compute_split_probabilities(const Metatree& fit,
                                                            const TreeStructures& reference_tree,
                                                            const Runtime& runtime) {
  std::vector<WeightedNode> roots;
  for (int set_index = 0; set_index < length(fit.tree_sets); ++set_index) {
    const Metatree::TreeSet& tree_set = fit.tree_sets[set_index];
    for (Index s = 0; s < tree_set.roots.size; ++s) {
      roots.push_back({set_index, tree_set.roots[s], tree_set.root_weights[s]});
    }
  }
  std::vector<SplitProbabilities> summaries(reference_tree.nodes.size());
  SplitProbabilityCalculator calculator(fit, reference_tree, runtime, summaries);
  std::vector<int> rows = make_index_sequence(fit.training_features.x.rows);
  calculator.summarise_subtree(reference_tree.roots[0], rows, roots);
  return summaries;
}

}  // namespace metatrees
