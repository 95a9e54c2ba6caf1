// An adaptive proposal distribution over splits: a mixture of the prior and the empirical
// distribution of the splits in earlier draws, pooled over nodes and chains. It is fixed within a
// round, so each round's chain has the exact posterior as its stationary distribution.
#ifndef METATREES_MCMC_PROPOSAL_H
#define METATREES_MCMC_PROPOSAL_H
#include "mcmc/tree_pool.h"

namespace metatrees {

class SplitProposal {
 public:
  SplitProposal(const SplitPrior& prior, const RowSetIndex& row_index,
                const std::vector<TreeStructures>& previous_draws);

  // Draws a split for `node` into `rule`.
  void draw_rule(const TreeNode& node, TreePool& pool, Random& random, SplitRule& rule) const;
  double compute_log_probability(const SplitRule& rule, const TreeNode& node, TreePool& pool) const;

 private:
  using LevelMask = std::vector<uint32_t>;

  // The temporary state of the constructor.
  struct SplitCounter {
    Doubles feature_counts;  // The weighted number of splits on each feature.
    std::vector<int> scratch;
    Random random;
  };

  void count_splits(const TreeStructures& trees, int node, RowIndices rows, SplitCounter& counter);
  void sample_level_mask(int feature, const uint32_t* mask, double weight, SplitCounter& counter);
  void draw_level_mask(int feature, const TreeNode& node, TreePool& pool, Random& random,
                       LevelMask& mask) const;
  double compute_log_mask_ratio(const SplitRule& rule, const TreeNode& node, TreePool& pool) const;

  const SplitPrior& prior_;
  const RowSetIndex& row_index_;
  Doubles cumulative_feature_probabilities_;  // Over the usable features.
  // These are indexed by feature.
  Doubles log_feature_probabilities_;
  std::vector<Doubles> cumulative_threshold_weights_;    // Entry i sums the thresholds before i.
  std::vector<std::vector<LevelMask>> reference_masks_;  // A sample of earlier level masks.
};

}  // namespace metatrees
#endif
