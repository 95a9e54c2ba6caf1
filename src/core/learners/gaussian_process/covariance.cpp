#include "learners/gaussian_process/covariance.h"

#define METATREES_KERNELS "learners/gaussian_process/covariance_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

void StationaryKernel::compute_coordinates(const float* inputs, float* point) const {
  const Index dimension = get_dimension();
  for (Index d = 0; d < dimension; ++d) {
    float coordinate = 0;
    for (Index j = 0; j < dimension; ++j)
      coordinate += inputs[j] * matern_projection[d * dimension + j];
    point[d] = coordinate;
    point[dimension + d] = exponential_scales[d] * inputs[d];
  }
}

void StationaryKernel::compute_covariances(const float* points, Index point_count,
                                           ConstPanelMatrix others, Index other_count,
                                           PanelMatrix out) const {
  METATREES_KERNEL(compute_covariances)(*this, points, point_count, others, other_count, out);
}

void StationaryKernel::compute_covariance_terms(ConstPanelMatrix coordinates, Index size,
                                                float* out) const {
  const Index count = get_coordinate_count();
  Floats points(size * count);
  for (Index d = 0; d < count; ++d) {
    for (Index i = 0; i < size; ++i) points[i * count + d] = coordinates(d, i);
  }
  METATREES_KERNEL(compute_covariance_terms)(*this, points.data(), coordinates, size, out);
}

void StationaryKernel::serialize(Archive& archive) {
  archive.field("exponential_scales", exponential_scales);
  archive.field("matern_projection", matern_projection, get_dimension() * get_dimension());
  archive.field("matern_variance", matern_variance);
  archive.field("exponential_variance", exponential_variance);
}

float bound_ranked_value(Span<const float> values, int rank) {
  return METATREES_KERNEL(bound_ranked_value)(values.data, values.size, rank);
}

Index find_first_above(const float* values, Index begin, Index end, float threshold) {
  return METATREES_KERNEL(find_first_above)(values, begin, end, threshold);
}

}  // namespace metatrees
