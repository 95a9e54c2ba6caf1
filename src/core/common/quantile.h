// Sample quantiles by selection, without interpolation.
#ifndef METATREES_COMMON_QUANTILE_H
#define METATREES_COMMON_QUANTILE_H
#include "common/numbers.h"

namespace metatrees {

// The order statistic nearest to `probability`. `values` must not be empty.
template <class Real>
Real select_quantile(std::vector<Real> values, double probability) {
  const Index rank = std::lround(probability * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

// The smallest value at which the cumulative weight reaches `probability` of the total. `weights`
// is empty for equal weights.
inline double select_weighted_quantile(const Doubles& values, Span<const double> weights,
                                       double probability) {
  if (weights.size == 0) return select_quantile(values, probability);
  std::vector<int> order = make_index_sequence(length(values));
  std::sort(order.begin(), order.end(), [&](int a, int b) { return values[a] < values[b]; });
  double remaining_weight = 0;
  for (const double weight : weights) remaining_weight += probability * weight;
  for (const int index : order) {
    remaining_weight -= weights[index];
    if (remaining_weight <= 0) return values[index];
  }
  return values[order.back()];
}

}  // namespace metatrees
#endif
