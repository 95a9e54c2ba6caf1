#include "calibration/kernel_layout.h"

#include <numeric>

namespace metatrees {
namespace {

struct BinnedValue {
  double value;
  double weight;
  Index row;
};

// The non-empty bins of a sample.
struct QuantileBins {
  Doubles means;
  std::vector<int> row_bins;  // kNone for a row that is not in the sample.

  Index size() const { return length(means); }

  void add_bin(Span<const BinnedValue> sorted) {
    const double origin = sorted[0].value;
    double weight = 0;
    double sum = 0;
    for (const BinnedValue& entry : sorted) {
      const double difference = entry.value - origin;
      weight += entry.weight;
      sum += entry.weight * difference;
      row_bins[entry.row] = static_cast<int>(size());
    }
    means.push_back(origin + sum / weight);
  }
};

double compute_standard_normal_cdf(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

// The z-score beyond which `tail_count` of `value_count` normal values lie, up to about `max_z`.
double find_tail_z(Index value_count, double tail_count, double max_z) {
  constexpr double kResolution = 0.02;
  double z = 0;
  while (z < max_z &&
         compute_standard_normal_cdf(-z) * static_cast<double>(value_count) > tail_count)
    z += kResolution;
  return z;
}

// The edges are at the probabilities of evenly spaced z-scores from -tail_z to tail_z, so that bins
// have fewer values in the tails.
QuantileBins make_quantile_bins(std::vector<BinnedValue> values, Index row_count, Index bin_count,
                                const DensityHyperparameters& hyperparameters) {
  const double tail_z =
      find_tail_z(length(values), hyperparameters.tail_row_count, hyperparameters.max_bin_z);
  std::stable_sort(values.begin(), values.end(),
                   [](const BinnedValue& a, const BinnedValue& b) { return a.value < b.value; });
  double total_weight = 0;
  for (const BinnedValue& entry : values) total_weight += entry.weight;
  QuantileBins bins;
  bins.row_bins.assign(row_count, kNone);
  double cumulative_weight = 0;
  Index end = 0;
  for (Index bin = 0; bin < bin_count; ++bin) {
    const double z =
        tail_z * (2.0 * static_cast<double>(bin) / static_cast<double>(bin_count - 2) - 1);
    const double edge =
        bin + 1 < bin_count ? total_weight * compute_standard_normal_cdf(z) : kInfinity;
    const Index begin = end;
    for (; end < length(values) && cumulative_weight + values[end].weight / 2 < edge; ++end)
      cumulative_weight += values[end].weight;
    if (end > begin) bins.add_bin({&values[begin], end - begin});
  }
  return bins;
}

// From the spacing of up to two knots on each side. Next to a gap it follows the denser side.
double compute_kernel_bandwidth(const Doubles& knots, Index kernel,
                                const DensityHyperparameters& hyperparameters) {
  if (length(knots) == 1) return 1;
  const Index first = std::max<Index>(kernel - 2, 0);
  const Index last = std::min(kernel + 2, length(knots) - 1);
  const auto compute_spacing = [&](Index a, Index b) {
    return a < b ? (knots[b] - knots[a]) / static_cast<double>(b - a) : kInfinity;
  };
  const double one_sided = std::min(compute_spacing(first, kernel), compute_spacing(kernel, last));
  const double spacing =
      std::min(compute_spacing(first, last), hyperparameters.max_spacing_ratio * one_sided);
  return std::max(hyperparameters.bandwidth_ratio * spacing, hyperparameters.min_bandwidth);
}

}  // namespace

Index find_point_mass(const Support& support, double value) {
  const Doubles& values = get_point_mass_values(support);
  const auto found = std::lower_bound(values.begin(), values.end(), value);
  return found != values.end() && *found == value ? found - values.begin() : kNone;
}

// A response with a point mass is counted in that value's slot. On a discrete support every
// response is, so there its residual is binned as well.
std::vector<HistogramEntry> KernelLayout::fit(Span<const DensityObservation> observations,
                                              const Support& support,
                                              const DensityHyperparameters& hyperparameters) {
  std::vector<BinnedValue> residuals;
  std::vector<BinnedValue> responses;
  for (Index row = 0; row < observations.size; ++row) {
    const DensityObservation& observation = observations[row];
    const bool has_point_mass = find_point_mass(support, observation.response) != kNone;
    if (!has_point_mass) responses.push_back({observation.response, observation.weight, row});
    if (!has_point_mass || support.is_discrete())
      residuals.push_back({observation.compute_residual(), observation.weight, row});
  }
  const double doubling_count = std::log2(1 + static_cast<double>(residuals.size()));
  const Index bin_count =
      std::min(hyperparameters.max_kernel_count,
               static_cast<Index>(hyperparameters.min_kernel_count +
                                  hyperparameters.kernels_per_doubling * doubling_count));
  const QuantileBins residual_bins =
      make_quantile_bins(std::move(residuals), observations.size, bin_count, hyperparameters);
  const QuantileBins response_bins = make_quantile_bins(
      std::move(responses), observations.size, hyperparameters.response_bin_count, hyperparameters);

  const Index kernel_count = residual_bins.size();
  Doubles bandwidths(kernel_count);
  Doubles dfs(kernel_count, hyperparameters.kernel_df);
  for (Index k = 0; k < kernel_count; ++k) {
    bandwidths[k] = compute_kernel_bandwidth(residual_bins.means, k, hyperparameters);
    if (k == 0 || k + 1 == kernel_count) dfs[k] = hyperparameters.tail_kernel_df;
  }
  knots_ = residual_bins.means;
  locations_ = knots_;
  bandwidths_ = bandwidths;
  dfs_ = dfs;
  response_bins_ = response_bins.means;

  std::vector<HistogramEntry> entries(observations.size);
  for (Index row = 0; row < observations.size; ++row) {
    const auto point_mass_slot = static_cast<int>(
        get_first_point_mass_slot() + find_point_mass(support, observations[row].response));
    const int residual_bin = residual_bins.row_bins[row];
    const int response_bin = response_bins.row_bins[row];
    entries[row].residual_slot = residual_bin == kNone ? point_mass_slot : residual_bin;
    entries[row].response_slot =
        response_bin == kNone ? point_mass_slot : static_cast<int>(kernel_count) + response_bin;
    entries[row].weight = static_cast<float>(observations[row].weight);
  }
  return entries;
}

void KernelLayout::bin_responses(const LocationScale& row, const double* histogram,
                                 double* kernel_masses) const {
  const Index last = get_kernel_count() - 1;
  if (last < 0) return;
  const double* masses = histogram + get_kernel_count();
  const double* values = response_bins_.data();
  const Index bin_count = response_bins_.size();
  Index bin = 0;
  double lower = get_knot(0, row);
  for (; bin < bin_count && values[bin] <= lower; ++bin) kernel_masses[0] += masses[bin];
  for (Index k = 0; k < last && bin < bin_count; ++k) {
    const double upper = get_knot(k + 1, row);
    double mass = 0;
    double moment = 0;
    for (; bin < bin_count && values[bin] < upper; ++bin) {
      mass += masses[bin];
      moment += masses[bin] * (values[bin] - lower);
    }
    const double upper_mass = moment > 0 ? std::min(moment / (upper - lower), mass) : 0;
    kernel_masses[k] += mass - upper_mass;
    kernel_masses[k + 1] += upper_mass;
    lower = upper;
  }
  kernel_masses[last] += std::accumulate(masses + bin, masses + bin_count, 0.0);
}

void KernelLayout::serialize(Archive& archive) {
  archive.field("knots", knots_);
  archive.field("locations", locations_, knots_.size());
  archive.field("bandwidths", bandwidths_, knots_.size());
  archive.field("dfs", dfs_, knots_.size());
  archive.field("response_bins", response_bins_);
}

}  // namespace metatrees
