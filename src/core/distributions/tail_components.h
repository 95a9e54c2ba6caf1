// Separates the residuals that lie very far from the rest, as in a contamination model (Tukey,
// 1960), and summarises them by a few wide components that keep their mean. A residual just inside
// the threshold has nearly the same effect through the density of the bulk, so crossing it changes
// little.
#ifndef METATREES_DISTRIBUTIONS_TAIL_COMPONENTS_H
#define METATREES_DISTRIBUTIONS_TAIL_COMPONENTS_H
#include "common/numbers.h"

namespace metatrees {

struct WeightedResidual {
  double residual;
  double scale;  // Of the prediction that it is a residual of.
  double weight;
};

// For each of `residuals`, whether it is extreme both before and after it is divided by its scale.
std::vector<int> find_tail_residuals(Span<const WeightedResidual> residuals);

// Bins residuals that are not 0 by their sign and magnitude. Returns the mean residual, the mean
// scale and the total weight of each bin.
std::vector<WeightedResidual> bin_tail_residuals(Span<const WeightedResidual> residuals);

// The scale of a bin's component, over its residual. Chosen to join neighbouring bins.
constexpr double kTailBandwidthRatio = 0.25;

}  // namespace metatrees
#endif
