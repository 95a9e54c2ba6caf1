// Predicts a block of rows with every base learner, learner by learner.
//
// Learners predict at the nearest point within the range of the training features. Those that
// extrapolate also predict at the row itself, up to one range beyond each end, and the difference
// is their extrapolation term. The other learners take the term of the last one that extrapolates.
// With a log or logit link, every learner takes the term of feature_trends.h instead.
#ifndef METATREES_STACKING_BASE_PREDICTOR_H
#define METATREES_STACKING_BASE_PREDICTOR_H
#include "stacking/base_learner_fits.h"

namespace metatrees {

// It uses scratch space, so each thread has its own.
class BasePredictor {
 public:
  BasePredictor(const BaseLearnerFits& fits, const Likelihood& likelihood, PredictionTarget target);

  // Fills the `base` of one element of `out` for each row, apart from its exposure and its random
  // effects.
  void predict_block(const FeatureBlock& block, Span<RowPrediction> out);

 private:
  void clip_features(const FeatureBlock& block);
  void predict_scores(const FeatureBlock& block, Index learner, Span<RowPrediction> out);
  void predict_extrapolation(const FeatureBlock& block, Index learner, Span<RowPrediction> out);
  void predict_trends(Index row_stride, Span<RowPrediction> out) const;
  void predict_components(const FeatureBlock& block, Index learner, Span<RowPrediction> out);

  const BaseLearnerFits& fits_;
  LearnerLayout layout_;
  PredictionContext context_;

  Floats clipped_features_;        // The block, within the training range.
  std::vector<int> outside_rows_;  // Those that clipping changed.
  Floats outside_features_;        // Those rows, within one range of the training range.
  Floats base_scores_;
  LearnerPredictions predictions_;
};

// The base predictions of `rows` of `data`, as one block, with their random effects and without
// their exposures.
std::vector<RowPrediction> predict_base_rows(const Dataset& data, Span<const int> rows,
                                             const BaseLearnerFits& fits,
                                             const Likelihood& likelihood);

}  // namespace metatrees
#endif
