// A fitted meta-tree model and its posterior predictive distribution (Nakahara, Saito, Ichijo,
// Kazama and Matsushima, 2025). A row's distribution is a mixture over the sampled structures and,
// within each, over the nodes on the row's path, weighted by the probability that the pruned tree
// ends there.
#ifndef METATREES_TREE_METATREE_H
#define METATREES_TREE_METATREE_H
#include "distributions/outcome_bounds.h"
#include "tree/continuous_response.h"
#include "tree/imputing_predictor.h"
#include "tree/leaf_design.h"
#include "tree/leaf_merger.h"
#include "tree/structures.h"

namespace metatrees {

// The arrays are non-owning views of R vectors.
struct Metatree {
  // The structures of one MCMC chain, or a fixed set of structures.
  struct TreeSet {
    FlatTree<double> tree;
    const uint32_t* level_masks;
    Span<const int> roots;
    Span<const double> root_weights;  // These sum to 1 over all tree sets.
    MatrixView models;                // Each column is a ModelHeader followed by a conjugate model.

    ModelHeader get_header(int node) const {
      const double* column = models.column(tree.nodes[node].model);
      return {column[0], column[1], column[2]};
    }
    const double* get_model(int model_index) const {
      return models.column(model_index) + kModelHeaderSize;
    }
    double get_threshold(int node) const { return tree.split_parameters[node].threshold; }
    double get_split_prob(int node) const { return tree.split_parameters[node].split_prob; }
  };

  std::vector<TreeSet> tree_sets;
  FeatureMatrix training_features;
  LeafDesign leaf_design;
  std::shared_ptr<const ConjugateFamily> family;
  ImputationSettings imputation;
  OutcomeBounds outcome_bounds;  // Applied to draws; mixtures are latent.
  ContinuousResponseModel response_model;
  bool merges_leaves = false;  // Whether a row's mixture is reduced by LeafMerger.

  bool goes_left(const TreeSet& tree_set, int feature, double threshold, double value) const {
    if (!training_features.uses_level_mask(feature)) return value < threshold;
    return contains_level(tree_set.level_masks + static_cast<Index>(threshold), value);
  }
};

// The structures of all tree sets in one list, for sampling by posterior weight.
struct StructureList {
  StructureList() = default;
  explicit StructureList(const Metatree& fit);

  std::vector<std::pair<int, int>> entries;  // (tree set index, root node)
  Doubles cumulative_weights;
};

class MetatreePredictor : public ImputingPredictor {
 public:
  // `misspecification_variance_ratio` is empty, or has for each outcome the variance of a row's
  // true mean about its leaf's mean, on the scale defined at add_misspecification_variance().
  MetatreePredictor(const Metatree& fit, MatrixView x, const double* exposure,
                    PredictionTarget target,
                    Span<const double> misspecification_variance_ratio = {});

  void predict_mixture(Index row, Mixture& out) override;

 protected:
  void add_components(const double* point, double exposure, int imputation_index,
                      int imputation_count, Mixture& out) override;

 private:
  void fill_design_row(const double* point, double exposure);
  void add_misspecification_variance(const double* model, Mixture& out);

  const Metatree& fit_;
  std::unique_ptr<ConjugateFamily> family_;
  PredictionTarget target_;
  Span<const double> misspecification_variance_ratio_;
  ContinuousResponseModel response_model_;
  LeafMerger leaf_merger_;

  // Scratch buffers.
  Mixture leaf_mixture_;
  Mixture observation_mixture_;
  Mixture leaf_observation_;
  Doubles design_row_;
  Doubles model_weights_;  // By model index; all zero between calls.
  std::vector<int> active_models_;
};

}  // namespace metatrees
#endif
