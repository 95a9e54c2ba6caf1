#include "distributions/count_pmf.h"

#include "common/special.h"

namespace metatrees {
namespace {

// Restarting the recurrence after this many counts limits its rounding error, and recovers from
// underflow before a mass has grown enough to matter.
constexpr int kRecurrenceLength = 32;

}  // namespace
}  // namespace metatrees

#define METATREES_KERNELS "distributions/count_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

void CountPmf::set_mixture(const Mixture& mixture, const Doubles& log_masses_at_zero) {
  constexpr double kMinSlope = -1000;  // Keeps slope * 0 finite for a mean of 0.
  const bool is_binomial = mixture.family == ComponentFamily::kBetaBinomial;
  const Index padded_size = round_up(mixture.size(), kDoublePadding);
  arrays_.offset.assign(padded_size, -kInfinity);
  arrays_.slope.assign(padded_size, 0);
  arrays_.alpha.assign(padded_size, mixture[0][0]);
  arrays_.beta.assign(padded_size, mixture[0][1]);
  arrays_.trial_count = is_binomial ? mixture[0][2] : kInfinity;
  for (Index c = 0; c < mixture.size(); ++c) {
    const double alpha = mixture[c][0];
    const double beta_or_mean = mixture[c][1];
    arrays_.offset[c] = std::log(mixture.weights[c]) + log_masses_at_zero[c];
    arrays_.alpha[c] = alpha;
    arrays_.beta[c] = beta_or_mean;
    const double slope =
        is_binomial ? std::log(alpha / beta_or_mean) : -std::log(1 / alpha + 1 / beta_or_mean) - 1;
    arrays_.slope[c] = std::max(slope, kMinSlope);
  }
  METATREES_KERNEL(set_count_offsets)(arrays_);
}

// The log of 1 / y!, or of the binomial coefficient.
double CountPmf::compute_common_term(double y) const {
  const double log_factorial = y == 0 ? 0 : log_gamma(y + 1);
  if (std::isinf(arrays_.trial_count)) return -log_factorial;
  return log_rising_factorial(arrays_.trial_count - y + 1, y) - log_factorial;
}

double CountPmf::evaluate(double y) const {
  return METATREES_KERNEL(sum_count_masses)(arrays_, y, compute_common_term(y));
}

void CountPmf::enumerate_negative_binomial(double first, Doubles& masses) const {
  const Index count = length(masses);
  masses.resize(round_up(count, kRecurrenceLength));
  for (Index i = 0; i < count; i += kRecurrenceLength) {
    const double y = first + static_cast<double>(i);
    METATREES_KERNEL(run_count_recurrence)(arrays_, y, compute_common_term(y), &masses[i]);
  }
  masses.resize(count);
}

}  // namespace metatrees
