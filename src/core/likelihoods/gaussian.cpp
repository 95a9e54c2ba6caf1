#include "likelihoods/gaussian.h"

#include "common/quantile.h"
#include "data/outliers.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct GaussianOptions {
  // The default root prior: its mean is worth this many rows, and its scale is this fraction of
  // each outcome's variance.
  double root_kappa = 0.01;
  double root_scale_fraction = 0.02;
  // Huber's delta is the width of the central range. Moments are those of the values clipped to
  // this many widths beyond it, so that outliers set neither the origin nor the unit of the scores.
  double clipping_margin = 2;
  double min_irls_weight = 1e-4;  // Bounds a Newton step, in deltas, by its inverse.
  // The stacking loss is sqrt(residual^2 + delta^2), where delta is this multiple of the upper
  // quartile of the absolute residuals.
  double smoothing_quartile_ratio = 0.7;
  // The scale of that loss is estimated from residuals winsorised at this quantile.
  double scale_winsorising_probability = 0.99;
  // Winsorising must remove this fraction of the squared error for the robust learners to be
  // refitted.
  double min_refit_error_fraction = 0.1;
};
constexpr GaussianOptions kGaussian;

struct WeightedMoments {
  double mean;
  double standard_deviation;
  double mean_remainder = 0;  // The exact mean less `mean`.
};

// Values are shifted and scaled before they are squared, so that no magnitude loses precision.
WeightedMoments compute_weighted_moments(const Doubles& values, const Response& response) {
  const double first = values[0];
  const double total_weight = response.compute_total_weight();
  double mean_shift = 0;
  double max_shift = 0;
  for (Index row = 0; row < response.row_count; ++row) {
    const double shift = values[row] - first;
    mean_shift += response.get_weight(row) / total_weight * shift;
    max_shift = std::max(max_shift, std::abs(shift));
  }
  // A constant outcome gets a nominal scale.
  if (max_shift == 0) return {first, 1e-6 * (first == 0 ? 1 : std::abs(first))};
  double variance = 0;
  for (Index row = 0; row < response.row_count; ++row) {
    const double deviation = values[row] - first - mean_shift;
    variance += response.get_weight(row) / total_weight * square(deviation / max_shift);
  }
  const double mean = first + mean_shift;
  return {mean, max_shift * std::sqrt(variance), mean_shift - (mean - first)};
}

Doubles copy_column(const Response& response, Index column) {
  const double* first = response.values.data() + column * response.row_count;
  return {first, first + response.row_count};
}

struct ClippedColumn {
  Doubles values;
  CentralRange central_range;
};

ClippedColumn clip_column(const Response& response, Index column) {
  Doubles values = copy_column(response, column);
  const CentralRange range = find_central_range(values, response.weights);
  for (double& value : values) value = range.clip(value, kGaussian.clipping_margin);
  return {std::move(values), range};
}

}  // namespace

std::unique_ptr<Likelihood> GaussianLikelihood::clone() const {
  return std::make_unique<GaussianLikelihood>(*this);
}

void GaussianLikelihood::configure(Archive& settings) {
  settings.field("log_link", log_link_);
  settings.field("has_user_prior", has_user_prior_);
  if (!has_user_prior_) return;
  settings.field("means", means_);
  settings.field("root_prior", root_prior_);
}

void GaussianLikelihood::serialize(Archive& archive) {
  archive.field("log_link", log_link_);
  archive.field("means", means_);
  archive.field("mean_remainders", mean_remainders_, length(means_));
  archive.field("standard_deviations", standard_deviations_, length(means_));
  archive.field("huber_deltas", huber_deltas_, length(means_));
  archive.field("root_prior", root_prior_);
}

std::vector<int> GaussianLikelihood::get_strata(const Response& observed) const {
  const Response response = make_working_response(observed);
  const Doubles clipped = clip_column(response, 0).values;
  std::vector<int> strata;
  for (Index row = 0; row < response.row_count; ++row) {
    const double excess = response.get_value(row) - clipped[row];
    strata.push_back(static_cast<int>(excess > 0) - static_cast<int>(excess < 0));
  }
  return strata;
}

Response GaussianLikelihood::make_working_response(const Response& observed) const {
  if (!log_link_.is_active && observed.offsets.empty()) return observed;
  Doubles values;
  for (Index column = 0; column < observed.get_column_count(); ++column) {
    for (Index row = 0; row < observed.row_count; ++row)
      values.push_back(log_link_.apply(observed.get_value(row, column)) -
                       observed.get_offset(row, column));
  }
  Response response = observed;
  response.values = std::move(values);
  return response;
}

bool GaussianLikelihood::add_offsets(const Doubles& score_offsets, Response& observed) const {
  Doubles offsets;
  for (Index outcome = 0; outcome < get_output_count(); ++outcome) {
    for (Index row = 0; row < observed.row_count; ++row) {
      offsets.push_back(observed.get_offset(row, outcome) +
                        standard_deviations_[outcome] *
                            score_offsets[row * get_output_count() + outcome]);
    }
  }
  observed.offsets = std::move(offsets);
  return true;
}

