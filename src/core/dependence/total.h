// The distribution of a weighted sum of dependent rows, estimated from joint draws.
#ifndef METATREES_DEPENDENCE_TOTAL_H
#define METATREES_DEPENDENCE_TOTAL_H
#include "distributions/lattice.h"

namespace metatrees {

// The properties of a variable that add up exactly, whatever the dependence between the terms.
struct AdditiveSummary {
  double mean = 0;
  bool has_finite_variance = true;
  Limits bounds{0, 0};  // Of the support.
  Limits limits{0, 0};  // Of the values that have a finite log density. See Mixture::limits.
  Lattice lattice;

  void add(const AdditiveSummary& term, double weight);
};

// `distribution` is that of `mixture`, after the inverse of `transform`.
AdditiveSummary summarise_distribution(Distribution& distribution, const Mixture& mixture,
                                       Transform transform);

// Few terms get more draws, since each draw costs less. The result is a power of 2.
Index choose_draw_count(Index term_count);

// A mixture that fits `draws`, has the mean and the support of `summary`, and has a point mass at
// each value that recurs. If `summary.lattice` has a spacing, the result is the base of a
// RoundedDistribution.
Mixture fit_total_mixture(Doubles draws, const AdditiveSummary& summary);

}  // namespace metatrees
#endif
