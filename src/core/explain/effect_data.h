// The inputs of the effect estimator. A treatment is a feature whose value is set by intervention;
// there are one or two. The covariates are the other features.
#ifndef METATREES_EXPLAIN_EFFECT_DATA_H
#define METATREES_EXPLAIN_EFFECT_DATA_H
#include <array>

#include "common/numbers.h"

namespace metatrees {

// Rows of covariates, with the cross-fitted nuisance predictions made from them.
struct Covariates {
  MatrixView x;
  Span<const int> level_counts;           // One per column of `x`; 0 for a numeric column.
  Span<const double> outcome_prediction;  // The out-of-fold prediction of the response from `x`.
  // One matrix per treatment, out of fold: a column of conditional means for a numeric treatment,
  // or a column of probabilities per level.
  std::vector<MatrixView> treatment_predictions;
  // The fitted model's predictions with the treatments set to each combination of their knots, one
  // column per combination. The first treatment's knot varies fastest.
  MatrixView knot_predictions;
  Span<const double> weights;
};

struct Treatment {
  Span<const double> values;  // One per training row; level codes start at 1.
  int level_count = 0;        // 0 for a numeric treatment.
  Span<const double> knots;   // Increasing.
};

// One value per treatment.
using TreatmentValues = std::array<double, 2>;

// The training rows.
struct EffectData {
  Covariates covariates;
  std::vector<Treatment> treatments;
  Span<const double> y;
  Span<const int> cluster_ids;  // 1-based. Empty if the rows are independent.
  bool has_frequency_weights = true;
  double event_size = 0;  // The change in `y` from one event, if `y` counts events; otherwise 0.
};

// The rows that an effect is averaged over. `covariates` points to those of the EffectData, or to
// an independent sample.
struct TargetPopulation {
  const Covariates* covariates = nullptr;
  std::vector<int> rows;
};

}  // namespace metatrees
#endif
