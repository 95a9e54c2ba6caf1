// SIMD vectors of kVectorBytes bytes and their elementary functions, written with the vector
// extensions of GCC and Clang. Only compile_kernels.h includes this file, once per instruction set,
// so it has no include guard. A cast between vector types reinterprets the bits.
#define METATREES_INLINE [[maybe_unused]] __attribute__((always_inline)) inline

using DoubleVector = double __attribute__((vector_size(kVectorBytes)));
using DoubleBits = uint64_t __attribute__((vector_size(kVectorBytes)));
using FloatVector = float __attribute__((vector_size(kVectorBytes)));
using FloatBits = int32_t __attribute__((vector_size(kVectorBytes)));
[[maybe_unused]] constexpr Index kDoubleLanes = kVectorBytes / 8;
[[maybe_unused]] constexpr Index kFloatLanes = kVectorBytes / 4;

// Loads and stores need no alignment.
METATREES_INLINE DoubleVector load(const double* source) {
  DoubleVector values;
  std::memcpy(&values, source, sizeof values);
  return values;
}
METATREES_INLINE FloatVector load(const float* source) {
  FloatVector values;
  std::memcpy(&values, source, sizeof values);
  return values;
}
METATREES_INLINE void store(double* destination, DoubleVector values) {
  std::memcpy(destination, &values, sizeof values);
}
METATREES_INLINE void store(float* destination, FloatVector values) {
  std::memcpy(destination, &values, sizeof values);
}

METATREES_INLINE DoubleVector broadcast(double x) { return x - DoubleVector{}; }
METATREES_INLINE FloatVector broadcast(float x) { return x - FloatVector{}; }

// Sets to zero the lanes in which the comparison result `mask` is false.
METATREES_INLINE FloatVector apply_mask(FloatBits mask, FloatVector values) {
  return (FloatVector)(mask & (FloatBits)values);
}

template <class Vector>
METATREES_INLINE Vector lane_max(Vector a, Vector b) {
  return a > b ? a : b;
}
template <class Vector>
METATREES_INLINE Vector lane_min(Vector a, Vector b) {
  return a < b ? a : b;
}

METATREES_INLINE double reduce_sum(DoubleVector values) {
  double sum = 0;
  for (Index i = 0; i < kDoubleLanes; ++i) sum += values[i];
  return sum;
}

METATREES_INLINE float reduce_sum(FloatVector values) {
  float sums[2] = {0, 0};
#pragma GCC unroll 8
  for (Index i = 0; i < kFloatLanes; ++i) sums[i % 2] += values[i];
  return sums[0] + sums[1];
}

// Compilers do not vectorise the loops of the next two functions, so AVX2 has intrinsics for them.

// Whether the result of a comparison is true in any lane.
template <class Mask>
METATREES_INLINE bool any_lane(Mask mask) {
#ifdef METATREES_AVX2
  if constexpr (sizeof mask == 32) return _mm256_testz_si256((__m256i)mask, (__m256i)mask) == 0;
#endif
  uint64_t combined = 0;
  for (Index i = 0; i < kDoubleLanes; ++i) combined |= ((DoubleBits)mask)[i];
  return combined != 0;
}

