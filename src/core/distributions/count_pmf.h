// The probability mass function (pmf) of a negative binomial or beta-binomial mixture, vectorised
// over its components and extended to non-integer counts.
#ifndef METATREES_DISTRIBUTIONS_COUNT_PMF_H
#define METATREES_DISTRIBUTIONS_COUNT_PMF_H
#include "distributions/mixture.h"

namespace metatrees {

// With G(a, y) = log Gamma(a + y) - (a + y - 1/2) log a + a + y - log(2 pi) / 2, which is free of
// cancellation for large a, the log of a component's weighted mass at y is
//   offset + slope y + G(alpha, y) + G(beta, trial_count - y) + a term common to all components.
// A negative binomial has its size as `alpha`, and no term in `beta`. The arrays are padded with
// components of weight 0.
struct CountArrays {
  Doubles offset;
  Doubles slope;
  Doubles alpha;
  Doubles beta;
  double trial_count = kInfinity;
};

class CountPmf {
 public:
  // `log_masses_at_zero` has the log pmf of each component at 0, without its weight.
  void set_mixture(const Mixture& mixture, const Doubles& log_masses_at_zero);
  double evaluate(double y) const;
  // Fills `masses` with the pmf of the consecutive integers from `first`, by the recurrence of a
  // negative binomial.
  void enumerate_negative_binomial(double first, Doubles& masses) const;

 private:
  double compute_common_term(double y) const;

  CountArrays arrays_;
};

}  // namespace metatrees
#endif
