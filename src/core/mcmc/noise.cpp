#include "mcmc/noise.h"

#include "common/special.h"
#include "distributions/tail_components.h"

namespace metatrees {
namespace {

// These were chosen empirically.
constexpr Index kMinNoiseSampleSize = 30;
constexpr Index kMaxNoiseComponentCount = 5;
constexpr int kMaxEmIterations = 60;
constexpr double kEmTolerance = 0.03;  // On the increase in log likelihood.

// Each row's density is a double mixture, over its leave-one-out components and the noise
// components.
class NoiseMixtureFitter {
 public:
  NoiseMixtureFitter(const std::vector<LooObservation>& observations, double min_scale)
      : observations_(observations) {
    Doubles scales;
    for (const LooObservation& observation : observations) {
      for (const LooComponent& component : observation.components) {
        StandardisedResidual residual;
        residual.value = (observation.y - component.location) / component.scale;
        residual.df = component.df;
        residual.peak_density =
            component.weight / component.scale * std::exp(log_student_density(0, component.df, 1));
        residuals_.push_back(residual);
        scales.push_back(component.scale);
      }
    }
    const auto median = scales.begin() + length(scales) / 2;
    std::nth_element(scales.begin(), median, scales.end());
    median_scale_ = *median;
    min_relative_scale_ = std::max(kMinRelativeScale, min_scale / median_scale_);
  }

  // The lower limit on NoiseMixture::scale.
  double get_min_relative_scale() const { return min_relative_scale_; }

  // The weights halve from one component to the next, and the scales increase from kMinInitialScale
  // to a fraction of the largest residual.
  NoiseMixture make_initial_mixture(Index component_count) const {
    double max_scale = kMinWidestInitialScale;
    for (const StandardisedResidual& residual : residuals_) {
      max_scale = std::max(max_scale, std::abs(residual.value) / kMaxInitialResidual);
    }
    NoiseMixture mixture;
    mixture.shift.assign(component_count, 0);
    mixture.scale.assign(component_count, 1);
    for (Index k = 0; k < component_count; ++k) {
      mixture.weight.push_back(std::pow(0.5, std::min(k + 1, component_count - 1)));
      if (component_count == 1) continue;
      const double fraction = static_cast<double>(k) / static_cast<double>(component_count - 1);
      mixture.scale[k] =
          kMinInitialScale * std::pow(max_scale / kMinInitialScale, square(fraction));
    }
    return mixture;
  }

  // Updates `mixture`, and returns its log likelihood before the update.
  double run_em_iteration(NoiseMixture& mixture) {
    std::vector<ExpectedStatistics> statistics(mixture.size());
    const double log_likelihood = run_expectation_step(mixture, statistics);
    run_maximisation_step(statistics, mixture);
    return log_likelihood;
  }

 private:
  // These were chosen empirically.
  static constexpr double kMinRelativeScale = 0.05;
  static constexpr double kPseudoCount = 0.5;
  static constexpr double kMinInitialScale = 0.5;
  static constexpr double kMinWidestInitialScale = 2;
  static constexpr double kMaxInitialResidual = 3;  // In scales of the widest component.
  // Keeps the log likelihood of an extreme outlier finite.
  static constexpr double kDensityFloor = 1e-40;

  // The residual of a row under one of its leave-one-out components.
  struct StandardisedResidual {
    double value;
    double df;
    double peak_density;  // The component's weight times its density at its mode.
  };

  // Sums for one noise component, with responsibilities r, latent precisions u, and deviations e of
  // the residuals from the component's shift.
  struct ExpectedStatistics {
    double count = 0;              // sum r
    double precision = 0;          // sum r u
    double deviation = 0;          // sum r u e
    double squared_deviation = 0;  // sum r u e^2
  };

  double run_expectation_step(const NoiseMixture& mixture,
                              std::vector<ExpectedStatistics>& statistics) {
    const Index component_count = mixture.size();
    double log_likelihood = 0;
    const StandardisedResidual* residuals = residuals_.data();
    for (const LooObservation& observation : observations_) {
      const Index residual_count = length(observation.components);
      densities_.resize(residual_count * component_count);
      latent_precisions_.resize(residual_count * component_count);
      // Densities are multiplied by median_scale_, so kDensityFloor does not depend on units.
      double total_density = 0;
      for (Index c = 0; c < residual_count; ++c) {
        const StandardisedResidual& residual = residuals[c];
        for (Index k = 0; k < component_count; ++k) {
          const Index i = c * component_count + k;
          const double z = (residual.value - mixture.shift[k]) / mixture.scale[k];
          const double kernel_base = 1 + square(z) / residual.df;
          densities_[i] = residual.peak_density * median_scale_ * mixture.weight[k] /
                          mixture.scale[k] *
                          std::exp(-(residual.df + 1) / 2 * std::log(kernel_base));
          latent_precisions_[i] = (1 + 1 / residual.df) / kernel_base;
          total_density += densities_[i];
        }
      }
      total_density += kDensityFloor;
      log_likelihood += observation.weight * std::log(total_density / median_scale_);
      for (Index c = 0; c < residual_count; ++c) {
        for (Index k = 0; k < component_count; ++k) {
          const Index i = c * component_count + k;
          const double responsibility = observation.weight * densities_[i] / total_density;
          const double precision = responsibility * latent_precisions_[i];
          const double deviation = residuals[c].value - mixture.shift[k];
          statistics[k].count += responsibility;
          statistics[k].precision += precision;
          statistics[k].deviation += precision * deviation;
          statistics[k].squared_deviation += precision * square(deviation);
        }
      }
      residuals += residual_count;
    }
    return log_likelihood;
  }

