#include "calibration/support.h"

#include "distributions/student.h"

namespace metatrees {

void apply_bounds(const Support& support, Mixture& mixture) {
  if (support.is_discrete()) return;
  mixture.lower = support.lower;
  mixture.upper = support.upper;
  if (support.point_masses.empty()) return;
  const bool censors_below = support.point_masses.front() == support.lower;
  const bool censors_above = support.point_masses.back() == support.upper;
  double lower_mass = 0;
  double upper_mass = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    const double df = mixture[c][0];
    const double location = mixture[c][1];
    const double scale = std::sqrt(mixture[c][2]);
    const double below = censors_below ? student_cdf((support.lower - location) / scale, df) : 0;
    const double above = censors_above ? student_cdf((location - support.upper) / scale, df) : 0;
    lower_mass += mixture.weights[c] * below;
    upper_mass += mixture.weights[c] * above;
    mixture.weights[c] *= std::max(1 - below - above, 0.0);
  }
  if (lower_mass > 0) mixture.add_point_mass(support.lower, lower_mass);
  if (upper_mass > 0) mixture.add_point_mass(support.upper, upper_mass);
}

}  // namespace metatrees
