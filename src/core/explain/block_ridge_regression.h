// Weighted ridge regression with one penalty per block of coefficients. Penalties are fixed, or
// estimated by empirical Bayes from the marginal likelihood under a half-Cauchy hyperprior.
#ifndef METATREES_EXPLAIN_BLOCK_RIDGE_REGRESSION_H
#define METATREES_EXPLAIN_BLOCK_RIDGE_REGRESSION_H
#include "common/numbers.h"

namespace metatrees {

// `size` consecutive coefficients with the prior N(0, (scale * noise standard deviation)^2).
struct PriorBlock {
  enum Kind {
    kUnpenalised,  // `scale` is ignored.
    kFixed,
    // The scale is its posterior median. Unlike the mode that is never 0, so terms that the data
    // cannot exclude still widen the confidence intervals. `scale` is the initial value.
    kEstimated,
    // The scale has prior probability 1/3 of being 0, and is set to its posterior 5/6 quantile.
    // Undersmoothing makes the shrinkage bias negligible, so compute_bias_variance() omits it.
    kUndersmoothed
  };
  Index size = 0;
  Kind kind = kUnpenalised;
  double scale = 0;
};

// Below, A = X'WX + P is the posterior precision, where P is the diagonal prior precision, and c is
// a `contrast` of the coefficients b.
class BlockRidgeRegression {
 public:
  // `design` is the row-major matrix X. `weights` are frequency weights.
  BlockRidgeRegression(const Doubles& design, const Doubles& y, const Doubles& weights,
                       const std::vector<PriorBlock>& blocks);

  const Doubles& get_coefficients() const { return coefficients_; }
  double get_noise_variance() const { return penalised_sum_of_squares_ / likelihood_df_; }
  // The total weight minus the effective number of coefficients.
  double get_residual_df() const { return residual_df_; }
  // Returns A^-1 c.
  Doubles solve_precision(Doubles contrast) const;
  // Returns c' A^-1 c.
  double compute_leverage(Doubles contrast) const;
  // The prior variance of the shrinkage bias of c'b, where `solved_contrast` is A^-1 c.
  double compute_bias_variance(const Doubles& solved_contrast) const;

 private:
  // The normal equations of one block, with every other coefficient integrated out.
  struct MarginalBlock {
    Index size = 0;
    Doubles gram;  // The lower triangle of the Schur complement, row-major.
    Doubles cross_products;
    double sum_of_squares = 0;
  };

  void accumulate_normal_equations(const Doubles& design, const Doubles& y, const Doubles& weights);
  void initialise_priors(const std::vector<PriorBlock>& blocks);
  void estimate_prior_scales(const std::vector<PriorBlock>& blocks);
  MarginalBlock marginalise_other_blocks(Index offset, Index block_size) const;
  double compute_log_posterior(const MarginalBlock& block, double scale) const;
  double estimate_prior_scale(const MarginalBlock& block, bool undersmooth) const;
  void solve_coefficients();

  Index coefficient_count_ = 0;
  double total_weight_ = 0;
  Doubles gram_;               // X'WX.
  Doubles cross_products_;     // X'Wy.
  double sum_of_squares_ = 0;  // y'Wy.
  Doubles prior_precisions_;   // The diagonal of P.
  Doubles bias_indicators_;    // 0 for undersmoothed coefficients, and otherwise 1.
  Doubles cholesky_factor_;    // Of A; lower triangular, row-major.
  Doubles coefficients_;
  double penalised_sum_of_squares_ = 0;  // Of the residuals, plus b'Pb.
  double likelihood_df_ = 0;  // The total weight minus the number of unpenalised coefficients.
  double residual_df_ = 0;
};

}  // namespace metatrees
#endif
