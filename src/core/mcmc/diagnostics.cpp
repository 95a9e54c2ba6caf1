#include "mcmc/diagnostics.h"

#include <complex>
#include <numeric>

#include "distributions/normal.h"

namespace metatrees {
namespace {

// Draws that differ by less than this fraction of the median are ties, up to rounding error.
constexpr double kRankTieTolerance = 1e-11;
// The last lags of a chain are too noisy to enter the sum of autocorrelations.
constexpr Index kExcludedLagCount = 5;

// Replaces each value by the normal quantile of (rank - 3/8) / (count + 1/4) (Blom, 1958). Values
// within `tie_tolerance` of each other share their average rank.
Doubles rank_normalise(const Doubles& values, double tie_tolerance) {
  const Index count = length(values);
  std::vector<int> order = make_index_sequence(count);
  std::sort(order.begin(), order.end(), [&](int a, int b) { return values[a] < values[b]; });
  Doubles scores(count);
  Index end = 0;
  for (Index begin = 0; begin < count; begin = end) {
    while (end < count && !(values[order[end]] - values[order[begin]] > tie_tolerance)) ++end;
    const double rank = static_cast<double>(begin + end + 1) / 2;
    const double score =
        compute_normal_quantile((rank - 0.375) / (static_cast<double>(count) + 0.25));
    for (Index i = begin; i < end; ++i) scores[order[i]] = score;
  }
  return scores;
}

using ComplexVector = std::vector<std::complex<double>>;

// The in-place radix-2 fast Fourier transform. The length of `values` must be a power of two.
void apply_fft(ComplexVector& values) {
  const Index count = length(values);
  Index reversed = 0;  // i with its bits reversed.
  for (Index i = 1; i < count; ++i) {
    Index bit = count / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (Index half_size = 1; half_size < count; half_size *= 2) {
    const auto root_of_unity = std::polar(1.0, kPi / static_cast<double>(half_size));
    std::complex<double> twiddle = 1;
    for (Index k = 0; k < half_size; ++k) {
      for (Index i = k; i < count; i += 2 * half_size) {
        const auto odd_term = values[i + half_size] * twiddle;
        values[i + half_size] = values[i] - odd_term;
        values[i] += odd_term;
      }
      twiddle *= root_of_unity;
    }
  }
}

// `values` is the concatenation of chains of length `chain_length`.
ConvergenceDiagnostics compute_rhat_and_ess(const Doubles& values, Index chain_length) {
  const auto draws_per_chain = static_cast<double>(chain_length);
  const auto draw_count = static_cast<double>(values.size());
  const bool is_constant = std::equal(values.begin() + 1, values.end(), values.begin());
  if (is_constant) return {1, draw_count};
  const double chain_count = draw_count / draws_per_chain;
  const double grand_mean = std::accumulate(values.begin(), values.end(), 0.0) / draw_count;

  // The mean autocovariance is the Fourier transform of the chains' mean power spectrum.
  Index padded_length = 1;
  while (padded_length < 2 * chain_length) padded_length *= 2;
  ComplexVector power_spectrum(padded_length);
  ComplexVector spectrum;
  double between_variance = 0;  // Of the chain means.
  for (auto chain = values.begin(); chain != values.end(); chain += chain_length) {
    const double mean = std::accumulate(chain, chain + chain_length, 0.0) / draws_per_chain;
    between_variance += square(mean - grand_mean) / (chain_count - 1);
    spectrum.assign(padded_length, 0);
    for (Index i = 0; i < chain_length; ++i) spectrum[i] = chain[i] - mean;
    apply_fft(spectrum);
    for (Index i = 0; i < padded_length; ++i) {
      power_spectrum[i] +=
          std::norm(spectrum[i]) / (draw_count * static_cast<double>(padded_length));
    }
  }
  ComplexVector autocovariance = std::move(power_spectrum);
  apply_fft(autocovariance);
  const double within_variance = autocovariance[0].real() * draws_per_chain / (draws_per_chain - 1);
  const double total_variance = autocovariance[0].real() + between_variance;
  const auto get_autocorrelation = [&](Index lag) {
    return lag == 0 ? 1 : 1 - (within_variance - autocovariance[lag].real()) / total_variance;
  };

  double autocorrelation_time = -1;
  if (chain_length <= kExcludedLagCount) {
    // No lag is usable, so this is the design effect of treating each unsplit chain as a cluster.
    autocorrelation_time = 1 + (2 * draws_per_chain - 1) * between_variance / total_variance;
  } else {
    // The initial monotone sequence estimator (Geyer, 1992).
    double min_pair_sum = kInfinity;
    Index lag = 0;
    for (; lag < chain_length - kExcludedLagCount; lag += 2) {
      const double pair_sum = get_autocorrelation(lag) + get_autocorrelation(lag + 1);
      if (!(pair_sum > 0)) break;
      min_pair_sum = std::min(min_pair_sum, pair_sum);
      autocorrelation_time += 2 * min_pair_sum;
    }
    autocorrelation_time += std::max(get_autocorrelation(lag), 0.0);
  }
  ConvergenceDiagnostics diagnostics;
  diagnostics.rhat = std::sqrt(total_variance / within_variance);
  diagnostics.ess = draw_count / std::max(autocorrelation_time, 1 / std::log10(draw_count));
  return diagnostics;
}

}  // namespace

ConvergenceDiagnostics compute_convergence_diagnostics(MatrixView draws) {
  const Index half_length = draws.rows / 2;
  if (half_length < 2) return {kNaN, kNaN};
  Doubles split_chains;
  for (Index c = 0; c < draws.cols; ++c) {
    const double* begin = draws.column(c);
    const double* end = begin + draws.rows;
    split_chains.insert(split_chains.end(), begin, begin + half_length);
    split_chains.insert(split_chains.end(), end - half_length, end);
  }
  Doubles sorted(draws.data, draws.data + draws.rows * draws.cols);
  std::sort(sorted.begin(), sorted.end());
  const double median = (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
  const double tie_tolerance = kRankTieTolerance * std::abs(median);

  const ConvergenceDiagnostics bulk =
      compute_rhat_and_ess(rank_normalise(split_chains, tie_tolerance), half_length);
  for (double& value : split_chains) value = std::abs(value - median);
  const ConvergenceDiagnostics folded =
      compute_rhat_and_ess(rank_normalise(split_chains, tie_tolerance), half_length);
  return {std::max(bulk.rhat, folded.rhat), bulk.ess};
}

}  // namespace metatrees
