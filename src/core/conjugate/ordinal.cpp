#include "conjugate/ordinal.h"

namespace metatrees {
namespace {

// The prior probability of the proportional-odds component. Chosen empirically.
constexpr double kProportionalOddsProbability = 0.9;
// The variance of the standard logistic distribution, pi^2 / 3.
constexpr double kLogisticVariance = 3.29;
// Averaging over a normal shift of variance v divides logits by about sqrt(1 + c^2 v), with
// c = 16 sqrt(3) / (15 pi) (Zeger, Liang and Albert, 1988). This is c^2.
constexpr double kLogitAttenuation = 0.346;

// Newton's method limits step i to kMaxInitialStep / (1 + kStepDecay i), which prevents
// oscillation.
constexpr int kMaxNewtonIterations = 50;
constexpr double kMaxInitialStep = 2;
constexpr double kStepDecay = 0.2;
constexpr double kStepTolerance = 1e-5;

// Keeps every posterior concentration positive.
constexpr double kMinDirichletProbability = 1e-12;

}  // namespace

// The cutpoints are scaled up to cancel the attenuation, so the prior mean matches the Dirichlet's.
OrdinalFamily::OrdinalFamily(Doubles prior_alpha) : CategoricalFamily(std::move(prior_alpha)) {
  const double concentration = sum_classes(alpha.data());
  shift_variance_ = kLogisticVariance / concentration;
  const double logit_scale = std::sqrt(1 + kLogitAttenuation * shift_variance_);
  double cumulative_alpha = 0;
  for (Index k = 0; k + 1 < get_class_count(); ++k) {
    cumulative_alpha += alpha[k];
    const double cumulative_odds = cumulative_alpha / (concentration - cumulative_alpha);
    cutpoint_odds_.push_back(std::pow(cumulative_odds, logit_scale));
    log_interval_factors_.push_back(k > 0 ? std::log1p(-cutpoint_odds_[k - 1] / cutpoint_odds_[k])
                                          : 0);
  }
}

// With F(k) = logistic(cutpoint[k] - shift), class k has probability F(k) - F(k - 1), which equals
// F(k) (1 - F(k - 1)) times its interval factor.
double OrdinalFamily::compute_laplace_objective(const double* counts, double shift,
                                                double precision) const {
  const double odds_factor = std::exp(-shift);
  double objective = -(square(shift) / shift_variance_ + std::log(precision * shift_variance_)) / 2;
  for (Index k = 0; k < length(cutpoint_odds_); ++k) {
    const double odds = cutpoint_odds_[k] * odds_factor;
    if (counts[k] != 0) objective += counts[k] * (log_interval_factors_[k] - std::log1p(1 / odds));
    if (counts[k + 1] != 0) objective -= counts[k + 1] * std::log1p(odds);
  }
  return objective;
}

OrdinalFamily::ShiftDerivatives OrdinalFamily::compute_shift_derivatives(const double* counts,
                                                                         double shift) const {
  const double odds_factor = std::exp(-shift);
  double gradient = -shift / shift_variance_;
  double negative_hessian = 1 / shift_variance_;
  for (Index k = 0; k < length(cutpoint_odds_); ++k) {
    const double upper_tail = 1 / (1 + cutpoint_odds_[k] * odds_factor);
    const double adjacent_count = counts[k] + counts[k + 1];
    gradient += counts[k + 1] - adjacent_count * upper_tail;
    negative_hessian += adjacent_count * upper_tail * (1 - upper_tail);
  }
  return {gradient, negative_hessian};
}

OrdinalFamily::ShiftPosterior OrdinalFamily::fit_shift(const double* counts) const {
  ShiftPosterior shift;
  for (int iteration = 0; iteration < kMaxNewtonIterations; ++iteration) {
    const ShiftDerivatives derivatives = compute_shift_derivatives(counts, shift.mode);
    const double step = derivatives.gradient / derivatives.negative_hessian;
    const double max_step = kMaxInitialStep / (1 + kStepDecay * iteration);
    shift.mode += std::clamp(step, -max_step, max_step);
    shift.precision = derivatives.negative_hessian;
    if (std::abs(step) < kStepTolerance) break;
  }
  shift.log_evidence = compute_laplace_objective(counts, shift.mode, shift.precision);
  return shift;
}

double OrdinalFamily::compute_log_evidence(const double* counts) {
  return log_sum_exp(
      std::log(kProportionalOddsProbability) + fit_shift(counts).log_evidence,
      std::log(1 - kProportionalOddsProbability) + CategoricalFamily::compute_log_evidence(counts));
}

// The class probabilities are averaged over the shift by three-point Gauss-Hermite quadrature.
void OrdinalFamily::compute_posterior(const double* counts, double* model) {
  const ShiftPosterior shift = fit_shift(counts);
  const double shift_probability = std::exp(std::log(kProportionalOddsProbability) +
                                            shift.log_evidence - compute_log_evidence(counts));
  CategoricalFamily::compute_posterior(counts, model);
  const double concentration = sum_classes(model);
  const double dirichlet_probability = std::max(1 - shift_probability, kMinDirichletProbability);
  for (Index k = 0; k < get_class_count(); ++k) model[k] *= dirichlet_probability;
  for (const double abscissa : {-1.0, 0.0, 1.0}) {
    const double quadrature_weight = abscissa == 0 ? 2.0 / 3 : 1.0 / 6;
    const double odds_factor = std::exp(-shift.mode - abscissa * std::sqrt(3 / shift.precision));
    double previous_upper_tail = 1;
    for (Index k = 0; k < get_class_count(); ++k) {
      const double upper_tail =
          k < length(cutpoint_odds_) ? 1 / (1 + cutpoint_odds_[k] * odds_factor) : 0;
      const double class_probability = previous_upper_tail - upper_tail;
      model[k] += concentration * shift_probability * quadrature_weight * class_probability;
      previous_upper_tail = upper_tail;
    }
  }
}

}  // namespace metatrees
