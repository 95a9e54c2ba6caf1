#include "stacking/out_of_fold.h"

#include "data/subsample.h"
#include "likelihoods/rate.h"
#include "stacking/base_predictor.h"
#include "stacking/mixed_model.h"

namespace metatrees {
namespace {

OutOfFoldRow make_out_of_fold_row(const Dataset& data, int row) {
  OutOfFoldRow result;
  result.row = row;
  result.dependence_id = data.cluster_ids[row];
  result.base.exposure = data.observed.get_exposure(row);
  return result;
}

// The offset at the latest time, or at the first row if there are no times.
double get_last_offset(const Dataset& data) {
  const auto last_time = std::max_element(data.times.begin(), data.times.end());
  return data.observed.get_offset(last_time - data.times.begin());
}

// Re-expresses a prediction on the score scale of another fit of the likelihood.
void convert_score_scale(const Likelihood& from, const Likelihood& to, BasePrediction& base) {
  const Index output_count = to.get_output_count();
  Mixture& mixture = base.components.mixture;
  const auto get_ratio = [&](Index output) {
    return from.get_score_scale(output).unit / to.get_score_scale(output).unit;
  };
  double mean_squared_ratio = 0;
  for (Index output = 0; output < output_count; ++output) {
    const ScoreScale scale = to.get_score_scale(output);
    const double ratio = get_ratio(output);
    const double shift = (from.get_score_scale(output).origin - scale.origin) / scale.unit;
    mean_squared_ratio += square(ratio) / static_cast<double>(output_count);
    base.null_scores[output] = static_cast<float>(shift + ratio * base.null_scores[output]);
    for (Index index = output; index < length(base.scores); index += output_count) {
      base.scores[index] = static_cast<float>(shift + ratio * base.scores[index]);
      base.extrapolation_terms[index] *= static_cast<float>(ratio);
    }
    // The components of the other families do not depend on the scale.
    if (mixture.family != ComponentFamily::kStudent) continue;
    for (Index c = 0; c < mixture.size(); ++c)
      mixture[c][1 + output] = shift + ratio * mixture[c][1 + output];
    for (Index other = 0; other < output_count; ++other) {
      const double scale_ratio = ratio * get_ratio(other);
      for (Index c = 0; c < mixture.size(); ++c)
        mixture[c][1 + (1 + output) * output_count + other] *= scale_ratio;
    }
  }
  for (float& variance : base.variances) variance *= static_cast<float>(mean_squared_ratio);
  base.extrapolation_variance *= static_cast<float>(mean_squared_ratio);
}

// Each fit of an event time's likelihood measures exposure by its own baseline hazard. Returns the
// shift that converts a score between two fits, so that it predicts as many events for `observed`.
// It is 0 for any other response.
double compute_exposure_shift(const Likelihood& from, const Likelihood& to,
                              const Response& observed) {
  if (to.get_link() != Link::kLog) return 0;
  const auto compute_total_exposure = [&](const Likelihood& likelihood) {
    const auto& rate_likelihood = static_cast<const RateLikelihood&>(likelihood);
    const Response response = likelihood.make_working_response(observed);
    double total = 1e-300;
    for (Index row = 0; row < response.row_count; ++row) {
      total += response.get_weight(row) *
               rate_likelihood.get_events_and_exposure(response, row).exposure;
    }
    return total;
  };
  return std::log(compute_total_exposure(from) / compute_total_exposure(to));
}

void shift_scores(double shift, BasePrediction& base) {
  for (float& score : base.scores) score += static_cast<float>(shift);
  for (float& score : base.null_scores) score += static_cast<float>(shift);
}

// Fills the base predictions of `rows`, which the learners of `fits` were not fitted to.
void predict_validation_rows(const Dataset& data, const BaseLearnerFits& fits,
                             const Likelihood& likelihood, Span<OutOfFoldRow> rows,
                             Runtime& runtime) {
  constexpr Index kBlockRows = 64;
  runtime.parallel_for((rows.size + kBlockRows - 1) / kBlockRows, [&](Index block_index, int) {
    const Index begin = block_index * kBlockRows;
    std::vector<int> indices;
    for (Index i = begin; i < std::min(rows.size, begin + kBlockRows); ++i)
      indices.push_back(rows[i].row);
    std::vector<RowPrediction> predictions = predict_base_rows(data, indices, fits, likelihood);
    for (Index i = 0; i < length(predictions); ++i) {
      predictions[i].base.exposure = rows[begin + i].base.exposure;
      rows[begin + i].base = std::move(predictions[i].base);
    }
  });
}

}  // namespace

std::vector<int> draw_stacking_sample(Span<const Fold> folds, Index row_count, Index max_count,
                                      uint64_t seed) {
  std::vector<int> candidates;
  for (const Fold& fold : folds)
    candidates.insert(candidates.end(), fold.validation_rows.begin(), fold.validation_rows.end());
  Random random(seed, 0);
  std::vector<int> in_sample(row_count);
  for (const int row : sample_rows(candidates, max_count, random)) in_sample[row] = 1;
  return in_sample;
}

std::vector<OutOfFoldRow> collect_shared_predictions(const Dataset& data,
                                                     Span<const int> in_stacking_sample,
                                                     BaseLearnerTraining& training) {
  const LearnerLayout layout = training.fits.get_layout();
  const auto append_row = [](const Floats& matrix, Index row, Index width, Floats& out) {
    out.insert(out.end(), matrix.begin() + row * width, matrix.begin() + (row + 1) * width);
  };
  const Index tree_learner = layout.find_learner(&LearnerCapabilities::predicts_components);
  std::vector<OutOfFoldRow> rows;
  auto next_components = training.out_of_fold[tree_learner].components.begin();
  for (int row = 0; row < data.row_count; ++row) {
    if (training.in_sample[row] == 0) continue;
    TreeComponents& components = *next_components++;
    if (in_stacking_sample[row] == 0) continue;
    // With fewer trees than folds, no tree predicts the rows of the remaining folds.
    if (components.tree_ends.empty()) continue;
    BasePrediction& base = rows.emplace_back(make_out_of_fold_row(data, row)).base;
    base.features.assign(data.get_scaled_row(row), data.get_scaled_row(row + 1));
    base.null_scores = layout.null_scores;
    for (Index learner = 0; learner < layout.get_learner_count(); ++learner) {
      const LearnerCapabilities& capabilities = layout.capabilities[learner];
      const LearnerPredictions& predictions = training.out_of_fold[learner];
      append_row(predictions.scores, row, layout.get_output_count(), base.scores);
      append_row(predictions.auxiliary_outputs, row, capabilities.auxiliary_output_count,
                 base.auxiliary_outputs);
      base.variances.push_back(capabilities.predicts_variance ? predictions.variances[row] : 0);
    }
    base.components = std::move(components);
    base.extrapolation_terms.resize(base.scores.size());
    base.added_score_variances.resize(layout.get_output_count());
  }
  return rows;
}

void add_cross_fitted_intercepts(const Dataset& data, const Likelihood& likelihood,
                                 const BaseLearnerTraining& training, Span<const Fold> folds,
                                 Span<OutOfFoldRow> rows, Runtime& runtime) {
  if (data.keys.group_ids.empty()) return;
  const LearnerLayout layout = training.fits.get_layout();
  for (const Fold& fold : folds) {
    const RandomEffects effects = training.fits.random_effects.refit_intercepts(
        data, likelihood, training.input_scores, fold, runtime);
    for (OutOfFoldRow& row : rows) {
      if (std::binary_search(fold.validation_rows.begin(), fold.validation_rows.end(), row.row))
        effects.apply(data.keys, row.row, layout, row.base);
    }
  }
}

FoldModel fit_fold_model(const Dataset& data, const Likelihood& configured,
                         const BaseLearnerTask& task, Index index, Index tree_count,
                         Runtime& runtime) {
  // A fold gets a part of the trees, and the stacker corrects for the variance that this adds.
  constexpr Index kTreeCountDivisor = 4;
  // Three inner folds cost the iterative learners half as much as five.
  constexpr Index kReducedFoldCount = 3;
  LearnerSettings settings = task.settings;
  // A forecast's error depends on how its model extrapolates, which a reduced fit would not
  // imitate.
  const bool is_reduced = data.times.empty();
  if (is_reduced) settings.effort = Effort::kReduced;
  settings.max_tree_count = (tree_count + kTreeCountDivisor - 1) / kTreeCountDivisor;
  settings.min_tree_count = settings.max_tree_count;
  settings.remote_executor = nullptr;

  const Dataset training_data = data.select_rows(task.folds[index].training_rows);
  std::unique_ptr<Likelihood> likelihood = configured.clone();
  likelihood->fit(training_data, runtime);
  const uint64_t seed = derive_key(task.seed, -1 - index);
  const std::vector<Fold> inner_folds =
      make_k_folds(training_data, likelihood->get_strata(training_data.observed), seed,
                   is_reduced ? kReducedFoldCount : kFoldCount);
  const std::vector<int> no_rows(training_data.row_count);
  BaseLearnerTraining training =
      fit_mixed_model(training_data, *likelihood,
                      {task.registrations, settings, inner_folds, no_rows, seed}, runtime);
  return {std::move(likelihood), std::move(training.fits)};
}

std::vector<OutOfFoldRow> predict_nested_folds(
    const Dataset& data, const ResamplingPlan& plan, Span<const int> in_stacking_sample,
    const std::function<FoldModel(Index)>& get_fold_model, const Likelihood& final_likelihood,
    Runtime& runtime) {
  std::vector<OutOfFoldRow> rows;
  for (int fold_index = 0; fold_index < length(plan.folds); ++fold_index) {
    const Fold& fold = plan.folds[fold_index];
    const Dataset training_data = data.select_rows(fold.training_rows);
    const auto [likelihood, fits] = get_fold_model(fold_index);
    // The final baseline hazard has seen the validation rows, so k-fold scores stay unconverted.
    const double exposure_shift =
        data.times.empty()
            ? 0
            : compute_exposure_shift(*likelihood, final_likelihood, training_data.observed);
    const Index first = length(rows);
    for (const int row : fold.validation_rows) {
      if (in_stacking_sample[row] != 0) rows.push_back(make_out_of_fold_row(data, row));
    }
    const Span<OutOfFoldRow> fold_rows = Span<OutOfFoldRow>(rows).subspan(first);
    predict_validation_rows(data, fits, *likelihood, fold_rows, runtime);
    const double last_offset = get_last_offset(training_data);
    for (OutOfFoldRow& row : fold_rows) {
      convert_score_scale(*likelihood, final_likelihood, row.base);
      shift_scores(exposure_shift, row.base);
      if (plan.method == ResamplingMethod::kRollingOrigin) row.dependence_id = fold_index;
      if (!data.times.empty())
        row.unforeseen_offset = data.observed.get_offset(row.row) - last_offset;
    }
  }
  return rows;
}

void match_between_tree_variance(TreeComponents& components, Index total_tree_count) {
  Mixture& mixture = components.mixture;
  const auto count = static_cast<double>(components.tree_ends.size());
  const auto total_count = static_cast<double>(total_tree_count);
  if (mixture.family != ComponentFamily::kStudent || count < 2) return;
  const double inflation = std::sqrt(count / (count - 1) * (total_count - 1) / total_count) - 1;
  for (Index location = 1; location <= mixture.get_dimension(); ++location) {
    double mean = 0;
    for (Index c = 0; c < mixture.size(); ++c) mean += mixture.weights[c] * mixture[c][location];
    Index begin = 0;
    for (const int end : components.tree_ends) {
      double deviation = 0;
      for (Index c = begin; c < end; ++c)
        deviation += count * mixture.weights[c] * (mixture[c][location] - mean);
      for (Index c = begin; c < end; ++c) mixture[c][location] += inflation * deviation;
      begin = end;
    }
  }
}

}  // namespace metatrees
