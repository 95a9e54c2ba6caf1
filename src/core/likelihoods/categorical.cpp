#include "likelihoods/categorical.h"

#include <numeric>

namespace metatrees {
namespace {

// All chosen empirically.
struct CategoricalOptions {
  double root_prior_rows = 2;     // The total concentration of the default root prior.
  double root_pseudocount = 1;    // Added to each class's count for that prior.
  double null_pseudocount = 0.1;  // Likewise for the null scores.
  float min_curvature = 1e-3F;    // Bounds a Newton step.
};
constexpr CategoricalOptions kCategorical;

}  // namespace

std::unique_ptr<Likelihood> CategoricalLikelihood::clone() const {
  return std::make_unique<CategoricalLikelihood>(*this);
}

void CategoricalLikelihood::configure(Archive& settings) {
  Index class_count = 0;
  settings.field("class_count", class_count);
  settings.field("has_user_prior", has_user_prior_);
  root_concentrations_.resize(class_count);
  if (has_user_prior_) settings.field("root_concentrations", root_concentrations_, class_count);
}

void CategoricalLikelihood::serialize(Archive& archive) {
  archive.field("root_concentrations", root_concentrations_);
}

std::vector<int> CategoricalLikelihood::get_strata(const Response& observed) const {
  return {observed.values.begin(), observed.values.begin() + observed.row_count};
}

Doubles CategoricalLikelihood::count_classes(const Response& response, double pseudocount) const {
  Doubles counts(get_class_count(), pseudocount);
  for (Index row = 0; row < response.row_count; ++row) {
    const ClassFractions classes = get_class_fractions(response, row);
    for (const int k : {0, 1})
      counts[classes.class_indices[k]] += response.get_weight(row) * classes.fractions[k];
  }
  return counts;
}

void CategoricalLikelihood::fit(const Dataset& data, Runtime& /*runtime*/) {
  if (has_user_prior_) return;
  root_concentrations_ =
      count_classes(make_working_response(data.observed), kCategorical.root_pseudocount);
  const double total =
      std::accumulate(root_concentrations_.begin(), root_concentrations_.end(), 0.0);
  for (double& concentration : root_concentrations_)
    concentration *= kCategorical.root_prior_rows / total;
}

Floats CategoricalLikelihood::compute_null_scores(const Response& response) const {
  const Doubles counts = count_classes(response, kCategorical.null_pseudocount);
  Floats logits;
  for (Index k = get_class_count() - get_output_count(); k < get_class_count(); ++k)
    logits.push_back(static_cast<float>(std::log(counts[k] / counts[0])));
  return logits;
}

// The cross-entropy.
double CategoricalLikelihood::compute_loss(const Response& response, Index row, const float* scores,
                                           float* negative_gradient, float* curvature) const {
  const bool is_binary = get_class_count() == 2;
  const Index output_count = is_binary ? 1 : get_class_count();
  const float max_logit =
      std::max(*std::max_element(scores, scores + output_count), is_binary ? 0 : scores[0]);
  float total = is_binary ? std::exp(-max_logit) : 0;
  for (Index k = 0; k < output_count; ++k) {
    negative_gradient[k] = std::exp(scores[k] - max_logit);
    total += negative_gradient[k];
  }
  for (Index k = 0; k < output_count; ++k) {
    const float probability = negative_gradient[k] / total;
    negative_gradient[k] = -probability;
    curvature[k] = std::max(probability * (1 - probability), kCategorical.min_curvature);
  }
  double loss = std::log(total) + max_logit;
  const ClassFractions classes = get_class_fractions(response, row);
  for (const int k : {0, 1}) {
    const Index output = classes.class_indices[k] - (is_binary ? 1 : 0);
    if (output < 0) continue;
    negative_gradient[output] += classes.fractions[k];
    loss -= classes.fractions[k] * scores[output];
  }
  return loss;
}

}  // namespace metatrees
