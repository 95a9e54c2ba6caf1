#include "distributions/student.h"

#include <array>

#include "common/special.h"

#define METATREES_KERNELS "distributions/student_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {
namespace {

// Below this, the kernels' sums may have lost terms to underflow, so logarithms are summed instead.
constexpr double kMinKernelValue = 1e-100;

double clamp_df(double df) { return std::min(df, portable::kMaxDf); }

TruncationSummary summarise_component(const StudentParameters& component, double lower,
                                      double upper) {
  return METATREES_KERNEL(summarise_truncation)(clamp_df(component.df), component.location,
                                                std::sqrt(component.squared_scale), lower, upper);
}

// The log probability of [lower, upper] under an untruncated component.
double compute_log_interval_mass(const StudentParameters& component, double lower, double upper) {
  if (std::isinf(lower) && std::isinf(upper)) return 0;
  const TruncationSummary summary = summarise_component(component, lower, upper);
  return std::log(summary.mass) +
         log_student_density(square(summary.mode_z), clamp_df(component.df), 1);
}

double compute_untruncated_mean(const StudentParameters& component) {
  return component.df > 1 ? component.location : kNaN;
}

}  // namespace

double student_cdf(double z, double df) {
  if (std::isinf(z)) return z > 0 ? 1 : 0;
  return METATREES_KERNEL(compute_standard_cdf)(z, clamp_df(df));
}

double compute_mixture_mean(const Mixture& mixture) {
  double sum = 0;
  for (const PointMass& point : mixture.point_masses) sum += point.mass * point.value;
  if (mixture.is_bounded()) return sum + METATREES_KERNEL(compute_truncated_mean)(mixture, nullptr);
  for (Index c = 0; c < mixture.size(); ++c)
    sum += mixture.weights[c] * compute_untruncated_mean(StudentParameters(mixture[c]));
  return sum;
}

void round_df_to_closed_form(Mixture& mixture) {
  constexpr double kMinRoundedDf = 4;  // Below this, rounding would change the tails too much.
  for (Index c = 0; c < mixture.size(); ++c) {
    double& df = mixture[c][0];
    const double half_df = std::min<double>(df / 2, portable::kMaxClosedFormHalfDf);
    if (df >= kMinRoundedDf) df = 2 * std::round(half_df);
  }
}

void StudentMixture::set_mixture(const Mixture& mixture) {
  ContinuousDistribution::set_mixture(mixture);
  has_arrays_ = false;
}

const StudentArrays& StudentMixture::get_arrays() {
  if (has_arrays_) return arrays_;
  has_arrays_ = true;
  cdf_cache_.clear();
  const Mixture& mixture = get_mixture();
  for (Doubles* array :
       {&arrays_.mode, &arrays_.inverse_scale, &arrays_.df, &arrays_.mode_z,
        &arrays_.mode_precision, &arrays_.mode_density, &arrays_.mode_width,
        &arrays_.untruncated_mass, &arrays_.cdf_base, &arrays_.lower_mass, &arrays_.upper_mass}) {
    array->resize(round_up(mixture.size(), kDoublePadding));
  }
  arrays_.has_closed_form.assign(arrays_.df.size(), 0);
  METATREES_KERNEL(fill_student_arrays)(mixture, arrays_);
  const std::vector<int>& flags = arrays_.has_closed_form;
  closed_form_error_ = std::find(flags.begin(), flags.end(), 1) != flags.end() ? kEpsilon : 0;

  double location = 0;
  for (Index c = 0; c < mixture.size(); ++c) location += mixture.weights[c] * arrays_.mode[c];
  location = std::clamp(location, mixture.lower, mixture.upper);
  double scale = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    scale += mixture.weights[c] *
             std::sqrt(square(arrays_.mode_width[c]) + square(arrays_.mode[c] - location));
  }
  location_scale_ = {location, scale};
  return arrays_;
}

Mixture StudentMixture::extract_component(const double* component) const {
  const auto [df, location, squared_scale] = StudentParameters(component);
  Mixture single;
  single.add_component(ComponentFamily::kStudent, {df, location, squared_scale}, 1);
  single.lower = get_lower_bound();
  single.upper = get_upper_bound();
  return single;
}

StudentMixture::LocationScale StudentMixture::estimate_location_scale() {
  get_arrays();
  return location_scale_;
}

