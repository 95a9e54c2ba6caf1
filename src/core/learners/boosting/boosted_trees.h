// A sum of shallow piecewise-linear trees, and its predictions. Each node splits on one feature and
// adds a line in that feature on each side. The trees of a batch share their target encoding.
#ifndef METATREES_LEARNERS_BOOSTING_BOOSTED_TREES_H
#define METATREES_LEARNERS_BOOSTING_BOOSTED_TREES_H
#include "data/target_encoding.h"
#include "learners/predictions.h"

namespace metatrees {

// Its value at x is intercept + slope * (clamp(x, lower, upper) - threshold), with the line of x's
// side. A node that does not split is all zeros.
struct LinearStump {
  struct Line {
    float intercept = 0;
    float slope = 0;
  };
  int feature = 0;
  float threshold = 0;
  float lower = 0;  // The range of the feature in the node's training rows.
  float upper = 0;
  Line left;  // For x < threshold.
  Line right;
};

struct BoostedTree {
  static constexpr Index kNodeCount = 7;  // A complete binary tree of depth 3.
  static constexpr const char* kLayout =
      "i"
      "ifffffff"
      "ifffffff"
      "ifffffff"
      "ifffffff"
      "ifffffff"
      "ifffffff"
      "ifffffff";
  int output = 0;
  LinearStump nodes[kNodeCount];  // The children of node k are 2 k + 1 and 2 k + 2.
};

// The numbers of consecutive encoded features and trees that belong to one batch.
struct BoostedBatch {
  static constexpr const char* kLayout = "ii";
  int encoded_feature_count;
  int tree_count;
};

struct BoostedTrees {
  Array<BoostedBatch> batches;
  TargetEncoding encoding;
  Array<BoostedTree> trees;
  float tree_weight = 1;

  // Adds the scores of `block` to the row-major `scores`.
  void add_scores(const FeatureBlock& block, Index output_count, float* scores) const;
  void serialize(Archive& archive);
};

struct BoostedTreesBuilder {
  std::vector<BoostedBatch> batches;
  TargetEncodingBuilder encoding;
  std::vector<BoostedTree> trees;

  void append(const BoostedTrees& other);
  BoostedTrees build(float tree_weight) const {
    return {batches, encoding.build(), trees, tree_weight};
  }
};

// A column-major matrix whose columns are padded with zeros to a multiple of kFloatPadding.
struct PaddedColumns {
  Index column_stride = 0;
  Floats values;

  // Copies the first `column_count` columns of a row-major matrix.
  void assign(const float* rows, Index row_count, Index column_count, Index row_stride);
  float* get_column(Index column) { return values.data() + column * column_stride; }
};

// Adds `weight` times the tree's value for each row of `features` to `sums`, which is as long as a
// padded column.
void add_tree_values(const BoostedTree& tree, const PaddedColumns& features, float weight,
                     float* sums);

}  // namespace metatrees
#endif
