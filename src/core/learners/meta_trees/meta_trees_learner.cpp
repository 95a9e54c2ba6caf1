#include "learners/meta_trees/meta_trees_learner.h"

#include "learners/meta_trees/tree_count.h"
#include "learners/meta_trees/tree_grower.h"
#include "learners/meta_trees/tree_predictor.h"
#include "tree/exclusion_probabilities.h"

namespace metatrees {
namespace {

// From a matrix for each learner to one row-major matrix.
Floats interleave_base_scores(Span<const Floats> base_scores, Index row_count, Index output_count) {
  Floats interleaved(row_count * base_scores.size * output_count);
  for (Index learner = 0; learner < base_scores.size; ++learner) {
    for (Index row = 0; row < row_count; ++row) {
      std::copy_n(&base_scores[learner][row * output_count], output_count,
                  &interleaved[(row * base_scores.size + learner) * output_count]);
    }
  }
  return interleaved;
}

TreeGrowingTask make_growing_task(const LearnerInputs& inputs) {
  const Index row_count = inputs.data.row_count;
  const Index output_count = inputs.likelihood.get_output_count();
  TreeGrowingTask task;
  task.data = inputs.data;
  task.folds = inputs.folds;
  task.in_stacking_sample = inputs.in_stacking_sample;
  task.null_scores = inputs.null_scores;
  task.base_scores = interleave_base_scores(inputs.base_scores, row_count, output_count);
  if (inputs.pilot_index != kNone) task.pilot_column = inputs.pilot_index * output_count;
  // Above kLargeRowCount not every row has base scores. Among rows with the same features, an
  // out-of-fold score differs by fold alone, and is negatively correlated with the response.
  task.allows_base_scores =
      row_count <= kLargeRowCount && 2 * inputs.data.count_distinct_feature_rows() >= row_count;
  task.has_default_regressors = inputs.settings.has_default_regressors;
  task.feature_importance.assign(inputs.feature_importance.begin(),
                                 inputs.feature_importance.end());
  task.max_depth = inputs.settings.tree_prior.max_depth;
  task.split_prob = inputs.settings.tree_prior.split_prob;
  task.feature_weights = inputs.settings.tree_prior.feature_weights;
  task.seed = inputs.seed;
  return task;
}

// The trees so far, and their out-of-fold components.
class ForestBuilder {
 public:
  ForestBuilder(const MetaTreesLearner& learner, const LearnerInputs& inputs,
                const MetaTreeHyperparameters& hyperparameters)
      : learner_(learner),
        inputs_(inputs),
        hyperparameters_(hyperparameters),
        leaf_model_(create_leaf_model(inputs.likelihood, hyperparameters)),
        smoothing_(leaf_model_->compute_smoothing(inputs.null_scores)),
        sample_indices_(inputs.data.row_count, kNone) {
    int sample_size = 0;
    for (Index row = 0; row < inputs.data.row_count; ++row) {
      if (inputs.in_stacking_sample[row] != 0) sample_indices_[row] = sample_size++;
    }
    components_.resize(sample_size);
  }

  // Grows trees until there are `tree_count`.
  void grow_trees(Index tree_count, Runtime& runtime) {
    // Each tree's components are held until its batch ends, and their size grows with the outputs.
    constexpr Index kMaxBatchOutputCount = 500;
    const Index batch_size =
        std::max(kMaxBatchOutputCount / inputs_.null_scores.size, 2 * inputs_.folds.size);
    while (length(trees_) < tree_count) {
      const Index first = length(trees_);
      const Index count = std::clamp<Index>(batch_size, 1, tree_count - first);
      std::vector<ArchiveNode> results = inputs_.run_remote_tasks
                                             ? inputs_.run_remote_tasks(first, count)
                                             : learner_.run_tasks(inputs_, first, count, runtime);
      for (ArchiveNode& result : results) {
        GrownTree tree;
        Archive::load(std::exchange(result, {}), tree);
        add_tree(tree);
      }
    }
  }

  // A row without components has the null scores.
  Floats compute_out_of_fold_scores() const {
    const Index output_count = inputs_.null_scores.size;
    LearnerPredictions out;
    out.reset(inputs_.data.row_count, inputs_.null_scores);
    for (Index row = 0; row < inputs_.data.row_count; ++row) {
      if (sample_indices_[row] == kNone) continue;
      const TreeComponents& components = components_[sample_indices_[row]];
      if (components.tree_ends.empty()) continue;
      const Index offset = row * output_count;
      const float pilot_score =
          inputs_.pilot_index == kNone ? 0 : inputs_.base_scores[inputs_.pilot_index][offset];
      leaf_model_->compute_scores(components.mixture, smoothing_, pilot_score, &out.scores[offset]);
    }
    return std::move(out.scores);
  }

  const Doubles& get_smoothing() const { return smoothing_; }
  Doubles compute_mean_evidence_gains() const {
    Doubles gains = evidence_gains_;
    for (double& gain : gains) gain /= static_cast<double>(trees_.size());
    return gains;
  }
  std::vector<TreeArrays> release_trees() { return std::move(trees_); }
  std::vector<TreeComponents> release_components() { return std::move(components_); }

 private:
  void add_tree(const GrownTree& tree) {
    const Index index = length(trees_);
    trees_.push_back(tree.arrays);
    evidence_gains_.resize(tree.evidence_gains.size());
    for (Index j = 0; j < length(evidence_gains_); ++j)
      evidence_gains_[j] += tree.evidence_gains[j];
    const Index fold_count = inputs_.folds.size;
    if (fold_count == 0) return;
    const Index fold_tree_count = index / fold_count + 1;
    Index position = 0;
    for (const int row : inputs_.folds[index % fold_count].validation_rows) {
      if (sample_indices_[row] != kNone)
        add_components(tree.out_of_fold, position++, fold_tree_count,
                       components_[sample_indices_[row]]);
    }
  }

