#include "tree/leaf_merger.h"

#include <array>
#include <cstring>

#include "common/random.h"

namespace metatrees {
namespace {

constexpr int kEmptySlot = -1;

// Both chosen empirically.
constexpr Index kMinMergedComponentCount = 16;
constexpr double kBinWidthInSds = 0.5;

// Of a negative binomial, `excess_variance` is the variance minus the mean, which is the variance
// of its gamma-distributed Poisson rate. Of the other families it is the variance.
struct LeafMoments {
  double mean;
  double excess_variance;
};

LeafMoments compute_leaf_moments(ComponentFamily family, const double* parameters) {
  const double first = parameters[0];
  const double second = parameters[1];
  if (family == ComponentFamily::kNegativeBinomial) return {second, square(second) / first};
  if (family == ComponentFamily::kGamma) return {first / second, first / square(second)};
  const double concentration = first + second;
  return {first / concentration, first * second / (square(concentration) * (concentration + 1))};
}

// The inverse of compute_leaf_moments().
std::array<double, 2> match_leaf_moments(ComponentFamily family, LeafMoments moments) {
  const auto [mean, variance] = moments;
  const double shape = square(mean) / variance;
  if (family == ComponentFamily::kNegativeBinomial) return {shape, mean};
  if (family == ComponentFamily::kGamma) return {shape, shape / mean};
  const double concentration = mean * (1 - mean) / variance - 1;
  return {concentration * mean, concentration * (1 - mean)};
}

// The largest power of 2 that is at most the positive `value`, as a double's bit pattern.
uint64_t get_octave_bits(double value) {
  constexpr uint64_t kExponentMask = 0x7FF0000000000000ULL;
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits & kExponentMask;
}

// Components share a bin if their means are within kBinWidthInSds, and both their variances and
// their distances from the end of the support are within a factor of 2. The last condition keeps
// the shape of skewed components. `unit` makes the bins independent of the units of a rate.
uint64_t hash_leaf_bin(ComponentFamily family, LeafMoments moments, double unit) {
  const bool is_count = family == ComponentFamily::kNegativeBinomial;
  const double mean = moments.mean / unit;
  const double variance = (moments.excess_variance + (is_count ? moments.mean : 0)) / square(unit);
  const double distance = family == ComponentFamily::kBeta ? std::min(mean, 1 - mean) : mean;
  const uint64_t variance_bits = get_octave_bits(variance);
  double octave_variance = 0;
  std::memcpy(&octave_variance, &variance_bits, sizeof octave_variance);
  constexpr double kMaxCell = 1e15;  // Keeps the conversion to an integer in range.
  const double cell = std::min(kMaxCell, mean / (kBinWidthInSds * std::sqrt(octave_variance)));
  return derive_key(variance_bits + (get_octave_bits(distance) >> 11), static_cast<int64_t>(cell));
}

}  // namespace

LeafMerger::Bin& LeafMerger::find_or_add_bin(uint64_t key, double mean) {
  const size_t mask = hash_table_.size() - 1;
  size_t slot = key & mask;
  while (hash_table_[slot] != kEmptySlot && bins_[hash_table_[slot]].key != key) {
    slot = (slot + 1) & mask;
  }
  if (hash_table_[slot] == kEmptySlot) {
    hash_table_[slot] = static_cast<int>(bins_.size());
    bins_.push_back({key, mean});
  }
  return bins_[hash_table_[slot]];
}

void LeafMerger::merge(Mixture& mixture) {
  const ComponentFamily family = mixture.family;
  const bool is_supported = family == ComponentFamily::kNegativeBinomial ||
                            family == ComponentFamily::kGamma || family == ComponentFamily::kBeta;
  if (!is_supported || mixture.size() < kMinMergedComponentCount) return;
  const bool has_units = family == ComponentFamily::kGamma;
  const double unit = has_units ? compute_leaf_moments(family, mixture[0]).mean : 1;

  bins_.clear();
  hash_table_.assign(size_t{4} << std::ilogb(static_cast<double>(mixture.size())), kEmptySlot);
  for (Index c = 0; c < mixture.size(); ++c) {
    const double weight = mixture.weights[c];
    if (!(weight > 0)) continue;
    const LeafMoments moments = compute_leaf_moments(family, mixture[c]);
    // Without exposure a count is 0 for certain, and no moments determine its parameters.
    if (!(moments.excess_variance > 0 && std::isfinite(moments.excess_variance))) return;
    Bin& bin = find_or_add_bin(hash_leaf_bin(family, moments, unit), moments.mean);
    const double offset = moments.mean - bin.reference_mean;
    bin.weight += weight;
    bin.offset_sum += weight * offset;
    bin.second_moment_sum += weight * (square(offset) + moments.excess_variance);
  }

  mixture.weights.clear();
  mixture.parameters.clear();
  for (const Bin& bin : bins_) {
    const double offset = bin.offset_sum / bin.weight;
    const double variance = bin.second_moment_sum / bin.weight - square(offset);
    const auto [first, second] =
        match_leaf_moments(family, {bin.reference_mean + offset, variance});
    mixture.add_component(family, {first, second}, bin.weight);
  }
}

}  // namespace metatrees
