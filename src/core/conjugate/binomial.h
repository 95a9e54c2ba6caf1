// The beta-binomial family for groups of trials, with optional overdispersion. The two columns of y
// are the proportion of successes and the number of trials. With intraclass correlation rho, n
// trials have the effective sample size n / (1 + (n - 1) rho).
//   statistics  the effective numbers of failures and successes
//   component   the distribution of a new group's success probability
#ifndef METATREES_CONJUGATE_BINOMIAL_H
#define METATREES_CONJUGATE_BINOMIAL_H
#include "conjugate/categorical.h"

namespace metatrees {

// Appends to `out` a beta distribution for a new group's success probability. `mean` and `variance`
// describe the posterior of the mean over groups, and `correlation` is the intraclass correlation.
inline void add_group_probability(double mean, double variance, double correlation, double weight,
                                  Mixture& out) {
  // These limits on variance / (mean (1 - mean)) keep the concentration positive and finite.
  constexpr double kMinVarianceFraction = 1e-12;
  constexpr double kMaxVarianceFraction = 1 - 1e-6;
  const double posterior_fraction = variance / (mean * (1 - mean));
  const double total_fraction = posterior_fraction + correlation * (1 - posterior_fraction);
  const double concentration =
      1 / std::clamp(total_fraction, kMinVarianceFraction, kMaxVarianceFraction) - 1;
  out.add_component(ComponentFamily::kBeta, {concentration * mean, concentration * (1 - mean)},
                    weight);
}

// Estimates the intraclass correlation by maximising the beta-binomial likelihood over a grid.
// `means` has each row's expected proportion, or NaN to skip the row. Returns 0 unless the estimate
// improves the log likelihood by more than 0.5.
inline double fit_intraclass_correlation(const Observations& data, const Doubles& means) {
  constexpr double kMinLogLikelihoodGain = 0.5;  // The expected gain from one useless parameter.
  constexpr double kNullCorrelation = 1e-12;     // Replaces 0, which has infinite concentration.
  // The grid covers logit(correlation) from -16 to 3, which is 1e-7 to 0.95.
  constexpr double kLogitStep = 0.1;
  constexpr int kFirstGridIndex = -160;
  constexpr int kLastGridIndex = 30;
  const auto compute_log_likelihood = [&](double correlation) {
    const double concentration = 1 / correlation - 1;
    double log_likelihood = 0;
    for (Index row = 0; row < data.y.rows; ++row) {
      if (std::isnan(means[row])) continue;
      const double trials = data.y(row, 1);
      const double successes = std::round(data.y(row, 0) * trials);
      log_likelihood +=
          data.get_weight(row) *
          (log_rising_factorial(concentration * means[row], successes) +
           log_rising_factorial(concentration * (1 - means[row]), trials - successes) -
           log_rising_factorial(concentration, trials));
    }
    return log_likelihood;
  };
  double best_correlation = 0;
  double max_log_likelihood = compute_log_likelihood(kNullCorrelation) + kMinLogLikelihoodGain;
  for (int i = kFirstGridIndex; i <= kLastGridIndex; ++i) {
    const double correlation = 1 / (1 + std::exp(-kLogitStep * i));
    const double log_likelihood = compute_log_likelihood(correlation);
    if (log_likelihood > max_log_likelihood) {
      max_log_likelihood = log_likelihood;
      best_correlation = correlation;
    }
  }
  return best_correlation;
}

class BinomialFamily : public CategoricalFamily {
 public:
  BinomialFamily(Doubles prior_alpha, double correlation)
      : CategoricalFamily(std::move(prior_alpha)), correlation_(correlation) {}

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<BinomialFamily>(*this);
  }

  void add_rows(const PackedRows& records, RowIndices rows, double* counts) override {
    for (const int row : rows) {
      const double proportion = records[row][1];
      const double trials = records[row][2];
      const double effective_weight = records.weight[row] / (1 + (trials - 1) * correlation_);
      const double successes = std::round(proportion * trials);
      counts[kFailure] += effective_weight * (trials - successes);
      counts[kSuccess] += effective_weight * successes;
    }
  }

  // The log binomial coefficient.
  double compute_log_base_measure(const Observations& data, Index row) const override {
    const double trials = data.y(row, 1);
    const double successes = std::round(data.y(row, 0) * trials);
    return log_rising_factorial(trials - successes + 1, successes) - log_gamma(successes + 1);
  }

  void add_component(const double* model, const double* x, PredictionTarget target, double weight,
                     Mixture& out) override {
    if (target.is_mean || correlation_ == 0) {
      CategoricalFamily::add_component(model, x, {/*is_mean=*/true, kSuccess}, weight, out);
      return;
    }
    const double concentration = model[kFailure] + model[kSuccess];
    const double mean = model[kSuccess] / concentration;
    const double variance = mean * (1 - mean) / (concentration + 1);
    add_group_probability(mean, variance, correlation_, weight, out);
  }

  // `y` receives the success probability of a new group.
  void draw_response(const double* parameters, const double* /*x*/, Index /*class_index*/,
                     Random& random, double* y, double* mean) override {
    *mean = parameters[kSuccess];
    if (correlation_ > 0) {
      const double concentration = 1 / correlation_ - 1;
      *y = random.beta(concentration * parameters[kSuccess], concentration * parameters[kFailure]);
    } else {
      *y = *mean;
    }
  }

 private:
  static constexpr Index kFailure = 0;
  static constexpr Index kSuccess = 1;

  double correlation_;
};

}  // namespace metatrees
#endif
