#include "common/random.h"

namespace metatrees {

ZigguratTable::ZigguratTable() noexcept {
  // The solution for 256 layers.
  constexpr double kTailStart = 3.6541528853610088;
  constexpr double kLayerArea = 0.004928673233974658;
  widths[0] = kLayerArea / std::exp(-kTailStart * kTailStart / 2);
  widths[1] = kTailStart;
  for (int i = 2; i < kLayerCount; ++i) {
    const double density = kLayerArea / widths[i - 1] + std::exp(-square(widths[i - 1]) / 2);
    widths[i] = std::sqrt(-2 * std::log(density));
  }
  for (int i = 0; i <= kLayerCount; ++i) densities[i] = std::exp(-square(widths[i]) / 2);
}
const ZigguratTable kZigguratTable;

double Random::draw_normal_slow_path(uint64_t layer, double x) {
  if (layer == 0) {  // The tail, by rejection from an exponential distribution.
    const double tail_start = kZigguratTable.widths[1];
    for (;;) {
      const double excess = exponential() / tail_start;
      if (2 * exponential() > excess * excess) return std::copysign(tail_start + excess, x);
    }
  }
  const double lower = kZigguratTable.densities[layer];
  const double upper = kZigguratTable.densities[layer + 1];
  return lower + uniform() * (upper - lower) < std::exp(-x * x / 2) ? x : normal();
}

// Rejection sampling of d v, where v = (1 + c x)^3 and x is normal (Marsaglia and Tsang, 2000).
double Random::gamma(double shape) {
  if (!(shape >= 1)) return shape > 0 ? std::exp(log_gamma(shape)) : kNaN;
  constexpr double kSqueezeCoefficient = 0.0331;  // From the paper.
  const double d = shape - 1.0 / 3;
  const double c = 1 / std::sqrt(9 * d);
  for (;;) {
    const double x = normal();
    const double u = uniform();
    const double cube_root = 1 + c * x;
    if (cube_root <= 0) continue;
    const double v = cube_root * cube_root * cube_root;
    if (u < 1 - kSqueezeCoefficient * square(x * x)) return d * v;
    if (std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) return d * v;
  }
}

// For shape < 1, Gamma(shape) has the distribution of Gamma(shape + 1) U^(1 / shape).
double Random::log_gamma(double shape) {
  if (shape >= 1) return std::log(gamma(shape));
  const double log_divisor = exponential() / shape;
  return std::log(gamma(shape + 1)) - log_divisor;
}

// The recursive method (Devroye, 1986, chapter 10): one gamma draw gives the arrival time of a late
// event of a Poisson process, which accounts for all earlier events at once.
double Random::poisson(double mean) {
  constexpr double kMaxMean = 1e15;         // Above it, the relative sd of 3e-8 is neglected.
  constexpr double kMaxDirectMean = 30;     // Chosen empirically.
  constexpr double kEventFraction = 0.875;  // Below 1, so that the event usually arrives in time.
  if (!(mean < kMaxMean)) return std::round(mean);
  double count = 0;
  while (mean > kMaxDirectMean) {
    const double event_count = std::floor(kEventFraction * mean);
    const double arrival_time = gamma(event_count);
    if (arrival_time > mean) return count + binomial(event_count - 1, mean / arrival_time);
    count += event_count;
    mean -= arrival_time;
  }
  const double threshold = std::exp(-mean);
  double product = uniform();
  while (product > threshold) {
    product *= uniform();
    ++count;
  }
  return count;
}

// The recursive method again: one beta draw gives the median of the trials' uniform variables.
double Random::binomial(double trial_count, double probability) {
  constexpr double kMaxDirectTrialCount = 20;  // Chosen empirically.
  double count = 0;
  while (trial_count > kMaxDirectTrialCount) {
    const double rank = std::floor(trial_count / 2) + 1;
    const double median = beta(rank, trial_count + 1 - rank);
    if (median > probability) {
      trial_count = rank - 1;
      probability /= median;
    } else {
      count += rank;
      trial_count -= rank;
      probability = (probability - median) / (1 - median);
    }
  }
  for (int i = 0; i < trial_count; ++i) count += uniform() < probability;
  return count;
}

}  // namespace metatrees
