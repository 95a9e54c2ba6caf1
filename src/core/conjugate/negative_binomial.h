// The beta-negative-binomial family for overdispersed counts. Over an exposure x, a count is
// negative binomial with known size r x, and its probability parameter has a Beta(1 + r rate,
// shape) prior. The mean count per unit of exposure then has expectation shape / rate. Statistics
// and models are those of GammaRateFamily, which is the limit for large r.
#ifndef METATREES_CONJUGATE_NEGATIVE_BINOMIAL_H
#define METATREES_CONJUGATE_NEGATIVE_BINOMIAL_H
#include "conjugate/gamma_rate.h"

namespace metatrees {

class NegativeBinomialFamily : public GammaRateFamily {
 public:
  // `size` is r. The prior has the mean of Gamma(gamma_shape, gamma_rate), with its shape and rate
  // increased enough to keep the variance finite.
  NegativeBinomialFamily(double gamma_shape, double gamma_rate, double size)
      : GammaRateFamily(gamma_shape * (1 + (gamma_shape + 1) / (size * gamma_rate)),
                        gamma_rate + (gamma_shape + 1) / size, /*is_event_time=*/false),
        size_(size) {}

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<NegativeBinomialFamily>(*this);
  }

  double compute_log_evidence(const double* statistics) override {
    const double prior_alpha = 1 + size_ * rate;
    const double total_size = size_ * statistics[kExposure];
    const double events = statistics[kEvents];
    return log_rising_factorial(shape, events) -
           log_rising_factorial(prior_alpha + total_size, shape + events) +
           log_rising_factorial(prior_alpha, shape);
  }

  double compute_log_base_measure(const Observations& data, Index row) const override {
    const auto [events, exposure] = read_observation(data, row);
    if (events == 0) return 0;
    return log_rising_factorial(size_ * exposure, events) - log_gamma(events + 1);
  }

  // The exact distributions are beta prime for the mean and beta negative binomial for a count. A
  // gamma and a negative binomial distribution match their first two moments.
  void add_component(const double* model, const double* x, PredictionTarget target, double weight,
                     Mixture& out) override {
    const double mean = *x * model[kShape] / model[kRate];
    // The squared coefficient of variation of the mean.
    const double squared_cv =
        (1 + size_ * model[kRate] / model[kShape]) / (size_ * model[kRate] - 1);
    if (target.is_mean) {
      out.add_component(ComponentFamily::kGamma, {1 / squared_cv, 1 / (squared_cv * mean)}, weight);
    } else {
      const double dispersion = squared_cv + (1 + squared_cv) / (size_ * *x);
      out.add_component(ComponentFamily::kNegativeBinomial, {1 / dispersion, mean}, weight);
    }
  }

  // A beta prime variate is a ratio of gamma variates.
  void draw_parameters(const double* model, Random& random, double* parameters) override {
    const double numerator = random.gamma(model[kShape]);
    const double denominator = random.gamma(1 + size_ * model[kRate]);
    *parameters = size_ * numerator / denominator;
  }

  void draw_response(const double* parameters, const double* x, Index /*class_index*/,
                     Random& random, double* y, double* mean) override {
    *mean = *parameters * *x;
    const double poisson_mean = *parameters * random.gamma(size_ * *x) / size_;
    *y = random.poisson(poisson_mean);
  }

 private:
  double size_;
};

}  // namespace metatrees
#endif
