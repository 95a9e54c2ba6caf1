#include "conjugate/inverse_wishart.h"

#include "common/dense.h"
#include "common/linear_algebra.h"
#include "common/special.h"

namespace metatrees {

InverseWishart::InverseWishart(double df, const double* scale, Index dimension)
    : df_(df),
      dimension_(dimension),
      scale_cholesky_(scale, scale + dimension * dimension),
      bartlett_factor_(dimension * dimension),
      inverse_bartlett_factor_(dimension * dimension) {
  factorise_cholesky(scale_cholesky_.data(), dimension);
}

// The Bartlett decomposition: B'B is Wishart(df, I), so with Psi = C C' the Cholesky factor of
// Sigma is C B^-1.
void InverseWishart::draw(Random& random, double* sigma, double* sigma_cholesky) {
  for (Index i = 0; i < dimension_; ++i) {
    double* row = &bartlett_factor_[i * dimension_];
    for (Index j = 0; j < i; ++j) row[j] = random.normal();
    const double chi_df = df_ - static_cast<double>(dimension_ - 1 - i);
    row[i] = std::sqrt(2 * random.gamma(chi_df / 2));
  }
  invert_lower(bartlett_factor_.data(), dimension_, inverse_bartlett_factor_.data());
  std::fill_n(sigma_cholesky, dimension_ * dimension_, 0.0);
  for (Index i = 0; i < dimension_; ++i) {
    double* row = sigma_cholesky + i * dimension_;
    for (Index k = 0; k <= i; ++k) {
      for (Index j = 0; j <= k; ++j) {
        row[j] +=
            scale_cholesky_[i * dimension_ + k] * inverse_bartlett_factor_[k * dimension_ + j];
      }
    }
    for (Index j = 0; j <= i; ++j) {
      const double covariance = dot(row, sigma_cholesky + j * dimension_, j + 1);
      sigma[i * dimension_ + j] = covariance;
      sigma[j * dimension_ + i] = covariance;
    }
  }
}

double InverseWishart::log_density(const double* sigma) const {
  const Index entry_count = dimension_ * dimension_;
  Doubles sigma_cholesky(sigma, sigma + entry_count);
  if (!try_factorise_cholesky(sigma_cholesky.data(), dimension_)) return -kInfinity;
  double half_log_det_scale = 0;
  double half_log_det_sigma = 0;
  for (Index i = 0; i < dimension_; ++i) {
    half_log_det_scale += std::log(scale_cholesky_[i * dimension_ + i]);
    half_log_det_sigma += std::log(sigma_cholesky[i * dimension_ + i]);
  }
  // With Sigma = L L' and Psi = C C', tr(Psi Sigma^-1) is the squared Frobenius norm of L^-1 C.
  Doubles whitened = scale_cholesky_;
  solve_lower_triangular(sigma_cholesky.data(), dimension_, whitened.data(), dimension_);
  const double trace = dot(whitened.data(), whitened.data(), entry_count);
  const auto dimension = static_cast<double>(dimension_);
  return df_ * (half_log_det_scale - dimension * std::log(2.0) / 2) -
         log_multivariate_gamma(df_ / 2, dimension_) - (df_ + dimension + 1) * half_log_det_sigma -
         trace / 2;
}

}  // namespace metatrees
