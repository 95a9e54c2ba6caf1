// A SmoothFunction of a continuous outcome. Its scores are continuous in the features, which those
// of trees are not, so it also gives the location of calibration/smooth_density.h.
#include "learners/mean_loss.h"
#include "regression/smooth_function.h"

namespace metatrees {
namespace {

// Twice the mean loss of the pilot's out-of-fold scores, which estimates the noise variance.
double estimate_dispersion(const LearnerInputs& inputs) {
  constexpr double kMinDispersion = 1e-6;  // Keeps the Newton steps stable without noise.
  const std::vector<int> rows = make_index_sequence(inputs.data.row_count);
  const double loss = compute_mean_loss(inputs, rows, inputs.base_scores[inputs.pilot_index]);
  return std::max(2 * loss, kMinDispersion);
}

class SmoothLearner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.is_smooth = true;
    return capabilities;
  }

  // Rolling-origin folds test forecasts, which a function that is constant beyond its knots is not
  // made for.
  bool is_applicable(const Dataset& data, const Likelihood& likelihood) const override {
    return likelihood.get_link() == Link::kIdentity && likelihood.get_output_count() == 1 &&
           data.count_splittable_features() <= SmoothFunction::kMaxFeatureCount &&
           data.times.empty();
  }

  // Fits one function to all rows, and one to each fold's training rows.
  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    const Dataset& data = inputs.data;
    const double dispersion = estimate_dispersion(inputs);
    const SmoothLoss loss = [&](Index row, double value) {
      const auto score = static_cast<float>(value);
      float negative_gradient = 0;
      float curvature = 0;
      const double row_loss = inputs.likelihood.compute_loss(data.response, row, &score,
                                                             &negative_gradient, &curvature);
      const double weight = data.get_weight(row) / dispersion;
      return PointLoss{weight * row_loss, -weight * negative_gradient, weight * curvature};
    };
    const SmoothFunctionFitter fitter(data, make_index_sequence(data.row_count),
                                      data.find_splittable_features(), runtime);
    LearnerFitResult result;
    result.out_of_fold.reset(data.row_count, inputs.null_scores);
    runtime.parallel_for(inputs.folds.size + 1, [&](Index task, int) {
      if (task == 0) {
        function_ = fitter.fit(loss, inputs.null_scores[0], {}, runtime);
        return;
      }
      const Span<const int> validation_rows = inputs.folds[task - 1].validation_rows;
      const SmoothFunction function =
          fitter.fit(loss, inputs.null_scores[0], validation_rows, runtime);
      for (const int row : validation_rows)
        result.out_of_fold.scores[row] =
            static_cast<float>(function.predict(data.get_scaled_row(row)));
    });
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& /*context*/,
               LearnerPredictions& out) const override {
    for (Index row = 0; row < block.row_count; ++row)
      out.scores[row] = static_cast<float>(function_.predict(block.get_scaled_row(row)));
  }

  void serialize(Archive& archive) override { function_.serialize(archive); }

 private:
  SmoothFunction function_;
};

}  // namespace

std::unique_ptr<BaseLearner> create_smooth_learner() { return std::make_unique<SmoothLearner>(); }

}  // namespace metatrees
