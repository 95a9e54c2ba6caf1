// Basis functions of one treatment. A categorical treatment has centred level indicators. A numeric
// one has a linear term, a sine series that acts as a smoothing spline, and step functions.
#ifndef METATREES_EXPLAIN_TREATMENT_BASIS_H
#define METATREES_EXPLAIN_TREATMENT_BASIS_H
#include "explain/effect_data.h"
#include "explain/vector_operations.h"

namespace metatrees {

class TreatmentBasis {
 public:
  // weights[i] belongs to rows[i].
  TreatmentBasis(const Treatment& treatment, const std::vector<int>& rows, const Doubles& weights);

  bool is_numeric() const { return level_frequencies_.empty(); }
  // Whether `value` is numeric, or a level code that occurs in the training rows.
  bool is_estimable(double value) const {
    return is_numeric() || level_frequencies_[static_cast<Index>(value) - 1] > 0;
  }
  // `level_index` is 0-based.
  double get_level_frequency(Index level_index) const { return level_frequencies_[level_index]; }
  double standardise_value(double value) const { return standardiser_.standardise_value(value); }
  void add_change_point(double location) { change_points_.push_back(location); }

  // The standardised value, or the centred indicators: one for two levels, otherwise one per level.
  Doubles compute_linear_terms(double value) const;
  // One term per change point.
  Doubles compute_step_terms(double value) const;
  // 1 + `sine_count` terms; none for a categorical or constant treatment.
  Doubles compute_spline_terms(double value, Index sine_count) const;

 private:
  Doubles level_frequencies_;
  ScalarStandardiser standardiser_;
  // The knots of a piecewise-linear map from a value to its rank among the distinct values.
  Doubles knot_values_;
  Doubles knot_ranks_;  // Scaled to [0, 1].
  Doubles change_points_;
};

}  // namespace metatrees
#endif
