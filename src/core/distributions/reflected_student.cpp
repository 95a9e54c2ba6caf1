#include "distributions/reflected_student.h"

#include "common/dense.h"
#include "common/special.h"
#include "distributions/student.h"

namespace metatrees {
namespace {

// Centres the rows of `points`, which has `dimension` columns, and returns their covariance matrix.
Doubles centre_points(Index dimension, Doubles& points, Doubles& means) {
  const Index count = length(points) / dimension;
  const double weight = 1 / static_cast<double>(count);
  means.assign(dimension, 0);
  for (Index k = 0; k < length(points); ++k) means[k % dimension] += weight * points[k];
  Doubles covariances(dimension * dimension);
  for (Index k = 0; k < count; ++k) {
    double* point = &points[k * dimension];
    for (Index j = 0; j < dimension; ++j) point[j] -= means[j];
    for (Index i = 0; i < dimension; ++i) {
      for (Index j = 0; j < dimension; ++j)
        covariances[i * dimension + j] += weight * point[i] * point[j];
    }
  }
  return covariances;
}

// Transforms the rows of `points` affinely, so that they have these `means` and `covariances`.
void match_moments(const Doubles& means, Doubles covariances, Doubles& points) {
  const Index dimension = length(means);
  Doubles sample_means;
  Doubles sample_factor = centre_points(dimension, points, sample_means);
  factorise_cholesky(sample_factor.data(), dimension);
  factorise_cholesky(covariances.data(), dimension);
  for (Index offset = 0; offset < length(points); offset += dimension) {
    double* point = &points[offset];
    solve_lower(sample_factor.data(), dimension, point);
    for (Index j = dimension - 1; j >= 0; --j)
      point[j] = means[j] + dot(&covariances[j * dimension], point, j + 1);
  }
}

}  // namespace

void ReflectedStudentMixture::set_mixture(const Mixture& mixture) {
  MultivariateStudentMixture::set_mixture(mixture);
  log_normalisers_.clear();
}

double ReflectedStudentMixture::log_density(const double* y) {
  const Index dimension = get_dimension();
  if (std::any_of(y, y + dimension, [](double x) { return std::isinf(x); })) return -kInfinity;
  if (std::any_of(y, y + dimension, [](double x) { return std::isnan(x); })) return kNaN;
  for (Index j = 0; j < dimension; ++j) {
    if (!bounds_[j].contains(y[j])) return -kInfinity;
  }
  start_from_all_components();
  return sum_over_preimages(y, kDensityAccuracy);
}

void ReflectedStudentMixture::start_from_all_components() {
  particles_.clear();
  for (Index c = 0; c < get_mixture().size(); ++c) {
    if (get_mixture().weights[c] > 0) particles_.push_back({c, 0, 0, 0, 0, 0});
  }
}

// Extends particles_ by one outcome at a time, and returns the log of their total density. The
// number of preimages is exponential in the number of bounded outcomes, so this is a discrete
// particle filter (Fearnhead and Clifford, 2003): exact up to max_particle_count terms, and
// resampled beyond that.
double ReflectedStudentMixture::sum_over_preimages(const double* y, Accuracy accuracy) {
  const Mixture& mixture = get_mixture();
  const Index dimension = get_dimension();
  factorise_scale_matrices();
  for (Index c = length(log_normalisers_) / dimension; c < mixture.size(); ++c) {
    double log_factor = std::log(mixture.weights[c]);
    for (Index j = 0; j < dimension; ++j) {
      log_factor -= std::log(get_cholesky_factor(c)[j * dimension + j]);
      log_normalisers_.push_back(log_factor + log_student_density(0, mixture[c][0], j + 1));
    }
  }

  double log_total = -kInfinity;
  residuals_.resize(particles_.size() * dimension);
  for (Index j = 0; j < dimension; ++j) {
    children_.clear();
    for (Index p = 0; p < length(particles_); ++p) add_nearest_preimages(p, j, y[j]);
    double max_log_weight = -kInfinity;
    for (const Particle& child : children_) max_log_weight = std::max(max_log_weight, child.weight);
    if (max_log_weight == -kInfinity) {
      particles_.clear();
      return -kInfinity;
    }
    add_periodic_preimages(j, max_log_weight + accuracy.min_log_relative_density);
    double total = 0;
    for (Particle& child : children_) {
      child.weight = std::exp(child.weight - max_log_weight);
      total += child.weight;
    }
    for (Particle& child : children_) child.weight /= total;
    log_total = max_log_weight + std::log(total);
    if (length(children_) > accuracy.max_particle_count)
      resample_children(accuracy.max_particle_count);

    child_residuals_.resize(children_.size() * dimension);
    for (Index p = 0; p < length(children_); ++p) {
      std::copy_n(&residuals_[children_[p].parent * dimension], j,
                  &child_residuals_[p * dimension]);
      child_residuals_[p * dimension + j] = children_[p].residual;
    }
    particles_.swap(children_);
    residuals_.swap(child_residuals_);
  }
  return log_total;
}

// `child` is a copy of its parent, except that its `residual` is that of `outcome`. Updates its
// distance and its log weight accordingly.
void ReflectedStudentMixture::update_log_weight(Index outcome, Particle& child) const {
  const double df = get_mixture()[child.component_index][0];
  const double exponent = (df + static_cast<double>(outcome + 1)) / 2;
  child.squared_distance = particles_[child.parent].squared_distance + square(child.residual);
  child.weight = child.log_multiplier +
                 log_normalisers_[child.component_index * get_dimension() + outcome] -
                 exponent * std::log1p(child.squared_distance / df);
}

// Appends to children_ the extensions of particles_[parent] by `value` and by its mirror image.
// With two finite bounds, each is shifted by whole periods to be nearest the conditional location.
void ReflectedStudentMixture::add_nearest_preimages(Index parent, Index outcome, double value) {
  const Index dimension = get_dimension();
  Particle child = particles_[parent];
  child.parent = parent;
  const double* factor_row = get_cholesky_factor(child.component_index) + outcome * dimension;
  const double location = get_mixture()[child.component_index][1 + outcome] +
                          dot(factor_row, &residuals_[parent * dimension], outcome);
  const Bounds bounds = bounds_[outcome];
  const double period = 2 * bounds.get_width();
  const auto add_child = [&](double offset) {
    if (std::abs(offset) > period / 2) offset -= period * std::round(offset / period);
    child.residual = offset / factor_row[outcome];
    update_log_weight(outcome, child);
    children_.push_back(child);
  };
  add_child(value - location);
  const double bound = std::isfinite(bounds.lower) ? bounds.lower : bounds.upper;
  if (std::isfinite(bound)) add_child((bound - location) + (bound - value));
}

// With two finite bounds, preimages recur at twice their width. Appends these recurrences of each
// child while their log weight exceeds `min_log_weight`.
void ReflectedStudentMixture::add_periodic_preimages(Index outcome, double min_log_weight) {
  constexpr int kMaxPeriodCount = 100;  // In each direction.
  const double period = 2 * bounds_[outcome].get_width();
  if (std::isinf(period)) return;
  const Index nearest_count = length(children_);
  for (Index i = 0; i < nearest_count; ++i) {
    if (children_[i].weight <= min_log_weight) continue;
    const double* factor = get_cholesky_factor(children_[i].component_index);
    const double step = period / factor[outcome * (get_dimension() + 1)];
    for (const double signed_step : {-step, step}) {
      Particle child = children_[i];
      for (int k = 0; k < kMaxPeriodCount; ++k) {
        child.residual += signed_step;
        update_log_weight(outcome, child);
        if (child.weight <= min_log_weight) break;
        children_.push_back(child);
      }
    }
  }
}

// Keeps the children with a weight of at least 1 / max_count, and a systematic sample of the others
// with that weight. Their expected weights are unchanged.
void ReflectedStudentMixture::resample_children(Index max_count) {
  const double min_weight = 1 / static_cast<double>(max_count);
  double accumulated_weight = min_weight / 2;
  Index kept_count = 0;
  for (Particle child : children_) {
    if (child.weight < min_weight) {
      accumulated_weight += child.weight;
      if (accumulated_weight < min_weight) continue;
      accumulated_weight -= min_weight;
      child.log_multiplier += std::log(min_weight / child.weight);
      child.weight = min_weight;
    }
    children_[kept_count] = child;
    ++kept_count;
  }
  children_.resize(kept_count);
}

// A region needs the density at thousands of points, but only to a few percent. The latent
// densities `log_terms` select the components whose preimages are summed, by importance sampling.
void ReflectedStudentMixture::sum_component_densities(const double* block, Doubles& log_terms,
                                                      double* out) {
  // Both chosen empirically, for an error in a region's mass below that of its Monte Carlo draws.
  constexpr Index kMaxComponentCount = 4;
  constexpr Accuracy kRegionAccuracy{32, -7};
  const Index component_count = get_mixture().size();
  Doubles y(get_dimension());
  Doubles weights(component_count);
  for (Index i = 0; i < kPointBlockSize; ++i) {
    start_from_all_components();
    if (length(particles_) > kMaxComponentCount) {
      for (Index c = 0; c < component_count; ++c) weights[c] = log_terms[c * kPointBlockSize + i];
      softmax(weights);
      children_.swap(particles_);
      for (Particle& child : children_) child.weight = weights[child.component_index];
      resample_children(kMaxComponentCount);
      particles_.swap(children_);
    }
    for (Index j = 0; j < length(y); ++j) y[j] = block[j * kPointBlockSize + i];
    out[i] = sum_over_preimages(y.data(), kRegionAccuracy);
  }
}

void ReflectedStudentMixture::for_each_preimage(
    const double* y, const std::function<void(Index, const Doubles&, double)>& callback) {
  const Index dimension = get_dimension();
  start_from_all_components();
  sum_over_preimages(y, kDensityAccuracy);
  Doubles preimage(dimension);
  for (Index p = 0; p < length(particles_); ++p) {
    const Index c = particles_[p].component_index;
    for (Index j = 0; j < dimension; ++j) {
      preimage[j] = get_mixture()[c][1 + j] +
                    dot(get_cholesky_factor(c) + j * dimension, &residuals_[p * dimension], j + 1);
    }
    callback(c, preimage, particles_[p].weight);
  }
}

Doubles ReflectedStudentMixture::mean() const {
  Doubles means;
  for (Index j = 0; j < get_dimension(); ++j)
    means.push_back(compute_reflected_mean(get_mixture(), j, bounds_[j]));
  return means;
}

Doubles ReflectedStudentMixture::covariance() {
  const Index dimension = get_dimension();
  Doubles variances;
  for (Index j = 0; j < dimension; ++j) {
    Mixture marginal;
    reflect_marginal(get_mixture(), j, bounds_[j], marginal);
    StudentMixture distribution;
    distribution.set_mixture(marginal);
    variances.push_back(distribution.variance());
  }
  Doubles covariances = estimate_correlations();
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j < dimension; ++j) {
      double& entry = covariances[i * dimension + j];
      const double scale_product = std::sqrt(variances[i]) * std::sqrt(variances[j]);
      entry = std::isfinite(scale_product) ? entry * scale_product : kNaN;
    }
    covariances[i * dimension + i] = variances[i];
  }
  return covariances;
}

