// The kernels of network.h. Compiled once per instruction set.
#include "learners/float_math.h"

// Applies the activation function to `values` in place, and writes its `derivatives`.
inline void apply_activation(float* values, float* derivatives, Index count) {
  for (Index j = 0; j < count; j += kFloatLanes) {
    const FloatVector x = load(values + j);
    const FloatVector reciprocal_norm = reciprocal_sqrt<2>(1 + x * x);
    const FloatVector centred_gate = 0.5F * x * reciprocal_norm;
    store(values + j, x * (0.5F + centred_gate));
    store(derivatives + j, 0.5F + centred_gate + centred_gate * reciprocal_norm * reciprocal_norm);
  }
}

inline void apply_adamw_step(float step_size, float weight_decay, const float* gradient,
                             float* first_moments, float* second_moments, float* weights,
                             Index count) {
  constexpr float kFirstDecay = AdamWOptimiser::kFirstMomentDecay;
  constexpr float kSecondDecay = AdamWOptimiser::kSecondMomentDecay;
  // These keep the moments of unused weights from becoming subnormal.
  constexpr float kFirstOffset = 1e-20F;
  constexpr float kSecondOffset = 1e-12F;
  for (Index j = 0; j < count; j += kFloatLanes) {
    const FloatVector g = load(gradient + j);
    const FloatVector first =
        kFirstDecay * load(first_moments + j) + (1 - kFirstDecay) * g + kFirstOffset;
    const FloatVector second =
        kSecondDecay * load(second_moments + j) + (1 - kSecondDecay) * g * g + kSecondOffset;
    store(first_moments + j, first);
    store(second_moments + j, second);
    store(weights + j,
          (1 - weight_decay) * load(weights + j) - step_size * first * reciprocal_sqrt<1>(second));
  }
}
