#include "mcmc/row_sets.h"

#include <numeric>

#define METATREES_KERNELS "mcmc/row_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {
namespace {

// Up to this many rows, find_rank_range() scans all ranks instead of bisecting. Chosen empirically.
constexpr Index kMaxScannedRows = 2048;
// A factor with at most this many levels has a bitset per level. Chosen empirically.
constexpr Index kMaxLevelSetCount = 32;

// Returns the smallest block size at which the prefix sets fit in the L2 cache, or take at most
// twice the memory of the feature matrix. A feature's sets take row_count^2 / (8 block_size) bytes.
Index choose_block_size(Index row_count, Index feature_count) {
  constexpr Index kCacheBytes = 1 << 19;
  constexpr Index kMaxBlockCount = 128;
  constexpr Index kMinUncachedBlockSize = 16;
  const Index cache_bytes_per_feature = 1 + kCacheBytes / (1 + feature_count);
  const Index cached_block_size = 1 + row_count * (row_count / 8) / cache_bytes_per_feature;
  return std::min(cached_block_size, std::max(kMinUncachedBlockSize, row_count / kMaxBlockCount));
}

}  // namespace

RowSetIndex::RowSetIndex(const SplitPrior& prior, Runtime& runtime)
    : prior_(prior),
      row_count_(prior.get_features().x.rows),
      word_count_((row_count_ + 63) / 64),
      block_size_(choose_block_size(row_count_, length(prior.get_usable_features()))),
      block_count_((row_count_ + block_size_ - 1) / block_size_),
      all_rows_(word_count_),
      feature_indices_(prior.get_features().x.cols),
      row_hashes_(row_count_) {
  for (int row = 0; row < row_count_; ++row) toggle_row(all_rows_, row);
  const std::vector<int>& features = prior.get_usable_features();
  runtime.parallel_for(length(features), [&](Index i, int) { build_feature_index(features[i]); });
  find_duplicate_rows();
}

void RowSetIndex::build_feature_index(int feature) {
  const double* column = prior_.get_features().x.column(feature);
  std::vector<int>& sorted_rows = feature_indices_[feature].sorted_rows;
  sorted_rows = make_index_sequence(row_count_);
  std::sort(sorted_rows.begin(), sorted_rows.end(),
            [&](int a, int b) { return column[a] < column[b]; });
  if (prior_.get_features().uses_level_mask(feature)) {
    index_levels(feature);
  } else {
    index_thresholds(feature);
  }
}

void RowSetIndex::index_levels(int feature) {
  const double* column = prior_.get_features().x.column(feature);
  const int level_count = prior_.get_features().level_counts[feature];
  FeatureIndex& index = feature_indices_[feature];
  index.rank_starts.resize(level_count + 1);
  for (Index row = 0; row < row_count_; ++row) ++index.rank_starts[static_cast<Index>(column[row])];
  std::partial_sum(index.rank_starts.begin(), index.rank_starts.end(), index.rank_starts.begin());
  if (level_count > kMaxLevelSetCount) return;
  index.level_sets.resize(level_count * word_count_);
  for (int row = 0; row < row_count_; ++row) {
    const auto level = static_cast<Index>(column[row]);
    index.level_sets[(level - 1) * word_count_ + row / 64] |= get_row_bit(row);
  }
}

void RowSetIndex::index_thresholds(int feature) {
  const double* column = prior_.get_features().x.column(feature);
  FeatureIndex& index = feature_indices_[feature];
  const std::vector<int>& sorted_rows = index.sorted_rows;
  for (int i = 0; i <= row_count_; ++i) {
    if (i == 0 || i == row_count_ || column[sorted_rows[i]] > column[sorted_rows[i - 1]]) {
      index.rank_starts.push_back(i);
    }
  }
  if (prior_.has_sampled_threshold(feature) && row_count_ <= kMaxScannedRows) {
    const std::vector<int>& ranks = prior_.get_ranks(feature);
    index.ranks.assign(ranks.begin(), ranks.end());
    index.ranks.resize(64 * word_count_);
  }
  RowSet prefix(word_count_);
  index.prefix_sets.reserve((block_count_ + 1) * word_count_);
  for (Index i = 0; i <= block_count_ * block_size_; ++i) {
    if (i % block_size_ == 0) {
      index.prefix_sets.insert(index.prefix_sets.end(), prefix.begin(), prefix.end());
    }
    if (i < row_count_) toggle_row(prefix, sorted_rows[i]);
  }
}

// Sets row_hashes_ and max_duplicate_count_.
void RowSetIndex::find_duplicate_rows() {
  for (const int feature : prior_.get_usable_features()) {
    const double* column = prior_.get_features().x.column(feature);
    const std::vector<int>& sorted_rows = feature_indices_[feature].sorted_rows;
    Index rank = 0;
    for (Index i = 0; i < row_count_; ++i) {
      const int row = sorted_rows[i];
      if (i > 0 && column[row] > column[sorted_rows[i - 1]]) ++rank;
      row_hashes_[row] = derive_key(row_hashes_[row], rank);
    }
  }
  std::vector<uint64_t> sorted_hashes = row_hashes_;
  std::sort(sorted_hashes.begin(), sorted_hashes.end());
  Index run_length = 1;
  for (Index i = 1; i < row_count_; ++i) {
    run_length = sorted_hashes[i] == sorted_hashes[i - 1] ? run_length + 1 : 1;
    max_duplicate_count_ = std::max(max_duplicate_count_, run_length);
  }
}

