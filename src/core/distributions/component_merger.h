// Reduces the size of a univariate Student t mixture: components are binned by location and scale,
// and each bin is replaced by one component with matching moments.
//
// The two mergers share that moment matching and differ in their bins. ComponentMerger indexes a
// fixed grid, which needs the location and scale of the mixture in advance. AdaptiveComponentMerger
// derives an unbounded grid from the components themselves. The bins determine the predictive
// distribution, so a saved fit must be evaluated with the merger of its model.
#ifndef METATREES_DISTRIBUTIONS_COMPONENT_MERGER_H
#define METATREES_DISTRIBUTIONS_COMPONENT_MERGER_H
#include "distributions/mixture.h"

namespace metatrees {

// Weighted moments of the components in one bin. Locations are accumulated as differences from
// `reference_location`, which avoids cancellation in the variance.
class ComponentMoments {
 public:
  explicit ComponentMoments(double reference_location) : reference_location_(reference_location) {}

  void add_component(double weight, double df, double location, double variance) {
    const double offset = location - reference_location_;
    weight_ += weight;
    offset_sum_ += weight * offset;
    second_moment_sum_ += weight * (square(offset) + variance);
    inverse_df_sum_ += weight / df;
  }

  double get_weight() const { return weight_; }
  // The weighted harmonic mean of the degrees of freedom.
  double compute_df() const { return weight_ / inverse_df_sum_; }
  double mean() const { return reference_location_ + offset_sum_ / weight_; }
  // The variance within the components plus the variance between their locations.
  double variance() const { return second_moment_sum_ / weight_ - square(offset_sum_ / weight_); }

 private:
  double reference_location_;
  double weight_ = 0;
  double offset_sum_ = 0;
  double second_moment_sum_ = 0;
  double inverse_df_sum_ = 0;
};

// Merges components whose scales agree within a factor of 2 and whose locations agree within about
// one scale. The squared scale of a component stands for its variance. Holds scratch memory, so
// each thread needs its own instance.
class ComponentMerger {
 public:
  ComponentMerger();

  // Merges the components of `mixture` in place and drops those without weight. The grid is centred
  // on `origin` and measured in multiples of `unit`: pass the approximate mean and standard
  // deviation of the mixture. Point masses and bounds are unchanged.
  void merge(Mixture& mixture, double origin, double unit);

 private:
  struct Bin {
    Index cell;
    ComponentMoments moments;
  };
  std::vector<int> bin_of_cell_;  // For each cell of the grid, an index into bins_ or -1.
  std::vector<Bin> bins_;
};

// Merges components whose scales agree within a factor of sqrt(2), whose locations agree within
// about 0.6 scales, and whose tails are similar. Preserves the mean and the variance, so every
// component must have df > 2. Holds scratch memory, so each thread needs its own instance.
class AdaptiveComponentMerger {
 public:
  // Clears `out` and writes the merged components of `mixture` to it, without the point masses and
  // the bounds.
  void merge(const Mixture& mixture, Mixture& out);

 private:
  struct Bin {
    uint64_t key;
    ComponentMoments moments;
  };
  ComponentMoments& find_or_add_bin(uint64_t key, double location);

  std::vector<int> hash_table_;  // Open addressing; each slot is an index into bins_ or -1.
  std::vector<Bin> bins_;
};

}  // namespace metatrees
#endif
