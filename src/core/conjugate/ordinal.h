// A family for ordered classes. Its prior is a mixture of two components with about the same mean
// and variance: a proportional-odds model (McCullagh, 1980) with fixed cutpoints and a normal
// shift, and an unrestricted Dirichlet distribution. The shift is integrated out by Laplace's
// method. A model is the Dirichlet distribution that has the posterior mean.
#ifndef METATREES_CONJUGATE_ORDINAL_H
#define METATREES_CONJUGATE_ORDINAL_H
#include "conjugate/categorical.h"

namespace metatrees {

class OrdinalFamily : public CategoricalFamily {
 public:
  // Derivatives of log p(counts | shift) + log p(shift) with respect to the shift.
  struct ShiftDerivatives {
    double gradient;
    double negative_hessian;
  };

  explicit OrdinalFamily(Doubles prior_alpha);

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<OrdinalFamily>(*this);
  }
  double compute_log_evidence(const double* counts) override;
  void compute_posterior(const double* counts, double* model) override;

  // log p(counts | shift) + log p(shift) + log sqrt(2 pi / `precision`). At the mode, with the
  // negative Hessian as `precision`, this is the Laplace approximation of the log evidence.
  double compute_laplace_objective(const double* counts, double shift, double precision) const;
  ShiftDerivatives compute_shift_derivatives(const double* counts, double shift) const;

 private:
  // The Laplace approximation of the shift's posterior.
  struct ShiftPosterior {
    double mode = 0;
    double precision = 0;
    double log_evidence = 0;
  };

  ShiftPosterior fit_shift(const double* counts) const;

  double shift_variance_;
  Doubles cutpoint_odds_;         // exp(cutpoint[k])
  Doubles log_interval_factors_;  // log(1 - exp(cutpoint[k - 1] - cutpoint[k])); 0 for k = 0
};

}  // namespace metatrees
#endif
