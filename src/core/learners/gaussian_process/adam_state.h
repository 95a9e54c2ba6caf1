// The optimiser of the kernel's parameters.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_ADAM_STATE_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_ADAM_STATE_H
#include "common/array.h"
#include "learners/gaussian_process/hyperparameters.h"

namespace metatrees {

// `indices` must be increasing.
inline void keep_elements(Floats& values, const std::vector<int>& indices) {
  for (Index j = 0; j < length(indices); ++j) values[j] = values[indices[j]];
  values.resize(indices.size());
}

// Adam (Kingma and Ba, 2015) for one vector of parameters.
class AdamState {
 public:
  void update(Floats& values, const Floats& gradient, float learning_rate) {
    constexpr float kFirstRate = kGaussianProcess.first_moment_rate;
    constexpr float kSecondRate = kGaussianProcess.second_moment_rate;
    if (values.empty()) return;
    first_moments_.resize(values.size());
    second_moments_.resize(values.size());
    ++step_count_;
    const float first_correction = 1 - std::pow(1 - kFirstRate, step_count_);
    const float second_correction = 1 - std::pow(1 - kSecondRate, step_count_);
    for (Index j = 0; j < length(values); ++j) {
      if (!std::isfinite(gradient[j])) continue;
      first_moments_[j] += kFirstRate * (gradient[j] - first_moments_[j]);
      second_moments_[j] += kSecondRate * (gradient[j] * gradient[j] - second_moments_[j]);
      const float denominator =
          std::sqrt(second_moments_[j] / second_correction) + kGaussianProcess.adam_epsilon;
      values[j] -= learning_rate * first_moments_[j] / first_correction / denominator;
    }
  }
  void keep_parameters(const std::vector<int>& indices) {
    keep_elements(first_moments_, indices);
    keep_elements(second_moments_, indices);
  }

 private:
  Floats first_moments_;
  Floats second_moments_;
  float step_count_ = 0;
};

}  // namespace metatrees
#endif