DensityDerivatives StudentMixture::evaluate_density(double y) {
  if (y < get_lower_bound() || y > get_upper_bound()) return {y, 0, 0, 0};
  return METATREES_KERNEL(sum_density_derivatives)(get_arrays(), y);
}

double StudentMixture::log_density(double y) {
  if (y < get_lower_bound() || y > get_upper_bound()) return -kInfinity;
  const double density = evaluate_density(y).density;
  if (density * location_scale_.scale > kMinKernelValue && std::isfinite(y))
    return std::log(density);
  return log_average_components([&](const double* parameters) {
    const StudentParameters component(parameters);
    const double squared_z = square(y - component.location) / component.squared_scale;
    return log_student_density(squared_z, component.df, 1) - std::log(component.squared_scale) / 2 -
           compute_log_interval_mass(component, get_lower_bound(), get_upper_bound());
  });
}

TailProbabilities StudentMixture::compute_tail_probabilities(double y, double tolerance) {
  if (y <= get_lower_bound()) return {0, 1};
  if (y >= get_upper_bound()) return {1, 0};
  const auto sum_tails = METATREES_KERNEL(sum_tail_probabilities);
  TailProbabilities tails = sum_tails(get_arrays(), y, /*allows_closed_form=*/true);
  if (tolerance * std::abs(std::min(tails.below, tails.above)) < closed_form_error_)
    tails = sum_tails(arrays_, y, /*allows_closed_form=*/false);
  return {std::clamp(tails.below, 0.0, 1.0), std::clamp(tails.above, 0.0, 1.0)};
}

double StudentMixture::log_survival(double y) {
  const TailProbabilities tails = compute_tail_probabilities(y);
  if (tails.below < 0.5) return std::log1p(-tails.below);
  if (tails.above > kMinKernelValue || y >= get_upper_bound()) return std::log(tails.above);
  return log_average_components([&](const double* parameters) {
    const StudentParameters component(parameters);
    return compute_log_interval_mass(component, y, get_upper_bound()) -
           compute_log_interval_mass(component, get_lower_bound(), get_upper_bound());
  });
}

double StudentMixture::get_smoothness_radius(double y) {
  constexpr double kLengthScaleFraction = 0.05;  // Chosen empirically.
  return kLengthScaleFraction * METATREES_KERNEL(find_min_length_scale)(get_arrays(), y, 0);
}

double StudentMixture::get_tail_index() {
  return std::isfinite(get_upper_bound() - get_lower_bound()) ? kInfinity : find_min_parameter(0);
}

// Near a cached point, the two-point Hermite rule of order 6 is as accurate as summing the cdfs of
// the components, and much faster.
double StudentMixture::evaluate_cdf(const DensityDerivatives& point) {
  // Both chosen empirically.
  constexpr double kMaxRelativeDensityChange = 0.1;
  constexpr Index kCacheCapacity = 9;
  for (Index i = length(cdf_cache_) - 1; i >= 0; --i) {
    const CachedCdf& cached = cdf_cache_[i];
    const DensityDerivatives& start = cached.point;
    const double step = point.y - start.y;
    if (std::abs(step) > cached.smoothness_radius) continue;
    if (std::abs(point.density - start.density) > kMaxRelativeDensityChange * start.density)
      continue;
    const double correction =
        (start.slope - point.slope) / 10 + step * (start.curvature + point.curvature) / 120;
    return cached.cdf + step * ((start.density + point.density) / 2 + step * correction);
  }
  if (length(cdf_cache_) >= kCacheCapacity) cdf_cache_.clear();
  cdf_cache_.push_back({point, cdf(point.y), get_smoothness_radius(point.y)});
  return cdf_cache_.back().cdf;
}

// Tukey's lambda approximation to the normal quantile, with the first Cornish-Fisher term of a t.
double StudentMixture::approximate_quantile(double probability) {
  const double z = 4.91 * (std::pow(probability, 0.14) - std::pow(1 - probability, 0.14));
  const double mean_inverse_df = average_components(
      [](const double* component) { return 1 / std::max(StudentParameters(component).df, 1.0); });
  const LocationScale estimate = estimate_location_scale();
  return estimate.location + estimate.scale * z * (1 + mean_inverse_df * (z * z + 1) / 4);
}

