#include "calibration/rate_calibrator.h"

#include <array>
#include <numeric>

#include "common/optimise.h"
#include "common/special.h"
#include "likelihoods/rate.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct RateCalibratorHyperparameters {
  double default_dispersion_root = 0.5;  // Without out-of-fold rows.
  double max_score_variance = 0.3;
  // The search for the dispersion.
  Index max_row_count = 3000;
  double initial_root = 0.2;
  double initial_step = 0.4;
  int max_evaluations = 50;
};
constexpr RateCalibratorHyperparameters kRateCalibrator;

// The trees' components are gammas, as (shape, mean).
double compute_mean_tree_rate(const Mixture& trees) {
  double mean = 0;
  for (Index c = 0; c < trees.size(); ++c) mean += trees.weights[c] * trees[c][1];
  return mean;
}

// The squared coefficient of variation of the trees' means.
double compute_tree_rate_variation(const Mixture& trees) {
  const double mean = compute_mean_tree_rate(trees);
  double variation = 0;
  for (Index c = 0; c < trees.size(); ++c)
    variation += trees.weights[c] * square(trees[c][1] / mean - 1);
  return variation;
}

// The components keep this fraction of the trees' disagreement: the trees' stacking weight.
double get_tree_spread(const CalibrationContext& context) {
  const Index trees = context.layout.find_learner(&LearnerCapabilities::predicts_components);
  return std::clamp(context.stacker.get_weights(0)[trees], 0.0, 1.0);
}

// Adds the variance of an extrapolated score to a gamma's squared coefficient of variation. The
// shape stays above the likelihood's minimum.
double add_trend_variance(const RateLikelihood& likelihood, double shape,
                          const BasePrediction& base) {
  const double excess_shape = shape - likelihood.get_min_gamma_shape();
  if (base.added_score_variances[0] == 0 || excess_shape <= 0) return shape;
  // The log of a gamma whose shape is 1 / v has a variance of about v + v^2 / 2.
  const double variation = std::sqrt(1 + 2.0 * base.added_score_variances[0]) - 1;
  return likelihood.get_min_gamma_shape() + 1 / (1 / excess_shape + variation);
}

// The tail's multiplier that accounts for all of its events, at the given exponent.
double compute_tail_multiplier(const StackingData& stacking, const CountTail& tail,
                               const Doubles& rates, double exponent) {
  double total_exposure = 0;
  double scaled_exposure = 0;
  for (Index i = 0; i < stacking.rows.size; ++i) {
    const double exposure = stacking.rows[i].weight * stacking.rows[i].base.exposure;
    total_exposure += exposure;
    scaled_exposure += exposure * std::pow(rates[i], exponent);
  }
  return tail.excess_rate * total_exposure / scaled_exposure;
}

}  // namespace

// The exponent is its posterior mean. Half of the prior is at 0, where the tail is unrelated to the
// features, and half is around 1, where it is proportional to the bulk. The likelihood is the
// quasi-Poisson one of the events that the bulk lacks, whose predicted total is fixed.
void RateTailModel::fit(const StackingData& stacking) {
  constexpr std::array kExponents{0.0, 0.75, 1.0, 1.25, 1.5};
  const auto& likelihood = static_cast<const RateLikelihood&>(stacking.likelihood);
  const CountTail* tail = likelihood.get_tail();
  if (tail == nullptr || stacking.rows.size == 0) return;
  probability = tail->row_count / stacking.data.response.compute_total_weight();
  squared_variation = 2 / tail->row_count;  // Of a Poisson number of exponential amounts.
  Doubles rates;
  Doubles excess_counts;
  double total_excess = 0;
  double squared_excess = 0;
  for (const OutOfFoldRow& row : stacking.rows) {
    const double excess = stacking.data.response.get_value(row.row) - tail->bulk.get_value(row.row);
    rates.push_back(likelihood.compute_rate(row.stacked.get_extrapolated_score(0)));
    excess_counts.push_back(row.weight * excess);
    total_excess += row.weight * excess;
    squared_excess += row.weight * square(excess);
  }
  const double dispersion = squared_excess > total_excess ? squared_excess / total_excess : 1;

  Doubles posterior;
  for (const double candidate : kExponents) {
    exponent = candidate;
    multiplier = compute_tail_multiplier(stacking, *tail, rates, exponent);
    double log_likelihood = 0;
    for (Index i = 0; i < stacking.rows.size; ++i)
      log_likelihood += excess_counts[i] * std::log(compute_excess_rate(rates[i])) / dispersion;
    const double prior = candidate == 0 ? 1 : 1 / static_cast<double>(kExponents.size() - 1);
    posterior.push_back(log_likelihood + std::log(prior));
  }
  softmax(posterior);
  exponent = std::inner_product(posterior.begin(), posterior.end(), kExponents.begin(), 0.0);
  multiplier = compute_tail_multiplier(stacking, *tail, rates, exponent);
}

