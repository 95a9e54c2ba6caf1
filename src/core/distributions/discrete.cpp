#include "distributions/discrete.h"

#include "common/special.h"
#include "distributions/discrete_distribution.h"

namespace metatrees {
namespace {

class CategoricalMixture : public DiscreteDistribution {
 public:
  double draw_from_component(const double* probabilities, Random& random) const override {
    return random.categorical({probabilities, get_class_count()}) + 1;
  }
  double compute_component_mean(const double* probabilities) const override {
    return compute_moment(probabilities, 0, 1);
  }

 protected:
  double compute_component_variance(const double* probabilities) const override {
    return compute_moment(probabilities, compute_component_mean(probabilities), 2);
  }
  double get_max_value() const override { return static_cast<double>(get_class_count()); }
  double compute_log_pmf(const double* probabilities, double y) const override {
    return y < 1 ? -kInfinity : std::log(probabilities[static_cast<Index>(y) - 1]);
  }
  void compute_masses(double first, Doubles& masses) override {
    const Doubles probabilities = compute_class_probabilities(get_mixture());
    for (Index i = 0; i < length(masses); ++i) {
      const Index value = static_cast<Index>(first) + i;
      masses[i] = value < 1 ? 0 : probabilities[value - 1];
    }
  }
  bool is_count() const override { return false; }

 private:
  Index get_class_count() const { return get_mixture().parameter_count; }
  double compute_moment(const double* probabilities, double centre, int order) const {
    double sum = 0;
    for (int k = 0; k < get_class_count(); ++k)
      sum += probabilities[k] * std::pow(k + 1 - centre, order);
    return sum;
  }
};

class NegativeBinomialMixture : public DiscreteDistribution {
 public:
  double draw_from_component(const double* component, Random& random) const override {
    const auto [size, mu] = read_parameters(component);
    return random.poisson(random.gamma(size) * mu / size);
  }
  double compute_component_mean(const double* component) const override {
    return read_parameters(component).mu;
  }
  double log_survival(double y) override {
    if (y < 0) return 0;
    if (std::isinf(y)) return -kInfinity;
    return std::log(average_components([&](const double* component) {
      const auto [size, mu] = read_parameters(component);
      return beta_cdf(mu / (size + mu), size / (size + mu), std::floor(y) + 1, size);
    }));
  }

 protected:
  double compute_component_variance(const double* component) const override {
    const auto [size, mu] = read_parameters(component);
    return mu * (1 + mu / size);
  }
  double get_max_value() const override { return kInfinity; }
  double compute_log_pmf(const double* component, double y) const override {
    const auto [size, mu] = read_parameters(component);
    return log_rising_factorial(size, y) - log_gamma(y + 1) - size * std::log1p(mu / size) -
           (y == 0 ? 0 : y * std::log1p(size / mu));
  }
  void compute_masses(double first, Doubles& masses) override {
    get_pmf().enumerate_negative_binomial(first, masses);
  }

  double compute_tail_cdf(double y) override {
    return average_components([&](const double* component) {
      const auto [size, mu] = read_parameters(component);
      return beta_cdf(size / (size + mu), mu / (size + mu), size, y + 1);
    });
  }

 private:
  struct Parameters {  // As in R's dnbinom().
    double size;
    double mu;
  };
  static Parameters read_parameters(const double* component) {
    return {component[0], component[1]};
  }
};

// All components have the same number of trials.
class BetaBinomialMixture : public DiscreteDistribution {
 public:
  double draw_from_component(const double* component, Random& random) const override {
    const auto [alpha, beta, trial_count] = read_parameters(component);
    return random.binomial(trial_count, random.beta(alpha, beta));
  }
  double compute_component_mean(const double* component) const override {
    const auto [alpha, beta, trial_count] = read_parameters(component);
    return trial_count * alpha / (alpha + beta);
  }

 protected:
  double compute_component_variance(const double* component) const override {
    const auto [alpha, beta, trial_count] = read_parameters(component);
    const double concentration = alpha + beta;
    return compute_component_mean(component) * beta / concentration *
           (concentration + trial_count) / (concentration + 1);
  }
  double get_max_value() const override { return read_parameters(get_mixture()[0]).trial_count; }
  double compute_log_pmf(const double* component, double y) const override {
    const auto [alpha, beta, trial_count] = read_parameters(component);
    return log_rising_factorial(alpha, y) + log_rising_factorial(beta, trial_count - y) -
           log_rising_factorial(alpha + beta, trial_count) +
           log_rising_factorial(trial_count - y + 1, y) - log_gamma(y + 1);
  }

  // Uses the recurrence pmf(y + 1) = ratio pmf(y), whose ratio can be so large that a mass grows
  // from underflow to 1 in a few steps.
  void compute_masses(double first, Doubles& masses) override {
    // Restarting the recurrence limits the accumulation of rounding error and recovers from
    // underflow. An underflowed mass may stay 0 until the next restart unless it is growing fast.
    constexpr Index kRestartPeriod = 64;
    constexpr double kMinAccurateMass = 1e-290;
    constexpr double kMaxRatioAtZero = 100;
    std::fill(masses.begin(), masses.end(), 0.0);
    for (Index c = 0; c < get_mixture().size(); ++c) {
      const double* component = get_mixture()[c];
      const auto [alpha, beta, trial_count] = read_parameters(component);
      const double weight = get_mixture().weights[c];
      double mass = kNaN;
      for (Index i = 0; i < length(masses); ++i) {
        const double y = first + static_cast<double>(i);
        const double ratio =
            (trial_count - y) * (alpha + y) / ((y + 1) * (beta + (trial_count - y - 1)));
        const bool is_accurate = mass > kMinAccurateMass || (mass == 0 && ratio < kMaxRatioAtZero);
        if (i % kRestartPeriod == 0 || !is_accurate) mass = std::exp(compute_log_pmf(component, y));
        masses[i] += weight * mass;
        mass *= ratio;
      }
    }
  }

 private:
  struct Parameters {
    double alpha;
    double beta;
    double trial_count;
  };
  static Parameters read_parameters(const double* component) {
    return {component[0], component[1], component[2]};
  }
};

}  // namespace

std::vector<PointMass> enumerate_likely_values(const Mixture& mixture) {
  const auto enumerate = [&](auto distribution) {
    distribution.set_mixture(mixture);
    return distribution.enumerate_likely_values();
  };
  if (mixture.family == ComponentFamily::kCategorical) return enumerate(CategoricalMixture());
  if (mixture.family == ComponentFamily::kBetaBinomial) return enumerate(BetaBinomialMixture());
  return enumerate(NegativeBinomialMixture());
}

Doubles compute_class_probabilities(const Mixture& mixture) {
  Doubles probabilities(mixture.parameter_count);
  for (Index c = 0; c < mixture.size(); ++c) {
    for (Index k = 0; k < mixture.parameter_count; ++k)
      probabilities[k] += mixture.weights[c] * mixture[c][k];
  }
  return probabilities;
}

std::unique_ptr<Distribution> make_categorical_distribution() {
  return std::make_unique<CategoricalMixture>();
}
std::unique_ptr<Distribution> make_negative_binomial_distribution() {
  return std::make_unique<NegativeBinomialMixture>();
}
std::unique_ptr<Distribution> make_beta_binomial_distribution() {
  return std::make_unique<BetaBinomialMixture>();
}

}  // namespace metatrees
