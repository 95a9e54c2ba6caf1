#include "calibration/hazard_model.h"

#include <numeric>

#include "distributions/survival.h"
#include "likelihoods/event_time.h"

namespace metatrees {
namespace {

// The definitions of the terms. All were chosen empirically, and saved fits depend on them.
struct HazardTermConstants {
  double early_stage_offset = 0.005;  // Keeps e(t) finite at time 0.
  double late_frailty_multiple = 2;
  double early_frailty_multiple = 20;
  double max_log_hazard_ratio = 30;
};
constexpr HazardTermConstants kHazardTerms;

// Of a Lomax or an inverse gamma component.
double compute_component_mean(const double* parameters) {
  return parameters[1] / (parameters[0] - 1);
}

}  // namespace

double HazardModel::compute_hazard_ratio(const HazardCovariates& covariates, Index knot,
                                         Doubles& terms) const {
  const double stage = stages[knot];
  const double earliness =
      -1 - std::log(stage / (kStageCount - 1) + kHazardTerms.early_stage_offset);
  const double cumulative_hazard =
      reference_cumulative_hazards[knot] * std::exp(covariates.risk_score);
  terms.resize(coefficients.size());
  terms[kRisk] = covariates.risk_score - mean_risk_score;
  terms[kEarlyRisk] = terms[kRisk] * earliness;
  terms[kLateFrailty] = std::log1p(kHazardTerms.late_frailty_multiple * cumulative_hazard);
  terms[kEarlyFrailty] = std::log1p(kHazardTerms.early_frailty_multiple * cumulative_hazard);
  const int left = find_left_stage(stage);
  for (Index term = kFirstTimeVarying; term < length(terms); ++term) {
    const float* effects =
        &covariates.time_varying_effects[(term - kFirstTimeVarying) * kStageCount + left];
    terms[term] = effects[0] + (stage - left) * (effects[1] - effects[0]);
  }
  const double log_ratio =
      std::inner_product(terms.begin(), terms.end(), coefficients.begin(), 0.0);
  return std::exp(
      std::clamp(log_ratio, -kHazardTerms.max_log_hazard_ratio, kHazardTerms.max_log_hazard_ratio));
}

void HazardModel::predict_time(const HazardCovariates& covariates, double exposure,
                               Mixture& out) const {
  // The model is fitted to out-of-fold rows, so its hazard already includes the scores' errors, and
  // the component's gamma frailty has no variance.
  constexpr double kDegenerateShape = 1e12;
  Doubles terms;
  for (Index knot = 0; knot < length(stages); ++knot) {
    const double hazard_ratio = compute_hazard_ratio(covariates, knot, terms);
    out.baseline_hazard.add_knot(baseline.knot_times[knot],
                                 baseline.knot_hazards[knot] * exposure * hazard_ratio);
  }
  extrapolate_hazard(out.baseline_hazard);
  out.add_component(ComponentFamily::kSurvival, {kDegenerateShape, kDegenerateShape}, 1);
  out.time_resolution = time_resolution;
}

// The mean time is approximated by a power of the hazard ratio, whose exponent is -elasticity.
void HazardModel::predict_mean(const HazardCovariates& covariates, double exposure,
                               const Mixture& exponential_means, Mixture& out) const {
  constexpr double kLogRatioStep = 0.1;  // Of the finite difference.
  Mixture time;
  predict_time(covariates, exposure, time);
  const double mean = time.baseline_hazard.compute_mean_time(1);
  const double shifted_mean = time.baseline_hazard.compute_mean_time(std::exp(kLogRatioStep));
  const double elasticity = std::log(mean / shifted_mean) / kLogRatioStep;
  const double exponential_mean = compute_exponential_mean(exponential_means);
  for (Index c = 0; c < exponential_means.size(); ++c) {
    const double relative_mean = compute_component_mean(exponential_means[c]) / exponential_mean;
    add_mean_time_component(exponential_means[c][0], mean * std::pow(relative_mean, elasticity),
                            elasticity, exponential_means.weights[c], out);
  }
}

void HazardModel::serialize(Archive& archive) {
  serialize_hazard(archive, baseline);
  archive.field("stages", stages, length(baseline.knot_times));
  archive.field("reference_cumulative_hazards", reference_cumulative_hazards, length(stages));
  archive.field("mean_risk_score", mean_risk_score);
  archive.field("coefficients", coefficients);
  archive.check(length(coefficients) >= kFirstTimeVarying, "coefficients", "has the wrong length");
  archive.field("time_resolution", time_resolution);
}

double compute_exponential_mean(const Mixture& mixture) {
  double mean = 0;
  for (Index c = 0; c < mixture.size(); ++c)
    mean += mixture.weights[c] * compute_component_mean(mixture[c]);
  return mean;
}

}  // namespace metatrees
