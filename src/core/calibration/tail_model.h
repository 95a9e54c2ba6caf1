// The responses that lie very far from their out-of-fold predictions (see
// distributions/tail_components.h). The density of the bulk is estimated without them, and they
// return as a few wide components, so they count in the mean and the tail probabilities of every
// row. Their probability depends on the features only if a likelihood ratio shows that.
#ifndef METATREES_CALIBRATION_TAIL_MODEL_H
#define METATREES_CALIBRATION_TAIL_MODEL_H
#include "calibration/kernel_layout.h"
#include "regression/smooth_function.h"
#include "stacking/base_prediction.h"

namespace metatrees {

// For each of `observations`, whether its residual is extreme both before and after it is
// standardised. A value with a point mass never is.
std::vector<int> find_tail_rows(Span<const DensityObservation> observations,
                                const Support& support);

class TailModel {
 public:
  // `observations` and `is_tail` describe stacking.rows, in the outcome's own units.
  void fit(const StackingData& stacking, Span<const DensityObservation> observations,
           Span<const int> is_tail, Runtime& runtime);
  void add_components(const float* features, const LocationScale& row, const Support& support,
                      Mixture& mixture) const;
  void serialize(Archive& archive);

 private:
  // For each component. Its residual was observed at rows of the scale `scales_`.
  Doubles residuals_;
  Doubles scales_;
  Doubles fractions_;

  double probability_ = 0;
  std::vector<SmoothFunction> log_odds_;  // At most one, which then replaces `probability_`.
};

}  // namespace metatrees
#endif
