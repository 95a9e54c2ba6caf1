// The log evidence of the two children of many candidate splits at once, under each leaf model,
// from the sums of learners/split_search.h. The scores are in single precision and only rank
// splits: they are accurate to about 0.05, up to a constant.
#ifndef METATREES_LEARNERS_META_TREES_SPLIT_EVIDENCE_H
#define METATREES_LEARNERS_META_TREES_SPLIT_EVIDENCE_H
#include "common/array.h"
#include "learners/split_search.h"

namespace metatrees {

// The score of a child that weighs less than `min_child_weight`.
constexpr float kInvalidSplitScore = -1e30F;
// A child may weigh this fraction of `min_child_weight`, to allow for rounding.
constexpr float kChildWeightTolerance = 0.999F;
constexpr Index kMaxRegressorCount = 8;

// A normal-gamma prior, for residuals scaled so that its rate is 1/2. The intercept's precision
// is 1.
struct SplitEvidencePrior {
  float shape;
  float slope_precision;  // Over the variance of the slope's column in the child.
  float min_child_weight;
};

// Adds to `gains` the sum of squares that a slope on each column explains, in residual variances.
// `sums` are the node's totals alone, and `df` is that of the prior of the variance.
void add_slope_gains(const float* sums, Index row_stride, const float* allows_slope, float df,
                     float slope_precision, float* gains);

// Each child has an intercept, and may have a slope on the split's column where `allows_slope`
// is 1.
void compute_line_evidence(const float* sums, Index row_stride, const float* allows_slope,
                           SplitEvidencePrior prior, float* scores);

// Sets the scores of kCandidateCount `candidates`. Each child regresses on all of `columns`, of
// which there are at most kMaxRegressorCount.
void compute_regression_evidence(const NodeRows& node, const float* weights, const float* residuals,
                                 Span<const int> columns, SplitEvidencePrior prior, Floats& scratch,
                                 SplitCandidate* candidates);

// The sums have a slot for each class.
void compute_dirichlet_evidence(const float* sums, Index row_stride,
                                Span<const float> concentrations, float min_child_weight,
                                float* scores);

// Slot 0 of the sums has events, and slot 1 exposure.
void compute_gamma_evidence(const float* sums, Index row_stride, float shape, float rate,
                            float min_child_weight, float* scores);

}  // namespace metatrees
#endif