template <class Vector>
METATREES_INLINE Vector lane_sqrt(Vector x) {
#ifdef METATREES_AVX2
  if constexpr (sizeof x == 32 && std::is_same_v<Vector, FloatVector>) return _mm256_sqrt_ps(x);
  if constexpr (sizeof x == 32 && std::is_same_v<Vector, DoubleVector>) return _mm256_sqrt_pd(x);
#endif
#pragma GCC unroll 4
  for (size_t i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = std::sqrt(x[i]);
  return x;
}

// For finite x > 0. Writes x = 2^e m with m in [sqrt(1/2), sqrt(2)), and sums the series of
// log m = 2 atanh(s) in z = s^2, where s = (m - 1) / (m + 1).
METATREES_INLINE DoubleVector log(DoubleVector x) {
  constexpr uint64_t kOneMinusSqrtHalfBits = 0x00095F619980C433ULL;  // bits(1) - bits(sqrt(1/2))
  constexpr uint64_t kTwoPow52Bits = 0x4330000000000000ULL;
  constexpr double kLogTwo = 0.69314718055994530942;
  const DoubleBits biased_exponent = ((DoubleBits)x + kOneMinusSqrtHalfBits) >> 52;
  const DoubleVector m = (DoubleVector)((DoubleBits)x - ((biased_exponent - 1023) << 52));
  // AVX2 cannot convert 64-bit integers, so the exponent is written into the mantissa of 2^52.
  const DoubleVector e = (DoubleVector)(biased_exponent | kTwoPow52Bits) - (0x1p52 + 1023);
  const DoubleVector s = (m - 1) / (m + 1);
  const DoubleVector z = s * s;
  const DoubleVector z2 = z * z;
  const DoubleVector z4 = z2 * z2;
  const DoubleVector low_terms = (2 + z * (2.0 / 3)) + z2 * (2.0 / 5 + z * (2.0 / 7));
  const DoubleVector high_terms = (2.0 / 9 + z * (2.0 / 11)) + z2 * (2.0 / 13 + z * (2.0 / 15));
  return e * kLogTwo + s * (low_terms + z4 * (high_terms + z4 * (2.0 / 17 + z * (2.0 / 19))));
}

// The same method in single precision.
METATREES_INLINE FloatVector log(FloatVector x) {
  constexpr int32_t kSqrtHalfBits = 0x3F3504F3;
  constexpr float kShift = 0x1.8p23F;
  constexpr int32_t kShiftBits = 0x4B400000;
  constexpr float kLogTwo = 0.69314718F;
  const FloatBits exponent = ((FloatBits)x - kSqrtHalfBits) >> 23;
  const FloatVector m = (FloatVector)((FloatBits)x - exponent * (1 << 23));
  const FloatVector s = (m - 1) / (m + 1);
  const FloatVector z = s * s;
  // Adding a small integer to the bits of 1.5 * 2^23 adds it to the value, which converts it.
  const FloatVector e = (FloatVector)(exponent + kShiftBits) - kShift;
  return e * kLogTwo + s * (2 + z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7))));
}

// log(1 + u), given reciprocal = 1 / (1 + u). The second term corrects the rounding of 1 + u.
METATREES_INLINE DoubleVector log1p(DoubleVector u, DoubleVector reciprocal) {
  const DoubleVector sum = 1 + u;
  return log(sum) + (u - (sum - 1)) * reciprocal;
}

// For x < 700. Writes x = k log 2 + r with an integer k, and sums the Taylor series of exp(r).
// Returns 0 in place of results below about 1e-260, so that products do not become subnormal.
METATREES_INLINE DoubleVector exp(DoubleVector x) {
  constexpr double kMinArgument = -600;
  constexpr double kInverseLogTwo = 1.4426950408889634074;
  constexpr double kLogTwoHigh = 0.693147180369123816490;    // log 2, split so that k times the
  constexpr double kLogTwoLow = 1.90821492927058770002e-10;  // high part is exact.
  constexpr double kShift = 0x1.8p52;  // Adding it rounds to an integer in the low mantissa bits.
  const DoubleVector shifted = x * kInverseLogTwo + kShift;
  const DoubleVector k = shifted - kShift;
  const DoubleVector r = x - k * kLogTwoHigh - k * kLogTwoLow;
  const DoubleVector r2 = r * r;
  const DoubleVector r4 = r2 * r2;
  const DoubleVector low_terms = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
  const DoubleVector middle_terms =
      (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const DoubleVector high_terms =
      (1.0 / 40320 + r * (1.0 / 362880)) + r2 * (1.0 / 3628800 + r * (1.0 / 39916800));
  const DoubleVector series =
      low_terms + r4 * (middle_terms + r4 * (high_terms + r4 * (1.0 / 479001600)));
  return x > kMinArgument ? (DoubleVector)((DoubleBits)series + ((DoubleBits)shifted << 52))
                          : DoubleVector{};
}

// Stirling's series for log Gamma(x + 2), minus log(x (x + 1)). The error is about 1e-4.
METATREES_INLINE FloatVector log_gamma(FloatVector x) {
  constexpr float kHalfLogTwoPi = 0.9189385F;
  const FloatVector y = x + 2;
  return (y - 0.5F) * log(y) - y + kHalfLogTwoPi + (1.0F / 12) / y - log(x * (x + 1));
}
