// A generalised linear model, fitted by nonlinear conjugate gradients (Polak and Ribiere, 1969) and
// regularised by early stopping. For squared error this is partial least squares. An iteration
// costs the same however collinear the features are. The result averages the folds' coefficients.
#include "learners/early_stopping.h"
#include "learners/linear_model.h"

namespace metatrees {
namespace {

// All are chosen empirically.
struct LinearHyperparameters {
  int max_iterations = 40;
  int early_stopping_rounds = 5;
  // Of the discounted model, in distinct times: a fraction of all of them, with a minimum.
  double half_life_fraction = 0.1;
  double min_half_life = 12;
};
constexpr LinearHyperparameters kLinear;

class ConjugateGradientTrainer : public FoldTrainer {
 public:
  ConjugateGradientTrainer(const LearnerInputs& inputs, Index fold)
      : FoldTrainer(inputs, fold),
        layout_(data_.level_counts),
        coefficient_count_(layout_.get_coefficient_count()),
        active_mask_(layout_.make_active_mask(data_)),
        column_means_(coefficient_count_),
        coefficients_(coefficient_count_ * output_count_),
        direction_(coefficients_.size()),
        previous_descent_(coefficients_.size()) {
    double total_weight = 0;
    for (Index i = 0; i < training_row_count_; ++i) total_weight += weights_[i];
    for (Index i = 0; i < training_row_count_; ++i)
      layout_.add_design_row(get_row(i), static_cast<float>(weights_[i] / total_weight),
                             column_means_.data());
  }

  ArchiveNode run_iteration() override {
    update_direction(compute_steepest_descent());
    take_newton_step();
    ParameterRecord record{coefficients_};
    return Archive::save(record);
  }

 private:
  const float* get_row(Index index) const { return data_.get_scaled_row(rows_[index]); }

  // The negative gradient of the training loss, in the coefficients of the centred columns.
  Floats compute_steepest_descent() {
    Floats descent(coefficients_.size());
    for (Index i = 0; i < training_row_count_; ++i) {
      update_derivatives(i);
      for (Index output = 0; output < output_count_; ++output) {
        const float multiplier = weights_[i] * negative_gradients_[i * output_count_ + output];
        layout_.add_design_row(get_row(i), multiplier, &descent[output * coefficient_count_]);
      }
    }
    const Index intercept = layout_.get_intercept_index();
    for (Index output = 0; output < output_count_; ++output) {
      float* sums = &descent[output * coefficient_count_];
      for (Index j = 0; j < intercept; ++j)
        sums[j] = active_mask_[j] * (sums[j] - column_means_[j] * sums[intercept]);
    }
    return descent;
  }

  void update_direction(Floats descent) {
    double numerator = 0;
    double denominator = 0;
    for (Index j = 0; j < length(descent); ++j) {
      numerator += static_cast<double>(descent[j]) * (descent[j] - previous_descent_[j]);
      denominator += square(previous_descent_[j]);
    }
    const auto momentum =
        static_cast<float>(denominator > 0 ? std::max(numerator / denominator, 0.0) : 0);
    for (Index j = 0; j < length(descent); ++j)
      direction_[j] = descent[j] + momentum * direction_[j];
    previous_descent_ = std::move(descent);
  }

  // One step of Newton's method along `direction_`.
  void take_newton_step() {
    Floats uncentred_direction = direction_;
    const Index intercept = layout_.get_intercept_index();
    for (Index output = 0; output < output_count_; ++output) {
      float* beta = &uncentred_direction[output * coefficient_count_];
      for (Index j = 0; j < intercept; ++j) beta[intercept] -= column_means_[j] * beta[j];
    }
    Floats score_changes(scores_.size());
    for (Index i = 0; i < length(rows_); ++i)
      layout_.add_scores(uncentred_direction.data(), output_count_, get_row(i),
                         &score_changes[i * output_count_]);

    double descent_rate = 0;
    double curvature = 0;
    for (Index k = 0; k < training_row_count_ * output_count_; ++k) {
      const double weighted_change =
          static_cast<double>(weights_[k / output_count_]) * score_changes[k];
      descent_rate += weighted_change * negative_gradients_[k];
      curvature += weighted_change * score_changes[k] * curvatures_[k];
    }
    const auto step_size = static_cast<float>(curvature > 0 ? descent_rate / curvature : 0);
    for (Index j = 0; j < length(coefficients_); ++j)
      coefficients_[j] += step_size * uncentred_direction[j];
    for (Index k = 0; k < length(scores_); ++k) scores_[k] += step_size * score_changes[k];
  }