void GaussianLikelihood::fit(const Dataset& data, Runtime& /*runtime*/) {
  const Response response = make_working_response(data.observed);
  const Index outcome_count = data.observed.get_column_count();
  standard_deviations_.resize(outcome_count);
  huber_deltas_.resize(outcome_count);
  mean_remainders_.resize(outcome_count);
  if (!has_user_prior_) {
    means_.resize(outcome_count);
    root_prior_ = {kGaussian.root_kappa, static_cast<double>(outcome_count + 2),
                   Doubles(outcome_count * outcome_count)};
  }
  for (Index outcome = 0; outcome < outcome_count; ++outcome) {
    const ClippedColumn column = clip_column(response, outcome);
    const WeightedMoments moments = compute_weighted_moments(column.values, response);
    const double central_range = column.central_range.get_width();
    standard_deviations_[outcome] = moments.standard_deviation;
    huber_deltas_[outcome] =
        central_range > 0 ? central_range / moments.standard_deviation : kInfinity;
    if (has_user_prior_) continue;
    means_[outcome] = moments.mean;
    mean_remainders_[outcome] = moments.mean_remainder;
    root_prior_.scale[outcome * (outcome_count + 1)] =
        kGaussian.root_scale_fraction * square(moments.standard_deviation);
  }
}

RefinedResponse GaussianLikelihood::refine(const Dataset& data, Span<const Floats> robust_scores,
                                           Span<const double> feature_importance) {
  RefinedResponse refined{data.response};
  Doubles values;
  std::vector<Doubles> predictions(robust_scores.size, Doubles(data.row_count));
  for (Index outcome = 0; outcome < get_output_count(); ++outcome) {
    for (Index learner = 0; learner < robust_scores.size; ++learner) {
      for (Index row = 0; row < data.row_count; ++row) {
        const float score = robust_scores[learner][row * get_output_count() + outcome];
        predictions[learner][row] = means_[outcome] + standard_deviations_[outcome] * score;
      }
    }
    const WinsorisedOutcome winsorised = winsorise_outcome(
        data, copy_column(data.response, outcome), predictions, feature_importance);
    values.insert(values.end(), winsorised.values.begin(), winsorised.values.end());
    if (winsorised.removed_error_fraction > kGaussian.min_refit_error_fraction)
      refined.requires_refit = true;
  }
  refined.response.values = std::move(values);
  return refined;
}

Floats GaussianLikelihood::compute_null_scores(const Response& response) const {
  Floats scores;
  for (Index outcome = 0; outcome < get_output_count(); ++outcome) {
    const double mean =
        compute_weighted_moments(clip_column(response, outcome).values, response).mean;
    scores.push_back(static_cast<float>((mean - means_[outcome]) / standard_deviations_[outcome]));
  }
  return scores;
}

double GaussianLikelihood::compute_loss(const Response& response, Index row, const float* scores,
                                        float* negative_gradient, float* curvature) const {
  double loss = 0;
  for (Index outcome = 0; outcome < length(means_); ++outcome) {
    const double residual = standardise(response, row, outcome) - scores[outcome];
    const double clipped = std::clamp(residual, -huber_deltas_[outcome], huber_deltas_[outcome]);
    negative_gradient[outcome] = static_cast<float>(clipped);
    // The weight of iteratively reweighted least squares. Rows that share a large residual then
    // move their scores all the way in a few Newton steps.
    const double irls_weight = clipped == residual ? 1 : clipped / residual;
    curvature[outcome] = static_cast<float>(std::max(irls_weight, kGaussian.min_irls_weight));
    loss += clipped * (residual - clipped / 2);
  }
  return loss;
}

void GaussianLikelihood::compute_unbounded_derivatives(const Response& response, Index row,
                                                       const float* scores,
                                                       float* negative_gradient,
                                                       float* curvature) const {
  for (Index outcome = 0; outcome < length(means_); ++outcome) {
    negative_gradient[outcome] =
        static_cast<float>(standardise(response, row, outcome) - scores[outcome]);
    curvature[outcome] = 1;
  }
}

// The pseudo-Huber loss sqrt(r^2 + delta^2) / scale, at the scale that maximises its likelihood.
StackingLoss GaussianLikelihood::make_stacking_loss(const Response& response, Index first_output,
                                                    Span<const int> rows,
                                                    const Doubles& scores) const {
  Doubles errors(rows.size);
  for (Index i = 0; i < rows.size; ++i)
    errors[i] = std::abs(standardise(response, rows[i], first_output) - scores[i]);
  const double max_error = select_quantile(errors, kGaussian.scale_winsorising_probability);
  // The small terms keep delta and the scale positive where most residuals are 0.
  const double delta =
      kGaussian.smoothing_quartile_ratio * select_quantile(errors, 0.75) + 1e-3 * max_error + 1e-12;
  double scale_sum = 0;
  double total_weight = 0;
  for (Index i = 0; i < rows.size; ++i) {
    const double weight = response.get_weight(rows[i]);
    scale_sum += weight * errors[i] * std::min(errors[i], max_error) / std::hypot(errors[i], delta);
    total_weight += weight;
  }
  const double inverse_scale = scale_sum > 1e-12 * total_weight ? total_weight / scale_sum : 0;
  return [this, &response, first_output, delta, inverse_scale](
             Index row, const double* score, double* negative_gradient, double* curvature) {
    const double residual = standardise(response, row, first_output) - *score;
    const double distance = std::sqrt(residual * residual + delta * delta);
    const double irls_weight = inverse_scale / distance;
    *negative_gradient = irls_weight * residual;
    *curvature = irls_weight * square(delta / distance);
    return inverse_scale * distance;
  };
}

}  // namespace metatrees
