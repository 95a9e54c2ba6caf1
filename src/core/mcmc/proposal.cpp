#include "mcmc/proposal.h"

#include <array>
#include <numeric>

#include "common/special.h"

namespace metatrees {
namespace {

// The constants in this file affect only the sampler's efficiency, and were chosen empirically.
constexpr Index kMaxReferenceMaskCount = 24;
// A split has weight 1 if its smaller child has this many rows, and proportionally less below that.
constexpr Index kFullWeightRowCount = 25;
// Earlier draws are thinned to limit the number of trees, and the trees times the rows.
constexpr Index kMaxCountedTrees = 400;
constexpr Index kMaxRoutedRows = 500000;
// A feature's empirical frequency has this weight, against 1 for its prior probability.
constexpr double kEmpiricalFeatureWeight = 2;
// The total pseudo-count of a feature's thresholds is a constant plus a fraction of its split
// count.
constexpr double kThresholdPseudoCount = 2;
constexpr double kThresholdPseudoCountFraction = 0.5;

// The probability that a proposed mask differs from its reference mask in a given level.
constexpr double kFlipProbability = 0.08;
// Powers of the odds of a flip. The last is below double precision relative to 1.
constexpr auto kFlipOddsPowers = [] {
  std::array<double, 18> powers{1};
  for (size_t k = 1; k < powers.size(); ++k) {
    powers[k] = powers[k - 1] * kFlipProbability / (1 - kFlipProbability);
  }
  return powers;
}();

}  // namespace

SplitProposal::SplitProposal(const SplitPrior& prior, const RowSetIndex& row_index,
                             const std::vector<TreeStructures>& previous_draws)
    : prior_(prior),
      row_index_(row_index),
      log_feature_probabilities_(prior.get_features().x.cols),
      cumulative_threshold_weights_(prior.get_features().x.cols),
      reference_masks_(prior.get_features().x.cols) {
  const MatrixView x = prior.get_features().x;
  for (const int feature : prior.get_usable_features()) {
    cumulative_threshold_weights_[feature].resize(prior.get_thresholds(feature).size() + 1);
  }

  Index tree_count = 0;
  for (const TreeStructures& trees : previous_draws) tree_count += length(trees.roots);
  const Index thinning =
      1 + std::max(tree_count * x.rows / kMaxRoutedRows, tree_count / kMaxCountedTrees);
  std::vector<int> rows = make_index_sequence(x.rows);
  SplitCounter counter{Doubles(x.cols), std::vector<int>(x.rows), Random(0, 0)};
  Index remaining_count = tree_count;
  for (const TreeStructures& trees : previous_draws) {
    for (const int root : trees.roots) {
      --remaining_count;
      if (remaining_count % thinning == 0) count_splits(trees, root, rows, counter);
    }
  }

  const Doubles& counts = counter.feature_counts;
  const double total_count = std::accumulate(counts.begin(), counts.end(), 0.0);
  double cumulative_probability = 0;
  for (const int feature : prior.get_usable_features()) {
    double probability = std::exp(prior.get_log_weight(feature));
    if (total_count > 0) {
      probability = (probability + kEmpiricalFeatureWeight * counts[feature] / total_count) /
                    (1 + kEmpiricalFeatureWeight);
    }
    log_feature_probabilities_[feature] = std::log(probability);
    cumulative_probability += probability;
    cumulative_feature_probabilities_.push_back(cumulative_probability);

    Doubles& weights = cumulative_threshold_weights_[feature];
    const double pseudo_count =
        (kThresholdPseudoCountFraction * counts[feature] + kThresholdPseudoCount) /
        static_cast<double>(weights.size());
    for (Index i = 1; i < length(weights); ++i) weights[i] += weights[i - 1] + pseudo_count;
  }
}

// Adds the splits of a subtree to the counts. The threshold weights are not cumulative yet.
void SplitProposal::count_splits(const TreeStructures& trees, int node, RowIndices rows,
                                 SplitCounter& counter) {
  const NodeIndices& indices = trees.nodes[node];
  const int feature = indices.feature;
  if (feature == kNone) return;
  const FeatureMatrix& features = prior_.get_features();
  const double threshold = trees.split_parameters[node].threshold;
  const Index left_count = trees.partition_at_node(features, node, rows, counter.scratch.data());
  const Index capped_count = std::min({left_count, rows.size - left_count, kFullWeightRowCount});
  const double weight = static_cast<double>(capped_count) / kFullWeightRowCount;
  counter.feature_counts[feature] += weight;
  const int threshold_index = prior_.find_threshold_index(feature, threshold);
  if (threshold_index != kNone) {
    cumulative_threshold_weights_[feature][threshold_index + 1] += weight;
  }
  if (features.uses_level_mask(feature)) {
    sample_level_mask(feature, &trees.level_masks[static_cast<Index>(threshold)], weight, counter);
  }
  count_splits(trees, indices.left, rows.head(left_count), counter);
  count_splits(trees, indices.right, rows.subspan(left_count), counter);
}

// One step of weighted reservoir sampling into reference_masks_.
void SplitProposal::sample_level_mask(int feature, const uint32_t* mask, double weight,
                                      SplitCounter& counter) {
  std::vector<LevelMask>& reservoir = reference_masks_[feature];
  const uint32_t* mask_end = mask + count_mask_words(prior_.get_features().level_counts[feature]);
  if (length(reservoir) < kMaxReferenceMaskCount) {
    reservoir.emplace_back(mask, mask_end);
  } else if (counter.random.uniform() * counter.feature_counts[feature] <
             weight * kMaxReferenceMaskCount) {
    reservoir[counter.random.uniform_index(kMaxReferenceMaskCount)].assign(mask, mask_end);
  }
}

// The mask is uniform. If there are reference masks, then with probability 1/2 the levels present
// at `node` instead follow a random reference mask, each flipped with kFlipProbability.
void SplitProposal::draw_level_mask(int feature, const TreeNode& node, TreePool& pool,
                                    Random& random, LevelMask& mask) const {
  const int level_count = prior_.get_features().level_counts[feature];
  mask.resize(count_mask_words(level_count));
  for (uint32_t& word : mask) word = static_cast<uint32_t>(random.next_bits());
  const std::vector<LevelMask>& references = reference_masks_[feature];
  if (references.empty() || !random.fair_bernoulli()) return;
  const LevelMask& reference = references[random.uniform_index(length(references))];
  const LevelMask& present_levels = pool.get_present_levels(node, feature);
  for (int level = 1; level <= level_count; ++level) {
    if (!contains_level(present_levels.data(), level)) continue;
    const bool is_flipped = random.uniform() < kFlipProbability;
    const bool goes_left = contains_level(reference.data(), level) != is_flipped;
    if (goes_left != contains_level(mask.data(), level)) toggle_level(mask.data(), level);
  }
}

void SplitProposal::draw_rule(const TreeNode& node, TreePool& pool, Random& random,
                              SplitRule& rule) const {
  const int usable_index = random.categorical_from_cumulative(cumulative_feature_probabilities_);
  const int feature = prior_.get_usable_features()[usable_index];
  Split& split = rule.split;
  // TreePool replaces the threshold of a numeric feature under a deterministic ThresholdRule.
  split = {feature, kNone, kBinaryFactorThreshold};
  if (prior_.get_features().uses_level_mask(feature)) {
    draw_level_mask(feature, node, pool, random, rule.level_mask);
  } else if (prior_.has_sampled_threshold(feature)) {
    const auto [low, high] = pool.get_rank_range(node, feature);
    split.threshold = -kInfinity;
    if (high > low) {
      const double* cumulative = cumulative_threshold_weights_[feature].data();
      const double target =
          cumulative[low] + random.uniform() * (cumulative[high] - cumulative[low]);
      const Index offset = count_less_equal({cumulative + low + 1, high - low - 1}, target);
      split.threshold_index = low + static_cast<int>(offset);
      split.threshold = prior_.get_thresholds(feature)[split.threshold_index];
    }
  }
  row_index_.compute_left_rows(rule);
}

// The log of the mean over reference masks of P(mask | reference) / P(mask | uniform). With flip
// probability p and n levels present, each ratio is (2 - 2 p)^n (p / (1 - p))^flips.
double SplitProposal::compute_log_mask_ratio(const SplitRule& rule, const TreeNode& node,
                                             TreePool& pool) const {
  const std::vector<LevelMask>& references = reference_masks_[rule.split.feature];
  const Index reference_count = length(references);
  const LevelMask& present_levels = pool.get_present_levels(node, rule.split.feature);
  std::array<Index, kMaxReferenceMaskCount> flip_counts{};
  Index present_count = 0;
  for (Index w = 0; w < length(present_levels); ++w) {
    present_count += count_bits(present_levels[w]);
    for (Index i = 0; i < reference_count; ++i) {
      flip_counts[i] += count_bits((references[i][w] ^ rule.level_mask[w]) & present_levels[w]);
    }
  }
  const Index min_flip_count =
      *std::min_element(flip_counts.begin(), flip_counts.begin() + reference_count);
  double scaled_sum = 0;
  for (Index i = 0; i < reference_count; ++i) {
    const Index exponent = std::min(flip_counts[i] - min_flip_count, length(kFlipOddsPowers) - 1);
    scaled_sum += kFlipOddsPowers[exponent];
  }
  return static_cast<double>(present_count) * std::log(2 - 2 * kFlipProbability) +
         static_cast<double>(min_flip_count) * std::log(kFlipOddsPowers[1]) +
         std::log(scaled_sum / static_cast<double>(reference_count));
}

double SplitProposal::compute_log_probability(const SplitRule& rule, const TreeNode& node,
                                              TreePool& pool) const {
  const int feature = rule.split.feature;
  const int index = rule.split.threshold_index;
  const double log_feature_probability = log_feature_probabilities_[feature];
  if (index != kNone) {
    const auto [low, high] = pool.get_rank_range(node, feature);
    const Doubles& cumulative = cumulative_threshold_weights_[feature];
    const double threshold_weight = cumulative[index + 1] - cumulative[index];
    return log_feature_probability +
           std::log(threshold_weight / (cumulative[high] - cumulative[low]));
  }
  const FeatureMatrix& features = prior_.get_features();
  if (!features.uses_level_mask(feature)) return log_feature_probability;
  const double log_uniform_probability =
      log_feature_probability - features.level_counts[feature] * std::log(2.0);
  if (reference_masks_[feature].empty()) return log_uniform_probability;
  return log_uniform_probability - std::log(2.0) +
         log_sum_exp(0, compute_log_mask_ratio(rule, node, pool));
}

}  // namespace metatrees
