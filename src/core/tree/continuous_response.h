// Converts the Student t mixture that Gaussian leaves predict into the predictive distribution of a
// continuous response: applies a non-Gaussian noise distribution, truncates to the response's
// bounds, and discretises to its support points.
#ifndef METATREES_TREE_CONTINUOUS_RESPONSE_H
#define METATREES_TREE_CONTINUOUS_RESPONSE_H
#include "distributions/component_merger.h"

namespace metatrees {

// The noise distribution shared by all leaves: a location-scale mixture of a leaf's own Student t.
// `shift` and `scale` are in units of that distribution's scale.
struct NoiseMixture {
  Doubles weight;
  Doubles shift;
  Doubles scale;

  Index size() const { return length(weight); }

  // The variance when the leaf's distribution is standard normal; 0 if the mixture is empty.
  double variance() const {
    double mean = 0;
    double second_moment = 0;
    for (Index k = 0; k < size(); ++k) {
      mean += weight[k] * shift[k];
      second_moment += weight[k] * (square(shift[k]) + square(scale[k]));
    }
    return second_moment - square(mean);
  }
};

// Methods write to scratch buffers, so each thread needs its own copy.
class ContinuousResponseModel {
 public:
  NoiseMixture noise;  // Empty to keep the leaves' own noise distribution.
  double lower = -kInfinity;
  double upper = kInfinity;
  Limits limits;
  Doubles support_points;   // Empty unless the response takes few distinct values.
  bool is_lattice = false;  // Whether those continue beyond their ends, up to the bounds.
  double unseen_value_probability = 0;  // The probability of a value outside support_points.
  double tilt = 0;  // Balances the training rows' means. See distributions/tilt.h.

  // Whether the leaves' mixture is used unchanged.
  bool is_identity() const {
    return noise.size() == 0 && lower == -kInfinity && upper == kInfinity;
  }
  void predict_observation(const Mixture& leaf_mixture, Mixture& out);
  // Shifts `mean_mixture`, the posterior of the mean response, to have the mean of `observation`.
  void recentre_mean(const Mixture& observation, Mixture& mean_mixture);

 private:
  bool shift_to_mean(double target_mean, Mixture& mixture) const;

  // Hundreds of structures give a row nearly equal components, which are merged.
  AdaptiveComponentMerger merger_;
  Doubles lattice_points_;
  Mixture merged_;
  Mixture scratch_;
};

}  // namespace metatrees
#endif
