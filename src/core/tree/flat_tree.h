// Trees stored as flat arrays, and the exact sum over the prunings of a meta-tree (Nakahara, Saito,
// Ichijo, Kazama and Matsushima, 2025). R stores the arrays unchanged, so the layouts of
// NodeIndices and SplitParameters are part of the saved format. A node may have several parents.
#ifndef METATREES_TREE_FLAT_TREE_H
#define METATREES_TREE_FLAT_TREE_H
#include "common/numbers.h"

namespace metatrees {

// Marks an absent index.
constexpr int kNone = -1;

struct NodeIndices {
  int feature = kNone;  // kNone at a terminal node.
  int left = kNone;
  int right = kNone;
  int model = kNone;  // Index of the node's model; kNone if the node's weight is negligible.
};

// A terminal child needs no array entry: a negative child index can encode its model index.
// Converts a model index to that encoding, or back.
constexpr int toggle_leaf_encoding(int index) { return -2 - index; }

template <class Scalar>
struct SplitParameters {
  Scalar threshold = 0;   // For a split by level mask, the offset of the mask's first word.
  Scalar split_prob = 0;  // g': posterior probability of a split, given that all ancestors split.
};

// A non-owning view of the nodes of one or more trees.
template <class Scalar>
struct FlatTree {
  Span<const NodeIndices> nodes;
  Span<const SplitParameters<Scalar>> split_parameters;

  // Calls visit(node, leaf_weight) for each node on a row's path from `node`, where leaf_weight is
  // `weight` times the probability that the pruned tree ends there. goes_left(feature, threshold)
  // routes the row.
  template <class Router, class Visitor>
  void traverse_path(int node, double weight, Router goes_left, Visitor visit) const {
    while (visit_and_descend(node, weight, goes_left, visit)) {
    }
  }

  // One step of traverse_path(), which updates `node` and `weight`. Returns false at a leaf.
  template <class Router, class Visitor>
  bool visit_and_descend(int& node, double& weight, Router goes_left, Visitor visit) const {
    if (!is_internal(node)) {
      visit(node, weight);
      return false;
    }
    const double child_weight = weight * split_parameters[node].split_prob;
    visit(node, weight - child_weight);
    weight = child_weight;
    const NodeIndices& indices = nodes[node];
    const int goes_right = !goes_left(indices.feature, split_parameters[node].threshold);
    // Branchless, because the direction is unpredictable.
    node = indices.left + goes_right * (indices.right - indices.left);
    return true;
  }

  // A node whose children were dropped for negligible weight has split_prob 0, and is a leaf.
  bool is_internal(int node) const { return node >= 0 && split_parameters[node].split_prob > 0; }

  int get_model_index(int node) const {
    return node >= 0 ? nodes[node].model : toggle_leaf_encoding(node);
  }
};

// The sum over prunings at one node, in log space. With prior split probability g and the node's
// marginal likelihood f:
//   q  = (1 - g) f + g q(left) q(right)    the marginal likelihood of the subtree
//   g' = g q(left) q(right) / q            the posterior split probability
class PruningSum {
 public:
  struct Result {
    double log_q;
    double split_prob;
  };

  explicit PruningSum(double split_prob)
      : log_leaf_prob_(std::log1p(-split_prob)), log_split_prob_(std::log(split_prob)) {}

  double get_log_leaf_prob() const { return log_leaf_prob_; }
  double get_log_split_prob() const { return log_split_prob_; }

  Result operator()(double log_f, double log_q_children) const {
    const double log_leaf_term = log_leaf_prob_ + log_f;
    const double log_split_term = log_split_prob_ + log_q_children;
    const double term_ratio = std::exp(-std::abs(log_leaf_term - log_split_term));
    Result result;
    result.log_q = std::max(log_leaf_term, log_split_term) + std::log(1 + term_ratio);
    result.split_prob = (log_split_term > log_leaf_term ? 1 : term_ratio) / (1 + term_ratio);
    return result;
  }

 private:
  double log_leaf_prob_;
  double log_split_prob_;
};

}  // namespace metatrees
#endif
