// A reference-counted pool of the nodes of one chain's pruned trees, which computes their log prior
// and log likelihood incrementally. A move describes its proposal as a template: a tree of split
// rules without rows or scores. TreePool::build_subtree() instantiates the template, and reuses
// every subtree whose rows are unchanged.
#ifndef METATREES_MCMC_TREE_POOL_H
#define METATREES_MCMC_TREE_POOL_H
#include <deque>

#include "mcmc/chain.h"
#include "mcmc/row_sets.h"
#include "tree/node_statistics.h"

namespace metatrees {

// log(count), from a table if `count` is small.
double compute_log_count(Index count);

struct TreeNode {
  SplitRule rule;
  TreeNode* left = nullptr;
  TreeNode* right = nullptr;
  RowSet rows;
  uint64_t row_hash = 0;
  int depth = kNone;  // kNone in a template.
  int reference_count = 0;
  bool is_terminal = false;    // Whether the prior forbids a split.
  double log_split_prior = 0;  // Of splitting at this node by `rule`.

  // Totals over the subtree.
  int split_count = 0;
  int terminal_count = 0;
  double log_likelihood = 0;
  double log_prior = 0;

  Doubles statistics;
  // The number of incremental updates since `statistics` were summed from rows; kNone if they are
  // unset.
  int update_count = kNone;

  bool is_leaf() const { return left == nullptr; }
  bool is_template() const { return depth == kNone; }
  void update_subtree_totals() {
    split_count = 1 + left->split_count + right->split_count;
    terminal_count = left->terminal_count + right->terminal_count;
    log_likelihood = left->log_likelihood + right->log_likelihood;
    log_prior = log_split_prior + left->log_prior + right->log_prior;
  }
};

class TreePool {
 public:
  // `expected_step_count` determines the size of the caches.
  TreePool(const SamplingProblem& problem, const RowSetIndex& row_index,
           double expected_step_count);

  // A template can be built once, and is valid until clear_templates(). Its children may be
  // templates or built subtrees.
  TreeNode* get_leaf_template() { return &leaf_template_; }
  TreeNode* make_template(const SplitRule& rule, TreeNode* left, TreeNode* right);
  TreeNode* load_template(const TreeStructures& trees, int node);
  void clear_templates();

  // Builds `source` for the rows and depth of `replaced`, or as a root if `replaced` is null.
  // Returns null if the subtree has prior probability 0. The caller owns one reference to the
  // result.
  TreeNode* build_subtree(TreeNode* source, TreeNode* replaced);
  void release_node(TreeNode* node) {
    if (node == nullptr) return;
    --node->reference_count;
    if (node->reference_count == 0) free_node(node);
  }

  // Appends a subtree to `out`, and returns the index of its root there.
  int save_subtree(const TreeNode& node, TreeStructures& out) const;
  // The log posterior predictive density of training row `row`, excluding the base measure.
  double compute_log_predictive_density(TreeNode* root, int row);

  // Cached queries about the rows of `node`. The range is empty unless `feature` has a sampled
  // threshold. The level mask is valid until the next call.
  RankRange get_rank_range(const TreeNode& node, int feature);
  const std::vector<uint32_t>& get_present_levels(const TreeNode& node, int feature);

  // A deterministic measure of the computation so far. A unit is roughly a nanosecond.
  double get_cost() const { return cost_; }

 private:
  struct EvidenceCacheEntry {
    uint64_t key = 0;
    double log_evidence = 0;
  };
  struct RangeCacheEntry {
    uint64_t key = 0;
    RankRange range;
  };

  TreeNode* allocate_node() {
    if (free_nodes_.empty()) free_nodes_.push_back(&nodes_.emplace_back());
    TreeNode* node = free_nodes_.back();
    free_nodes_.pop_back();
    node->left = nullptr;
    node->right = nullptr;
    node->depth = kNone;
    node->update_count = kNone;
    node->reference_count = 1;
    cost_ += node_cost_;
    return node;
  }
  void free_node(TreeNode* node);
  EvidenceCacheEntry& get_evidence_cache_entry(uint64_t row_hash) {
    return evidence_cache_[row_hash & (evidence_cache_.size() - 1)];
  }

  TreeNode* route_rows(TreeNode* source, const RowSet& parent_rows, const RowSet& left_rows,
                       bool is_left, int depth);
  double compute_log_rule_prior(TreeNode& node);
  void compute_log_likelihood(TreeNode* node, TreeNode* source, TreeNode* replaced);
  double compute_leaf_log_evidence(TreeNode& leaf, TreeNode& source, TreeNode* replaced);
  const Doubles& get_statistics(TreeNode& node);
  void add_row_cost(RowIndices rows);

  const SplitPrior& prior_;
  const PackedRows& records_;
  const RowSetIndex& row_index_;
  const PruningSum pruning_sum_;
  NodeStatistics small_sample_scorer_;
  std::unique_ptr<EvidenceScorer> scorer_;

  std::deque<TreeNode> nodes_;
  TreeNode leaf_template_;
  std::vector<TreeNode*> free_nodes_;
  std::vector<TreeNode*> templates_;

  // Direct-mapped caches by row hash, because a chain often revisits a set of rows. Their sizes are
  // powers of two.
  std::vector<EvidenceCacheEntry> evidence_cache_;
  std::vector<RangeCacheEntry> range_cache_;
  // A cache of one entry.
  std::vector<uint32_t> present_levels_;
  uint64_t present_levels_key_ = 0;

  std::vector<int> row_buffer_;
  Doubles statistics_buffer_;

  double cost_ = 0;
  double node_cost_;      // Of one pass over a RowSet.
  double row_cost_;       // Of adding one row to statistics.
  double evidence_cost_;  // Of computing the evidence from statistics.
};

}  // namespace metatrees
#endif
