#include "learners/meta_trees/tree_grower.h"

#include <array>

#include "learners/meta_trees/split_evidence.h"

namespace metatrees {
namespace {

class MetaTreeGrower {
 public:
  MetaTreeGrower(const TreeGrowingTask& task, const Likelihood& likelihood, Index tree_index,
                 const Runtime& runtime)
      : task_(task),
        data_(task.data),
        likelihood_(likelihood),
        runtime_(runtime),
        leaf_model_(create_leaf_model(likelihood, hyperparameters_)),
        random_(task.seed, tree_index),
        pruning_sum_(task.split_prob) {
    sample_.base_scores = task.base_scores.data();
    sample_.base_score_count = task.get_base_score_count();
  }

  GrownTree grow(const Fold& fold) {
    const Index max_row_count = get_max_rows_per_model(data_.row_count);
    sample_.rows = sample_rows(fold.training_rows, max_row_count, random_);
    const Index training_row_count = length(sample_.rows);
    // Empty if the training rows alone fill the sample.
    const std::vector<int> refit_rows =
        sample_rows(fold.validation_rows, max_row_count - training_row_count, random_);
    sample_.rows.insert(sample_.rows.end(), refit_rows.begin(), refit_rows.end());
    select_columns();
    gather_sample(training_row_count);
    allocate_search_buffers();

    GrownTree tree;
    const uint64_t key = random_.next_bits();
    fit_tree(training_row_count, kNone, key);
    predict_validation_rows(fold, tree.out_of_fold);
    if (!refit_rows.empty()) {
      fixed_nodes_.swap(nodes_);
      fixed_splits_.swap(splits_);
      fit_tree(length(sample_.rows), 0, key);
    }
    tree.evidence_gains = compute_evidence_gains();
    remove_terminal_nodes();
    tree.arrays = copy_arrays();
    return tree;
  }

 private:
  // Gumbel noise is drawn once for each tree, and each node reads it from a random offset.
  static constexpr Index kNoiseOffsetCount = 2048;
  // Its score is below that of any valid split, and above that of any invalid one.
  static constexpr SplitCandidate kNoSplit{kNone, 0, kInvalidSplitScore / 10};
  using Candidates = std::array<SplitCandidate, kCandidateCount>;

  bool is_slope_only(Index feature) const {
    return data_.allows_split[feature] == 0 && data_.allows_slope[feature] != 0;
  }

  // By their prior weights and their importance to the earlier learners.
  Doubles compute_feature_sampling_weights() const {
    const Doubles& importance = task_.feature_importance;
    const bool has_importance =
        std::any_of(importance.begin(), importance.end(), [](double value) { return value > 0; });
    Doubles weights = task_.feature_weights;
    for (Index j = 0; j < data_.feature_count; ++j) {
      if (is_slope_only(j)) weights[j] += 1;
      if (!has_importance) continue;
      const double relative_importance = static_cast<double>(data_.feature_count) * importance[j];
      weights[j] *= hyperparameters_.min_feature_weight + std::sqrt(relative_importance);
    }
    return weights;
  }

  void select_columns() {
    const double base_score_prob =
        std::min(hyperparameters_.max_base_score_prob,
                 hyperparameters_.base_score_row_count / static_cast<double>(data_.row_count));
    std::vector<int> scores;
    if (random_.uniform() < base_score_prob && task_.allows_base_scores) {
      scores = sample_features(Doubles(sample_.base_score_count, 1),
                               hyperparameters_.max_base_score_count, random_);
    }
    sample_.features = sample_features(compute_feature_sampling_weights(),
                                       hyperparameters_.max_column_count - length(scores), random_);
    for (const int feature : sample_.features) {
      column_log_priors_.push_back(
          data_.allows_split[feature] == 0
              ? kInvalidSplitScore
              : static_cast<float>(std::log(task_.feature_weights[feature])));
    }
    // A split on a base score would split on the features that the user excluded from splits.
    bool has_excluded_feature = false;
    for (Index j = 0; j < data_.feature_count; ++j) has_excluded_feature |= is_slope_only(j);
    for (const int score : scores) {
      sample_.features.push_back(static_cast<int>(data_.feature_count) + score);
      column_log_priors_.push_back(has_excluded_feature ? kInvalidSplitScore
                                                        : hyperparameters_.base_score_log_prior);
    }
  }

