// The steps of ContinuousCalibrator that apply only to a single outcome.
#include "calibration/continuous_calibrator.h"
#include "distributions/student.h"
#include "stacking/base_predictor.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct ContinuousDensityOptions {
  Index min_scale_row_count = 10;
  // With fewer rows, kernels alone are too rough, and the pool's Student components are needed.
  double min_smooth_row_count = 120;
  // The smooth density is tried unless its location's squared error exceeds the stack's by this
  // many standard errors, and by this fraction.
  double max_location_z_score = 3;
  double max_location_excess = 0.02;
  // It is then chosen by the one-standard-error rule (Breiman and others, 1984), on this many rows.
  Index max_compared_row_count = 1500;
  double max_log_score_difference = 3;  // Bounds one row's influence.
  // The stack and the pool fit about this many more parameters to those rows (Akaike, 1970).
  double excess_parameter_count = 6;
  // With fewer out-of-fold rows, a MeanSurrogate's own error cancels what its regression gains.
  Index min_surrogate_row_count = 4000;

  // Under a log link, no component lies more than this above the largest residual.
  double link_residual_margin = 0.3;
};
constexpr ContinuousDensityOptions kContinuousDensity;

// A weighted mean of paired differences, and its standard error.
class PairedDifference {
 public:
  void add_row(double weight, double difference) {
    weight_ += weight;
    sum_ += weight * difference;
    sum_of_squares_ += weight * square(difference);
  }
  double get_weight() const { return weight_; }
  double mean() const { return sum_ / weight_; }
  double compute_standard_error() const {
    return std::sqrt(std::max(sum_of_squares_ / weight_ - square(mean()), 0.0) / weight_);
  }

 private:
  double weight_ = 0;
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

// `stacking` with only the rows at whose index `is_kept` holds.
template <class Predicate>
StackingData filter_rows(StackingData stacking, Predicate is_kept) {
  stacking.rows = stacking.rows.select(is_kept);
  return stacking;
}

// The delta method.
LocationScale invert_link(const LogLink& link, const LocationScale& row) {
  return {link.invert(row.location), row.scale * link.compute_inverse_slope(row.location), 0};
}

}  // namespace

// The scale describes the continuous part of the bulk, so neither point masses nor the tail set it.
void ContinuousCalibrator::fit_density(const StackingData& stacking,
                                       const CalibrationContext& context,
                                       double effective_sample_fraction, Runtime& runtime) {
  const std::vector<DensityObservation> initial = make_observations(stacking, context);
  const std::vector<int> is_tail = find_tail_rows(initial, support_);
  const auto is_bulk = [&](Index i) { return is_tail[i] == 0; };
  const auto has_scale = [&](Index i) {
    return is_bulk(i) &&
           (support_.is_discrete() || find_point_mass(support_, initial[i].response) == kNone);
  };
  const StackingData scale_data = filter_rows(stacking, has_scale);
  const bool has_excluded_rows = scale_data.rows.size < stacking.rows.size;
  if (has_excluded_rows && scale_data.rows.size >= kContinuousDensity.min_scale_row_count)
    variance_models_[0].refit_observation(scale_data, 0);

  const StackingData bulk = filter_rows(stacking, is_bulk);
  fit_conditional_density(bulk, context, effective_sample_fraction, runtime);
  select_smooth_density(bulk, context, effective_sample_fraction, runtime);
  if (bulk.rows.size < stacking.rows.size)
    tail_.fit(stacking, make_observations(stacking, context), is_tail, runtime);

  runtime.parallel_for(1, [&](Index, int) {
    fit_means(stacking, context, initial, effective_sample_fraction, runtime);
  });
}

// `observations` describe stacking.rows.
void ContinuousCalibrator::fit_means(const StackingData& stacking,
                                     const CalibrationContext& context,
                                     Span<const DensityObservation> observations,
                                     double effective_sample_fraction, const Runtime& runtime) {
  Doubles locations;
  for (const DensityObservation& observation : observations)
    locations.push_back(observation.location_scale.location);
  const auto predict_row = [&](Index i, Mixture& out) {
    predict_final(stacking.rows[i], context, stacking.rows[i].dependence_id, out);
  };
  const bool tries_surrogate =
      has_conditional_density_ && stacking.rows.size >= kContinuousDensity.min_surrogate_row_count;
  MeanBalance balance;
  const std::vector<RowMoments> moments =
      balance.fit(stacking, locations, predict_row, tries_surrogate, runtime);
  balance_ = balance;

  if (!tries_surrogate) return;
  std::vector<SurrogateObservation> rows;
  for (Index i = 0; i < stacking.rows.size; ++i) {
    rows.push_back({make_surrogate_query(stacking.rows[i], context, /*is_final_fit=*/true),
                    observations[i].weight, observations[i].response});
  }
  mean_surrogate_.fit(rows, moments, effective_sample_fraction);
}

