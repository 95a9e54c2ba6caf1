#include "learners/survival_forest/survival_trees.h"

#include <numeric>

namespace metatrees {
namespace {

bool is_left_value(double value, double threshold, bool is_categorical) {
  if (!is_categorical) return value <= threshold;
  return (derive_key(static_cast<uint64_t>(threshold), static_cast<uint64_t>(value)) & 1) != 0;
}

// Twice the maximised Poisson log likelihood of some counts, up to a constant.
struct NodeLogLikelihood {
  double constant_rate;
  double time_varying_gain;  // From separate rates in the two halves of the stages.
};

NodeLogLikelihood compute_node_log_likelihood(const StageCounts& counts) {
  constexpr double kMinCount = 1e-4;  // Above the rounding error of a difference of float sums.
  const auto evaluate = [&](double observed, double expected) {
    if (observed <= kMinCount) return 0.0;
    return 2 * observed * std::log(observed / std::max(expected, kMinCount));
  };
  std::array<double, 2> observed{};
  std::array<double, 2> expected{};
  for (int k = 0; k < kStageCount; ++k) {
    observed[2 * k / kStageCount] += counts.observed[k];
    expected[2 * k / kStageCount] += counts.expected[k];
  }
  const double constant_rate = evaluate(observed[0] + observed[1], expected[0] + expected[1]);
  const double two_rates = evaluate(observed[0], expected[0]) + evaluate(observed[1], expected[1]);
  return {constant_rate, two_rates - constant_rate};
}

// The criterion that ExtraTreesBuilder::grow_tree() takes.
class SurvivalSplitCriterion {
 public:
  using Split = ExtraTreeSplit<double>;

  SurvivalSplitCriterion(const Dataset& data, Span<const StageCounts> counts, int max_depth,
                         Random random)
      : data_(data),
        x_(data.get_raw_features()),
        counts_(counts),
        max_depth_(max_depth),
        random_(random),
        features_(data.find_splittable_features()) {}

  Split find_split(RowIndices rows, int depth) {
    node_counts_ = {};
    node_weight_ = 0;
    for (const int row : rows) {
      node_counts_.add(counts_[row]);
      node_weight_ += data_.get_weight(row);
    }
    const double events =
        std::accumulate(node_counts_.observed.begin(), node_counts_.observed.end(), 0.0);
    if (events < kSurvivalForest.min_events_to_split || depth >= max_depth_) return {};
    return find_best_random_split(rows);
  }

  bool goes_left(Split split, int row) const {
    return is_left_value(x_.x(row, split.feature), split.threshold,
                         x_.uses_level_mask(split.feature));
  }

  StageCounts make_leaf(RowIndices /*rows*/) const {
    StageCounts leaf;
    leaf.add(node_counts_, node_weight_ > 0 ? static_cast<float>(1 / node_weight_) : 0);
    return leaf;
  }

 private:
  // Tries the square root of the number of features.
  Split find_best_random_split(RowIndices rows) {
    constexpr double kGainTolerance = 1e-3;  // So that rounding does not break ties.
    const auto feature_count = static_cast<Index>(std::ceil(std::sqrt(features_.size())));
    random_.shuffle(features_, feature_count);
    const NodeLogLikelihood parent = compute_node_log_likelihood(node_counts_);
    Split best_split;
    double best_gain = -kInfinity;
    for (Index i = 0; i < feature_count * kSurvivalForest.thresholds_per_feature; ++i) {
      const Split split = draw_split(features_[i / kSurvivalForest.thresholds_per_feature], rows);
      const double gain = compute_gain(split, rows, parent);
      if (!(gain > best_gain + kGainTolerance)) continue;
      best_split = split;
      best_gain = gain;
    }
    return best_split;
  }

