#include "learners/meta_trees/split_evidence.h"

#include <array>

namespace metatrees {
namespace {

// A row of the regression kernel's input has its weight in each child of each candidate, and then
// its terms: 1, the regressors and the residual. The kernel reads terms four at a time.
constexpr Index kChildCount = 2 * kCandidateCount;
constexpr Index kMaxTermCount = kMaxRegressorCount + 2;
constexpr Index kTermGroupSize = 4;
constexpr Index kRegressionRowSize = kChildCount + round_up(kMaxTermCount, kTermGroupSize);

}  // namespace
}  // namespace metatrees

#define METATREES_KERNELS "learners/meta_trees/split_evidence_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

void add_slope_gains(const float* sums, Index row_stride, const float* allows_slope, float df,
                     float slope_precision, float* gains) {
  METATREES_KERNEL(add_slope_gains)(sums, row_stride, allows_slope, df, slope_precision, gains);
}

void compute_line_evidence(const float* sums, Index row_stride, const float* allows_slope,
                           SplitEvidencePrior prior, float* scores) {
  METATREES_KERNEL(compute_line_evidence)(sums, row_stride, allows_slope, prior, scores);
}

void compute_regression_evidence(const NodeRows& node, const float* weights, const float* residuals,
                                 Span<const int> columns, SplitEvidencePrior prior, Floats& scratch,
                                 SplitCandidate* candidates) {
  scratch.resize(std::max(length(scratch), kRegressionRowSize * node.rows.size));
  const float* origin = node[0];
  for (Index i = 0; i < node.rows.size; ++i) {
    float* child_weights = &scratch[kRegressionRowSize * i];
    const float* values = node[i];
    const float weight = weights[node.rows[i]];
    for (Index c = 0; c < kCandidateCount; ++c) {
      const bool goes_left = values[candidates[c].column] < candidates[c].threshold;
      child_weights[c] = weight * static_cast<float>(goes_left);
      child_weights[kCandidateCount + c] = weight - child_weights[c];
    }
    float* terms = child_weights + kChildCount;
    terms[0] = 1;
    for (Index j = 0; j < columns.size; ++j) terms[1 + j] = values[columns[j]] - origin[columns[j]];
    terms[1 + columns.size] = residuals[node.rows[i]];
  }
  std::array<float, kChildCount> child_scores{};
  METATREES_KERNEL(compute_regression_evidence)
  (scratch.data(), node.rows.size, columns.size, prior, child_scores.data());
  for (Index c = 0; c < kCandidateCount; ++c)
    candidates[c].score = child_scores[c] + child_scores[kCandidateCount + c];
}

void compute_dirichlet_evidence(const float* sums, Index row_stride,
                                Span<const float> concentrations, float min_child_weight,
                                float* scores) {
  METATREES_KERNEL(compute_dirichlet_evidence)
  (sums, row_stride, concentrations, min_child_weight, scores);
}

void compute_gamma_evidence(const float* sums, Index row_stride, float shape, float rate,
                            float min_child_weight, float* scores) {
  METATREES_KERNEL(compute_gamma_evidence)(sums, row_stride, shape, rate, min_child_weight, scores);
}

}  // namespace metatrees