SurrogateQuery ContinuousCalibrator::make_surrogate_query(const RowPrediction& prediction,
                                                          const CalibrationContext& context,
                                                          bool is_final_fit) {
  load_row(prediction, context.layout);
  use_observation_coefficients(scale_multiplier_, is_final_fit);
  const DensityQuery query = make_density_query(prediction, context.likelihood);
  LocationScale location_scale = invert_link(link_, query.location_scale);
  location_scale.extrapolation = query.location_scale.extrapolation;
  return {location_scale, conditional_density_.compute_neighbour_features(query, context.layout)};
}

RowMoments ContinuousCalibrator::predict_moments(const RowPrediction& prediction,
                                                 const CalibrationContext& context,
                                                 int dependence_id) {
  if (mean_surrogate_.is_empty()) return {};
  const bool is_final_fit = dependence_id == kNone;
  return mean_surrogate_.predict(make_surrogate_query(prediction, context, is_final_fit), support_);
}

// Near a bound the distribution is skewed, so its mean depends on its scale, and that differs
// between the folds' models and the final one. Forecasts balance out of fold, on later rows.
void ContinuousCalibrator::balance_in_sample(const StackingData& stacking,
                                             const BaseLearnerFits& fits,
                                             const CalibrationContext& context, Runtime& runtime) {
  constexpr Index kBlockRows = 256;
  if (!has_density() || !stacking.data.times.empty() || !balance_.is_near_bound(support_)) return;
  const std::vector<int> rows = stacking.get_row_indices();
  const Index count = MeanBalance::get_sample_size(length(rows));
  Doubles means(count);
  runtime.parallel_for((count + kBlockRows - 1) / kBlockRows, [&](Index block, int) {
    const Index begin = block * kBlockRows;
    ContinuousCalibrator calibrator = *this;
    std::vector<RowPrediction> predictions =
        predict_base_rows(stacking.data, {&rows[begin], std::min(kBlockRows, count - begin)}, fits,
                          context.likelihood);
    Mixture mixture;
    for (Index i = 0; i < length(predictions); ++i) {
      context.stacker.predict(context.layout, predictions[i]);
      double& mean = means[begin + i];
      mean = calibrator.predict_moments(predictions[i], context, kNone).mean;
      if (!std::isnan(mean)) continue;
      mixture.clear();
      calibrator.predict_final(predictions[i], context, kNone, mixture);
      mean = compute_mixture_mean(mixture);
    }
  });
  const double shift = balance_.correct_in_sample(stacking, means);
  if (!mean_surrogate_.is_empty()) mean_surrogate_.shift_means(shift);
}

// The distribution of an observation, with the final fit's scale.
void ContinuousCalibrator::predict_final(const RowPrediction& prediction,
                                         const CalibrationContext& context, int dependence_id,
                                         Mixture& out) {
  load_row(prediction, context.layout);
  use_observation_coefficients(scale_multiplier_, /*is_final_fit=*/true);
  predict_density(prediction, context, dependence_id, {kNone, kNone, 0}, out);
  finalise(context, {}, 1, out);
}

// In the outcome's own units, under the calibrator as it stands.
std::vector<DensityObservation> ContinuousCalibrator::make_observations(
    const StackingData& stacking, const CalibrationContext& context) {
  std::vector<DensityObservation> observations;
  for (const OutOfFoldRow& row : stacking.rows) {
    load_row(row, context.layout);
    use_observation_coefficients(scale_multiplier_, /*is_final_fit=*/true);
    const LocationScale location_scale =
        has_smooth_density_ ? get_smooth_location(row, context)
                            : make_density_query(row, context.likelihood).location_scale;
    observations.push_back({stacking.data.observed.get_value(row.row), row.weight,
                            invert_link(link_, location_scale)});
  }
  return observations;
}

void ContinuousCalibrator::fit_conditional_density(const StackingData& stacking,
                                                   const CalibrationContext& context,
                                                   double effective_sample_fraction,
                                                   Runtime& runtime) {
  has_conditional_density_ = true;
  Doubles responses;
  std::vector<DensityQuery> queries;
  for (const OutOfFoldRow& row : stacking.rows) {
    load_row(row, context.layout);
    use_observation_coefficients(1, /*is_final_fit=*/false);
    responses.push_back(link_.apply(stacking.data.observed.get_value(row.row)));
    queries.push_back(make_density_query(row, context.likelihood));
    max_link_residual_ =
        std::max(max_link_residual_, responses.back() - queries.back().location_scale.location);
  }
  const auto predict_base = [&](Index index, double scale_multiplier, Mixture& out) {
    load_row(stacking.rows[index], context.layout);
    use_observation_coefficients(scale_multiplier, /*is_final_fit=*/false);
    predict_base_distribution(stacking.rows[index], context.likelihood, out);
  };
  scale_multiplier_ = conditional_density_.fit(stacking, responses, queries, link_support_,
                                               effective_sample_fraction, predict_base, runtime);
}

