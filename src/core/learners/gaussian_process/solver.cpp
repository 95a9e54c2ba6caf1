#include "learners/gaussian_process/solver.h"

#include "learners/gaussian_process/hyperparameters.h"
#include "learners/split_search.h"

namespace metatrees {
namespace {

class GaussianProcessSolver {
 public:
  // `posterior` has all but its nodes and solutions.
  GaussianProcessSolver(const LearnerInputs& inputs, const RegressionTargets& targets,
                        const CovarianceFunction& covariance, const std::vector<int>& rows,
                        GaussianProcessPosterior& posterior, LearnerPredictions& out_of_fold)
      : data_(inputs.data),
        targets_(targets),
        covariance_(covariance),
        posterior_(posterior),
        out_of_fold_(out_of_fold),
        coordinate_count_(posterior.kernel.get_coordinate_count()),
        fold_count_(inputs.folds.size),
        rows_(rows),
        row_folds_(data_.row_count),
        point_indices_(data_.row_count),
        points_(length(rows) * coordinate_count_),
        errors_(data_.row_count) {
    for (int fold = 0; fold < fold_count_; ++fold) {
      for (const int row : inputs.folds[fold].validation_rows) row_folds_[row] = fold;
    }
    Floats scratch(posterior.kernel.get_dimension());
    for (int i = 0; i < length(rows); ++i) {
      point_indices_[rows[i]] = i;
      posterior.compute_point(data_.get_scaled_row(rows[i]), scratch.data(),
                              &points_[i * coordinate_count_]);
    }
  }

  void solve(Index max_leaf_row_count, Runtime& runtime) {
    build_subtree(rows_, max_leaf_row_count);
    Floats solutions(solution_size_);
    runtime.parallel_for(length(nodes_), [&](Index index, int) {
      if (nodes_[index].row_count > 0)
        solve_leaf(node_rows_[index], posterior_.view_solution(solutions.data(), nodes_[index]));
    });
    posterior_.nodes = nodes_;
    posterior_.solutions = std::move(solutions);
  }

  void compute_diagnostics(LearnerDiagnostics& diagnostics) const {
    double leave_one_out_error = 0;
    double out_of_fold_error = 0;
    double squared_difference = 0;
    double variance = 1e-300;
    for (const int row : rows_) {
      leave_one_out_error += errors_[row].leave_one_out;
      out_of_fold_error += errors_[row].out_of_fold;
      squared_difference += errors_[row].squared_difference;
      variance += std::max(out_of_fold_.variances[row], 0.0F);
    }
    // Adding the last of k folds changes a posterior mean by about 1 / k of its sampling variance.
    diagnostics.sampling_variance_ratio =
        std::min(static_cast<double>(fold_count_) * squared_difference / variance,
                 kGaussianProcess.max_sampling_variance_ratio);
    // Leaving out one row of a cluster says nothing about the error on a new cluster.
    if (!data_.has_clusters() && out_of_fold_error > 0)
      diagnostics.loo_to_cv_error_ratio = leave_one_out_error / out_of_fold_error;
  }

 private:
  struct RowErrors {
    float leave_one_out = 0;  // These two are absolute errors of the targets, summed over outputs.
    float out_of_fold = 0;
    float squared_difference = 0;  // Of the two scores, averaged over outputs.
  };

  const float* get_point(int row) const {
    return &points_[point_indices_[row] * coordinate_count_];
  }

  // The coordinate along which the covariance decays most between consecutive `rows`, which are in
  // random order.
  int find_widest_coordinate(RowIndices rows) const {
    const StationaryKernel& kernel = posterior_.kernel;
    Doubles spreads(coordinate_count_);
    for (Index i = 0; i < rows.size; ++i) {
      const float* point = get_point(rows[i]);
      const float* next_point = get_point(rows[(i + 1) % rows.size]);
      for (Index d = 0; d < coordinate_count_; ++d)
        spreads[d] += std::abs(point[d] - next_point[d]);
    }
    for (Index d = 0; d < coordinate_count_; ++d) {
      const bool is_matern = d < kernel.get_dimension();
      spreads[d] *= std::sqrt(is_matern ? kernel.matern_variance : kernel.exponential_variance);
    }
    return static_cast<int>(std::max_element(spreads.begin(), spreads.end()) - spreads.begin());
  }

