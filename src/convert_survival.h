// Converts a baseline hazard to and from an R list of `time` and `hazard`.
#ifndef METATREES_CONVERT_SURVIVAL_H
#define METATREES_CONVERT_SURVIVAL_H
#include "convert.h"

namespace metatrees {

PiecewiseLinearHazard read_hazard(SEXP list);
List write_hazard(const PiecewiseLinearHazard& hazard);

}  // namespace metatrees
#endif
