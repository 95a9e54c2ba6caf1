// Applies a learner's block prediction to scattered rows of its training data.
#ifndef METATREES_LEARNERS_ROW_BLOCKS_H
#define METATREES_LEARNERS_ROW_BLOCKS_H
#include "learners/base_learner.h"

namespace metatrees {

// Calls `predict` on blocks of `rows`, of which it may read only the scaled features. Copies the
// scores, and any variances, to those rows of `dataset_predictions`.
inline void predict_dataset_rows(
    const LearnerInputs& inputs, Span<const int> rows,
    const std::function<void(const FeatureBlock&, LearnerPredictions&)>& predict,
    LearnerPredictions& dataset_predictions) {
  constexpr Index kMaxBlockRowCount =
      128;  // Keeps a block of narrow rows in the first-level cache.
  const Index output_count = inputs.null_scores.size;
  FeatureBlock block;
  block.row_stride = inputs.data.get_row_stride();
  Floats scaled(std::min(kMaxBlockRowCount, rows.size) * block.row_stride);
  block.scaled = scaled.data();
  LearnerPredictions out;
  for (Index begin = 0; begin < rows.size; begin += kMaxBlockRowCount) {
    block.row_count = std::min(kMaxBlockRowCount, rows.size - begin);
    for (Index i = 0; i < block.row_count; ++i) {
      std::copy_n(inputs.data.get_scaled_row(rows[begin + i]), block.row_stride,
                  scaled.data() + i * block.row_stride);
    }
    out.reset(block.row_count, inputs.null_scores);
    predict(block, out);
    for (Index i = 0; i < block.row_count; ++i) {
      const Index row = rows[begin + i];
      std::copy_n(&out.scores[i * output_count], output_count,
                  &dataset_predictions.scores[row * output_count]);
      if (!out.variances.empty()) dataset_predictions.variances[row] = out.variances[i];
    }
  }
}

}  // namespace metatrees
#endif
