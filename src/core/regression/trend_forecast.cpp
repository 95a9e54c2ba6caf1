#include "regression/trend_forecast.h"

#include <array>

#include "common/dense.h"
#include "common/special.h"

namespace metatrees {
namespace {

// Scales are standard deviations of the change over the whole range, and lengths are fractions of
// that range. The grids are geometric and span what a log or logit scale makes plausible.
struct TrendHyperparameters {
  std::array<double, 3> slope_scales{0, 1.5, 6};
  std::array<double, 4> deviation_scales{0.1, 0.3, 1, 3};
  std::array<double, 3> damping_lengths{0.15, 0.5, 2};
  double level_shift_length = 0.01;  // A damping length below the spacing of the observations.
  std::array<double, 3> cycle_lengths{0.01, 0.05, 0.12};
  double line_probability = 0.5;  // The prior probability that there is no deviation from a line.
  double level_variance = 1e3;    // Makes the prior of the level nearly flat.
  double jitter = 1e-8;           // Keeps the covariance positive definite under rounding.
  double min_probability = 1e-4;  // Less probable models are skipped. Bounds the cost.
};
constexpr TrendHyperparameters kTrend;

// The variance of a deviation's change over a lag, for a scale of 1.
struct DeviationShape {
  double length = 1;
  bool is_stationary = false;
  double value_at_one = 1 / length + std::expm1(-1 / length);

  // exp() is several times faster than expm1(), and its rounding error is far below the jitter.
  double operator()(double lag) const {
    const double relative_lag = std::abs(lag) / length;
    if (is_stationary) return 1 - std::exp(-square(relative_lag) / 2);
    return (relative_lag + std::exp(-relative_lag) - 1) / value_at_one;
  }
};

// The prior covariances of a process, which are linear in its variogram.
struct CovarianceTables {
  Doubles observed;  // Between the observations; the lower triangle of a square matrix.
  // Between each observation and the change to each target, in rows padded to kDoublePadding.
  Doubles cross;
  Doubles change_variances;  // For each target.

  void add(const CovarianceTables& other, double factor) {
    for (const auto table : {&CovarianceTables::observed, &CovarianceTables::cross,
                             &CovarianceTables::change_variances}) {
      (this->*table).resize((other.*table).size());
      add_scaled((this->*table).data(), (other.*table).data(), factor, length(other.*table));
    }
  }
};

// The process is 0 at position 0.
template <class Variogram>
CovarianceTables tabulate_covariances(const Variogram& variogram,
                                      Span<const TrendObservation> observations,
                                      Span<const double> targets) {
  const Index size = observations.size;
  const Index stride = round_up(targets.size, kDoublePadding);
  CovarianceTables tables{Doubles(round_up(size * size, kDoublePadding)), Doubles(size * stride),
                          Doubles(stride)};
  std::array<Doubles, 2> end_variances;  // Of the change from each end to each observation.
  for (Index i = 0; i < size; ++i) {
    for (const int end : {0, 1})
      end_variances[end].push_back(variogram(end - observations[i].position));
    for (Index j = 0; j <= i; ++j) {
      const double lag = observations[i].position - observations[j].position;
      tables.observed[i * size + j] =
          (end_variances[0][i] + end_variances[0][j] - variogram(lag)) / 2;
    }
  }
  for (Index k = 0; k < targets.size; ++k) {
    const int end = targets[k] < 0 ? 0 : 1;
    const double origin_term = variogram(targets[k]) - variogram(end);
    for (Index i = 0; i < size; ++i) {
      const double lag_term =
          variogram(targets[k] - observations[i].position) - end_variances[end][i];
      tables.cross[i * stride + k] = (origin_term - lag_term) / 2;
    }
    tables.change_variances[k] = variogram(targets[k] - end);
  }
  return tables;
}

// A Gaussian process, conditioned on the observations.
class KrigingModel {
 public:
  KrigingModel(CovarianceTables covariances, Span<const TrendObservation> observations)
      : tables_(std::move(covariances)), observations_(observations), size_(observations.size) {
    for (Index i = 0; i < size_; ++i) {
      double* row = &tables_.observed[i * size_];
      for (Index j = 0; j <= i; ++j) row[j] += kTrend.level_variance;
      row[i] += observations[i].variance + kTrend.jitter;
      whitened_values_.push_back(observations[i].value);
    }
    factorise_cholesky(tables_.observed.data(), size_);
    solve_lower(tables_.observed.data(), size_, whitened_values_.data());
  }

  double compute_log_evidence() const {
    double log_evidence = -dot(whitened_values_, whitened_values_) / 2;
    for (Index i = 0; i < size_; ++i) log_evidence -= std::log(get_cholesky(i, i));
    return log_evidence;
  }

