// How scores on a log or logit scale continue beyond the range of a numeric feature. No base
// learner tells: the Gaussian process is linear in the response and not in its link, and the linear
// learner would continue a trend that has ended.
//
// The trends are one backfitting pass of a generalised additive model (Hastie and Tibshirani,
// 1990), from the linear learner's fit, with the working response at the pilot learner's
// out-of-fold scores. Each feature's binned partial residuals go to regression/trend_forecast.h.
#ifndef METATREES_STACKING_FEATURE_TRENDS_H
#define METATREES_STACKING_FEATURE_TRENDS_H
#include "likelihoods/likelihood.h"

namespace metatrees {

// The change in one output's score beyond both ends of one feature's range.
struct FeatureTrend {
  Index feature = 0;
  Index output = 0;
  // At equally spaced positions from one range below the minimum, through 0 at the range itself, to
  // one range above the maximum. Their number is odd.
  Floats means;
  Floats standard_deviations;

  // `distance` is in ranges, and negative below the minimum. The trend is constant beyond 1.
  double interpolate_mean(double distance) const { return interpolate(means, distance); }
  double interpolate_variance(double distance) const {
    return square(interpolate(standard_deviations, distance));
  }
  void serialize(Archive& archive);

 private:
  static double interpolate(const Floats& values, double distance);
};

struct BaseLearnerTraining;

// Empty for the identity link, and if the learners were not cross-validated.
std::vector<FeatureTrend> fit_feature_trends(const Dataset& data, const Likelihood& likelihood,
                                             const BaseLearnerTraining& training, Runtime& runtime);

}  // namespace metatrees
#endif
