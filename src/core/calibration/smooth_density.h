// A conditional density that is continuous in the features, in the manner of GAMLSS (Rigby and
// Stasinopoulos, 2005). The location is a smooth base learner's. The log scale is a SmoothFunction
// of the out-of-fold residuals. The shape is a kernel density estimate of the standardised
// residuals, exponentially tilted (Efron and Tibshirani, 1996) by a SmoothFunction for the
// skewness.
#ifndef METATREES_CALIBRATION_SMOOTH_DENSITY_H
#define METATREES_CALIBRATION_SMOOTH_DENSITY_H
#include "calibration/kernel_layout.h"
#include "regression/smooth_function.h"
#include "stacking/base_prediction.h"

namespace metatrees {

class SmoothDensity {
 public:
  // `observations` describe stacking.rows; their scales are known multipliers of predict_scale().
  // Returns the kernel of each, for predict(). `support` has no point masses in a continuous
  // distribution.
  std::vector<HistogramEntry> fit(const StackingData& stacking,
                                  std::vector<DensityObservation> observations,
                                  const Support& support, Runtime& runtime);

  double predict_scale(const float* features) const {
    return unit_ * std::exp(log_scale_.predict(features));
  }
  // Adds the components to `out`. For a training row, `own_entry` is left out of the estimate.
  void predict(const float* features, const LocationScale& row, const Support& support,
               const HistogramEntry& own_entry, Mixture& out) const;
  void serialize(Archive& archive);

 private:
  void fit_skewness_scores();

  double unit_ = 1;  // The mean absolute residual.
  SmoothFunction log_scale_;
  KernelLayout kernels_;
  // Contracts the kernels, so that smoothing does not add to the variance (Jones, 1991).
  double contraction_ = 1;
  Doubles kernel_weights_;   // In observations.
  Doubles skewness_scores_;  // For each kernel.
  SmoothFunction skewness_;
};

}  // namespace metatrees
#endif
