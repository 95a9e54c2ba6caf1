#include "explain/effect_design.h"

namespace metatrees {
namespace {

// Sizes of the design, all chosen empirically.
constexpr Index kMainEffectSines = 18;
constexpr Index kInteractionSines = 5;
constexpr Index kMaxModifierProducts = 40;
constexpr double kMinIndicatorVariance = 1e-3;  // Bounds the scaling of a rare level's propensity.

// Prior scales relative to the noise, all chosen empirically. For estimated blocks they are initial
// values.
constexpr double kTreatmentPriorScale = 1;
constexpr double kConfounderPriorScale = 1;
constexpr double kBalancingScorePriorScale = 0.5;
constexpr double kPrognosticScoreMultiplier = 0.4;  // Multiplies the previous scale.
constexpr double kPropensityInteractionPriorScale = 0.25;
constexpr double kModifierPriorScale = 0.1;

void append_values(Doubles& output, Span<const double> values) {
  output.insert(output.end(), values.begin(), values.end());
}

void append_products(Doubles& output, Span<const double> first, Span<const double> second) {
  for (const double first_value : first) {
    for (const double second_value : second) output.push_back(first_value * second_value);
  }
}

}  // namespace

EffectDesign::EffectDesign(const EffectData& data, const std::vector<int>& rows,
                           const Doubles& weights, double effective_sample_size) {
  std::vector<Doubles> selection_targets;
  for (const Treatment& treatment : data.treatments) {
    const TreatmentBasis& basis = bases_.emplace_back(treatment, rows, weights);
    const Index offset = length(selection_targets);
    selection_targets.resize(offset + length(basis.compute_linear_terms(1)));
    for (const int i : rows) {
      const Doubles terms = basis.compute_linear_terms(treatment.values[i]);
      for (Index k = 0; k < length(terms); ++k) selection_targets[offset + k].push_back(terms[k]);
    }
  }
  propensity_count_ = length(selection_targets);
  outcome_standardiser_ =
      fit_standardiser(rows, weights, [&](int i) { return data.covariates.outcome_prediction[i]; });
  Doubles& response = selection_targets.emplace_back();
  for (const int i : rows) response.push_back(outcome_standardiser_.standardise_value(data.y[i]));
  confounders_ = ConfounderBasis(data.covariates, rows, weights, std::move(selection_targets),
                                 effective_sample_size);
  modifier_count_ =
      std::min(confounders_.get_linear_term_count(), kMaxModifierProducts / propensity_count_);
}

bool EffectDesign::is_estimable(TreatmentValues values) const {
  for (Index t = 0; t < length(bases_); ++t) {
    if (!bases_[t].is_estimable(values[t])) return false;
  }
  return true;
}

// A propensity score is scaled by its treatment's standard deviation rather than its own, so that
// one that is only noise stays small.
Doubles EffectDesign::compute_controls(const Covariates& covariates, Index row) const {
  Doubles controls;
  for (Index t = 0; t < length(bases_); ++t) {
    const MatrixView& propensities = covariates.treatment_predictions[t];
    if (bases_[t].is_numeric()) {
      controls.push_back(bases_[t].standardise_value(propensities(row, 0)));
      continue;
    }
    for (Index k = propensities.cols == 2 ? 1 : 0; k < propensities.cols; ++k) {
      const double frequency = bases_[t].get_level_frequency(k);
      const double variance = std::max(frequency * (1 - frequency), kMinIndicatorVariance);
      controls.push_back((propensities(row, k) - frequency) / std::sqrt(variance));
    }
  }
  controls.push_back(outcome_standardiser_.standardise_value(covariates.outcome_prediction[row]));
  for (Index j = 0; j <= propensity_count_; ++j) {
    controls[j] = clip_standard_score(controls[j]);
    controls.push_back(square(controls[j]) / 2);
  }
  confounders_.append_terms(covariates.x, row, controls);
  return controls;
}

void EffectDesign::append_row(TreatmentValues values, const Doubles& controls, Doubles& output,
                              std::vector<PriorBlock>* blocks) const {
  Index block_begin = length(output);
  // Assigns a prior to the columns appended since the previous call.
  const auto end_block = [&](PriorBlock::Kind kind, double scale) {
    if (blocks != nullptr) blocks->push_back({length(output) - block_begin, kind, scale});
    block_begin = length(output);
  };

  // Main effects of the treatments.
  Doubles linear_terms;                     // Of all treatments: one per propensity score.
  std::array<Doubles, 2> parametric_terms;  // Of each treatment: its linear and step terms.
  output.push_back(1);
  for (Index t = 0; t < length(bases_); ++t) {
    parametric_terms[t] = bases_[t].compute_linear_terms(values[t]);
    append_values(linear_terms, parametric_terms[t]);
    const Doubles step_terms = bases_[t].compute_step_terms(values[t]);
    append_values(parametric_terms[t], step_terms);
    append_values(output, parametric_terms[t]);
  }
  end_block(PriorBlock::kUnpenalised, 0);
  for (Index t = 0; t < length(bases_); ++t) {
    const Doubles spline_terms = bases_[t].compute_spline_terms(values[t], kMainEffectSines);
    append_values(output, spline_terms);
    end_block(PriorBlock::kUndersmoothed, kTreatmentPriorScale);
  }

  // The interaction of two treatments, as a tensor product.
  if (length(bases_) == 2) {
    append_products(output, parametric_terms[0], parametric_terms[1]);
    end_block(PriorBlock::kEstimated, kTreatmentPriorScale);
    const Doubles first_spline = bases_[0].compute_spline_terms(values[0], kInteractionSines);
    const Doubles second_spline = bases_[1].compute_spline_terms(values[1], kInteractionSines);
    append_products(output, first_spline, parametric_terms[1]);
    append_products(output, second_spline, parametric_terms[0]);
    append_products(output, first_spline, second_spline);
    end_block(PriorBlock::kEstimated, kTreatmentPriorScale);
  }

  // Main effects of the controls.
  const Index prognostic_index = propensity_count_;
  const Index score_count = propensity_count_ + 1;
  const Span<const double> confounder_terms = Span<const double>(controls).subspan(2 * score_count);
  append_values(output, confounder_terms);
  end_block(PriorBlock::kFixed, kConfounderPriorScale);
  for (Index j = 0; j < 2 * score_count; ++j) {
    const bool is_prognostic = j % score_count == prognostic_index;
    output.push_back(controls[j] * (is_prognostic ? kPrognosticScoreMultiplier : 1));
  }
  end_block(PriorBlock::kFixed, kBalancingScorePriorScale);

  // Effect heterogeneity. An effect that varies with the propensity score biases the average, so
  // those products have a fixed prior scale. The scales of the other products are estimated.
  for (Index j = 0; j < propensity_count_; ++j) output.push_back(linear_terms[j] * controls[j]);
  end_block(PriorBlock::kFixed, kPropensityInteractionPriorScale);
  for (Index j = 0; j < propensity_count_; ++j) {
    output.push_back(linear_terms[j] * controls[score_count + j]);
    output.push_back(linear_terms[j] * controls[prognostic_index]);
    output.push_back(linear_terms[j] * controls[score_count + prognostic_index]);
  }
  end_block(PriorBlock::kEstimated, kModifierPriorScale);
  append_products(output, linear_terms, confounder_terms.head(modifier_count_));
  end_block(PriorBlock::kEstimated, kModifierPriorScale);
}

Doubles EffectDesign::compute_control_slopes(TreatmentValues values,
                                             const Doubles& coefficients) const {
  Doubles controls(2 * (propensity_count_ + 1) + confounders_.size());
  Doubles design_row;
  const auto compute_fitted_value = [&] {
    design_row.clear();
    append_row(values, controls, design_row);
    return dot_vectors(design_row, coefficients);
  };
  const double intercept = compute_fitted_value();
  Doubles slopes;
  for (double& control : controls) {
    control = 1;
    slopes.push_back(compute_fitted_value() - intercept);
    control = 0;
  }
  return slopes;
}

}  // namespace metatrees
