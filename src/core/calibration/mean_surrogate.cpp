#include "calibration/mean_surrogate.h"

#include <array>

#include "common/dense.h"
#include "common/quantile.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct MeanSurrogateHyperparameters {
  std::array<double, 7> knot_probabilities{0, 0.03, 0.2, 0.5, 0.8, 0.97, 1};
  // The penalty on each coefficient, in the regressions of the densities' moments and of the
  // residuals.
  double ridge_row_count = 3;
  double residual_ridge_row_count = 400;
  double max_residual = 4;  // In units of a row's scale.
  // The surrogate's squared difference from the densities' means may be this fraction of their
  // variances. The relative change in the CRPS is then at most about half of it.
  double max_relative_difference = 0.015;
  // It may also be only this fraction of the variance between those means.
  double max_unexplained_fraction = 0.02;
  double min_bound_distance = 0.5;  // Of a mean, in units of its row's scale.
};
constexpr MeanSurrogateHyperparameters kMeanSurrogate;
constexpr auto kKnotCount = static_cast<Index>(kMeanSurrogate.knot_probabilities.size());

}  // namespace

void MeanSurrogate::fit(Span<const SurrogateObservation> observations,
                        Span<const RowMoments> moments, double effective_sample_fraction) {
  const Span<const SurrogateObservation> sample = observations.head(moments.size);
  fit_knots(sample);
  Doubles distances;
  Doubles log_variances;
  double total_weight = 0;
  double total_scale = 0;
  for (Index i = 0; i < sample.size; ++i) {
    const LocationScale& row = sample[i].query.location_scale;
    distances.push_back((moments[i].mean - row.location) / row.scale);
    log_variances.push_back(std::log(moments[i].variance / square(row.scale)));
    total_weight += sample[i].weight;
    total_scale += sample[i].weight * row.scale;
  }
  mean_scale_ = total_scale / total_weight;
  mean_coefficients_ = regress(sample, distances, kMeanSurrogate.ridge_row_count);
  log_variance_coefficients_ = regress(sample, log_variances, kMeanSurrogate.ridge_row_count);
  const Discrepancy discrepancy = measure_discrepancy(sample, moments);
  if (!(discrepancy.over_within_variance < kMeanSurrogate.max_relative_difference &&
        discrepancy.over_between_variance < kMeanSurrogate.max_unexplained_fraction)) {
    *this = {};
    return;
  }

  // Where the features explain little, as with rare claims, the correction is mostly noise.
  const Doubles distilled_coefficients = mean_coefficients_;
  fit_residuals(observations, effective_sample_fraction);
  const double unexplained_fraction = measure_discrepancy(sample, moments).over_between_variance;
  if (!(unexplained_fraction < kMeanSurrogate.max_unexplained_fraction))
    mean_coefficients_ = distilled_coefficients;
}

// The densities correct only part of a local bias of the stack. The residuals are clipped and then
// centred, so their regression does not change the total of the means.
void MeanSurrogate::fit_residuals(Span<const SurrogateObservation> observations,
                                  double effective_sample_fraction) {
  const double limit = kMeanSurrogate.max_residual;
  Doubles residuals;
  double residual_sum = 0;
  double total_scale = 0;
  for (const auto& [query, weight, response] : observations) {
    const double scale = query.location_scale.scale;
    residuals.push_back(std::clamp((response - evaluate(query).mean) / scale, -limit, limit));
    residual_sum += weight * scale * residuals.back();
    total_scale += weight * scale;
  }
  for (double& residual : residuals) residual -= residual_sum / total_scale;
  const Doubles corrections = regress(
      observations, residuals, kMeanSurrogate.residual_ridge_row_count / effective_sample_fraction);
  for (Index j = 0; j < length(corrections); ++j) mean_coefficients_[j] += corrections[j];
}

void MeanSurrogate::fit_knots(Span<const SurrogateObservation> observations) {
  Floats knots;
  for (Index input = 0; input < length(observations[0].query.inputs); ++input) {
    Floats values;
    for (const SurrogateObservation& row : observations) values.push_back(row.query.inputs[input]);
    for (const double probability : kMeanSurrogate.knot_probabilities)
      knots.push_back(select_quantile(values, probability));
  }
  knots_ = std::move(knots);
}