  // Categorical features are target encoded by the null model's residuals in one random output.
  void gather_sample(Index training_row_count) {
    const Index output_count = likelihood_.get_output_count();
    const Index output = random_.uniform_index(output_count);
    Floats residuals(training_row_count);
    if (data_.has_categorical_features()) {
      Floats negative_gradient(output_count);
      Floats curvature(output_count);
      for (Index i = 0; i < training_row_count; ++i) {
        likelihood_.compute_loss(data_.response, sample_.rows[i], task_.null_scores.data,
                                 negative_gradient.data(), curvature.data());
        residuals[i] = negative_gradient[output];
      }
    }
    TargetEncodingBuilder encoding;
    sample_.gather(data_, residuals.data(), training_row_count, random_, encoding);
    encoding_ = encoding.build();
  }

  void allocate_search_buffers() {
    scores_.resize(kCandidateCount * sample_.row_stride);
    gumbel_noise_.resize(kNoiseOffsetCount + length(scores_));
    for (float& noise : gumbel_noise_) noise = static_cast<float>(random_.gumbel());
    partition_scratch_.resize(sample_.rows.size());
  }

  // Fits the first `row_count` rows of the sample. See fit_subtree() for `fixed_root`.
  void fit_tree(Index row_count, int fixed_root, uint64_t key) {
    truncate_nodes(0);
    models_.restore_checkpoint({});
    leaf_model_->start_tree(task_, sample_);
    std::vector<int> rows = make_index_sequence(row_count);
    fit_subtree(rows, 0, fixed_root, key);
  }

  void truncate_nodes(Index node_count) {
    nodes_.resize(node_count);
    splits_.resize(node_count);
    log_evidence_.resize(node_count);
    slope_gain_ends_.resize(node_count);
    slope_gains_.resize(node_count == 0 ? 0 : slope_gain_ends_.back());
  }

  // Returns the subtree's log evidence, summed over its prunings. It copies the splits below
  // `fixed_node` of `fixed_nodes_`, or searches for its own if that is kNone. Each node has its own
  // random stream `key`, so a change in one node leaves the others' draws alone.
  double fit_subtree(RowIndices rows, int depth, int fixed_node, uint64_t key) {
    runtime_.check_cancelled();
    const auto index = static_cast<int>(nodes_.size());
    const NodeRows node{sample_.values.data(), sample_.row_stride, rows};
    nodes_.emplace_back().model = models_.model_count;
    splits_.emplace_back();
    const double log_evidence = leaf_model_->fit_node(node, depth, models_, slope_gains_);
    log_evidence_.push_back(log_evidence);
    slope_gain_ends_.push_back(length(slope_gains_));

    // Streams 0 and 1 of `key` are the children's.
    const SplitCandidate split =
        fixed_node == kNone ? draw_split(node, depth, Random(key, 2)) : get_fixed_split(fixed_node);
    if (split.column == kNone) return log_evidence;
    const Index left_count = partition_rows(rows, partition_scratch_.data(), [&](int row) {
      return node.values[row * node.row_stride + split.column] < split.threshold;
    });
    if (left_count == 0 || left_count == rows.size) return log_evidence;

    const LeafModelBuffers::Checkpoint without_children = models_.save_checkpoint();
    const NodeIndices fixed = fixed_node == kNone ? NodeIndices() : fixed_nodes_[fixed_node];
    const double left_log_evidence =
        fit_subtree(rows.head(left_count), depth + 1, fixed.left, derive_key(key, 0));
    const auto right_index = static_cast<int>(nodes_.size());
    const double right_log_evidence =
        fit_subtree(rows.subspan(left_count), depth + 1, fixed.right, derive_key(key, 1));
    const auto [subtree_log_evidence, split_prob] =
        pruning_sum_(log_evidence, left_log_evidence + right_log_evidence);
    if (split_prob > hyperparameters_.min_split_prob) {
      nodes_[index].feature = sample_.features[split.column];
      nodes_[index].left = index + 1;
      nodes_[index].right = right_index;
      splits_[index] = {split.threshold, static_cast<float>(split_prob)};
    } else {
      truncate_nodes(index + 1);
      models_.restore_checkpoint(without_children);
    }
    return subtree_log_evidence;
  }

