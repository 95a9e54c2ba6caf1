#include "random_effects/working_rows.h"

#include "common/special.h"
#include "likelihoods/categorical.h"
#include "likelihoods/rate.h"

namespace metatrees {
namespace {

// These keep predictors finite, and curvatures positive.
constexpr double kMinWorkingMean = 1e-9;
constexpr double kMaxWorkingPredictor = 50;

void add_class_rows(const CategoricalLikelihood& likelihood, const Response& response, Index row,
                    const float* scores, std::vector<WorkingRows>& outputs) {
  Doubles probabilities(likelihood.get_class_count());
  for (Index k = 0; k < length(probabilities); ++k)
    probabilities[k] = likelihood.get_logit(scores, k);
  softmax(probabilities);
  Doubles fractions(probabilities.size());
  const ClassFractions classes = likelihood.get_class_fractions(response, row);
  for (const int k : {0, 1}) fractions[classes.class_indices[k]] += classes.fractions[k];
  for (Index output = 0; output < length(outputs); ++output) {
    const Index k = length(probabilities) - length(outputs) + output;
    const double probability = std::clamp(probabilities[k], kMinWorkingMean, 1 - kMinWorkingMean);
    outputs[output].rows.push_back(
        {fractions[k], std::log(probability / (1 - probability)), response.get_weight(row)});
  }
}

}  // namespace

WorkingDerivatives WorkingRows::differentiate(Index row, double effect) const {
  const double response = rows[row].response;
  if (link == Link::kIdentity) {
    const double residual = response - rows[row].predictor - effect;
    return {square(residual) / 2, residual, 1};
  }
  const double predictor = std::min(rows[row].predictor + effect, kMaxWorkingPredictor);
  const double odds = std::exp(predictor);
  if (link == Link::kLog)
    return {odds - response * predictor, response - odds, odds + kMinWorkingMean};
  const double probability = odds / (1 + odds);
  return {std::log(1 + odds) - response * predictor, response - probability,
          probability * (1 - probability) + kMinWorkingMean};
}

std::vector<WorkingRows> make_working_rows(const Likelihood& likelihood, const Response& response,
                                           const Floats& scores) {
  const Link link = likelihood.get_link();
  const Index output_count = likelihood.get_output_count();
  std::vector<WorkingRows> outputs(output_count, {link, {}});
  if (link == Link::kLog) {
    const auto& rate_likelihood = static_cast<const RateLikelihood&>(likelihood);
    const Response bulk = rate_likelihood.get_bulk(response);
    for (Index row = 0; row < response.row_count; ++row) {
      const auto [events, exposure] = rate_likelihood.get_events_and_exposure(bulk, row);
      const double expected = exposure * rate_likelihood.compute_rate(scores[row]);
      outputs[0].rows.push_back(
          {events, std::log(expected + kMinWorkingMean), response.get_weight(row)});
    }
    return outputs;
  }
  for (Index row = 0; row < response.row_count; ++row) {
    const float* row_scores = &scores[row * output_count];
    if (link == Link::kLogit) {
      add_class_rows(static_cast<const CategoricalLikelihood&>(likelihood), response, row,
                     row_scores, outputs);
      continue;
    }
    for (Index output = 0; output < output_count; ++output) {
      const ScoreScale scale = likelihood.get_score_scale(output);
      outputs[output].rows.push_back({(response.get_value(row, output) - scale.origin) / scale.unit,
                                      row_scores[output], response.get_weight(row)});
    }
  }
  return outputs;
}

// Exact for classes of equal probability.
double get_score_per_predictor(const Likelihood& likelihood) {
  const auto output_count = static_cast<double>(likelihood.get_output_count());
  return likelihood.get_link() == Link::kLogit && output_count > 1 ? 1 - 1 / output_count : 1;
}

}  // namespace metatrees