void ContinuousCalibrator::select_smooth_density(const StackingData& stacking,
                                                 const CalibrationContext& context,
                                                 double effective_sample_fraction,
                                                 Runtime& runtime) {
  const bool has_smooth_learner =
      context.layout.find_learner(&LearnerCapabilities::is_smooth) != kNone;
  if (!has_smooth_learner || !support_.point_masses.empty()) return;
  std::vector<DensityObservation> observations;
  PairedDifference excess_error;
  PairedDifference stack_error;
  for (const OutOfFoldRow& row : stacking.rows) {
    load_row(row, context.layout);
    const double response = link_.apply(stacking.data.observed.get_value(row.row));
    const double weight = row.weight * effective_sample_fraction;
    const LocationScale smooth = get_smooth_location(row, context);
    const double error =
        square(response - make_density_query(row, context.likelihood).location_scale.location);
    observations.push_back(
        {response, weight, {smooth.location, std::sqrt(row_features_[0].variance_ratio), 0}});
    excess_error.add_row(weight, square(response - smooth.location) - error);
    stack_error.add_row(weight, error);
  }
  if (stack_error.get_weight() < kContinuousDensity.min_smooth_row_count) return;
  const double max_excess =
      std::max(kContinuousDensity.max_location_z_score * excess_error.compute_standard_error(),
               kContinuousDensity.max_location_excess * stack_error.mean());
  if (!(excess_error.mean() < max_excess && stack_error.mean() > 0)) return;

  const std::vector<HistogramEntry> entries =
      smooth_density_.fit(stacking, std::move(observations), link_support_, runtime);
  const std::unique_ptr<Distribution> distribution = make_distribution(ComponentFamily::kStudent);
  Mixture mixture;
  const auto compute_log_score = [&](Index i, bool is_smooth) {
    const OutOfFoldRow& row = stacking.rows[i];
    has_smooth_density_ = is_smooth;
    load_row(row, context.layout);
    use_observation_coefficients(scale_multiplier_, /*is_final_fit=*/false);
    mixture.clear();
    predict_density(row, context, row.dependence_id, entries[i], mixture);
    finalise(context, {}, 1, mixture);
    distribution->set_mixture(mixture);
    return distribution->log_density(stacking.data.observed.get_value(row.row));
  };
  PairedDifference gain;
  const double limit = kContinuousDensity.max_log_score_difference;
  for (Index i = 0; i < std::min(stacking.rows.size, kContinuousDensity.max_compared_row_count);
       ++i) {
    const double smooth_score = compute_log_score(i, true);
    const double difference = smooth_score - compute_log_score(i, false);
    gain.add_row(stacking.rows[i].weight * effective_sample_fraction,
                 std::isnan(difference) ? 0 : std::clamp(difference, -limit, limit));
  }
  has_smooth_density_ =
      gain.mean() + kContinuousDensity.excess_parameter_count / gain.get_weight() >
      -gain.compute_standard_error();
  has_conditional_density_ = !has_smooth_density_;
}

// Beyond the training rows, the location follows the stack's trend and the scale grows
// towards the stack's.
LocationScale ContinuousCalibrator::get_smooth_location(const RowPrediction& prediction,
                                                        const CalibrationContext& context) const {
  const Index learner = context.layout.find_learner(&LearnerCapabilities::is_smooth);
  const VarianceFeatures& row = row_features_[0];
  const ScoreScale scale = context.likelihood.get_score_scale(0);
  const double score = prediction.stacked.inputs[learner] + row.extrapolation_term;
  const double variance =
      row.variance_ratio * square(smooth_density_.predict_scale(prediction.base.features.data())) +
      square(scale.unit) * row.out_of_distribution_variance;
  const double stack_variance = square(scale.unit * coefficients_[0].compute_total_scale(row));
  const double fraction = -std::expm1(-std::abs(row.extrapolation_term) / typical_errors_[0]);
  return {scale.origin + row_offset_ + scale.unit * score,
          std::sqrt(variance + fraction * std::max(stack_variance - variance, 0.0)), 0};
}

// Requires load_row() and use_observation_coefficients().
void ContinuousCalibrator::predict_density(const RowPrediction& prediction,
                                           const CalibrationContext& context, int dependence_id,
                                           const HistogramEntry& own_entry, Mixture& out) {
  const float* features = prediction.base.features.data();
  LocationScale row{};
  if (has_smooth_density_) {
    row = get_smooth_location(prediction, context);
    smooth_density_.predict(features, row, link_support_, own_entry, out);
  } else {
    const DensityQuery query = make_density_query(prediction, context.likelihood);
    row = query.location_scale;
    predict_base_distribution(prediction, context.likelihood, out);
    conditional_density_.predict(query, context.layout, link_support_, dependence_id, out);
  }
  if (link_.is_active) {
    const double extrapolation_scale = context.likelihood.get_score_scale(0).unit *
                                       std::sqrt(row_features_[0].out_of_distribution_variance);
    const double max_location = row.location + max_link_residual_ + 2 * extrapolation_scale +
                                kContinuousDensity.link_residual_margin;
    inverse_link_.map_mixture(link_, support_, row.location, max_location, out);
  }
  tail_.add_components(features, invert_link(link_, row), support_, out);
}

}  // namespace metatrees
