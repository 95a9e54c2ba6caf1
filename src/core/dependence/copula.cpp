#include "dependence/copula.h"

#include <numeric>

#include "common/dense.h"
#include "distributions/normal.h"

namespace metatrees {

double SharedError::compute_effect_variance() const {
  double variance = 0;
  for (const RowEffect& effect : effects) variance += square(effect.sd);
  return variance;
}

double SharedError::compute_variance() const {
  return dot(loadings, loadings) + compute_effect_variance();
}

LatentField::LatentField(Index factor_count, Index stride, uint64_t seed)
    : seed_(seed), stride_(stride), factor_draws_(factor_count * stride) {
  for (Index factor = 0; factor < factor_count; ++factor) {
    Random random(seed, factor);
    std::generate_n(get_factor(factor), stride, [&] { return random.normal(); });
  }
}

LatentField LatentField::draw_independently(Index factor_count, Index draw_count, uint64_t seed) {
  return {factor_count, round_up(draw_count, kDoublePadding), seed};
}

// The first factor usually dominates a total, so its draws are stratified. Gram-Schmidt
// orthonormalisation does the rest.
LatentField LatentField::draw_with_matched_moments(Index factor_count, uint64_t seed) {
  constexpr Index kPairCount = kMatchedDrawCount / 2;
  LatentField field(factor_count, kPairCount, seed);
  std::vector<int> strata = make_index_sequence(kPairCount);
  Random random(seed, factor_count);
  random.shuffle(strata, kPairCount);
  for (Index pair = 0; pair < kPairCount; ++pair) {
    const double score = compute_normal_quantile((strata[pair] + 0.5) / kMatchedDrawCount);
    field.get_factor(0)[pair] = random.fair_bernoulli() ? score : -score;
  }
  for (Index factor = 0; factor < factor_count; ++factor) {
    double* draws = field.get_factor(factor);
    for (Index earlier = 0; earlier < factor; ++earlier) {
      const double* basis = field.get_factor(earlier);
      add_scaled(draws, basis, -dot(draws, basis, kPairCount) / kPairCount, kPairCount);
    }
    const double sd = std::sqrt(dot(draws, draws, kPairCount) / kPairCount);
    for (Index pair = 0; pair < kPairCount; ++pair) draws[pair] /= sd;
  }
  return field;
}

void LatentField::draw_scores(const SharedError& error, double scale, Random& random,
                              Span<double> scores) const {
  Doubles factor_sums(stride_);
  for (Index factor = 0; factor < length(error.loadings); ++factor) {
    add_scaled(factor_sums.data(), &factor_draws_[factor * stride_], scale * error.loadings[factor],
               stride_);
  }
  const double noise_sd = std::sqrt(std::max(1 - square(scale) * error.compute_variance(), 0.0));
  double sign = 1;
  for (Index begin = 0; begin < scores.size; begin += stride_) {
    const Index count = std::min(stride_, scores.size - begin);
    for (Index k = 0; k < count; ++k)
      scores[begin + k] = sign * factor_sums[k] + noise_sd * random.normal();
    sign = -sign;
  }
  for (const RowEffect& effect : error.effects) effect.add_draws(seed_, scale, scores);
}

void draw_observation_scores(const LatentField& field, const SharedError& error,
                             double score_correlation, Random& random, Span<double> scores) {
  constexpr double kMinCorrelation = 0.05;  // That of an event of probability 1.6e-4.
  const double noise_variance = std::max(1 - error.compute_effect_variance(), 0.0) *
                                square(std::max(score_correlation, kMinCorrelation));
  const double scale = 1 / std::sqrt(error.compute_variance() + noise_variance);
  field.draw_scores(error, scale, random, scores);
}

void draw_mean_scores(const LatentField& field, const SharedError& error, double variance,
                      Random& random, Span<double> scores) {
  const double shared_variance = error.compute_variance();
  const bool has_residual = std::isfinite(variance) && variance > shared_variance;
  const double total_variance = has_residual ? variance : shared_variance;
  const double scale = total_variance > 0 ? 1 / std::sqrt(total_variance) : 0;
  field.draw_scores(error, scale, random, scores);
}

void draw_classes(const Doubles& probabilities, Span<const LatentField> fields,
                  const SharedError& error, Random& random, Span<double> classes) {
  const auto last_class = static_cast<double>(probabilities.size());
  std::fill(classes.begin(), classes.end(), last_class);
  Doubles scores(classes.size);
  for (Index k = 0; k + 1 < length(probabilities); ++k) {
    const double probability =
        probabilities[k] / std::accumulate(probabilities.begin() + k, probabilities.end(), 0.0);
    if (!(probability > 0)) continue;
    const double bounded = std::clamp(probability, kEpsilon, 1 - kEpsilon);
    const double threshold = compute_normal_quantile(bounded);
    const double correlation =
        compute_normal_density(threshold) / std::sqrt(bounded * (1 - bounded));
    draw_observation_scores(fields[k], error, correlation, random, scores);
    for (Index draw = 0; draw < classes.size; ++draw) {
      if (classes[draw] == last_class && scores[draw] < threshold)
        classes[draw] = static_cast<double>(k + 1);
    }
  }
}

// The scores replace the normal vector in the usual construction of a multivariate t draw.
void draw_outcome_vectors(const Mixture& mixture, Span<const LatentField> fields,
                          const SharedError& error, Random& random, Span<double> values) {
  const Index dimension = mixture.get_dimension();
  const Index draw_count = values.size / dimension;
  for (Index outcome = 0; outcome < dimension; ++outcome) {
    draw_observation_scores(fields[outcome], error, 1, random,
                            values.subspan(outcome * draw_count).head(draw_count));
  }
  Mixture factorised = mixture;
  for (Index c = 0; c < mixture.size(); ++c)
    factorise_cholesky(factorised[c] + 1 + dimension, dimension);
  Doubles scores(dimension);
  for (Index draw = 0; draw < draw_count; ++draw) {
    const double* component = factorised[random.categorical(mixture.weights)];
    const double divisor = random.scaled_chi(component[0]);
    for (Index outcome = 0; outcome < dimension; ++outcome) {
      double& value = values[outcome * draw_count + draw];
      scores[outcome] = value;
      const double* factor_row = component + 1 + dimension * (outcome + 1);
      value = component[1 + outcome] + dot(factor_row, scores.data(), outcome + 1) / divisor;
    }
  }
}

}  // namespace metatrees
