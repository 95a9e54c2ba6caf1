// SIMD kernels for the cdf of the standard Student t distribution. student_kernels.h includes this
// file once per instruction set, so it has no include guard.
//
// z is the standardised value (y - location) / scale, and z_offset = z - mode_z. The density
// relative to that at the mode is f(z) = (1 + v)^(-(df + 1) / 2), where
// v = z_offset (z + mode_z) mode_precision. The antiderivative of z f(z) is -h(z) df / (df - 1),
// where h(z) = f(z) (1 + z^2 / df).

// From here on, the t distribution equals the normal distribution in double precision.
[[maybe_unused]] constexpr double kMaxDf = 1e17;

METATREES_INLINE DoubleVector clamp_lanes(DoubleVector x, double lower, double upper) {
  return lane_max(lane_min(x, broadcast(upper)), broadcast(lower));
}

METATREES_INLINE DoubleVector compute_z_offset(double y, DoubleVector mode,
                                               DoubleVector inverse_scale) {
  constexpr double kMaxOffset = 1e150;  // Keeps its square finite.
  return clamp_lanes((y - mode) * inverse_scale, -kMaxOffset, kMaxOffset);
}

// The standard t density at 0, Gamma(a + 1/2) / (Gamma(a) sqrt(2 pi a)) with a = df / 2, from the
// asymptotic series at a + 8 and the recurrence of the gamma function.
METATREES_INLINE DoubleVector compute_density_at_zero(DoubleVector df) {
  constexpr double kInverseSqrtTwoPi = 0.39894228040143267794;
  const DoubleVector a = df / 2;
  const DoubleVector r = 1 / (a + 8);
  const DoubleVector s = r * r;
  DoubleVector numerator = a;
  DoubleVector denominator = a + 0.5;
#pragma GCC unroll 7
  for (int i = 1; i < 8; ++i) {
    numerator *= a + static_cast<double>(i);
    denominator *= a + (i + 0.5);
  }
  const DoubleVector series =
      r * (-1.0 / 8 +
           s * (1.0 / 192 + s * (-1.0 / 640 +
                                 s * (17.0 / 14336 + s * (-31.0 / 18432 + s * (691.0 / 180224))))));
  return exp(series - 0.5 * log(a * r)) * numerator / denominator * kInverseSqrtTwoPi;
}

// The integral of f up to z is `base` (0, 1/2 or 1) times its total integral, plus `remainder`.
struct CumulativeMass {
  DoubleVector base;
  DoubleVector remainder;
  DoubleVector h;  // h(z)
};

// With u = z^2 / df and a = df / 2, the integral of f from 0 to z is the series
// f(z) z 2F1(a + 1/2, 1; 3/2; u / (1 + u)), and the integral beyond z is Gauss's continued fraction
// for h(z) / z 2F1(1/2, 1; a + 1; -1 / u). All terms of both are positive.
inline CumulativeMass compute_cumulative_mass(DoubleVector z_offset, DoubleVector mode_z,
                                              DoubleVector mode_precision, DoubleVector df) {
  // Where the series gives way to the fraction. Chosen empirically, with their numbers of terms.
  constexpr double kMaxSeriesSquaredZ = 9;
  constexpr double kMaxSeriesU = 0.43;
  constexpr int kSeriesTermCount = 38;
  constexpr int kFractionDepth = 16;

  const DoubleVector z = z_offset + mode_z;
  const DoubleVector a = df / 2;
  const DoubleVector inverse_df = 1 / df;
  const DoubleVector u = z * z * inverse_df;
  const DoubleVector v = z_offset * (z + mode_z) * mode_precision;
  const DoubleVector reciprocal = 1 / (1 + v);
  const DoubleVector h = (1 + mode_z * mode_z * inverse_df) * exp((0.5 - a) * log1p(v, reciprocal));
  const auto is_tail = (z * z > kMaxSeriesSquaredZ) | (u > kMaxSeriesU);

  DoubleVector central_mass{};
  if (any_lane(~is_tail)) {
    const DoubleVector inverse_one_plus_u = df * mode_precision * reciprocal;
    const DoubleVector x = is_tail ? DoubleVector{} : u * inverse_one_plus_u;
    const DoubleVector ax = a * x;
    DoubleVector term = broadcast(1.0);
    DoubleVector series = term;
#pragma GCC unroll 38
    for (int n = 0; n < kSeriesTermCount; ++n) {
      term *= (ax + (n + 0.5) * x) * (1 / (n + 1.5));
      series += term;
    }
    central_mass = h * inverse_one_plus_u * z * series;
  }

  DoubleVector tail_mass{};
  if (any_lane(is_tail)) {
    // The backward recurrence. Scaling level k by (a + k) / (a + kFractionDepth) avoids both
    // division and overflow.
    const DoubleVector unit = 1 / (a + static_cast<double>(kFractionDepth));
    const DoubleVector scaled_a = a * unit;
    const DoubleVector scaled_inverse_u = is_tail ? unit / u : DoubleVector{};
    DoubleVector numerator = broadcast(1.0);
    DoubleVector denominator = scaled_a + 2.0 * kFractionDepth * unit;
#pragma GCC unroll 16
    for (int n = kFractionDepth - 1; n >= 0; --n) {
      numerator = (scaled_a + (2.0 * n + 1) * unit) * denominator +
                  (n + 1.0) * (scaled_a + (n + 0.5) * unit) * scaled_inverse_u * numerator;
      denominator = (scaled_a + 2.0 * n * unit) * numerator +
                    (n + 0.5) * (scaled_a + (n + 0.0) * unit) * scaled_inverse_u * denominator;
    }
    tail_mass = -h * scaled_a * numerator / ((is_tail ? z : broadcast(1.0)) * denominator);
  }

  const DoubleVector tail_base = z < 0 ? DoubleVector{} : broadcast(1.0);
  return {is_tail ? tail_base : broadcast(0.5), is_tail ? tail_mass : central_mass, h};
}

