#include "learners/boosting/boosting_trainer.h"

#include "data/subsample.h"
#include "learners/split_search.h"

namespace metatrees {
namespace {

// All are chosen empirically. Gains are in units of the variance of the working residuals.
struct BoostingHyperparameters {
  Index trees_per_batch = 10;
  Index min_trees_per_batch_and_output = 2;
  Index features_per_batch = 16;

  // A tree is fitted to this fraction of the training rows, within the limits.
  double row_fraction = 0.6;
  Index min_rows_per_tree = 50;
  Index min_rows_to_split = 8;

  float ridge = 1;           // The prior precision of a line's coefficients, in units of curvature.
  float min_slope_gain = 2;  // For a line to have a slope.
  float min_split_gain = 6;  // For a node below the root to split.
  float gain_noise = 2;  // The width of the uniform noise added to gains, which also breaks ties.
  // A refined threshold lies this fraction of the way from one random row's value to another's.
  float threshold_offset = 0.03F;
  // The least gain that screening credits to a categorical feature, whose level codes are
  // unordered.
  float categorical_screening_gain = 10;
};
constexpr BoostingHyperparameters kBoosting;

class BoostingTrainer : public FoldTrainer {
 public:
  BoostingTrainer(const LearnerInputs& inputs, Index fold, const BoostingBudget& budget)
      : FoldTrainer(inputs, fold),
        budget_(budget),
        feature_gains_(data_.feature_count),
        row_order_(make_index_sequence(training_row_count_)),
        hessians_(training_row_count_),
        residuals_(training_row_count_),
        partition_scratch_(training_row_count_) {
    sample_.rows = rows_;
  }

  ArchiveNode run_iteration() override {
    batch_ = {};
    const bool is_sample_fixed =
        data_.feature_count <= kBoosting.features_per_batch && !data_.has_categorical_features();
    if (sample_.features.empty() || !is_sample_fixed) draw_feature_sample();
    if (!sample_.features.empty()) add_batch();
    BatchRecord record{batch_.build(1), feature_gains_};
    return Archive::save(record);
  }

 private:
  void add_batch() {
    const auto fraction_count =
        static_cast<Index>(static_cast<double>(training_row_count_) * kBoosting.row_fraction);
    const Index row_count =
        std::clamp(fraction_count, std::min(training_row_count_, kBoosting.min_rows_per_tree),
                   budget_.max_rows_per_tree);
    const Index round_count = std::max(kBoosting.trees_per_batch / output_count_,
                                       kBoosting.min_trees_per_batch_and_output);
    for (Index round = 0; round < round_count; ++round) {
      random_.shuffle(row_order_, row_count);
      const RowIndices rows = RowIndices(row_order_).head(row_count);
      for (const int i : rows) update_derivatives(i);
      for (Index output = 0; output < output_count_; ++output) add_tree(rows, output);
    }
    batch_.batches.push_back(
        {static_cast<int>(batch_.encoding.features.size()), static_cast<int>(batch_.trees.size())});
  }

  // Sets the weighted least squares problem of a Newton step for `output`.
  void set_working_response(RowIndices rows, Index output) {
    constexpr float kMinVariance = 1e-20F;  // Keeps ratios finite for a constant response.
    double sum_of_squares = 0;
    double total_hessian = 0;
    for (const int i : rows) {
      const Index k = i * output_count_ + output;
      hessians_[i] = weights_[i] * curvatures_[k];
      residuals_[i] = negative_gradients_[k] / curvatures_[k];
      sum_of_squares += weights_[i] * square(negative_gradients_[k]);
      total_hessian += hessians_[i];
    }
    residual_variance_ = static_cast<float>(sum_of_squares / total_hessian) + kMinVariance;
  }

  // Draws the features of a batch, and target encodes the categorical ones.
  void draw_feature_sample() {
    for (Index i = 0; i < training_row_count_; ++i) update_derivatives(i);
    const Index output = random_.uniform_index(output_count_);
    set_working_response(row_order_, output);
    Doubles sampling_weights(data_.feature_count, 1.0);
    if (data_.feature_count > kBoosting.features_per_batch) add_screening_weights(sampling_weights);
    for (Index j = 0; j < data_.feature_count; ++j) sampling_weights[j] *= data_.allows_split[j];
    sample_.features = sample_features(sampling_weights, kBoosting.features_per_batch, random_);
    for (Index i = 0; i < training_row_count_; ++i)
      residuals_[i] = negative_gradients_[i * output_count_ + output];
    sample_.gather(data_, residuals_.data(), training_row_count_, random_, batch_.encoding);
    sample_columns_.assign(sample_.values.data(), length(rows_), length(sample_.features),
                           sample_.row_stride);
  }

