// Draws from the prior over trees: whole pruned trees, or the subtrees that complete a pruned tree
// to a meta-tree structure.
#ifndef METATREES_MCMC_COMPLETION_H
#define METATREES_MCMC_COMPLETION_H
#include "mcmc/chain.h"

namespace metatrees {

// Extends each of the pruned `trees` to a structure. Given a pruned tree, the splits below its
// leaves are independent of the responses, so they are drawn from the prior.
StructureDraws complete_trees(const SplitPrior& prior, const TreeStructures& trees, Random random,
                              const Runtime& runtime);

TreeStructures draw_prior_trees(const SplitPrior& prior, int tree_count, Random random,
                                const Runtime& runtime);

}  // namespace metatrees
#endif
