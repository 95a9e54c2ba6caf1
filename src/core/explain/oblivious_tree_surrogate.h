// Gradient boosting of oblivious decision trees under squared error, with exact interventional SHAP
// values. It is the part of a Surrogate that captures interactions of more than two columns.
#ifndef METATREES_EXPLAIN_OBLIVIOUS_TREE_SURROGATE_H
#define METATREES_EXPLAIN_OBLIVIOUS_TREE_SURROGATE_H
#include <array>

#include "explain/background.h"

namespace metatrees {

// An oblivious tree applies the same split to every node of a level, so it involves at most
// kTreeDepth feature groups, and their coalitions can be enumerated.
class ObliviousTreeSurrogate {
 public:
  explicit ObliviousTreeSurrogate(const Background& background) : background_(background) {}

  // Fits `residuals` on the row-major matrix `rows`, which must be in random order. Splits use the
  // first kMaxFeatures of `columns`. Factors are target-encoded by their level means of `targets`.
  void fit(const Doubles& rows, const Doubles& targets, Doubles residuals,
           const std::vector<int>& columns);
  double predict(const double* row) const;
  // Adds one value per feature group to `shapley_values`.
  void add_shapley_values(const double* row, double* shapley_values) const;

 private:
  // Chosen empirically.
  static constexpr int kTreeDepth = 5;
  static constexpr int kBinCount = 32;
  static constexpr int kMaxFeatures = 24;

  static constexpr int kLeafCount = 1 << kTreeDepth;
  using BinnedRow = std::array<uint8_t, kMaxFeatures>;  // A bin index per feature.
  using LeafArray = std::array<double, kLeafCount>;

  struct BinnedFeature {
    int column = 0;
    Doubles target_encoding;  // Indexed by level code; empty unless there are 3 or more levels.
    Doubles bin_edges;
    double encode_value(double value) const;
  };

  struct Tree {
    std::array<uint8_t, kTreeDepth> split_features;
    std::array<uint8_t, kTreeDepth> split_bins;
    LeafArray leaf_values;
    LeafArray background_weights;  // The total background weight in each leaf.

    // Bit d of the result is set if the row goes right at level d, for d below `depth`.
    int find_leaf(const BinnedRow& bins, int depth = kTreeDepth) const {
      int leaf = 0;
      for (int level = 0; level < depth; ++level) {
        leaf |= static_cast<int>(bins[split_features[level]] > split_bins[level]) << level;
      }
      return leaf;
    }
  };

  void add_feature(int column, const Doubles& rows, const Doubles& targets);
  // `stride` is the distance between consecutive columns of `row`.
  BinnedRow bin_row(const double* row, Index stride = 1) const;
  void choose_split(int level, Span<const BinnedRow> rows, const double* residuals,
                    Tree& tree) const;
  void boost_trees(const std::vector<BinnedRow>& rows, Doubles& residuals);
  void accumulate_background_weights();

  Background background_;
  std::vector<BinnedFeature> features_;
  std::vector<Tree> trees_;
};

}  // namespace metatrees
#endif
