#include "learners/gaussian_process/objective.h"

#include "learners/gaussian_process/hyperparameters.h"
#include "learners/split_search.h"

namespace metatrees {
namespace {

// Copies the panels on and above the diagonal to those below it.
void mirror_upper_panels(PanelMatrix matrix, Index size) {
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < i / kPanelWidth * kPanelWidth; ++j) matrix(i, j) = matrix(j, i);
  }
}

// The pseudo-Huber loss of an error, whose slope is about 1 / error_scale at a typical error.
struct PseudoHuberLoss {
  explicit PseudoHuberLoss(const TuningBatch& batch)
      : squared_delta(square(batch.huber_delta * batch.error_scale)),
        factor(std::hypot(1, batch.huber_delta) / batch.error_scale) {}
  double evaluate(double squared_error) const {
    return factor * std::sqrt(squared_error + squared_delta);
  }
  // The derivative in the error, over the error.
  double compute_irls_weight(double squared_error) const {
    return factor / std::sqrt(squared_error + squared_delta);
  }

  double squared_delta;
  double factor;
};

}  // namespace

CovarianceFunction CovarianceParameters::make_covariance_function(Index linear_input_count) const {
  const Index dimension = get_dimension();
  Floats projection(dimension * dimension);
  Floats exponential_scales(dimension);
  for (Index j = 0; j < dimension; ++j) {
    exponential_scales[j] = std::exp(log_exponential_scales[j]);
    const float scale = std::exp(log_matern_scales[j]);
    projection[j * dimension + j] = scale;
    if (mixing.empty()) continue;
    for (Index d = 0; d < dimension; ++d)
      projection[d * dimension + j] += scale * mixing[d * dimension + j];
  }
  CovarianceFunction function;
  function.stationary.matern_projection = std::move(projection);
  function.stationary.exponential_scales = std::move(exponential_scales);
  function.stationary.matern_variance = std::exp(log_variances[kMatern]);
  function.stationary.exponential_variance = std::exp(log_variances[kExponential]);
  function.linear_variance =
      std::exp(log_variances[kLinear]) / static_cast<float>(linear_input_count);
  function.noise_variance = std::exp(log_variances[kNoise]);
  return function;
}

bool TuningObjective::try_factorise(const TuningBatch& batch) {
  const CovarianceFunction& function = function_;
  const StationaryKernel& kernel = function.stationary;
  const Index dimension = kernel.get_dimension();
  const Index size = batch.get_padded_size();
  const ConstPanelMatrix inputs{batch.warped_inputs.data(), size};
  const PanelMatrix coordinates = assign_zero_matrix(coordinates_, 2 * dimension, size);
  multiply_add({kernel.matern_projection.data(), dimension}, inputs, coordinates, dimension,
               dimension, size, 1);
  for (Index j = 0; j < dimension; ++j)
    add_scaled(&coordinates(dimension + j, 0), &inputs(j, 0), kernel.exponential_scales[j], size);

  const ConstPanelMatrix linear_inputs{batch.linear_inputs.data(), size};
  multiply_add(linear_inputs.transpose(), linear_inputs,
               assign_zero_matrix(linear_covariance_, size, size), size,
               batch.linear_input_count + 1, size, function.linear_variance);
  cholesky_ = linear_covariance_;
  const PanelMatrix covariance{cholesky_.data(), size};
  covariance_terms_.resize(4 * size * size);
  kernel.compute_covariance_terms(coordinates, size, covariance_terms_.data());
  add_scaled(covariance.data, covariance_terms_.data(), 1, size * size);
  add_scaled(covariance.data, &covariance_terms_[size * size], 1, size * size);
  for (Index i = 0; i < size; ++i) {
    covariance(i, i) *= 1 + kGaussianProcess.min_jitter;
    covariance(i, i) += i < batch.row_count ? function.noise_variance * batch.inverse_weights[i]
                                            : kPaddingNoiseVariance;
  }
  // In exact arithmetic a squared pivot is at least the jitter; a quarter of it allows for
  // rounding.
  return try_factorise_upper(covariance, size,
                             kGaussianProcess.min_jitter * kernel.get_variance() / 4);
}

