#include "learners/meta_trees/path_regression.h"

#define METATREES_KERNELS "learners/meta_trees/path_regression_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

void add_path_regressions(const TreeTraversal& traversal, Span<const PathNode> nodes,
                          RegressionLayout layout, const MetaTreeHyperparameters& hyperparameters,
                          double* sums) {
  METATREES_KERNEL(add_path_regressions)(traversal, nodes, layout, hyperparameters, sums);
}

}  // namespace metatrees
