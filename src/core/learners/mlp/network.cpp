#include "learners/mlp/network.h"

#define METATREES_KERNELS "learners/mlp/network_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

Network::Network(Index input_count, Index hidden_unit_count, Index output_count,
                 Index max_row_count)
    : unit_counts_{input_count, hidden_unit_count, hidden_unit_count, output_count} {
  for (Index layer = 0; layer < kLayerCount; ++layer)
    weight_offsets_[layer + 1] =
        weight_offsets_[layer] + (unit_counts_[layer] + 1) * get_stride(layer + 1);
  for (Index layer = 0; layer <= kLayerCount; ++layer) {
    const Index size = max_row_count * get_stride(layer);
    activations_[layer].resize(size);
    if (layer == 0) continue;
    activation_derivatives_[layer].resize(size);
    deltas_[layer].resize(size);
  }
}

Floats Network::draw_weights(double output_scale, double input_bias_sd, Random& random) const {
  Floats weights(get_weight_count());
  for (Index layer = 0; layer < kLayerCount; ++layer) {
    const PanelMatrix matrix{&weights[weight_offsets_[layer]], get_stride(layer + 1)};
    const Index input_count = unit_counts_[layer];
    const double weight_sd = (layer + 1 < kLayerCount ? 1 : output_scale) / std::sqrt(input_count);
    for (Index i = 0; i <= input_count; ++i) {
      const double sd = layer == 0 && i == input_count ? input_bias_sd : weight_sd;
      for (Index j = 0; j < unit_counts_[layer + 1]; ++j)
        matrix(i, j) = static_cast<float>(random.normal() * sd);
    }
  }
  return weights;
}

void Network::propagate_forward(const float* weights, Index row_count) {
  for (Index layer = 0; layer < kLayerCount; ++layer) {
    const Index output_stride = get_stride(layer + 1);
    const PanelMatrix inputs{activations_[layer].data(), get_stride(layer)};
    const PanelMatrix outputs{activations_[layer + 1].data(), output_stride};
    for (Index row = 0; row < row_count; ++row) inputs(row, unit_counts_[layer]) = 1;
    std::fill_n(outputs.data, row_count * output_stride, 0.0F);
    multiply_add(inputs, {weights + weight_offsets_[layer], output_stride}, outputs, row_count,
                 unit_counts_[layer] + 1, output_stride, 1);
    if (layer + 1 == kLayerCount) break;
    METATREES_KERNEL(apply_activation)
    (outputs.data, activation_derivatives_[layer + 1].data(), row_count * output_stride);
  }
}

void Network::backpropagate(const float* weights, Index row_count, Floats& gradient) {
  gradient.assign(get_weight_count(), 0);
  for (Index layer = kLayerCount - 1; layer >= 0; --layer) {
    const Index input_stride = get_stride(layer);
    const Index output_stride = get_stride(layer + 1);
    const PanelMatrix inputs{activations_[layer].data(), input_stride};
    const PanelMatrix output_deltas{deltas_[layer + 1].data(), output_stride};
    multiply_add(inputs.transpose(), output_deltas,
                 {&gradient[weight_offsets_[layer]], output_stride}, unit_counts_[layer] + 1,
                 row_count, output_stride, 1);
    if (layer == 0) break;

    const ConstPanelMatrix matrix{weights + weight_offsets_[layer], output_stride};
    const PanelMatrix transposed =
        assign_zero_matrix(transposed_weights_, unit_counts_[layer + 1], input_stride);
    for (Index i = 0; i < unit_counts_[layer]; ++i) {
      for (Index j = 0; j < unit_counts_[layer + 1]; ++j) transposed(j, i) = matrix(i, j);
    }
    const PanelMatrix input_deltas = assign_zero_matrix(deltas_[layer], row_count, input_stride);
    multiply_add(output_deltas, transposed, input_deltas, row_count, unit_counts_[layer + 1],
                 input_stride, 1);
    multiply_elementwise(input_deltas.data, activation_derivatives_[layer].data(),
                         row_count * input_stride, input_deltas.data);
  }
}

void AdamWOptimiser::update_weights(const Floats& gradient, float learning_rate, float weight_decay,
                                    Floats& weights) {
  second_moment_bias_ *= kSecondMomentDecay;
  const float step_size = learning_rate * std::sqrt(1 - second_moment_bias_);
  METATREES_KERNEL(apply_adamw_step)
  (step_size, weight_decay, gradient.data(), first_moments_.data(), second_moments_.data(),
   weights.data(), length(weights));
}

}  // namespace metatrees
