#include "stacking/intercept_balance.h"

#include "common/optimise.h"
#include "data/subsample.h"
#include "likelihoods/poisson.h"
#include "stacking/base_predictor.h"

namespace metatrees {
namespace {

// The final fit's stacked scores for `rows`, by row and then by output.
Doubles predict_training_scores(const StackingData& stacking, const BaseLearnerFits& fits,
                                const Stacker& stacker, const std::vector<int>& rows,
                                Runtime& runtime) {
  constexpr Index kBlockRows = 64;
  const Index output_count = stacking.layout.get_output_count();
  Doubles scores(length(rows) * output_count);
  parallel_for_blocks(runtime, length(rows), kBlockRows, [&](Index begin, Index end, int) {
    std::vector<RowPrediction> predictions =
        predict_base_rows(stacking.data, {&rows[begin], end - begin}, fits, stacking.likelihood);
    for (Index i = begin; i < end; ++i) {
      RowPrediction& prediction = predictions[i - begin];
      stacker.predict(stacking.layout, prediction);
      std::copy_n(prediction.stacked.scores.data(), output_count, &scores[i * output_count]);
    }
  });
  return scores;
}

// The prior at the root of each meta-tree adds its events to both totals.
double compute_count_shift(const PoissonLikelihood& likelihood, const Response& response,
                           const std::vector<int>& rows, const Doubles& scores) {
  double observed_total = likelihood.get_root_shape();
  double predicted_total = likelihood.get_root_shape();
  for (Index i = 0; i < length(rows); ++i) {
    const double weight = response.get_weight(rows[i]);
    observed_total += weight * response.get_value(rows[i]);
    predicted_total += weight * response.get_exposure(rows[i]) * likelihood.compute_rate(scores[i]);
  }
  return std::log(observed_total / predicted_total);
}

// Minimises the cross-entropy. A normal prior keeps the shifts finite if the classes are separable.
Doubles compute_logit_shifts(const StackingData& stacking, const std::vector<int>& rows,
                             const Doubles& scores, const Runtime& runtime) {
  const StackerOptions options;
  const Index output_count = stacking.layout.get_output_count();
  const StackingLoss loss =
      stacking.likelihood.make_stacking_loss(stacking.data.response, 0, rows, scores);
  Doubles shifted(output_count);
  Doubles negative_gradient(output_count);
  Doubles curvature(output_count);
  const auto objective = [&](const Doubles& shifts, Doubles& gradient) {
    runtime.check_cancelled();
    double value = 0;
    for (Index i = 0; i < length(rows); ++i) {
      const double weight = stacking.data.get_weight(rows[i]);
      for (Index k = 0; k < output_count; ++k)
        shifted[k] = scores[i * output_count + k] + shifts[k];
      value += weight * loss(rows[i], shifted.data(), negative_gradient.data(), curvature.data());
      for (Index k = 0; k < output_count; ++k) gradient[k] -= weight * negative_gradient[k];
    }
    for (Index k = 0; k < output_count; ++k) {
      value += options.shift_precision * square(shifts[k]) / 2;
      gradient[k] += options.shift_precision * shifts[k];
    }
    return value;
  };
  return minimise_bfgs(objective, Doubles(output_count), options.iterations_per_round);
}

}  // namespace

void balance_intercepts(const StackingData& stacking, const BaseLearnerFits& fits, Stacker& stacker,
                        Runtime& runtime) {
  const Dataset& data = stacking.data;
  const auto* poisson = dynamic_cast<const PoissonLikelihood*>(&stacking.likelihood);
  const bool is_logit = stacking.likelihood.get_link() == Link::kLogit;
  if (poisson == nullptr && (!is_logit || data.times.empty())) return;
  Random random(stacking.seed, -1);
  const std::vector<int> rows =
      sample_rows(make_index_sequence(data.row_count), kLargeRowCount, random);
  const Doubles scores = predict_training_scores(stacking, fits, stacker, rows, runtime);
  if (is_logit) {
    stacker.shift_intercepts(compute_logit_shifts(stacking, rows, scores, runtime));
  } else {
    stacker.shift_intercepts(
        {compute_count_shift(*poisson, poisson->get_bulk(data.response), rows, scores)});
  }
}

}  // namespace metatrees
