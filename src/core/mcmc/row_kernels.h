// The SIMD kernel of RowSetIndex::find_rank_range() for small data sets. It has no include guard,
// because common/compile_kernels.h compiles it once per instruction set.

// Returns the minimum and maximum of `ranks` over the rows in the bitset `row_set`. `ranks` is
// padded to 64 * word_count entries.
inline RankRange scan_rank_range(const uint64_t* row_set, Index word_count, const int16_t* ranks) {
  using Int16Vector = int16_t __attribute__((vector_size(kVectorBytes)));
  constexpr Index kLaneCount = kVectorBytes / 2;
  Int16Vector lane_bits{};
  for (Index i = 0; i < kLaneCount; ++i) lane_bits[i] = static_cast<int16_t>(1U << i);
  Int16Vector minima = Int16Vector{} + INT16_MAX;
  Int16Vector maxima{};
  for (Index w = 0; w < word_count; ++w) {
#pragma GCC unroll 8
    for (Index offset = 0; offset < 64; offset += kLaneCount) {
      Int16Vector row_ranks;
      std::memcpy(&row_ranks, ranks + 64 * w + offset, sizeof row_ranks);
      const auto row_bits = static_cast<int16_t>(row_set[w] >> offset);
      const Int16Vector is_excluded = (lane_bits & row_bits) == 0;
      minima = lane_min(minima, row_ranks | (is_excluded & INT16_MAX));
      maxima = lane_max(maxima, row_ranks & ~is_excluded);
    }
  }
  int16_t lane_minima[kLaneCount];
  int16_t lane_maxima[kLaneCount];
  std::memcpy(lane_minima, &minima, sizeof minima);
  std::memcpy(lane_maxima, &maxima, sizeof maxima);
  int16_t min_rank = INT16_MAX;
  int16_t max_rank = 0;
  for (Index i = 0; i < kLaneCount; ++i) {
    min_rank = lane_min(min_rank, lane_minima[i]);
    max_rank = lane_max(max_rank, lane_maxima[i]);
  }
  return {min_rank, max_rank};
}
