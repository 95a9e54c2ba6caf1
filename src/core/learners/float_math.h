// Elementary functions of single-precision vectors. Included by kernel headers, once per
// instruction set, so it has no include guard.

// 1 / sqrt(x) for x > 0, by Newton's method from a guess that halves the exponent (Lomont, 2003).
// The relative error is about 2e-3 after one iteration and 5e-6 after two.
template <int kIterationCount>
METATREES_INLINE FloatVector reciprocal_sqrt(FloatVector x) {
  constexpr int32_t kGuessBits = 0x5F375A86;
  auto y = (FloatVector)(kGuessBits - ((FloatBits)x >> 1));
#pragma GCC unroll 3
  for (int i = 0; i < kIterationCount; ++i) y *= 1.5F - 0.5F * x * y * y;
  return y;
}

// exp(-t) for t >= 0, by the method of exp() in simd.h. Returns 0 in place of results below about
// 1e-12, so that products do not become subnormal.
METATREES_INLINE FloatVector exp_negative(FloatVector t) {
  using UnsignedBits = uint32_t __attribute__((vector_size(kVectorBytes)));
  constexpr float kMaxArgument = 28;
  constexpr float kInverseLogTwo = 1.44269504F;
  constexpr float kLogTwoHigh = 0.693359375F;
  constexpr float kLogTwoExcess = 2.12194440e-4F;  // kLogTwoHigh - log 2.
  constexpr float kShift = 0x1.8p23F;
  const FloatVector x = -lane_min(t, broadcast(kMaxArgument));
  const FloatVector shifted = x * kInverseLogTwo + kShift;
  const FloatVector k = shifted - kShift;
  const FloatVector r = x - k * kLogTwoHigh + k * kLogTwoExcess;
  const FloatVector r2 = r * r;
  const FloatVector series =
      (1 + r) +
      r2 * ((0.5F + r * (1.0F / 6)) + r2 * (1.0F / 24 + r * (1.0F / 120) + r2 * (1.0F / 720)));
  return apply_mask(t < kMaxArgument,
                    (FloatVector)((UnsignedBits)series + ((UnsignedBits)shifted << 23)));
}
