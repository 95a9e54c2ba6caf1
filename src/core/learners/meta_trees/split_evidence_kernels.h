// The kernels of split_evidence.h. Compiled once per instruction set, so there is no include guard.
#include "learners/split_sides.h"

METATREES_INLINE FloatVector reject_small_child(FloatVector weight, float min_child_weight,
                                                FloatVector score) {
  return weight > kChildWeightTolerance * min_child_weight ? score : broadcast(kInvalidSplitScore);
}

// `precision_ratio` is the determinant of the posterior precision over that of the prior one. The
// log gamma function of the shape is by Stirling's formula, less terms that all splits share.
METATREES_INLINE FloatVector compute_normal_gamma_evidence(FloatVector weight,
                                                           FloatVector precision_ratio,
                                                           FloatVector sum_of_squares,
                                                           SplitEvidencePrior prior) {
  const FloatVector shape = prior.shape + weight / 2;
  const FloatVector score = shape * log(shape / (1 + lane_max(sum_of_squares, FloatVector{}))) -
                            0.5F * log(precision_ratio * shape);
  return reject_small_child(weight, prior.min_child_weight, score);
}

inline void add_slope_gains(const float* sums, Index row_stride, const float* allows_slope,
                            float df, float slope_precision, float* gains) {
  for (Index j = 0; j < row_stride; j += kFloatLanes) {
    const LineSums node = load_line_sums(sums + j, row_stride, 0, /*is_left=*/true);
    const FloatVector precision = (df + node.count) / (1 + node.rr - node.r * node.r / node.count);
    const FloatVector gain = node.compute_slope_gain(broadcast(slope_precision));
    store(gains + j, load(gains + j) + load(allows_slope + j) * gain * precision);
  }
}

inline void compute_line_evidence(const float* sums, Index row_stride, const float* allows_slope,
                                  SplitEvidencePrior prior, float* scores) {
  for (Index c = 0; c < kCandidateCount; ++c) {
    for (Index j = 0; j < row_stride; j += kFloatLanes) {
      FloatVector score{};
#pragma GCC unroll 2
      for (int side = 0; side < 2; ++side) {
        const LineSums child = load_line_sums(sums + j, row_stride, c, side == 0);
        const FloatVector sum_of_squares = child.rr - child.r * child.r / (child.count + 1);
        const FloatVector gain = child.compute_slope_gain(broadcast(prior.slope_precision));
        // The slope must explain more than one residual variance.
        const FloatBits has_slope =
            load(allows_slope + j) * gain * (child.count + 2 * prior.shape) > 1 + sum_of_squares;
        const FloatVector precision_ratio =
            (child.count + 1) *
            (1 + apply_mask(has_slope, child.count * (1 / prior.slope_precision)));
        score += compute_normal_gamma_evidence(child.count, precision_ratio,
                                               sum_of_squares - apply_mask(has_slope, gain), prior);
      }
      store(scores + c * row_stride + j, score);
    }
  }
}

// The lower triangle of each child's weighted cross-products of the terms.
using ChildGram = FloatVector[kMaxTermCount][round_up(kMaxTermCount, kTermGroupSize)];

METATREES_INLINE void accumulate_child_gram(const float* rows, Index row_count, Index term_count,
                                            Index first_child, ChildGram& gram) {
  const float* end = rows + row_count * kRegressionRowSize;
  gram[0][0] = FloatVector{};
  for (Index a = 0; a < term_count; ++a) {
    for (Index b = 0; b <= a; b += kTermGroupSize) {
      FloatVector sums[kTermGroupSize] = {};
      for (const float* row = rows; row < end; row += kRegressionRowSize) {
        const float* terms = row + kChildCount;
        const FloatVector weighted = load(row + first_child) * terms[a];
#pragma GCC unroll 4
        for (Index t = 0; t < kTermGroupSize; ++t) sums[t] += weighted * terms[b + t];
      }
#pragma GCC unroll 4
      for (Index t = 0; t < kTermGroupSize; ++t) gram[a][b + t] = sums[t];
    }
  }
}

