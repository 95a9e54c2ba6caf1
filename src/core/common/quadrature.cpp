#include "common/quadrature.h"

#include <array>

namespace metatrees {
namespace {

constexpr Index kMaxSubintervalCount = 500;

// The rules are symmetric, so these list the centre and the positive nodes only.
constexpr Index kCentreIndex = kKronrodNodeCount / 2;
constexpr std::array<double, 8> kNodes = {0,
                                          0.207784955007898468,
                                          0.405845151377397167,
                                          0.586087235467691130,
                                          0.741531185599394440,
                                          0.864864423359769073,
                                          0.949107912342758525,
                                          0.991455371120812639};
constexpr std::array<double, 8> kKronrodWeights = {
    0.209482141084727828, 0.204432940075298892, 0.190350578064785410, 0.169004726639267903,
    0.140653259715525919, 0.104790010322250184, 0.063092092629978553, 0.022935322010529225};
constexpr std::array<double, 8> kGaussWeights = {0.417959183673469388, 0, 0.381830050505118945, 0,
                                                 0.279705391489276668, 0, 0.129484966168869693, 0};

struct Subinterval {
  double lower;
  double upper;
  QuadratureEstimate integral;
};

Subinterval integrate_subinterval(const std::function<double(double)>& integrand, double lower,
                                  double upper) {
  std::array<double, kKronrodNodeCount> values{};
  const double half_width = (upper - lower) / 2;
  for (Index i = 0; i < kKronrodNodeCount; ++i)
    values[i] = integrand(lower + half_width * (1 + get_kronrod_node(i)));
  return {lower, upper, apply_kronrod_rule(values.data(), half_width)};
}

}  // namespace

double get_kronrod_node(Index index) {
  return index < kCentreIndex ? -kNodes[kCentreIndex - index] : kNodes[index - kCentreIndex];
}

QuadratureEstimate apply_kronrod_rule(const double* values, double half_width) {
  double kronrod_sum = 0;
  double gauss_sum = 0;
  for (Index i = 0; i < kKronrodNodeCount; ++i) {
    kronrod_sum += kKronrodWeights[std::abs(i - kCentreIndex)] * values[i];
    gauss_sum += kGaussWeights[std::abs(i - kCentreIndex)] * values[i];
  }
  return {kronrod_sum * half_width, std::abs(kronrod_sum - gauss_sum) * half_width};
}

double integrate(const std::function<double(double)>& integrand, const Doubles& breakpoints,
                 double relative_tolerance) {
  std::vector<Subinterval> subintervals;
  for (Index i = 1; i < length(breakpoints); ++i)
    subintervals.push_back(integrate_subinterval(integrand, breakpoints[i - 1], breakpoints[i]));
  for (;;) {
    double total = 0;
    Subinterval* worst = subintervals.data();
    for (Subinterval& subinterval : subintervals) {
      total += subinterval.integral.value;
      if (subinterval.integral.error > worst->integral.error) worst = &subinterval;
    }
    if (!(worst->integral.error > relative_tolerance * total)) return total;
    if (length(subintervals) > kMaxSubintervalCount) return total;
    const double upper = worst->upper;
    const double middle = (worst->lower + upper) / 2;
    *worst = integrate_subinterval(integrand, worst->lower, middle);
    subintervals.push_back(integrate_subinterval(integrand, middle, upper));
  }
}

}  // namespace metatrees
