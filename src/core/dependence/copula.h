// A Gaussian copula with a factor structure. Each row has a standard normal score, which is
// correlated with other rows' through shared factors and effects, and is then mapped to a quantile.
#ifndef METATREES_DEPENDENCE_COPULA_H
#define METATREES_DEPENDENCE_COPULA_H
#include "common/random.h"
#include "dependence/shared_effects.h"
#include "distributions/mixture.h"

namespace metatrees {

// The terms of one row's error that other rows share.
struct SharedError {
  Doubles loadings;  // On independent standard normal factors.
  std::vector<RowEffect> effects;

  double compute_variance() const;
  double compute_effect_variance() const;
};

// One latent field: draws of the factors, and the seed of the effects.
class LatentField {
 public:
  static LatentField draw_independently(Index factor_count, Index draw_count, uint64_t seed);
  // For integration: antithetic draws whose sample covariance is exactly the identity (moment
  // matching). A request for more than kMatchedDrawCount draws reuses them.
  static LatentField draw_with_matched_moments(Index factor_count, uint64_t seed);
  static constexpr Index kMatchedDrawCount = 1024;

  // Writes draws of `scale` times `error`, plus the noise from `random` that makes their
  // variance 1.
  void draw_scores(const SharedError& error, double scale, Random& random,
                   Span<double> scores) const;

 private:
  LatentField(Index factor_count, Index stride, uint64_t seed);
  double* get_factor(Index factor) { return &factor_draws_[factor * stride_]; }

  uint64_t seed_;
  Index stride_;
  Doubles factor_draws_;  // Factor by factor. Further draws alternate in sign.
};

// Draws the scores of a new observation. `error` is in units of the standard deviation of its
// noise, which includes the effects. A shift in the score moves the mean of the observation by
// `score_correlation` standard deviations, so the shared terms are divided by that.
void draw_observation_scores(const LatentField& field, const SharedError& error,
                             double score_correlation, Random& random, Span<double> scores);

// Draws the scores of a mean whose variance is `variance`, in the units of `error`.
void draw_mean_scores(const LatentField& field, const SharedError& error, double variance,
                      Random& random, Span<double> scores);

// Draws one-based classes by stick-breaking, with a field for each class but the last.
void draw_classes(const Doubles& probabilities, Span<const LatentField> fields,
                  const SharedError& error, Random& random, Span<double> classes);

// Draws from a multivariate t `mixture`, with a field for each outcome. `values` holds all draws
// of the first outcome, then all of the second, and so on.
void draw_outcome_vectors(const Mixture& mixture, Span<const LatentField> fields,
                          const SharedError& error, Random& random, Span<double> values);

}  // namespace metatrees
#endif
