// The covariance function of the Gaussian process, which all outputs share. It is the sum of a
// Matern 5/2 kernel on a linear map of the warped inputs, an exponential kernel on those inputs
// with a scale for each, a linear kernel and noise (Rasmussen and Williams, 2006, chapter 4).
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_COVARIANCE_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_COVARIANCE_H
#include "common/archive.h"
#include "learners/panel_matrix.h"

namespace metatrees {

// The noise variance of the rows that pad a matrix, which makes their influence negligible.
constexpr float kPaddingNoiseVariance = 1e7F;

// The first two kernels. A point has 2 d coordinates: d for each, in which its length scale is 1.
struct StationaryKernel {
  Array<float> matern_projection;   // d by d, row-major: from the inputs to the coordinates.
  Array<float> exponential_scales;  // d.
  float matern_variance = 0;
  float exponential_variance = 0;

  Index get_dimension() const { return exponential_scales.size(); }
  Index get_coordinate_count() const { return 2 * get_dimension(); }
  float get_variance() const { return matern_variance + exponential_variance; }
  void compute_coordinates(const float* inputs, float* point) const;

  // Entry (i, j) of `out` is the covariance of row i of `points` and column j of `others`.
  // `other_count` is a multiple of kFloatPadding.
  void compute_covariances(const float* points, Index point_count, ConstPanelMatrix others,
                           Index other_count, PanelMatrix out) const;

  // Writes four consecutive matrices for all pairs of the `size` columns of `coordinates`: the
  // Matern and the exponential kernel, then their derivatives in the squared distance. `size` is a
  // multiple of kFloatPadding.
  void compute_covariance_terms(ConstPanelMatrix coordinates, Index size, float* out) const;

  void serialize(Archive& archive);
};

struct CovarianceFunction {
  StationaryKernel stationary;
  float linear_variance = 0;  // Of each coefficient.
  float noise_variance = 0;   // For a row of weight 1.
};

// A non-negative lower bound, usually tight, on the `rank`-th largest of the non-negative `values`,
// where the largest has rank 1.
float bound_ranked_value(Span<const float> values, int rank);

// The first index from `begin` at which `values` exceeds `threshold`, or `end` if none before it
// does.
Index find_first_above(const float* values, Index begin, Index end, float threshold);

}  // namespace metatrees
#endif