  // Each value, less its noise variance times its dual coefficient.
  Doubles compute_smoothed_values() const {
    Doubles values = whitened_values_;
    for (Index i = size_ - 1; i >= 0; --i) {
      for (Index j = i + 1; j < size_; ++j) values[i] -= get_cholesky(j, i) * values[j];
      values[i] /= get_cholesky(i, i);
    }
    for (Index i = 0; i < size_; ++i)
      values[i] = observations_[i].value - observations_[i].variance * values[i];
    return values;
  }

  // One forward substitution serves all targets.
  std::vector<TrendChange> predict_changes(Index target_count) const {
    const Index stride = length(tables_.change_variances);
    Doubles whitened = tables_.cross;
    std::vector<TrendChange> changes;
    for (Index k = 0; k < target_count; ++k) changes.push_back({0, tables_.change_variances[k]});
    for (Index i = 0; i < size_; ++i) {
      double* row = &whitened[i * stride];
      for (Index j = 0; j < i; ++j)
        add_scaled(row, &whitened[j * stride], -get_cholesky(i, j), stride);
      const double reciprocal = 1 / get_cholesky(i, i);
      for (Index k = 0; k < target_count; ++k) {
        row[k] *= reciprocal;
        changes[k].mean += row[k] * whitened_values_[i];
        changes[k].variance -= square(row[k]);
      }
    }
    return changes;
  }

 private:
  double get_cholesky(Index i, Index j) const { return tables_.observed[i * size_ + j]; }

  CovarianceTables tables_;  // `observed` is replaced by the Cholesky factor, with the noise.
  Span<const TrendObservation> observations_;
  Index size_;
  Doubles whitened_values_;
};

// Writes the log prior probability of each model, up to a constant, to `log_priors`.
std::vector<KrigingModel> make_model_grid(Span<const TrendObservation> observations,
                                          Span<const double> targets, Doubles& log_priors) {
  const CovarianceTables slope =
      tabulate_covariances([](double lag) { return square(lag); }, observations, targets);
  std::vector<KrigingModel> models;
  const auto add_model = [&](double slope_scale, const CovarianceTables& deviation, double scale) {
    CovarianceTables tables;
    tables.add(slope, square(slope_scale));
    tables.add(deviation, square(scale));
    models.emplace_back(std::move(tables), observations);
  };
  const auto add_deviations = [&](DeviationShape shape, Span<const double> slope_scales) {
    const CovarianceTables deviation = tabulate_covariances(shape, observations, targets);
    for (const double slope_scale : slope_scales) {
      for (const double scale : kTrend.deviation_scales) add_model(slope_scale, deviation, scale);
    }
  };
  const Span<const double> slope_scales{kTrend.slope_scales.data(), length(kTrend.slope_scales)};
  for (const double slope_scale : slope_scales) add_model(slope_scale, slope, 0);
  add_deviations({kTrend.level_shift_length, false}, slope_scales);
  for (const double length : kTrend.cycle_lengths) add_deviations({length, true}, slope_scales);
  const Doubles flat_slope{0};
  for (const double length : kTrend.damping_lengths) add_deviations({length, false}, flat_slope);

  const auto line_count = static_cast<double>(slope_scales.size);
  const double other_count = static_cast<double>(models.size()) - line_count;
  log_priors.assign(slope_scales.size, std::log(kTrend.line_probability / line_count));
  log_priors.resize(models.size(), std::log((1 - kTrend.line_probability) / other_count));
  return models;
}

}  // namespace

TrendForecast forecast_trend(Span<const TrendObservation> observations,
                             Span<const double> target_positions) {
  Doubles probabilities;
  const std::vector<KrigingModel> models =
      make_model_grid(observations, target_positions, probabilities);
  for (Index m = 0; m < length(models); ++m) probabilities[m] += models[m].compute_log_evidence();
  softmax(probabilities);
  double total_probability = 0;
  for (double& probability : probabilities) {
    if (probability < kTrend.min_probability) probability = 0;
    total_probability += probability;
  }

  TrendForecast forecast{Doubles(observations.size),
                         std::vector<TrendChange>(target_positions.size)};
  for (Index m = 0; m < length(models); ++m) {
    if (probabilities[m] == 0) continue;
    const double weight = probabilities[m] / total_probability;
    const Doubles smoothed_values = models[m].compute_smoothed_values();
    for (Index i = 0; i < observations.size; ++i)
      forecast.smoothed_values[i] += weight * smoothed_values[i];
    const std::vector<TrendChange> changes = models[m].predict_changes(target_positions.size);
    for (Index k = 0; k < target_positions.size; ++k) {
      const TrendChange& change = changes[k];
      forecast.changes[k].mean += weight * change.mean;
      forecast.changes[k].variance +=
          weight * (std::max(change.variance, 0.0) + square(change.mean));
    }
  }
  for (TrendChange& change : forecast.changes)
    change.variance = std::max(change.variance - square(change.mean), 0.0);
  return forecast;
}

}  // namespace metatrees