  LinearModelLayout layout_;
  Index coefficient_count_;
  Floats active_mask_;
  Floats column_means_;
  Floats coefficients_;
  Floats direction_;
  Floats previous_descent_;
};

class LinearLearner : public IterativeLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.is_robust = true;
    capabilities.is_parametric = true;
    capabilities.extrapolates = true;
    return capabilities;
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    std::vector<Array<float>> fold_coefficients;
    for (const IterationRecords& records : train_folds(inputs, runtime))
      fold_coefficients.push_back(load_last_parameters(records));
    const LinearModelLayout layout(inputs.data.level_counts);
    const auto add_scores = [&](Index fold, const FeatureBlock& block, float* scores) {
      layout.add_scores(fold_coefficients[fold], block, scores);
    };
    LearnerFitResult result;
    result.out_of_fold.scores = predict_out_of_fold(inputs, add_scores, runtime);
    Floats average;
    for (const Array<float>& coefficients : fold_coefficients) {
      average.resize(coefficients.size());
      for (Index j = 0; j < length(average); ++j)
        average[j] += coefficients[j] / static_cast<float>(inputs.folds.size);
    }
    coefficients_ = std::move(average);
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    LinearModelLayout(context.level_counts).add_scores(coefficients_, block, out.scores.data());
  }

  void serialize(Archive& archive) override { archive.field("coefficients", coefficients_); }

 private:
  EarlyStoppingSchedule get_schedule(const LearnerInputs& /*inputs*/) const override {
    return {kLinear.max_iterations, kLinear.early_stopping_rounds};
  }
  std::unique_ptr<FoldTrainer> create_trainer(const LearnerInputs& inputs,
                                              Index fold) const override {
    return std::make_unique<ConjugateGradientTrainer>(inputs, fold);
  }

  // See LinearModelLayout. Empty if no iteration improved on the null scores.
  Array<float> coefficients_;
};

// The same with weights that decay exponentially into the past, as in discounted least squares
// (Brown, 1963). It follows a trend, a seasonal pattern or an effect that has changed, and the
// stacker's rolling-origin scores decide how much that counts.
class DiscountedLinearLearner : public LinearLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.extrapolates = true;
    return capabilities;
  }

  bool is_applicable(const Dataset& data, const Likelihood& /*likelihood*/) const override {
    return !data.times.empty();
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    Dataset data = inputs.data;
    const auto [first_time, last_time] = std::minmax_element(data.times.begin(), data.times.end());
    const double half_life =
        std::max(kLinear.half_life_fraction * (*last_time - *first_time), kLinear.min_half_life);
    Doubles weights;
    for (Index row = 0; row < data.row_count; ++row)
      weights.push_back(data.get_weight(row) *
                        std::exp2((data.times[row] - *last_time) / half_life));
    data.response.weights = std::move(weights);
    return LinearLearner::fit(
        {data, inputs.likelihood, inputs.settings, inputs.folds, inputs.in_stacking_sample,
         inputs.null_scores, inputs.feature_importance, inputs.base_scores, inputs.pilot_index,
         inputs.seed},
        runtime);
  }
};

}  // namespace

std::unique_ptr<BaseLearner> create_linear_learner() { return std::make_unique<LinearLearner>(); }

std::unique_ptr<BaseLearner> create_discounted_linear_learner() {
  return std::make_unique<DiscountedLinearLearner>();
}

}  // namespace metatrees
