// The input and the output of a base learner's prediction, for a block of rows.
#ifndef METATREES_LEARNERS_PREDICTIONS_H
#define METATREES_LEARNERS_PREDICTIONS_H
#include "common/array.h"
#include "distributions/component_pooling.h"

namespace metatrees {

// A row with missing features is predicted once for each of `count` imputations. A learner that
// averages trees may use only every count-th of them, from `index`.
struct Imputation {
  int index = 0;
  int count = 1;
};

struct FeatureBlock {
  Index row_count = 0;
  Index row_stride = 0;  // Of `scaled`: a multiple of kFloatPadding, padded with zeros.
  const float* scaled =
      nullptr;     // Row-major. See BasePredictor for rows outside the training range.
  MatrixView raw;  // In the user's units.
  // Only for a learner that predicts components: the other learners' scores, row by row.
  const float* base_scores = nullptr;
  Index base_score_count = 0;
  Imputation imputation;  // The same for every row.

  const float* get_scaled_row(Index row) const { return scaled + row * row_stride; }
};

// One row's distribution according to the meta-trees, before calibration. Its weights sum to 1.
// Its family follows the link:
//
//   identity  Student t, for the standardised outcomes
//   logit     class probabilities, one component for each tree
//   log       gamma, as (shape, mean), one for each tree, for the rate over the pilot's
struct TreeComponents {
  Mixture mixture;
  std::vector<int> tree_ends;  // For each tree, the index after its last component.
  // For Student components: whether one is a mode of a bimodal leaf, not an estimate of the mean.
  std::vector<int> is_mode;

  void clear() {
    mixture.clear();
    tree_ends.clear();
    is_mode.clear();
  }

  // Assigns the components after the last of `tree_ends` to one more tree.
  void end_tree() { tree_ends.push_back(static_cast<int>(mixture.size())); }

  // Applies pool_components(). The trees that it joins then count as one, which has not ended.
  void pool(Index first) {
    pool_components(first, mixture);
    is_mode.resize(std::min(length(is_mode), first + 1));
    while (!tree_ends.empty() && tree_ends.back() > first) tree_ends.pop_back();
  }
};

struct LearnerPredictions {
  Floats scores;  // Rows by outputs, row-major.
  // The others are filled according to LearnerCapabilities.
  Floats variances;          // One for each row: the posterior variance of a score.
  Floats auxiliary_outputs;  // Row-major. Only the calibrator of the response type reads them.
  std::vector<TreeComponents> components;       // For a new observation.
  std::vector<TreeComponents> mean_components;  // For its mean, if that is the target.

  // Sets every row's scores to `null_scores`. A learner resizes and clears whatever else it fills.
  void reset(Index row_count, Span<const float> null_scores) {
    scores.resize(row_count * null_scores.size);
    for (Index row = 0; row < row_count; ++row)
      std::copy(null_scores.begin(), null_scores.end(), &scores[row * null_scores.size]);
  }
};

}  // namespace metatrees
#endif
