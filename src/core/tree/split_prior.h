// The prior distribution of a node's split, given the node's rows. The feature is drawn by weight.
// Each level of a factor goes left with probability 1/2; with two levels, the first goes left. A
// numeric feature's threshold follows the ThresholdRule. The candidate thresholds of
// ThresholdRule::kSampled are the midpoints between consecutive distinct training values.
#ifndef METATREES_TREE_SPLIT_PRIOR_H
#define METATREES_TREE_SPLIT_PRIOR_H
#include "tree/splits.h"

namespace metatrees {

// The smallest and largest rank of a feature among some rows. The thresholds that separate those
// rows have indices in [low, high).
struct RankRange {
  int low = 0;
  int high = 0;
};

class SplitPrior {
 public:
  SplitPrior(const FeatureMatrix& features, TreePrior prior, Runtime& runtime);

  const FeatureMatrix& get_features() const { return features_; }
  const TreePrior& get_tree_prior() const { return prior_; }

  // Whether a node cannot split: it is at max_depth, or its `rows` are equal in all usable
  // features.
  bool is_terminal(RowIndices rows, int depth) const;
  // Draws a split on any feature but `excluded_feature`, which may be kNone. A level mask is
  // appended to `level_masks`.
  Split draw_split(RowIndices rows, int excluded_feature, Random& random,
                   std::vector<uint32_t>& level_masks) const;
  // Recomputes a deterministic threshold for `rows`, and returns the log prior probability of
  // `split` at a node with those rows.
  double refit_split(Split& split, RowIndices rows) const;
  // The log of the total prior probability of the splits on `feature` that give this partition.
  double compute_log_partition_prior(int feature, RowIndices left_rows,
                                     RowIndices right_rows) const;

  // The features with positive weight.
  const std::vector<int>& get_usable_features() const { return usable_features_; }
  double get_log_weight(int feature) const { return log_weights_[feature]; }
  double compute_log_complement_weight(int feature) const {
    return std::log1p(-prior_.feature_weights[feature]);
  }
  // Whether there are several usable features, and each determines its split.
  bool has_one_split_per_feature() const { return one_split_per_feature_; }

  bool has_sampled_threshold(int feature) const {
    return prior_.threshold_rule == ThresholdRule::kSampled && features_.level_counts[feature] == 0;
  }
  // For a feature with a sampled threshold: each row's dense rank, and the candidate thresholds.
  const std::vector<int>& get_ranks(int feature) const { return ranks_[feature]; }
  const Doubles& get_thresholds(int feature) const { return thresholds_[feature]; }
  // The index of `threshold` among the candidates; kNone for any other kind of split.
  int find_threshold_index(int feature, double threshold) const {
    if (!has_sampled_threshold(feature) || threshold == -kInfinity) return kNone;
    const Doubles& candidates = thresholds_[feature];
    const auto position = std::lower_bound(candidates.begin(), candidates.end(), threshold);
    return static_cast<int>(position - candidates.begin());
  }

 private:
  void compute_ranks_and_thresholds(int feature);
  RankRange find_rank_range(int feature, RowIndices rows) const;
  double compute_fixed_threshold(int feature, RowIndices rows) const;

  FeatureMatrix features_;
  TreePrior prior_;  // With feature_weights normalised to sum to 1.
  std::vector<int> usable_features_;
  Doubles cumulative_weights_;  // Over usable_features_.
  Doubles log_weights_;
  bool one_split_per_feature_;
  std::vector<std::vector<int>> ranks_;
  std::vector<Doubles> thresholds_;
};

}  // namespace metatrees
#endif
