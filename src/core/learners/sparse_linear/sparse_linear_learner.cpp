// A generalised linear model with a spike-and-slab prior, for data with many features for each row.
// It predicts with the posterior mean of the coefficients. See spike_slab_sampler.h.
#include "learners/linear_model.h"
#include "learners/mean_loss.h"
#include "learners/sparse_linear/hyperparameters.h"
#include "learners/sparse_linear/spike_slab_sampler.h"

namespace metatrees {
namespace {

// The reduction in the mean loss from the null scores to `scores`, or 0 if there is none.
double compute_loss_reduction(const LearnerInputs& inputs, const Floats& scores) {
  const std::vector<int> rows = make_index_sequence(inputs.data.row_count);
  const double null_loss = compute_mean_loss(inputs, rows, [&](Index index) {
    return inputs.null_scores[index % inputs.null_scores.size];
  });
  return std::max(null_loss - compute_mean_loss(inputs, rows, scores), 0.0);
}

// The variance over the rows of each feature's term in the scores, summed over the outputs.
Doubles compute_term_variances(const Dataset& data, const LinearModelLayout& layout,
                               const Floats& coefficients) {
  Doubles variances(data.feature_count);
  const auto row_count = static_cast<double>(data.row_count);
  for (Index offset = 0; offset < length(coefficients); offset += layout.get_coefficient_count()) {
    Doubles sums(data.feature_count);
    Floats terms(data.feature_count);
    for (Index row = 0; row < data.row_count; ++row) {
      layout.compute_terms(&coefficients[offset], data.get_scaled_row(row), terms);
      for (Index j = 0; j < data.feature_count; ++j) {
        sums[j] += terms[j];
        variances[j] += square(terms[j]) / row_count;
      }
    }
    for (Index j = 0; j < data.feature_count; ++j)
      variances[j] = std::max(variances[j] - square(sums[j] / row_count), 0.0);
  }
  return variances;
}

// Averages this model's importance with that of the earlier learners, which may have found
// nonlinear effects. The weights are the out-of-fold loss reductions of this model and the pilot.
Doubles combine_feature_importance(const LearnerInputs& inputs, Doubles term_variances,
                                   const Floats& out_of_fold_scores) {
  double total_variance = 0;
  for (const double variance : term_variances) total_variance += variance;
  if (!(total_variance > 0)) return {};
  const double own_weight = compute_loss_reduction(inputs, out_of_fold_scores);
  const double earlier_weight =
      inputs.pilot_index < 0
          ? 0
          : compute_loss_reduction(inputs, inputs.base_scores[inputs.pilot_index]);
  Doubles importance = std::move(term_variances);
  for (Index j = 0; j < length(importance); ++j)
    importance[j] =
        own_weight * importance[j] / total_variance + earlier_weight * inputs.feature_importance[j];
  return importance;
}

class SparseLinearLearner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.is_robust = true;
    capabilities.is_sparse = true;
    capabilities.extrapolates = true;
    return capabilities;
  }

  bool is_applicable(const Dataset& data, const Likelihood& likelihood) const override {
    const Index feature_count = data.count_splittable_features();
    const Index design_size =
        data.row_count * LinearModelLayout(data.level_counts).get_coefficient_count();
    return feature_count >= kSparseLinear.min_feature_count &&
           data.row_count <= kSparseLinear.max_rows_per_feature * feature_count &&
           design_size <= kSparseLinear.max_design_size &&
           likelihood.get_output_count() <= kSparseLinear.max_output_count;
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    const Dataset& data = inputs.data;
    const LinearModelLayout layout(data.level_counts);
    const Index output_count = inputs.null_scores.size;
    LearnerFitResult result;
    Floats& scores = result.out_of_fold.scores;
    result.out_of_fold.reset(data.row_count, inputs.null_scores);
    const SparseChainLengths& chains = inputs.settings.effort == Effort::kFull
                                           ? kSparseLinear.full_chains
                                           : kSparseLinear.reduced_chains;
    Floats coefficients;
    // Task 0 is the longest: the chain on all rows. Each other task is one fold.
    runtime.parallel_for(inputs.folds.size + 1, [&](Index task, int) {
      const Random random(inputs.seed, task);
      if (task == 0) {
        const std::vector<int> all_rows = make_index_sequence(data.row_count);
        coefficients =
            estimate_spike_slab_coefficients(inputs, all_rows, chains.all_rows, random, runtime);
        return;
      }
      const Fold& fold = inputs.folds[task - 1];
      const Floats fold_coefficients = estimate_spike_slab_coefficients(
          inputs, fold.training_rows, chains.fold, random, runtime);
      for (const int row : fold.validation_rows)
        layout.add_scores(fold_coefficients.data(), output_count, data.get_scaled_row(row),
                          &scores[row * output_count]);
    });
    result.feature_importance = combine_feature_importance(
        inputs, compute_term_variances(data, layout, coefficients), scores);
    coefficients_ = std::move(coefficients);
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    LinearModelLayout(context.level_counts).add_scores(coefficients_, block, out.scores.data());
  }

  void serialize(Archive& archive) override { archive.field("coefficients", coefficients_); }

 private:
  Array<float> coefficients_;  // See LinearModelLayout.
};

}  // namespace

std::unique_ptr<BaseLearner> create_sparse_linear_learner() {
  return std::make_unique<SparseLinearLearner>();
}

}  // namespace metatrees