// The latent draws are matched to their exact moments, so the error vanishes as the bounds recede.
Doubles ReflectedStudentMixture::estimate_correlations() {
  constexpr Index kDrawCount = 16384;  // The standard error of a correlation is about 0.01.
  const Index dimension = get_dimension();
  Doubles points(kDrawCount * dimension);
  Random random(0, 0);
  for (Index k = 0; k < kDrawCount; ++k) {
    const Index component = select_component((static_cast<double>(k) + 0.5) / kDrawCount);
    MultivariateStudentMixture::draw_from_component(component, random, &points[k * dimension]);
  }
  const Doubles latent_covariances = MultivariateStudentMixture::covariance();
  if (std::isfinite(latent_covariances[0]))
    match_moments(MultivariateStudentMixture::mean(), latent_covariances, points);
  for (Index k = 0; k < length(points); ++k) points[k] = bounds_[k % dimension].reflect(points[k]);

  Doubles means;
  const Doubles covariances = centre_points(dimension, points, means);
  Doubles correlations(covariances.size());
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j < i; ++j) {
      const double scale_product =
          std::sqrt(covariances[i * dimension + i]) * std::sqrt(covariances[j * dimension + j]);
      const double value = scale_product > 0 ? covariances[i * dimension + j] / scale_product : 0;
      correlations[i * dimension + j] = value;
      correlations[j * dimension + i] = value;
    }
  }
  return correlations;
}