  int add_node(const KdTreeNode& node, RowIndices rows) {
    nodes_.push_back(node);
    node_rows_.push_back(rows);
    return static_cast<int>(nodes_.size()) - 1;
  }

  // Returns the index of the subtree's root. The leaves get about equal numbers of rows.
  int build_subtree(RowIndices rows, Index max_row_count) {
    const Index leaf_count = (rows.size + max_row_count - 1) / max_row_count;
    KdTreeNode node;
    if (leaf_count <= 1) {
      node.solution_offset = static_cast<int>(solution_size_);
      node.row_count = static_cast<int>(rows.size);
      solution_size_ += posterior_.get_solution_size(rows.size);
      return add_node(node, rows);
    }

    node.coordinate = find_widest_coordinate(rows);
    Floats values(rows.size);
    for (Index i = 0; i < rows.size; ++i) values[i] = get_point(rows[i])[node.coordinate];
    const Index rank = rows.size * (leaf_count / 2) / leaf_count;
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    node.threshold = values[rank];
    if (node.threshold == *std::min_element(values.begin(), values.end()))
      node.threshold = std::nextafter(node.threshold, std::numeric_limits<float>::max());
    std::vector<int> scratch(rows.size);
    const Index left_count = partition_rows(rows, scratch.data(), [&](int row) {
      return get_point(row)[node.coordinate] < node.threshold;
    });
    // The points are all equal, so a sample of them represents the rest.
    if (left_count == rows.size) return build_subtree(rows.head(max_row_count), max_row_count);

    const int index = add_node(node, rows);
    node.left = build_subtree(rows.head(left_count), max_row_count);
    node.right = build_subtree(rows.subspan(left_count), max_row_count);
    nodes_[index] = node;
    return index;
  }

  // Writes the stationary kernels' covariances between `rows` to `matrix`, and zeros in its
  // padding.
  void compute_stationary_covariances(RowIndices rows, ConstPanelMatrix coordinates,
                                      PanelMatrix matrix) const {
    const Index size = coordinates.row_stride;
    Floats points(rows.size * coordinate_count_);
    for (Index i = 0; i < rows.size; ++i)
      std::copy_n(get_point(rows[i]), coordinate_count_, &points[i * coordinate_count_]);
    posterior_.kernel.compute_covariances(points.data(), rows.size, coordinates, size, matrix);
    for (Index i = 0; i < size; ++i) std::fill(&matrix(i, rows.size), &matrix(i, size), 0.0F);
  }

  // Adds the linear kernel, the jitter and the noise to `matrix`, and factorises it.
  bool try_complete_and_factorise(RowIndices rows, ConstPanelMatrix linear_inputs, float jitter,
                                  PanelMatrix matrix) const {
    const Index size = linear_inputs.row_stride;
    for (Index j = 0; j < size; j += kPanelWidth) {
      multiply_add(linear_inputs.transpose(), linear_inputs.offset(0, j), matrix.offset(0, j),
                   j + kPanelWidth, posterior_.columns.size() + 1, kPanelWidth,
                   covariance_.linear_variance);
    }
    for (Index i = 0; i < rows.size; ++i)
      matrix(i, i) = matrix(i, i) * (1 + jitter) +
                     covariance_.noise_variance / static_cast<float>(data_.get_weight(rows[i]));
    for (Index i = rows.size; i < size; ++i) matrix(i, i) = kPaddingNoiseVariance;
    // In exact arithmetic a squared pivot is at least the jitter; half of it allows for rounding.
    return try_factorise_upper(matrix, size, jitter * posterior_.kernel.get_variance() / 2);
  }

