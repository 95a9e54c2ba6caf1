// The Metropolis-Hastings kernel over pruned trees. Each move edits one node and keeps the splits
// below it. The moves extend grow, prune, change and swap (Chipman, George and McCulloch, 1998),
// and perturb and rotate (Pratola, 2016).
#ifndef METATREES_MCMC_MOVES_H
#define METATREES_MCMC_MOVES_H
#include "mcmc/proposal.h"
#include "mcmc/tree_pool.h"

namespace metatrees {

enum class MoveType : uint8_t {
  kInsert,    // Inserts a split above a subtree, with a leaf as its other child.
  kDelete,    // The reverse of kInsert.
  kChange,    // Replaces a split by a new one.
  kPerturb,   // Shifts a threshold, or flips levels of a level mask one at a time.
  kRotate,    // A tree rotation, in which a child becomes the parent.
  kSwap,      // Exchanges the splits of a node and one of its children.
  kTranspose  // Exchanges a node's split with those of both children, if they use the same feature.
};
constexpr Index kMoveTypeCount = 7;

struct MoveSettings {
  std::vector<int> weights;  // The relative frequency of each MoveType.
  // A move that reroutes the rows of a subtree with more splits is attempted with probability
  // full_rate_split_count / splits. Its cost is proportional to the splits, and it is rarely
  // accepted.
  double full_rate_split_count;
};

class MetropolisKernel {
 public:
  MetropolisKernel(const SplitPrior& prior, const RowSetIndex& row_index,
                   const SplitProposal& proposal, const MoveSettings& settings, TreePool& pool,
                   Random& random);

  // Runs one step on the tree at `root`, and returns whether a proposal was accepted.
  bool run_step(TreeNode*& root, double inverse_temperature);
  // Recursively splits the leaf `node` by the best of several proposals, while the log likelihood
  // increases enough.
  void grow_greedily(TreeNode*& node, const Runtime& runtime);

  // The part of the log posterior that the inverse temperature multiplies: the log likelihood, and
  // the prior's advantage of terminal leaves, which have no factor 1 - split_prob. Without the
  // second term, trees at high temperatures would grow down to single rows and mix slowly.
  double get_tempered_term(const TreeNode& node) const {
    return node.log_likelihood + log_terminal_advantage_ * node.terminal_count;
  }

 private:
  TreeNode*& select_node(TreeNode*& root, bool includes_leaves);
  bool is_attempted(MoveType move, const TreeNode& node, const TreeNode* sibling);
  bool accept_or_reject(TreeNode*& current, TreeNode* proposed_template, double log_proposal_ratio,
                        double inverse_temperature);
  bool perturb_level_mask(TreeNode*& node, double inverse_temperature);

  // These return a template for the subtree that replaces `node`, or null if the move is
  // impossible. `uses_left_child` selects the child that moves up.
  TreeNode* propose_threshold_shift(const TreeNode& node);
  TreeNode* propose_rotation(const TreeNode& node, bool uses_left_child,
                             double& log_proposal_ratio);
  TreeNode* propose_transposition(const TreeNode& node, bool uses_left_child,
                                  double& log_proposal_ratio);

  double get_shift_bound(int feature) const;
  int draw_shift(int feature);
  double compute_log_shift_probability(int feature, int shift) const;
  bool shift_threshold(SplitRule& rule, int shift) const;

  TreeNode* make_oriented_template(const SplitRule& rule, TreeNode* child, TreeNode* sibling,
                                   bool is_child_left) {
    return is_child_left ? pool_.make_template(rule, child, sibling)
                         : pool_.make_template(rule, sibling, child);
  }
  double compute_log_proposal(const SplitRule& rule, const TreeNode& node) {
    return proposal_.compute_log_probability(rule, node, pool_);
  }

  const SplitPrior& prior_;
  const RowSetIndex& row_index_;
  const SplitProposal& proposal_;
  TreePool& pool_;
  Random& random_;
  std::vector<MoveType> move_table_;  // Each move type, repeated as often as its weight.
  double full_rate_split_count_;
  double log_delete_insert_ratio_;
  double log_terminal_advantage_;
  std::vector<TreeNode*> ancestors_;  // Of the selected node, starting at the root.
  // Scratch buffers.
  SplitRule rule_;
  SplitRule second_rule_;
};

}  // namespace metatrees
#endif
