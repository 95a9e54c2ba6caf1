// Special functions of positive arguments. All are thread-safe, unlike std::lgamma, which writes
// the global variable signgam.
#ifndef METATREES_COMMON_SPECIAL_H
#define METATREES_COMMON_SPECIAL_H
#include "common/numbers.h"

namespace metatrees {

double log_gamma(double x);
// log Gamma(x + n) - log Gamma(x), without cancellation for large x.
double log_rising_factorial(double x, double n);
double log_beta(double a, double b);
double log_multivariate_gamma(double x, Index dimension);

// The regularised incomplete beta function. `complement` is 1 - x, which the caller can often
// compute more accurately than by subtraction.
double beta_cdf(double x, double complement, double a, double b);
// The regularised incomplete gamma function, or its complement if `upper_tail`.
double gamma_cdf(double x, double shape, bool upper_tail = false);

// A direct-mapped cache of log_rising_factorial(), for callers that repeat a few arguments.
class LogRisingFactorialCache {
 public:
  // Calls with different x should pass different values of `x_index`, to avoid collisions.
  double operator()(double x, double n, Index x_index) {
    if (entries_.empty()) entries_.resize(kEntryCount);
    const Index hash = static_cast<Index>(std::min(n, kMaxHashedCount)) + kIndexStride * x_index;
    Entry& entry = entries_[hash & (kEntryCount - 1)];
    if (entry.x != x || entry.n != n) entry = {x, n, log_rising_factorial(x, n)};
    return entry.value;
  }

 private:
  static constexpr Index kEntryCount = 1024;      // A power of 2.
  static constexpr Index kIndexStride = 331;      // Coprime to kEntryCount.
  static constexpr double kMaxHashedCount = 1e9;  // Keeps the conversion to Index in range.
  struct Entry {
    double x = 0;
    double n = 0;
    double value = 0;
  };
  std::vector<Entry> entries_;
};

// The log density of a multivariate t with the identity scale matrix, at a point whose squared
// distance from the location is `squared_distance`. An infinite df gives the normal density.
double log_student_density(double squared_distance, double df, Index dimension);

// log(exp(a) + exp(b))
inline double log_sum_exp(double a, double b) {
  const double max_term = std::max(a, b);
  if (max_term == -kInfinity) return max_term;
  return max_term + std::log1p(std::exp(std::min(a, b) - max_term));
}

// Replaces log weights by normalised weights, and returns the log of the normalising constant.
double softmax(Span<double> values);

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }
inline double logit(double probability) { return std::log(probability / (1 - probability)); }

}  // namespace metatrees
#endif
