// SIMD kernels over the components of a Student t mixture, one component per lane. StudentArrays
// and student_cdf_kernels.h define the names. compile_kernels.h includes this file once per
// instruction set, so it has no include guard.
#include "distributions/student_cdf_kernels.h"

// The fields after `scale` are set by truncate_components(). Masses are integrals of f.
struct TruncatedComponents {
  DoubleVector df;
  DoubleVector location;
  DoubleVector scale;
  DoubleVector mode{};
  DoubleVector mode_z{};
  DoubleVector mode_precision{};
  DoubleVector untruncated_mass{};
  DoubleVector cdf_base{};
  DoubleVector lower_mass{};
  DoubleVector upper_mass{};
  DoubleVector lower_h{};  // h(z) at the bounds.
  DoubleVector upper_h{};
};

METATREES_INLINE void truncate_components(TruncatedComponents& components, double lower,
                                          double upper) {
  constexpr double kMaxModeZ = 1e100;  // Keeps its product with a z_offset finite.
  // Reached only if both bounds lie far out in one tail, where untruncated_mass has no effect.
  constexpr double kMaxLogDensityRatio = 100;

  const DoubleVector df = components.df;
  const DoubleVector inverse_scale = 1 / components.scale;
  const DoubleVector mode = clamp_lanes(components.location, lower, upper);
  const DoubleVector mode_z =
      clamp_lanes((mode - components.location) * inverse_scale, -kMaxModeZ, kMaxModeZ);
  const DoubleVector mode_precision = 1 / (df + mode_z * mode_z);
  DoubleVector untruncated_mass = 1 / compute_density_at_zero(df);
  if (any_lane(mode_z != 0)) {
    const DoubleVector log_density_ratio =
        (df + 1) / 2 * log1p(mode_z * mode_z / df, df * mode_precision);
    untruncated_mass *= exp(lane_min(log_density_ratio, broadcast(kMaxLogDensityRatio)));
  }

  CumulativeMass at_lower{};
  CumulativeMass at_upper{broadcast(1.0), DoubleVector{}, DoubleVector{}};
  if (lower > -kInfinity) {
    at_lower = compute_cumulative_mass(compute_z_offset(lower, mode, inverse_scale), mode_z,
                                       mode_precision, df);
  }
  if (upper < kInfinity) {
    at_upper = compute_cumulative_mass(compute_z_offset(upper, mode, inverse_scale), mode_z,
                                       mode_precision, df);
  }

  components.mode = mode;
  components.mode_z = mode_z;
  components.mode_precision = mode_precision;
  components.untruncated_mass = untruncated_mass;
  components.cdf_base = at_lower.base;
  components.lower_mass = at_lower.remainder;
  components.upper_mass = (at_upper.base - at_lower.base) * untruncated_mass + at_upper.remainder;
  components.lower_h = at_lower.h;
  components.upper_h = at_upper.h;
}

// Sets only lower_mass, upper_mass, lower_h and upper_h, and multiplies all four by the density at
// the mode. Requires has_closed_form().
METATREES_INLINE void truncate_closed_form(TruncatedComponents& components, double lower,
                                           double upper) {
  const DoubleVector df = components.df;
  const DoubleVector inverse_scale = 1 / components.scale;
  DoubleVector factor = df / 2;
#pragma GCC unroll 4
  for (Index i = 0; i < kDoubleLanes; ++i)
    factor[i] *= kClosedFormCoefficients[static_cast<int>(factor[i])];
  DoubleVector masses[] = {broadcast(-0.5), broadcast(0.5)};
  DoubleVector h_values[] = {DoubleVector{}, DoubleVector{}};
  for (const int side : {0, 1}) {
    const double bound = side == 0 ? lower : upper;
    if (std::isinf(bound)) continue;
    const auto [centred_cdf, x] =
        compute_closed_form_cdf(compute_z_offset(bound, components.location, inverse_scale), df);
    masses[side] = centred_cdf;
    h_values[side] = factor * raise_to_half_df(x, df) / lane_sqrt(x * df);
  }
  components.lower_mass = masses[0];
  components.upper_mass = masses[1];
  components.lower_h = h_values[0];
  components.upper_h = h_values[1];
}

// Loads the components from index `first`. Lanes past the end repeat the last one with weight 0.
METATREES_INLINE TruncatedComponents load_components(const Mixture& mixture, Index first,
                                                     DoubleVector& weight) {
  TruncatedComponents components{};
#pragma GCC unroll 4
  for (Index i = 0; i < kDoubleLanes; ++i) {
    const StudentParameters component(mixture[std::min(first + i, mixture.size() - 1)]);
    weight[i] = first + i < mixture.size() ? mixture.weights[first + i] : 0;
    components.df[i] = std::min(component.df, kMaxDf);
    components.location[i] = component.location;
    components.scale[i] = component.squared_scale;
  }
  components.scale = lane_sqrt(components.scale);
  return components;
}