  void solve_leaf(RowIndices rows, const LeafSolution<float>& solution) {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](int a, int b) { return row_folds_[a] < row_folds_[b]; });
    std::vector<Index> fold_offsets(std::max<Index>(fold_count_, 1) + 1);
    for (const int row : rows) ++fold_offsets[row_folds_[row] + 1];
    for (Index fold = 1; fold < length(fold_offsets); ++fold)
      fold_offsets[fold] += fold_offsets[fold - 1];

    const Index size = solution.coordinates.row_stride;
    const Index output_count = targets_.output_count;
    Floats row_inputs(posterior_.get_linear_input_size());
    Floats linear_storage;
    const PanelMatrix linear_inputs = assign_zero_matrix(linear_storage, length(row_inputs), size);
    for (Index i = 0; i < rows.size; ++i) {
      for (Index d = 0; d < coordinate_count_; ++d)
        solution.coordinates(d, i) = get_point(rows[i])[d];
      for (Index output = 0; output < output_count; ++output)
        solution.dual_coefficients(output, i) = targets_.values[rows[i] * output_count + output];
      posterior_.compute_linear_inputs(data_.get_scaled_row(rows[i]), row_inputs.data());
      for (Index j = 0; j < length(row_inputs); ++j) linear_inputs(j, i) = row_inputs[j];
    }

    // An odd number of panels in each row avoids cache conflicts between consecutive rows.
    const Index stride = size | kPanelWidth;
    Floats matrix_storage;
    const PanelMatrix matrix = assign_zero_matrix(matrix_storage, size, stride);
    compute_stationary_covariances(rows, solution.coordinates, matrix);
    NeighbourVariance neighbour_variance(posterior_);
    for (Index i = 0; i < rows.size; ++i) {
      const Index fold = row_folds_[rows[i]];
      out_of_fold_.variances[rows[i]] =
          neighbour_variance.compute_variance({&matrix(i, 0), rows.size}, solution.coordinates,
                                              fold_offsets[fold], fold_offsets[fold + 1]);
    }
    float jitter = kGaussianProcess.min_jitter *
                   (1 + static_cast<float>(size) / kGaussianProcess.rows_per_extra_jitter);
    while (!try_complete_and_factorise(rows, linear_inputs, jitter, matrix) &&
           jitter < kGaussianProcess.max_jitter) {
      jitter *= kGaussianProcess.jitter_multiplier;
      compute_stationary_covariances(rows, solution.coordinates, matrix);
    }

    for (Index output = 0; output < output_count; ++output) {
      float* dual_coefficients = &solution.dual_coefficients(output, 0);
      solve_factorised(matrix, size, dual_coefficients);
      for (Index j = 0; j < length(row_inputs); ++j)
        solution.linear_coefficients(output, j) =
            covariance_.linear_variance * dot(&linear_inputs(j, 0), dual_coefficients, size);
    }

    // A fold's block starts at any column, so its last panel may extend beyond the matrix.
    Floats inverse_storage(size * stride + kPanelWidth);
    const PanelMatrix inverse_cholesky{inverse_storage.data(), stride};
    invert_transposed_upper(matrix, size, inverse_cholesky);
    for (Index fold = 0; fold < fold_count_; ++fold) {
      const Index begin = fold_offsets[fold];
      const Index end = fold_offsets[fold + 1];
      if (end == begin) continue;
      predict_fold(rows.head(end).subspan(begin), inverse_cholesky.offset(begin, begin),
                   size - begin, solution.dual_coefficients.offset(0, begin));
    }
  }

