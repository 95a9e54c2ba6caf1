#include "data/outliers.h"

#include "common/quantile.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct WinsorisingOptions {
  // Values may lie within the central range, widened on each side by a fraction of its length.
  double central_tail_probability = 0.025;
  double range_margin = 0.5;
  // A value this many lengths beyond it says nothing of the bulk, and gives way to its prediction.
  double rejection_margin = 10;
  // The central range lies within this many widths of a narrower one, which resists more outliers.
  double inner_tail_probability = 0.1;
  double inner_range_margin = 5;
  // That range is extended to this multiple of a prediction's distance from the median, so that a
  // trend that runs into a heavy tail is kept.
  double prediction_distance_ratio = 1.5;
  // A residual above outlier_ratio times the quantile that leaves residual_tail_probability above
  // it is reduced to that quantile, unless a neighbouring row supports it.
  double residual_tail_probability = 0.004;
  double outlier_ratio = 2;
  Index min_row_count = 30;
  // A neighbour supports a row if their values differ by less than this fraction of the residual.
  Index neighbour_count = 12;
  double neighbour_tolerance = 0.25;
  Index max_neighbour_candidates = 5000;  // Bounds the cost.
};
constexpr WinsorisingOptions kWinsorising;

// Whether one of a row's nearest neighbours has a value within `tolerance` of its own, as it does
// beside a jump in the regression function.
bool has_supporting_neighbour(const Dataset& data, Span<const double> feature_importance,
                              const Doubles& values, Index row, double tolerance) {
  std::vector<std::pair<double, Index>> neighbours;
  const Index candidate_count = std::min(data.row_count, kWinsorising.max_neighbour_candidates);
  for (Index k = 0; k < candidate_count; ++k) {
    const Index other = k * data.row_count / candidate_count;
    if (other == row) continue;
    double distance = 0;
    for (Index j = 0; j < data.feature_count; ++j) {
      const double difference = data.get_scaled_row(other)[j] - data.get_scaled_row(row)[j];
      distance +=
          std::sqrt(feature_importance[j]) *
          (data.is_categorical(j) ? static_cast<double>(difference != 0) : square(difference));
    }
    neighbours.emplace_back(distance, other);
  }
  const auto nearest_end = neighbours.begin() + kWinsorising.neighbour_count;
  std::nth_element(neighbours.begin(), nearest_end, neighbours.end());
  return std::any_of(neighbours.begin(), nearest_end, [&](const auto& neighbour) {
    return std::abs(values[neighbour.second] - values[row]) < tolerance;
  });
}

}  // namespace

CentralRange find_central_range(const Doubles& values, Span<const double> weights) {
  const auto find_range = [&](double tail_probability) {
    return CentralRange{select_weighted_quantile(values, weights, tail_probability),
                        select_weighted_quantile(values, weights, 1 - tail_probability)};
  };
  const CentralRange outer = find_range(kWinsorising.central_tail_probability);
  const CentralRange inner = find_range(kWinsorising.inner_tail_probability);
  return {inner.clip(outer.lower, kWinsorising.inner_range_margin),
          inner.clip(outer.upper, kWinsorising.inner_range_margin)};
}

WinsorisedOutcome winsorise_outcome(const Dataset& data, const Doubles& values,
                                    const std::vector<Doubles>& predictions,
                                    Span<const double> feature_importance) {
  const Index row_count = length(values);
  WinsorisedOutcome result{values};
  const CentralRange central = find_central_range(values, data.response.weights);
  const double median = select_weighted_quantile(values, data.response.weights, 0.5);
  const double margin = kWinsorising.range_margin * central.get_width();
  if (!(margin > 0) || predictions.empty()) return result;

  Doubles residuals(row_count, kInfinity);
  Doubles errors(row_count);
  for (Index row = 0; row < row_count; ++row) {
    for (const Doubles& model : predictions) {
      const double residual = values[row] - model[row];
      if (std::abs(residual) < std::abs(residuals[row])) residuals[row] = residual;
    }
    errors[row] = std::abs(residuals[row]);
  }
  const double tail_probability =
      std::max(kWinsorising.residual_tail_probability, 2 / static_cast<double>(row_count));
  const double max_error =
      select_weighted_quantile(errors, data.response.weights, 1 - tail_probability);

  double squared_error = 0;
  double squared_change = 0;
  for (Index row = 0; row < row_count; ++row) {
    double lower = central.lower;
    double upper = central.upper;
    double prediction_sum = 0;
    for (const Doubles& model : predictions) {
      prediction_sum += model[row];
      const double limit = median + kWinsorising.prediction_distance_ratio * (model[row] - median);
      lower = std::min(lower, limit);
      upper = std::max(upper, limit);
    }
    double& value = result.values[row];
    const bool is_outlier =
        row_count >= kWinsorising.min_row_count &&
        errors[row] > kWinsorising.outlier_ratio * max_error &&
        !has_supporting_neighbour(data, feature_importance, values, row,
                                  kWinsorising.neighbour_tolerance * errors[row]);
    if (is_outlier) value -= residuals[row] - std::copysign(max_error, residuals[row]);
    const double rejection_margin = kWinsorising.rejection_margin * central.get_width();
    if (values[row] < lower - rejection_margin || values[row] > upper + rejection_margin)
      value = prediction_sum / static_cast<double>(predictions.size());
    value = std::clamp(value, lower - margin, upper + margin);
    squared_error += data.get_weight(row) * square(residuals[row]);
    squared_change += data.get_weight(row) * square(values[row] - value);
  }
  if (squared_change > 0) result.removed_error_fraction = squared_change / squared_error;
  return result;
}

}  // namespace metatrees