// A row's leave-one-out error is its dual coefficient over its diagonal entry of K^-1, which is
// also the precision of that error.
bool TuningObjective::try_evaluate(const CovarianceParameters& parameters,
                                   const TuningBatch& batch) {
  function_ = parameters.make_covariance_function(batch.linear_input_count);
  if (!try_factorise(batch)) return false;
  const Index size = batch.get_padded_size();
  const PanelMatrix root = assign_zero_matrix(scratch_, size, size);
  invert_transposed_upper({cholesky_.data(), size}, size, root);
  const PanelMatrix inverse = assign_zero_matrix(inverse_, size, size);
  for (Index j = 0; j < size; j += kPanelWidth)
    multiply_add(root.offset(j, 0).transpose(), root.offset(j, j), inverse.offset(0, j),
                 j + kPanelWidth, size - j, kPanelWidth, 1);
  mirror_upper_panels(inverse, size);

  dual_coefficients_ = batch.targets;
  squared_errors_.assign(batch.row_count, 0);
  for (Index output = 0; output < batch.output_count; ++output) {
    float* coefficients = &dual_coefficients_[output * size];
    solve_factorised({cholesky_.data(), size}, size, coefficients);
    for (Index i = 0; i < batch.row_count; ++i) {
      const float error = coefficients[i] / inverse(i, i);
      squared_errors_[i] += error * error / static_cast<float>(batch.output_count);
    }
  }
  return true;
}

double TuningObjective::compute_loss(const TuningBatch& batch) const {
  const double df = kGaussianProcess.log_score_df;
  const double fraction = kGaussianProcess.log_score_fraction;
  const PseudoHuberLoss huber_loss(batch);
  double loss = 0;
  for (Index i = 0; i < batch.row_count; ++i) {
    const double precision = get_precision(i, batch);
    const double log_score =
        ((df + 1) * std::log1p(precision * squared_errors_[i] / df) - std::log(precision)) / 2;
    loss += fraction * log_score +
            (1 - fraction) * huber_loss.evaluate(squared_errors_[i]) / batch.inverse_weights[i];
  }
  return loss;
}

float TuningObjective::compute_mean_error(const TuningBatch& batch) const {
  float sum = 0;
  for (const float squared_error : squared_errors_) sum += std::sqrt(squared_error);
  return sum / static_cast<float>(batch.row_count);
}

// Sets `covariance_gradient_` to twice the gradient of the loss in K. With a = K^-1 y, that is
// K^-1 diag(v) K^-1 - z a' - a z', summed over the outputs. Here z is K^-1 times the gradient in a,
// and v is -2 times the gradient in the diagonal of K^-1.
void TuningObjective::compute_covariance_gradient(const TuningBatch& batch) {
  const double df = kGaussianProcess.log_score_df;
  const double fraction = kGaussianProcess.log_score_fraction;
  const PseudoHuberLoss huber_loss(batch);
  const Index size = batch.get_padded_size();
  const Index output_count = batch.output_count;
  const ConstPanelMatrix inverse{inverse_.data(), size};
  const ConstPanelMatrix a{dual_coefficients_.data(), size};
  const PanelMatrix all_rows = assign_zero_matrix(scratch_, size + 2 * output_count, size);
  const PanelMatrix scaled_inverse = all_rows;
  const PanelMatrix a_gradient = all_rows.offset(size, 0);
  const PanelMatrix z = all_rows.offset(size + output_count, 0);
  for (Index i = 0; i < batch.row_count; ++i) {
    const double precision = inverse(i, i);
    const double squared_error = squared_errors_[i];
    const double student_weight =
        fraction * precision * (df + 1) / (df + precision * squared_error);
    const double huber_weight =
        (1 - fraction) * huber_loss.compute_irls_weight(squared_error) / batch.inverse_weights[i];
    const auto factor = static_cast<float>((student_weight + huber_weight) / square(precision) /
                                           static_cast<double>(output_count));
    for (Index output = 0; output < output_count; ++output)
      a_gradient(output, i) = factor * a(output, i);
    const double v = (fraction + (student_weight + 2 * huber_weight) * squared_error) / precision;
    add_scaled(&scaled_inverse(i, 0), &inverse(i, 0), static_cast<float>(v), size);
  }
  multiply_add(a_gradient, inverse, z, output_count, size, size, 1);

  const PanelMatrix gradient = assign_zero_matrix(covariance_gradient_, size, size);
  for (Index j = 0; j < size; j += kPanelWidth) {
    const auto add_product = [&](ConstPanelMatrix left, ConstPanelMatrix right, Index depth,
                                 float factor) {
      multiply_add(left, right.offset(0, j), gradient.offset(0, j), j + kPanelWidth, depth,
                   kPanelWidth, factor);
    };
    add_product(inverse, scaled_inverse, size, 1);
    add_product(a.transpose(), z, output_count, -1);
    add_product(z.transpose(), a, output_count, -1);
  }
  mirror_upper_panels(gradient, size);
}

