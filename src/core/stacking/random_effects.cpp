#include "stacking/random_effects.h"

namespace metatrees {
namespace {

// Calls task(index, working rows) for each input and output, where `index` orders them that way.
template <class Task>
void for_each_output(const Dataset& data, const Likelihood& likelihood, Span<const Floats> scores,
                     Runtime& runtime, Task task) {
  const Response response = likelihood.make_working_response(data.observed);
  runtime.parallel_for(scores.size, [&](Index input, int) {
    std::vector<WorkingRows> outputs = make_working_rows(likelihood, response, scores[input]);
    for (Index output = 0; output < length(outputs); ++output)
      task(input * length(outputs) + output, outputs[output]);
  });
}

void shift_student_locations(Index output, double shift, Mixture& mixture) {
  if (mixture.family != ComponentFamily::kStudent) return;
  for (Index c = 0; c < mixture.size(); ++c) mixture[c][1 + output] += shift;
}

}  // namespace

std::vector<RandomIntercepts> fit_random_intercepts(const Dataset& data,
                                                    const Likelihood& likelihood,
                                                    const Floats& scores, Runtime& runtime) {
  const GroupLayout layout(data.keys);
  std::vector<RandomIntercepts> intercepts(likelihood.get_output_count());
  for_each_output(data, likelihood, {&scores, 1}, runtime,
                  [&](Index index, const WorkingRows& working) {
                    intercepts[index].fit(working, layout, runtime);
                  });
  return intercepts;
}

// With a log or logit link, the parameters are estimated only for `reference_input`. A row then
// carries too little information to estimate them for each input.
void RandomEffects::fit(const Dataset& data, const Likelihood& likelihood,
                        const InputScores& scores, Index reference_input, Runtime& runtime) {
  const Index output_count = likelihood.get_output_count();
  const TrainingLayout layout{GroupLayout(data.keys), data.keys.time_steps.empty()
                                                          ? std::vector<SeriesRow>()
                                                          : series_.fit(data.keys)};
  intercepts_.resize(data.keys.group_ids.empty() ? 0 : length(scores) * output_count);
  levels_.resize(layout.order.empty() ? 0 : length(scores) * output_count);
  score_per_predictor_ = get_score_per_predictor(likelihood);
  reference_input_ = reference_input;
  const Index first_reference = reference_input * output_count;
  const bool shares_parameters = likelihood.get_link() != Link::kIdentity;
  if (shares_parameters) {
    for_each_output(data, likelihood, {&scores[reference_input], 1}, runtime,
                    [&](Index output, const WorkingRows& working) {
                      fit_output(first_reference + output, working, layout, runtime);
                    });
  }
  for_each_output(data, likelihood, scores, runtime, [&](Index index, const WorkingRows& working) {
    if (!shares_parameters) {
      fit_output(index, working, layout, runtime);
    } else if (index / output_count != reference_input) {
      refit_output(index, first_reference + index % output_count, working, layout, runtime);
    }
  });
}

WorkingRows RandomEffects::add_intercepts(Index index, WorkingRows working,
                                          const RowKeys& keys) const {
  for (Index row = 0; row < keys.row_count && !intercepts_.empty(); ++row)
    working.rows[row].predictor += intercepts_[index].predict(keys, row).mean;
  return working;
}

// A row's weight then allows for the scale of its series.
WorkingRows RandomEffects::add_levels(Index index, WorkingRows working, const RowKeys& keys) const {
  for (Index row = 0; row < keys.row_count; ++row) {
    const EffectPrediction level = levels_[index].predict(series_.locate(keys, row));
    working.rows[row].predictor += level.mean;
    if (working.link == Link::kIdentity) working.rows[row].weight /= level.variance_ratio;
  }
  return working;
}

// Intercepts and levels are backfitted, because an unmodelled level inflates the dispersion, which
// shrinks a series' seasonal intercepts to 0.
void RandomEffects::fit_output(Index index, const WorkingRows& working,
                               const TrainingLayout& layout, const Runtime& runtime) {
  const RowKeys& keys = layout.groups.keys;
  if (!intercepts_.empty()) intercepts_[index].fit(working, layout.groups, runtime);
  if (levels_.empty()) return;
  levels_[index].fit(add_intercepts(index, working, keys), series_, layout.order, runtime);
  if (intercepts_.empty()) return;
  intercepts_[index].fit(add_levels(index, working, keys), layout.groups, runtime);
  levels_[index].fit(add_intercepts(index, working, keys), series_, layout.order, runtime);
}

void RandomEffects::refit_output(Index index, Index reference_index, const WorkingRows& working,
                                 const TrainingLayout& layout, const Runtime& runtime) {
  if (!intercepts_.empty()) {
    intercepts_[index] = intercepts_[reference_index];
    intercepts_[index].refit_intercepts(working, layout.groups, runtime);
  }
  if (levels_.empty()) return;
  levels_[index] = levels_[reference_index];
  levels_[index].refit_states(add_intercepts(index, working, layout.groups.keys), series_,
                              layout.order);
}

RandomEffects RandomEffects::refit_intercepts(const Dataset& data, const Likelihood& likelihood,
                                              const InputScores& scores, const Fold& fold,
                                              Runtime& runtime) const {
  const GroupLayout layout(data.keys);
  RandomEffects refitted = *this;
  for_each_output(data, likelihood, scores, runtime, [&](Index index, WorkingRows& working) {
    for (const int row : fold.validation_rows) working.rows[row].weight = 0;
    refitted.intercepts_[index].refit_intercepts(working, layout, runtime);
  });
  return refitted;
}

Index RandomEffects::find_best_intercepts(Index output, Index output_count) const {
  Index best = output;
  for (Index index = output; index < length(intercepts_); index += output_count) {
    if (intercepts_[index].get_dispersion() < intercepts_[best].get_dispersion()) best = index;
  }
  return best;
}

std::vector<RandomIntercepts> RandomEffects::get_best_intercepts(Index output_count) const {
  std::vector<RandomIntercepts> best;
  for (Index output = 0; output < output_count; ++output)
    best.push_back(intercepts_[find_best_intercepts(output, output_count)]);
  return best;
}

// The uncertainty of an intercept is that of the best input, and that of a level the reference's.
void RandomEffects::apply(const RowKeys& keys, Index row, const LearnerLayout& layout,
                          BasePrediction& base) const {
  if (intercepts_.empty() && levels_.empty()) return;
  const Index output_count = layout.get_output_count();
  const Index null_input = layout.get_learner_count();
  const Index tree_input = layout.find_learner(&LearnerCapabilities::predicts_components);
  const SeriesPosition position = series_.locate(keys, row);
  base.time_step = keys.time_steps.empty() ? kNaN : keys.time_steps[row];
  base.variance_ratios.assign(output_count, 1);
  base.noise_fractions.assign(output_count, 1);
  for (Index input = 0; input <= null_input; ++input) {
    for (Index output = 0; output < output_count; ++output) {
      const Index index = input * output_count + output;
      const auto add_effect = [&](const EffectPrediction& effect, bool gives_variance) {
        const double shift = score_per_predictor_ * effect.mean;
        (input == null_input ? base.null_scores[output] : base.scores[index]) +=
            static_cast<float>(shift);
        if (input == tree_input) {
          shift_student_locations(output, shift, base.components.mixture);
          shift_student_locations(output, shift, base.mean_components.mixture);
        }
        if (!gives_variance) return;
        base.added_score_variances[output] += static_cast<float>(effect.variance);
        base.variance_ratios[output] *= static_cast<float>(effect.variance_ratio);
        base.noise_fractions[output] *= static_cast<float>(effect.noise_fraction);
      };
      if (!intercepts_.empty())
        add_effect(intercepts_[index].predict(keys, row),
                   index == find_best_intercepts(output, output_count));
      if (!levels_.empty()) add_effect(levels_[index].predict(position), input == reference_input_);
    }
  }
}

void RandomEffects::serialize(Archive& archive) {
  archive.field("intercepts", intercepts_);
  archive.field("levels", levels_);
  if (intercepts_.empty() && levels_.empty()) return;
  archive.field("reference_input", reference_input_);
  archive.field("series", series_);
  archive.field("score_per_predictor", score_per_predictor_);
}

}  // namespace metatrees
