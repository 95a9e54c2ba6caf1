// Maps raw features to the single-precision values that base learners read. A numeric feature is
// centred on its median and divided by its root mean square; a factor keeps its level codes.
//
// A monotone piecewise-linear map comes first. It narrows a gap between values that exceeds all the
// others, so that an extreme value has no leverage, and widens gaps too small for a float.
// The scaler reads no response, so all folds share it.
#ifndef METATREES_DATA_FEATURE_SCALER_H
#define METATREES_DATA_FEATURE_SCALER_H
#include "common/archive.h"
#include "common/runtime.h"
#include "tree/splits.h"

namespace metatrees {

class FeatureScaler {
 public:
  void fit(const FeatureMatrix& features, Runtime& runtime);
  void serialize(Archive& archive);

  Index get_feature_count() const { return centres_.size(); }
  float transform(Index feature, double value) const {
    constexpr double kMaxMagnitude = 1e12;  // Its cube is finite as a float.
    const double scaled = centre(feature, value) / scales_[feature];
    return static_cast<float>(std::clamp(scaled, -kMaxMagnitude, kMaxMagnitude));
  }

 private:
  double centre(Index feature, double value) const {
    const bool has_knots = knot_offsets_[feature] != knot_offsets_[feature + 1];
    return has_knots ? interpolate(feature, value) : value - centres_[feature];
  }
  double interpolate(Index feature, double value) const;

  Array<double> centres_;
  Array<double> scales_;
  Array<double> knot_inputs_;
  Array<double> knot_outputs_;
  Array<int> knot_offsets_;  // Of each feature's first knot, then the number of knots.
};

}  // namespace metatrees
#endif
