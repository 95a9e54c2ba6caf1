#include "likelihoods/poisson.h"

#include "common/optimise.h"

namespace metatrees {
namespace {

// All but the last bound the cost.
struct PoissonOptions {
  Index max_dispersion_row_count = 3000;
  double initial_dispersion_root = 0.2;
  double initial_step = 0.4;
  int max_evaluations = 20;
  // The robust learners are fitted again only if overdispersion multiplies the variance of a mean
  // count by at least this. Otherwise their loss is nearly the Poisson one.
  double min_refit_inflation = 1.5;
};
constexpr PoissonOptions kPoisson;

}  // namespace

bool PoissonLikelihood::add_offsets(const Doubles& score_offsets, Response& observed) const {
  Doubles exposures;
  for (Index row = 0; row < observed.row_count; ++row)
    exposures.push_back(observed.get_exposure(row) * std::exp(score_offsets[row]));
  observed.exposures = std::move(exposures);
  return true;
}

// The NB2 dispersion that maximises the likelihood of a systematic sample of the rows.
double PoissonLikelihood::estimate_dispersion(const Response& response,
                                              const Floats& scores) const {
  const Index stride = (response.row_count - 1) / kPoisson.max_dispersion_row_count + 1;
  const auto compute_negative_log_likelihood = [&](const Doubles& root) {
    const Doubles roots{root[0], 0};
    const double shape = compute_gamma_shape(roots.data(), /*expected_events=*/1);
    double total = 0;
    for (Index row = 0; row < response.row_count; row += stride) {
      total -= response.get_weight(row) *
               compute_log_marginal(response, row, shape, compute_rate(scores[row]));
    }
    return total;
  };
  return square(minimise_nelder_mead(compute_negative_log_likelihood,
                                     {kPoisson.initial_dispersion_root}, kPoisson.initial_step,
                                     kPoisson.max_evaluations)[0]);
}

// A count is explained if any learner predicts it, so the tail is judged by the largest prediction.
// A learner's own error inflates its dispersion, so the smallest is used.
RefinedResponse PoissonLikelihood::refine(const Dataset& data, Span<const Floats> robust_scores,
                                          Span<const double> /*feature_importance*/) {
  Doubles expected_counts;
  for (Index row = 0; row < data.row_count; ++row) {
    double max_score = -kInfinity;
    for (const Floats& scores : robust_scores) max_score = std::max<double>(max_score, scores[row]);
    expected_counts.push_back(data.response.get_exposure(row) * compute_rate(max_score));
  }
  tail_ = fit_count_tail(data.response, expected_counts);

  const Response bulk = get_bulk(data.response);
  double dispersion = kInfinity;
  for (const Floats& scores : robust_scores)
    dispersion = std::min(dispersion, estimate_dispersion(bulk, scores));
  set_dispersion(dispersion);
  double total_count = 0;
  for (Index row = 0; row < data.row_count; ++row)
    total_count += bulk.get_weight(row) * bulk.get_value(row);
  const double inflation = compute_variance_inflation(total_count / bulk.compute_total_weight());
  return {bulk, tail_.has_value() || inflation >= kPoisson.min_refit_inflation};
}

StackingLoss PoissonLikelihood::make_stacking_loss(const Response& response, Index first_output,
                                                   Span<const int> rows,
                                                   const Doubles& scores) const {
  return RateLikelihood::make_stacking_loss(get_bulk(response), first_output, rows, scores);
}

}  // namespace metatrees
