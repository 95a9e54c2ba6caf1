#include "stacking/mixed_model.h"

#include "data/subsample.h"

namespace metatrees {
namespace {

Floats repeat_null_scores(const Floats& null_scores, Index row_count) {
  LearnerPredictions predictions;
  predictions.reset(row_count, null_scores);
  return predictions.scores;
}

// The mean of `scores`, or `fallback` if there are none.
Floats average_scores(const std::vector<Floats>& scores, Floats fallback) {
  if (scores.empty()) return fallback;
  Floats mean(fallback.size());
  for (const Floats& learner_scores : scores) {
    for (Index i = 0; i < length(mean); ++i)
      mean[i] += learner_scores[i] / static_cast<float>(scores.size());
  }
  return mean;
}

// The robust learners hold out the groups of the first factor, so they absorb none of its
// intercepts.
std::vector<RandomIntercepts> fit_pilot_intercepts(Dataset data, const Likelihood& likelihood,
                                                   const BaseLearnerTask& task, Runtime& runtime) {
  std::vector<int> cluster_ids(data.row_count);
  for (Index row = 0; row < data.row_count; ++row) cluster_ids[row] = data.keys.get_group(row, 0);
  data.cluster_ids = renumber_ids(std::move(cluster_ids));
  const std::vector<Fold> folds = make_k_folds(data, {}, task.seed);
  const std::vector<Floats> scores = cross_validate_robust_learners(
      data, likelihood,
      {task.registrations, task.settings, folds, task.in_stacking_sample, task.seed}, runtime);
  const Floats null_scores =
      likelihood.compute_null_scores(likelihood.make_working_response(data.observed));
  return fit_random_intercepts(
      data, likelihood, average_scores(scores, repeat_null_scores(null_scores, data.row_count)),
      runtime);
}

// Adds `intercepts` to `data` as offsets and fits `likelihood` again, if that takes offsets.
void subtract_intercepts(const std::vector<RandomIntercepts>& intercepts, Dataset& data,
                         Likelihood& likelihood, Runtime& runtime) {
  Doubles offsets;
  for (Index row = 0; row < data.row_count; ++row) {
    for (const RandomIntercepts& output : intercepts)
      offsets.push_back(output.predict(data.keys, row).mean);
  }
  if (likelihood.add_offsets(offsets, data.observed)) likelihood.fit(data, runtime);
}

Doubles list_variance_components(const std::vector<RandomIntercepts>& intercepts,
                                 const RowKeys& keys, const Likelihood& likelihood) {
  Doubles variances;
  for (Index output = 0; output < length(intercepts); ++output) {
    const double squared_unit = square(likelihood.get_score_scale(output).unit);
    for (Index factor = 0; factor < keys.get_factor_count(); ++factor)
      variances.push_back(squared_unit * intercepts[output].get_factor_variance(factor));
    variances.push_back(squared_unit * intercepts[output].get_dispersion());
  }
  return variances;
}

// Extends the rows that every learner predicts out of fold by the latest ones.
std::vector<int> add_latest_rows(const Dataset& data, Span<const int> in_stacking_sample) {
  constexpr Index kMaxCount = 16000;  // Bounds the memory of their tree components.
  std::vector<int> rows = make_index_sequence(data.row_count);
  if (!data.times.empty())
    std::stable_sort(rows.begin(), rows.end(),
                     [&](int a, int b) { return data.times[a] > data.times[b]; });
  std::vector<int> in_sample(in_stacking_sample.begin(), in_stacking_sample.end());
  for (Index i = 0; i < std::min(kMaxCount, data.row_count); ++i) in_sample[rows[i]] = 1;
  return in_sample;
}

// Where a learner has no out-of-fold score, it gets the mean of the robust learners' scores.
InputScores collect_input_scores(const BaseLearnerTraining& training) {
  const Span<const int> in_sample = training.in_sample;
  const LearnerLayout layout = training.fits.get_layout();
  const Index output_count = layout.get_output_count();
  const Floats null_scores = repeat_null_scores(layout.null_scores, in_sample.size);
  InputScores scores;
  for (Index learner = 0; learner < layout.get_learner_count(); ++learner) {
    if (layout.capabilities[learner].is_robust)
      scores.push_back(training.out_of_fold[learner].scores);
  }
  const Floats robust_scores = average_scores(scores, null_scores);
  for (Index learner = length(scores); learner < layout.get_learner_count(); ++learner) {
    const LearnerPredictions& predictions = training.out_of_fold[learner];
    Floats& learner_scores = scores.emplace_back(predictions.scores);
    const bool has_components = layout.capabilities[learner].predicts_components;
    auto next_components = predictions.components.begin();
    for (Index row = 0; row < in_sample.size; ++row) {
      const bool has_score = has_components
                                 ? in_sample[row] != 0 && !next_components++->tree_ends.empty()
                                 : in_sample[row] != 0 || in_sample.size <= kLargeRowCount;
      if (!has_score)
        std::copy_n(&robust_scores[row * output_count], output_count,
                    &learner_scores[row * output_count]);
    }
  }
  scores.push_back(null_scores);
  return scores;
}

}  // namespace

BaseLearnerTraining fit_mixed_model(const Dataset& data, Likelihood& likelihood,
                                    const BaseLearnerTask& task, Runtime& runtime) {
  const bool has_groups = !data.keys.group_ids.empty();
  if (!has_groups && data.keys.time_steps.empty())
    return fit_base_learners(data, likelihood, task, runtime);

  Dataset net_data = data;
  Doubles variance_components;
  if (has_groups) {
    const std::vector<RandomIntercepts> pilot =
        fit_pilot_intercepts(data, likelihood, task, runtime);
    variance_components = list_variance_components(pilot, data.keys, likelihood);
    subtract_intercepts(pilot, net_data, likelihood, runtime);
  }
  const std::vector<int> in_sample = add_latest_rows(data, task.in_stacking_sample);
  BaseLearnerTraining training = fit_base_learners(
      net_data, likelihood, {task.registrations, task.settings, task.folds, in_sample, task.seed},
      runtime);
  training.input_scores = collect_input_scores(training);
  const Index parametric_input =
      training.fits.get_layout().find_learner(&LearnerCapabilities::is_parametric);
  const Index null_input = length(training.fits.learners);
  training.fits.random_effects.fit(data, likelihood, training.input_scores,
                                   parametric_input != kNone ? parametric_input : null_input,
                                   runtime);
  // With a log or logit link the pilot's variances are better, since its learners absorb no
  // intercept.
  if (has_groups && likelihood.get_link() == Link::kIdentity) {
    variance_components = list_variance_components(
        training.fits.random_effects.get_best_intercepts(likelihood.get_output_count()), data.keys,
        likelihood);
  }
  training.variance_components = std::move(variance_components);
  return training;
}

}  // namespace metatrees