  SplitCandidate get_fixed_split(int fixed_node) const {
    const int feature = fixed_nodes_[fixed_node].feature;
    if (feature == kNone) return kNoSplit;
    const std::vector<int>& features = sample_.features;
    const auto column = std::lower_bound(features.begin(), features.end(), feature);
    return {static_cast<int>(column - features.begin()), fixed_splits_[fixed_node].threshold, 0};
  }

  // The best threshold of each of the best columns, best first, after `noise` is added to
  // `scores_`.
  Candidates screen_splits(const float* noise) const {
    const Index stride = sample_.row_stride;
    Candidates best;
    best.fill(kNoSplit);
    for (int j = 0; j < length(sample_.features); ++j) {
      Index top = j;
      for (Index i = j + stride; i < kCandidateCount * stride; i += stride)
        top = scores_[i] + noise[i] > scores_[top] + noise[top] ? i : top;
      SplitCandidate candidate{j, thresholds_[top],
                               scores_[top] + noise[top] + column_log_priors_[j]};
      if (!(candidate.score > best.back().score)) continue;
      for (SplitCandidate& entry : best) {
        if (candidate.score > entry.score) std::swap(candidate, entry);
      }
    }
    return best;
  }

  // Draws one of some random splits in proportion to its posterior probability, by the Gumbel-max
  // trick. If the leaf model can rescore the best few, the draw is repeated among them.
  SplitCandidate draw_split(const NodeRows& all_rows, int depth, Random random) {
    if (depth >= task_.max_depth || all_rows.rows.size < 2) return kNoSplit;
    const NodeRows node = all_rows.head(hyperparameters_.max_search_row_count);
    draw_thresholds(node, random, thresholds_);
    if (!leaf_model_->score_splits(node, depth, thresholds_.data(), random, scores_.data()))
      return kNoSplit;
    Candidates candidates = screen_splits(&gumbel_noise_[random.uniform_index(kNoiseOffsetCount)]);
    const SplitCandidate best = candidates[0];
    if (candidates[1].column == kNone) return best;
    for (SplitCandidate& candidate : candidates) {
      if (candidate.column == kNone) candidate = best;
    }
    if (!leaf_model_->rescore_splits(node, candidates.data())) return best;
    for (SplitCandidate& candidate : candidates) {
      const float noise = gumbel_noise_[random.uniform_index(kNoiseOffsetCount)];
      candidate.score += noise + column_log_priors_[candidate.column];
    }
    return *std::max_element(
        candidates.begin(), candidates.end(),
        [](const SplitCandidate& a, const SplitCandidate& b) { return a.score < b.score; });
  }

  TreeArrays copy_arrays() const {
    TreeArrays arrays;
    arrays.nodes = nodes_;
    arrays.split_parameters = splits_;
    arrays.leaf_parameters = models_.parameters;
    arrays.regression_headers = models_.regression_headers;
    arrays.slope_features = models_.slope_features;
    arrays.encoding = encoding_;
    return arrays;
  }

  void predict_validation_rows(const Fold& fold, TreeComponents& out) {
    const TreeArrays arrays = copy_arrays();
    TreeTraversal traversal;
    for (const Index row : fold.validation_rows) {
      if (task_.in_stacking_sample[row] == 0) continue;
      traversal.set_row({data_.get_scaled_row(row), data_.feature_count},
                        task_.get_base_scores(row));
      traversal.start(arrays, hyperparameters_.min_component_weight);
      while (traversal.descend()) {
      }
      const Index first = out.mixture.size();
      leaf_model_->add_components(traversal, /*is_mean=*/false, 1, out);
      if (out.mixture.parameter_count > hyperparameters_.max_component_size) out.pool(first);
      out.end_tree();
    }
  }

