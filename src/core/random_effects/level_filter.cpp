#include "random_effects/level_filter.h"

#include <numeric>

#include "common/optimise.h"
#include "common/quantile.h"
#include "common/special.h"

namespace metatrees {
namespace {

// Chosen empirically, on the `tune` series of bench/README.md and on simulations, unless stated.
struct LevelFilterOptions {
  double huber_delta = 2.5;  // In standard deviations of the innovation.
  // The search starts from the best of these rough ranges, as powers of the span, and fractions of
  // the variance.
  std::array<double, 3> initial_range_exponents{0.1, 0.4, 0.7};
  std::array<double, 3> initial_variance_fractions{0.02, 0.15, 0.7};
  double initial_smooth_fraction = 0.3;  // Of the rough variance.
  double initial_smooth_range = 0.1;     // Of the span.
  double link_variance = 0.3;      // Replaces the residuals' variance with a log or logit link.
  double log_prior_deviation = 3;  // Of each parameter, around its start.
  double initial_step = 1;
  double min_log_likelihood_gain = 4;  // One for each parameter of the process (Akaike, 1974).
  // Of the log of a mean absolute difference, times the number of differences. 0.8 for normal
  // noise.
  double log_difference_variance = 1;
  // These bound the cost.
  Index max_row_count = 2000;
  int max_rows_per_cell = 8;
  int max_evaluations = 120;
  int max_noise_evaluations = 16;
  int max_newton_steps = 5;
  double max_newton_step = 2;
  double max_final_newton_step = 0.5;  // Within it the log likelihood is taken as quadratic.
};
constexpr LevelFilterOptions kLevelFilter;

constexpr Index kStateValueCount = LevelState::kSize * (1 + LevelState::kSize);

struct Innovation {
  double score;  // See LevelState::observe().
  double precision;
  double loss;  // The negative log predictive density, up to a constant.
};

// The gain of an outlier is reduced as in the robust filter of Masreliez and Martin (1977).
Innovation compute_normal_innovation(const WorkingRows& working, Index row, const LevelState& state,
                                     double noise_variance) {
  const double weight = working.rows[row].weight;
  const double residual =
      working.rows[row].response - working.rows[row].predictor - state.get_level();
  const double variance = state.get_level_variance() + noise_variance / weight;
  const double distance = std::abs(residual) / std::sqrt(variance);
  const double clipped = std::min(distance, kLevelFilter.huber_delta);
  const double precision = (distance > clipped ? clipped / distance : 1) / variance;
  double loss = clipped * (distance - clipped / 2) + std::log(variance) / 2;
  if (weight != 1) loss += (weight - 1) * std::log(noise_variance) / 2;
  return {precision * residual, precision, loss};
}

// Laplace's approximation at the posterior mode of the row's effect.
Innovation compute_laplace_innovation(const WorkingRows& working, Index row,
                                      const LevelState& state, double noise_variance) {
  const double weight = working.rows[row].weight;
  const double variance =
      state.get_level_variance() + (working.link == Link::kLog ? noise_variance : 0) + kEpsilon;
  double change = 0;
  for (int step_count = 1;; ++step_count) {
    const WorkingDerivatives derivatives = working.differentiate(row, state.get_level() + change);
    const double information = weight * derivatives.curvature;
    const double shrinkage = 1 / (1 + variance * information);
    const double newton_step = shrinkage * (variance * weight * derivatives.residual - change);
    const double step =
        std::clamp(newton_step, -kLevelFilter.max_newton_step, kLevelFilter.max_newton_step);
    change += step;
    if (std::abs(step) > kLevelFilter.max_final_newton_step &&
        step_count < kLevelFilter.max_newton_steps)
      continue;
    const double loss =
        weight * (derivatives.loss - step * derivatives.residual) + information * square(step) / 2;
    return {change / variance, information * shrinkage,
            loss + (square(change) / variance - std::log(shrinkage)) / 2};
  }
}

// Returns the loss. Calls visit(row, predicted state, updated state) for each row of `order`.
template <class Visitor>
double run_filter(const WorkingRows& working, Span<const SeriesRow> order,
                  const LevelParameters& parameters, Span<const double> series_scales,
                  Visitor visit) {
  const auto compute_innovation =
      working.link == Link::kIdentity ? compute_normal_innovation : compute_laplace_innovation;
  LevelParameters scaled;
  LevelTransition transition(scaled.process, 0);
  LevelState state;
  double loss = 0;
  for (const SeriesRow& row : order) {
    const bool is_first = std::isinf(row.elapsed);
    if (is_first) scaled = parameters.rescale(series_scales[row.series]);
    if (row.elapsed > 0) {
      if (is_first || row.elapsed != transition.get_elapsed())
        transition = {scaled.process, row.elapsed};
      transition.apply(state);
    }
    const LevelState predicted = state;
    const Innovation innovation =
        compute_innovation(working, row.row, state, scaled.noise_variance);
    state.observe(innovation.score, innovation.precision);
    loss += innovation.loss;
    visit(row, predicted, state);
  }
  return loss;
}

// Each series' mean absolute difference between consecutive residuals, over the typical one. Their
// logs are shrunk by empirical Bayes.
Doubles estimate_series_scales(const WorkingRows& working, Span<const SeriesRow> order,
                               Index series_count) {
  Doubles scales(series_count, 1);
  if (working.link != Link::kIdentity) return scales;
  Doubles sums(series_count);
  Doubles counts(series_count);
  for (Index i = 1; i < order.size; ++i) {
    if (std::isinf(order[i].elapsed)) continue;
    sums[order[i].series] += std::abs(working.differentiate(order[i].row, 0).residual -
                                      working.differentiate(order[i - 1].row, 0).residual);
    ++counts[order[i].series];
  }
  // One typical difference keeps the scale of a constant series positive.
  const double total_count = std::accumulate(counts.begin(), counts.end(), kEpsilon);
  const double typical_difference =
      std::accumulate(sums.begin(), sums.end(), kEpsilon) / total_count;
  Doubles logs;
  double mean = 0;
  for (Index series = 0; series < series_count; ++series) {
    logs.push_back(std::log((sums[series] / typical_difference + 1) / (counts[series] + 1)));
    mean += counts[series] / total_count * logs.back();
  }
  double prior_variance = 0;
  for (Index series = 0; series < series_count; ++series) {
    if (counts[series] > 0)
      prior_variance +=
          (counts[series] * square(logs[series] - mean) - kLevelFilter.log_difference_variance) /
          total_count;
  }
  for (Index series = 0; series < series_count && prior_variance > 0; ++series) {
    const double signal = prior_variance * counts[series];
    scales[series] =
        std::exp((logs[series] - mean) * signal / (signal + kLevelFilter.log_difference_variance));
  }
  return scales;
}

// The last rows of `order`, with a few from each cell.
std::vector<SeriesRow> select_estimation_rows(Span<const SeriesRow> order) {
  std::vector<SeriesRow> rows;
  int cell_row_count = 0;
  for (const SeriesRow& row : order) {
    cell_row_count = row.elapsed > 0 ? 1 : cell_row_count + 1;
    if (cell_row_count <= kLevelFilter.max_rows_per_cell) rows.push_back(row);
  }
  rows.erase(rows.begin(), rows.end() - std::min(length(rows), kLevelFilter.max_row_count));
  rows[0].elapsed = kInfinity;
  return rows;
}

double estimate_total_variance(const WorkingRows& working, Span<const SeriesRow> rows) {
  if (working.link != Link::kIdentity) return kLevelFilter.link_variance;
  double absolute_error = 0;
  for (const SeriesRow& row : rows)
    absolute_error += std::abs(working.differentiate(row.row, 0).residual);
  return kPi / 2 * square(absolute_error / static_cast<double>(rows.size)) + kEpsilon;
}

// `values` are the logs of the noise variance and of the fields of the process, and the logit of
// the exponent.
LevelParameters decode_parameters(const Doubles& values) {
  return {{std::exp(values[1]), std::exp(values[2]), std::exp(values[3]), std::exp(values[4])},
          std::exp(values[0]),
          logistic(values[5])};
}

using LevelLoss = std::function<double(const LevelParameters&)>;

Doubles choose_start(const LevelLoss& compute_loss, double total_variance, double span) {
  Doubles start;
  double start_loss = kInfinity;
  for (const double exponent : kLevelFilter.initial_range_exponents) {
    for (const double fraction : kLevelFilter.initial_variance_fractions) {
      const double variance = fraction * total_variance;
      const Doubles candidate{std::log(total_variance - variance),
                              std::log(kLevelFilter.initial_smooth_fraction * variance),
                              std::log(kLevelFilter.initial_smooth_range * span),
                              std::log(variance),
                              exponent * std::log(span),
                              0};
      const double loss = compute_loss(decode_parameters(candidate));
      if (!start.empty() && !(loss < start_loss)) continue;
      start = candidate;
      start_loss = loss;
    }
  }
  return start;
}

LevelParameters fit_process(const LevelLoss& compute_loss, const Doubles& start) {
  const auto compute_penalised_loss = [&](const Doubles& values) {
    double penalty = 0;
    for (Index j = 0; j < length(start); ++j)
      penalty += square((values[j] - start[j]) / kLevelFilter.log_prior_deviation) / 2;
    return penalty + compute_loss(decode_parameters(values));
  };
  return decode_parameters(minimise_nelder_mead(
      compute_penalised_loss, start, kLevelFilter.initial_step, kLevelFilter.max_evaluations));
}

LevelParameters fit_independent_noise(const LevelLoss& compute_loss, double total_variance) {
  const auto decode = [](const Doubles& values) {
    return LevelParameters{{}, std::exp(values[0])};
  };
  return decode(minimise_nelder_mead(
      [&](const Doubles& values) { return compute_loss(decode(values)); },
      {std::log(total_variance)}, kLevelFilter.initial_step, kLevelFilter.max_noise_evaluations));
}

}  // namespace

void LevelFilter::fit(const WorkingRows& working, const SeriesIndex& index,
                      Span<const SeriesRow> order, const Runtime& runtime) {
  series_scales_ = estimate_series_scales(working, order, index.get_series_count());
  const std::vector<SeriesRow> rows = select_estimation_rows(order);
  const LevelLoss compute_loss = [&](const LevelParameters& parameters) {
    runtime.check_cancelled();
    return run_filter(working, rows, parameters, series_scales_, [](const auto&... /*ignored*/) {});
  };
  const double total_variance = estimate_total_variance(working, rows);
  const double independent_loss = compute_loss(fit_independent_noise(compute_loss, total_variance));
  const Doubles start = choose_start(compute_loss, total_variance, std::max(index.get_span(), 1.0));
  is_active_ = compute_loss(decode_parameters(start)) < independent_loss;
  if (!is_active_) return;
  parameters_ = fit_process(compute_loss, start);
  is_active_ = independent_loss - compute_loss(parameters_) > kLevelFilter.min_log_likelihood_gain;
  if (is_active_) store_states(working, index, order);
}

void LevelFilter::refit_states(const WorkingRows& working, const SeriesIndex& index,
                               Span<const SeriesRow> order) {
  if (!is_active_) return;
  const auto compute_loss = [&](const LevelParameters& parameters) {
    return run_filter(working, order, parameters, series_scales_,
                      [](const auto&... /*ignored*/) {});
  };
  is_active_ = compute_loss(parameters_) < compute_loss({{}, parameters_.noise_variance});
  if (is_active_) store_states(working, index, order);
}

void LevelFilter::store_states(const WorkingRows& working, const SeriesIndex& index,
                               Span<const SeriesRow> order) {
  Floats levels;
  Floats variances;
  std::vector<LevelState> states(index.get_series_count());
  run_filter(working, order, parameters_, series_scales_,
             [&](const SeriesRow& row, const LevelState& predicted, const LevelState& updated) {
               states[row.series] = updated;
               if (row.elapsed == 0) return;
               levels.push_back(static_cast<float>(predicted.get_level()));
               variances.push_back(static_cast<float>(predicted.get_level_variance()));
             });
  Doubles values;
  for (const LevelState& state : states) {
    values.insert(values.end(), state.mean.begin(), state.mean.end());
    for (const LevelState::Vector& row : state.covariance)
      values.insert(values.end(), row.begin(), row.end());
  }
  Doubles unsorted_variances(variances.begin(), variances.end());
  one_step_variance_ = select_quantile(unsorted_variances, 0.5);
  cell_levels_ = std::move(levels);
  cell_variances_ = std::move(variances);
  final_states_ = std::move(values);
}

EffectPrediction LevelFilter::predict(const SeriesPosition& position) const {
  const double scale =
      position.series == SeriesPosition::kAbsent ? 1 : series_scales_[position.series];
  if (!is_active_) return {0, 0, square(scale)};
  const LevelParameters scaled = parameters_.rescale(scale);
  EffectPrediction effect{0, scaled.process.smooth_variance + scaled.process.rough_variance};
  if (position.cell != SeriesPosition::kAbsent) {
    effect = {cell_levels_[position.cell], cell_variances_[position.cell]};
  } else if (position.series != SeriesPosition::kAbsent) {
    const double* values = &final_states_[position.series * kStateValueCount];
    LevelState state;
    std::copy_n(values, LevelState::kSize, state.mean.begin());
    for (Index i = 0; i < LevelState::kSize; ++i)
      std::copy_n(values + (1 + i) * LevelState::kSize, LevelState::kSize,
                  state.covariance[i].begin());
    LevelTransition(scaled.process, position.horizon).apply(state);
    effect = {state.get_level(), state.get_level_variance()};
  }
  effect.variance_ratio =
      (scaled.noise_variance + effect.variance) / (parameters_.noise_variance + one_step_variance_);
  effect.noise_fraction = scaled.noise_variance / (scaled.noise_variance + effect.variance);
  return effect;
}

void LevelFilter::serialize(Archive& archive) {
  archive.field("series_scales", series_scales_);
  archive.field("is_active", is_active_);
  if (!is_active_) return;
  archive.field("smooth_variance", parameters_.process.smooth_variance);
  archive.field("smooth_range", parameters_.process.smooth_range);
  archive.field("rough_variance", parameters_.process.rough_variance);
  archive.field("rough_range", parameters_.process.rough_range);
  archive.field("noise_variance", parameters_.noise_variance);
  archive.field("scale_exponent", parameters_.scale_exponent);
  archive.field("one_step_variance", one_step_variance_);
  archive.field("cell_levels", cell_levels_);
  archive.field("cell_variances", cell_variances_, cell_levels_.size());
  archive.field("final_states", final_states_);
}

}  // namespace metatrees
