#include "likelihoods/ordinal.h"

#include <numeric>

#include "common/special.h"

namespace metatrees {
namespace {

// Both are chosen empirically.
struct OrdinalHyperparameters {
  double pseudocount = 0.25;  // Added to each class's count for the initial cutpoints.
  double smoothing = 1e-4;    // Added to each probability, which bounds its logarithm.
};
constexpr OrdinalHyperparameters kOrdinal;

}  // namespace

double compute_ordinal_probability(Span<const double> cutpoints, double predictor,
                                   Index class_index) {
  const double lower = class_index > 0 ? logistic(cutpoints[class_index - 1] - predictor) : 0;
  const double upper =
      class_index < cutpoints.size ? logistic(cutpoints[class_index] - predictor) : 1;
  return std::max(upper - lower, 0.0);
}

Doubles CumulativeLogitLoss::compute_initial_intercepts() const {
  Doubles counts(class_count_, kOrdinal.pseudocount);
  for (Index row = 0; row < response_.row_count; ++row)
    counts[static_cast<Index>(response_.get_value(row)) - 1] += response_.get_weight(row);
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  Doubles cutpoints;
  for (Index k = 0; k + 1 < class_count_; ++k)
    cutpoints.push_back(logit(counts[k] / counts.back()));
  return cutpoints;
}

// With a and b the cutpoints below and above the class, less the predictor, its probability is
// logistic(-a) logistic(b) (1 - exp(a - b)). The first and last classes have one factor only.
RowDerivatives CumulativeLogitLoss::differentiate(Index row, LinearPredictors predictors,
                                                  const double* cutpoints) const {
  constexpr int kMain = RowDerivatives::kMain;
  const int class_index = static_cast<int>(response_.get_value(row)) - 1;
  const double weight = response_.get_weight(row);
  RowDerivatives sum;
  sum.first_intercept = std::max(class_index - 1, 0);
  for (const int cutpoint : {class_index - 1, class_index}) {
    if (cutpoint < 0 || cutpoint == class_count_ - 1) continue;
    const double sign = cutpoint == class_index ? 1 : -1;
    const double probability = logistic(sign * (cutpoints[cutpoint] - predictors.main));
    const double derivative = -sign * weight * (1 - probability);
    const double curvature = weight * probability * (1 - probability);
    const int intercept = RowDerivatives::kFirstIntercept + sum.intercept_count;
    ++sum.intercept_count;
    sum.loss -= weight * std::log(probability);
    sum.gradient[intercept] = derivative;
    sum.gradient[kMain] -= derivative;
    sum.hessian[intercept][intercept] = curvature;
    sum.hessian[intercept][kMain] = -curvature;
    sum.hessian[kMain][kMain] += curvature;
  }
  if (sum.intercept_count < 2) return sum;

  constexpr int kLower = RowDerivatives::kFirstIntercept;
  constexpr int kUpper = kLower + 1;
  const double gap = cutpoints[class_index] - cutpoints[class_index - 1];
  const double gap_derivative = 1 / std::expm1(gap);  // Of log(1 - exp(-gap)).
  const double gap_curvature = weight * gap_derivative * (1 + gap_derivative);
  sum.loss -= weight * std::log(-std::expm1(-gap));
  sum.gradient[kLower] += weight * gap_derivative;
  sum.gradient[kUpper] -= weight * gap_derivative;
  sum.hessian[kLower][kLower] += gap_curvature;
  sum.hessian[kUpper][kUpper] += gap_curvature;
  sum.hessian[kUpper][kLower] = -gap_curvature;
  return sum;
}

std::unique_ptr<Likelihood> OrdinalLikelihood::clone() const {
  return std::make_unique<OrdinalLikelihood>(*this);
}

std::unique_ptr<RegressionLoss> OrdinalLikelihood::make_additive_loss(
    const Response& observed) const {
  return std::make_unique<CumulativeLogitLoss>(observed, get_class_count());
}

void OrdinalLikelihood::compute_additive_scores(double predictor, Span<const double> cutpoints,
                                                float* scores) const {
  for (Index k = 0; k < get_class_count(); ++k) {
    const double probability = compute_ordinal_probability(cutpoints, predictor, k);
    scores[k] = static_cast<float>(std::log(probability + kOrdinal.smoothing));
  }
}

}  // namespace metatrees
