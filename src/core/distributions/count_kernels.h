// The SIMD kernels of CountPmf. They have no include guard, because common/compile_kernels.h
// compiles them once per instruction set.

// log Gamma(x) minus Stirling's approximation, for x > 0.
METATREES_INLINE DoubleVector compute_stirling_errors(DoubleVector x) {
  // From here on, the first omitted term of the series is below 1e-15.
  constexpr int kMinSeriesArgument = 10;
  DoubleVector shift_term{};
  if (any_lane(x < kMinSeriesArgument)) {
    // The recurrence Gamma(x + 1) = x Gamma(x) shifts the small lanes.
    const auto is_small = x < kMinSeriesArgument;
    const DoubleVector small = is_small ? x : broadcast(1.0);
    const DoubleVector shifted = small + kMinSeriesArgument;
    DoubleVector product = broadcast(1.0);
    for (int k = 1; k < kMinSeriesArgument; ++k) product *= small + static_cast<double>(k);
    const DoubleVector difference = (shifted - 0.5) * log(shifted) - (small + 0.5) * log(small) -
                                    log(product) - kMinSeriesArgument;
    shift_term = is_small ? difference : shift_term;
    x = is_small ? shifted : x;
  }
  const DoubleVector r = 1 / x;
  const DoubleVector s = r * r;
  const DoubleVector high_terms = 1.0 / 1680 - s * (1.0 / 1188 - s * (691.0 / 360360));
  return shift_term + r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * high_terms)));
}

// G(a, y) of CountArrays.
METATREES_INLINE DoubleVector compute_gamma_terms(DoubleVector a, double y) {
  const DoubleVector sum = a + y;
  return (sum - 0.5) * log1p(y / a, a / sum) + compute_stirling_errors(sum);
}

// For the components from `first`: slope y + G(alpha, y) + G(beta, trial_count - y).
inline DoubleVector compute_count_terms(const CountArrays& arrays, Index first, double y) {
  DoubleVector terms =
      load(&arrays.slope[first]) * y + compute_gamma_terms(load(&arrays.alpha[first]), y);
  if (arrays.trial_count < kInfinity) {
    terms += compute_gamma_terms(load(&arrays.beta[first]), arrays.trial_count - y);
  }
  return terms;
}

METATREES_INLINE DoubleVector compute_count_masses(const CountArrays& arrays, Index first, double y,
                                                   double common_term) {
  return exp(load(&arrays.offset[first]) + compute_count_terms(arrays, first, y) + common_term);
}

// Converts arrays.offset from each component's weighted log mass at 0.
inline void set_count_offsets(CountArrays& arrays) {
  for (Index c = 0; c < length(arrays.offset); c += kDoubleLanes) {
    store(&arrays.offset[c], load(&arrays.offset[c]) - compute_count_terms(arrays, c, 0));
  }
}

inline double sum_count_masses(const CountArrays& arrays, double y, double common_term) {
  DoubleVector sums{};
  for (Index c = 0; c < length(arrays.offset); c += kDoubleLanes) {
    sums += compute_count_masses(arrays, c, y, common_term);
  }
  return reduce_sum(sums);
}

// Writes to `masses` the pmf of a negative binomial mixture at kRecurrenceLength integers from
// `first`, where `common_term` applies. pmf(y + 1) / pmf(y) = p (size + y) / (y + 1).
inline void run_count_recurrence(const CountArrays& arrays, double first, double common_term,
                                 double* masses) {
  DoubleVector sums[kRecurrenceLength] = {};
  double counts[kRecurrenceLength];
  double reciprocals[kRecurrenceLength];
  for (int i = 0; i < kRecurrenceLength; ++i) {
    counts[i] = first + i;
    reciprocals[i] = 1 / (counts[i] + 1);
  }
  for (Index c = 0; c < length(arrays.offset); c += kDoubleLanes) {
    const DoubleVector size = load(&arrays.alpha[c]);
    const DoubleVector p = exp(load(&arrays.slope[c]) + 1) / size;
    DoubleVector mass = compute_count_masses(arrays, c, first, common_term);
    for (int i = 0; i < kRecurrenceLength; ++i) {
      sums[i] += mass;
      mass *= (size + counts[i]) * p * reciprocals[i];
    }
  }
  for (int i = 0; i < kRecurrenceLength; ++i) masses[i] = reduce_sum(sums[i]);
}
