// The maximum a posteriori (MAP) pruned tree of a fitted meta-tree. A pruned tree's posterior
// probability is a sum over the structures that contain it. A fixed set of structures is searched
// by branch and bound. MCMC draws only estimate that sum, so the trees that they contain are ranked
// by their exact unnormalised posterior probability instead.
#ifndef METATREES_MCMC_MAP_TREE_H
#define METATREES_MCMC_MAP_TREE_H
#include "tree/metatree.h"
#include "tree/split_prior.h"

namespace metatrees {

struct MapTree {
  TreeStructures tree;  // A node's split_prob is conditional on the splits of its ancestors.
  double probability = 0;
  // False if branch and bound reached its work limit before proving optimality.
  bool is_exact = true;
  // True if the search was restricted to trees whose root splits on the most probable root feature.
  bool is_root_constrained = false;
};

// `prior` is the prior under which the structures were sampled, or null for a fixed set of
// structures.
MapTree find_map_tree(const Metatree& fit, const SplitPrior* prior, const Runtime& runtime);

}  // namespace metatrees
#endif
