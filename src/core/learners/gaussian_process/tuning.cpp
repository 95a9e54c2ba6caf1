#include "learners/gaussian_process/tuning.h"

#include "data/subsample.h"
#include "learners/gaussian_process/adam_state.h"
#include "learners/gaussian_process/objective.h"

namespace metatrees {
namespace {

// The important columns start with large scales, and the Matern kernel with most of the variance.
CovarianceParameters make_initial_parameters(Span<const InputColumn> columns,
                                             Span<const double> feature_importance) {
  CovarianceParameters parameters;
  for (const InputColumn& column : columns) {
    const double importance =
        feature_importance[column.feature] * (column.level > 0 ? column.mean : 1) +
        kGaussianProcess.prior_importance / static_cast<double>(columns.size);
    const auto log_scale =
        static_cast<float>(std::log(importance) / 2 + kGaussianProcess.log_scale_offset);
    parameters.log_matern_scales.push_back(log_scale);
    parameters.log_exponential_scales.push_back(log_scale - 1);
  }
  parameters.log_variances.assign(CovarianceParameters::kVarianceCount,
                                  kGaussianProcess.initial_log_variance);
  parameters.log_variances[CovarianceParameters::kMatern] = 0;
  parameters.log_variances[CovarianceParameters::kNoise] =
      kGaussianProcess.initial_log_noise_variance;
  return parameters;
}

TuningBudget select_tuning_budget(const LearnerInputs& inputs) {
  if (inputs.settings.effort != Effort::kFull) return kGaussianProcess.reduced_budget;
  return inputs.likelihood.get_link() == Link::kIdentity ? kGaussianProcess.continuous_budget
                                                         : kGaussianProcess.discrete_budget;
}

// The rows that the kernel is tuned on.
struct TuningSample {
  TuningSample(const Dataset& data, Span<const InputColumn> columns, std::vector<int> sampled_rows)
      : rows(std::move(sampled_rows)), stride(round_up(length(rows), kPanelWidth)) {
    const PanelMatrix terms = assign_zero_matrix(inputs_and_squares, 2 * columns.size, stride);
    for (Index j = 0; j < columns.size; ++j) {
      for (Index i = 0; i < length(rows); ++i)
        terms(j, i) = columns[j].get_warped_value(data.get_scaled_row(rows[i]));
      const Index count = std::min(length(rows), kGaussianProcess.max_warp_row_count);
      warps.push_back(fit_input_warp({&terms(j, 0), &terms(j, 0) + count}));
      for (Index i = 0; i < length(rows); ++i) {
        terms(j, i) = warps[j].apply(terms(j, i));
        terms(columns.size + j, i) = terms(j, i) * terms(j, i);
      }
    }
  }
  float get_input(Index column, Index i) const { return inputs_and_squares[column * stride + i]; }

  std::vector<int> rows;  // Indices into the dataset, in random order.
  Index stride;
  Floats inputs_and_squares;     // A row for each column, and then one for each column's squares.
  std::vector<InputWarp> warps;  // For each column.
};

class CovarianceTuner {
 public:
  CovarianceTuner(const LearnerInputs& inputs, Span<const InputColumn> columns,
                  const RegressionTargets& targets, const TuningSample& sample,
                  const Random& random)
      : data_(inputs.data),
        budget_(select_tuning_budget(inputs)),
        columns_(columns),
        targets_(targets),
        sample_(sample),
        rows_(sample.rows),
        random_(random),
        row_order_(make_index_sequence(length(rows_))),
        stationary_columns_(make_index_sequence(columns.size)),
        parameters_(make_initial_parameters(columns, inputs.feature_importance)) {
    batch_.row_count = std::min(length(rows_), budget_.batch_row_count);
    batch_.huber_delta = inputs.likelihood.get_link() == Link::kIdentity
                             ? kGaussianProcess.continuous_huber_delta
                             : kGaussianProcess.discrete_huber_delta;
    batch_.linear_input_count = columns.size;
    batch_.output_count = targets.output_count;
    gradient_.log_variances.resize(CovarianceParameters::kVarianceCount);
    gradient_.log_matern_scales.resize(columns.size);
    gradient_.log_exponential_scales.resize(columns.size);
  }

