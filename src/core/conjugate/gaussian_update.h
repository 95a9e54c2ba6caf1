// The posterior and evidence of the multivariate linear regression Y = X B + noise, with k
// regressors and D outcomes, under a matrix-normal-inverse-Wishart prior:
//   Sigma ~ IW(df, Psi),  B | Sigma ~ MN(M, Lambda^-1, Sigma).
// With D = 1 this is normal-gamma regression (df = 2 shape, Psi = 2 rate); with only an intercept
// it is the normal-inverse-Wishart model. Lambda' and Psi' denote posterior values.
//
// The statistics are the count n, the mean u of (x, y), and the centred scatter matrix S. After y
// is replaced by y - M'x, the posterior follows from one LDL' factorisation of diag(Lambda, Psi) +
// S + n u u'. Adding n u u' would lose precision when u is large, so u is appended to the matrix as
// a border row instead.
#ifndef METATREES_CONJUGATE_GAUSSIAN_UPDATE_H
#define METATREES_CONJUGATE_GAUSSIAN_UPDATE_H
#include "common/numbers.h"

namespace metatrees {

class GaussianUpdate {
 public:
  // Sets the dimensions and df, and sets M, Lambda and Psi to zero. The caller then fills the lower
  // triangles of Lambda and Psi, optionally sets M, and calls finalise_prior().
  void reset(Index regressor_count, Index outcome_count, double df);
  double& prior_precision_at(Index i, Index j) { return prior_matrix_[i * row_width_ + j]; }
  double& prior_scale_at(Index i, Index j) {
    return prior_precision_at(regressor_count_ + i, regressor_count_ + j);
  }
  void set_prior_mean(const Doubles& mean);  // M: k x D, column-major.
  void finalise_prior();

  Index get_regressor_count() const { return regressor_count_; }
  Index get_outcome_count() const { return outcome_count_; }
  // k + D, padded. This is the length of a data row, of u, and of each row of S.
  Index get_row_width() const { return row_width_; }
  Index get_statistics_size() const { return 1 + (1 + get_column_count()) * row_width_; }

  // `values` is a row-major matrix of (x, y), and `weights` has an entry for each of its rows.
  void add_rows(const double* values, const double* weights, RowIndices rows, double* statistics);
  // Adds `other` to `statistics` if `sign` is 1, and subtracts it if `sign` is -1.
  void merge_statistics(double* statistics, const double* other, double sign);

  // The next four methods describe the posterior given the last `statistics` passed to this one.
  void factorise_posterior(const double* statistics);
  double compute_log_evidence() {
    return compute_log_evidence(count_, log_precision_ratio_, log_scale_ratio_);
  }
  double get_posterior_df() const { return prior_df_ + count_; }
  // Writes the posterior M (k x D, column-major) to `mean`, and Psi' to `scale`.
  void solve_posterior(double* mean, double* scale);
  // Writes the packed rows of the lower Cholesky factor of Lambda'.
  void compute_precision_cholesky(double* packed);

  // The log evidence from n, log(|Lambda'| / |Lambda|) and log(|Psi'| / |Psi|).
  double compute_log_evidence(double count, double log_precision_ratio, double log_scale_ratio);

 private:
  Index get_column_count() const { return regressor_count_ + outcome_count_; }
  double& factor_at(Index i, Index j) { return factor_[i * row_width_ + j]; }
  double* get_border_row() { return &factor_at(get_column_count(), 0); }
  void merge_sample_mean(double* statistics, double count, const double* mean);
  void subtract_prior_mean();
  double compute_log_gamma_terms(double count) const;

  Index regressor_count_ = 0;
  Index outcome_count_ = 0;
  Index row_width_ = 0;

  double prior_df_ = 0;
  double log_prior_scale_determinant_ = 0;
  Doubles prior_mean_;    // Empty if M = 0.
  Doubles prior_matrix_;  // diag(Lambda, Psi)
  Doubles prior_pivots_;  // Lower bounds on the posterior pivots.

  // The results of factorise_posterior().
  Doubles factor_;  // Entry (i, j) is L_ij d_j; the last row is the border, L^-1 u.
  double count_ = 0;
  double mean_leverage_factor_ = 0;  // 1 + n u' (Lambda + S)^-1 u, over the regressors.
  double log_precision_ratio_ = 0;
  double log_scale_ratio_ = 0;

  Doubles scratch_;
  Doubles block_scratch_;
  Doubles log_gamma_cache_;  // compute_log_gamma_terms() by integer count; NaN until computed.
};

// The log of a product of many factors. It takes a logarithm only when the partial product
// approaches overflow or underflow.
class LogProduct {
 public:
  void multiply_by(double factor) {
    // About the square roots of the limits of a double.
    constexpr double kMaxProduct = 1e150;
    constexpr double kMinProduct = 1e-150;
    partial_product_ *= factor;
    if (partial_product_ < kMaxProduct && partial_product_ > kMinProduct) return;
    log_sum_ += std::log(partial_product_);
    partial_product_ = 1;
  }
  double compute_log() const { return log_sum_ + std::log(partial_product_); }

 private:
  double partial_product_ = 1;
  double log_sum_ = 0;
};

}  // namespace metatrees
#endif
