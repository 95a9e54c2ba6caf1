#include "tree/feature_usage.h"

#include <array>

#include "tree/exclusion_probabilities.h"

namespace metatrees {
namespace {

// Slopes are evaluated only at nodes that are leaves with a higher probability. Chosen empirically.
constexpr double kMinLeafProbability = 1e-3;

// Returns, for each feature, the probability that no split of the pruned tree at `root` uses it.
Doubles compute_split_exclusion(const Metatree::TreeSet& tree_set, int root, Index feature_count) {
  const auto get_no_features = [](int) { return std::array<int, 0>(); };
  Doubles probabilities(feature_count, 1);
  for (const auto& [feature, probability] :
       compute_exclusion_probabilities(tree_set.tree, root, get_no_features)) {
    probabilities[feature] = probability;
  }
  return probabilities;
}

}  // namespace

FeatureUsage compute_feature_usage(const Metatree& fit, const Runtime& runtime) {
  const Index feature_count = fit.training_features.x.cols;
  const LeafDesign& design = fit.leaf_design;
  const Index slope_count = design.columns.size;
  const auto family = fit.family->clone();
  FeatureUsage usage;
  usage.inclusion_probability.resize(feature_count);
  usage.log_evidence_gain.resize(feature_count);
  for (const Metatree::TreeSet& tree_set : fit.tree_sets) {
    std::vector<Doubles> log_bayes_factors_by_model(tree_set.models.cols);
    for (Index s = 0; s < tree_set.roots.size; ++s) {
      runtime.check_cancelled();
      const double structure_weight = tree_set.root_weights[s];
      Doubles exclusion = compute_split_exclusion(tree_set, tree_set.roots[s], feature_count);
      Doubles slope_gains(slope_count);
      std::vector<std::pair<int, double>> stack{{tree_set.roots[s], 1}};
      while (!stack.empty()) {
        const auto [node, node_probability] = stack.back();
        stack.pop_back();
        const NodeIndices& indices = tree_set.tree.nodes[node];
        const double child_probability = node_probability * tree_set.get_split_prob(node);
        const double leaf_probability = node_probability - child_probability;
        if (slope_count > 0 && leaf_probability > kMinLeafProbability) {
          Doubles& log_bayes_factors = log_bayes_factors_by_model[indices.model];
          if (log_bayes_factors.empty()) {
            log_bayes_factors =
                family->compute_slope_log_bayes_factors(tree_set.get_model(indices.model));
          }
          for (Index j = 0; j < slope_count; ++j) {
            slope_gains[j] += leaf_probability * log_bayes_factors[design.has_leading_column + j];
          }
        }
        if (child_probability == 0) continue;
        const double split_gain = tree_set.get_header(indices.left).log_evidence +
                                  tree_set.get_header(indices.right).log_evidence -
                                  tree_set.get_header(node).log_evidence;
        usage.log_evidence_gain[indices.feature] +=
            structure_weight * child_probability * split_gain;
        stack.emplace_back(indices.left, child_probability);
        stack.emplace_back(indices.right, child_probability);
      }
      for (Index j = 0; j < slope_count; ++j) {
        const int feature = design.columns[j];
        exclusion[feature] /= 1 + std::exp(slope_gains[j]);
        usage.log_evidence_gain[feature] += structure_weight * std::max(slope_gains[j], 0.0);
      }
      for (Index j = 0; j < feature_count; ++j) {
        usage.inclusion_probability[j] += structure_weight * (1 - exclusion[j]);
      }
    }
  }
  return usage;
}

}  // namespace metatrees
