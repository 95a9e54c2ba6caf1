// Gaussian process regression as a base learner. See targets.h for what it regresses, covariance.h
// and tuning.h for its prior, and solver.h and posterior.h for its predictions.
#include "data/subsample.h"
#include "learners/gaussian_process/hyperparameters.h"
#include "learners/gaussian_process/solver.h"
#include "learners/mean_loss.h"
#include "learners/row_blocks.h"

namespace metatrees {
namespace {

Index select_leaf_row_count(const LearnerInputs& inputs) {
  const bool is_single_leaf = inputs.settings.effort == Effort::kFull &&
                              inputs.data.row_count <= kGaussianProcess.max_single_leaf_row_count;
  return is_single_leaf ? inputs.data.row_count : kGaussianProcess.leaf_row_count;
}

// Returns `leaf_row_count`, which gave the out-of-fold `scores`, if larger leaves would not pay.
Index select_larger_leaf_row_count(const LearnerInputs& inputs, Index leaf_row_count,
                                   const Floats& scores) {
  const Index row_count = inputs.data.row_count;
  const Index max_count = kGaussianProcess.max_exact_row_count;
  const Index larger_count = std::min(row_count, max_count * max_count / row_count);
  const double growth = static_cast<double>(larger_count) / static_cast<double>(leaf_row_count);
  if (inputs.settings.effort != Effort::kFull || inputs.pilot_index == kNone ||
      growth < kGaussianProcess.min_leaf_growth)
    return leaf_row_count;
  const std::vector<int> rows = make_index_sequence(row_count);
  const double pilot_loss = compute_mean_loss(inputs, rows, inputs.base_scores[inputs.pilot_index]);
  const double gain = pilot_loss - compute_mean_loss(inputs, rows, scores);
  const double min_gain =
      kGaussianProcess.min_relative_gain * get_reference_loss(inputs.likelihood, pilot_loss);
  return gain > min_gain ? larger_count : leaf_row_count;
}

class GaussianProcessLearner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.extrapolates = true;
    capabilities.predicts_variance = true;
    return capabilities;
  }

  bool is_applicable(const Dataset& data, const Likelihood& likelihood) const override {
    return data.row_count >= kGaussianProcess.min_row_count &&
           likelihood.get_output_count() <= kGaussianProcess.max_output_count;
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    const Index row_count = inputs.data.row_count;
    const Array<InputColumn> columns = select_input_columns(inputs.data, inputs.feature_importance);
    const RegressionTargets targets = compute_regression_targets(inputs);
    LearnerFitResult result;
    result.out_of_fold.reset(row_count, inputs.null_scores);
    if (columns.empty() || targets.is_constant()) {
      posterior_ = {};
      result.out_of_fold.variances.assign(row_count, 0);
      return result;
    }

    Random random(inputs.seed, 0);
    const std::vector<int> all_rows = make_index_sequence(row_count);
    const std::vector<int> rows = sample_rows(all_rows, kLargeRowCount, random);
    const TunedCovariance covariance =
        tune_covariance(inputs, columns, targets, rows, random, runtime);
    const auto solve = [&](Index max_leaf_row_count) {
      result.out_of_fold.reset(row_count, inputs.null_scores);
      result.out_of_fold.variances.assign(row_count, kUnsetVariance);
      posterior_ = solve_gaussian_process(inputs, columns, targets, covariance, rows,
                                          max_leaf_row_count, result, runtime);
      predict_unused_rows(inputs, result.out_of_fold, runtime);
    };
    const Index leaf_row_count = select_leaf_row_count(inputs);
    solve(leaf_row_count);
    const Index larger_count =
        select_larger_leaf_row_count(inputs, leaf_row_count, result.out_of_fold.scores);
    if (larger_count > leaf_row_count) solve(larger_count);
    // Akaike's 1 for each of the 2 d scales and 4 variances, halved because most end at a limit of
    // their range. The mixing matrix is not counted: it is shrunk, and tuned only on many rows.
    result.diagnostics.optimism = static_cast<double>(length(covariance.stationary_columns) + 2);
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& /*context*/,
               LearnerPredictions& out) const override {
    posterior_.predict(block, out);
  }

  void serialize(Archive& archive) override { posterior_.serialize(archive); }

 private:
  static constexpr float kUnsetVariance = -1;

  // The posterior's predictions are out of fold for the rows that it is not conditioned on.
  void predict_unused_rows(const LearnerInputs& inputs, LearnerPredictions& out_of_fold,
                           Runtime& runtime) const {
    constexpr Index kRowsPerTask = 1024;
    std::vector<int> rows;
    for (int row = 0; row < inputs.data.row_count; ++row) {
      if (out_of_fold.variances[row] != kUnsetVariance) continue;
      out_of_fold.variances[row] = 0;
      if (inputs.data.row_count <= kLargeRowCount || inputs.in_stacking_sample[row] != 0)
        rows.push_back(row);
    }
    if (rows.empty()) return;
    const auto predict_block = [&](const FeatureBlock& block, LearnerPredictions& out) {
      runtime.check_cancelled();
      posterior_.predict(block, out);
    };
    runtime.parallel_for((length(rows) + kRowsPerTask - 1) / kRowsPerTask, [&](Index task, int) {
      const Index begin = task * kRowsPerTask;
      const Index count = std::min(kRowsPerTask, length(rows) - begin);
      predict_dataset_rows(inputs, {&rows[begin], count}, predict_block, out_of_fold);
    });
  }

  GaussianProcessPosterior posterior_;
};

}  // namespace

std::unique_ptr<BaseLearner> create_gaussian_process_learner() {
  return std::make_unique<GaussianProcessLearner>();
}

}  // namespace metatrees
