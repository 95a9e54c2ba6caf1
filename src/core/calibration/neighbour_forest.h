// A forest of extremely randomised trees that defines a row's neighbours: the training rows that
// share its leaves, as in quantile regression forests (Meinshausen, 2006).
#ifndef METATREES_CALIBRATION_NEIGHBOUR_FOREST_H
#define METATREES_CALIBRATION_NEIGHBOUR_FOREST_H
#include "calibration/kernel_layout.h"
#include "common/runtime.h"

namespace metatrees {

struct NeighbourTrainingData {
  Floats features;  // Row-major.
  Index row_stride = 0;
  Index column_count = 0;
  Floats weights;
  std::vector<int> dependence_ids;
  std::vector<HistogramEntry> entries;
};

// A split maximises the squared difference between its children in the cumulative sums of `amounts`
// over the slots. If the amounts are the weights, that is a Cramer-von Mises statistic for the
// distributions of the slots. With one slot it is the between-group sum of squares.
struct NeighbourTarget {
  Index slot_count = 0;
  // For each row.
  std::vector<int> slots;
  Floats amounts;
};

struct NeighbourForestSettings {
  Index tree_count = 0;
  float min_leaf_weight = 0;
  Index max_search_row_count = 0;
  uint64_t seed = 0;
};

// Where a sample of neighbours is added, and its total mass.
struct HistogramOutput {
  double* histogram;
  double mass;
};

class NeighbourForest {
 public:
  static constexpr Index kTreePeriod = 3;  // Each dependence id is in one tree of every so many.

  void fit(const NeighbourTrainingData& data, const NeighbourTarget& target,
           const NeighbourForestSettings& settings, Runtime& runtime);

  // Adds the histogram entries of the leaves that `features` reaches: in the trees that exclude
  // `dependence_id`, or in all if that is kNone. Each leaf that has rows gets an equal part of the
  // mass. Returns whether there is one. Uses scratch space.
  bool add_neighbours(const float* features, int dependence_id, HistogramOutput residuals,
                      HistogramOutput responses);

  void serialize(Archive& archive);

  // A row goes right unless its feature is below `threshold`. `link` is 2^8 times an index,
  // plus the feature. The index is that of the left child, which the right one follows, or else -1
  // minus that of the leaf that the node is.
  struct Node {
    static constexpr const char* kLayout = "if";
    int link;
    float threshold;
  };

 private:
  void find_leaves(const float* features, int dependence_id);

  Array<int> roots_;
  Array<Node> nodes_;
  Array<int> leaf_offsets_;  // Into the next two: the start of each leaf, and the end of the last.
  Array<int> slots_;         // For each row of each leaf: its residual slot + 2^16 response slot.
  Array<float> weights_;     // Empty if all are equal.

  std::vector<int> found_leaves_;
};

}  // namespace metatrees
#endif