  // Each split's and slope's gain in log evidence, times the probability that the tree has it.
  Doubles compute_evidence_gains() const {
    Doubles gains(data_.feature_count + sample_.base_score_count);
    Doubles reach_probs(nodes_.size(), 1);
    Index slope = 0;
    for (Index index = 0; index < length(nodes_); ++index) {
      for (; slope < slope_gain_ends_[index]; ++slope)
        gains[slope_gains_[slope].feature] += reach_probs[index] * slope_gains_[slope].gain;
      const NodeIndices& node = nodes_[index];
      if (node.feature == kNone) continue;
      const double child_prob = reach_probs[index] * splits_[index].split_prob;
      reach_probs[node.left] = child_prob;
      reach_probs[node.right] = child_prob;
      const double gain =
          log_evidence_[node.left] + log_evidence_[node.right] - log_evidence_[index];
      gains[node.feature] += child_prob * gain;
    }
    return gains;
  }

  // Half of all nodes are terminal, and their parents can refer to their models directly.
  void remove_terminal_nodes() {
    std::vector<int> new_indices;
    int kept_count = 0;
    for (const NodeIndices& node : nodes_) {
      const bool is_kept = node.feature != kNone || kept_count == 0;
      new_indices.push_back(is_kept ? kept_count : toggle_leaf_encoding(node.model));
      if (is_kept) ++kept_count;
    }
    for (Index index = 0; index < length(new_indices); ++index) {
      NodeIndices node = nodes_[index];
      if (node.feature == kNone) continue;
      node.left = new_indices[node.left];
      node.right = new_indices[node.right];
      nodes_[new_indices[index]] = node;
      splits_[new_indices[index]] = splits_[index];
    }
    nodes_.resize(kept_count);
    splits_.resize(kept_count);
  }

  const MetaTreeHyperparameters hyperparameters_;
  const TreeGrowingTask& task_;
  const Dataset& data_;
  const Likelihood& likelihood_;
  const Runtime& runtime_;
  std::unique_ptr<LeafModel> leaf_model_;
  Random random_;
  PruningSum pruning_sum_;

  Subsample sample_;
  TargetEncoding encoding_;
  Floats column_log_priors_;

  // For each node, in depth-first order.
  std::vector<NodeIndices> nodes_;
  std::vector<SplitParameters<float>> splits_;
  Doubles log_evidence_;
  std::vector<Index> slope_gain_ends_;

  LeafModelBuffers models_;
  std::vector<SlopeGain> slope_gains_;
  // The tree of the training rows, while it is refitted.
  std::vector<NodeIndices> fixed_nodes_;
  std::vector<SplitParameters<float>> fixed_splits_;

  Floats gumbel_noise_;
  Floats thresholds_;
  Floats scores_;
  std::vector<int> partition_scratch_;
};

}  // namespace

void GrownTree::serialize(Archive& archive) {
  archive.field("arrays", arrays);
  archive.field("evidence_gains", evidence_gains);
  Mixture& mixture = out_of_fold.mixture;
  auto family = static_cast<int>(mixture.family);
  archive.field("family", family);
  mixture.family = static_cast<ComponentFamily>(family);
  archive.field("parameter_count", mixture.parameter_count);
  archive.field("weights", mixture.weights);
  archive.field("parameters", mixture.parameters, mixture.size() * mixture.parameter_count);
  archive.field("row_ends", out_of_fold.tree_ends);
  archive.field("is_mode", out_of_fold.is_mode);
}

GrownTree grow_meta_tree(const TreeGrowingTask& task, const Likelihood& likelihood, Index index,
                         const Runtime& runtime) {
  MetaTreeGrower grower(task, likelihood, index, runtime);
  if (task.folds.size == 0) return grower.grow({make_index_sequence(task.data.row_count), {}});
  return grower.grow(task.folds[index % task.folds.size]);
}

}  // namespace metatrees