// For an even df, f and its integral are algebraic functions of x = 1 / (1 + z^2 / df), which are
// many times faster than the general ones. The cdf is 1/2 + z / (2 sqrt(df + z^2)) times the sum
// of c_j x^j over j < df / 2, where c_j = (2j)! / (2^j j!)^2, so in a tail only its absolute error
// is small.
[[maybe_unused]] constexpr int kMaxClosedFormHalfDf = 15;
[[maybe_unused]] constexpr auto kClosedFormCoefficients = [] {
  std::array<double, kMaxClosedFormHalfDf + 1> coefficients{1};
  for (int j = 1; j <= kMaxClosedFormHalfDf; ++j)
    coefficients[j] = coefficients[j - 1] * (j - 0.5) / j;
  return coefficients;
}();

// Whether every lane has a small, even df and a location within the bounds.
METATREES_INLINE bool has_closed_form(DoubleVector df, DoubleVector location, double lower,
                                      double upper) {
  constexpr double kShift = 0x1.8p52;  // Adding it rounds to an integer.
  const DoubleVector a = df / 2;
  return !any_lane((a + kShift - kShift != a) | (a > double{kMaxClosedFormHalfDf}) |
                   (location < lower) | (location > upper));
}

// Whether every lane has the largest df with a closed form, as most kernels of a density do.
METATREES_INLINE bool has_max_closed_form_df(DoubleVector df) {
  return !any_lane(df != 2.0 * kMaxClosedFormHalfDf);
}

// x^(df / 2), for a `df` with a closed form.
METATREES_INLINE DoubleVector raise_to_half_df(DoubleVector x, DoubleVector df) {
  static_assert(kMaxClosedFormHalfDf == 1 + 2 + 4 + 8);
  const DoubleVector x2 = x * x;
  const DoubleVector x4 = x2 * x2;
  if (has_max_closed_form_df(df)) return (x * x2 * x4) * (x4 * x4);
  DoubleVector exponent = df / 2;
  const DoubleVector powers[] = {x, x2, x4, x4 * x4};
  DoubleVector product = broadcast(1.0);
#pragma GCC unroll 4
  for (int bit = 3; bit >= 0; --bit) {
    const auto value = static_cast<double>(1 << bit);
    product *= exponent >= value ? powers[bit] : broadcast(1.0);
    exponent -= exponent >= value ? broadcast(value) : DoubleVector{};
  }
  return product;
}

// The odd and the even terms are summed apart, which halves the latency.
template <bool kHasMaxDf>
METATREES_INLINE DoubleVector sum_closed_form_terms(DoubleVector x, DoubleVector df) {
  DoubleVector sums[2]{};
#pragma GCC unroll 15
  for (int j = kMaxClosedFormHalfDf - 1; j >= 0; --j) {
    DoubleVector coefficient = broadcast(kClosedFormCoefficients[j]);
    if constexpr (!kHasMaxDf) coefficient = df > 2.0 * j ? coefficient : DoubleVector{};
    sums[j % 2] = sums[j % 2] * (x * x) + coefficient;
  }
  return sums[0] + x * sums[1];
}

struct ClosedFormCdf {
  DoubleVector centred_cdf;  // The cdf minus 1/2.
  DoubleVector x;
};

METATREES_INLINE ClosedFormCdf compute_closed_form_cdf(DoubleVector z, DoubleVector df) {
  const DoubleVector inverse_norm = 1 / lane_sqrt(df + z * z);
  const DoubleVector x = df * inverse_norm * inverse_norm;
  const DoubleVector sum = has_max_closed_form_df(df) ? sum_closed_form_terms<true>(x, df)
                                                      : sum_closed_form_terms<false>(x, df);
  return {0.5 * z * inverse_norm * sum, x};
}

inline double compute_standard_cdf(double z, double df) {
  const DoubleVector z_offset = compute_z_offset(z, DoubleVector{}, broadcast(1.0));
  const CumulativeMass mass =
      compute_cumulative_mass(z_offset, DoubleVector{}, broadcast(1 / df), broadcast(df));
  return mass.base[0] + mass.remainder[0] * compute_density_at_zero(broadcast(df))[0];
}