// The gradient in the coordinates U of kernel 0 (Matern) or 1 (exponential) is 2 U (diag(H 1) - H),
// where H is `covariance_gradient_` times, elementwise, the kernel's derivative in the squared
// distance. Overwrites that derivative.
PanelMatrix TuningObjective::compute_coordinate_gradient(Index kernel_index, Index dimension,
                                                         Index size) {
  const PanelMatrix h{&covariance_terms_[(2 + kernel_index) * size * size], size};
  for (Index i = 0; i < size; ++i) {
    const float row_sum =
        multiply_elementwise(&h(i, 0), &covariance_gradient_[i * size], size, &h(i, 0));
    h(i, i) -= row_sum;
  }
  const PanelMatrix gradient = assign_zero_matrix(coordinate_gradient_, dimension, size);
  multiply_add({&coordinates_[kernel_index * dimension * size], size}, h, gradient, dimension, size,
               size, -2);
  return gradient;
}

void TuningObjective::compute_gradient(const CovarianceParameters& parameters,
                                       const TuningBatch& batch, CovarianceParameters& gradient) {
  const CovarianceFunction& function = function_;
  compute_covariance_gradient(batch);
  const StationaryKernel& kernel = function.stationary;
  const Index dimension = kernel.get_dimension();
  const Index size = batch.get_padded_size();

  float noise_gradient = 0;
  float jitter_gradient = 0;  // In a row's prior variance, through the jitter alone.
  for (Index i = 0; i < batch.row_count; ++i) {
    const float diagonal = covariance_gradient_[i * (size + 1)];
    noise_gradient += diagonal * batch.inverse_weights[i] / 2;
    jitter_gradient += diagonal * kGaussianProcess.min_jitter / 2;
  }
  const auto contract = [&](const float* term) {
    return dot(covariance_gradient_.data(), term, size * size) / 2;
  };
  gradient.log_variances.resize(CovarianceParameters::kVarianceCount);
  gradient.log_variances[CovarianceParameters::kMatern] =
      contract(covariance_terms_.data()) + jitter_gradient * kernel.matern_variance;
  gradient.log_variances[CovarianceParameters::kExponential] =
      contract(&covariance_terms_[size * size]) + jitter_gradient * kernel.exponential_variance;
  // The jitter's term takes each linear input to have a square of 1.
  gradient.log_variances[CovarianceParameters::kLinear] =
      contract(linear_covariance_.data()) +
      jitter_gradient * function.linear_variance * static_cast<float>(batch.linear_input_count);
  gradient.log_variances[CovarianceParameters::kNoise] = noise_gradient * function.noise_variance;

  const PanelMatrix matern_gradient = compute_coordinate_gradient(0, dimension, size);
  const bool has_mixing = !parameters.mixing.empty();
  gradient.log_matern_scales.assign(dimension, 0);
  gradient.mixing.resize(parameters.mixing.size());
  for (Index d = 0; d < dimension; ++d) {
    for (Index j = 0; j < dimension; ++j) {
      if (!has_mixing && j != d) continue;
      const Index entry = d * dimension + j;
      const float entry_gradient =
          dot(&matern_gradient(d, 0), &batch.warped_inputs[j * size], size);
      gradient.log_matern_scales[j] += entry_gradient * kernel.matern_projection[entry];
      if (has_mixing)
        gradient.mixing[entry] = entry_gradient * std::exp(parameters.log_matern_scales[j]);
    }
  }

  const PanelMatrix exponential_gradient = compute_coordinate_gradient(1, dimension, size);
  gradient.log_exponential_scales.resize(dimension);
  for (Index j = 0; j < dimension; ++j)
    gradient.log_exponential_scales[j] =
        dot(&exponential_gradient(j, 0), &coordinates_[(dimension + j) * size], size);
}

}  // namespace metatrees