  void run_steps(const Runtime& runtime) {
    const Index step_count =
        std::clamp<Index>(std::lround(budget_.steps_per_root_row_count * std::sqrt(length(rows_))),
                          budget_.min_step_count, budget_.max_step_count);
    const auto screening_step =
        static_cast<Index>(kGaussianProcess.screening_fraction * static_cast<double>(step_count));
    for (Index step = 0; step < step_count; ++step) {
      runtime.check_cancelled();
      if (step == screening_step) screen_columns();
      draw_batch();
      const double remaining = 1 - static_cast<double>(step) / static_cast<double>(step_count);
      const double decay = std::min(1.0, kGaussianProcess.decay_slope * remaining);
      update_gradient(step == 0 ? 1 : kGaussianProcess.error_scale_rate);
      update_parameters(static_cast<float>(decay * kGaussianProcess.learning_rate));
    }
  }

  TunedCovariance get_result() const {
    std::vector<InputWarp> warps;
    for (const int column : stationary_columns_) warps.push_back(sample_.warps[column]);
    return {parameters_.make_covariance_function(columns_.size), stationary_columns_, warps};
  }

 private:
  float get_max_log_scale(Index d) const {
    return std::max(parameters_.log_matern_scales[d], parameters_.log_exponential_scales[d]);
  }

  Floats compute_distance_scales() const {
    Floats scales(columns_.size);
    for (Index d = 0; d < parameters_.get_dimension(); ++d)
      scales[stationary_columns_[d]] = std::exp(get_max_log_scale(d));
    return scales;
  }

  // Called once, while the stationary kernels still read every column.
  void screen_columns() {
    std::vector<int>& kept = stationary_columns_;
    std::stable_sort(kept.begin(), kept.end(),
                     [&](int a, int b) { return get_max_log_scale(a) > get_max_log_scale(b); });
    const Index dimension = std::min(columns_.size, kGaussianProcess.max_dimension);
    kept.resize(dimension);
    std::sort(kept.begin(), kept.end());
    matern_optimiser_.keep_parameters(kept);
    exponential_optimiser_.keep_parameters(kept);
    const bool has_mixing =
        dimension > 1 && length(rows_) >= kGaussianProcess.min_rows_per_mixed_dimension * dimension;
    for (CovarianceParameters* vectors : {&parameters_, &gradient_}) {
      keep_elements(vectors->log_matern_scales, kept);
      keep_elements(vectors->log_exponential_scales, kept);
      if (has_mixing) vectors->mixing.resize(dimension * dimension);
    }
  }

  // Moves the rows that are nearest to row `centre` of the sample to the front of `row_order_`.
  void select_nearest_rows(Index centre) {
    const Floats distance_scales = compute_distance_scales();
    // Less a constant, a squared distance is linear in the inputs and their squares.
    Floats coefficients(2 * columns_.size);
    for (Index j = 0; j < columns_.size; ++j) {
      coefficients[columns_.size + j] = distance_scales[j] * distance_scales[j];
      coefficients[j] = -2 * coefficients[columns_.size + j] * sample_.get_input(j, centre);
    }
    Floats squared_distances;
    multiply_add({coefficients.data(), 0}, {sample_.inputs_and_squares.data(), sample_.stride},
                 assign_zero_matrix(squared_distances, 1, sample_.stride), 1, length(coefficients),
                 sample_.stride, 1);
    std::nth_element(row_order_.begin(), row_order_.begin() + batch_.row_count, row_order_.end(),
                     [&](int a, int b) { return squared_distances[a] < squared_distances[b]; });
  }

  // The nearest neighbours of a random row, and a few distant rows. Without those, a column that
  // matters enough to be constant among neighbours would have no influence on the loss.
  void select_batch_rows() {
    const Index other_count = length(rows_) - batch_.row_count;
    if (other_count == 0) return;
    select_nearest_rows(random_.uniform_index(length(rows_)));
    for (Index k = 0; k < kGaussianProcess.distant_row_count; ++k) {
      const Index removed = random_.uniform_index(batch_.row_count);
      std::swap(row_order_[removed],
                row_order_[batch_.row_count + random_.uniform_index(other_count)]);
    }
  }

