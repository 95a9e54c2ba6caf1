// The optional transform z = log(y + shift) of a non-negative outcome. Base learners and the
// density estimator then work on z, and calibration/inverse_link.h maps their distribution back.
#ifndef METATREES_LIKELIHOODS_LOG_LINK_H
#define METATREES_LIKELIHOODS_LOG_LINK_H
#include "common/archive.h"

namespace metatrees {

struct LogLink {
  bool is_active = false;  // If not, every method is that of the identity.
  double shift = 0;        // Positive if the outcome can be 0.

  double apply(double y) const { return is_active ? std::log(y + shift) : y; }
  double invert(double z) const { return is_active ? std::exp(z) - shift : z; }
  double compute_inverse_slope(double z) const { return is_active ? std::exp(z) : 1; }

  void serialize(Archive& archive) {
    archive.field("is_active", is_active);
    archive.field("shift", shift);
  }
};

}  // namespace metatrees
#endif
