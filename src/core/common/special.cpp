#include "common/special.h"

namespace metatrees {
namespace {

constexpr double kHalfLogTwoPi = 0.91893853320467274178;
// From here on, the first omitted term of Stirling's series is below 1e-15.
constexpr double kMinStirlingArgument = 10;
// Limits that only guarantee termination.
constexpr int kMaxFractionTermCount = 2000000;
constexpr int kMaxSeriesTermCount = 100000000;

// log Gamma(x) minus Stirling's approximation, for x >= kMinStirlingArgument.
double compute_stirling_error(double x) {
  const double r = 1 / x;
  const double s = r * r;
  return r * (1.0 / 12 -
              s * (1.0 / 360 -
                   s * (1.0 / 1260 - s * (1.0 / 1680 - s * (1.0 / 1188 - s * 691 / 360360)))));
}

struct FractionTerm {
  double numerator;
  double denominator;
};

// 1 / (b0 + a1 / (b1 + a2 / ...)) by the modified Lentz method. get_term(n) returns {a_n, b_n}.
template <class GetTerm>
double evaluate_continued_fraction(double b0, GetTerm get_term) {
  constexpr double kMinMagnitude = 1e-300;
  const auto avoid_zero = [&](double x) { return std::abs(x) < kMinMagnitude ? kMinMagnitude : x; };
  double value = avoid_zero(b0);
  double numerator_ratio = value;
  double denominator_ratio = 0;
  for (int n = 1; n < kMaxFractionTermCount; ++n) {
    const FractionTerm term = get_term(n);
    denominator_ratio = 1 / avoid_zero(term.denominator + term.numerator * denominator_ratio);
    numerator_ratio = avoid_zero(term.denominator + term.numerator / numerator_ratio);
    const double factor = numerator_ratio * denominator_ratio;
    value *= factor;
    if (!(std::abs(factor - 1) > 2 * kEpsilon)) break;
  }
  return 1 / value;
}

// log(x), from whichever of x and complement = 1 - x is smaller and so more accurate.
double log_probability(double x, double complement) {
  return x < 0.5 ? std::log(x) : std::log1p(-complement);
}

}  // namespace

double log_gamma(double x) {
  // The recurrence Gamma(x + 1) = x Gamma(x) moves x into the range of Stirling's series.
  double product = 1;
  while (x < kMinStirlingArgument && x > 0) {
    product *= x;
    x += 1;
  }
  const double log_product = product == 1 ? 0 : std::log(product);
  return (x - 0.5) * std::log(x) - x + kHalfLogTwoPi + compute_stirling_error(x) - log_product;
}

double log_rising_factorial(double x, double n) {
  if (n == 0) return 0;
  if (x < kMinStirlingArgument) return log_gamma(x + n) - log_gamma(x);
  return (x - 0.5) * std::log1p(n / x) + n * (std::log(x + n) - 1) + compute_stirling_error(x + n) -
         compute_stirling_error(x);
}

double log_beta(double a, double b) {
  return log_gamma(std::min(a, b)) - log_rising_factorial(std::max(a, b), std::min(a, b));
}

double log_multivariate_gamma(double x, Index dimension) {
  double sum = static_cast<double>(dimension * (dimension - 1)) / 4 * kLogPi;
  for (int j = 0; j < dimension; ++j) sum += log_gamma(x - 0.5 * j);
  return sum;
}

double log_student_density(double squared_distance, double df, Index dimension) {
  const double half_dimension = 0.5 * static_cast<double>(dimension);
  if (df == kInfinity) return -2 * half_dimension * kHalfLogTwoPi - squared_distance / 2;
  return log_rising_factorial(df / 2, half_dimension) - half_dimension * (std::log(df) + kLogPi) -
         (df / 2 + half_dimension) * std::log1p(squared_distance / df);
}

// The continued fraction DLMF 8.17.22, for the tail in which it converges quickly.
double beta_cdf(double x, double complement, double a, double b) {
  if (x <= 0) return 0;
  if (complement <= 0) return 1;
  const bool is_reflected = x > (a + 1) / (a + b + 2);
  if (is_reflected) {
    std::swap(x, complement);
    std::swap(a, b);
  }
  const double fraction = evaluate_continued_fraction(1, [&](int n) {
    const double m = n >> 1;
    const double coefficient = n % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
    return FractionTerm{x * coefficient / ((a + n - 1) * (a + n)), 1};
  });
  const double log_prefactor =
      a * log_probability(x, complement) + b * log_probability(complement, x) - log_beta(a, b);
  const double tail_probability = std::exp(log_prefactor) * fraction / a;
  return is_reflected ? 1 - tail_probability : tail_probability;
}

// The power series DLMF 8.7.1 for x < shape + 1, and otherwise Legendre's continued fraction.
double gamma_cdf(double x, double shape, bool upper_tail) {
  if (x <= 0) return upper_tail ? 1 : 0;
  if (x == kInfinity) return upper_tail ? 0 : 1;
  const double prefactor = std::exp(shape * std::log(x) - x - log_gamma(shape));
  if (x < shape + 1) {
    double term = 1 / shape;
    double sum = term;
    for (int n = 1; term > sum * kEpsilon && n < kMaxSeriesTermCount; ++n) {
      term *= x / (shape + n);
      sum += term;
    }
    return upper_tail ? 1 - prefactor * sum : prefactor * sum;
  }
  const double fraction = evaluate_continued_fraction(x + 1 - shape, [&](int n) {
    return FractionTerm{n * (shape - n), x + 2.0 * n + 1 - shape};
  });
  return upper_tail ? prefactor * fraction : 1 - prefactor * fraction;
}

double softmax(Span<double> values) {
  const double max_value = *std::max_element(values.begin(), values.end());
  double sum = 0;
  for (double& value : values) {
    value = std::exp(value - max_value);
    sum += value;
  }
  for (double& value : values) value /= sum;
  return max_value + std::log(sum);
}

}  // namespace metatrees
