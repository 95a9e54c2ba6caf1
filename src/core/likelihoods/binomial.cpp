#include "likelihoods/binomial.h"

#include "common/special.h"
#include "conjugate/binomial.h"

namespace metatrees {

std::unique_ptr<Likelihood> BinomialLikelihood::clone() const {
  return std::make_unique<BinomialLikelihood>(*this);
}

void BinomialLikelihood::configure(Archive& settings) {
  // Until refine(), a row has the weight of at most 50 trials. Chosen empirically.
  constexpr double kInitialCorrelation = 0.02;
  CategoricalLikelihood::configure(settings);
  settings.field("estimates_correlation", estimates_correlation_);
  correlation_ = estimates_correlation_ ? kInitialCorrelation : 0;
}

void BinomialLikelihood::serialize(Archive& archive) {
  CategoricalLikelihood::serialize(archive);
  archive.field("correlation", correlation_);
}

// Whether a row has any success, and whether it has any failure.
std::vector<int> BinomialLikelihood::get_strata(const Response& observed) const {
  std::vector<int> strata;
  for (Index row = 0; row < observed.row_count; ++row) {
    const double fraction = observed.get_value(row);
    strata.push_back(static_cast<int>(fraction > 0) + static_cast<int>(fraction == 1));
  }
  return strata;
}

Response BinomialLikelihood::make_working_response(const Response& observed) const {
  Doubles weights;
  for (Index row = 0; row < observed.row_count; ++row) {
    const double trial_count = observed.get_value(row, 1);
    const double design_effect = 1 + (trial_count - 1) * correlation_;
    weights.push_back(observed.get_weight(row) * trial_count / design_effect);
  }
  Response working = observed;
  working.weights = std::move(weights);
  return working;
}

// A learner's own error inflates its estimate, so the smallest is used.
RefinedResponse BinomialLikelihood::refine(const Dataset& data, Span<const Floats> robust_scores,
                                           Span<const double> /*feature_importance*/) {
  constexpr double kMaxLogit = 25;       // Keeps a probability strictly between 0 and 1.
  constexpr Index kMaxRowCount = 16000;  // Bounds the cost.
  if (!estimates_correlation_) return {data.response, false};
  const Index stride = (data.row_count + kMaxRowCount - 1) / kMaxRowCount;
  correlation_ = 1;
  for (const Floats& scores : robust_scores) {
    Doubles probabilities(data.row_count, kNaN);
    for (Index row = 0; row < data.row_count; row += stride)
      probabilities[row] = logistic(std::clamp<double>(scores[row], -kMaxLogit, kMaxLogit));
    correlation_ = std::min(
        correlation_, fit_intraclass_correlation(data.observed.get_observations(), probabilities));
  }
  return {make_working_response(data.observed), true};
}

}  // namespace metatrees
