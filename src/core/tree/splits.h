// Splits of a decision tree and the partitions of rows that they induce. A numeric feature is split
// by a threshold; a factor with more than two levels by a level mask, in which bit k is set if
// level k goes left.
#ifndef METATREES_TREE_SPLITS_H
#define METATREES_TREE_SPLITS_H
#include "common/random.h"
#include "common/runtime.h"
#include "tree/flat_tree.h"

namespace metatrees {

// The columns that trees split on.
struct FeatureMatrix {
  MatrixView x;
  // An unordered factor holds the codes 1, ..., level_counts[j]. Other features have 0 levels.
  Span<const int> level_counts;

  bool uses_level_mask(int feature) const { return level_counts[feature] > 2; }
};

// Separates the codes 1 and 2 of a two-level factor.
constexpr double kBinaryFactorThreshold = 1.5;

inline Index count_mask_words(int level_count) { return level_count / 32 + 1; }

inline bool contains_level(const uint32_t* level_mask, double level_code) {
  const auto level = static_cast<uint32_t>(level_code);
  return ((level_mask[level / 32] >> (level % 32)) & 1U) != 0;
}

inline void toggle_level(uint32_t* level_mask, int level) {
  level_mask[level / 32] ^= 1U << (level % 32);
}

// Stably moves the `rows` that go left to the front, and returns their count. `scratch` must hold
// rows.size values.
inline Index partition_by_split(const FeatureMatrix& features, int feature, double threshold,
                                const uint32_t* level_masks, RowIndices rows, int* scratch) {
  const double* column = features.x.column(feature);
  if (!features.uses_level_mask(feature)) {
    return partition_rows(rows, scratch, [&](int row) { return column[row] < threshold; });
  }
  const uint32_t* mask = level_masks + static_cast<Index>(threshold);
  return partition_rows(rows, scratch, [&](int row) { return contains_level(mask, column[row]); });
}

// An order-independent hash of `rows`. Two different sets collide with probability about 2^-64.
inline uint64_t hash_row_set(RowIndices rows) {
  uint64_t hash = 0;
  for (const int row : rows) hash += derive_key(0, row);
  return hash;
}

struct Split {
  int feature = kNone;
  // Under ThresholdRule::kSampled, the rank of the largest value that goes left; otherwise kNone.
  int threshold_index = kNone;
  double threshold = 0;  // For a split by level mask, the offset of the mask's first word.
};

// Appends the level mask of `split`, if it has one, to `destination_masks`. Returns the threshold
// that represents the split there.
inline double copy_split(const FeatureMatrix& features, const Split& split,
                         const uint32_t* source_masks, std::vector<uint32_t>& destination_masks) {
  if (!features.uses_level_mask(split.feature)) return split.threshold;
  const Index offset = length(destination_masks);
  const uint32_t* mask = &source_masks[static_cast<Index>(split.threshold)];
  const Index word_count = count_mask_words(features.level_counts[split.feature]);
  destination_masks.insert(destination_masks.end(), mask, mask + word_count);
  return static_cast<double>(offset);
}

// How a numeric feature's threshold is chosen at a node.
enum class ThresholdRule {
  kSampled,   // Uniformly among the candidate thresholds within the node's range.
  kMidpoint,  // The midpoint of the node's range.
  kKmeans     // By two-means clustering of the node's distinct values.
};

// The hyperparameters of the prior over trees.
struct TreePrior {
  int max_depth;
  double split_prob;
  ThresholdRule threshold_rule;
  Doubles feature_weights;  // Proportional to the probability of splitting on each feature.
};

}  // namespace metatrees
#endif
