// The level of a series around a learner's predictions, as a stationary Gaussian process in time.
// It is the sum of a smooth Matern 3/2 process, which has a local slope, and a rough
// Ornstein-Uhlenbeck process. Their state-space form (Hartikainen and Sarkka, 2010) allows uneven
// times.
#ifndef METATREES_RANDOM_EFFECTS_LEVEL_PROCESS_H
#define METATREES_RANDOM_EFFECTS_LEVEL_PROCESS_H
#include <array>

#include "common/numbers.h"

namespace metatrees {

// A normal distribution of the smooth level, its slope times its range, and the rough level.
struct LevelState {
  static constexpr Index kSize = 3;
  using Vector = std::array<double, kSize>;

  Vector mean{};
  std::array<Vector, kSize> covariance{};

  double get_level() const { return mean[0] + mean[2]; }
  double get_level_variance() const {
    return std::max(covariance[0][0] + 2 * covariance[0][2] + covariance[2][2], 0.0);
  }

  // The Kalman update. `precision` is that of the innovation, and `score` is their product.
  void observe(double score, double precision) {
    Vector gain{};
    for (Index i = 0; i < kSize; ++i) gain[i] = covariance[i][0] + covariance[i][2];
    for (Index i = 0; i < kSize; ++i) {
      mean[i] += gain[i] * score;
      for (Index j = 0; j < kSize; ++j) covariance[i][j] -= gain[i] * gain[j] * precision;
    }
  }
};

// Ranges are in time steps.
struct LevelProcess {
  double smooth_variance = 0;
  double smooth_range = 1;
  double rough_variance = 0;
  double rough_range = 1;
};

// Moves a state forward by a fixed time, which may be infinite.
class LevelTransition {
 public:
  LevelTransition(const LevelProcess& process, double elapsed)
      : prior_variances_{process.smooth_variance, process.smooth_variance, process.rough_variance},
        elapsed_(elapsed),
        rough_decay_(std::exp(-elapsed / process.rough_range)) {
    if (std::isinf(elapsed)) return;
    const double distance = elapsed / process.smooth_range;
    smooth_decay_ = std::exp(-distance);
    coupling_ = distance * smooth_decay_;
  }
  double get_elapsed() const { return elapsed_; }

  // The covariance decays towards the prior's: P = prior + T (P - prior) T'.
  void apply(LevelState& state) const {
    auto& covariance = state.covariance;
    multiply(state.mean);
    for (Index i = 0; i < LevelState::kSize; ++i) {
      covariance[i][i] -= prior_variances_[i];
      multiply(covariance[i]);
    }
    std::swap(covariance[0][1], covariance[1][0]);
    std::swap(covariance[0][2], covariance[2][0]);
    std::swap(covariance[1][2], covariance[2][1]);
    for (Index i = 0; i < LevelState::kSize; ++i) {
      multiply(covariance[i]);
      covariance[i][i] += prior_variances_[i];
    }
  }

 private:
  void multiply(LevelState::Vector& vector) const {
    const double coupled = coupling_ * (vector[0] + vector[1]);
    vector = {smooth_decay_ * vector[0] + coupled, smooth_decay_ * vector[1] - coupled,
              rough_decay_ * vector[2]};
  }

  LevelState::Vector prior_variances_;
  double elapsed_;
  double rough_decay_;
  double smooth_decay_ = 0;
  double coupling_ = 0;
};

}  // namespace metatrees
#endif
