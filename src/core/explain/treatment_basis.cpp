#include "explain/treatment_basis.h"

namespace metatrees {
namespace {

// The rank transform has few segments, so that sampling noise in the ranks adds no kinks to the
// fitted curve. Chosen empirically.
constexpr Index kDistinctValuesPerSegment = 50;
constexpr Index kMinRankSegments = 4;
constexpr Index kMaxRankSegments = 12;

}  // namespace

TreatmentBasis::TreatmentBasis(const Treatment& treatment, const std::vector<int>& rows,
                               const Doubles& weights) {
  if (treatment.level_count > 0) {
    level_frequencies_.resize(treatment.level_count);
    const double total_weight = sum_values(weights);
    for (Index i = 0; i < length(rows); ++i) {
      const Index level_index = static_cast<Index>(treatment.values[rows[i]]) - 1;
      level_frequencies_[level_index] += weights[i] / total_weight;
    }
    return;
  }
  standardiser_ = fit_standardiser(rows, weights, [&](int i) { return treatment.values[i]; });
  Doubles distinct_values;
  for (const int i : rows) distinct_values.push_back(treatment.values[i]);
  std::sort(distinct_values.begin(), distinct_values.end());
  distinct_values.erase(std::unique(distinct_values.begin(), distinct_values.end()),
                        distinct_values.end());
  const Index max_rank = length(distinct_values) - 1;
  const Index segment_count = std::clamp(length(distinct_values) / kDistinctValuesPerSegment,
                                         std::min(max_rank, kMinRankSegments), kMaxRankSegments);
  if (segment_count <= 0) return;
  for (Index k = 0; k <= segment_count; ++k) {
    const Index rank = k * max_rank / segment_count;
    knot_values_.push_back(distinct_values[rank]);
    knot_ranks_.push_back(static_cast<double>(rank) / static_cast<double>(max_rank));
  }
}

Doubles TreatmentBasis::compute_linear_terms(double value) const {
  if (is_numeric()) return {standardise_value(value)};
  const auto centre_indicator = [&](Index level_index) {
    return static_cast<double>(value == level_index + 1) - level_frequencies_[level_index];
  };
  // The factor 2 gives a balanced binary treatment unit variance.
  if (length(level_frequencies_) == 2) return {centre_indicator(1) * 2};
  Doubles terms;
  for (Index k = 0; k < length(level_frequencies_); ++k) terms.push_back(centre_indicator(k));
  return terms;
}

Doubles TreatmentBasis::compute_step_terms(double value) const {
  Doubles terms;
  for (const double location : change_points_) terms.push_back(value >= location ? 0.5 : -0.5);
  return terms;
}

// With r the rank and s the value, both scaled to [0, 1], the terms are r - s and then
// sin(j pi (r + s) / 2) / (1 + j^2) for j = 1, ..., `sine_count`. Averaging r and s resolves both
// the dense region and the tail of a skewed treatment.
Doubles TreatmentBasis::compute_spline_terms(double value, Index sine_count) const {
  if (knot_values_.empty()) return {};
  const double min_value = knot_values_.front();
  const double max_value = knot_values_.back();
  value = std::clamp(value, min_value, max_value);
  const Index upper =
      std::upper_bound(knot_values_.begin(), knot_values_.end() - 1, value) - knot_values_.begin();
  const Index lower = upper - 1;
  const double rank = knot_ranks_[lower] + (knot_ranks_[upper] - knot_ranks_[lower]) *
                                               (value - knot_values_[lower]) /
                                               (knot_values_[upper] - knot_values_[lower]);
  const double scaled_value = (value - min_value) / (max_value - min_value);
  Doubles terms{rank - scaled_value};

  // The Chebyshev recurrence: sin((j + 1) a) = 2 cos(a) sin(j a) - sin((j - 1) a).
  const double angle = kPi * (rank + scaled_value) / 2;
  const double twice_cosine = 2 * std::cos(angle);
  double sine = std::sin(angle);
  double previous_sine = 0;
  for (Index j = 1; j <= sine_count; ++j) {
    terms.push_back(sine / (1 + j * j));
    const double next_sine = twice_cosine * sine - previous_sine;
    previous_sine = sine;
    sine = next_sine;
  }
  return terms;
}

}  // namespace metatrees
