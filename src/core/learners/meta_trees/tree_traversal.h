// Follows one row from the root of a meta-tree, and gives each node on its path the posterior
// probability of being the row's leaf.
#ifndef METATREES_LEARNERS_META_TREES_TREE_TRAVERSAL_H
#define METATREES_LEARNERS_META_TREES_TREE_TRAVERSAL_H
#include "learners/meta_trees/tree_storage.h"

namespace metatrees {

struct PathNode {
  int model;
  double weight;  // 0 if the node gives no component.
};

class TreeTraversal {
 public:
  // The arguments must outlive the traversals of this row.
  void set_row(Span<const float> scaled_features, Span<const float> base_scores) {
    scaled_features_ = scaled_features.data;
    columns_.assign(scaled_features.begin(), scaled_features.end());
    columns_.insert(columns_.end(), base_scores.begin(), base_scores.end());
  }

  void start(const TreeArrays& tree, double min_component_weight) {
    tree.encoding.apply(scaled_features_, columns_.data());
    path_.clear();
    tree_ = &tree;
    structure_ = tree.get_structure();
    node_ = 0;
    reach_prob_ = 1;
    pending_weight_ = 0;
    min_component_weight_ = min_component_weight;
  }

  // Adds a node to the path. Returns false after the last.
  bool descend() {
    const auto goes_left = [&](int feature, float threshold) {
      return columns_[feature] < threshold;
    };
    const auto visit = [&](int node, double leaf_prob) {
      pending_weight_ += leaf_prob;
      const bool has_component =
          pending_weight_ > min_component_weight_ || !structure_.is_internal(node);
      // Copying a temporary PathNode would stall, as one load of two recent stores.
      PathNode& path_node = path_.emplace_back();
      path_node.model = structure_.get_model_index(node);
      path_node.weight = has_component ? pending_weight_ : 0;
      if (has_component) pending_weight_ = 0;
    };
    const bool has_next = structure_.visit_and_descend(node_, reach_prob_, goes_left, visit);
    __builtin_prefetch(structure_.nodes.data + std::max(node_, 0));
    __builtin_prefetch(structure_.split_parameters.data + std::max(node_, 0));
    return has_next;
  }

  const TreeArrays& get_tree() const { return *tree_; }
  Span<const PathNode> get_path() const { return path_; }
  // The features as this tree encodes them, and then the base scores.
  const float* get_columns() const { return columns_.data(); }

 private:
  const float* scaled_features_ = nullptr;
  Floats columns_;
  std::vector<PathNode> path_;
  const TreeArrays* tree_ = nullptr;
  FlatTree<float> structure_;
  int node_ = 0;
  double reach_prob_ = 0;      // That every ancestor of `node_` splits.
  double pending_weight_ = 0;  // Of the nodes since the last component.
  double min_component_weight_ = 0;
};

}  // namespace metatrees
#endif
