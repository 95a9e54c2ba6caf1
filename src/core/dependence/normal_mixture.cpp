#include "dependence/normal_mixture.h"

#include "common/special.h"
#include "distributions/normal.h"

namespace metatrees {
namespace {

using NormalComponents = std::vector<NormalComponent>;

// Each value was chosen empirically.
struct NormalMixtureHyperparameters {
  // The bins are equally spaced in normal scores, up to this one.
  Index bin_count = 96;
  double max_bin_score = 3.6;
  Index max_component_count = 16;
  double component_penalty = 8;  // In log likelihood. AIC has 3, and BIC about 12.
  int max_iteration_count = 60;
  double tolerance = 0.02;  // In log likelihood.
  // Keeps a component from collapsing on a few draws in a tail, relative to their bin's spacing.
  double min_spacing_ratio = 0.5;
};
constexpr NormalMixtureHyperparameters kNormalMixture;

// The moments of `parts` together, with the weight of each multiplied by get_share(its index).
template <class GetShare>
NormalComponent pool_moments(const NormalComponents& parts, GetShare get_share) {
  NormalComponent pooled;
  for (Index index = 0; index < length(parts); ++index) {
    const double weight = get_share(index) * parts[index].weight;
    if (!(weight > 0)) continue;
    const double difference = parts[index].mean - pooled.mean;
    pooled.weight += weight;
    const double fraction = weight / pooled.weight;
    pooled.mean += fraction * difference;
    pooled.variance +=
        fraction * (parts[index].variance + (1 - fraction) * square(difference) - pooled.variance);
  }
  return pooled;
}

// A bin's weight is its number of draws.
NormalComponents bin_draws(const Doubles& draws) {
  NormalComponents bins;
  Index begin = 0;
  for (Index bin = 1; bin <= kNormalMixture.bin_count; ++bin) {
    const double fraction = static_cast<double>(bin) / kNormalMixture.bin_count;
    const double probability =
        fraction < 1 ? compute_normal_cdf(kNormalMixture.max_bin_score * (2 * fraction - 1)) : 1;
    const Index end = std::lround(probability * static_cast<double>(draws.size()));
    if (end == begin) continue;
    const auto count = static_cast<double>(end - begin);
    NormalComponent moments{count, draws[begin], 0};
    for (Index k = begin; k < end; ++k) moments.mean += (draws[k] - draws[begin]) / count;
    for (Index k = begin; k < end; ++k) moments.variance += square(draws[k] - moments.mean) / count;
    bins.push_back(moments);
    begin = end;
  }
  return bins;
}

// The square of the distance from each bin to its nearer neighbour.
Doubles compute_squared_spacings(const NormalComponents& bins) {
  Doubles squared_spacings(bins.size(), bins.size() > 1 ? kInfinity : 0);
  for (Index index = 1; index < length(bins); ++index) {
    squared_spacings[index] = square(bins[index].mean - bins[index - 1].mean);
    squared_spacings[index - 1] = std::min(squared_spacings[index - 1], squared_spacings[index]);
  }
  return squared_spacings;
}

// Starts from consecutive runs of bins. Returns the log likelihood, up to a constant.
double run_expectation_maximisation(const NormalComponents& bins, double min_variance,
                                    NormalComponents& components) {
  const Index count = length(components);
  const Doubles squared_spacings = compute_squared_spacings(bins);
  Doubles responsibilities(length(bins) * count);
  for (Index bin = 0; bin < length(bins); ++bin)
    responsibilities[bin * count + bin * count / length(bins)] = 1;
  Doubles log_heights(count);
  double log_likelihood = -kInfinity;
  for (int iteration = 0; iteration < kNormalMixture.max_iteration_count; ++iteration) {
    for (Index c = 0; c < count; ++c) {
      const auto get_share = [&](Index bin) { return responsibilities[bin * count + c]; };
      NormalComponent& component = components[c];
      component = pool_moments(bins, get_share);
      double spacing_variance = 0;
      for (Index bin = 0; bin < length(bins) && component.weight > 0; ++bin)
        spacing_variance +=
            get_share(bin) * bins[bin].weight / component.weight * squared_spacings[bin];
      component.variance = std::max({component.variance, min_variance,
                                     square(kNormalMixture.min_spacing_ratio) * spacing_variance});
      log_heights[c] = std::log(component.weight) - std::log(component.variance) / 2;
    }
    const double previous = log_likelihood;
    log_likelihood = 0;
    for (Index bin = 0; bin < length(bins); ++bin) {
      const Span<double> shares(&responsibilities[bin * count], count);
      for (Index c = 0; c < count; ++c) {
        const double squared_error =
            square(bins[bin].mean - components[c].mean) + bins[bin].variance;
        shares[c] = log_heights[c] - squared_error / (2 * components[c].variance);
      }
      log_likelihood += bins[bin].weight * softmax(shares);
    }
    if (log_likelihood - previous < kNormalMixture.tolerance) break;
  }
  return log_likelihood;
}

}  // namespace

NormalComponents fit_normal_mixture(const Doubles& sorted_draws, double min_variance) {
  const NormalComponents bins = bin_draws(sorted_draws);
  const Index max_count = std::min(kNormalMixture.max_component_count, length(bins));
  NormalComponents best;
  double best_score = -kInfinity;
  // One failure is allowed, because two components can miss what three fit.
  int failure_count = 0;
  for (Index count = 1; count <= max_count && failure_count < 2; count += 1 + count / 3) {
    NormalComponents components(count);
    const double score = run_expectation_maximisation(bins, min_variance, components) -
                         kNormalMixture.component_penalty * static_cast<double>(count);
    if (count > 1 && !(score > best_score)) {
      ++failure_count;
      continue;
    }
    best = std::move(components);
    best_score = score;
  }
  for (NormalComponent& component : best)
    component.weight /= static_cast<double>(sorted_draws.size());
  return best;
}

}  // namespace metatrees
