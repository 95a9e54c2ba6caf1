// A multilayer perceptron with two hidden layers, its backpropagation, and the AdamW update.
#ifndef METATREES_LEARNERS_MLP_NETWORK_H
#define METATREES_LEARNERS_MLP_NETWORK_H
#include <array>

#include "common/array.h"
#include "common/random.h"
#include "learners/panel_matrix.h"

namespace metatrees {

// Holds the activations of one minibatch. The caller holds the weights: for each layer a matrix
// with a row for each input and a last row of biases, padded to a multiple of kPanelWidth columns.
// The activation function is x (1 + x / sqrt(1 + x^2)) / 2, a smooth rectifier.
class Network {
 public:
  Network(Index input_count, Index hidden_unit_count, Index output_count, Index max_row_count);

  Index get_weight_count() const { return weight_offsets_[kLayerCount]; }
  // Normal weights with variance 1 / (the layer's inputs) (LeCun et al., 1998). The output layer's
  // are multiplied by `output_scale`, and the first layer's biases have `input_bias_sd` instead.
  Floats draw_weights(double output_scale, double input_bias_sd, Random& random) const;

  float* get_inputs(Index row) { return &activations_[0][row * get_stride(0)]; }
  void propagate_forward(const float* weights, Index row_count);
  const float* get_outputs(Index row) const {
    return &activations_[kLayerCount][row * get_stride(kLayerCount)];
  }

  // After propagate_forward(), the caller writes here the gradient of the loss in each output.
  float* get_output_gradients(Index row) {
    return &deltas_[kLayerCount][row * get_stride(kLayerCount)];
  }
  // Replaces `gradient` by the gradient of the loss in the weights.
  void backpropagate(const float* weights, Index row_count, Floats& gradient);

 private:
  static constexpr Index kLayerCount = 3;

  // Each row of a layer's inputs ends in a 1, for the bias.
  Index get_stride(Index layer) const {
    return round_up(unit_counts_[layer] + (layer < kLayerCount ? 1 : 0), kPanelWidth);
  }

  // Index l refers to the inputs of layer l, and index kLayerCount to the outputs.
  std::array<Index, kLayerCount + 1> unit_counts_;
  std::array<Index, kLayerCount + 1> weight_offsets_{};
  std::array<Floats, kLayerCount + 1> activations_;
  std::array<Floats, kLayerCount + 1> activation_derivatives_;
  std::array<Floats, kLayerCount + 1> deltas_;  // The gradient in the pre-activations.
  Floats transposed_weights_;
};

// Adam with decoupled weight decay (Kingma and Ba, 2015; Loshchilov and Hutter, 2019).
class AdamWOptimiser {
 public:
  static constexpr float kFirstMomentDecay = 0.9F;    // Kingma and Ba's default.
  static constexpr float kSecondMomentDecay = 0.99F;  // Chosen empirically.

  explicit AdamWOptimiser(Index weight_count)
      : first_moments_(weight_count), second_moments_(weight_count) {}
  // The weights also shrink by the fraction `weight_decay`. Only the second moments are corrected
  // for their initial bias, so the first steps are short.
  void update_weights(const Floats& gradient, float learning_rate, float weight_decay,
                      Floats& weights);

 private:
  Floats first_moments_;
  Floats second_moments_;
  float second_moment_bias_ = 1;
};

}  // namespace metatrees
#endif
