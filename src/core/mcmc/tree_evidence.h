// The mean log evidence of a fixed set of trees, as a function of the leaves' prior. This is the
// objective of the empirical Bayes choice of that prior.
#ifndef METATREES_MCMC_TREE_EVIDENCE_H
#define METATREES_MCMC_TREE_EVIDENCE_H
#include "tree/structures.h"

namespace metatrees {

class TreeEvidence {
 public:
  // Computes the nodes' sufficient statistics. If `split_prob` is 1, `tree_sets` holds pruned
  // trees; otherwise it holds structures, whose prunings are summed.
  TreeEvidence(const std::vector<TreeStructures>& tree_sets, const TreeTrainingData& data,
               const ConjugateFamily& family, double split_prob, const Runtime& runtime);

  // `family` must have the same sufficient statistics as the constructor's.
  double compute_mean_log_evidence(ConjugateFamily& family) const;

 private:
  struct Node {
    int left = kNone;
    int right = kNone;
    Doubles statistics;  // Empty if the node has no rows or is never a leaf.
  };

  int add_subtree(const TreeStructures& trees, int node, RowIndices rows, ConjugateFamily& family);

  const TreeTrainingData& data_;
  const Runtime& runtime_;
  double split_prob_;
  std::vector<Node> nodes_;  // In postorder.
  std::vector<int> roots_;
  std::vector<int> scratch_;
};

}  // namespace metatrees
#endif
