// The moments of the meta-trees' Student components, for one outcome.
#ifndef METATREES_STACKING_TREE_MOMENTS_H
#define METATREES_STACKING_TREE_MOMENTS_H
#include "learners/predictions.h"

namespace metatrees {

struct TreeMoments {
  double mean = 0;
  double between_variance = 0;  // Of the components' locations.
  double within_variance = 0;   // The square of their mean scale.
  double tree_variance = 0;     // Of one tree's mean, among the trees.
};

// `tree_ends` is as in TreeComponents. If it is empty, so is the tree variance.
inline TreeMoments compute_tree_moments(const Mixture& mixture, Span<const int> tree_ends,
                                        Index outcome) {
  const Index dimension = mixture.get_dimension();
  const Index location_index = 1 + outcome;
  const Index scale_index = 1 + dimension + outcome * (dimension + 1);
  TreeMoments moments;
  for (Index c = 0; c < mixture.size(); ++c)
    moments.mean += mixture.weights[c] * mixture[c][location_index];
  double mean_scale = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    moments.between_variance +=
        mixture.weights[c] * square(mixture[c][location_index] - moments.mean);
    mean_scale += mixture.weights[c] * std::sqrt(mixture[c][scale_index]);
  }
  moments.within_variance = square(mean_scale);
  Index c = 0;
  for (const int end : tree_ends) {
    double weighted_deviation = 0;
    for (; c < end; ++c)
      weighted_deviation += mixture.weights[c] * (mixture[c][location_index] - moments.mean);
    moments.tree_variance += square(weighted_deviation) * static_cast<double>(tree_ends.size);
  }
  return moments;
}

// How much of a tree mean's variance at an out-of-fold row the final fit does not have, because it
// averages `tree_count` trees and not the few of `components`.
inline double compute_excess_variance(const TreeMoments& moments, const TreeComponents& components,
                                      Index tree_count) {
  return moments.tree_variance * (1 / static_cast<double>(components.tree_ends.size()) -
                                  1 / static_cast<double>(tree_count));
}

}  // namespace metatrees
#endif
