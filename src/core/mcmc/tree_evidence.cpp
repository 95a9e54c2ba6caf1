#include "mcmc/tree_evidence.h"

namespace metatrees {

TreeEvidence::TreeEvidence(const std::vector<TreeStructures>& tree_sets,
                           const TreeTrainingData& data, const ConjugateFamily& family,
                           double split_prob, const Runtime& runtime)
    : data_(data), runtime_(runtime), split_prob_(split_prob), scratch_(data.get_row_count()) {
  const auto local_family = family.clone();
  std::vector<int> rows = make_index_sequence(data.get_row_count());
  for (const TreeStructures& trees : tree_sets) {
    for (const int root : trees.roots) {
      roots_.push_back(add_subtree(trees, root, rows, *local_family));
    }
  }
}

int TreeEvidence::add_subtree(const TreeStructures& trees, int node, RowIndices rows,
                              ConjugateFamily& family) {
  runtime_.check_cancelled();
  const NodeIndices& indices = trees.nodes[node];
  const bool is_terminal = indices.feature == kNone;
  Node copy;
  if (!is_terminal) {
    const Index left_count = trees.partition_at_node(data_.features, node, rows, scratch_.data());
    copy.left = add_subtree(trees, indices.left, rows.head(left_count), family);
    copy.right = add_subtree(trees, indices.right, rows.subspan(left_count), family);
  }
  if (rows.size > 0 && (is_terminal || split_prob_ < 1)) {
    copy.statistics.resize(family.get_statistics_size());
    family.add_rows(data_.records, rows, copy.statistics.data());
  }
  nodes_.push_back(std::move(copy));
  return static_cast<int>(nodes_.size()) - 1;
}

double TreeEvidence::compute_mean_log_evidence(ConjugateFamily& family) const {
  runtime_.check_cancelled();
  const PruningSum pruning_sum(split_prob_);
  Doubles log_q;
  for (const Node& node : nodes_) {
    const double log_f =
        node.statistics.empty() ? 0 : family.compute_log_evidence(node.statistics.data());
    log_q.push_back(node.left == kNone
                        ? log_f
                        : pruning_sum(log_f, log_q[node.left] + log_q[node.right]).log_q);
  }
  double total = 0;
  for (const int root : roots_) total += log_q[root];
  return total / static_cast<double>(roots_.size());
}

}  // namespace metatrees
