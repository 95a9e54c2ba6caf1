// The storage and the recursion of a forest of extremely randomised trees (Geurts, Ernst and
// Wehenkel, 2006). The caller supplies the split criterion and the contents of a leaf.
#ifndef METATREES_TREE_EXTRA_TREES_H
#define METATREES_TREE_EXTRA_TREES_H
#include "common/archive.h"
#include "tree/flat_tree.h"

namespace metatrees {

struct ExtraTreeNode {
  static constexpr const char* kLayout = "ii";
  int feature = kNone;  // kNone at a leaf.
  int child = 0;  // The left child, which the right one follows; at a leaf, an index of `leaves`.

  bool is_leaf() const { return feature == kNone; }
};

template <class Threshold>
struct ExtraTreeSplit {
  int feature = kNone;  // kNone for no split.
  Threshold threshold = 0;
};

// `Threshold` is float or double. To be saved, `Leaf` needs a layout (see Archive).
template <class Threshold, class Leaf>
struct ExtraTrees {
  Array<int> roots;
  Array<ExtraTreeNode> nodes;
  Array<Threshold> thresholds;  // For each node.
  Array<Leaf> leaves;

  Index get_tree_count() const { return roots.size(); }

  // goes_left(feature, threshold) routes the row.
  template <class Route>
  const Leaf& find_leaf(Index tree, Route goes_left) const {
    Index index = roots[tree];
    while (!nodes[index].is_leaf())
      index = nodes[index].child + (goes_left(nodes[index].feature, thresholds[index]) ? 0 : 1);
    return leaves[nodes[index].child];
  }

  void serialize(Archive& archive) {
    archive.field("roots", roots);
    archive.field("nodes", nodes);
    archive.field("thresholds", thresholds, nodes.size());
    archive.field("leaves", leaves);
  }
};

// Collects trees. To grow them in parallel, give each its own builder, and then append() them.
template <class Threshold, class Leaf>
class ExtraTreesBuilder {
 public:
  // Grows a tree depth first, left before right, and reorders `rows` so that each leaf's rows are
  // consecutive. `criterion` has these methods:
  //
  //   ExtraTreeSplit<Threshold> find_split(RowIndices rows, int depth);
  //   bool goes_left(ExtraTreeSplit<Threshold> split, int row);
  //   Leaf make_leaf(RowIndices rows);  // Called right after find_split() finds none for `rows`.
  template <class Criterion>
  void grow_tree(Criterion& criterion, RowIndices rows) {
    std::vector<int> scratch(rows.size);
    roots_.push_back(add_nodes(1));
    grow_subtree(criterion, roots_.back(), rows, 0, scratch.data());
  }

  void append(const ExtraTreesBuilder& other) {
    const auto node_offset = static_cast<int>(nodes_.size());
    const auto leaf_offset = static_cast<int>(leaves_.size());
    for (const int root : other.roots_) roots_.push_back(root + node_offset);
    for (const ExtraTreeNode& node : other.nodes_)
      nodes_.push_back({node.feature, node.child + (node.is_leaf() ? leaf_offset : node_offset)});
    thresholds_.insert(thresholds_.end(), other.thresholds_.begin(), other.thresholds_.end());
    leaves_.insert(leaves_.end(), other.leaves_.begin(), other.leaves_.end());
  }

  // Leaves the builder empty.
  ExtraTrees<Threshold, Leaf> build() {
    return {std::move(roots_), std::move(nodes_), std::move(thresholds_), std::move(leaves_)};
  }

 private:
  // Returns the index of the first.
  int add_nodes(Index count) {
    const Index first = length(nodes_);
    nodes_.resize(first + count);
    thresholds_.resize(first + count);
    return static_cast<int>(first);
  }

  template <class Criterion>
  void grow_subtree(Criterion& criterion, int index, RowIndices rows, int depth, int* scratch) {
    const ExtraTreeSplit<Threshold> split = criterion.find_split(rows, depth);
    if (split.feature == kNone) {
      nodes_[index].child = static_cast<int>(leaves_.size());
      leaves_.push_back(criterion.make_leaf(rows));
      return;
    }
    const Index left_count =
        partition_rows(rows, scratch, [&](int row) { return criterion.goes_left(split, row); });
    const int left = add_nodes(2);
    nodes_[index] = {split.feature, left};
    thresholds_[index] = split.threshold;
    grow_subtree(criterion, left, rows.head(left_count), depth + 1, scratch);
    grow_subtree(criterion, left + 1, rows.subspan(left_count), depth + 1, scratch);
  }

  std::vector<int> roots_;
  std::vector<ExtraTreeNode> nodes_;
  std::vector<Threshold> thresholds_;
  std::vector<Leaf> leaves_;
};

}  // namespace metatrees
#endif
