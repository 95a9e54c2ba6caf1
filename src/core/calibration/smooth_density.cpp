#include "calibration/smooth_density.h"

#include <numeric>

namespace metatrees {
namespace {

// All chosen empirically.
constexpr double kBandwidthRatio = 0.9;  // Wider than in the pool, which has smooth parts too.
constexpr double kMaxSkewnessZScore = 2.5;
// The scores' standard deviation. It makes the prior of the tilt tighter than that of the scale.
constexpr double kSkewnessScoreScale = 0.3;

}  // namespace

std::vector<HistogramEntry> SmoothDensity::fit(const StackingData& stacking,
                                               std::vector<DensityObservation> observations,
                                               const Support& support, Runtime& runtime) {
  Doubles errors;
  double total_weight = 0;
  double error_sum = 0;
  for (const auto& [response, weight, row] : observations) {
    errors.push_back(std::abs(response - row.location) / row.scale);
    total_weight += weight;
    error_sum += weight * errors.back();
  }
  unit_ = error_sum / total_weight;
  const SmoothFunctionFitter fitter(stacking.data, stacking.get_row_indices(),
                                    stacking.calibration_features, runtime);
  const SmoothLoss laplace_loss = [&](Index i, double log_scale) {
    const double weight = observations[i].weight;
    const double ratio = errors[i] / unit_ * std::exp(-log_scale);
    return PointLoss{weight * (ratio + log_scale), weight * (1 - ratio), weight};
  };
  std::vector<HistogramEntry> entries;
  const SmoothLoss tilt_loss = [&](Index i, double tilt) {
    double total = 0;
    double sum = 0;
    double sum_of_squares = 0;
    for (Index k = 0; k < length(kernel_weights_); ++k) {
      const double score = skewness_scores_[k];
      const double mass = kernel_weights_[k] * std::exp(tilt * score);
      total += mass;
      sum += mass * score;
      sum_of_squares += mass * square(score);
    }
    const double weight = observations[i].weight;
    const double score = skewness_scores_[entries[i].residual_slot];
    return PointLoss{weight * (std::log(total) - tilt * score), weight * (sum / total - score),
                     weight * (sum_of_squares / total - square(sum / total))};
  };
  runtime.parallel_for(1, [&](Index, int) {
    log_scale_ = fitter.fit(laplace_loss, 0, {}, runtime);
    for (Index i = 0; i < length(observations); ++i)
      observations[i].location_scale.scale *= predict_scale(stacking.rows[i].base.features.data());
    DensityHyperparameters hyperparameters;
    hyperparameters.bandwidth_ratio = kBandwidthRatio;
    entries = kernels_.fit(observations, support, hyperparameters);
    kernel_weights_.assign(kernels_.get_kernel_count(), 0);
    for (const HistogramEntry& entry : entries)
      kernel_weights_[entry.residual_slot] += entry.weight;
    fit_skewness_scores();
    skewness_ = fitter.fit(tilt_loss, 0, {}, runtime);
  });
  return entries;
}

// The scores are the cubes of the clipped z-scores, made orthogonal to changes of location and
// scale by the Gram-Schmidt process. Also sets `contraction_`.
void SmoothDensity::fit_skewness_scores() {
  const Index count = length(kernel_weights_);
  const double total_weight = std::accumulate(kernel_weights_.begin(), kernel_weights_.end(), 0.0);
  const auto multiply = [&](const Doubles& a, const Doubles& b) {
    double sum = 0;
    for (Index k = 0; k < count; ++k) sum += kernel_weights_[k] / total_weight * a[k] * b[k];
    return sum;
  };
  std::vector<Doubles> basis{Doubles(count, 1)};
  const auto add_orthonormal = [&](Doubles function) {
    constexpr double kMinNorm = 1e-6;  // Less is rounding error.
    for (const Doubles& earlier : basis) {
      const double projection = multiply(function, earlier);
      for (Index k = 0; k < count; ++k) function[k] -= projection * earlier[k];
    }
    const double norm = std::sqrt(multiply(function, function));
    for (double& value : function) value = norm > kMinNorm ? value / norm : 0;
    basis.push_back(std::move(function));
    return norm;
  };
  const LocationScale standard{0, 1, 0};
  Doubles knots;
  Doubles bandwidths;
  for (Index k = 0; k < count; ++k) {
    knots.push_back(kernels_.get_knot(k, standard));
    bandwidths.push_back(kernels_.get_kernel(k, standard, Support()).scale);
  }
  const double deviation = add_orthonormal(knots);
  if (deviation > 0)
    contraction_ = deviation / std::sqrt(square(deviation) + multiply(bandwidths, bandwidths));
  Doubles distances;
  Doubles cubes;
  for (const double z : basis.back()) {
    distances.push_back(std::abs(z));
    cubes.push_back(std::pow(std::clamp(z, -kMaxSkewnessZScore, kMaxSkewnessZScore), 3));
  }
  add_orthonormal(distances);
  add_orthonormal(cubes);
  skewness_scores_ = basis.back();
  for (double& score : skewness_scores_) score *= kSkewnessScoreScale;
}

void SmoothDensity::predict(const float* features, const LocationScale& row, const Support& support,
                            const HistogramEntry& own_entry, Mixture& out) const {
  const double tilt = skewness_.predict(features);
  const LocationScale contracted{row.location, contraction_ * row.scale, 0};
  double total = 0;
  for (Index k = 0; k < length(kernel_weights_); ++k) {
    const double own_weight = k == own_entry.residual_slot ? own_entry.weight : 0;
    const double weight =
        std::max(kernel_weights_[k] - own_weight, 0.0) * std::exp(tilt * skewness_scores_[k]);
    const StudentKernel kernel = kernels_.get_kernel(k, contracted, support);
    out.add_component(ComponentFamily::kStudent, {kernel.df, kernel.location, square(kernel.scale)},
                      weight);
    total += weight;
  }
  for (double& weight : out.weights) weight /= total;
  apply_bounds(support, out);
}

void SmoothDensity::serialize(Archive& archive) {
  archive.field("unit", unit_);
  archive.field("log_scale", log_scale_);
  archive.field("kernels", kernels_);
  archive.field("contraction", contraction_);
  archive.field("kernel_weights", kernel_weights_, kernels_.get_kernel_count());
  archive.field("skewness_scores", skewness_scores_, kernels_.get_kernel_count());
  archive.field("skewness", skewness_);
}

}  // namespace metatrees
