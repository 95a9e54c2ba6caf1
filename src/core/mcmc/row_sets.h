// Sets of training rows as bitsets, so that one instruction applies a split to 64 rows, and an
// index that finds the bitset of any split.
#ifndef METATREES_MCMC_ROW_SETS_H
#define METATREES_MCMC_ROW_SETS_H
#include "tree/split_prior.h"

namespace metatrees {

// Bit i % 64 of word i / 64 is set if the set contains row i.
using RowSet = std::vector<uint64_t>;

inline uint64_t get_row_bit(int row) { return uint64_t{1} << (row % 64); }
inline bool contains_row(const RowSet& set, int row) {
  return ((set[row / 64] >> (row % 64)) & 1U) != 0;
}
inline void toggle_row(RowSet& set, int row) { set[row / 64] ^= get_row_bit(row); }

// The population count. __builtin_popcountll is a slow library call unless the whole program is
// compiled for a CPU with the instruction.
inline Index count_bits(uint64_t word) {
  word -= (word >> 1) & 0x5555555555555555ULL;
  word = (word & 0x3333333333333333ULL) + ((word >> 2) & 0x3333333333333333ULL);
  word = (word + (word >> 4)) & 0x0F0F0F0F0F0F0F0FULL;
  return static_cast<Index>((word * 0x0101010101010101ULL) >> 56);
}

// Writes to `buffer` the rows of the set with words get_word(0), ..., get_word(word_count - 1).
template <class WordGetter>
RowIndices list_rows(Index word_count, WordGetter get_word, std::vector<int>& buffer) {
  int* out = buffer.data();
  for (int w = 0; w < word_count; ++w) {
    for (uint64_t bits = get_word(w); bits != 0; bits &= bits - 1) {
      *out = 64 * w + __builtin_ctzll(bits);
      ++out;
    }
  }
  return {buffer.data(), out - buffer.data()};
}
inline RowIndices list_rows(const RowSet& set, std::vector<int>& buffer) {
  const auto get_word = [&](int w) { return set[w]; };
  return list_rows(length(set), get_word, buffer);
}
// Lists the rows that are in `set` and not in `excluded`.
inline RowIndices list_set_difference(const RowSet& set, const RowSet& excluded,
                                      std::vector<int>& buffer) {
  const auto get_word = [&](int w) { return set[w] & ~excluded[w]; };
  return list_rows(length(set), get_word, buffer);
}

struct SplitRule {
  Split split;
  std::vector<uint32_t> level_mask;
  RowSet left_rows;  // All training rows that satisfy the rule, whether or not they reach its node.
};
inline void swap(SplitRule& a, SplitRule& b) noexcept {
  std::swap(a.split, b.split);
  a.level_mask.swap(b.level_mask);
  a.left_rows.swap(b.left_rows);
}

// For each usable feature, the rows in sorted order and the bitsets of regularly spaced prefixes of
// that order.
class RowSetIndex {
 public:
  RowSetIndex(const SplitPrior& prior, Runtime& runtime);

  const RowSet& get_all_rows() const { return all_rows_; }

  // Sets rule.left_rows from the rule's split and level mask.
  void compute_left_rows(SplitRule& rule) const;
  // Moves one level to the other side of `rule`.
  void flip_level(SplitRule& rule, int level) const;
  // Writes to `level_mask` the levels of a factor that occur in `rows`.
  void find_present_levels(int feature, const RowSet& rows,
                           std::vector<uint32_t>& level_mask) const;
  // `rows` must not be empty.
  RankRange find_rank_range(int feature, const RowSet& rows) const;

  // Whether all of `rows` are equal in every usable feature.
  bool are_duplicates(const RowSet& rows) const;
  // The size of the largest set of such rows.
  Index get_max_duplicate_count() const { return max_duplicate_count_; }

 private:
  struct FeatureIndex {
    std::vector<int> sorted_rows;
    // The position in sorted_rows at which each rank starts. Level 1 of a factor has rank 0.
    std::vector<int> rank_starts;
    // For splits by threshold: the concatenated bitsets of the first 0, block_size_, 2 block_size_,
    // ... sorted rows.
    RowSet prefix_sets;
    // For a factor with few levels: the concatenated bitsets of its levels.
    RowSet level_sets;
    // For a small data set: the rank of each row.
    std::vector<int16_t> ranks;
  };

  void build_feature_index(int feature);
  void index_levels(int feature);
  void index_thresholds(int feature);
  void find_duplicate_rows();
  void toggle_level_rows(const FeatureIndex& index, int level, RowSet& set) const;

  const SplitPrior& prior_;
  Index row_count_;
  Index word_count_;
  Index block_size_;
  Index block_count_;
  Index max_duplicate_count_ = 1;
  RowSet all_rows_;
  std::vector<FeatureIndex> feature_indices_;
  std::vector<uint64_t> row_hashes_;  // Of each row's ranks in the usable features.
};

}  // namespace metatrees
#endif
