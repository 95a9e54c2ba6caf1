#include "explain/oblivious_tree_surrogate.h"

#include <numeric>

namespace metatrees {
namespace {

// Boosting hyperparameters, all chosen empirically.
constexpr Index kMaxTrees = 400;
constexpr double kLearningRate = 0.4;
constexpr double kLeafPenalty = 10;  // The L2 penalty on a leaf value, in rows.
constexpr Index kMaxSplitSearchRows = 2500;
constexpr Index kRowsPerValidationRow = 8;
constexpr Index kEarlyStoppingRounds = 16;
// A round is an improvement if it cuts the validation error to this fraction of the best so far.
constexpr double kImprovementRatio = 0.99;

struct HistogramBin {
  float row_count;
  float residual_sum;
};

double sum_squares_from(const Doubles& values, Index first) {
  return std::inner_product(values.begin() + first, values.end(), values.begin() + first, 0.0);
}

}  // namespace

double ObliviousTreeSurrogate::BinnedFeature::encode_value(double value) const {
  if (target_encoding.empty()) return value;
  const bool is_known_level = value >= 0 && value < static_cast<double>(target_encoding.size());
  return is_known_level ? target_encoding[static_cast<Index>(value)] : 0;
}

// Bins are the distinct values if there are at most kBinCount, and otherwise quantile intervals.
void ObliviousTreeSurrogate::add_feature(int column, const Doubles& rows, const Doubles& targets) {
  BinnedFeature feature;
  feature.column = column;
  const Index column_count = background_.x.cols;
  if (background_.level_counts[column] > 2) {
    Doubles& level_means = feature.target_encoding;
    level_means.resize(background_.level_counts[column] + 1);
    Doubles level_row_counts(level_means.size());
    for (Index i = 0; i < length(targets); ++i) {
      const auto level = static_cast<Index>(rows[i * column_count + column]);
      level_row_counts[level] += 1;
      level_means[level] += (targets[i] - level_means[level]) / level_row_counts[level];
    }
  }
  Doubles sorted_values;
  for (Index cell = column; cell < length(rows); cell += column_count) {
    sorted_values.push_back(feature.encode_value(rows[cell]));
  }
  std::sort(sorted_values.begin(), sorted_values.end());
  Doubles& edges = feature.bin_edges;
  std::unique_copy(sorted_values.begin(), sorted_values.end(), std::back_inserter(edges));
  if (length(edges) > kBinCount) {
    edges.clear();
    for (Index k = 0; k < kBinCount; ++k) {
      edges.push_back(sorted_values[k * length(sorted_values) / kBinCount]);
    }
  }
  edges.erase(edges.begin());  // The first bin has no lower edge.
  features_.push_back(std::move(feature));
}

ObliviousTreeSurrogate::BinnedRow ObliviousTreeSurrogate::bin_row(const double* row,
                                                                  Index stride) const {
  BinnedRow bins{};
  for (Index j = 0; j < length(features_); ++j) {
    const BinnedFeature& feature = features_[j];
    const double value = feature.encode_value(row[feature.column * stride]);
    bins[j] = static_cast<uint8_t>(count_less_equal(feature.bin_edges, value));
  }
  return bins;
}

// Sets the split of `level` to the one with the largest gain summed over that level's nodes.
void ObliviousTreeSurrogate::choose_split(int level, Span<const BinnedRow> rows,
                                          const double* residuals, Tree& tree) const {
  const Index node_count = Index{1} << level;
  const Index candidate_count = length(features_) * kBinCount;
  std::vector<HistogramBin> histograms(node_count * candidate_count);
  for (Index i = 0; i < rows.size; ++i) {
    HistogramBin* node_histograms = &histograms[tree.find_leaf(rows[i], level) * candidate_count];
    const auto residual = static_cast<float>(residuals[i]);
    for (Index j = 0; j < length(features_); ++j) {
      HistogramBin& bin = node_histograms[j * kBinCount + rows[i][j]];
      bin.row_count += 1;
      bin.residual_sum += residual;
    }
  }
  Doubles gains(candidate_count);
  for (Index offset = 0; offset < length(histograms); offset += kBinCount) {
    HistogramBin* cumulative = &histograms[offset];
    for (int b = 1; b < kBinCount; ++b) {
      cumulative[b].row_count += cumulative[b - 1].row_count;
      cumulative[b].residual_sum += cumulative[b - 1].residual_sum;
    }
    const HistogramBin total = cumulative[kBinCount - 1];
    for (int b = 0; b < kBinCount; ++b) {
      const HistogramBin left = cumulative[b];
      const double left_gain = square(left.residual_sum) / (left.row_count + kLeafPenalty);
      const double right_gain = square(total.residual_sum - left.residual_sum) /
                                (total.row_count - left.row_count + kLeafPenalty);
      gains[offset % candidate_count + b] += left_gain + right_gain;
    }
  }
  const Index best_candidate = std::max_element(gains.begin(), gains.end()) - gains.begin();
  tree.split_features[level] = static_cast<uint8_t>(best_candidate / kBinCount);
  tree.split_bins[level] = static_cast<uint8_t>(best_candidate % kBinCount);
}

// The last rows are a validation set for early stopping. Each tree searches for its splits in a
// different window of the training rows, and fits its leaf values to all of them.
void ObliviousTreeSurrogate::boost_trees(const std::vector<BinnedRow>& rows, Doubles& residuals) {
  const Index row_count = length(rows);
  const Index training_count = row_count - row_count / kRowsPerValidationRow;
  const Index window_size = std::min(training_count, kMaxSplitSearchRows);
  std::vector<int> leaves(row_count);
  double best_error = sum_squares_from(residuals, training_count);
  Index best_tree_count = 0;
  while (length(trees_) < std::min(best_tree_count + kEarlyStoppingRounds, kMaxTrees)) {
    const Index window_begin = length(trees_) * window_size % (training_count - window_size + 1);
    Tree& tree = trees_.emplace_back();
    for (int level = 0; level < kTreeDepth; ++level) {
      choose_split(level, {&rows[window_begin], window_size}, &residuals[window_begin], tree);
    }
    for (Index i = 0; i < row_count; ++i) leaves[i] = tree.find_leaf(rows[i]);
    LeafArray leaf_row_counts{};
    for (Index i = 0; i < training_count; ++i) {
      leaf_row_counts[leaves[i]] += 1;
      tree.leaf_values[leaves[i]] += residuals[i];
    }
    for (int leaf = 0; leaf < kLeafCount; ++leaf) {
      tree.leaf_values[leaf] *= kLearningRate / (leaf_row_counts[leaf] + kLeafPenalty);
    }
    for (Index i = 0; i < row_count; ++i) residuals[i] -= tree.leaf_values[leaves[i]];
    const double validation_error = sum_squares_from(residuals, training_count);
    if (validation_error > kImprovementRatio * best_error) continue;
    best_error = validation_error;
    best_tree_count = length(trees_);
  }
  trees_.resize(best_tree_count);
}

void ObliviousTreeSurrogate::accumulate_background_weights() {
  const MatrixView& x = background_.x;
  for (Index i = 0; i < x.rows; ++i) {
    const BinnedRow bins = bin_row(x.data + i, x.rows);
    for (Tree& tree : trees_) {
      tree.background_weights[tree.find_leaf(bins)] += background_.weights[i];
    }
  }
}

void ObliviousTreeSurrogate::fit(const Doubles& rows, const Doubles& targets, Doubles residuals,
                                 const std::vector<int>& columns) {
  // Residuals are scaled to unit norm, so that the single-precision histograms cannot overflow.
  const double residual_norm = std::sqrt(sum_squares_from(residuals, 0));
  if (!(residual_norm > 0 && residual_norm < kInfinity) || columns.empty()) return;
  for (double& residual : residuals) residual /= residual_norm;
  for (Index j = 0; j < std::min<Index>(length(columns), kMaxFeatures); ++j) {
    add_feature(columns[j], rows, targets);
  }
  std::vector<BinnedRow> binned_rows;
  for (Index i = 0; i < length(targets); ++i) {
    binned_rows.push_back(bin_row(&rows[i * background_.x.cols]));
  }
  boost_trees(binned_rows, residuals);
  for (Tree& tree : trees_) {
    for (double& value : tree.leaf_values) value *= residual_norm;
  }
  accumulate_background_weights();
}

double ObliviousTreeSurrogate::predict(const double* row) const {
  if (trees_.empty()) return 0;
  const BinnedRow bins = bin_row(row);
  double prediction = 0;
  for (const Tree& tree : trees_) prediction += tree.leaf_values[tree.find_leaf(bins)];
  return prediction;
}

// For a coalition, the levels that split on its groups follow `row`, and the other levels follow
// the background. Each level is one bit of the leaf index, so a bit mask combines the two.
void ObliviousTreeSurrogate::add_shapley_values(const double* row, double* shapley_values) const {
  const BinnedRow bins = bin_row(row);
  for (const Tree& tree : trees_) {
    std::vector<int> groups;
    std::vector<int> level_masks;  // The levels that split on each of `groups`.
    for (int level = 0; level < kTreeDepth; ++level) {
      const int group = background_.feature_group[features_[tree.split_features[level]].column];
      const Index index = std::find(groups.begin(), groups.end(), group) - groups.begin();
      if (index == length(groups)) {
        groups.push_back(group);
        level_masks.push_back(0);
      }
      level_masks[index] |= 1 << level;
    }
    const int row_leaf = tree.find_leaf(bins);
    Doubles coalition_values(Index{1} << groups.size());
    for (Index coalition = 0; coalition < length(coalition_values); ++coalition) {
      int mask = 0;
      for (Index j = 0; j < length(groups); ++j) {
        if (is_in_coalition(coalition, j)) mask |= level_masks[j];
      }
      for (int leaf = 0; leaf < kLeafCount; ++leaf) {
        coalition_values[coalition] +=
            tree.background_weights[leaf] * tree.leaf_values[(row_leaf & mask) | (leaf & ~mask)];
      }
    }
    std::array<double, kTreeDepth> tree_values{};
    add_exact_shapley_values(coalition_values, length(groups), tree_values.data());
    for (Index j = 0; j < length(groups); ++j) shapley_values[groups[j]] += tree_values[j];
  }
}

}  // namespace metatrees