  // Each component is regularised by kPseudoCount observations with squared deviation 1 + shift^2.
  void run_maximisation_step(const std::vector<ExpectedStatistics>& statistics,
                             NoiseMixture& mixture) const {
    double total_count = 0;
    for (const ExpectedStatistics& sums : statistics) total_count += sums.count + kPseudoCount;
    for (Index k = 0; k < mixture.size(); ++k) {
      const ExpectedStatistics& sums = statistics[k];
      const double count = sums.count + kPseudoCount;
      const double shift_increment = sums.deviation / (sums.precision + kPseudoCount);
      mixture.weight[k] = count / total_count;
      mixture.shift[k] += shift_increment;
      const double sum_of_squares = sums.squared_deviation - shift_increment * sums.deviation +
                                    kPseudoCount * (1 + square(mixture.shift[k]));
      mixture.scale[k] = std::max(std::sqrt(sum_of_squares / count), min_relative_scale_);
    }
  }

  const std::vector<LooObservation>& observations_;
  std::vector<StandardisedResidual> residuals_;  // Of all observations, concatenated.
  double median_scale_;
  double min_relative_scale_;
  // Scratch buffers for one observation.
  Doubles densities_;
  Doubles latent_precisions_;
};

WeightedResidual compute_loo_residual(const LooObservation& observation) {
  double total_weight = 0;
  double residual = 0;
  double scale = 0;
  for (const LooComponent& component : observation.components) {
    total_weight += component.weight;
    residual += component.weight * (observation.y - component.location);
    scale += component.weight * component.scale;
  }
  if (total_weight == 0) return {0, 1, observation.weight};
  return {residual / total_weight, scale / total_weight, observation.weight};
}

NoiseFit fit_bulk_mixture(const std::vector<LooObservation>& observations, double min_scale,
                          const Runtime& runtime) {
  NoiseMixture best_mixture{/*weight=*/{1}, /*shift=*/{0}, /*scale=*/{1}};
  if (length(observations) < kMinNoiseSampleSize) return {best_mixture, 0};
  NoiseMixtureFitter fitter(observations, min_scale);
  double total_weight = 0;
  for (const LooObservation& observation : observations) total_weight += observation.weight;
  const double log_sample_size = std::log(std::max<double>(total_weight, kMinNoiseSampleSize));

  // The identity mixture has no free parameters, and so no penalty.
  NoiseMixture mixture = best_mixture;
  double max_score = fitter.run_em_iteration(mixture);
  const Index max_component_count =
      fitter.get_min_relative_scale() < 1 ? kMaxNoiseComponentCount : 0;
  for (Index component_count = 1; component_count <= max_component_count; ++component_count) {
    mixture = fitter.make_initial_mixture(component_count);
    double log_likelihood = -kInfinity;
    for (int iteration = 0; iteration < kMaxEmIterations; ++iteration) {
      runtime.check_cancelled();
      const double previous_log_likelihood = log_likelihood;
      log_likelihood = fitter.run_em_iteration(mixture);
      if (log_likelihood - previous_log_likelihood < kEmTolerance) break;
    }
    const auto parameter_count = static_cast<double>(3 * component_count - 1);
    const double score = log_likelihood - parameter_count * log_sample_size / 2;
    if (score > max_score) {
      max_score = score;
      best_mixture = mixture;
    } else if (component_count > 1) {
      break;
    }
  }
  return {best_mixture, max_score / total_weight};
}

}  // namespace

NoiseFit fit_noise_mixture(const std::vector<LooObservation>& observations, double min_scale,
                           const Runtime& runtime) {
  std::vector<WeightedResidual> residuals;
  residuals.reserve(observations.size());
  for (const LooObservation& observation : observations)
    residuals.push_back(compute_loo_residual(observation));
  const std::vector<int> is_tail = find_tail_residuals(residuals);
  std::vector<LooObservation> bulk;
  std::vector<LooObservation> tail;
  std::vector<WeightedResidual> tail_residuals;
  double total_weight = 0;
  double bulk_weight = 0;
  for (Index i = 0; i < length(observations); ++i) {
    total_weight += observations[i].weight;
    if (is_tail[i] != 0) {
      tail.push_back(observations[i]);
      tail_residuals.push_back(residuals[i]);
    } else {
      bulk.push_back(observations[i]);
      bulk_weight += observations[i].weight;
    }
  }
  NoiseFit fit = fit_bulk_mixture(bulk, min_scale, runtime);
  if (tail.empty()) return fit;
  NoiseMixture& mixture = fit.mixture;
  for (double& weight : mixture.weight) weight *= bulk_weight / total_weight;
  for (const WeightedResidual& bin : bin_tail_residuals(tail_residuals)) {
    mixture.weight.push_back(bin.weight / total_weight);
    mixture.shift.push_back(bin.residual / bin.scale);
    mixture.scale.push_back(kTailBandwidthRatio * std::abs(mixture.shift.back()));
  }
  NoiseMixture scratch = mixture;
  const double tail_log_likelihood = NoiseMixtureFitter(tail, min_scale).run_em_iteration(scratch);
  const double bulk_score = fit.log_score + std::log(bulk_weight / total_weight);
  fit.log_score = (bulk_weight * bulk_score + tail_log_likelihood) / total_weight;
  return fit;
}

}  // namespace metatrees
