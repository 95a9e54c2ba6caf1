#include "tree/continuous_response.h"

#include "distributions/discretisation.h"
#include "distributions/student.h"
#include "distributions/tilt.h"

namespace metatrees {
namespace {

// Indices of the parameters of a univariate Student t component.
constexpr Index kDf = 0;
constexpr Index kLocation = 1;
constexpr Index kSquaredScale = 2;

// Limits and tolerances of recentre_mean(). The tolerances bound squared error / squared scale.
constexpr int kMaxScaleHalvings = 20;
constexpr int kMaxSecantIterations = 30;
constexpr double kMinSecantSlope = 1e-3;
constexpr double kConvergenceTolerance = 1e-16;
constexpr double kAcceptanceTolerance = 1e-10;

}  // namespace

void ContinuousResponseModel::predict_observation(const Mixture& leaf_mixture, Mixture& out) {
  Mixture& continuous = support_points.empty() ? out : scratch_;
  if (noise.size() == 0) {
    continuous = leaf_mixture;
  } else {
    merger_.merge(leaf_mixture, merged_);
    continuous.clear();
    continuous.point_masses = leaf_mixture.point_masses;
    for (Index c = 0; c < merged_.size(); ++c) {
      const double* leaf = merged_[c];
      for (Index k = 0; k < noise.size(); ++k) {
        const double location = leaf[kLocation] + noise.shift[k] * std::sqrt(leaf[kSquaredScale]);
        const double squared_scale = leaf[kSquaredScale] * square(noise.scale[k]);
        continuous.add_component(ComponentFamily::kStudent, {leaf[kDf], location, squared_scale},
                                 merged_.weights[c] * noise.weight[k]);
      }
    }
  }
  continuous.lower = lower;
  continuous.upper = upper;
  const Span<const double> points =
      is_lattice ? extend_lattice(continuous, support_points, lattice_points_)
                 : Span<const double>(support_points);
  if (points.size > 0) {
    discretise_to_support(continuous, points, unseen_value_probability, out);
  } else if (is_lattice) {
    out = continuous;
  }
  if (tilt != 0) tilt_mixture(ApproximateMoments(out), tilt, out);
  out.limits = limits;
}

// The mean of a truncated Student t cannot come arbitrarily close to a bound. If no shift attains
// the target, the squared scales are halved and the search is repeated.
void ContinuousResponseModel::recentre_mean(const Mixture& observation, Mixture& mean_mixture) {
  if (noise.size() > 0) {
    merger_.merge(mean_mixture, merged_);
    mean_mixture = merged_;
  }
  const double target_mean = compute_mixture_mean(observation);
  Mixture& unshifted = scratch_;
  unshifted = mean_mixture;
  for (int attempt = 1; attempt <= kMaxScaleHalvings; ++attempt) {
    const bool has_converged = shift_to_mean(target_mean, mean_mixture);
    if (has_converged || attempt == kMaxScaleHalvings) return;
    for (Index c = 0; c < unshifted.size(); ++c) unshifted[c][kSquaredScale] /= 2;
    mean_mixture = unshifted;
  }
}

// Truncates `mixture` to the bounds and shifts it to `target_mean`. Truncation makes the mean
// nonlinear in the shift, so this uses the secant method. Returns false if it does not converge.
bool ContinuousResponseModel::shift_to_mean(double target_mean, Mixture& mixture) const {
  double error = target_mean - compute_mixture_mean(mixture);
  double shift = error;
  mixture.lower = lower;
  mixture.upper = upper;
  for (int iteration = 0; iteration < kMaxSecantIterations; ++iteration) {
    if (!std::isfinite(shift)) return true;
    for (Index c = 0; c < mixture.size(); ++c) mixture[c][kLocation] += shift;
    if (!mixture.is_bounded()) return true;
    const double previous_error = error;
    error = target_mean - compute_mixture_mean(mixture);
    if (square(error) < kConvergenceTolerance * mixture[0][kSquaredScale]) return true;
    const double slope = iteration == 0 ? 1 : (previous_error - error) / shift;
    if (!(slope > kMinSecantSlope)) break;
    shift = error / slope;
  }
  return square(error) < kAcceptanceTolerance * mixture[0][kSquaredScale];
}

}  // namespace metatrees