  void draw_batch() {
    select_batch_rows();
    const Index size = batch_.get_padded_size();
    const Index dimension = parameters_.get_dimension();
    const PanelMatrix warped = assign_zero_matrix(batch_.warped_inputs, dimension, size);
    const PanelMatrix linear = assign_zero_matrix(batch_.linear_inputs, columns_.size + 1, size);
    const PanelMatrix targets = assign_zero_matrix(batch_.targets, batch_.output_count, size);
    batch_.inverse_weights.assign(size, 0);
    for (Index i = 0; i < batch_.row_count; ++i) {
      const int row = rows_[row_order_[i]];
      const float* scaled_row = data_.get_scaled_row(row);
      for (Index d = 0; d < dimension; ++d)
        warped(d, i) = sample_.get_input(stationary_columns_[d], row_order_[i]);
      for (Index j = 0; j < columns_.size; ++j)
        linear(j, i) = columns_[j].get_linear_value(scaled_row);
      linear(columns_.size, i) = 1;
      for (Index output = 0; output < batch_.output_count; ++output)
        targets(output, i) = targets_.values[row * batch_.output_count + output];
      batch_.inverse_weights[i] = static_cast<float>(1 / data_.get_weight(row));
    }
  }

  // A batch carries the fraction of the prior that it has of the rows.
  void add_prior_gradient() {
    const float fraction = static_cast<float>(batch_.row_count) / static_cast<float>(rows_.size());
    const auto shrink_to_mean = [&](const Floats& log_scales, Floats& gradient) {
      float sum = 0;
      for (const float log_scale : log_scales) sum += log_scale;
      const float mean = sum / static_cast<float>(log_scales.size());
      for (Index j = 0; j < length(log_scales); ++j)
        gradient[j] += fraction * kGaussianProcess.log_scale_precision * (log_scales[j] - mean);
    };
    shrink_to_mean(parameters_.log_matern_scales, gradient_.log_matern_scales);
    shrink_to_mean(parameters_.log_exponential_scales, gradient_.log_exponential_scales);
    for (Index k = 0; k < length(parameters_.mixing); ++k)
      gradient_.mixing[k] += fraction * kGaussianProcess.mixing_precision * parameters_.mixing[k];
  }

  // If the batch's covariance matrix is numerically singular, raises the noise and reuses the
  // previous gradient.
  void update_gradient(float error_scale_rate) {
    constexpr float kMinErrorScale = 1e-6F;  // A batch may be predicted exactly.
    if (!objective_.try_evaluate(parameters_, batch_)) {
      parameters_.log_variances[CovarianceParameters::kNoise] += 1;
      return;
    }
    const float error = std::max(objective_.compute_mean_error(batch_), kMinErrorScale);
    batch_.error_scale += error_scale_rate * (error - batch_.error_scale);
    objective_.compute_gradient(parameters_, batch_, gradient_);
    add_prior_gradient();
  }

  void update_parameters(float learning_rate) {
    variance_optimiser_.update(parameters_.log_variances, gradient_.log_variances,
                               learning_rate * kGaussianProcess.variance_rate_multiplier);
    for (float& value : parameters_.log_variances)
      value =
          std::clamp(value, kGaussianProcess.min_log_variance, kGaussianProcess.max_log_variance);
    matern_optimiser_.update(parameters_.log_matern_scales, gradient_.log_matern_scales,
                             learning_rate);
    exponential_optimiser_.update(parameters_.log_exponential_scales,
                                  gradient_.log_exponential_scales, learning_rate);
    mixing_optimiser_.update(parameters_.mixing, gradient_.mixing,
                             learning_rate * kGaussianProcess.mixing_rate_multiplier);
  }

  const Dataset& data_;
  TuningBudget budget_;
  Span<const InputColumn> columns_;
  const RegressionTargets& targets_;
  const TuningSample& sample_;
  const std::vector<int>& rows_;
  Random random_;
  std::vector<int> row_order_;  // Indices into `rows_`, the batch's first.
  std::vector<int> stationary_columns_;

  CovarianceParameters parameters_;
  CovarianceParameters gradient_;
  AdamState variance_optimiser_;
  AdamState matern_optimiser_;
  AdamState exponential_optimiser_;
  AdamState mixing_optimiser_;
  TuningBatch batch_;
  TuningObjective objective_;
};

}  // namespace

TunedCovariance tune_covariance(const LearnerInputs& inputs, Span<const InputColumn> columns,
                                const RegressionTargets& targets, Span<const int> rows,
                                const Random& random, Runtime& runtime) {
  Random sample_random = random;
  const TuningSample sample(
      inputs.data, columns,
      sample_rows(rows, kGaussianProcess.max_tuning_row_count, sample_random));
  CovarianceTuner tuner(inputs, columns, targets, sample, sample_random);
  // On a worker thread, so that the calling thread can cancel it.
  runtime.parallel_for(1, [&](Index, int) { tuner.run_steps(runtime); });
  return tuner.get_result();
}

}  // namespace metatrees