// The arrays of `out` must already have their padded size.
inline void fill_student_arrays(const Mixture& mixture, StudentArrays& out) {
  for (Index c = 0; c < length(out.df); c += kDoubleLanes) {
    DoubleVector weight{};
    TruncatedComponents components = load_components(mixture, c, weight);
    truncate_components(components, mixture.lower, mixture.upper);
    out.has_closed_form[c] =
        has_closed_form(components.df, components.location, mixture.lower, mixture.upper) ? 1 : 0;
    const DoubleVector normaliser = weight / (components.upper_mass - components.lower_mass);

    // At a mode in the tail, the width is the reciprocal slope of the log density.
    const DoubleVector abs_mode_z = lane_max(components.mode_z, -components.mode_z);
    DoubleVector width = abs_mode_z > 1
                             ? 1 / (components.mode_precision * (components.df + 1) * abs_mode_z)
                             : broadcast(1.0);
    if (any_lane(components.df < 2))
      width *= lane_sqrt(lane_min(components.df / 2, broadcast(1.0)));

    store(&out.mode[c], components.mode);
    store(&out.inverse_scale[c], 1 / components.scale);
    store(&out.df[c], components.df);
    store(&out.mode_z[c], components.mode_z);
    store(&out.mode_precision[c], components.mode_precision);
    store(&out.mode_density[c], normaliser / components.scale);
    store(&out.mode_width[c],
          lane_min(width * components.scale, broadcast(mixture.upper - mixture.lower)));
    store(&out.untruncated_mass[c], normaliser * components.untruncated_mass);
    store(&out.cdf_base[c], components.cdf_base);
    store(&out.lower_mass[c], normaliser * components.lower_mass);
    // Without an upper bound, this must round as in sum_tail_probabilities(), so that the two
    // cancel exactly in the upper tail.
    store(&out.upper_mass[c],
          mixture.upper < kInfinity
              ? normaliser * components.upper_mass
              : (1 - components.cdf_base) * (normaliser * components.untruncated_mass));
  }
}

// Integration by parts gives (df - 2) E z^2 = df (1 - boundary_term), where boundary_term is the
// difference of z h(z) between the bounds, over the mass. Gives NaN where that loses too many
// digits to cancellation.
METATREES_INLINE DoubleVector compute_truncated_variances(const TruncatedComponents& components,
                                                          DoubleVector mean_z, double lower,
                                                          double upper) {
  // The smallest acceptable results of the two subtractions, relative to their operands.
  constexpr double kMinBoundaryComplement = 1e-4;
  constexpr double kMinRelativeVariance = 1e-6;
  const DoubleVector inverse_scale = 1 / components.scale;
  const DoubleVector difference =
      components.upper_h * compute_z_offset(upper, components.location, inverse_scale) -
      components.lower_h * compute_z_offset(lower, components.location, inverse_scale);
  const DoubleVector complement = 1 - difference / (components.upper_mass - components.lower_mass);
  const DoubleVector second_moment = complement / (1 - 2 / components.df);
  const DoubleVector variance_z = second_moment - mean_z * mean_z;
  const auto is_accurate = (lane_max(complement, -complement) > kMinBoundaryComplement) &
                           (second_moment > 0) & (second_moment < kInfinity) &
                           (variance_z > kMinRelativeVariance * second_moment);
  return is_accurate ? components.scale * components.scale * variance_z : broadcast(kNaN);
}

// The weighted sum of the means of the truncated components. Unless `moments` is null, also writes
// the moments of each to its padded arrays.
inline double compute_truncated_mean(const Mixture& mixture, TruncatedMoments* moments) {
  // The formula is 0 / 0 at df = 1, so a df within 1e-8 of 1 is replaced.
  constexpr double kMinSquaredDfOffset = 1e-16;
  constexpr double kReplacementDf = 1 + 1e-8;
  const double lower = mixture.lower;
  const double upper = mixture.upper;
  DoubleVector sum{};
  for (Index c = 0; c < mixture.size(); c += kDoubleLanes) {
    DoubleVector weight{};
    TruncatedComponents components = load_components(mixture, c, weight);
    DoubleVector& df = components.df;
    if (std::isinf(upper - lower) && any_lane((df <= 1) & (weight > 0)))
      return std::isinf(upper) ? kInfinity : -kInfinity;
    df = (df - 1) * (df - 1) < kMinSquaredDfOffset ? broadcast(kReplacementDf) : df;
    if (has_closed_form(df, components.location, lower, upper)) {
      truncate_closed_form(components, lower, upper);
    } else {
      truncate_components(components, lower, upper);
    }
    const DoubleVector mean_z = (components.lower_h - components.upper_h) * df /
                                ((df - 1) * (components.upper_mass - components.lower_mass));
    const DoubleVector mean =
        clamp_lanes(components.location + components.scale * mean_z, lower, upper);
    sum += weight * mean;
    if (moments == nullptr) continue;
    store(&moments->means[c], mean);
    store(&moments->variances[c], compute_truncated_variances(components, mean_z, lower, upper));
  }
  return reduce_sum(sum);
}

