// Class probabilities: the softmax of the stacked logits, with additive smoothing, so that no
// probability is more extreme than the number of rows supports. The distribution of a probability
// is a beta whose variance comes from the stacked score's and from the trees' disagreement.
#ifndef METATREES_CALIBRATION_CATEGORICAL_CALIBRATOR_H
#define METATREES_CALIBRATION_CATEGORICAL_CALIBRATOR_H
#include "calibration/score_variance.h"

namespace metatrees {

class CategoricalCalibrator : public Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override;
  void serialize(Archive& archive) override;
  void fit(const StackingData& stacking, const CalibrationContext& context,
           Runtime& runtime) override;
  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override;

 private:
  void add_probability_distribution(const RowPrediction& prediction, const LearnerLayout& layout,
                                    Index class_index, Mixture& out) const;

  ScoreVarianceModel score_variance_;
  Doubles smoothing_;  // Added to each class's probability before renormalising.
  double tree_variance_divisor_ = 1;
  double min_beta_shape_ = 0;

  Doubles scores_;
  Doubles probabilities_;
  Doubles tree_probabilities_;
};

}  // namespace metatrees
#endif
