// Reads the statistics of one side of a candidate split from the sums of split_search.h. Included
// by kernel headers, once per instruction set, so it has no include guard.

// `sums` points to a sum of the first candidate; that of the next is `candidate_stride` further.
METATREES_INLINE FloatVector load_side_sum(const float* sums, Index candidate_stride,
                                           Index candidate, bool is_left) {
  const FloatVector left_sum = load(sums + candidate * candidate_stride);
  return is_left ? left_sum : load(sums + kCandidateCount * candidate_stride) - left_sum;
}

// Weighted sums for the regression of the residual r on the column x.
struct LineSums {
  FloatVector count;  // The sum of the weights.
  FloatVector r;
  FloatVector rr;
  FloatVector xx;  // Centred. Zero if it is within rounding error of zero.
  FloatVector xr;  // Centred.

  // The reduction in the sum of squares from a slope whose prior precision is `ridge` times the
  // variance of x.
  METATREES_INLINE FloatVector compute_slope_gain(FloatVector ridge) const {
    return apply_mask(xx > 0, xr * xr * count / (xx * (count + ridge)));
  }
};

// `sums` points into the output of accumulate_line_sums(), at the first of the columns to load.
METATREES_INLINE LineSums load_line_sums(const float* sums, Index row_stride, Index candidate,
                                         bool is_left) {
  constexpr float kRelativeRoundingError = 1e-4F;
  FloatVector raw[kLineSumCount];
#pragma GCC unroll 6
  for (Index s = 0; s < kLineSumCount; ++s)
    raw[s] = load_side_sum(sums + s * row_stride, kLineSumCount * row_stride, candidate, is_left);
  const FloatVector mean = raw[1] / raw[0];
  const FloatVector xx = raw[2] - mean * raw[1];
  // The right side's sums are differences, so their rounding error is that of the node's totals.
  const FloatVector magnitude =
      is_left ? raw[2] : load(sums + (kCandidateCount * kLineSumCount + 2) * row_stride);
  LineSums side;
  side.count = raw[0];
  side.r = raw[3];
  side.rr = raw[5];
  side.xx = apply_mask(xx > kRelativeRoundingError * magnitude, xx);
  side.xr = raw[4] - mean * raw[3];
  return side;
}
