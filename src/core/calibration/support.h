// The set of values that a continuous outcome can take, as infer_support() in R describes it.
#ifndef METATREES_CALIBRATION_SUPPORT_H
#define METATREES_CALIBRATION_SUPPORT_H
#include "common/archive.h"
#include "distributions/mixture.h"

namespace metatrees {

struct Support {
  double lower = -kInfinity;
  double upper = kInfinity;
  Limits limits;
  Doubles point_masses;     // Values with a probability of their own, in increasing order.
  Doubles points;           // If not empty, the outcome takes only these values.
  bool is_lattice = false;  // Whether `points` continue beyond their ends, up to the bounds.
  double unseen_value_probability = 0;  // Spread evenly over `points`.

  bool is_discrete() const { return !points.empty(); }
  void serialize(Archive& archive) {
    archive.field("lower", lower);
    archive.field("upper", upper);
    archive.field("lower_limit", limits.lower);
    archive.field("upper_limit", limits.upper);
    archive.field("point_masses", point_masses);
    archive.field("points", points);
    archive.field("is_lattice", is_lattice);
    archive.field("unseen_value_probability", unseen_value_probability);
  }
};

// Sets the bounds of a Student mixture. Mass beyond a bound that is a point mass moves to it.
void apply_bounds(const Support& support, Mixture& mixture);

}  // namespace metatrees
#endif