  // Adds (g / 2)^4 + G to each feature's weight, where g is the gain of its best random split of
  // the current residuals and G the total gain of its splits so far. Chosen empirically.
  void add_screening_weights(Doubles& sampling_weights) {
    Floats hessians(data_.row_count);
    Floats residuals(data_.row_count);
    std::vector<int> dataset_rows;
    for (const int i :
         RowIndices(row_order_).head(std::min(training_row_count_, budget_.max_search_row_count))) {
      dataset_rows.push_back(rows_[i]);
      hessians[rows_[i]] = hessians_[i];
      residuals[rows_[i]] = residuals_[i];
    }
    const NodeRows root{data_.scaled_features.data(), data_.get_row_stride(), dataset_rows};
    draw_thresholds(root, random_, thresholds_);
    compute_gains(root, hessians.data(), residuals.data());
    for (Index j = 0; j < data_.feature_count; ++j) {
      double gain =
          data_.is_categorical(j) ? kBoosting.categorical_screening_gain * residual_variance_ : 0;
      for (Index c = 0; c < kCandidateCount; ++c)
        gain = std::max<double>(gain, gains_[c * root.row_stride + j]);
      sampling_weights[j] +=
          square(square(gain / residual_variance_ / 2)) + feature_gains_[j] / residual_variance_;
    }
  }

  // Fills `gains_` for the candidates in `thresholds_`.
  void compute_gains(const NodeRows& node, const float* hessians, const float* residuals) {
    line_sums_.resize((kCandidateCount + 1) * kLineSumCount * node.row_stride);
    gains_.resize(kCandidateCount * node.row_stride);
    accumulate_line_sums(node, hessians, residuals, thresholds_.data(), kCandidateCount + 1,
                         line_sums_.data());
    compute_line_gains(line_sums_.data(), node.row_stride, kBoosting.ridge,
                       kBoosting.min_slope_gain * residual_variance_, gains_.data());
  }

  // The candidate in `thresholds_` with the largest gain plus noise.
  SplitCandidate select_candidate(const NodeRows& node, Index column_count) {
    compute_gains(node, hessians_.data(), residuals_.data());
    Index best_index = 0;
    float best_gain = -1e30F;  // That of a split with an empty side.
    for (Index c = 0; c < kCandidateCount; ++c) {
      for (Index k = c * node.row_stride; k < c * node.row_stride + column_count; ++k) {
        const auto noise = static_cast<float>(kBoosting.gain_noise * random_.uniform());
        const float noisy_gain = gains_[k] + noise * residual_variance_;
        if (noisy_gain > best_gain) {
          best_gain = noisy_gain;
          best_index = k;
        }
      }
    }
    return {static_cast<int>(best_index % node.row_stride), thresholds_[best_index],
            gains_[best_index]};
  }

  // Tries a few thresholds of every column, then many thresholds of the best column.
  SplitCandidate find_split(const NodeRows& node) {
    draw_thresholds(node, random_, thresholds_);
    const SplitCandidate coarse = select_candidate(node, length(sample_.features));
    if (coarse.score < 0) return coarse;

    // Copies of the column fill the SIMD lanes, each with its own thresholds.
    column_copies_.resize(training_row_count_ * kFloatPadding);
    for (Index i = 0; i < node.rows.size; ++i)
      std::fill_n(&column_copies_[node.rows[i] * kFloatPadding], kFloatPadding,
                  node[i][coarse.column]);
    thresholds_.assign((kCandidateCount + 1) * kFloatPadding,
                       std::numeric_limits<float>::infinity());
    thresholds_[0] = coarse.threshold;
    for (Index k = 1; k < kCandidateCount * kFloatPadding; ++k) {
      const float start = node[random_.uniform_index(node.rows.size)][coarse.column];
      const float end = node[random_.uniform_index(node.rows.size)][coarse.column];
      thresholds_[k] = start + kBoosting.threshold_offset * (end - start);
    }
    SplitCandidate refined =
        select_candidate({column_copies_.data(), kFloatPadding, node.rows}, kFloatPadding);
    refined.column = coarse.column;
    return refined;
  }

