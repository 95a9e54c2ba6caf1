#include "learners/meta_trees/tree_predictor.h"

#include <array>

namespace metatrees {
namespace {

// A large forest's nodes are not in cache, so this many traversals take turns, and their cache
// misses overlap.
constexpr Index kInterleavedTraversalCount = 32;

// Takes each of the started `traversals` to the end of its path.
void finish_traversals(Span<TreeTraversal> traversals) {
  std::array<TreeTraversal*, kInterleavedTraversalCount> active{};
  for (Index i = 0; i < traversals.size; ++i) active[i] = &traversals[i];
  for (Index active_count = traversals.size; active_count > 0;) {
    Index kept_count = 0;
    for (Index i = 0; i < active_count; ++i) {
      active[kept_count] = active[i];
      kept_count += static_cast<Index>(active[i]->descend());
    }
    active_count = kept_count;
  }
}

void clear_components(std::vector<TreeComponents>& components, Index row_count) {
  components.resize(row_count);
  for (TreeComponents& row : components) row.clear();
}

// Predicts groups of rows from some of the trees. The traversals of one group share a tree, whose
// upper nodes are then in cache; a group of few rows traverses several trees at once.
class TreeBlockPredictor {
 public:
  TreeBlockPredictor(const TreeCollection& trees, const FeatureBlock& block,
                     const PredictionContext& context,
                     const MetaTreeHyperparameters& hyperparameters, LeafModel& leaf_model)
      : block_(block),
        context_(context),
        hyperparameters_(hyperparameters),
        leaf_model_(leaf_model) {
    const Imputation imputation = block.imputation;
    for (Index tree = imputation.index % trees.size(); tree < trees.size();
         tree += imputation.count)
      trees_.push_back(&trees[tree]);
  }

  void predict_rows(Index first_row, Index row_count, LearnerPredictions& out) {
    const Index tree_count = length(trees_);
    const Index group_tree_count = std::min(kInterleavedTraversalCount / row_count, tree_count);
    // Traversal t * row_count + i takes row i through the group's tree t.
    for (Index i = 0; i < group_tree_count * row_count; ++i) {
      const Index row = first_row + i % row_count;
      traversals_[i].set_row(
          {block_.get_scaled_row(row), context_.level_counts.size},
          {block_.base_scores + row * block_.base_score_count, block_.base_score_count});
    }
    for (Index first_tree = 0; first_tree < tree_count; first_tree += group_tree_count) {
      const Index count = std::min(group_tree_count, tree_count - first_tree);
      for (Index t = 0; t < count; ++t) {
        for (Index i = 0; i < row_count; ++i) {
          traversals_[t * row_count + i].start(*trees_[first_tree + t],
                                               hyperparameters_.min_component_weight);
        }
      }
      finish_traversals({traversals_.data(), count * row_count});
      leaf_model_.prefetch_parameters({traversals_.data(), count * row_count});
      for (Index t = 0; t < count; ++t) {
        for (Index i = 0; i < row_count; ++i) {
          const TreeTraversal& traversal = traversals_[t * row_count + i];
          add_tree(traversal, /*is_mean=*/false, out.components[first_row + i]);
          if (context_.target.is_mean)
            add_tree(traversal, /*is_mean=*/true, out.mean_components[first_row + i]);
        }
      }
    }
  }

 private:
  void add_tree(const TreeTraversal& traversal, bool is_mean, TreeComponents& out) {
    leaf_model_.add_components(traversal, is_mean, 1 / static_cast<double>(trees_.size()), out);
    // Large Student components are pooled, like those that the calibrator was fitted to.
    if (!is_mean && out.mixture.family == ComponentFamily::kStudent &&
        out.mixture.parameter_count > hyperparameters_.max_component_size) {
      out.pool(0);
    }
    out.end_tree();
  }

  const FeatureBlock& block_;
  const PredictionContext& context_;
  const MetaTreeHyperparameters& hyperparameters_;
  LeafModel& leaf_model_;
  std::vector<const TreeArrays*> trees_;  // Those of the block's imputation.
  std::array<TreeTraversal, kInterleavedTraversalCount> traversals_;
};

}  // namespace

void predict_tree_components(const TreeCollection& trees, const FeatureBlock& block,
                             const PredictionContext& context,
                             const MetaTreeHyperparameters& hyperparameters, LeafModel& leaf_model,
                             LearnerPredictions& out) {
  clear_components(out.components, block.row_count);
  clear_components(out.mean_components, context.target.is_mean ? block.row_count : 0);
  TreeBlockPredictor predictor(trees, block, context, hyperparameters, leaf_model);
  for (Index row = 0; row < block.row_count; row += kInterleavedTraversalCount)
    predictor.predict_rows(row, std::min(kInterleavedTraversalCount, block.row_count - row), out);
}

}  // namespace metatrees
