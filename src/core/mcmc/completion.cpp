#include "mcmc/completion.h"

#include <unordered_map>

namespace metatrees {
namespace {

// Appends trees to `out`, drawing the splits that are not given from the prior.
class PriorTreeBuilder {
 public:
  PriorTreeBuilder(const SplitPrior& prior, Random random, const Runtime& runtime,
                   TreeStructures& out)
      : prior_(prior),
        features_(prior.get_features()),
        random_(random),
        runtime_(runtime),
        out_(out),
        rows_(make_index_sequence(features_.x.rows)),
        scratch_(rows_.size()) {}

  // Both return the root of the new tree.
  int draw_pruned_tree() { return draw_subtree(rows_, 0, /*is_pruned=*/true); }
  int complete_tree(const TreeStructures& trees, int root) {
    previous_nodes_.swap(current_nodes_);
    current_nodes_.clear();
    return complete_subtree(trees, root, rows_, 0);
  }

 private:
  Index partition(const Split& split, const uint32_t* level_masks, RowIndices rows) {
    runtime_.check_cancelled();
    return partition_by_split(features_, split.feature, split.threshold, level_masks, rows,
                              scratch_.data());
  }

  // A pruned subtree splits with probability split_prob; otherwise every non-terminal node splits.
  int draw_subtree(RowIndices rows, int depth, bool is_pruned) {
    if (prior_.is_terminal(rows, depth)) return out_.add_leaf();
    if (is_pruned && random_.uniform() > prior_.get_tree_prior().split_prob) return out_.add_leaf();
    const Split split = prior_.draw_split(rows, kNone, random_, out_.level_masks);
    const Index left_count = partition(split, out_.level_masks.data(), rows);
    const int left = draw_subtree(rows.head(left_count), depth + 1, is_pruned);
    const int right = draw_subtree(rows.subspan(left_count), depth + 1, is_pruned);
    return out_.add_node(split.feature, split.threshold, left, right);
  }

  // A leaf that the previous tree also had keeps its completion, and equal subtrees are shared.
  int complete_subtree(const TreeStructures& trees, int node, RowIndices rows, int depth) {
    const NodeIndices indices = trees.nodes[node];
    if (indices.feature == kNone) {
      const uint64_t leaf_hash = derive_key(hash_row_set(rows), depth);
      return reuse_or_create(leaf_hash,
                             [&] { return draw_subtree(rows, depth, /*is_pruned=*/false); });
    }
    const Split split = trees.get_split(node);
    const uint32_t* level_masks = trees.level_masks.data();
    const Index left_count = partition(split, level_masks, rows);
    const int left = complete_subtree(trees, indices.left, rows.head(left_count), depth + 1);
    const int right = complete_subtree(trees, indices.right, rows.subspan(left_count), depth + 1);
    return reuse_or_create(hash_internal_node(split, level_masks, left, right), [&] {
      const double threshold = copy_split(features_, split, level_masks, out_.level_masks);
      return out_.add_node(split.feature, threshold, left, right);
    });
  }

  uint64_t hash_internal_node(const Split& split, const uint32_t* level_masks, int left,
                              int right) const {
    uint64_t hash = derive_key(derive_key(left, right), split.feature);
    if (!features_.uses_level_mask(split.feature)) {
      return derive_key(hash, std::hash<double>()(split.threshold));
    }
    const uint32_t* mask = level_masks + static_cast<Index>(split.threshold);
    const Index word_count = count_mask_words(features_.level_counts[split.feature]);
    for (Index w = 0; w < word_count; ++w) hash = derive_key(hash, mask[w]);
    return hash;
  }

  template <class NodeFactory>
  int reuse_or_create(uint64_t hash, NodeFactory create_node) {
    const auto entry = previous_nodes_.find(hash);
    const int node = entry == previous_nodes_.end() ? create_node() : entry->second;
    current_nodes_[hash] = node;
    return node;
  }

  const SplitPrior& prior_;
  const FeatureMatrix& features_;
  Random random_;
  const Runtime& runtime_;
  TreeStructures& out_;
  std::vector<int> rows_;
  std::vector<int> scratch_;
  // The nodes in out_ of the previous and the current tree, by hash.
  std::unordered_map<uint64_t, int> previous_nodes_;
  std::unordered_map<uint64_t, int> current_nodes_;
};

}  // namespace

StructureDraws complete_trees(const SplitPrior& prior, const TreeStructures& trees, Random random,
                              const Runtime& runtime) {
  StructureDraws draws;
  PriorTreeBuilder builder(prior, random, runtime, draws.structures);
  for (const int root : trees.roots) draws.add_draw(builder.complete_tree(trees, root));
  return draws;
}

TreeStructures draw_prior_trees(const SplitPrior& prior, int tree_count, Random random,
                                const Runtime& runtime) {
  TreeStructures trees;
  PriorTreeBuilder builder(prior, random, runtime, trees);
  for (int i = 0; i < tree_count; ++i) trees.roots.push_back(builder.draw_pruned_tree());
  return trees;
}

}  // namespace metatrees
