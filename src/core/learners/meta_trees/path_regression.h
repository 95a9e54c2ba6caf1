// Evaluates the regressions along a row's path through a meta-tree with Gaussian leaves.
#ifndef METATREES_LEARNERS_META_TREES_PATH_REGRESSION_H
#define METATREES_LEARNERS_META_TREES_PATH_REGRESSION_H
#include "learners/meta_trees/node_regression.h"
#include "learners/meta_trees/tree_traversal.h"

namespace metatrees {

// Adds the fits of `nodes` at the row of `traversal` to `sums`, which has a location for each
// outcome and then an extrapolation error for each. A slope is constant beyond its regressor's
// range: the change that it omits there is added to the error instead.
void add_path_regressions(const TreeTraversal& traversal, Span<const PathNode> nodes,
                          RegressionLayout layout, const MetaTreeHyperparameters& hyperparameters,
                          double* sums);

}  // namespace metatrees
#endif
