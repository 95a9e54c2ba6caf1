// A fitted Gaussian process, and its predictions. A k-d tree partitions the training rows, and each
// leaf has an exact Gaussian process of its own, so the cost of fitting is linear in the rows.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_POSTERIOR_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_POSTERIOR_H
#include "learners/gaussian_process/covariance.h"
#include "learners/gaussian_process/input_warp.h"
#include "learners/gaussian_process/targets.h"
#include "learners/input_columns.h"

namespace metatrees {

struct KdTreeNode {
  static constexpr const char* kLayout = "iiifii";
  int coordinate = -1;  // Negative at a leaf.
  int left = -1;        // For a coordinate below the threshold.
  int right = -1;
  float threshold = 0;
  int solution_offset = 0;  // At a leaf, into GaussianProcessPosterior::solutions.
  int row_count = 0;        // At a leaf.

  bool is_leaf() const { return coordinate < 0; }
};

// The three consecutive row-major matrices of one leaf. The first two have a column for each of the
// leaf's training rows, padded with zeros to a multiple of kPanelWidth.
template <class Real>
struct LeafSolution {
  StridedMatrix<Real> coordinates;
  StridedMatrix<Real> dual_coefficients;    // K^-1 y, in a row for each output.
  StridedMatrix<Real> linear_coefficients;  // A row for each output.
};

struct GaussianProcessPosterior {
  Array<InputColumn> columns;
  Array<int> stationary_columns;  // Indices into `columns`.
  Array<InputWarp> warps;         // For each of those.
  StationaryKernel kernel;
  float noise_variance = 0;
  Index neighbour_count = 0;
  InverseTargetTransform inverse_transform;
  Index output_count = 0;
  Array<KdTreeNode> nodes;  // The root is first. Empty for a process that predicts the null scores.
  Array<float> solutions;

  // The columns' linear values, then a 1, then padding.
  Index get_linear_input_size() const { return round_up(columns.size() + 1, kPanelWidth); }
  void compute_linear_inputs(const float* scaled_row, float* inputs) const;
  // `scratch` holds kernel.get_dimension() values.
  void compute_point(const float* scaled_row, float* scratch, float* point) const;

  Index get_solution_size(Index row_count) const {
    return (kernel.get_coordinate_count() + output_count) * round_up(row_count, kPanelWidth) +
           output_count * get_linear_input_size();
  }
  template <class Real>
  LeafSolution<Real> view_solution(Real* all_solutions, const KdTreeNode& leaf) const {
    const Index size = round_up(leaf.row_count, kPanelWidth);
    Real* coordinates = all_solutions + leaf.solution_offset;
    Real* dual_coefficients = coordinates + kernel.get_coordinate_count() * size;
    Real* linear_coefficients = dual_coefficients + output_count * size;
    return {{coordinates, size},
            {dual_coefficients, size},
            {linear_coefficients, get_linear_input_size()}};
  }

  // Adds to the scores of `out`, and sets its variances.
  void predict(const FeatureBlock& block, LearnerPredictions& out) const;
  void serialize(Archive& archive);
};

// The exact posterior variance costs the square of the rows. This conditions only on the rows of
// largest covariance (Vecchia, 1988), and omits the linear kernel.
class NeighbourVariance {
 public:
  static constexpr Index kMaxNeighbourCount = kFloatPadding;

  explicit NeighbourVariance(const GaussianProcessPosterior& posterior);

  // `covariances` are those of a point with the columns of `coordinates`. The indices from
  // `excluded_begin` to before `excluded_end` are not conditioned on.
  float compute_variance(Span<const float> covariances, ConstPanelMatrix coordinates,
                         Index excluded_begin = 0, Index excluded_end = 0);

 private:
  const GaussianProcessPosterior& posterior_;
  Floats neighbour_points_;       // Neighbours by coordinates.
  Floats neighbour_coordinates_;  // Its transpose.
};

}  // namespace metatrees
#endif
