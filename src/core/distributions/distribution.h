// The interface that computes the statistics of a univariate Mixture: density, cdf, quantiles,
// moments, draws, highest-density regions and the continuous ranked probability score (CRPS).
#ifndef METATREES_DISTRIBUTIONS_DISTRIBUTION_H
#define METATREES_DISTRIBUTIONS_DISTRIBUTION_H
#include "common/random.h"
#include "distributions/mixture.h"

namespace metatrees {

// The closed interval [lower, upper] and its probability.
struct Interval {
  double lower;
  double upper;
  double mass;
};
// Disjoint intervals in increasing order.
using Region = std::vector<Interval>;

// P(Y <= y) and P(Y > y), each computed separately so that it is accurate when it is small.
struct TailProbabilities {
  double below;
  double above;
};

// Whether a and b differ only by rounding error, and so denote the same point mass or endpoint.
inline bool is_nearly_equal(double a, double b) {
  constexpr double kRelativeTolerance = 8 * kEpsilon;
  return a == b || std::abs(a - b) <= kRelativeTolerance * std::min(std::abs(a), std::abs(b));
}

// A distribution on the real line; classes are the integers 1, 2, ... An instance is reused for
// many mixtures and caches results, so each thread needs its own.
class Distribution {
 public:
  virtual ~Distribution() = default;

  // `mixture` must stay alive and unchanged until the next call.
  virtual void set_mixture(const Mixture& mixture) {
    mixture_ = &mixture;
    cumulative_weights_.clear();
  }

  // At a point mass, the log of its probability.
  virtual double log_density(double y) = 0;
  virtual double cdf(double y) = 0;
  virtual double log_survival(double y) { return std::log1p(-cdf(y)); }  // log P(Y > y)
  virtual double probability_mass(double /*y*/) { return 0; }            // P(Y = y)
  virtual double quantile(double probability) = 0;
  virtual double mean();
  virtual double variance();
  virtual double crps(double y) = 0;
  // The highest-density region with probability `level`.
  virtual Region find_region(double level) = 0;
  // The point masses of a continuous family, on the scale of the response.
  virtual Span<const PointMass> get_point_masses() const { return {}; }

  virtual double draw(Random& random) { return draw_given_uniform(random.uniform(), random); }
  // A draw from the component that select_component(uniform) chooses.
  virtual double draw_given_uniform(double uniform, Random& random) {
    return draw_from_component(select_component(uniform), random);
  }

  // The parameters of the component at which the cumulative weight reaches `uniform`, in (0, 1).
  const double* select_component(double uniform);
  // `component` points to the parameters of one component, in the order given by ComponentFamily.
  virtual double draw_from_component(const double* /*component*/, Random& /*random*/) const {
    return kNaN;
  }
  virtual double compute_component_mean(const double* /*component*/) const { return kNaN; }

 protected:
  virtual double compute_component_variance(const double* /*component*/) const { return kNaN; }
  const Mixture& get_mixture() const { return *mixture_; }

  // The weighted sum of term(component) over the components.
  template <class Term>
  double average_components(Term term) const {
    double sum = 0;
    for (Index c = 0; c < mixture_->size(); ++c) sum += mixture_->weights[c] * term((*mixture_)[c]);
    return sum;
  }

  // The log of the weighted sum of exp(log_term(component)), without underflow.
  template <class LogTerm>
  double log_average_components(LogTerm log_term) const {
    double max_value = -kInfinity;
    double sum = 0;
    for (Index c = 0; c < mixture_->size(); ++c) {
      const double value = log_term((*mixture_)[c]);
      if (value > max_value) {
        sum *= std::exp(max_value - value);
        max_value = value;
      }
      sum += mixture_->weights[c] * (value == max_value ? 1 : std::exp(value - max_value));
    }
    return max_value + std::log(sum);
  }

  // The minimum of one parameter over the components with positive weight.
  double find_min_parameter(Index parameter_index) const;

 private:
  const Mixture* mixture_ = nullptr;
  Doubles cumulative_weights_;  // Empty until select_component() needs them.
};

// The transformation that was applied to the response before fitting.
struct Transform {
  enum Kind { kNone, kLog, kLog10, kLog1p, kSqrt };
  Kind kind = kNone;
  // The exponential of a Student t variable has no mean. If true, its tail beyond the 0.999
  // quantile is replaced by a Pareto tail with a finite mean and variance.
  bool finite_moments = false;
};

// The distribution, on the scale of the response, of mixtures of `family` that describe the
// transformed response. Accounts for their point masses and bounds.
std::unique_ptr<Distribution> make_distribution(ComponentFamily family, Transform transform = {});

}  // namespace metatrees
#endif
