// The base class of distributions with a density. From the cdf and the derivatives of the density
// it computes quantiles and expectations (continuous.cpp), the CRPS (crps.cpp) and highest-density
// regions (region.cpp).
#ifndef METATREES_DISTRIBUTIONS_CONTINUOUS_H
#define METATREES_DISTRIBUTIONS_CONTINUOUS_H
#include <functional>

#include "distributions/distribution.h"

namespace metatrees {

// The density and its first two derivatives at y.
struct DensityDerivatives {
  double y;
  double density;
  double slope;
  double curvature;
};

class ContinuousDistribution : public Distribution {
 public:
  struct LocationScale {
    double location;
    double scale;
  };

  void set_mixture(const Mixture& mixture) override {
    Distribution::set_mixture(mixture);
    last_quantile_cdf_ = kNaN;
  }
  double log_density(double y) override { return std::log(evaluate_density(y).density); }
  double quantile(double probability) override;
  double crps(double y) override { return compute_crps_with_point_masses({}, 1, y); }
  Region find_region(double level) override;

  virtual DensityDerivatives evaluate_density(double y) = 0;
  // The cdf at point.y. An override may use the derivatives to integrate from a nearby point.
  virtual double evaluate_cdf(const DensityDerivatives& point) { return cdf(point.y); }
  // The ends of the support.
  virtual double get_lower_bound() const { return -kInfinity; }
  virtual double get_upper_bound() const { return kInfinity; }
  // Rough values that set the starting points and step sizes of searches.
  virtual LocationScale estimate_location_scale() = 0;
  // Increasing points, dense enough to detect every mode whose density exceeds `min_density`.
  // Outside their range the density decreases monotonically.
  virtual Doubles make_search_grid(double min_density) = 0;
  // A distance from y within which the Taylor expansion of the density at y is reliable.
  virtual double get_smoothness_radius(double /*y*/) { return kInfinity; }
  // Moments of this order and above are infinite.
  virtual double get_tail_index() { return kInfinity; }
  virtual double compute_variance_of_square();  // Var(Y^2)

  // The CRPS at y of a mixture of `point_masses` and of this distribution with the given `weight`.
  double compute_crps_with_point_masses(Span<const PointMass> point_masses, double weight,
                                        double y);
  // The integral of density(y) * exp(log_function(y)) from `lower` to `upper`.
  double integrate_expectation(const std::function<double(double)>& log_function, double lower,
                               double upper);

  // Takes growing steps from `start` in `direction` (-1 or 1) and returns the first point inside
  // the support that satisfies `predicate`, or else the end of the support.
  template <class Predicate>
  double expand_bracket(double start, double direction, Predicate predicate) {
    // Chosen empirically. The faster growth reaches the far end of a heavy tail in few steps.
    constexpr int kDoublingCount = 8;
    constexpr double kFastGrowthFactor = 64;
    const double bound = direction < 0 ? get_lower_bound() : get_upper_bound();
    double step = std::max(estimate_location_scale().scale, std::abs(start) * kEpsilon);
    for (int i = 0; std::isfinite(start + direction * step) && step > 0; ++i) {
      const double y = start + direction * step;
      if (direction * (y - bound) >= 0) break;
      if (predicate(y)) return y;
      step *= i < kDoublingCount ? 2 : kFastGrowthFactor;
    }
    return bound;
  }

 protected:
  virtual double approximate_quantile(double /*probability*/) {
    return estimate_location_scale().location;
  }

 private:
  double choose_quantile_start(double probability);

  // The last point that quantile() evaluated, as a warm start for the next call. The cdf is NaN if
  // there is none.
  DensityDerivatives last_quantile_point_{};
  double last_quantile_cdf_ = kNaN;
};

}  // namespace metatrees
#endif
