// A counter-based random number generator and its samplers. The distributions of the standard
// library are not used, because their algorithms differ between implementations.
#ifndef METATREES_COMMON_RANDOM_H
#define METATREES_COMMON_RANDOM_H
#include <array>
#include <utility>

#include "common/numbers.h"

namespace metatrees {

// Output `index` of SplitMix64 (Steele, Lea and Flood, 2014) seeded with `key`. Serves as a random
// word, as the key of a substream, and as a hash of the pair.
constexpr uint64_t derive_key(uint64_t key, uint64_t index) {
  uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

// Layers of equal area under exp(-x^2 / 2), for the ziggurat method (Marsaglia and Tsang, 2000).
struct ZigguratTable {
  static constexpr int kLayerCount = 256;
  std::array<double, kLayerCount + 1> widths{};
  std::array<double, kLayerCount + 1> densities{};  // exp(-width^2 / 2)
  ZigguratTable() noexcept;
};
extern const ZigguratTable kZigguratTable;

// A stream of random numbers. Construction costs one hash, so every chain, tree, node and row can
// have its own stream, and results do not depend on the number of threads.
class Random {
 public:
  Random(uint64_t key, uint64_t stream_index) : key_(derive_key(key, stream_index)) {}

  uint64_t next_bits() {
    const uint64_t bits = derive_key(key_, counter_);
    ++counter_;
    return bits;
  }
  // On the open interval (0, 1).
  double uniform() {
    return (static_cast<double>(static_cast<int64_t>(next_bits() >> 12)) + 0.5) * 0x1p-52;
  }
  // On 0, 1, ..., count - 1.
  int uniform_index(Index count) {
    return static_cast<int>(((next_bits() >> 32) * static_cast<uint64_t>(count)) >> 32);
  }
  bool fair_bernoulli() { return (next_bits() & 1) != 0; }

  // True with probability min(1, exp(log_ratio)). Always consumes one draw: otherwise a log ratio
  // that rounds to either side of 0 would change every later draw.
  bool accept_metropolis(double log_ratio) {
    const double u = uniform();
    // The bounds 1 - 1 / u <= log u <= u - 1 usually decide without the logarithm.
    return u - 1 < log_ratio || (u - 1 < u * log_ratio && std::log(u) < log_ratio);
  }

  double exponential() { return -std::log(uniform()); }
  double gumbel() { return -std::log(exponential()); }
  double normal() {
    const uint64_t bits = next_bits();
    const uint64_t layer = bits & (ZigguratTable::kLayerCount - 1);
    const double signed_uniform = static_cast<double>(static_cast<int64_t>(bits) >> 11) * 0x1p-52;
    const double x = signed_uniform * kZigguratTable.widths[layer];
    return std::abs(x) < kZigguratTable.widths[layer + 1] ? x : draw_normal_slow_path(layer, x);
  }
  double gamma(double shape);  // With rate 1.
  // The logarithm of a gamma draw, which is finite even if the draw itself would underflow.
  double log_gamma(double shape);
  double beta(double a, double b) {
    const double log_gamma_a = log_gamma(a);
    const double log_gamma_b = log_gamma(b);
    return 1 / (1 + std::exp(log_gamma_b - log_gamma_a));
  }
  // sqrt(chi-squared / df). A normal draw divided by this has a Student t distribution.
  double scaled_chi(double df) { return df == kInfinity ? 1 : std::sqrt(2 * gamma(df / 2) / df); }
  double poisson(double mean);
  double binomial(double trial_count, double probability);

  // A zero-based index, from `probabilities` that sum to 1.
  int categorical(Span<const double> probabilities) {
    double remainder = uniform();
    int index = 0;
    for (; index + 1 < probabilities.size; ++index) {
      remainder -= probabilities[index];
      if (!(remainder > 0)) break;
    }
    return index;
  }
  // The same from the cumulative sums of weights, which need not be normalised.
  int categorical_from_cumulative(Span<const double> cumulative_weights) {
    return find_category(cumulative_weights, uniform());
  }
  // The quantile function of that distribution at u in (0, 1).
  static int find_category(Span<const double> cumulative_weights, double u) {
    const Index last = cumulative_weights.size - 1;
    return static_cast<int>(
        count_less_equal(cumulative_weights.head(last), u * cumulative_weights[last]));
  }

  // A partial Fisher-Yates shuffle: moves a uniform sample of `count` rows to the front.
  void shuffle(RowIndices rows, Index count) {
    for (Index i = 0; i < count; ++i) std::swap(rows[i], rows[i + uniform_index(rows.size - i)]);
  }

 private:
  // For a candidate x that lies outside the inner rectangle of its layer.
  double draw_normal_slow_path(uint64_t layer, double x);

  uint64_t key_;
  uint64_t counter_ = 0;
};

}  // namespace metatrees
#endif
