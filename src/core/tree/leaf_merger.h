// Mixture reduction by moment matching, for the gamma, beta and negative binomial mixtures of a
// meta-tree. Its draws give a row thousands of nearly equal components, and the cost of a cdf is
// proportional to their number.
#ifndef METATREES_TREE_LEAF_MERGER_H
#define METATREES_TREE_LEAF_MERGER_H
#include "distributions/mixture.h"

namespace metatrees {

// Holds scratch memory, so each thread needs its own instance.
class LeafMerger {
 public:
  // Bins the components of `mixture` by mean and variance, and replaces each bin by one component
  // with its mean and variance. A mixture of any other family is unchanged.
  void merge(Mixture& mixture);

 private:
  struct Bin {
    uint64_t key;
    double reference_mean;  // Means are summed as offsets from it, which avoids cancellation.
    double weight = 0;
    double offset_sum = 0;
    double second_moment_sum = 0;
  };
  Bin& find_or_add_bin(uint64_t key, double mean);

  std::vector<int> hash_table_;  // Open addressing; each slot is an index into bins_ or -1.
  std::vector<Bin> bins_;
};

}  // namespace metatrees
#endif
