// Copies selected structures out of a fitted tree set, with only the nodes and models that
// prediction can reach.
#ifndef METATREES_TREE_TREE_EXTRACTOR_H
#define METATREES_TREE_TREE_EXTRACTOR_H
#include <unordered_map>

#include "tree/metatree.h"

namespace metatrees {

class TreeExtractor {
 public:
  TreeExtractor(const Metatree::TreeSet& tree_set, const FeatureMatrix& features)
      : tree_set_(tree_set), features_(features) {}

  void copy_structure(int root) { structures_.roots.push_back(copy_subtree(root, nullptr)); }
  // Copies one pruned tree from the structure's posterior, in which a row has a single leaf.
  void draw_pruned_tree(int root, Random& random) {
    structures_.roots.push_back(copy_subtree(root, &random));
  }

  const TreeStructures& get_structures() const { return structures_; }
  const Doubles& get_models() const { return models_; }

 private:
  // Returns the index of the copy of `node`. Unless `random` is null, it decides each split.
  int copy_subtree(int node, Random* random) {
    double split_prob = tree_set_.get_split_prob(node);
    if (random != nullptr) split_prob = random->uniform() < split_prob ? 1 : 0;
    const int copy =
        split_prob > 0 ? copy_internal_node(node, split_prob, random) : structures_.add_leaf();
    structures_.nodes[copy].model = copy_model(tree_set_.tree.nodes[node].model);
    return copy;
  }

  int copy_internal_node(int node, double split_prob, Random* random) {
    const NodeIndices& indices = tree_set_.tree.nodes[node];
    const Split split{indices.feature, kNone, tree_set_.get_threshold(node)};
    const double threshold =
        copy_split(features_, split, tree_set_.level_masks, structures_.level_masks);
    const int left = copy_subtree(indices.left, random);
    const int right = copy_subtree(indices.right, random);
    const int copy = structures_.add_node(indices.feature, threshold, left, right);
    structures_.split_parameters[copy].split_prob = split_prob;
    return copy;
  }

  // Copies a model on its first use, and returns the index of the copy.
  int copy_model(int model_index) {
    const auto [entry, is_new] =
        model_indices_.try_emplace(model_index, static_cast<int>(model_indices_.size()));
    if (is_new) {
      const double* model = tree_set_.models.column(model_index);
      models_.insert(models_.end(), model, model + tree_set_.models.rows);
    }
    return entry->second;
  }

  const Metatree::TreeSet& tree_set_;
  const FeatureMatrix& features_;
  TreeStructures structures_;
  Doubles models_;
  std::unordered_map<int, int> model_indices_;  // From tree_set_.models to models_.
};

}  // namespace metatrees
#endif