  // Adds a tree's components for the row at `position` among those that it predicted. `out` is then
  // the equally weighted mixture of `tree_count` trees.
  void add_components(const TreeComponents& source, Index position, Index tree_count,
                      TreeComponents& out) const {
    const double tree_weight = 1 / static_cast<double>(tree_count);
    for (double& weight : out.mixture.weights) weight *= 1 - tree_weight;
    const Mixture& mixture = source.mixture;
    const Index begin = position == 0 ? 0 : source.tree_ends[position - 1];
    for (Index c = begin; c < source.tree_ends[position]; ++c) {
      std::copy_n(mixture[c], mixture.parameter_count,
                  out.mixture.add_component(mixture.family, mixture.parameter_count,
                                            tree_weight * mixture.weights[c]));
      if (!source.is_mode.empty()) out.is_mode.push_back(source.is_mode[c]);
    }
    if (mixture.parameter_count > hyperparameters_.max_component_size) out.pool(0);
    out.end_tree();
  }

  const MetaTreesLearner& learner_;
  const LearnerInputs& inputs_;
  const MetaTreeHyperparameters& hyperparameters_;
  std::unique_ptr<LeafModel> leaf_model_;
  Doubles smoothing_;
  std::vector<TreeArrays> trees_;
  std::vector<int> sample_indices_;  // For each row, its index in the stacking sample, or kNone.
  std::vector<TreeComponents> components_;  // For each row of the stacking sample.
  Doubles evidence_gains_;                  // Summed over the trees.
};

}  // namespace

LearnerCapabilities MetaTreesLearner::get_capabilities() const {
  LearnerCapabilities capabilities;
  capabilities.predicts_components = true;
  return capabilities;
}

std::vector<ArchiveNode> MetaTreesLearner::run_tasks(const LearnerInputs& inputs, Index first,
                                                     Index count, Runtime& runtime) const {
  const TreeGrowingTask task = make_growing_task(inputs);
  std::vector<ArchiveNode> results(count);
  runtime.parallel_for(count, [&](Index i, int) {
    GrownTree tree = grow_meta_tree(task, inputs.likelihood, first + i, runtime);
    results[i] = Archive::save(tree);
    runtime.report_progress(1 /
                            static_cast<double>(std::max(inputs.settings.max_tree_count, count)));
  });
  return results;
}

LearnerFitResult MetaTreesLearner::fit(const LearnerInputs& inputs, Runtime& runtime) {
  ForestBuilder forest(*this, inputs, hyperparameters_);
  Index tree_count = inputs.settings.max_tree_count;
  if (inputs.settings.min_tree_count < tree_count && inputs.base_scores.size > 0) {
    forest.grow_trees(inputs.folds.size, runtime);
    const Floats single_scores = forest.compute_out_of_fold_scores();
    forest.grow_trees(2 * inputs.folds.size, runtime);
    tree_count = select_tree_count(inputs, single_scores, forest.compute_out_of_fold_scores(),
                                   hyperparameters_);
  }
  forest.grow_trees(tree_count, runtime);

  LearnerFitResult result;
  result.out_of_fold.scores = forest.compute_out_of_fold_scores();
  result.out_of_fold.components = forest.release_components();
  smoothing_ = forest.get_smoothing();
  evidence_gains_ = forest.compute_mean_evidence_gains();
  trees_ = TreeCollection(forest.release_trees());
  result.diagnostics.tree_count = trees_.size();
  return result;
}

void MetaTreesLearner::predict(const FeatureBlock& block, const PredictionContext& context,
                               LearnerPredictions& out) const {
  const auto leaf_model = create_leaf_model(context.likelihood, hyperparameters_);
  predict_tree_components(trees_, block, context, hyperparameters_, *leaf_model, out);
  const Index output_count = context.null_scores.size;
  for (Index row = 0; row < block.row_count; ++row) {
    const float* base_scores = block.base_scores + row * block.base_score_count;
    const float pilot_score =
        context.pilot_index == kNone ? 0 : base_scores[context.pilot_index * output_count];
    leaf_model->compute_scores(out.components[row].mixture, smoothing_, pilot_score,
                               &out.scores[row * output_count]);
  }
}

void MetaTreesLearner::serialize(Archive& archive) {
  archive.field("hyperparameters", hyperparameters_);
  trees_.serialize(archive);
  archive.field("smoothing", smoothing_);
  archive.field("evidence_gains", evidence_gains_);
}

Doubles MetaTreesLearner::compute_feature_usage(const Likelihood& likelihood, Index feature_count,
                                                Runtime& runtime) const {
  const auto leaf_model = create_leaf_model(likelihood, hyperparameters_);
  std::vector<ExclusionProbabilities> exclusions(trees_.size());
  runtime.parallel_for(trees_.size(), [&](Index index, int /*worker*/) {
    const FlatTree<float> structure = trees_[index].get_structure();
    exclusions[index] = compute_exclusion_probabilities(structure, 0, [&](int node) {
      return leaf_model->get_regressors(trees_[index], structure.get_model_index(node));
    });
  });
  Doubles usage(feature_count);
  for (const ExclusionProbabilities& tree : exclusions) {
    for (const auto& [feature, probability] : tree) {
      if (feature < feature_count)
        usage[feature] += (1 - probability) / static_cast<double>(trees_.size());
    }
  }
  return usage;
}

std::unique_ptr<BaseLearner> create_meta_trees_learner() {
  return std::make_unique<MetaTreesLearner>();
}

}  // namespace metatrees
