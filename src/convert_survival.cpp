#include "convert_survival.h"

namespace metatrees {

PiecewiseLinearHazard read_hazard(SEXP list) {
  const Span<const double> times = view_vector<double>(list, "time");
  const Span<const double> hazards = view_vector<double>(list, "hazard");
  check_integrity(times.size > 0 && times.size == hazards.size);
  PiecewiseLinearHazard hazard;
  for (Index j = 0; j < times.size; ++j) hazard.add_knot(times[j], hazards[j]);
  return hazard;
}

List write_hazard(const PiecewiseLinearHazard& hazard) {
  return List::create(_["time"] = to_r(hazard.knot_times), _["hazard"] = to_r(hazard.knot_hazards));
}

}  // namespace metatrees