// Each lane is one child. Gaussian elimination of the regressors leaves the residual sum of
// squares, and its pivots give the determinant.
inline void compute_regression_evidence(const float* rows, Index row_count, Index regressor_count,
                                        SplitEvidencePrior prior, float* scores) {
  // Numerical guards, for an empty child and for a regressor that is constant in a child.
  constexpr float kMinWeight = 1e-10F;
  constexpr float kRelativeJitter = 1e-5F;
  constexpr float kAbsoluteJitter = 1e-30F;
  constexpr Index kPivotsPerLogarithm = 4;  // Their product stays finite.
  const Index term_count = regressor_count + 2;
  const Index residual = term_count - 1;
  for (Index first_child = 0; first_child < kChildCount; first_child += kFloatLanes) {
    ChildGram gram;
    accumulate_child_gram(rows, row_count, term_count, first_child, gram);
    const FloatVector weight = gram[0][0];
    const FloatVector inverse_weight = 1 / lane_max(weight, broadcast(kMinWeight));
    FloatVector ridge[kMaxTermCount];
    for (Index a = 1; a < residual; ++a) ridge[a] = kRelativeJitter * gram[a][a] + kAbsoluteJitter;
    // Centres the regressors, and removes the intercept's posterior mean from the residual.
    for (Index a = 1; a < term_count; ++a) {
      for (Index b = 1; b <= a; ++b)
        gram[a][b] -= gram[a][0] * gram[b][0] * (b == residual ? 1 / (weight + 1) : inverse_weight);
    }
    for (Index a = 1; a < residual; ++a)
      ridge[a] += lane_max(gram[a][a], FloatVector{}) * inverse_weight * prior.slope_precision;

    FloatVector precision_ratio = weight + 1;
    FloatVector log_earlier_ratios{};
    for (Index j = 1; j < residual; ++j) {
      const FloatVector pivot = lane_max(gram[j][j], FloatVector{}) + ridge[j];
      const FloatVector inverse_pivot = 1 / pivot;
      precision_ratio *= pivot / ridge[j];
      if (j % kPivotsPerLogarithm == 0) {
        log_earlier_ratios += log(precision_ratio);
        precision_ratio = broadcast(1.0F);
      }
      for (Index a = j + 1; a < term_count; ++a) {
        const FloatVector factor = gram[a][j] * inverse_pivot;
        for (Index b = j + 1; b <= a; ++b) gram[a][b] -= factor * gram[b][j];
      }
    }
    const FloatVector score =
        compute_normal_gamma_evidence(weight, precision_ratio, gram[residual][residual], prior);
    store(scores + first_child, score - log_earlier_ratios / 2);
  }
}

inline void compute_dirichlet_evidence(const float* sums, Index row_stride,
                                       Span<const float> concentrations, float min_child_weight,
                                       float* scores) {
  const Index candidate_stride = (concentrations.size + 1) * row_stride;
  float total_concentration = 0;
  for (const float concentration : concentrations) total_concentration += concentration;
  for (Index c = 0; c < kCandidateCount; ++c) {
    for (Index j = 0; j < row_stride; j += kFloatLanes) {
      FloatVector score{};
      for (const bool is_left : {true, false}) {
        const FloatVector weight = load_side_sum(sums + j, candidate_stride, c, is_left);
        score +=
            reject_small_child(weight, min_child_weight, -log_gamma(weight + total_concentration));
        for (Index k = 0; k < concentrations.size; ++k) {
          const float* class_sums = sums + (k + 1) * row_stride + j;
          const bool is_in_node = class_sums[kCandidateCount * candidate_stride] > 0;
          if (!is_in_node) continue;
          const FloatVector count = load_side_sum(class_sums, candidate_stride, c, is_left);
          score += log_gamma(lane_max(count, FloatVector{}) + concentrations[k]);
        }
      }
      store(scores + c * row_stride + j, score);
    }
  }
}

inline void compute_gamma_evidence(const float* sums, Index row_stride, float shape, float rate,
                                   float min_child_weight, float* scores) {
  const Index candidate_stride = 3 * row_stride;
  for (Index c = 0; c < kCandidateCount; ++c) {
    for (Index j = 0; j < row_stride; j += kFloatLanes) {
      FloatVector score{};
      for (const bool is_left : {true, false}) {
        const FloatVector weight = load_side_sum(sums + j, candidate_stride, c, is_left);
        const FloatVector events =
            load_side_sum(sums + row_stride + j, candidate_stride, c, is_left);
        const FloatVector exposure =
            load_side_sum(sums + 2 * row_stride + j, candidate_stride, c, is_left);
        const FloatVector posterior_shape = shape + lane_max(events, FloatVector{});
        const FloatVector posterior_rate = rate + lane_max(exposure, FloatVector{});
        const FloatVector evidence =
            log_gamma(posterior_shape) - posterior_shape * log(posterior_rate);
        score += reject_small_child(weight, min_child_weight, evidence);
      }
      store(scores + c * row_stride + j, score);
    }
  }
}
