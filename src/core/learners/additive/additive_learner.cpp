// The additive model of regression/additive_model.h, for likelihoods with AdditiveModelSupport. Its
// auxiliary outputs are its time-varying effect at each whole stage.
#include "learners/base_learner.h"
#include "likelihoods/additive_support.h"
#include "regression/additive_model.h"
#include "regression/baseline_hazard.h"

namespace metatrees {
namespace {

void write_additive_prediction(const AdditiveModel& model, const AdditiveModelSupport& support,
                               const FeatureMatrix& x, Index row, LearnerPredictions& out) {
  const LinearPredictors predictors = model.predict(x, row);
  const Index output_count = length(out.scores) / x.x.rows;
  support.compute_additive_scores(predictors.main, model.intercepts,
                                  &out.scores[row * output_count]);
  for (int k = 0; k < kStageCount; ++k) {
    out.auxiliary_outputs[row * kStageCount + k] =
        static_cast<float>(predictors.time_slope * centre_stage(k));
  }
}

class AdditiveLearner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.auxiliary_output_count = kStageCount;
    capabilities.prior_log_weight = 2.2;  // Chosen empirically.
    return capabilities;
  }

  bool is_applicable(const Dataset& /*data*/, const Likelihood& likelihood) const override {
    return dynamic_cast<const AdditiveModelSupport*>(&likelihood) != nullptr;
  }

  // Fits one model to all rows, and one to each fold's training rows.
  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    const Dataset& data = inputs.data;
    const auto& support = dynamic_cast<const AdditiveModelSupport&>(inputs.likelihood);
    const std::unique_ptr<RegressionLoss> loss = support.make_additive_loss(data.observed);
    const std::vector<int> features = data.find_splittable_features();
    const AdditiveModelFitter fitter(data.get_raw_features(), features, runtime);
    LearnerFitResult result;
    result.out_of_fold.reset(data.row_count, inputs.null_scores);
    result.out_of_fold.auxiliary_outputs.resize(data.row_count * kStageCount);
    runtime.parallel_for(inputs.folds.size + 1, [&](Index task, int) {
      if (task == 0) {
        model_ = fitter.fit(*loss, {}, runtime);
        return;
      }
      const Span<const int> validation_rows = inputs.folds[task - 1].validation_rows;
      const AdditiveModel model = fitter.fit(*loss, validation_rows, runtime);
      for (const int row : validation_rows)
        write_additive_prediction(model, support, data.get_raw_features(), row, result.out_of_fold);
    });
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    const auto& support = dynamic_cast<const AdditiveModelSupport&>(context.likelihood);
    out.auxiliary_outputs.resize(block.row_count * kStageCount);
    for (Index row = 0; row < block.row_count; ++row)
      write_additive_prediction(model_, support, {block.raw, context.level_counts}, row, out);
  }

  void serialize(Archive& archive) override { model_.serialize(archive); }

 private:
  AdditiveModel model_;
};

}  // namespace

std::unique_ptr<BaseLearner> create_additive_learner() {
  return std::make_unique<AdditiveLearner>();
}

}  // namespace metatrees
