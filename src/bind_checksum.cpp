// Checksums of R objects, which detect a model that was modified or corrupted before C++ reads it.
// Saved objects contain them, so the hash function must not change.
#include <array>

#include "convert.h"

using namespace metatrees;

namespace {

// A non-cryptographic hash of the numbers, names and ASCII text in a nested list.
class Checksum {
 public:
  // Unless `is_exact`, doubles are rounded to 20 mantissa bits, so that the checksum is unchanged
  // by saveRDS(ascii = TRUE). List elements named `excluded_key` are skipped.
  Checksum(bool is_exact, std::string excluded_key)
      : is_exact_(is_exact), excluded_key_(std::move(excluded_key)) {}

  void add_object(SEXP object) {
    constexpr Index kTypeCount = 32;  // A SEXPTYPE has 5 bits.
    const Index size = Rf_isVector(object) != 0 ? Rf_xlength(object) : 0;
    add_word(size * kTypeCount + (size > 0 ? TYPEOF(object) : 0));
    if (Rf_isMatrix(object) != 0) add_word(Rf_nrows(object));
    switch (TYPEOF(object)) {
      case REALSXP:
        add_doubles(REAL_RO(object), size);
        break;
      case INTSXP:
        add_integers(INTEGER_RO(object), size);
        break;
      case LGLSXP:
        add_integers(LOGICAL_RO(object), size);
        break;
      case STRSXP:
        for (Index i = 0; i < size; ++i) add_text(CHAR(STRING_ELT(object, i)));
        break;
      case VECSXP:
        add_list(object, size);
        break;
      default:
        break;
    }
  }

  std::string to_string() const {
    return std::to_string(
        derive_key(derive_key(states_[0], states_[1]), derive_key(states_[2], states_[3])));
  }

 private:
  static uint64_t mix_word(uint64_t state, uint64_t word) {
    const uint64_t rotated = state << 29 | state >> 35;
    return (rotated ^ word) * 0x9E3779B97F4A7C15ULL;
  }
  void add_word(uint64_t word) { states_[0] = mix_word(states_[0], word); }

  // Four independent states let the multiplications overlap.
  template <class GetWord>
  void add_words(Index count, GetWord get_word) {
    auto [state_0, state_1, state_2, state_3] = states_;
    Index i = 0;
    for (; i + 4 <= count; i += 4) {
      state_0 = mix_word(state_0, get_word(i));
      state_1 = mix_word(state_1, get_word(i + 1));
      state_2 = mix_word(state_2, get_word(i + 2));
      state_3 = mix_word(state_3, get_word(i + 3));
    }
    states_ = {state_0, state_1, state_2, state_3};
    for (; i < count; ++i) add_word(get_word(i));
  }

  void add_doubles(const double* values, Index size) {
    // An irregular offset, so that round numbers are not at a rounding boundary.
    constexpr uint64_t kRoundingOffset = 0x6B1E4A37ULL;
    add_words(size, [&](Index i) -> uint64_t {
      uint64_t bits = 0;
      std::memcpy(&bits, values + i, sizeof bits);
      if (is_exact_) return bits;
      return std::isnan(values[i]) ? 1 : (bits + kRoundingOffset) >> 32;
    });
  }

  void add_integers(const int* values, Index size) {
    const auto get_bits = [&](Index i) {
      return static_cast<uint64_t>(static_cast<uint32_t>(values[i]));
    };
    add_words(size / 2, [&](Index i) { return get_bits(2 * i) | get_bits(2 * i + 1) << 32; });
    if (size % 2 == 1) add_word(get_bits(size - 1));
  }

  // Stops at the first non-ASCII byte, which loading in another locale may re-encode.
  void add_text(const char* text) {
    for (; *text != 0 && static_cast<unsigned char>(*text) < 128; ++text)
      add_word(static_cast<unsigned char>(*text));
    add_word(0);
  }

  void add_list(SEXP list, Index size) {
    SEXP names = Rf_getAttrib(list, R_NamesSymbol);
    for (Index i = 0; i < size; ++i) {
      const char* name = Rf_isNull(names) != 0 ? "" : CHAR(STRING_ELT(names, i));
      add_text(name);
      if (name != excluded_key_) add_object(VECTOR_ELT(list, i));
    }
  }

  bool is_exact_;
  std::string excluded_key_;
  std::array<uint64_t, 4> states_{1, 2, 3, 4};
};

// The last few models whose checksum was valid: hashing a large model takes longer than predicting
// one row from it. Each entry is a weak reference whose key only the entry refers to, so it expires
// at the next garbage collection and does not keep a model alive.
class VerifiedModelCache {
 public:
  bool contains(SEXP model) const {
    return std::any_of(references_.begin(), references_.end(), [&](SEXP reference) {
      if (reference == nullptr) return false;
      SEXP key = R_WeakRefKey(reference);
      return Rf_isNull(key) == 0 && R_ExternalPtrProtected(key) == model;
    });
  }

  void insert(SEXP model) {
    MARK_NOT_MUTABLE(model);  // R must now copy the model to modify it, which changes its address.
    const Rcpp::Shield<SEXP> key(R_MakeExternalPtr(nullptr, R_NilValue, model));
    SEXP& slot = references_[oldest_index_];
    oldest_index_ = (oldest_index_ + 1) % references_.size();
    if (slot != nullptr) R_ReleaseObject(slot);
    slot = nullptr;  // In case the next allocation fails.
    const Rcpp::Shield<SEXP> reference(R_MakeWeakRef(key, R_NilValue, R_NilValue, FALSE));
    R_PreserveObject(reference);
    slot = reference;
  }

 private:
  std::array<SEXP, 4> references_{};
  size_t oldest_index_ = 0;
};

}  // namespace

// The value stored under `excluded_key`, which is the checksum itself, is not hashed.
// [[Rcpp::export(rng = false)]]
std::string compute_checksum_cpp(SEXP x, bool exact, const std::string& excluded_key = "checksum") {
  Checksum checksum(exact, excluded_key);
  checksum.add_object(x);
  return checksum.to_string();
}

// [[Rcpp::export(rng = false)]]
bool has_valid_checksum_cpp(SEXP x) {
  static VerifiedModelCache cache;
  if (cache.contains(x)) return true;
  if (TYPEOF(x) != VECSXP) return false;
  SEXP expected = get_field(x, "checksum");
  if (TYPEOF(expected) != STRSXP || Rf_xlength(expected) != 1) return false;
  if (compute_checksum_cpp(x, /*exact=*/false) != CHAR(STRING_ELT(expected, 0))) return false;
  const bool is_model = Rf_isNull(get_field(x, "id")) == 0;
  if (is_model) cache.insert(x);
  return true;
}

void metatrees::verify_checksum(SEXP object) { check_integrity(has_valid_checksum_cpp(object)); }
