// R bindings for utilities: duplicate rows, seeded random draws, and queries about the platform.
#include <cstdlib>
#include <unordered_map>

#include "common/dispatch.h"
#include "convert.h"

using namespace metatrees;

namespace {

// Stream indices, counted down from the largest so that they differ from those of rows and trees.
constexpr uint64_t kPermutationStreamIndex = UINT64_MAX;
constexpr uint64_t kUniformStreamIndex = UINT64_MAX - 1;
constexpr uint64_t kCountPartitionStreamIndex = UINT64_MAX - 2;

}  // namespace

// An id for each row, which is the same for rows that are equal in all `columns`, a list of numeric
// vectors or matrices. Ids start at 1, in order of first appearance. Rows are compared by a 64-bit
// hash, so two different rows collide with probability 2^-64.
// [[Rcpp::export(rng = false)]]
SEXP compute_row_ids_cpp(SEXP columns, int row_count) {
  std::vector<uint64_t> hashes(row_count);
  for (SEXP matrix : List(columns)) {
    Index row = 0;
    for (const double value : view_vector<double>(matrix)) {
      const double canonical_value = value + 0.0;  // Turns -0 into 0.
      uint64_t bits = 0;
      std::memcpy(&bits, &canonical_value, sizeof bits);
      hashes[row] = derive_key(hashes[row], bits);
      ++row;
      if (row == row_count) row = 0;
    }
  }
  std::unordered_map<uint64_t, int> id_of_hash(hashes.size());
  std::vector<int> ids;
  ids.reserve(row_count);
  for (const uint64_t hash : hashes) {
    const int next_id = static_cast<int>(id_of_hash.size()) + 1;
    ids.push_back(id_of_hash.try_emplace(hash, next_id).first->second);
  }
  return to_r(ids);
}

// Splits each of the `counts` into `part_count` positive integers, by a multinomial draw with equal
// probabilities that is clamped so that no part is empty.
// [[Rcpp::export(rng = false)]]
SEXP partition_counts_cpp(const std::vector<double>& counts, int part_count, double seed) {
  Doubles parts;
  Random random(read_seed(seed), kCountPartitionStreamIndex);
  for (double remainder : counts) {
    for (int remaining_parts = part_count; remaining_parts > 0; --remaining_parts) {
      const double draw =
          remaining_parts > 1 ? random.binomial(remainder, 1.0 / remaining_parts) : remainder;
      parts.push_back(std::clamp(draw, 1.0, remainder - (remaining_parts - 1)));
      remainder -= parts.back();
    }
  }
  return to_r(parts);
}

// A random permutation of 1, ..., count.
// [[Rcpp::export(rng = false)]]
SEXP draw_permutation_cpp(int count, double seed) {
  std::vector<int> permutation = make_index_sequence(count);
  Random(read_seed(seed), kPermutationStreamIndex).shuffle(permutation, count);
  for (int& index : permutation) ++index;
  return to_r(permutation);
}

// [[Rcpp::export(rng = false)]]
SEXP draw_uniform_cpp(int count, double seed) {
  Doubles values(count);
  Random random(read_seed(seed), kUniformStreamIndex);
  for (double& value : values) value = random.uniform();
  return to_r(values);
}

// Whether the system grants an allocation of `byte_count` bytes. The memory is not written to.
// [[Rcpp::export(rng = false)]]
bool can_allocate_cpp(double byte_count) {
  constexpr double kMaxByteCount = 1e15;
  if (!(byte_count < kMaxByteCount)) return false;
  // volatile keeps the compiler from removing the allocation.
  void* volatile memory = std::malloc(static_cast<size_t>(byte_count) + 1);
  const bool is_granted = memory != nullptr;
  std::free(memory);
  return is_granted;
}

// [[Rcpp::export(rng = false)]]
std::string get_kernel_name_cpp() {
#ifdef METATREES_AVX2
  if (use_avx2()) return "avx2";
#endif
  return "portable";
}

// Returns the previous setting.
// [[Rcpp::export(rng = false)]]
bool force_portable_kernels_cpp(bool is_forced) {
  return force_portable_kernels.exchange(is_forced);
}
