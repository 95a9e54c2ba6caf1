// Conversions between R objects and the types of the core. A view does not copy: it points into an
// R object that stays alive for the duration of the call from R.
#ifndef METATREES_CONVERT_H
#define METATREES_CONVERT_H
#include <Rcpp/Lightest>
#include <cstring>
#include <string>

#include "common/runtime.h"
#include "conjugate/family.h"
#include "distributions/distribution.h"
#include "distributions/outcome_bounds.h"
#include "tree/metatree.h"

namespace metatrees {

using Rcpp::_;
using Rcpp::List;

// Unless `condition` holds, throws the error for an object that was modified or corrupted.
void check_integrity(bool condition);
// Throws that error unless `object` matches the checksum stored in it.
void verify_checksum(SEXP object);

// The element of `list` with the given name, or R's NULL if there is none.
SEXP get_field(SEXP list, const char* name);

template <class T>
T read_field(SEXP list, const char* name) {
  return Rcpp::as<T>(get_field(list, name));
}

// An array of any other type consists of 32-bit words and is stored as an integer vector. That
// includes floats: R has no such type, and serialises integers portably and bit for bit.
template <class T>
constexpr bool kIsStoredAsDouble =
    std::is_same_v<T, double> || std::is_same_v<T, SplitParameters<double>>;
template <class T>
constexpr SEXPTYPE kStorageType = kIsStoredAsDouble<T> ? REALSXP : INTSXP;
// The number of elements of the R vector that hold one T.
template <class T>
constexpr Index kStorageLength = sizeof(T) / (kIsStoredAsDouble<T> ? sizeof(double) : sizeof(int));

// NULL gives an empty view.
template <class T>
Span<const T> view_vector(SEXP vector) {
  if (Rf_isNull(vector) != 0) return {};
  check_integrity(static_cast<SEXPTYPE>(TYPEOF(vector)) == kStorageType<T>);
  const void* data =
      kIsStoredAsDouble<T> ? static_cast<const void*>(REAL_RO(vector)) : INTEGER_RO(vector);
  return {static_cast<const T*>(data), Rf_xlength(vector) / kStorageLength<T>};
}
template <class T>
Span<const T> view_vector(SEXP list, const char* name) {
  return view_vector<T>(get_field(list, name));
}
template <class T>
std::vector<T> copy_vector(SEXP list, const char* name) {
  const Span<const T> values = view_vector<T>(list, name);
  return {values.begin(), values.end()};
}

// Uninitialised storage. If R runs out of memory, C++ destructors run before it signals the error.
Rcpp::RObject allocate_vector(SEXPTYPE type, Index size);
Rcpp::NumericMatrix allocate_matrix(Index row_count, Index column_count);

template <class T>
Rcpp::RObject to_r(const std::vector<T>& values) {
  static_assert(sizeof(T) % sizeof(int) == 0, "T must consist of doubles or 32-bit words.");
  Rcpp::RObject vector = allocate_vector(kStorageType<T>, length(values) * kStorageLength<T>);
  if (values.empty()) return vector;
  void* data = kIsStoredAsDouble<T> ? static_cast<void*>(REAL(vector)) : INTEGER(vector);
  std::memcpy(data, values.data(), values.size() * sizeof(T));
  return vector;
}

// Maps the strings that R passes to the values of an enumeration.
template <class T>
using NameTable = std::initializer_list<std::pair<const char*, T>>;
template <class T>
T look_up_name(const std::string& name, NameTable<T> table) {
  const auto* match = std::find_if(table.begin(), table.end(),
                                   [&](const auto& entry) { return name == entry.first; });
  check_integrity(match != table.end());
  return match->second;
}

MatrixView read_matrix(SEXP matrix);
Runtime read_runtime(SEXP runtime_options);
uint64_t read_seed(double seed);  // Returns the key of the random streams.
Transform::Kind read_transform(const std::string& name);

// The parts of a model. `model` is the element of that name in a fit.
std::unique_ptr<ConjugateFamily> read_family(SEXP family);
Observations read_observations(SEXP observations);
FeatureMatrix read_predictors(SEXP model);
ImputationSettings read_imputation(SEXP model);
// The field `outcome_bounds` of a response or a view: a matrix with a column for each outcome.
OutcomeBounds read_outcome_bounds(SEXP list);
TreePrior read_tree_prior(SEXP prior);
LeafDesign read_leaf_inputs(SEXP model);
Metatree read_metatree(SEXP model);  // Verifies the checksum first.

// Views the features `x` of new data. Throws unless it has the columns of `training_features`, and
// each of the one-based `rows` exists and has valid factor levels.
MatrixView read_new_rows(SEXP x, const FeatureMatrix& training_features, Span<const int> rows);

// The columns row, lower, upper and mass, with one element per interval.
List write_regions(const std::vector<Region>& regions);
// Concatenates mixtures that share their family, bounds and knot times.
List write_mixtures(const std::vector<Mixture>& mixtures);
// The same, but univariate Student components are in single precision where that is accurate.
List write_packed_mixtures(const std::vector<Mixture>& mixtures);

// Reads the mixtures of a list that write_mixtures() returned.
class StoredMixtures : public Predictor {
 public:
  explicit StoredMixtures(SEXP mixtures);
  Index size() const { return component_ends_.size; }
  void predict_mixture(Index row, Mixture& out) override;

 private:
  void copy_components(Index row, Mixture& out) const;
  void unpack_components(Index row, Mixture& out) const;

  ComponentFamily family_;
  Index parameter_count_;
  // The components of row i end at component_ends_[i]; likewise its point masses.
  Span<const int> component_ends_;
  Span<const double> weights_;
  Span<const double> parameters_;
  // From write_packed_mixtures(), these replace the previous two.
  Span<const int> packed_components_;
  Span<const double> origins_and_units_;
  Span<const int> point_mass_ends_;
  Span<const double> point_mass_values_;
  Span<const double> point_mass_probabilities_;
  Span<const double> bounds_;
  Span<const double> limits_;
  Span<const double> knot_times_;
  Span<const double> knot_hazards_;  // knot_times_.size values for each row in turn.
  Span<const double> time_resolution_;
  bool has_discrete_support_;
};

}  // namespace metatrees
#endif
