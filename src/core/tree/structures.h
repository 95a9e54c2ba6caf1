// Meta-tree structures and their exact posterior over prunings (Nakahara, Saito, Ichijo, Kazama and
// Matsushima, 2025). A structure assigns a split to every node down to the maximum depth; the tree
// that generates the data is one of its prunings. See PruningSum for f, q and g'.
#ifndef METATREES_TREE_STRUCTURES_H
#define METATREES_TREE_STRUCTURES_H
#include "common/runtime.h"
#include "conjugate/family.h"
#include "tree/splits.h"

namespace metatrees {

// Structures, or pruned trees, that may share subtrees. Children precede their parents.
struct TreeStructures {
  std::vector<NodeIndices> nodes;
  std::vector<SplitParameters<double>> split_parameters;
  std::vector<uint32_t> level_masks;
  std::vector<int> roots;

  // Both return the index of the new node.
  int add_node(int feature, double threshold, int left, int right) {
    nodes.push_back({feature, left, right, kNone});
    split_parameters.push_back({threshold, 0});
    return static_cast<int>(nodes.size()) - 1;
  }
  int add_leaf() { return add_node(kNone, 0, kNone, kNone); }

  Split get_split(int node) const {
    return {nodes[node].feature, kNone, split_parameters[node].threshold};
  }
  // Applies partition_by_split() with the split of `node`.
  Index partition_at_node(const FeatureMatrix& features, int node, RowIndices rows,
                          int* scratch) const {
    return partition_by_split(features, nodes[node].feature, split_parameters[node].threshold,
                              level_masks.data(), rows, scratch);
  }
};

struct TreeTrainingData {
  FeatureMatrix features;  // What the splits read.
  PackedRows records;      // What the leaf models read.

  Index get_row_count() const { return features.x.rows; }
};

// Precedes the conjugate model of each distinct set of rows.
struct ModelHeader {
  double count;  // The total weight of the rows.
  double log_evidence;
  double row_set_hash;
};
constexpr Index kModelHeaderSize = 3;

struct TreePosterior {
  Doubles log_q;   // The log marginal likelihood of each structure.
  Doubles models;  // A ModelHeader and a model for each value of NodeIndices::model.
};

// Sums over the prunings of each structure, and writes the posterior split probabilities and model
// indices into `structures`.
//
// Structure s has weight exp(log_base_weights[s]) q. Empty `log_base_weights` give equal weights,
// as MCMC draws have. A subtree that no structure reaches with more than `tolerance` times the
// largest weight gets no models, and its parent gets split_prob 0; its nodes stay in `structures`.
// With `tolerance` >= 1, no models are computed.
TreePosterior compute_tree_posterior(TreeStructures& structures, const TreeTrainingData& data,
                                     const ConjugateFamily& family, double split_prob,
                                     const Doubles& log_base_weights, double tolerance,
                                     const Runtime& runtime);

// Computes log q(all rows) - log q(all rows, with weight_changes[i] added to the weight of row i),
// excluding the base measure. A change of -1 gives the exact leave-one-out log predictive density.
// `out` is a zero-initialised matrix with a row per training row and a column per structure.
void compute_loo_log_densities(const TreeStructures& structures, const TreeTrainingData& data,
                               const ConjugateFamily& family, double split_prob,
                               const Doubles& weight_changes, const Runtime& runtime, double* out);

}  // namespace metatrees
#endif
