#include "distributions/outcome_bounds.h"

#include <numeric>

#include "distributions/student.h"

namespace metatrees {
namespace {

// The factor that limits the scale of an outcome to half the width of its `bounds`.
double compute_scale_factor(Bounds bounds, double squared_scale) {
  const double max_scale = bounds.get_width() / 2;
  const double scale = std::sqrt(squared_scale);
  return scale > max_scale ? max_scale / scale : 1;
}

// Adds to `out` the mirror images of the tail of `component` beyond the bound `near_bound`, whose
// opposite is `far_bound`. The location of `component` lies between the two.
void add_mirror_images(StudentParameters component, double weight, double near_bound,
                       double far_bound, Mixture& out) {
  // The images that are omitted have at most this probability, unless kMaxImageCount is reached.
  constexpr double kMaxOmittedMass = 1e-10;
  constexpr int kMaxImageCount = 200;
  const double scale = std::sqrt(component.squared_scale);
  const double width = std::abs(far_bound - near_bound);
  double distance = std::abs(near_bound - component.location);
  double tail_mass = weight * student_cdf(-distance / scale, component.df);
  double location = component.location;
  for (int i = 0; i < kMaxImageCount && tail_mass > kMaxOmittedMass; ++i) {
    location = near_bound + (near_bound - location);
    distance += width;
    const double next_tail_mass = weight * student_cdf(-distance / scale, component.df);
    out.add_component(ComponentFamily::kStudent, {component.df, location, component.squared_scale},
                      tail_mass - next_tail_mass);
    tail_mass = next_tail_mass;
    std::swap(near_bound, far_bound);
  }
}

}  // namespace

double Bounds::reflect(double latent_value) const {
  if (contains(latent_value) || std::isnan(latent_value)) return latent_value;
  const bool is_below = latent_value < lower;
  double distance = is_below ? lower - latent_value : latent_value - upper;
  if (distance > get_width()) distance = std::abs(std::remainder(distance, 2 * get_width()));
  return std::clamp(is_below ? lower + distance : upper - distance, lower, upper);
}

void constrain_components(const OutcomeBounds& bounds, Mixture& mixture) {
  const Index dimension = length(bounds);
  for (Index c = 0; c < mixture.size(); ++c) {
    double* location = mixture[c] + 1;
    double* scale_matrix = location + dimension;
    for (Index j = 0; j < dimension; ++j) {
      location[j] = std::clamp(location[j], bounds[j].lower, bounds[j].upper);
      const double factor = compute_scale_factor(bounds[j], scale_matrix[j * dimension + j]);
      for (Index i = 0; i < dimension && factor < 1; ++i) {
        scale_matrix[i * dimension + j] *= factor;
        scale_matrix[j * dimension + i] *= factor;
      }
    }
  }
}

void constrain_draw(const OutcomeBounds& bounds, const double* component, double* y) {
  const Index dimension = length(bounds);
  const double* location = component + 1;
  const double* scale_matrix = location + dimension;
  for (Index j = 0; j < dimension; ++j) {
    const double centre = std::clamp(location[j], bounds[j].lower, bounds[j].upper);
    const double factor = compute_scale_factor(bounds[j], scale_matrix[j * dimension + j]);
    y[j] = bounds[j].reflect(centre + factor * (y[j] - location[j]));
  }
}

void reflect_marginal(const Mixture& latent, Index outcome, Bounds bounds, Mixture& out) {
  const Index dimension = latent.get_dimension();
  for (Index c = 0; c < latent.size(); ++c) {
    const double weight = latent.weights[c];
    if (weight == 0) continue;
    // By symmetry, reflecting the location leaves the distribution of the reflection unchanged.
    const double df = latent[c][0];
    const double location = bounds.reflect(latent[c][1 + outcome]);
    const double squared_scale = latent[c][1 + dimension + outcome * (dimension + 1)];
    const double scale = std::sqrt(squared_scale);
    const double inside_mass = student_cdf((bounds.upper - location) / scale, df) -
                               student_cdf((bounds.lower - location) / scale, df);
    out.add_component(ComponentFamily::kStudent, {df, location, squared_scale},
                      weight * inside_mass);
    const StudentParameters component(out[out.size() - 1]);
    add_mirror_images(component, weight, bounds.lower, bounds.upper, out);
    add_mirror_images(component, weight, bounds.upper, bounds.lower, out);
  }
  const double total_weight = std::accumulate(out.weights.begin(), out.weights.end(), 0.0);
  for (double& weight : out.weights) weight /= total_weight;
  out.lower = bounds.lower;
  out.upper = bounds.upper;
}

double compute_reflected_mean(const Mixture& latent, Index outcome, Bounds bounds) {
  Mixture marginal;
  reflect_marginal(latent, outcome, bounds, marginal);
  return compute_mixture_mean(marginal);
}

// Solves for each shift by the secant method. The first step has the slope 1 of an unbounded mean.
void match_reflected_means(const OutcomeBounds& bounds, const Mixture& reference, Mixture& latent) {
  constexpr int kMaxIterationCount = 20;
  constexpr double kRelativeTolerance = 1e-9;  // In units of the scale of the first component.
  const Index dimension = length(bounds);
  const Mixture unshifted = latent;
  for (Index j = 0; j < dimension; ++j) {
    if (std::isinf(bounds[j].lower) && std::isinf(bounds[j].upper)) continue;
    const double target = compute_reflected_mean(reference, j, bounds[j]);
    const auto apply_shift = [&](double shift) {
      for (Index c = 0; c < latent.size(); ++c) {
        const double location = unshifted[c][1 + j] + shift;
        latent[c][1 + j] = std::clamp(location, bounds[j].lower, bounds[j].upper);
      }
      return compute_reflected_mean(latent, j, bounds[j]) - target;
    };
    const double scale = std::sqrt(reference[0][1 + dimension + j * (dimension + 1)]);
    double shift = 0;
    double error = apply_shift(shift);
    double step = -error;
    for (int i = 0; i < kMaxIterationCount && std::abs(error) > kRelativeTolerance * scale; ++i) {
      const double next_error = apply_shift(shift + step);
      if (!(std::abs(next_error) < std::abs(error))) {  // Backtracks.
        apply_shift(shift);
        step /= 2;
        continue;
      }
      shift += step;
      step *= next_error / (error - next_error);
      error = next_error;
    }
  }
}

}  // namespace metatrees
