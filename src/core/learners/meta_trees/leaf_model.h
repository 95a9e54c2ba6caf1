// The conjugate model at each node of a meta-tree. A child's prior is centred on its parent's
// posterior, so a deep node shrinks towards its ancestors.
#ifndef METATREES_LEARNERS_META_TREES_LEAF_MODEL_H
#define METATREES_LEARNERS_META_TREES_LEAF_MODEL_H
#include "data/subsample.h"
#include "learners/meta_trees/growing_task.h"
#include "learners/meta_trees/hyperparameters.h"
#include "learners/meta_trees/tree_traversal.h"
#include "learners/predictions.h"
#include "learners/split_search.h"
#include "likelihoods/likelihood.h"

namespace metatrees {

// The log evidence that a node gains from its slope on a feature.
struct SlopeGain {
  int feature;
  double gain;
};

// It uses scratch space, so each thread creates its own.
class LeafModel {
 public:
  virtual ~LeafModel() = default;

  // Fitting: start_tree(), and then fit_node() depth first. Both arguments outlive those calls.
  virtual void start_tree(const TreeGrowingTask& task, const Subsample& sample) = 0;

  // Appends the node's model to `models`, sets the prior for `depth + 1`, and returns the node's
  // log evidence.
  virtual double fit_node(const NodeRows& node, int depth, LeafModelBuffers& models,
                          std::vector<SlopeGain>& slope_gains) = 0;

  // Writes the children's log evidence under each threshold of the node just fitted. Returns false
  // if the node should not be split.
  virtual bool score_splits(const NodeRows& node, int depth, const float* thresholds,
                            Random& random, float* scores) = 0;

  // Replaces the scores of kCandidateCount splits by more accurate ones. Returns false if it has
  // none.
  virtual bool rescore_splits(const NodeRows& /*node*/, SplitCandidate* /*candidates*/) {
    return false;
  }

  // Starts loading the parameters that add_components() will read for these finished traversals.
  virtual void prefetch_parameters(Span<const TreeTraversal> traversals) const = 0;

  // Adds one tree's components for a row, with a total weight of `weight`.
  virtual void add_components(const TreeTraversal& traversal, bool is_mean, double weight,
                              TreeComponents& out) = 0;

  // Writes the scores that summarise all trees' `components` for a row. `smoothing` is from
  // compute_smoothing().
  virtual void compute_scores(const Mixture& components, Span<const double> smoothing,
                              float pilot_score, float* scores) const = 0;
  virtual Doubles compute_smoothing(Span<const float> /*null_scores*/) const { return {}; }

  // The features on which a node's model has a slope.
  virtual std::vector<int> get_regressors(const TreeArrays& /*tree*/, int /*model*/) const {
    return {};
  }
};

// Each result borrows both arguments.
using LeafModelFactory = std::unique_ptr<LeafModel>(const Likelihood& likelihood,
                                                    const MetaTreeHyperparameters& hyperparameters);
LeafModelFactory create_gaussian_leaf_model;
LeafModelFactory create_categorical_leaf_model;
LeafModelFactory create_rate_leaf_model;

inline std::unique_ptr<LeafModel> create_leaf_model(
    const Likelihood& likelihood, const MetaTreeHyperparameters& hyperparameters) {
  const Link link = likelihood.get_link();
  if (link == Link::kIdentity) return create_gaussian_leaf_model(likelihood, hyperparameters);
  if (link == Link::kLogit) return create_categorical_leaf_model(likelihood, hyperparameters);
  return create_rate_leaf_model(likelihood, hyperparameters);
}

// For leaf models that have `parameter_count` parameters each, and read only the nodes that have a
// component.
inline void prefetch_fixed_size_models(Span<const TreeTraversal> traversals,
                                       Index parameter_count) {
  for (const TreeTraversal& traversal : traversals) {
    const float* parameters = traversal.get_tree().leaf_parameters.data();
    for (const PathNode& node : traversal.get_path())
      __builtin_prefetch(parameters + node.model * parameter_count);
  }
}

}  // namespace metatrees
#endif
