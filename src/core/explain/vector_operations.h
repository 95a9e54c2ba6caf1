// Arithmetic on whole vectors, and weighted standardisation, for the effect estimator.
#ifndef METATREES_EXPLAIN_VECTOR_OPERATIONS_H
#define METATREES_EXPLAIN_VECTOR_OPERATIONS_H
#include "common/dense.h"
#include "common/numbers.h"

namespace metatrees {

inline double dot_vectors(const Doubles& left, const Doubles& right) {
  return dot(left.data(), right.data(), length(left));
}

inline double sum_values(const Doubles& values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return sum;
}

// destination += factor * source.
inline void add_scaled_vector(Doubles& destination, const double* source, double factor) {
  const Index vectorised_size = length(destination) / kDoublePadding * kDoublePadding;
  add_scaled(destination.data(), source, factor, vectorised_size);
  for (Index j = vectorised_size; j < length(destination); ++j)
    destination[j] += factor * source[j];
}

// Standardised covariates are clipped to this magnitude to bound leverage. Chosen empirically.
constexpr double kMaxStandardScore = 6;

inline double clip_standard_score(double score) {
  return std::clamp(score, -kMaxStandardScore, kMaxStandardScore);
}

struct ScalarStandardiser {
  double mean = 0;
  double scale = 1;
  double standardise_value(double value) const { return (value - mean) / scale; }
};

// The weighted mean and standard deviation of get_value(row) over `rows`, by Welford's update.
// weights[i] belongs to rows[i]. A constant gets a scale of 1.
template <class ValueFunction>
ScalarStandardiser fit_standardiser(const std::vector<int>& rows, const Doubles& weights,
                                    ValueFunction get_value) {
  ScalarStandardiser standardiser;
  double total_weight = 0;
  double sum_of_squares = 0;
  for (Index i = 0; i < length(rows); ++i) {
    const double deviation = get_value(rows[i]) - standardiser.mean;
    total_weight += weights[i];
    standardiser.mean += deviation * (weights[i] / total_weight);
    sum_of_squares += weights[i] * square(deviation) * (1 - weights[i] / total_weight);
  }
  if (sum_of_squares > 0) standardiser.scale = std::sqrt(sum_of_squares / total_weight);
  return standardiser;
}

}  // namespace metatrees
#endif