inline TruncationSummary summarise_truncation(double df, double location, double scale,
                                              double lower, double upper) {
  TruncatedComponents component{broadcast(df), broadcast(location), broadcast(scale)};
  truncate_components(component, lower, upper);
  return {component.mode_z[0], component.upper_mass[0] - component.lower_mass[0]};
}

inline DensityDerivatives sum_density_derivatives(const StudentArrays& arrays, double y) {
  DoubleVector density_sum{};
  DoubleVector slope_sum{};
  DoubleVector curvature_sum{};
  for (Index c = 0; c < length(arrays.df); c += kDoubleLanes) {
    const DoubleVector inverse_scale = load(&arrays.inverse_scale[c]);
    const DoubleVector df = load(&arrays.df[c]);
    const DoubleVector mode_precision = load(&arrays.mode_precision[c]);
    const DoubleVector mode_z = load(&arrays.mode_z[c]);
    const DoubleVector z_offset = compute_z_offset(y, load(&arrays.mode[c]), inverse_scale);
    const DoubleVector z = z_offset + mode_z;
    const DoubleVector v = z_offset * (z + mode_z) * mode_precision;
    const DoubleVector reciprocal = 1 / (1 + v);
    const DoubleVector relative_density =
        arrays.has_closed_form[c] != 0 ? raise_to_half_df(reciprocal, df) * lane_sqrt(reciprocal)
                                       : exp(-0.5 * (df + 1) * log1p(v, reciprocal));
    const DoubleVector density = load(&arrays.mode_density[c]) * relative_density;
    // The derivatives of the log density; slope_factor = (df + 1) / ((df + z^2) scale).
    const DoubleVector slope_factor = (df + 1) * mode_precision * reciprocal * inverse_scale;
    const DoubleVector log_slope = -slope_factor * z;
    density_sum += density;
    slope_sum += density * log_slope;
    curvature_sum +=
        density * (log_slope * log_slope -
                   slope_factor * inverse_scale * ((df - z * z) * mode_precision * reciprocal));
  }
  return {y, reduce_sum(density_sum), reduce_sum(slope_sum), reduce_sum(curvature_sum)};
}

inline TailProbabilities sum_tail_probabilities(const StudentArrays& arrays, double y,
                                                bool allows_closed_form) {
  DoubleVector below{};
  DoubleVector above{};
  for (Index c = 0; c < length(arrays.df); c += kDoubleLanes) {
    const DoubleVector inverse_scale = load(&arrays.inverse_scale[c]);
    const DoubleVector df = load(&arrays.df[c]);
    const DoubleVector z_offset = compute_z_offset(y, load(&arrays.mode[c]), inverse_scale);
    DoubleVector base = broadcast(0.5);
    DoubleVector remainder{};
    if (allows_closed_form && arrays.has_closed_form[c] != 0) {
      remainder =
          compute_closed_form_cdf(z_offset, df).centred_cdf * load(&arrays.untruncated_mass[c]);
    } else {
      const CumulativeMass mass = compute_cumulative_mass(z_offset, load(&arrays.mode_z[c]),
                                                          load(&arrays.mode_precision[c]), df);
      base = mass.base;
      remainder = mass.remainder * (load(&arrays.mode_density[c]) / inverse_scale);
    }
    base = (base - load(&arrays.cdf_base[c])) * load(&arrays.untruncated_mass[c]);
    below += (base - load(&arrays.lower_mass[c])) + remainder;
    above += (load(&arrays.upper_mass[c]) - base) - remainder;
  }
  return {reduce_sum(below), reduce_sum(above)};
}

// The shortest length scale at y of the components whose mode_density exceeds `min_density`. That
// of a component is its mode_width near the mode, and grows with the distance from the mode.
inline double find_min_length_scale(const StudentArrays& arrays, double y, double min_density) {
  constexpr double kDistanceFraction = 0.6;  // Chosen empirically.
  DoubleVector minima = broadcast(kInfinity);
  for (Index c = 0; c < length(arrays.df); c += kDoubleLanes) {
    const DoubleVector offset = y - load(&arrays.mode[c]);
    const DoubleVector length_scale =
        lane_max(load(&arrays.mode_width[c]), kDistanceFraction * lane_max(offset, -offset));
    minima = load(&arrays.mode_density[c]) > min_density ? lane_min(minima, length_scale) : minima;
  }
  double minimum = minima[0];
  for (Index i = 1; i < kDoubleLanes; ++i) minimum = std::min(minimum, minima[i]);
  return minimum;
}
