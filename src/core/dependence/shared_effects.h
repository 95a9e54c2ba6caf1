// Gaussian effects that rows share through their groups and times: a group's intercept, a date's
// shock and a series' persistence. Variances are relative to that of a row's whole noise.
#ifndef METATREES_DEPENDENCE_SHARED_EFFECTS_H
#define METATREES_DEPENDENCE_SHARED_EFFECTS_H
#include "common/archive.h"
#include "common/runtime.h"
#include "data/row_keys.h"

namespace metatrees {

// Combines the hash `key` with the bits of `value`.
uint64_t hash_number(uint64_t key, double value);

// An effect that is constant within each group and each window of `width` time steps. The windows
// have a random offset, so the covariance at a lag is variance * max(1 - lag / width, 0). A width
// of 1 is an effect on equal times only.
struct VarianceComponent {
  // The `grouping` is one of these, or the index of a grouping factor.
  static constexpr int kAllRows = -1;
  static constexpr int kSeries = -2;  // The combination of all factors.

  int grouping = kAllRows;
  double width = kInfinity;
  double variance = 0;

  void serialize(Archive& archive) {
    archive.field("grouping", grouping);
    archive.field("width", width);
    archive.field("variance", variance);
  }
};
using VarianceComponents = std::vector<VarianceComponent>;

double sum_variances(const VarianceComponents& components);

// One component's effect on one row. It is a hash of its coordinates, so it needs no memory.
struct RowEffect {
  uint64_t key;
  double width;
  double time;
  double sd;

  // Adds `factor` times the effect to each of `draws`.
  void add_draws(uint64_t seed, double factor, Span<double> draws) const;
};

// Appends the effect of `component` on `row`. Returns false if no other row can share it.
bool try_add_effect(const VarianceComponent& component, const RowKeys& keys, Index row,
                    std::vector<RowEffect>& effects);

// Scales to a mean square of 1, after clipping so that one outlier cannot hide the correlations.
Doubles standardise_residuals(const double* residuals, Index row_count);

// Fits the components by non-negative least squares on the products of pairs of residuals
// (Haseman and Elston, 1972). `residuals` are rows by outcomes, divided by their predictive
// standard deviations, and NaN where unknown. Only rows with equal `origins`, if given, are paired.
VarianceComponents estimate_components(MatrixView residuals, const RowKeys& keys,
                                       Span<const double> origins, const Runtime& runtime);

// The variance of the components' effects, summed over the rows with the given `weights`.
// Rows with different `origins`, if given, are independent.
double compute_weighted_sum_variance(const VarianceComponents& components, const RowKeys& keys,
                                     const Doubles& weights, Span<const double> origins,
                                     const Runtime& runtime);

}  // namespace metatrees
#endif
