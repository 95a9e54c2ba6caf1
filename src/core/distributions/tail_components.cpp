#include "distributions/tail_components.h"

#include <map>

#include "common/quantile.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct TailOptions {
  // The tail starts this many times further out than this quantile of the absolute residuals.
  double reference_probability = 0.9;
  double min_distance_ratio = 5;
  double bin_ratio = 1.6;  // Between the ends of a bin.
};
constexpr TailOptions kTail;

// The distances of `values` from their median, over the threshold of the tail.
Doubles compute_tail_distances(Doubles values, const Doubles& weights) {
  const double median = select_weighted_quantile(values, weights, 0.5);
  for (double& value : values) value = std::abs(value - median);
  const double threshold = kTail.min_distance_ratio *
                           select_weighted_quantile(values, weights, kTail.reference_probability);
  for (double& distance : values) distance = threshold > 0 ? distance / threshold : 0;
  return values;
}

}  // namespace

std::vector<int> find_tail_residuals(Span<const WeightedResidual> residuals) {
  if (residuals.size == 0) return {};
  Doubles values;
  Doubles standardised_values;
  Doubles weights;
  for (const auto& [residual, scale, weight] : residuals) {
    values.push_back(residual);
    standardised_values.push_back(residual / scale);
    weights.push_back(weight);
  }
  const Doubles distances = compute_tail_distances(values, weights);
  const Doubles standardised_distances = compute_tail_distances(standardised_values, weights);
  std::vector<int> is_tail;
  for (Index i = 0; i < residuals.size; ++i) {
    const bool is_extreme = std::min(distances[i], standardised_distances[i]) > 1;
    is_tail.push_back(is_extreme && values[i] != 0 ? 1 : 0);
  }
  return is_tail;
}

std::vector<WeightedResidual> bin_tail_residuals(Span<const WeightedResidual> residuals) {
  double min_distance = kInfinity;
  for (const WeightedResidual& entry : residuals)
    min_distance = std::min(min_distance, std::abs(entry.residual));
  std::map<std::pair<bool, Index>, WeightedResidual> sums;
  for (const auto& [residual, scale, weight] : residuals) {
    const double position = std::log(std::abs(residual) / min_distance) / std::log(kTail.bin_ratio);
    WeightedResidual& sum = sums[{residual > 0, static_cast<Index>(position)}];
    sum.residual += weight * residual;
    sum.scale += weight * scale;
    sum.weight += weight;
  }
  std::vector<WeightedResidual> bins;
  bins.reserve(sums.size());
  for (const auto& [key, sum] : sums)
    bins.push_back({sum.residual / sum.weight, sum.scale / sum.weight, sum.weight});
  return bins;
}

}  // namespace metatrees
