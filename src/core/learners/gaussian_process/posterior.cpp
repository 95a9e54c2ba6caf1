#include "learners/gaussian_process/posterior.h"

#include <array>

#include "common/dense.h"
#include "learners/split_search.h"

namespace metatrees {

void GaussianProcessPosterior::compute_linear_inputs(const float* scaled_row, float* inputs) const {
  for (Index j = 0; j < columns.size(); ++j) inputs[j] = columns[j].get_linear_value(scaled_row);
  inputs[columns.size()] = 1;
}

void GaussianProcessPosterior::compute_point(const float* scaled_row, float* scratch,
                                             float* point) const {
  for (Index d = 0; d < stationary_columns.size(); ++d)
    scratch[d] = warps[d].apply(columns[stationary_columns[d]].get_warped_value(scaled_row));
  kernel.compute_coordinates(scratch, point);
}

// Rows are sorted by leaf, so that a few rows share each pass over a leaf's coordinates.
void GaussianProcessPosterior::predict(const FeatureBlock& block, LearnerPredictions& out) const {
  constexpr Index kMaxGroupSize = 4;  // The number of points in one pass of compute_covariances().
  out.variances.assign(block.row_count, 0);
  if (nodes.empty()) return;
  const Index coordinate_count = kernel.get_coordinate_count();
  Floats scratch(kernel.get_dimension());
  Floats points(block.row_count * coordinate_count);
  std::vector<std::pair<int, int>> leaves_and_rows(block.row_count);
  for (int row = 0; row < block.row_count; ++row) {
    float* point = &points[row * coordinate_count];
    compute_point(block.get_scaled_row(row), scratch.data(), point);
    int index = 0;
    while (!nodes[index].is_leaf()) {
      const KdTreeNode& node = nodes[index];
      index = point[node.coordinate] < node.threshold ? node.left : node.right;
    }
    leaves_and_rows[row] = {index, row};
  }
  std::sort(leaves_and_rows.begin(), leaves_and_rows.end());

  NeighbourVariance neighbour_variance(*this);
  Floats group_points(kMaxGroupSize * coordinate_count);
  Floats linear_inputs(get_linear_input_size());
  Floats covariances;
  for (Index begin = 0; begin < block.row_count;) {
    const int leaf_index = leaves_and_rows[begin].first;
    const Index max_group_size = std::min(kMaxGroupSize, block.row_count - begin);
    Index group_size = 0;
    for (; group_size < max_group_size && leaves_and_rows[begin + group_size].first == leaf_index;
         ++group_size) {
      const Index row = leaves_and_rows[begin + group_size].second;
      std::copy_n(&points[row * coordinate_count], coordinate_count,
                  &group_points[group_size * coordinate_count]);
    }
    const KdTreeNode& leaf = nodes[leaf_index];
    const LeafSolution<const float> solution = view_solution(solutions.data(), leaf);
    const Index size = solution.coordinates.row_stride;
    covariances.resize(std::max(length(covariances), group_size * size));
    kernel.compute_covariances(group_points.data(), group_size, solution.coordinates, size,
                               {covariances.data(), size});

    for (Index k = 0; k < group_size; ++k) {
      const Index row = leaves_and_rows[begin + k].second;
      const float* row_covariances = &covariances[k * size];
      compute_linear_inputs(block.get_scaled_row(row), linear_inputs.data());
      float target = 0;
      for (Index output = 0; output < output_count; ++output) {
        target = dot(row_covariances, &solution.dual_coefficients(output, 0), size) +
                 dot(linear_inputs.data(), &solution.linear_coefficients(output, 0),
                     length(linear_inputs));
        out.scores[row * output_count + output] += inverse_transform.compute_score(target);
      }
      // The delta method. With several outputs the transform is linear, so any of them serves.
      const auto variance_factor =
          static_cast<float>(square(inverse_transform.compute_derivative(target)));
      out.variances[row] =
          variance_factor * neighbour_variance.compute_variance({row_covariances, leaf.row_count},
                                                                solution.coordinates);
    }
    begin += group_size;
  }
}

void GaussianProcessPosterior::serialize(Archive& archive) {
  archive.field("columns", columns);
  archive.field("kernel", kernel);
  archive.field("stationary_columns", stationary_columns, kernel.get_dimension());
  for (const int column : stationary_columns)
    archive.check(column >= 0 && column < columns.size(), "stationary_columns", "is out of range");
  archive.field("warps", warps, kernel.get_dimension());
  archive.field("noise_variance", noise_variance);
  archive.field("neighbour_count", neighbour_count);
  archive.field("inverse_transform", inverse_transform);
  archive.field("output_count", output_count);
  archive.field("nodes", nodes);
  archive.check(nodes.empty() || (neighbour_count > 0 &&
                                  neighbour_count <= NeighbourVariance::kMaxNeighbourCount),
                "neighbour_count", "is out of range");
  Index solution_size = 0;
  for (const KdTreeNode& node : nodes)
    solution_size += node.is_leaf() ? get_solution_size(node.row_count) : 0;
  archive.field("solutions", solutions, solution_size);
}

NeighbourVariance::NeighbourVariance(const GaussianProcessPosterior& posterior)
    : posterior_(posterior),
      neighbour_points_(kMaxNeighbourCount * posterior.kernel.get_coordinate_count()),
      neighbour_coordinates_(neighbour_points_.size()) {}

float NeighbourVariance::compute_variance(Span<const float> covariances,
                                          ConstPanelMatrix coordinates, Index excluded_begin,
                                          Index excluded_end) {
  // An insertion sort keeps the largest positive covariances, in decreasing order.
  std::array<float, kMaxNeighbourCount> largest{};
  std::array<Index, kMaxNeighbourCount> neighbours{};
  const Index last = posterior_.neighbour_count - 1;
  const auto bound_last = [&](Span<const float> values) {
    return std::nextafter(bound_ranked_value(values, static_cast<int>(last + 1)), 0.0F);
  };
  const float min_covariance = std::max(bound_last(covariances.head(excluded_begin)),
                                        bound_last(covariances.subspan(excluded_end)));
  const auto scan = [&](Index begin, Index end) {
    const auto find_next = [&](Index first) {
      return find_first_above(covariances.data, first, end,
                              std::max(largest[last], min_covariance));
    };
    for (Index i = find_next(begin); i < end; i = find_next(i + 1)) {
      Index rank = last;
      for (; rank > 0 && covariances[i] > largest[rank - 1]; --rank) {
        largest[rank] = largest[rank - 1];
        neighbours[rank] = neighbours[rank - 1];
      }
      largest[rank] = covariances[i];
      neighbours[rank] = i;
    }
  };
  scan(0, excluded_begin);
  scan(excluded_end, covariances.size);
  const Index count =
      std::count_if(largest.begin(), largest.end(), [](float value) { return value > 0; });

  const StationaryKernel& kernel = posterior_.kernel;
  const Index coordinate_count = kernel.get_coordinate_count();
  for (Index d = 0; d < coordinate_count; ++d) {
    for (Index k = 0; k < count; ++k) {
      const float value = coordinates(d, neighbours[k]);
      neighbour_points_[k * coordinate_count + d] = value;
      neighbour_coordinates_[d * kMaxNeighbourCount + k] = value;
    }
  }
  std::array<float, kMaxNeighbourCount * kMaxNeighbourCount> padded_matrix{};
  kernel.compute_covariances(neighbour_points_.data(), count,
                             {neighbour_coordinates_.data(), kMaxNeighbourCount},
                             kMaxNeighbourCount, {padded_matrix.data(), kMaxNeighbourCount});
  std::array<double, kMaxNeighbourCount * kMaxNeighbourCount> matrix{};
  std::array<double, kMaxNeighbourCount> whitened{};
  for (Index k = 0; k < count; ++k) {
    std::copy_n(&padded_matrix[k * kMaxNeighbourCount], count, &matrix[k * count]);
    matrix[k * (count + 1)] += posterior_.noise_variance;
    whitened[k] = largest[k];
  }
  factorise_cholesky(matrix.data(), count);
  solve_lower(matrix.data(), count, whitened.data());
  const double explained_variance = dot(whitened.data(), whitened.data(), count);
  return static_cast<float>(std::max(kernel.get_variance() - explained_variance, 0.0));
}

}  // namespace metatrees
