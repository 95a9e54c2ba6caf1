// Highest-density regions of distributions that the user supplies: a density on a grid or as a
// function (tabulated.cpp), or a sample (sample_region.cpp). Densities need not be normalised.
#ifndef METATREES_DISTRIBUTIONS_TABULATED_H
#define METATREES_DISTRIBUTIONS_TABULATED_H
#include <functional>

#include "common/runtime.h"
#include "distributions/distribution.h"

namespace metatrees {

// For the linear interpolant of `densities` on the increasing `grid`.
Region find_region_from_grid(const Doubles& grid, const Doubles& densities, double level);

// Returns the density at each element of its argument.
using DensityFunction = std::function<Doubles(const Doubles&)>;
// For a density on [lower, upper]. Also sets `integral`; the region is empty if that is zero or
// infinite.
Region find_region_from_function(const DensityFunction& density, double lower, double upper,
                                 double level, double& integral);

Region find_region_from_draws(Doubles draws, double level, const Runtime& runtime);

}  // namespace metatrees
#endif