void RateTailModel::serialize(Archive& archive) {
  archive.field("probability", probability);
  archive.field("multiplier", multiplier);
  archive.field("exponent", exponent);
  archive.field("squared_variation", squared_variation);
}

std::unique_ptr<Calibrator> RateCalibrator::clone() const {
  return std::make_unique<RateCalibrator>(*this);
}

void RateCalibrator::serialize(Archive& archive) {
  archive.field("score_variance", score_variance_);
  archive.field("dispersion_roots", dispersion_roots_, 2);
  archive.field("tail", tail_);
}

void RateCalibrator::fit(const StackingData& stacking, const CalibrationContext& context,
                         Runtime& runtime) {
  score_variance_.fit(stacking, context.stacker);
  tail_.fit(stacking);
  dispersion_roots_ = {kRateCalibrator.default_dispersion_root, 0};
  if (stacking.rows.size == 0) return;
  runtime.parallel_for(1, [&](Index, int) { fit_dispersion(stacking, context); });
}

// Each row's mixture is replaced by the one gamma with the same variance.
void RateCalibrator::fit_dispersion(const StackingData& stacking,
                                    const CalibrationContext& context) {
  const auto& likelihood = static_cast<const RateLikelihood&>(context.likelihood);
  const OutOfFoldView rows = stacking.get_first_rows(kRateCalibrator.max_row_count);
  const CountTail* tail = likelihood.get_tail();
  const Response response = likelihood.get_bulk(stacking.data.response);
  Doubles rates;
  Doubles between_variations;
  for (const OutOfFoldRow& row : rows) {
    rates.push_back(likelihood.compute_rate(row.stacked.get_extrapolated_score(0)));
    between_variations.push_back(square(get_tree_spread(context)) *
                                 compute_tree_rate_variation(row.base.components.mixture));
  }
  const auto compute_loss = [&](const Doubles& roots) {
    double loss = 0;
    for (Index i = 0; i < rows.size; ++i) {
      const BasePrediction& base = rows[i].base;
      const double within_shape = add_trend_variance(
          likelihood, likelihood.compute_gamma_shape(roots.data(), rates[i] * base.exposure), base);
      const double shape = 1 / ((1 + between_variations[i]) / within_shape + between_variations[i]);
      const double bulk_fraction = tail != nullptr ? 1 - tail->responsibilities[rows[i].row] : 1;
      loss -= rows[i].weight * bulk_fraction *
              likelihood.compute_log_marginal(response, rows[i].row, shape, rates[i]);
    }
    return loss;
  };
  dispersion_roots_ =
      minimise_nelder_mead(compute_loss, Doubles(2, kRateCalibrator.initial_root),
                           kRateCalibrator.initial_step, kRateCalibrator.max_evaluations);
}

void RateCalibrator::predict(Span<const RowPrediction> imputations,
                             const CalibrationContext& context, const CalibrationRequest& request,
                             Mixture& out) {
  const auto& likelihood = static_cast<const RateLikelihood&>(context.likelihood);
  const RowPrediction& prediction = imputations[0];
  const Mixture& trees = prediction.base.components.mixture;
  const double exposure = prediction.base.exposure;
  const double rate = likelihood.compute_rate(prediction.stacked.get_extrapolated_score(0));
  const double mean_tree_rate = compute_mean_tree_rate(trees);
  const double spread = get_tree_spread(context);
  const double observation_shape =
      likelihood.compute_gamma_shape(dispersion_roots_.data(), rate * exposure);
  const double score_variance = std::min(score_variance_.predict(prediction, context.layout, 0),
                                         kRateCalibrator.max_score_variance);
  const double excess_rate = tail_.compute_excess_rate(rate);
  const auto add_component = [&](double shape, double mean_rate, double weight) {
    likelihood.add_component(add_trend_variance(likelihood, shape, prediction.base), mean_rate,
                             exposure, request.target, weight, out);
  };
  for (Index c = 0; c < trees.size(); ++c) {
    const double bulk_rate = rate * (1 + spread * (trees[c][1] / mean_tree_rate - 1));
    if (!request.target.is_mean) {
      add_component(observation_shape, bulk_rate, trees.weights[c] * (1 - tail_.probability));
      continue;
    }
    const double tail_fraction = excess_rate / (bulk_rate + excess_rate);
    const double variation =
        square(1 - tail_fraction) * (spread / trees[c][0] + score_variance + 1e-9) +
        square(tail_fraction) * tail_.squared_variation;
    add_component(1 / variation, bulk_rate + excess_rate, trees.weights[c]);
  }
  if (!request.target.is_mean && tail_.probability > 0)
    add_component(/*shape=*/1, rate + excess_rate / tail_.probability, tail_.probability);
}

}  // namespace metatrees
