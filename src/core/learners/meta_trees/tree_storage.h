// The parameters of fitted meta-trees. Node 0 of a tree is its root, and NodeIndices::model numbers
// the leaf models of that tree. Every node has one, as any node may be a leaf of the pruned tree.
#ifndef METATREES_LEARNERS_META_TREES_TREE_STORAGE_H
#define METATREES_LEARNERS_META_TREES_TREE_STORAGE_H
#include "data/target_encoding.h"
#include "tree/flat_tree.h"

namespace metatrees {

template <>
inline constexpr const char* kLayoutOf<NodeIndices> = "iiii";
template <>
inline constexpr const char* kLayoutOf<SplitParameters<float>> = "ff";

struct RegressionHeader {
  static constexpr const char* kLayout = "ii";
  int slope_end;   // The number of slopes in this regression and the tree's earlier ones.
  int mode_count;  // 2 if the next two regressions are this node's modes, and otherwise 0.
};

// The leaf models of a tree that is being grown. See TreeArrays.
struct LeafModelBuffers {
  int model_count = 0;
  Floats parameters;
  std::vector<RegressionHeader> regression_headers;
  std::vector<int> slope_features;

  struct Checkpoint {
    int model_count;
    Index parameter_count;
    Index regression_count;
    Index slope_count;
  };
  Checkpoint save_checkpoint() const {
    return {model_count, length(parameters), length(regression_headers), length(slope_features)};
  }
  void restore_checkpoint(const Checkpoint& checkpoint) {
    model_count = checkpoint.model_count;
    parameters.resize(checkpoint.parameter_count);
    regression_headers.resize(checkpoint.regression_count);
    slope_features.resize(checkpoint.slope_count);
  }
};

struct TreeArrays {
  Array<NodeIndices> nodes;
  Array<SplitParameters<float>> split_parameters;
  Array<float> leaf_parameters;  // Model by model. Each LeafModel documents its own.
  // For Gaussian leaves (see RegressionView), and for categorical ones with many classes.
  Array<RegressionHeader> regression_headers;
  Array<int> slope_features;
  TargetEncoding encoding;

  FlatTree<float> get_structure() const { return {nodes, split_parameters}; }
  void serialize(Archive& archive);
};

// Trees stored end to end, so that a fit has the same few arrays for any number of trees.
class TreeCollection {
 public:
  TreeCollection() = default;
  explicit TreeCollection(std::vector<TreeArrays> trees);

  Index size() const { return length(trees_); }
  const TreeArrays& operator[](Index index) const { return trees_[index]; }
  void serialize(Archive& archive);

 private:
  bool try_slice_trees(Index tree_count);

  TreeArrays concatenated_;
  Array<int> array_lengths_;       // Array by array, and then tree by tree.
  std::vector<TreeArrays> trees_;  // Borrowed from `concatenated_`.
};

}  // namespace metatrees
#endif
