// Mixtures of multivariate Student t distributions, reflected at the bounds of their outcomes (see
// outcome_bounds.h). The density at a point is the sum of the latent density over its preimages,
// so marginal and conditional distributions are reflected mixtures too.
#ifndef METATREES_DISTRIBUTIONS_REFLECTED_STUDENT_H
#define METATREES_DISTRIBUTIONS_REFLECTED_STUDENT_H
#include <functional>

#include "distributions/multivariate_student.h"
#include "distributions/outcome_bounds.h"

namespace metatrees {

// set_mixture() takes the latent mixture.
class ReflectedStudentMixture : public MultivariateStudentMixture {
 public:
  // `bounds` has an element for each outcome of the mixtures.
  explicit ReflectedStudentMixture(OutcomeBounds bounds) : bounds_(std::move(bounds)) {}

  void set_mixture(const Mixture& mixture) override;
  double log_density(const double* y) override;
  Doubles mean() const override;
  // The variances are exact, and the correlations are Monte Carlo estimates with a fixed seed.
  Doubles covariance() override;
  void draw_from_component(Index component_index, Random& random, double* y) override;
  Contour find_region(double level) override { return estimate_region(level); }

  // Calls callback(component index, preimage, posterior probability) for the pairs of a component
  // and a latent vector that can have produced `y`.
  void for_each_preimage(const double* y,
                         const std::function<void(Index, const Doubles&, double)>& callback);

 protected:
  void sum_component_densities(const double* block, Doubles& log_terms, double* out) override;

 private:
  // A component and the first coordinates of a preimage.
  struct Particle {
    Index component_index;
    double log_multiplier;    // Of the component's density, from resampling.
    double squared_distance;  // The Mahalanobis distance of those coordinates.
    double weight;            // The log of its density, until the weights are normalised.
    Index parent;             // Its row of residuals_, before the current coordinate is added.
    double residual;          // The current coordinate, standardised.
  };
  struct Accuracy {
    Index max_particle_count;
    // A series of preimages ends where the log density, relative to the largest, falls below this.
    double min_log_relative_density;
  };
  static constexpr Accuracy kDensityAccuracy{1 << 14, -16};

  void start_from_all_components();
  double sum_over_preimages(const double* y, Accuracy accuracy);
  void update_log_weight(Index outcome, Particle& child) const;
  void add_nearest_preimages(Index parent, Index outcome, double value);
  void add_periodic_preimages(Index outcome, double min_log_weight);
  void resample_children(Index max_count);
  Doubles estimate_correlations();

  OutcomeBounds bounds_;
  // By component and j, the weighted log density of the outcomes up to j at their location.
  Doubles log_normalisers_;
  std::vector<Particle> particles_;
  std::vector<Particle> children_;
  Doubles residuals_;  // The standardised coordinates of particles_, one row each.
  Doubles child_residuals_;
};

// As condition_mixture(), for the reflection of `joint` at `bounds`. `out` is the latent mixture of
// the selected outcomes.
void condition_reflected_mixture(const Mixture& joint, const OutcomeBounds& bounds,
                                 const std::vector<int>& selected_outcomes,
                                 const Doubles& known_values, Mixture& out);

}  // namespace metatrees
#endif
