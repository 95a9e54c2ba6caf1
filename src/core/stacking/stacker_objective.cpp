#include "stacking/stacker_objective.h"

#include "common/dense.h"
#include "common/optimise.h"
#include "common/special.h"

namespace metatrees {

StackerOptions get_stacker_options(const StackingData& stacking) {
  const Link link = stacking.likelihood.get_link();
  StackerOptions options;
  if (link == Link::kIdentity) {
    options.uses_gating = true;
    options.fits_scale_and_shift = false;
    options.log_total_mean = 0;
    options.range_margin = 0.25;
  }
  if (link == Link::kLogit) {  // The loss has no dispersion to estimate between rounds.
    options.iterations_per_round *= options.round_count;
    options.round_count = 1;
  }
  const Index scores_per_row =
      stacking.likelihood.get_coupled_output_count() * (stacking.layout.get_learner_count() + 1);
  options.max_row_count = std::min(options.max_row_count, options.max_score_count / scores_per_row);
  if (link == Link::kLog) options.max_pilot_distance = 3;
  // With more features than rows, the out-of-fold scores are noisy, and come from models that are
  // much worse than the final ones. The prior is then stronger, and centred on a sparse learner.
  const bool has_sparse_learner =
      stacking.layout.find_learner(&LearnerCapabilities::is_sparse) != kNone;
  if (has_sparse_learner && stacking.data.count_splittable_features() >= stacking.data.row_count) {
    options.sparse_log_weight = 2.2;
    options.tree_log_weight = 0;
    options.log_weight_precision = 1.5;
    options.log_total_mean = 0;
    options.log_total_precision = 30;
    options.shift_precision = 50;
  }
  // The errors within a rolling-origin fold share one forecast, so they say little about a scale or
  // a shift, which would apply to every row.
  if (!stacking.data.times.empty()) {
    options.fits_scale_and_shift = false;
    options.log_total_mean = 0;
  }
  return options;
}

StackerObjective::StackerObjective(const StackingData& stacking, const StackerOptions& options,
                                   Index first_output, StackerInputs inputs)
    : stacking_(stacking),
      options_(options),
      first_output_(first_output),
      inputs_(std::move(inputs)),
      input_count_(length(inputs_.is_gated)),
      output_count_(length(inputs_.null_scores)),
      tree_input_(stacking.layout.find_learner(&LearnerCapabilities::predicts_components)),
      prior_mean_(get_shift_index(output_count_)),
      prior_precision_(prior_mean_.size(), options.shift_precision),
      optimism_per_row_(input_count_),
      scores_(output_count_) {
  for (Index input = 0; input < input_count_; ++input) {
    prior_precision_[input] = options.log_weight_precision;
    prior_precision_[get_gate_index(input)] = options.gate_precision;
    prior_mean_[get_gate_index(input)] = inputs_.is_gated[input] != 0 ? options.gate_mean : 0;
  }
  const Index sparse_input = stacking.layout.find_learner(&LearnerCapabilities::is_sparse);
  if (sparse_input != kNone) prior_mean_[sparse_input] = options.sparse_log_weight;
  prior_mean_[tree_input_] = options.tree_log_weight;
  for (Index learner = 0; learner < stacking.layout.get_learner_count(); ++learner)
    prior_mean_[learner] += stacking.layout.capabilities[learner].prior_log_weight;
  // Without out-of-fold rows, nothing shows that the trees improve on the null model.
  prior_mean_[input_count_ - 1] = inputs_.rows.empty() ? 0 : options.null_log_weight;
  prior_mean_[get_log_total_index()] = options.log_total_mean;
  prior_precision_[get_log_total_index()] = options.log_total_precision;

  const Index group_count = stacking.layout.get_output_count() / output_count_;
  for (Index learner = 0; learner < stacking.diagnostics.size; ++learner) {
    optimism_per_row_[learner] = stacking.diagnostics[learner].optimism /
                                 static_cast<double>(stacking.data.row_count * group_count);
  }
}

void StackerObjective::load_parameters(const Doubles& parameters) {
  base_fractions_.assign(parameters.begin(), parameters.begin() + input_count_);
  softmax(base_fractions_);
  fractions_ = base_fractions_;
  total_weight_ = std::exp(parameters[get_log_total_index()]);
}

void StackerObjective::predict_row(const Doubles& parameters, Index i) {
  if (options_.uses_gating) {
    const double* log_variances = &inputs_.log_relative_variances[i * input_count_];
    double total = 0;
    for (Index input = 0; input < input_count_; ++input) {
      fractions_[input] = base_fractions_[input];
      if (inputs_.is_gated[input] != 0)
        fractions_[input] *= std::exp(-parameters[get_gate_index(input)] * log_variances[input]);
      total += fractions_[input];
    }
    for (double& fraction : fractions_) fraction /= total;
  }
  for (Index output = 0; output < output_count_; ++output) {
    const double* scores = &inputs_.scores[(i * output_count_ + output) * input_count_];
    const double null_score = inputs_.null_scores[output];
    scores_[output] = null_score + parameters[get_shift_index(output)] +
                      total_weight_ * (dot(fractions_.data(), scores, input_count_) - null_score);
  }
}

void StackerObjective::update_loss(const Doubles& parameters) {
  load_parameters(parameters);
  Doubles scores;
  for (Index i = 0; i < length(inputs_.rows); ++i) {
    predict_row(parameters, i);
    scores.insert(scores.end(), scores_.begin(), scores_.end());
  }
  const Response& response = stacking_.data.response;
  loss_ = stacking_.likelihood.make_stacking_loss(response, first_output_, inputs_.rows, scores);

  excess_losses_.assign(inputs_.rows.size(), 0);
  Doubles negative_gradient(output_count_);
  Doubles curvature(output_count_);
  for (Index i = 0; i < length(inputs_.rows); ++i) {
    if (inputs_.excess_variances[i] == 0) continue;
    const int row = inputs_.rows[i];
    loss_(row, &scores[i * output_count_], negative_gradient.data(), curvature.data());
    excess_losses_[i] = response.get_weight(row) * curvature[0] * inputs_.excess_variances[i] / 2;
  }
}

// With w = total * fractions and d_m the derivative in w_m, the derivative in log weight m is
// w_m (d_m - sum_k fraction_k d_k), and that in the log total is sum_m w_m d_m.
double StackerObjective::evaluate(const Doubles& parameters, Doubles& gradient) {
  load_parameters(parameters);
  Doubles negative_gradient(output_count_);
  Doubles curvature(output_count_);
  Doubles weight_derivatives(input_count_);
  double value = 0;
  for (Index i = 0; i < length(inputs_.rows); ++i) {
    const int row = inputs_.rows[i];
    const double row_weight = stacking_.data.get_weight(row);
    predict_row(parameters, i);
    const double tree_weight = total_weight_ * fractions_[tree_input_];
    value += row_weight * loss_(row, scores_.data(), negative_gradient.data(), curvature.data());
    value += total_weight_ * dot(fractions_.data(), optimism_per_row_.data(), input_count_);
    value -= square(tree_weight) * excess_losses_[i];

    std::copy(optimism_per_row_.begin(), optimism_per_row_.end(), weight_derivatives.begin());
    weight_derivatives[tree_input_] -= 2 * tree_weight * excess_losses_[i];
    for (Index output = 0; output < output_count_; ++output) {
      const double* scores = &inputs_.scores[(i * output_count_ + output) * input_count_];
      const double score_derivative = -row_weight * negative_gradient[output];
      for (Index input = 0; input < input_count_; ++input)
        weight_derivatives[input] +=
            score_derivative * (scores[input] - inputs_.null_scores[output]);
      if (options_.fits_scale_and_shift) gradient[get_shift_index(output)] += score_derivative;
    }
    const double mean_derivative = dot(fractions_.data(), weight_derivatives.data(), input_count_);
    if (options_.fits_scale_and_shift)
      gradient[get_log_total_index()] += total_weight_ * mean_derivative;
    for (Index input = 0; input < input_count_; ++input) {
      const double derivative =
          total_weight_ * fractions_[input] * (weight_derivatives[input] - mean_derivative);
      gradient[input] += derivative;
      gradient[get_gate_index(input)] -=
          derivative * inputs_.log_relative_variances[i * input_count_ + input];
    }
  }
  for (Index j = 0; j < length(parameters); ++j) {
    const double deviation = parameters[j] - prior_mean_[j];
    value += prior_precision_[j] * square(deviation) / 2;
    gradient[j] += prior_precision_[j] * deviation;
  }
  return value;
}

StackerSolution StackerObjective::minimise(const Runtime& runtime) {
  Doubles parameters = prior_mean_;
  const auto objective = [&](const Doubles& point, Doubles& gradient) {
    runtime.check_cancelled();
    return evaluate(point, gradient);
  };
  for (int round = 0; round < options_.round_count && !inputs_.rows.empty(); ++round) {
    update_loss(parameters);
    parameters = minimise_bfgs(objective, parameters, options_.iterations_per_round);
  }
  load_parameters(parameters);
  StackerSolution solution;
  for (Index input = 0; input < input_count_; ++input) {
    solution.weights.push_back(total_weight_ * base_fractions_[input]);
    solution.gates.push_back(parameters[get_gate_index(input)]);
  }
  for (Index output = 0; output < output_count_; ++output) {
    solution.intercepts.push_back(parameters[get_shift_index(output)] +
                                  (1 - total_weight_) * inputs_.null_scores[output]);
  }
  return solution;
}

}  // namespace metatrees
