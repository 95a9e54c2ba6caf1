#include "learners/meta_trees/tree_storage.h"

namespace metatrees {
namespace {

// Calls visit(key, get_array) for each array of a tree, where get_array(tree) refers to it.
template <class Visit>
void visit_tree_arrays(Visit visit) {
  visit(
      "nodes", [](TreeArrays & tree) -> auto& { return tree.nodes; });
  visit(
      "split_parameters", [](TreeArrays & tree) -> auto& { return tree.split_parameters; });
  visit(
      "leaf_parameters", [](TreeArrays & tree) -> auto& { return tree.leaf_parameters; });
  visit(
      "regression_headers", [](TreeArrays & tree) -> auto& { return tree.regression_headers; });
  visit(
      "slope_features", [](TreeArrays & tree) -> auto& { return tree.slope_features; });
  visit(
      "encoded_features", [](TreeArrays & tree) -> auto& { return tree.encoding.features; });
  visit(
      "level_codes", [](TreeArrays & tree) -> auto& { return tree.encoding.codes; });
}

}  // namespace

void TreeArrays::serialize(Archive& archive) {
  visit_tree_arrays([&](const char* key, auto get_array) { archive.field(key, get_array(*this)); });
  archive.check(split_parameters.size() == nodes.size(), "split_parameters",
                "has the wrong length");
}

TreeCollection::TreeCollection(std::vector<TreeArrays> trees) {
  std::vector<int> lengths;
  visit_tree_arrays([&](const char* /*key*/, auto get_array) {
    Index total_length = 0;
    for (TreeArrays& tree : trees) total_length += get_array(tree).size();
    std::vector<std::decay_t<decltype(get_array(concatenated_)[0])>> values;
    values.reserve(total_length);
    for (TreeArrays& tree : trees) {
      auto& array = get_array(tree);
      lengths.push_back(static_cast<int>(array.size()));
      values.insert(values.end(), array.begin(), array.end());
      array = {};  // Frees the tree's own copy.
    }
    get_array(concatenated_) = std::move(values);
  });
  array_lengths_ = std::move(lengths);
  try_slice_trees(length(trees));
}

bool TreeCollection::try_slice_trees(Index tree_count) {
  if (tree_count < 1 || tree_count > array_lengths_.size()) return false;
  trees_.resize(tree_count);
  Index position = 0;
  bool is_consistent = true;
  visit_tree_arrays([&](const char* /*key*/, auto get_array) {
    const auto& values = get_array(concatenated_);
    Index offset = 0;
    for (TreeArrays& tree : trees_) {
      const Index size = position < array_lengths_.size() ? array_lengths_[position] : kNone;
      is_consistent = is_consistent && size >= 0 && offset + size <= values.size();
      if (!is_consistent) return;
      get_array(tree) = {values.data() + offset, size};
      offset += size;
      ++position;
    }
    is_consistent = is_consistent && offset == values.size();
  });
  return is_consistent;
}

void TreeCollection::serialize(Archive& archive) {
  Index tree_count = size();
  archive.field("tree_count", tree_count);
  archive.field("array_lengths", array_lengths_);
  concatenated_.serialize(archive);
  if (archive.is_loading())
    archive.check(try_slice_trees(tree_count), "array_lengths", "does not match the trees");
}

}  // namespace metatrees