  // If `rows` are left out, their errors are B^-1 a, where a has their dual coefficients and B is
  // their block of K^-1. B = R'R, where R is the first `depth` rows of `inverse_cholesky`.
  void predict_fold(RowIndices rows, ConstPanelMatrix inverse_cholesky, Index depth,
                    ConstPanelMatrix dual_coefficients) {
    const Index size = round_up(rows.size, kPanelWidth);
    Floats storage;
    const PanelMatrix block = assign_zero_matrix(storage, size, size);
    for (Index j = 0; j < rows.size; j += kPanelWidth) {
      multiply_add(inverse_cholesky.offset(j, 0).transpose(), inverse_cholesky.offset(j, j),
                   block.offset(0, j), std::min(j + kPanelWidth, rows.size), depth - j, kPanelWidth,
                   1);
    }
    Floats diagonal(size);
    for (Index i = 0; i < size; ++i) {
      std::fill(&block(i, rows.size), &block(i, size), 0.0F);
      if (i >= rows.size) block(i, i) = 1;
      diagonal[i] = block(i, i);
    }
    if (!try_factorise_upper(block, size, 0)) return;  // The rows keep the null scores.

    const Index output_count = targets_.output_count;
    const InverseTargetTransform& inverse_transform = targets_.inverse_transform;
    Floats fold_errors(size);
    for (Index output = 0; output < output_count; ++output) {
      std::copy_n(&dual_coefficients(output, 0), rows.size, fold_errors.begin());
      solve_factorised(block, size, fold_errors.data());
      for (Index i = 0; i < rows.size; ++i) {
        const Index row = rows[i];
        const float prediction = targets_.values[row * output_count + output] - fold_errors[i];
        const float derivative = inverse_transform.compute_derivative(prediction);
        out_of_fold_.scores[row * output_count + output] +=
            inverse_transform.compute_score(prediction);
        if (output == 0) out_of_fold_.variances[row] *= static_cast<float>(square(derivative));
        const float leave_one_out_error = dual_coefficients(output, i) / diagonal[i];
        const float score_difference = derivative * (leave_one_out_error - fold_errors[i]);
        errors_[row].leave_one_out += std::abs(leave_one_out_error);
        errors_[row].out_of_fold += std::abs(fold_errors[i]);
        errors_[row].squared_difference +=
            static_cast<float>(square(score_difference) / static_cast<double>(output_count));
      }
    }
  }

  const Dataset& data_;
  const RegressionTargets& targets_;
  const CovarianceFunction& covariance_;
  GaussianProcessPosterior& posterior_;
  LearnerPredictions& out_of_fold_;
  Index coordinate_count_;
  Index fold_count_;

  std::vector<int> rows_;           // Reordered so that each node's are consecutive.
  std::vector<int> row_folds_;      // For each row of the dataset.
  std::vector<int> point_indices_;  // For each row of the dataset, its row of `points_`.
  Floats points_;
  std::vector<RowErrors> errors_;  // For each row of the dataset.

  std::vector<KdTreeNode> nodes_;
  std::vector<RowIndices> node_rows_;
  Index solution_size_ = 0;
};

}  // namespace

GaussianProcessPosterior solve_gaussian_process(const LearnerInputs& inputs,
                                                const Array<InputColumn>& columns,
                                                const RegressionTargets& targets,
                                                const TunedCovariance& covariance,
                                                const std::vector<int>& rows,
                                                Index max_leaf_row_count, LearnerFitResult& result,
                                                Runtime& runtime) {
  GaussianProcessPosterior posterior;
  posterior.columns = columns;
  posterior.stationary_columns = covariance.stationary_columns;
  posterior.warps = covariance.warps;
  posterior.kernel = covariance.function.stationary;
  posterior.noise_variance = covariance.function.noise_variance +
                             kGaussianProcess.min_jitter * posterior.kernel.get_variance();
  posterior.neighbour_count = kGaussianProcess.neighbour_count;
  posterior.inverse_transform = targets.inverse_transform;
  posterior.output_count = targets.output_count;
  GaussianProcessSolver solver(inputs, targets, covariance.function, rows, posterior,
                               result.out_of_fold);
  solver.solve(max_leaf_row_count, runtime);
  solver.compute_diagnostics(result.diagnostics);
  return posterior;
}

}  // namespace metatrees
