// The sampling variance of a stacked score on a logit or log scale, from which intervals for a mean
// are made. It adds the variance of an intercept, the learners' own variance, and the weighted
// variance between the learners' scores.
#ifndef METATREES_CALIBRATION_SCORE_VARIANCE_H
#define METATREES_CALIBRATION_SCORE_VARIANCE_H
#include "calibration/calibrator.h"

namespace metatrees {

class ScoreVarianceModel {
 public:
  void fit(const StackingData& stacking, const Stacker& stacker);
  double predict(const RowPrediction& prediction, const LearnerLayout& layout, Index output) const;
  void serialize(Archive& archive);

 private:
  double intercept_ = 0;
  double model_variance_weight_ = 0;
  double between_learner_weight_ = 0;
};

// The largest LearnerDiagnostics::sampling_variance_ratio.
double get_sampling_variance_ratio(const StackingData& stacking);

}  // namespace metatrees
#endif
