// The background distribution of interventional SHAP values (Lundberg and Lee, 2017), and Shapley's
// (1953) formula for a value function that is known on every coalition.
#ifndef METATREES_EXPLAIN_BACKGROUND_H
#define METATREES_EXPLAIN_BACKGROUND_H
#include "common/numbers.h"

namespace metatrees {

// The rows whose values replace the features outside a coalition. A feature group is the set of
// columns of `x` that encode one original predictor; it is one player of the Shapley game.
struct Background {
  MatrixView x;
  Span<const double> weights;     // One per row; they sum to 1.
  Span<const int> level_counts;   // One per column; 0 for a numeric column.
  Span<const int> feature_group;  // One per column: its 0-based group index.
  Index group_count = 0;
};

// Whether bit `group` of the bit mask `coalition` is set.
constexpr bool is_in_coalition(Index coalition, Index group) {
  return (coalition >> group & 1) != 0;
}

// Adds the Shapley value of each of p = `group_count` groups to `shapley_values`.
// `coalition_values` holds v(S) for all 2^p coalitions S, indexed by bit mask. Group j gets the sum
// over S without j of |S|! (p - |S| - 1)! / p! * (v(S + j) - v(S)).
inline void add_exact_shapley_values(const Doubles& coalition_values, Index group_count,
                                     double* shapley_values) {
  Doubles weight_by_size(group_count, 1.0 / group_count);
  for (Index size = 1; size < group_count; ++size) {
    weight_by_size[size] = weight_by_size[size - 1] * size / (group_count - size);
  }
  for (Index coalition = 0; coalition < length(coalition_values); ++coalition) {
    Index size = 0;
    for (Index j = 0; j < group_count; ++j) size += is_in_coalition(coalition, j) ? 1 : 0;
    for (Index j = 0; j < group_count; ++j) {
      if (is_in_coalition(coalition, j)) continue;
      const double marginal_contribution =
          coalition_values[coalition | Index{1} << j] - coalition_values[coalition];
      shapley_values[j] += weight_by_size[size] * marginal_contribution;
    }
  }
}

}  // namespace metatrees
#endif
