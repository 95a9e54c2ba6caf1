// The kernels of covariance.h, vectorised across the other points. Compiled once per instruction
// set.
#include "learners/float_math.h"

// In the coordinates of each stationary kernel.
struct SquaredDistances {
  FloatVector matern;
  FloatVector exponential;
};

// From each of kPointCount consecutive `points` to the first kFloatLanes columns of `others`.
template <Index kPointCount>
METATREES_INLINE void compute_squared_distances(const float* points, Index dimension,
                                                ConstPanelMatrix others, SquaredDistances* out) {
  constexpr float kMinSquaredDistance = 1e-20F;  // Keeps the reciprocal of the distance finite.
#pragma GCC unroll 4
  for (Index k = 0; k < kPointCount; ++k)
    out[k] = {broadcast(kMinSquaredDistance), broadcast(kMinSquaredDistance)};
  for (Index d = 0; d < dimension; ++d) {
    const FloatVector matern_coordinates = load(&others(d, 0));
    const FloatVector exponential_coordinates = load(&others(dimension + d, 0));
#pragma GCC unroll 4
    for (Index k = 0; k < kPointCount; ++k) {
      const float* point = points + k * 2 * dimension;
      const FloatVector matern_difference = matern_coordinates - point[d];
      const FloatVector exponential_difference = exponential_coordinates - point[dimension + d];
      out[k].matern += matern_difference * matern_difference;
      out[k].exponential += exponential_difference * exponential_difference;
    }
  }
}

// The derivatives are in the squared distance.
struct CovarianceTerms {
  FloatVector matern;
  FloatVector exponential;
  FloatVector matern_derivative;
  FloatVector exponential_derivative;
};

// At distance t, the kernels are proportional to (1 + t + t^2 / 3) exp(-t) and to exp(-t).
METATREES_INLINE CovarianceTerms evaluate_stationary_kernels(float matern_variance,
                                                             float exponential_variance,
                                                             const SquaredDistances& distances) {
  constexpr float kMaxSquaredDistance = 1e4F;  // Both kernels are 0 here. Prevents overflow.
  // The exponential kernel's derivative is unbounded at 0, and is taken as 0 below this.
  constexpr float kMinDifferentiableSquaredDistance = 1e-6F;
  CovarianceTerms terms;
  const FloatVector t2 = lane_min(distances.matern, broadcast(kMaxSquaredDistance));
  const FloatVector t = lane_sqrt(t2);
  const FloatVector decay = matern_variance * exp_negative(t);
  terms.matern = (1 + t + t2 * (1.0F / 3)) * decay;
  terms.matern_derivative = (-1.0F / 6) * (1 + t) * decay;

  const FloatVector r2 = lane_min(distances.exponential, broadcast(kMaxSquaredDistance));
  const FloatVector r = lane_sqrt(r2);
  terms.exponential = exponential_variance * exp_negative(r);
  terms.exponential_derivative =
      apply_mask(r2 > kMinDifferentiableSquaredDistance, -0.5F * terms.exponential / r);
  return terms;
}

// The distances of a tile are computed before its kernels. The two loops then have short bodies,
// whose iterations the processor overlaps.
template <Index kPointCount>
inline void compute_covariance_rows(const StationaryKernel& kernel, const float* points,
                                    ConstPanelMatrix others, Index other_count, PanelMatrix out) {
  constexpr Index kTileVectorCount = 16;
  const Index dimension = kernel.get_dimension();
  const float matern_variance = kernel.matern_variance;
  const float exponential_variance = kernel.exponential_variance;
  SquaredDistances tile[kTileVectorCount][kPointCount];
  for (Index begin = 0; begin < other_count; begin += kTileVectorCount * kFloatLanes) {
    const Index vector_count = std::min(kTileVectorCount, (other_count - begin) / kFloatLanes);
    for (Index v = 0; v < vector_count; ++v) {
      SquaredDistances distances[kPointCount];
      compute_squared_distances<kPointCount>(points, dimension,
                                             others.offset(0, begin + v * kFloatLanes), distances);
#pragma GCC unroll 4
      for (Index k = 0; k < kPointCount; ++k) tile[v][k] = distances[k];
    }
    for (Index k = 0; k < kPointCount; ++k) {
      float* covariances = &out(k, begin);
      for (Index v = 0; v < vector_count; ++v) {
        const CovarianceTerms terms =
            evaluate_stationary_kernels(matern_variance, exponential_variance, tile[v][k]);
        store(covariances + v * kFloatLanes, terms.matern + terms.exponential);
      }
    }
  }
}

// Four points share each load of `others`, and their independent sums hide the latency of addition.
inline void compute_covariances(const StationaryKernel& kernel, const float* points,
                                Index point_count, ConstPanelMatrix others, Index other_count,
                                PanelMatrix out) {
  const Index point_stride = kernel.get_coordinate_count();
  Index i = 0;
  for (; i + 4 <= point_count; i += 4)
    compute_covariance_rows<4>(kernel, points + i * point_stride, others, other_count,
                               out.offset(i, 0));
  for (; i < point_count; ++i)
    compute_covariance_rows<1>(kernel, points + i * point_stride, others, other_count,
                               out.offset(i, 0));
}

inline void compute_covariance_terms(const StationaryKernel& kernel, const float* points,
                                     ConstPanelMatrix coordinates, Index size, float* out) {
  constexpr Index kPointCount = 4;
  const Index dimension = kernel.get_dimension();
  const float matern_variance = kernel.matern_variance;
  const float exponential_variance = kernel.exponential_variance;
  for (Index i = 0; i < size; i += kPointCount) {
    for (Index j = 0; j < size; j += kFloatLanes) {
      SquaredDistances distances[kPointCount];
      compute_squared_distances<kPointCount>(points + i * 2 * dimension, dimension,
                                             coordinates.offset(0, j), distances);
#pragma GCC unroll 4
      for (Index k = 0; k < kPointCount; ++k) {
        const CovarianceTerms terms =
            evaluate_stationary_kernels(matern_variance, exponential_variance, distances[k]);
        float* entry = out + (i + k) * size + j;
        store(entry, terms.matern);
        store(entry + size * size, terms.exponential);
        store(entry + 2 * size * size, terms.matern_derivative);
        store(entry + 3 * size * size, terms.exponential_derivative);
      }
    }
  }
}

// The bound is the value of that rank among the two largest of each lane.
inline float bound_ranked_value(const float* values, Index count, int rank) {
  FloatVector largest[2]{};
  for (Index i = 0; i + kFloatLanes <= count; i += kFloatLanes) {
    const FloatVector next = load(values + i);
    largest[1] = lane_max(largest[1], lane_min(largest[0], next));
    largest[0] = lane_max(largest[0], next);
  }
  FloatVector bounds{};
  for (const FloatVector candidates : largest) {
    FloatBits ranks{};
    for (const FloatVector others : largest) {
#pragma GCC unroll 8
      for (Index i = 0; i < kFloatLanes; ++i) ranks -= others[i] >= candidates;  // True is -1.
    }
    bounds = lane_max(bounds, apply_mask(ranks >= rank, candidates));
  }
  float bound = 0;
  for (Index i = 0; i < kFloatLanes; ++i) bound = std::max(bound, bounds[i]);
  return bound;
}

inline Index find_first_above(const float* values, Index begin, Index end, float threshold) {
  Index i = begin;
  while (i + kFloatLanes <= end && !any_lane(load(values + i) > threshold)) i += kFloatLanes;
  while (i < end && !(values[i] > threshold)) ++i;
  return i;
}
