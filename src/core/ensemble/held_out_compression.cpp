#include "ensemble/held_out_compression.h"

#include "distributions/component_pooling.h"
#include "distributions/multivariate_student.h"

namespace metatrees {
namespace {

// A long discrete support has hundreds of point masses too small to affect any score of `response`.
void drop_negligible_point_masses(Mixture& mixture, double response) {
  constexpr Index kMaxUnprunedCount = 12;
  constexpr double kMinMass = 1e-6;
  if (length(mixture.point_masses) <= kMaxUnprunedCount) return;
  std::vector<PointMass> kept;
  double remaining_mass = 1;
  for (const PointMass& point : mixture.point_masses) {
    if (point.mass < kMinMass && point.value != response) {
      remaining_mass -= point.mass;
    } else {
      kept.push_back(point);
    }
  }
  for (PointMass& point : kept) point.mass /= remaining_mass;
  for (double& weight : mixture.weights) weight /= remaining_mass;
  mixture.point_masses = std::move(kept);
}

// Replaces the components by one of the same mean and covariance, if that is finite.
void collapse_student_components(Mixture& mixture) {
  MultivariateStudentMixture joint;
  joint.set_mixture(mixture);
  const Doubles covariance = joint.covariance();
  if (!std::isfinite(covariance[0])) return;
  double inverse_df = 0;
  for (Index c = 0; c < mixture.size(); ++c) inverse_df += mixture.weights[c] / mixture[c][0];
  pool_components(0, mixture);
  mixture[0][0] = 1 / inverse_df;
  double* scale = mixture[0] + 1 + mixture.get_dimension();
  for (Index j = 0; j < length(covariance); ++j) scale[j] = (1 - 2 * inverse_df) * covariance[j];
}

}  // namespace

void compress_held_out_mixture(Mixture& mixture, double response) {
  // From here on, the scale matrices would be most of the size of a fit.
  constexpr Index kMinCollapsedDimension = 8;
  drop_negligible_point_masses(mixture, response);
  const bool has_many_outcomes = mixture.family == ComponentFamily::kStudent &&
                                 mixture.get_dimension() >= kMinCollapsedDimension;
  if (has_many_outcomes) collapse_student_components(mixture);
  if (mixture.family == ComponentFamily::kCategorical) pool_components(0, mixture);
}

}  // namespace metatrees