void ReflectedStudentMixture::draw_from_component(Index component_index, Random& random,
                                                  double* y) {
  MultivariateStudentMixture::draw_from_component(component_index, random, y);
  for (Index j = 0; j < get_dimension(); ++j) y[j] = bounds_[j].reflect(y[j]);
}

void condition_reflected_mixture(const Mixture& joint, const OutcomeBounds& bounds,
                                 const std::vector<int>& selected_outcomes,
                                 const Doubles& known_values, Mixture& out) {
  constexpr double kMinProbability = 1e-12;  // A less probable preimage adds no component.
  std::vector<int> known_outcomes;
  OutcomeBounds known_bounds;
  Doubles known_point;
  for (int j = 0; j < length(known_values); ++j) {
    if (std::isnan(known_values[j])) continue;
    known_outcomes.push_back(j);
    known_bounds.push_back(bounds[j]);
    known_point.push_back(known_values[j]);
  }
  if (!known_outcomes.empty()) {
    Doubles latent_values(known_values.size(), kNaN);
    Mixture known_mixture;
    condition_mixture(joint, known_outcomes, latent_values, known_mixture);
    ReflectedStudentMixture known_distribution(known_bounds);
    known_distribution.set_mixture(known_mixture);
    Mixture component;
    Mixture conditional;
    const auto add_conditional = [&](Index c, const Doubles& preimage, double probability) {
      if (probability < kMinProbability) return;
      for (Index k = 0; k < length(preimage); ++k) latent_values[known_outcomes[k]] = preimage[k];
      component.clear();
      std::copy_n(joint[c], joint.parameter_count,
                  component.add_component(joint.family, joint.parameter_count, 1));
      conditional.clear();
      condition_mixture(component, selected_outcomes, latent_values, conditional);
      conditional.weights[0] = std::log(probability);
      out.append(conditional);
    };
    known_distribution.for_each_preimage(known_point.data(), add_conditional);
  }
  if (out.size() > 0) {
    softmax(out.weights);
  } else {
    condition_mixture(joint, selected_outcomes, known_values, out);
  }
}

}  // namespace metatrees
