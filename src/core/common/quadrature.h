// Adaptive Gauss-Kronrod quadrature with the 7- and 15-point rules of QUADPACK (Piessens and
// others, 1983).
#ifndef METATREES_COMMON_QUADRATURE_H
#define METATREES_COMMON_QUADRATURE_H
#include <functional>

#include "common/numbers.h"

namespace metatrees {

struct QuadratureEstimate {
  double value;
  double error;
};

// The nodes on [-1, 1], in increasing order.
constexpr Index kKronrodNodeCount = 15;
double get_kronrod_node(Index index);

// The integral over an interval of length 2 * half_width, from the integrand's `values` at the
// nodes. The error is the difference between the two rules.
QuadratureEstimate apply_kronrod_rule(const double* values, double half_width);

// The integral of a non-negative function from the first to the last of the increasing
// `breakpoints`. Bisects subintervals until each has an error of at most `relative_tolerance` times
// the integral, or there are more than 500.
double integrate(const std::function<double(double)>& integrand, const Doubles& breakpoints,
                 double relative_tolerance);

}  // namespace metatrees
#endif
