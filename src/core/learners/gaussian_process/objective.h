// The leave-one-out loss of a batch of rows under the Gaussian process, and its gradient (Rasmussen
// and Williams, 2006, section 5.4.2). Unlike the marginal likelihood, it still selects a kernel
// that predicts well if no kernel of the family is true (Bachoc, 2013).
//
// A row's loss mixes two terms. The pseudo-Huber loss of its error sets the length scales.
// Student's negative log density of that error, in units of its predicted scale, sets the
// variances.
#ifndef METATREES_LEARNERS_GAUSSIAN_PROCESS_OBJECTIVE_H
#define METATREES_LEARNERS_GAUSSIAN_PROCESS_OBJECTIVE_H
#include "learners/gaussian_process/covariance.h"

namespace metatrees {

// The unconstrained parameters of a CovarianceFunction, or a gradient in them.
struct CovarianceParameters {
  enum VarianceIndex { kMatern, kExponential, kLinear, kNoise, kVarianceCount };
  Floats log_variances;  // The linear kernel's is a total, which its columns share equally.
  Floats log_matern_scales;
  Floats log_exponential_scales;
  // Row-major, or empty for zeros. The Matern kernel's projection is (I + mixing) diag(scales).
  Floats mixing;

  Index get_dimension() const { return length(log_matern_scales); }
  CovarianceFunction make_covariance_function(Index linear_input_count) const;
};

// Each matrix is row-major, with one column for each row of the batch, padded with zeros.
struct TuningBatch {
  Index row_count = 0;
  Index linear_input_count = 0;
  Index output_count = 0;
  Floats warped_inputs;  // One row for each dimension.
  Floats linear_inputs;  // `linear_input_count` rows, then a row of ones.
  Floats targets;        // One row for each output.
  Floats inverse_weights;
  float error_scale = 1;  // The unit of the pseudo-Huber loss: a typical leave-one-out error.
  float huber_delta = 1;  // In that unit.

  Index get_padded_size() const { return round_up(row_count, kPanelWidth); }
};

// Holds the buffers, which are reused between calls.
class TuningObjective {
 public:
  // Returns false if the covariance matrix cannot be factorised. The other methods describe the
  // last successful call, and take the same arguments.
  [[nodiscard]] bool try_evaluate(const CovarianceParameters& parameters, const TuningBatch& batch);
  double compute_loss(const TuningBatch& batch) const;
  float compute_mean_error(const TuningBatch& batch) const;
  // Overwrites the results of try_evaluate().
  void compute_gradient(const CovarianceParameters& parameters, const TuningBatch& batch,
                        CovarianceParameters& gradient);

 private:
  bool try_factorise(const TuningBatch& batch);
  float get_precision(Index row, const TuningBatch& batch) const {
    return inverse_[row * (batch.get_padded_size() + 1)];
  }
  void compute_covariance_gradient(const TuningBatch& batch);
  PanelMatrix compute_coordinate_gradient(Index kernel_index, Index dimension, Index size);

  CovarianceFunction function_;
  Floats coordinates_;
  Floats linear_covariance_;
  Floats covariance_terms_;  // Four matrices, as from compute_covariance_terms().
  Floats cholesky_;
  Floats inverse_;            // Of the covariance matrix K.
  Floats dual_coefficients_;  // K^-1 y, in a row for each output y.
  Floats squared_errors_;     // For each row, the mean over the outputs.
  Floats scratch_;
  Floats covariance_gradient_;
  Floats coordinate_gradient_;
};

}  // namespace metatrees
#endif
