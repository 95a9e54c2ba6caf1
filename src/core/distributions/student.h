// Mixtures of univariate Student t distributions, optionally truncated to common bounds.
#ifndef METATREES_DISTRIBUTIONS_STUDENT_H
#define METATREES_DISTRIBUTIONS_STUDENT_H
#include "distributions/continuous.h"

namespace metatrees {

// The cdf of the t distribution with location 0 and scale 1.
double student_cdf(double z, double df);

// The mean of a kStudent mixture, accounting for its bounds and point masses.
double compute_mixture_mean(const Mixture& mixture);

// Rounds each df of at least 4 to the nearest one whose density and cdf have closed forms, which
// are several times faster: an even number up to 30.
void round_df_to_closed_form(Mixture& mixture);

// The components of a mixture as a structure of arrays for the SIMD kernels, padded with components
// of weight 0. Each is parameterised relative to its mode after truncation, so that one whose
// location is far outside the bounds neither underflows nor loses precision. Densities and masses
// include the weight of the component and the normalisation for truncation.
struct StudentArrays {
  Doubles mode;
  Doubles inverse_scale;
  Doubles df;
  Doubles mode_z;          // (mode - location) / scale
  Doubles mode_precision;  // 1 / (df + mode_z^2)
  Doubles mode_density;
  Doubles mode_width;  // The distance from the mode over which the density changes appreciably.
  Doubles untruncated_mass;
  // The untruncated mass below a bound is cdf_base * untruncated_mass + lower_mass or upper_mass.
  // cdf_base is 0, 1/2 or 1, whichever keeps lower_mass small.
  Doubles cdf_base;
  Doubles lower_mass;
  Doubles upper_mass;
  std::vector<int> has_closed_form;  // Of a whole SIMD vector, at the index of its first lane.
};

// For each truncated component. A variance is NaN if it needs quadrature.
struct TruncatedMoments {
  Doubles means;
  Doubles variances;
};

// One t distribution truncated to an interval, in standardised units z and with its density f
// rescaled to 1 at the mode.
struct TruncationSummary {
  double mode_z;
  double mass;
};

class StudentMixture : public ContinuousDistribution {
 public:
  void set_mixture(const Mixture& mixture) override;

  // `tolerance` bounds the relative error of the smaller probability. A larger one is faster.
  TailProbabilities compute_tail_probabilities(double y, double tolerance = 1e-12);
  double log_density(double y) override;
  double cdf(double y) override { return compute_tail_probabilities(y).below; }
  double log_survival(double y) override;
  double mean() override { return compute_mixture_mean(get_mixture()); }
  double variance() override;
  double draw_from_component(const double* component, Random& random) const override;
  double compute_component_mean(const double* component) const override;

  DensityDerivatives evaluate_density(double y) override;
  double evaluate_cdf(const DensityDerivatives& point) override;
  double get_lower_bound() const override { return get_mixture().lower; }
  double get_upper_bound() const override { return get_mixture().upper; }
  LocationScale estimate_location_scale() override;
  Doubles make_search_grid(double min_density) override;
  double get_smoothness_radius(double y) override;
  double get_tail_index() override;
  double compute_variance_of_square() override;

 protected:
  double compute_component_variance(const double* component) const override;
  double approximate_quantile(double probability) override;

 private:
  struct CachedCdf {
    DensityDerivatives point;
    double cdf;
    double smoothness_radius;
  };

  // Computes arrays_ and location_scale_ on first use, since means and draws need neither.
  const StudentArrays& get_arrays();
  // The variance of a truncated component with the given mean, by quadrature.
  double integrate_component_variance(const double* component, double component_mean) const;
  // A mixture of `component` alone, with the same bounds.
  Mixture extract_component(const double* component) const;

  bool has_arrays_ = false;
  StudentArrays arrays_;
  double closed_form_error_ = 0;  // The absolute error that closed forms add to the cdf.
  TruncatedMoments moments_;
  LocationScale location_scale_{};
  std::vector<CachedCdf> cdf_cache_;
};

}  // namespace metatrees
#endif