void RowSetIndex::compute_left_rows(SplitRule& rule) const {
  const Split& split = rule.split;
  const FeatureIndex& index = feature_indices_[split.feature];
  if (prior_.get_features().uses_level_mask(split.feature)) {
    rule.left_rows.assign(word_count_, 0);
    for (int level = 1; level < length(index.rank_starts); ++level) {
      if (contains_level(rule.level_mask.data(), level)) {
        toggle_level_rows(index, level, rule.left_rows);
      }
    }
    return;
  }
  const std::vector<int>& sorted_rows = index.sorted_rows;
  Index left_count = 0;
  if (split.threshold_index != kNone) {
    left_count = index.rank_starts[split.threshold_index + 1];
  } else {
    const double* column = prior_.get_features().x.column(split.feature);
    const auto goes_left = [&](int row) { return column[row] < split.threshold; };
    left_count = std::partition_point(sorted_rows.begin(), sorted_rows.end(), goes_left) -
                 sorted_rows.begin();
  }
  const Index block = left_count / block_size_;
  const uint64_t* prefix = &index.prefix_sets[block * word_count_];
  rule.left_rows.assign(prefix, prefix + word_count_);
  for (Index i = block * block_size_; i < left_count; ++i) {
    toggle_row(rule.left_rows, sorted_rows[i]);
  }
}

void RowSetIndex::toggle_level_rows(const FeatureIndex& index, int level, RowSet& set) const {
  if (index.level_sets.empty()) {
    for (int i = index.rank_starts[level - 1]; i < index.rank_starts[level]; ++i) {
      toggle_row(set, index.sorted_rows[i]);
    }
  } else {
    const uint64_t* level_set = &index.level_sets[(level - 1) * word_count_];
    for (Index w = 0; w < word_count_; ++w) set[w] ^= level_set[w];
  }
}

void RowSetIndex::flip_level(SplitRule& rule, int level) const {
  toggle_level(rule.level_mask.data(), level);
  toggle_level_rows(feature_indices_[rule.split.feature], level, rule.left_rows);
}

void RowSetIndex::find_present_levels(int feature, const RowSet& rows,
                                      std::vector<uint32_t>& level_mask) const {
  const RowSet& level_sets = feature_indices_[feature].level_sets;
  const double* column = prior_.get_features().x.column(feature);
  level_mask.assign(count_mask_words(prior_.get_features().level_counts[feature]), 0);
  for (Index w = 0; w < word_count_; ++w) {
    uint64_t bits = rows[w];
    while (bits != 0) {
      const auto level = static_cast<Index>(column[64 * w + __builtin_ctzll(bits)]);
      level_mask[level / 32] |= 1U << (level % 32);
      // Clears this row's bit or, if the level has a bitset, the bits of all its rows.
      bits &= level_sets.empty() ? bits - 1 : ~level_sets[(level - 1) * word_count_ + w];
    }
  }
}

// For a large data set, bisects for the first and last blocks that intersect `rows`, and scans
// those.
RankRange RowSetIndex::find_rank_range(int feature, const RowSet& rows) const {
  const FeatureIndex& index = feature_indices_[feature];
  if (!index.ranks.empty()) {
    return METATREES_KERNEL(scan_rank_range)(rows.data(), word_count_, index.ranks.data());
  }
  // Whether `rows` intersects the blocks before `block` or, with kSuffix, the other blocks.
  constexpr uint64_t kPrefix = 0;
  constexpr uint64_t kSuffix = ~uint64_t{0};
  const auto intersects = [&](Index block, uint64_t side) {
    const uint64_t* prefix = &index.prefix_sets[block * word_count_];
    for (Index w = 0; w < word_count_; ++w) {
      if (((prefix[w] ^ side) & rows[w]) != 0) return true;
    }
    return false;
  };
  // Returns the last block in [low, block_count_) that satisfies `predicate`, as `low` does.
  const auto find_last_block = [&](Index low, auto predicate) {
    Index high = block_count_;
    while (high - low > 1) {
      const Index middle = (low + high) / 2;
      if (predicate(middle)) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const Index first_block =
      find_last_block(0, [&](Index block) { return !intersects(block, kPrefix); });
  const Index last_block =
      find_last_block(first_block, [&](Index block) { return intersects(block, kSuffix); });
  Index first = first_block * block_size_;
  Index last = std::min((last_block + 1) * block_size_, row_count_) - 1;
  while (!contains_row(rows, index.sorted_rows[first])) ++first;
  while (!contains_row(rows, index.sorted_rows[last])) --last;
  const std::vector<int>& ranks = prior_.get_ranks(feature);
  return {ranks[index.sorted_rows[first]], ranks[index.sorted_rows[last]]};
}

bool RowSetIndex::are_duplicates(const RowSet& rows) const {
  const uint64_t* first_hash = nullptr;
  for (Index w = 0; w < word_count_; ++w) {
    for (uint64_t bits = rows[w]; bits != 0; bits &= bits - 1) {
      const uint64_t* hash = &row_hashes_[64 * w + __builtin_ctzll(bits)];
      if (first_hash == nullptr) first_hash = hash;
      if (*hash != *first_hash) return false;
    }
  }
  return true;
}

}  // namespace metatrees
