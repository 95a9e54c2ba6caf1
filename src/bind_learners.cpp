// Lets the tests compare the base learners' gradients with finite differences.
#include "convert.h"
#include "learners/gaussian_process/objective.h"
#include "learners/mlp/network.h"

using namespace metatrees;

namespace {

Floats read_float_vector(SEXP list, const char* name) {
  const Span<const double> values = view_vector<double>(list, name);
  return {values.begin(), values.end()};
}

Rcpp::RObject write_float_vector(const Floats& values) {
  return to_r(Doubles(values.begin(), values.end()));
}

// Each column of `matrix` becomes a row, padded with zeros to `padded_size`.
Floats read_padded_columns(const MatrixView& matrix, Index padded_size) {
  Floats padded(matrix.cols * padded_size);
  for (Index j = 0; j < matrix.cols; ++j) {
    for (Index i = 0; i < matrix.rows; ++i)
      padded[j * padded_size + i] = static_cast<float>(matrix(i, j));
  }
  return padded;
}

}  // namespace

// The loss of a Gaussian process on one batch, and its gradient in each element of `parameters`.
// The last column of `linear_inputs` is ones, and `inverse_weights` has one column.
// [[Rcpp::export(rng = false)]]
List compute_process_objective_cpp(SEXP parameters, SEXP warped_inputs, SEXP linear_inputs,
                                   SEXP targets, SEXP inverse_weights) {
  CovarianceParameters values;
  values.log_variances = read_float_vector(parameters, "log_variances");
  values.log_matern_scales = read_float_vector(parameters, "log_matern_scales");
  values.log_exponential_scales = read_float_vector(parameters, "log_exponential_scales");
  values.mixing = read_float_vector(parameters, "mixing");

  TuningBatch batch;
  batch.row_count = read_matrix(targets).rows;
  batch.output_count = read_matrix(targets).cols;
  batch.linear_input_count = read_matrix(linear_inputs).cols - 1;
  const Index size = batch.get_padded_size();
  batch.warped_inputs = read_padded_columns(read_matrix(warped_inputs), size);
  batch.linear_inputs = read_padded_columns(read_matrix(linear_inputs), size);
  batch.targets = read_padded_columns(read_matrix(targets), size);
  batch.inverse_weights = read_padded_columns(read_matrix(inverse_weights), size);

  TuningObjective objective;
  check_integrity(objective.try_evaluate(values, batch));
  const double loss = objective.compute_loss(batch);
  CovarianceParameters gradient;
  objective.compute_gradient(values, batch, gradient);
  return List::create(
      _["loss"] = loss, _["log_variances"] = write_float_vector(gradient.log_variances),
      _["log_matern_scales"] = write_float_vector(gradient.log_matern_scales),
      _["log_exponential_scales"] = write_float_vector(gradient.log_exponential_scales),
      _["mixing"] = write_float_vector(gradient.mixing));
}

// The sum of a network's outputs times `output_gradients`, and its gradient in the weights.
// `weights` may be longer than the network needs.
// [[Rcpp::export(rng = false)]]
List backpropagate_network_cpp(SEXP weights, SEXP inputs, SEXP output_gradients,
                               int hidden_unit_count) {
  const MatrixView x = read_matrix(inputs);
  const MatrixView multipliers = read_matrix(output_gradients);
  const Span<const double> weight_values = view_vector<double>(weights);
  const Floats float_weights(weight_values.begin(), weight_values.end());
  Network network(x.cols, hidden_unit_count, multipliers.cols, x.rows);
  check_integrity(weight_values.size >= network.get_weight_count());
  for (Index i = 0; i < x.rows; ++i) {
    for (Index j = 0; j < x.cols; ++j) network.get_inputs(i)[j] = static_cast<float>(x(i, j));
  }
  network.propagate_forward(float_weights.data(), x.rows);
  double loss = 0;
  for (Index i = 0; i < x.rows; ++i) {
    for (Index output = 0; output < multipliers.cols; ++output) {
      loss += multipliers(i, output) * network.get_outputs(i)[output];
      network.get_output_gradients(i)[output] = static_cast<float>(multipliers(i, output));
    }
  }
  Floats gradient;
  network.backpropagate(float_weights.data(), x.rows, gradient);
  return List::create(_["loss"] = loss, _["gradient"] = write_float_vector(gradient));
}