  // A numeric threshold is uniform between the values of two random rows, and below the larger.
  Split draw_split(int feature, RowIndices rows) {
    constexpr Index kLevelSetKeyCount = 1 << 30;
    constexpr double kMaxFraction = 0.999;
    if (x_.uses_level_mask(feature))
      return {feature, static_cast<double>(random_.uniform_index(kLevelSetKeyCount))};
    const double first = x_.x(rows[random_.uniform_index(rows.size)], feature);
    const double second = x_.x(rows[random_.uniform_index(rows.size)], feature);
    const double offset = random_.uniform() * kMaxFraction * std::abs(first - second);
    // Values that differ from `first` by rounding alone, as after a change of units, go left too.
    if (first == second) return {feature, first + 8 * kEpsilon * std::abs(first)};
    return {feature, std::min(first, second) + offset};
  }

  double compute_gain(Split split, RowIndices rows, const NodeLogLikelihood& parent) const {
    const double* column = x_.x.column(split.feature);
    const bool is_categorical = x_.uses_level_mask(split.feature);
    StageCounts left_counts;
    double left_weight = 0;
    for (const int row : rows) {
      const auto is_left =
          static_cast<float>(is_left_value(column[row], split.threshold, is_categorical));
      left_counts.add(counts_[row], is_left);
      left_weight += is_left * data_.get_weight(row);
    }
    if (std::min(left_weight, node_weight_ - left_weight) < kSurvivalForest.min_child_weight)
      return -kInfinity;
    StageCounts right_counts = node_counts_;
    right_counts.add(left_counts, -1);
    const NodeLogLikelihood left = compute_node_log_likelihood(left_counts);
    const NodeLogLikelihood right = compute_node_log_likelihood(right_counts);
    const double time_varying_gain =
        left.time_varying_gain + right.time_varying_gain - parent.time_varying_gain;
    return left.constant_rate + right.constant_rate - parent.constant_rate +
           std::max(time_varying_gain - kSurvivalForest.time_varying_penalty, 0.0);
  }

  const Dataset& data_;
  FeatureMatrix x_;
  Span<const StageCounts> counts_;
  int max_depth_;
  Random random_;
  std::vector<int> features_;
  // Of the rows that find_split() last saw.
  StageCounts node_counts_;
  double node_weight_ = 0;
};

}  // namespace

SurvivalTreesBuilder grow_survival_tree(const Dataset& data, Span<const StageCounts> counts,
                                        RowIndices rows, int max_depth, Random random) {
  SurvivalSplitCriterion criterion(data, counts, max_depth, random);
  SurvivalTreesBuilder builder;
  builder.grow_tree(criterion, rows);
  return builder;
}

std::vector<StageCounts> average_leaves(const SurvivalTrees& trees, const FeatureMatrix& x,
                                        Span<const int> rows, Index first_tree, Index tree_stride) {
  const Index tree_count = (trees.get_tree_count() - first_tree + tree_stride - 1) / tree_stride;
  std::vector<StageCounts> means(rows.size);
  for (Index tree = first_tree; tree < trees.get_tree_count(); tree += tree_stride) {
    for (Index i = 0; i < rows.size; ++i) {
      const StageCounts& leaf = trees.find_leaf(tree, [&](int feature, double threshold) {
        return is_left_value(x.x(rows[i], feature), threshold, x.uses_level_mask(feature));
      });
      means[i].add(leaf, 1.0F / static_cast<float>(tree_count));
    }
  }
  return means;
}

double estimate_log_hazard_ratio(const StageCounts& counts, double pseudocount,
                                 float* time_varying_effects) {
  const double observed = std::accumulate(counts.observed.begin(), counts.observed.end(), 0.0);
  const double expected = std::accumulate(counts.expected.begin(), counts.expected.end(), 0.0);
  const double hazard_ratio = (observed + pseudocount) / (expected + pseudocount);
  for (int k = 0; k < kStageCount; ++k) {
    const double stage_ratio =
        (counts.observed[k] + pseudocount) / (counts.expected[k] * hazard_ratio + pseudocount);
    time_varying_effects[k] = static_cast<float>(std::log(stage_ratio));
  }
  return std::log(hazard_ratio);
}

}  // namespace metatrees
