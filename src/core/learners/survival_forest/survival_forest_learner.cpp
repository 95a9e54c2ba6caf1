// The forest of survival_trees.h, for event times. Tree t is grown on the training rows of fold
// t modulo the number of folds, and predicts that fold's validation rows. The auxiliary outputs are
// the forest's time-varying effect at each whole stage.
#include "learners/base_learner.h"
#include "learners/survival_forest/survival_trees.h"
#include "likelihoods/event_time.h"

namespace metatrees {
namespace {

// The rows of a random subset of the clusters among `rows`.
std::vector<int> sample_clusters(const Dataset& data, Span<const int> rows, uint64_t seed) {
  const double fraction =
      std::min(kSurvivalForest.sample_fraction,
               kSurvivalForest.max_sample_row_count / static_cast<double>(rows.size));
  std::vector<int> sample;
  for (const int row : rows) {
    if (Random(seed, data.cluster_ids[row]).uniform() < fraction) sample.push_back(row);
  }
  return sample;
}

class SurvivalForestLearner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.auxiliary_output_count = kStageCount;
    capabilities.prior_log_weight = 2;  // Chosen empirically.
    return capabilities;
  }

  bool is_applicable(const Dataset& /*data*/, const Likelihood& likelihood) const override {
    return dynamic_cast<const EventTimeLikelihood*>(&likelihood) != nullptr;
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    const Dataset& data = inputs.data;
    const auto& likelihood = dynamic_cast<const EventTimeLikelihood&>(inputs.likelihood);
    double events = 0.5;  // Jeffreys' prior.
    for (Index row = 0; row < data.row_count; ++row)
      events +=
          data.get_weight(row) * likelihood.get_events_and_exposure(data.response, row).events;
    pseudocount_ = kSurvivalForest.shrinkage * events / data.response.compute_total_weight();
    grow_trees(inputs, likelihood.count_by_stage(data.observed), runtime);

    LearnerFitResult result;
    result.out_of_fold.reset(data.row_count, inputs.null_scores);
    result.out_of_fold.auxiliary_outputs.resize(data.row_count * kStageCount);
    runtime.parallel_for(inputs.folds.size, [&](Index fold, int) {
      const Span<const int> rows = inputs.folds[fold].validation_rows;
      write_predictions(
          likelihood, rows,
          average_leaves(trees_, data.get_raw_features(), rows, fold, inputs.folds.size),
          result.out_of_fold);
    });
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    const std::vector<int> rows = make_index_sequence(block.row_count);
    out.auxiliary_outputs.resize(block.row_count * kStageCount);
    write_predictions(dynamic_cast<const EventTimeLikelihood&>(context.likelihood), rows,
                      average_leaves(trees_, {block.raw, context.level_counts}, rows), out);
  }

  void serialize(Archive& archive) override {
    archive.field("trees", trees_);
    archive.field("pseudocount", pseudocount_);
  }

 private:
  void grow_trees(const LearnerInputs& inputs, const std::vector<StageCounts>& counts,
                  Runtime& runtime) {
    const Index tree_count =
        std::clamp(kSurvivalForest.trees_per_meta_tree * inputs.settings.max_tree_count,
                   kSurvivalForest.min_tree_count, kSurvivalForest.max_tree_count);
    std::vector<SurvivalTreesBuilder> builders(tree_count);
    runtime.parallel_for(tree_count, [&](Index tree, int) {
      const Fold& fold = inputs.folds[tree % inputs.folds.size];
      std::vector<int> rows =
          sample_clusters(inputs.data, fold.training_rows, derive_key(inputs.seed, 2 * tree));
      builders[tree] =
          grow_survival_tree(inputs.data, counts, rows, inputs.settings.tree_prior.max_depth,
                             Random(inputs.seed, 2 * tree + 1));
    });
    SurvivalTreesBuilder forest;
    for (const SurvivalTreesBuilder& builder : builders) forest.append(builder);
    trees_ = forest.build();
  }

  // `means` has an element for each of `rows`.
  void write_predictions(const EventTimeLikelihood& likelihood, Span<const int> rows,
                         const std::vector<StageCounts>& means, LearnerPredictions& out) const {
    for (Index i = 0; i < rows.size; ++i) {
      const Index row = rows[i];
      const double log_hazard_ratio = estimate_log_hazard_ratio(
          means[i], pseudocount_, &out.auxiliary_outputs[row * kStageCount]);
      out.scores[row] = static_cast<float>(likelihood.get_baseline_score() + log_hazard_ratio);
    }
  }

  SurvivalTrees trees_;
  double pseudocount_ = 0;
};

}  // namespace

std::unique_ptr<BaseLearner> create_survival_forest_learner() {
  return std::make_unique<SurvivalForestLearner>();
}

}  // namespace metatrees
