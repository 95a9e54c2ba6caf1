// The inputs and outputs that the MCMC samplers over tree structures have in common.
#ifndef METATREES_MCMC_CHAIN_H
#define METATREES_MCMC_CHAIN_H
#include "tree/split_prior.h"
#include "tree/structures.h"

namespace metatrees {

// Defines the posterior. All chains share it, and none modifies it.
struct SamplingProblem {
  const SplitPrior& split_prior;
  const TreeTrainingData& data;
  const ConjugateFamily& family;
};

// The draws of one chain. Consecutive draws of the same structure share an entry of `structures`.
struct StructureDraws {
  TreeStructures structures;
  std::vector<int> structure_indices;  // For each draw, an index into structures.roots.

  void add_draw(int root) {
    std::vector<int>& roots = structures.roots;
    if (roots.empty() || roots.back() != root) roots.push_back(root);
    structure_indices.push_back(static_cast<int>(roots.size()) - 1);
  }
};

}  // namespace metatrees
#endif
