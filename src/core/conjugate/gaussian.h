// The conjugate family of Gaussian linear regression with k regressors and D outcomes.
// gaussian_update.h defines the prior and its notation.
//   model       df, M, Psi, and the packed rows of the lower Cholesky factor of Lambda
//   parameters  the k x D coefficients, Sigma, and its Cholesky factor
//   terms       the coefficients, the lower triangle of Sigma by columns, and 1 / Sigma if D = 1
#ifndef METATREES_CONJUGATE_GAUSSIAN_H
#define METATREES_CONJUGATE_GAUSSIAN_H
#include "conjugate/family.h"

namespace metatrees {

// `mean` is M (k x D, column-major), `precision` is Lambda, and `scale` is Psi.
std::unique_ptr<ConjugateFamily> make_gaussian_family(const Doubles& mean, const Doubles& precision,
                                                      double df, const Doubles& scale);

}  // namespace metatrees
#endif
