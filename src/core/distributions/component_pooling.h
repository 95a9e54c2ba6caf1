// Replaces several components of a mixture by their average.
#ifndef METATREES_DISTRIBUTIONS_COMPONENT_POOLING_H
#define METATREES_DISTRIBUTIONS_COMPONENT_POOLING_H
#include "distributions/mixture.h"

namespace metatrees {

// Replaces the components from index `first` by one, which has their total weight and the weighted
// mean of their parameters.
inline void pool_components(Index first, Mixture& mixture) {
  double total_weight = mixture.weights[first];
  for (Index c = first + 1; c < mixture.size(); ++c) {
    total_weight += mixture.weights[c];
    const double fraction = mixture.weights[c] / total_weight;
    for (Index k = 0; k < mixture.parameter_count; ++k)
      mixture[first][k] += fraction * (mixture[c][k] - mixture[first][k]);
  }
  mixture.weights.resize(first + 1);
  mixture.weights[first] = total_weight;
  mixture.parameters.resize((first + 1) * mixture.parameter_count);
}

}  // namespace metatrees
#endif
