// Multivariate Student t distributions and their mixtures: densities, moments, draws,
// highest-density regions, and marginal and conditional distributions.
#ifndef METATREES_DISTRIBUTIONS_MULTIVARIATE_STUDENT_H
#define METATREES_DISTRIBUTIONS_MULTIVARIATE_STUDENT_H
#include "common/random.h"
#include "distributions/mixture.h"

namespace metatrees {

// Holds scratch memory, so each thread needs its own instance.
class MultivariateStudentMixture {
 public:
  // The region where the log density is at least log_density_threshold.
  struct Contour {
    double log_density_threshold;
    double volume;
    double radius;  // The Mahalanobis radius of the ellipsoid; NaN for several components.
  };

  virtual ~MultivariateStudentMixture() = default;

  // `mixture` must stay alive and unchanged until the next call.
  virtual void set_mixture(const Mixture& mixture);
  Index get_dimension() const { return dimension_; }

  virtual double log_density(const double* y);
  virtual Doubles mean() const;
  virtual Doubles covariance();
  // The index of the component at which the cumulative weight reaches `uniform`, in (0, 1).
  Index select_component(double uniform) const {
    return Random::find_category(cumulative_weights_, uniform);
  }
  virtual void draw_from_component(Index component_index, Random& random, double* y);
  // The highest-density region with probability `level`. Exact for one component, and otherwise a
  // Monte Carlo estimate with a fixed seed.
  virtual Contour find_region(double level);

 protected:
  const Mixture& get_mixture() const { return *mixture_; }
  Contour estimate_region(double level);
  // Writes to `out` the log density at each of the kPointBlockSize points of `block`. `log_terms`
  // has the weighted log density of each component at them.
  virtual void sum_component_densities(const double* block, Doubles& log_terms, double* out);
  void factorise_scale_matrices();
  const double* get_cholesky_factor(Index component_index) const {
    return &cholesky_factors_[component_index * dimension_ * dimension_];
  }

 private:
  Contour find_ellipsoid(double level) const;
  Doubles sample_log_densities();

  const Mixture* mixture_ = nullptr;
  Index dimension_ = 0;
  Doubles cumulative_weights_;
  Doubles cholesky_factors_;    // Empty until they are needed.
  Doubles log_mode_densities_;  // Of each component, including its weight.
  Doubles log_terms_;           // Scratch.
  Doubles standardised_point_;  // Scratch.
};

// Writes to the empty `out` the mixture of the outcomes `selected_outcomes` (zero-based),
// conditional on those elements of `known_values` that are not NaN.
void condition_mixture(const Mixture& joint, const std::vector<int>& selected_outcomes,
                       const Doubles& known_values, Mixture& out);

// One multivariate t distribution, vectorised over the rows [begin, end) of a column-major matrix
// of points. Its methods are thread-safe.
class MultivariateStudent {
 public:
  MultivariateStudent(Doubles location, Doubles scale_matrix, double df);

  // `out` has `row_count` rows. For results that do not depend on the partition of the rows,
  // `begin` must be a multiple of kPointBlockSize.
  void draw(uint64_t seed, Index begin, Index end, Index row_count, double* out) const;
  // Sets out[i] to the density at row i of `points`, or to its logarithm if `is_log`.
  void density(MatrixView points, Index begin, Index end, bool is_log, double* out) const;

 private:
  Doubles location_;
  Doubles cholesky_factor_;
  Doubles inverse_cholesky_factor_;
  double df_;
  double log_mode_density_;
};

}  // namespace metatrees
#endif