Doubles StudentMixture::make_search_grid(double min_density) {
  // Components within this factor of the highest are always resolved; chosen empirically.
  constexpr double kMinRelativeDensity = 1e-3;
  const StudentArrays& arrays = get_arrays();
  const double max_density =
      *std::max_element(arrays.mode_density.begin(), arrays.mode_density.end());
  min_density = std::min(min_density, max_density * kMinRelativeDensity);
  double lower = kInfinity;
  double upper = -kInfinity;
  for (Index c = 0; c < length(arrays.mode); ++c) {
    if (!(arrays.mode_density[c] > min_density)) continue;
    lower = std::min(lower, std::max(arrays.mode[c] - arrays.mode_width[c], get_lower_bound()));
    upper = std::max(upper, std::min(arrays.mode[c] + arrays.mode_width[c], get_upper_bound()));
  }
  Doubles grid{lower};
  while (grid.back() < upper) {
    const double y = grid.back();
    const double step = METATREES_KERNEL(find_min_length_scale)(arrays, y, min_density);
    grid.push_back(std::min(std::max(y + step, std::nextafter(y, kInfinity)), get_upper_bound()));
  }
  return grid;
}

// Rejection sampling, and inversion of the cdf if little mass lies within the bounds.
double StudentMixture::draw_from_component(const double* component, Random& random) const {
  constexpr int kMaxRejectionCount = 20;
  const auto [df, location, squared_scale] = StudentParameters(component);
  for (int attempt = 0; attempt < kMaxRejectionCount; ++attempt) {
    const double normal = random.normal();
    const double y = location + std::sqrt(squared_scale) * normal / random.scaled_chi(df);
    if (y >= get_lower_bound() && y <= get_upper_bound()) return y;
  }
  const Mixture single = extract_component(component);
  StudentMixture distribution;
  distribution.set_mixture(single);
  return distribution.quantile(random.uniform());
}

double StudentMixture::compute_component_mean(const double* component) const {
  if (get_mixture().is_bounded()) return compute_mixture_mean(extract_component(component));
  return compute_untruncated_mean(StudentParameters(component));
}

// The law of total variance.
double StudentMixture::variance() {
  const Mixture& mixture = get_mixture();
  if (!mixture.is_bounded()) return ContinuousDistribution::variance();
  if (get_tail_index() <= 2) return kInfinity;
  moments_.means.resize(round_up(mixture.size(), kDoublePadding));
  moments_.variances.resize(moments_.means.size());
  const double overall_mean = METATREES_KERNEL(compute_truncated_mean)(mixture, &moments_);
  double sum = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    if (!(mixture.weights[c] > 0)) continue;
    const double component_mean = moments_.means[c];
    const double component_variance = std::isnan(moments_.variances[c])
                                          ? integrate_component_variance(mixture[c], component_mean)
                                          : moments_.variances[c];
    sum += mixture.weights[c] * (component_variance + square(component_mean - overall_mean));
  }
  return sum;
}

// Ignores the bounds.
double StudentMixture::compute_component_variance(const double* parameters) const {
  const StudentParameters component(parameters);
  return component.df > 2 ? component.squared_scale / (1 - 2 / component.df) : kInfinity;
}

double StudentMixture::integrate_component_variance(const double* component,
                                                    double component_mean) const {
  const Mixture single = extract_component(component);
  StudentMixture distribution;
  distribution.set_mixture(single);
  return distribution.integrate_expectation(
      [&](double y) { return 2 * std::log(std::abs(y - component_mean)); }, single.lower,
      single.upper);
}

// For one component with mean m and variance v, Var(Y^2) = 4 m^2 v + v^2 (2 + 6 / (df - 4)).
double StudentMixture::compute_variance_of_square() {
  if (get_mixture().is_bounded() || get_tail_index() <= 4)
    return ContinuousDistribution::compute_variance_of_square();
  const double mean_square = average_components([&](const double* parameters) {
    return square(StudentParameters(parameters).location) + compute_component_variance(parameters);
  });
  return average_components([&](const double* parameters) {
    const StudentParameters component(parameters);
    const double squared_mean = square(component.location);
    const double v = compute_component_variance(parameters);
    return v * (4 * squared_mean + v * (2 + 6 / (component.df - 4))) +
           square(squared_mean + v - mean_square);
  });
}

}  // namespace metatrees
