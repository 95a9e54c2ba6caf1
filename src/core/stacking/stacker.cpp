#include "stacking/stacker.h"

#include <numeric>

#include "common/quantile.h"

namespace metatrees {
namespace {

// The variance on which a learner's gate acts; 0 if it has none.
double get_gating_variance(const LearnerLayout& layout, const BasePrediction& base,
                           const TreeMoments& moments, Index learner) {
  // The trees' noise estimate counts for little beside their disagreement. Chosen empirically.
  constexpr double kWithinVarianceWeight = 0.1;
  if (learner == layout.get_learner_count()) return 0;
  if (!layout.capabilities[learner].predicts_components) return base.variances[learner];
  return moments.between_variance + kWithinVarianceWeight * moments.within_variance;
}

bool has_student_components(const BasePrediction& base) {
  return base.components.mixture.family == ComponentFamily::kStudent;
}

// Zeros unless the components are Student's.
TreeMoments compute_row_moments(const BasePrediction& base, Index output) {
  if (!has_student_components(base)) return {};
  return compute_tree_moments(base.components.mixture, base.components.tree_ends, output);
}

}  // namespace

void Stacker::clip_inputs(const LearnerLayout& layout, const BasePrediction& base,
                          const std::vector<TreeMoments>& moments, double* inputs) const {
  const Index output_count = layout.get_output_count();
  const Index pilot = layout.find_learner(&LearnerCapabilities::is_pilot);
  for (Index input = 0; input < input_count_; ++input) {
    const bool is_learner = input < layout.get_learner_count();
    const float* scores = is_learner ? &base.scores[input * output_count] : base.null_scores.data();
    const bool is_trees = is_learner && layout.capabilities[input].predicts_components;
    const bool follows_pilot = pilot != kNone && is_learner && !is_trees;
    const double centre = centres_inputs_ ? std::accumulate(scores, scores + output_count, 0.0) /
                                                static_cast<double>(output_count)
                                          : 0;
    for (Index output = 0; output < output_count; ++output) {
      const Index index = output * input_count_ + input;
      // The mean of Student components is the trees' score, in double precision.
      double score =
          is_trees && has_student_components(base) ? moments[output].mean : scores[output];
      if (follows_pilot) {
        const double pilot_score = base.scores[pilot * output_count + output];
        score =
            std::clamp(score, pilot_score - max_pilot_distance_, pilot_score + max_pilot_distance_);
      }
      inputs[index] = std::clamp(score - centre, lower_bounds_[index], upper_bounds_[index]);
    }
  }
}

void Stacker::configure_inputs(const StackingData& stacking, const StackerOptions& options) {
  const LearnerLayout& layout = stacking.layout;
  const Index output_count = layout.get_output_count();
  input_count_ = layout.get_learner_count() + 1;
  max_pilot_distance_ = options.max_pilot_distance;
  centres_inputs_ = stacking.likelihood.get_link() == Link::kLogit && output_count > 1;
  lower_bounds_.assign(output_count * input_count_, -kInfinity);
  upper_bounds_.assign(output_count * input_count_, kInfinity);
  reference_variances_.assign(output_count * input_count_, 0);

  const Response& response = stacking.data.response;
  for (Index output = 0; output < output_count && std::isfinite(options.range_margin); ++output) {
    const double* values = response.values.data() + output * response.row_count;
    const auto [minimum, maximum] = std::minmax_element(values, values + response.row_count);
    const double margin = options.range_margin * (*maximum - *minimum);
    const ScoreScale scale = stacking.likelihood.get_score_scale(output);
    std::fill_n(&lower_bounds_[output * input_count_], input_count_,
                (*minimum - margin - scale.origin) / scale.unit);
    std::fill_n(&upper_bounds_[output * input_count_], input_count_,
                (*maximum + margin - scale.origin) / scale.unit);
  }

  const OutOfFoldView rows = stacking.get_first_rows(options.max_row_count);
  for (Index output = 0; output < output_count && options.uses_gating && rows.size > 0; ++output) {
    std::vector<Doubles> variances(input_count_);
    for (const OutOfFoldRow& row : rows) {
      const TreeMoments moments = compute_row_moments(row.base, output);
      for (Index input = 0; input < input_count_; ++input)
        variances[input].push_back(get_gating_variance(layout, row.base, moments, input));
    }
    for (Index input = 0; input < input_count_; ++input) {
      reference_variances_[output * input_count_ + input] =
          select_quantile(variances[input], options.reference_variance_probability);
    }
  }
}

StackerObjective Stacker::make_objective(const StackingData& stacking,
                                         const StackerOptions& options, Index first_output) const {
  const LearnerLayout& layout = stacking.layout;
  const Index output_count = layout.get_output_count();
  const Index coupled_count = stacking.likelihood.get_coupled_output_count();
  const double* reference_variances = &reference_variances_[first_output * input_count_];
  StackerInputs design;
  Doubles inputs(output_count * input_count_);
  std::vector<TreeMoments> output_moments(output_count);
  const OutOfFoldView rows = stacking.get_first_rows(options.max_row_count);
  design.scores.reserve(rows.size * coupled_count * input_count_);
  for (const OutOfFoldRow& row : rows) {
    const TreeMoments moments = compute_row_moments(row.base, first_output);
    output_moments[first_output] = moments;
    clip_inputs(layout, row.base, output_moments, inputs.data());
    for (Index output = first_output; output < first_output + coupled_count; ++output) {
      for (Index input = 0; input < input_count_; ++input) {
        const bool is_learner = input < layout.get_learner_count();
        const double trend =
            is_learner ? row.base.extrapolation_terms[input * output_count + output] : 0;
        design.scores.push_back(inputs[output * input_count_ + input] + trend);
      }
    }
    for (Index input = 0; input < input_count_; ++input) {
      design.log_relative_variances.push_back(compute_log_relative_variance(
          get_gating_variance(layout, row.base, moments, input), reference_variances[input]));
    }
    // The correction is quadratic and the loss is not, so it overstates the large disagreements of
    // very few trees. This factor is chosen empirically.
    const auto tree_count = static_cast<double>(row.base.components.tree_ends.size());
    const double shrinkage = 1 - 1 / tree_count;
    design.excess_variances.push_back(
        shrinkage * compute_excess_variance(moments, row.base.components, stacking.tree_count));
    design.rows.push_back(row.row);
  }
  for (Index input = 0; input < input_count_; ++input)
    design.is_gated.push_back(reference_variances[input] > 0 ? 1 : 0);
  for (Index output = first_output; output < first_output + coupled_count; ++output)
    design.null_scores.push_back(layout.null_scores[output]);
  if (centres_inputs_) {
    Doubles& scores = design.null_scores;
    const double centre =
        std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(coupled_count);
    for (double& score : scores) score -= centre;
  }
  return {stacking, options, first_output, std::move(design)};
}

void Stacker::fit(const StackingData& stacking, Runtime& runtime) {
  const StackerOptions options = get_stacker_options(stacking);
  configure_inputs(stacking, options);
  const Index output_count = stacking.layout.get_output_count();
  const Index coupled_count = stacking.likelihood.get_coupled_output_count();
  weights_.resize(output_count * input_count_);
  gates_.resize(output_count * input_count_);
  intercepts_.resize(output_count);
  runtime.parallel_for(output_count / coupled_count, [&](Index group, int) {
    const Index first_output = group * coupled_count;
    const StackerSolution solution =
        make_objective(stacking, options, first_output).minimise(runtime);
    for (Index k = 0; k < coupled_count; ++k) {
      const Index offset = (first_output + k) * input_count_;
      std::copy_n(solution.weights.data(), input_count_, &weights_[offset]);
      std::copy_n(solution.gates.data(), input_count_, &gates_[offset]);
      intercepts_[first_output + k] = solution.intercepts[k];
    }
  });
}

void Stacker::predict(const LearnerLayout& layout, RowPrediction& prediction) const {
  const BasePrediction& base = prediction.base;
  StackedPrediction& stacked = prediction.stacked;
  const Index output_count = layout.get_output_count();
  stacked.inputs.resize(weights_.size());
  stacked.tree_moments.resize(output_count);
  for (Index output = 0; output < output_count; ++output)
    stacked.tree_moments[output] = compute_row_moments(base, output);
  clip_inputs(layout, base, stacked.tree_moments, stacked.inputs.data());
  stacked.weights = weights_;
  stacked.scores = intercepts_;
  stacked.extrapolation_terms.assign(output_count, 0);
  for (Index output = 0; output < output_count; ++output) {
    const Index offset = output * input_count_;
    double* weights = &stacked.weights[offset];
    double total = 0;
    double gated_total = 0;
    for (Index input = 0; input < input_count_; ++input) {
      total += weights[input];
      if (gates_[offset + input] != 0) {
        const double log_variance = compute_log_relative_variance(
            get_gating_variance(layout, base, stacked.tree_moments[output], input),
            reference_variances_[offset + input]);
        weights[input] *= std::exp(-gates_[offset + input] * log_variance);
      }
      gated_total += weights[input];
    }
    for (Index input = 0; input < input_count_; ++input) {
      if (gated_total != total) weights[input] *= total / gated_total;
      stacked.scores[output] += weights[input] * stacked.inputs[offset + input];
      if (input == layout.get_learner_count()) continue;
      stacked.extrapolation_terms[output] +=
          weights[input] * base.extrapolation_terms[input * output_count + output];
    }
  }
}

double Stacker::compute_parametric_fraction(const LearnerLayout& layout, Index output) const {
  const Span<const double> weights = get_weights(output);
  double parametric_weight = 0;
  for (Index learner = 0; learner < layout.get_learner_count(); ++learner) {
    if (layout.capabilities[learner].is_parametric) parametric_weight += weights[learner];
  }
  return parametric_weight / std::accumulate(weights.begin(), weights.end(), 1e-300);
}

void Stacker::serialize(Archive& archive) {
  archive.field("input_count", input_count_);
  archive.field("intercepts", intercepts_);
  const Index size = input_count_ * length(intercepts_);
  archive.field("weights", weights_, size);
  archive.field("gates", gates_, size);
  archive.field("reference_variances", reference_variances_, size);
  archive.field("lower_bounds", lower_bounds_, size);
  archive.field("upper_bounds", upper_bounds_, size);
  archive.field("max_pilot_distance", max_pilot_distance_);
  archive.field("centres_inputs", centres_inputs_);
}

}  // namespace metatrees
