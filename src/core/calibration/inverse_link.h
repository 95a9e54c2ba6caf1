// Maps a Student mixture for z = log(y + shift) to one for y. Each narrow component becomes the
// Student t with the mean and variance of its lognormal. A wide one is first divided among narrow
// components on a grid, as a normal distribution, since the exponential of a t has no mean.
#ifndef METATREES_CALIBRATION_INVERSE_LINK_H
#define METATREES_CALIBRATION_INVERSE_LINK_H
#include "calibration/support.h"
#include "likelihoods/log_link.h"

namespace metatrees {

// The support of z, given that of y.
Support apply_link(const LogLink& link, Support support);

class InverseLinkMapper {
 public:
  // The grid is centred on `location`, and no component lies above `max_location`; both are values
  // of z. `support` is that of y.
  void map_mixture(const LogLink& link, const Support& support, double location,
                   double max_location, Mixture& mixture);

 private:
  void add_to_grid(double offset, double variance, double weight, double max_offset);

  Mixture mapped_;
  Doubles grid_weights_;
  Doubles densities_;
};

}  // namespace metatrees
#endif