// Ridge regression. Each row's weight is multiplied by its scale, so that fitted distances keep the
// total of the means.
Doubles MeanSurrogate::regress(Span<const SurrogateObservation> observations,
                               const Doubles& targets, double ridge_row_count) const {
  const Index size = length(knots_) + 1;
  Doubles gram(size * size);
  Doubles moments(size);
  std::vector<std::pair<Index, double>> terms;  // The regressors that are not 0, by index.
  for (Index row_index = 0; row_index < observations.size; ++row_index) {
    const SurrogateObservation& row = observations[row_index];
    terms.clear();
    for (Index input = 0; input < length(row.query.inputs); ++input) {
      const auto [index, fraction] = locate_input(input, row.query.inputs[input]);
      terms.emplace_back(index, 1 - fraction);
      terms.emplace_back(index + 1, fraction);
    }
    terms.emplace_back(size - 1, 1);
    for (Index i = 0; i < length(terms); ++i) {
      const auto [index, value] = terms[i];
      const double factor = row.weight * row.query.location_scale.scale * value;
      for (Index j = 0; j <= i; ++j)
        gram[index * size + terms[j].first] += factor * terms[j].second;
      moments[index] += factor * targets[row_index];
    }
  }
  const double penalty = ridge_row_count * gram.back() / static_cast<double>(observations.size);
  for (Index j = 0; j + 1 < size; ++j) gram[j * (size + 1)] += penalty;
  factorise_cholesky(gram.data(), size);
  solve_lower(gram.data(), size, moments.data());
  for (Index j = size - 1; j >= 0; --j) {  // Back substitution.
    moments[j] /= gram[j * (size + 1)];
    for (Index k = 0; k < j; ++k) moments[k] -= gram[j * size + k] * moments[j];
  }
  return moments;
}

// Each square is divided by its row's standard deviation, as in the change of the CRPS.
MeanSurrogate::Discrepancy MeanSurrogate::measure_discrepancy(
    Span<const SurrogateObservation> observations, Span<const RowMoments> moments) const {
  double total_weight = 0;
  double mean_sum = 0;
  for (Index i = 0; i < moments.size; ++i) {
    total_weight += observations[i].weight;
    mean_sum += observations[i].weight * moments[i].mean;
  }
  double difference = 0;
  double within_variance = 0;
  double between_variance = 0;
  for (Index i = 0; i < moments.size; ++i) {
    const auto [mean, variance] = moments[i];
    const double weight = observations[i].weight / std::sqrt(variance);
    difference += weight * square(evaluate(observations[i].query).mean - mean);
    within_variance += weight * variance;
    between_variance += weight * square(mean - mean_sum / total_weight);
  }
  return {difference / within_variance, difference / between_variance};
}

MeanSurrogate::KnotPosition MeanSurrogate::locate_input(Index input, float value) const {
  const float* knots = knots_.data() + input * kKnotCount;
  Index cell = 0;
#pragma GCC unroll 5
  for (Index k = 1; k + 1 < kKnotCount; ++k) cell += static_cast<Index>(value >= knots[k]);
  const double width = knots[cell + 1] - knots[cell];
  const double fraction = width > 0 ? std::clamp((value - knots[cell]) / width, 0.0, 1.0) : 0;
  return {input * kKnotCount + cell, fraction};
}

RowMoments MeanSurrogate::evaluate(const SurrogateQuery& query) const {
  double distance = mean_coefficients_.back();
  double log_variance = log_variance_coefficients_.back();
  for (Index input = 0; input < length(query.inputs); ++input) {
    const KnotPosition position = locate_input(input, query.inputs[input]);
    distance += position.interpolate(mean_coefficients_);
    log_variance += position.interpolate(log_variance_coefficients_);
  }
  const LocationScale& row = query.location_scale;
  return {row.location + row.scale * distance, square(row.scale) * std::exp(log_variance)};
}

RowMoments MeanSurrogate::predict(const SurrogateQuery& query, const Support& support) const {
  if (query.location_scale.extrapolation != 0) return {};
  for (const Index input : {0, 1}) {
    const float* knots = knots_.data() + input * kKnotCount;
    if (query.inputs[input] < knots[0] || query.inputs[input] > knots[kKnotCount - 1]) return {};
  }
  const RowMoments moments = evaluate(query);
  const double lower = support.is_discrete() ? support.points.front() : support.lower;
  const double upper = support.is_discrete() ? support.points.back() : support.upper;
  const double margin = kMeanSurrogate.min_bound_distance * query.location_scale.scale;
  return moments.mean > lower + margin && moments.mean < upper - margin ? moments : RowMoments{};
}

void MeanSurrogate::shift_means(double shift) { mean_coefficients_.back() += shift / mean_scale_; }

void MeanSurrogate::serialize(Archive& archive) {
  archive.field("knots", knots_);
  const Index size = knots_.empty() ? 0 : length(knots_) + 1;
  archive.field("mean_coefficients", mean_coefficients_, size);
  archive.field("log_variance_coefficients", log_variance_coefficients_, size);
}

}  // namespace metatrees
