// Moves the mean of a univariate Student mixture without moving its components or point masses.
// Each weight is multiplied by 1 + tilt * g, where g is a bounded, increasing function of its
// location, with mean 0. The mixture's mean is linear in the tilt.
#ifndef METATREES_DISTRIBUTIONS_TILT_H
#define METATREES_DISTRIBUTIONS_TILT_H
#include "distributions/student.h"

namespace metatrees {

// In standard deviations; chosen empirically. |g| stays below twice this, so weights stay positive
// up to kMaxTilt.
constexpr double kMaxTiltScore = 3;
constexpr double kMaxTilt = 0.16;

// The moments of a mixture, taking each component's location and scale for its mean and standard
// deviation.
struct ApproximateMoments {
  double mean = 0;
  double scale = 0;

  explicit ApproximateMoments(const Mixture& mixture) {
    for (Index c = 0; c < mixture.size(); ++c) mean += mixture.weights[c] * mixture[c][1];
    for (const PointMass& point : mixture.point_masses) mean += point.mass * point.value;
    double variance = 0;
    for (Index c = 0; c < mixture.size(); ++c)
      variance += mixture.weights[c] * (square(mixture[c][1] - mean) + mixture[c][2]);
    for (const PointMass& point : mixture.point_masses)
      variance += point.mass * square(point.value - mean);
    scale = std::sqrt(variance);
  }

  // The standardised `value`, smoothly bounded.
  double compute_score(double value) const {
    const double distance = value - mean;
    return scale > 0 ? distance / std::sqrt(square(scale) + square(distance * (1 / kMaxTiltScore)))
                     : 0;
  }
};

inline void tilt_mixture(const ApproximateMoments& moments, double tilt, Mixture& mixture) {
  tilt = std::clamp(tilt, -kMaxTilt, kMaxTilt);
  Doubles scores(mixture.size() + length(mixture.point_masses));
  double* point_scores = scores.data() + mixture.size();
  double mean_score = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    scores[c] = moments.compute_score(mixture[c][1]);
    mean_score += mixture.weights[c] * scores[c];
  }
  for (Index k = 0; k < length(mixture.point_masses); ++k) {
    point_scores[k] = moments.compute_score(mixture.point_masses[k].value);
    mean_score += mixture.point_masses[k].mass * point_scores[k];
  }
  for (Index c = 0; c < mixture.size(); ++c)
    mixture.weights[c] *= 1 + tilt * (scores[c] - mean_score);
  for (Index k = 0; k < length(mixture.point_masses); ++k)
    mixture.point_masses[k].mass *= 1 + tilt * (point_scores[k] - mean_score);
}

// Gives `mixture` a `mean` that lies between those of its components and point masses, by tilts of
// kMaxTilt. The weights are interpolated within the step that passes `mean`, which is nearly always
// the first.
inline void tilt_to_mean(double mean, Mixture& mixture) {
  constexpr int kMaxStepCount = 1000;
  double previous_mean = compute_mixture_mean(mixture);
  for (int step = 0; step < kMaxStepCount && previous_mean != mean; ++step) {
    const Doubles previous_weights = mixture.weights;
    const std::vector<PointMass> previous_points = mixture.point_masses;
    tilt_mixture(ApproximateMoments(mixture), std::copysign(kMaxTilt, mean - previous_mean),
                 mixture);
    const double next_mean = compute_mixture_mean(mixture);
    const double excess = (next_mean - mean) / (next_mean - previous_mean);
    previous_mean = next_mean;
    if (!(excess >= 0 && excess <= 1)) continue;
    for (Index c = 0; c < mixture.size(); ++c)
      mixture.weights[c] += excess * (previous_weights[c] - mixture.weights[c]);
    for (Index k = 0; k < length(previous_points); ++k) {
      double& mass = mixture.point_masses[k].mass;
      mass += excess * (previous_points[k].mass - mass);
    }
    return;
  }
}

}  // namespace metatrees
#endif
