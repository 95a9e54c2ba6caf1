// The inverse-Wishart distribution IW(df, Psi) of a covariance matrix Sigma.
#ifndef METATREES_CONJUGATE_INVERSE_WISHART_H
#define METATREES_CONJUGATE_INVERSE_WISHART_H
#include "common/random.h"

namespace metatrees {

class InverseWishart {
 public:
  // `scale` is Psi, a `dimension` x `dimension` matrix.
  InverseWishart(double df, const double* scale, Index dimension);

  // Writes an exactly symmetric draw to `sigma`, and its row-major lower Cholesky factor to
  // `sigma_cholesky`.
  void draw(Random& random, double* sigma, double* sigma_cholesky);
  // Returns minus infinity unless `sigma` is positive definite.
  double log_density(const double* sigma) const;

 private:
  double df_;
  Index dimension_;
  // Row-major lower triangular matrices.
  Doubles scale_cholesky_;
  Doubles bartlett_factor_;
  Doubles inverse_bartlett_factor_;
};

}  // namespace metatrees
#endif