  // Fits `line` to the rows of one side of `stump`, and extends the stump's range to them.
  // Subtracts the unshrunk line from their residuals, and returns the reduction in the sum of
  // squares.
  double fit_line(RowIndices rows, LinearStump& stump, LinearStump::Line& line) {
    constexpr double kRelativeRoundingError = 1e-8;
    const float* column = sample_columns_.get_column(stump.feature);
    const float threshold = stump.threshold;
    float lower = stump.lower;
    float upper = stump.upper;
    double sum_w = 0;
    double sum_wx = 0;
    double sum_wxx = 0;
    double sum_wr = 0;
    double sum_wxr = 0;
    double gap = kInfinity;  // From the threshold to the nearest row.
    for (const int row : rows) {
      const double w = hessians_[row];
      const double x = column[row] - threshold;
      const double wr = w * residuals_[row];
      sum_w += w;
      sum_wx += w * x;
      sum_wxx += w * x * x;
      sum_wr += wr;
      sum_wxr += wr * x;
      gap = std::min(gap, std::abs(x));
      lower = std::min(lower, column[row]);
      upper = std::max(upper, column[row]);
    }
    stump.lower = lower;
    stump.upper = upper;
    if (sum_w == 0) return 0;

    const double mean_x = sum_wx / sum_w;
    // The ridge penalises the line's change over the rows, and over the gap that it extrapolates.
    const double scatter = sum_wxx - mean_x * sum_wx;
    const double slope_precision = scatter + kBoosting.ridge * (scatter / sum_w + square(gap));
    const double cross_product = sum_wxr - mean_x * sum_wr;
    const bool has_slope =
        slope_precision > kRelativeRoundingError * sum_wxx &&
        square(cross_product) > kBoosting.min_slope_gain * residual_variance_ * slope_precision;
    const double slope = has_slope ? cross_product / slope_precision : 0;
    const double value_at_mean = sum_wr / (sum_w + kBoosting.ridge);
    const LinearStump::Line unshrunk{static_cast<float>(value_at_mean - slope * mean_x),
                                     static_cast<float>(slope)};
    for (const int row : rows)
      residuals_[row] -= unshrunk.intercept + unshrunk.slope * (column[row] - threshold);
    line.intercept = static_cast<float>(budget_.learning_rate * unshrunk.intercept);
    line.slope = static_cast<float>(budget_.learning_rate * unshrunk.slope);
    return value_at_mean * sum_wr + slope * cross_product;
  }

  // The stumps' features are columns of `sample_`.
  void grow_subtree(RowIndices rows, Index node_index, BoostedTree& tree) {
    if (node_index >= BoostedTree::kNodeCount || rows.size < kBoosting.min_rows_to_split) return;
    const NodeRows node{sample_.values.data(), sample_.row_stride, rows};
    const SplitCandidate split = find_split(node.head(budget_.max_search_row_count));
    const float min_gain = kBoosting.min_split_gain * residual_variance_;
    if (!(split.score > (node_index == 0 ? 0 : min_gain))) return;

    LinearStump& stump = tree.nodes[node_index];
    stump.feature = split.column;
    stump.threshold = split.threshold;
    stump.lower = split.threshold;
    stump.upper = split.threshold;
    const float* column = sample_columns_.get_column(split.column);
    const Index left_count = partition_rows(rows, partition_scratch_.data(),
                                            [&](int row) { return column[row] < split.threshold; });
    const double left_gain = fit_line(rows.head(left_count), stump, stump.left);
    const double right_gain = fit_line(rows.subspan(left_count), stump, stump.right);
    feature_gains_[sample_.features[split.column]] +=
        std::max(left_gain + right_gain - min_gain, 0.0);
    grow_subtree(rows.head(left_count), 2 * node_index + 1, tree);
    grow_subtree(rows.subspan(left_count), 2 * node_index + 2, tree);
  }

  void add_tree(RowIndices rows, Index output) {
    BoostedTree tree;
    tree.output = static_cast<int>(output);
    set_working_response(rows, output);
    tree_rows_.assign(rows.begin(), rows.end());
    grow_subtree(tree_rows_, 0, tree);

    tree_values_.assign(sample_columns_.column_stride, 0);
    add_tree_values(tree, sample_columns_, 1, tree_values_.data());
    for (Index i = 0; i < length(rows_); ++i)
      scores_[i * output_count_ + output] += tree_values_[i];
    for (LinearStump& stump : tree.nodes) stump.feature = sample_.features[stump.feature];
    batch_.trees.push_back(tree);
  }

  BoostingBudget budget_;
  BoostedTreesBuilder batch_;  // The one that is being fitted.
  Doubles feature_gains_;

  Subsample sample_;
  PaddedColumns sample_columns_;  // The transpose of `sample_.values`.
  std::vector<int> row_order_;    // A permutation of the training rows.
  Floats hessians_;
  Floats residuals_;
  float residual_variance_ = 1;

  // Buffers that are reused between nodes.
  std::vector<int> partition_scratch_;
  std::vector<int> tree_rows_;
  Floats tree_values_;
  Floats thresholds_;
  Floats line_sums_;
  Floats gains_;
  Floats column_copies_;
};

}  // namespace

std::unique_ptr<FoldTrainer> create_boosting_trainer(const LearnerInputs& inputs, Index fold,
                                                     const BoostingBudget& budget) {
  return std::make_unique<BoostingTrainer>(inputs, fold, budget);
}

}  // namespace metatrees
