#include "conjugate/gaussian.h"

#include "common/dense.h"
#include "common/special.h"
#include "conjugate/gram_scorer.h"
#include "conjugate/inverse_wishart.h"

namespace metatrees {
namespace {

// A Student t distribution with this df represents a normal distribution.
constexpr double kNormalDf = 1e6;
// The kernel form of the evidence does not centre the data. Below this prior leverage it loses at
// most about six significant digits.
constexpr double kMaxKernelLeverage = 1e6;
// Keeps the scale of a predicted mean positive at x = 0.
constexpr double kMinVarianceFactor = 1e-100;

// The index of entry (i, j) of a lower triangular matrix packed by rows.
constexpr Index get_packed_index(Index i, Index j) { return i * (i + 1) / 2 + j; }

class GaussianFamily : public ConjugateFamily {
 public:
  GaussianFamily(const Doubles& mean, const Doubles& precision, double df, const Doubles& scale)
      : regressor_count_(std::lround(std::sqrt(precision.size()))),
        outcome_count_(length(mean) / regressor_count_),
        prior_precision_(precision),
        scratch_(regressor_count_ + outcome_count_) {
    update_.reset(regressor_count_, outcome_count_, df);
    for (Index i = 0; i < regressor_count_ * regressor_count_; ++i) {
      update_.prior_precision_at(i / regressor_count_, i % regressor_count_) = precision[i];
    }
    for (Index i = 0; i < outcome_count_ * outcome_count_; ++i) {
      update_.prior_scale_at(i / outcome_count_, i % outcome_count_) = scale[i];
    }
    update_.set_prior_mean(mean);
    update_.finalise_prior();
  }

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<GaussianFamily>(*this);
  }
  std::unique_ptr<EvidenceScorer> make_scorer(const PackedRows& records) const override {
    std::unique_ptr<EvidenceScorer> gram_scorer = make_gram_scorer(update_, records);
    if (gram_scorer != nullptr) return gram_scorer;
    return clone();
  }

  Index get_statistics_size() const override { return update_.get_statistics_size(); }
  Index get_model_size() const override {
    return get_cholesky_offset() + regressor_count_ * (regressor_count_ + 1) / 2;
  }
  Index get_parameter_count() const override {
    return (regressor_count_ + 2 * outcome_count_) * outcome_count_;
  }
  Index get_outcome_count() const override { return outcome_count_; }

  void add_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    update_.add_rows(records.values.data(), records.weight.data(), rows, statistics);
  }
  void merge_statistics(double* statistics, const double* other, double sign) override {
    update_.merge_statistics(statistics, other, sign);
  }

  void rescale_statistics(double* statistics, const Doubles& factors) const override {
    const Index column_count = regressor_count_ + outcome_count_;
    double* mean = statistics + 1;
    for (Index i = 0; i < column_count; ++i) {
      mean[i] *= factors.at(i);
      double* scatter_row = mean + (i + 1) * update_.get_row_width();
      for (Index j = 0; j < column_count; ++j) scatter_row[j] *= factors.at(i) * factors.at(j);
    }
  }

  double compute_log_evidence(const double* statistics) override {
    update_.factorise_posterior(statistics);
    return update_.compute_log_evidence();
  }

  // Whitens the rows so that the prior becomes M = 0, Lambda = I, Psi = I, and multiplies each by
  // the square root of its weight.
  void prepare_small_samples(PackedRows& records) override {
    const Doubles prior = compute_prior_model();
    const Doubles scale_cholesky = compute_scale_cholesky(prior.data());
    records.whitened = records.values;
    double max_leverage = 0;
    for (Index i = 0; i < length(records.weight); ++i) {
      double* x = &records.whitened[i * records.width];
      double* y = x + regressor_count_;
      for (Index d = 0; d < outcome_count_; ++d) y[d] -= predict_outcome(prior.data(), x, d);
      solve_lower(scale_cholesky.data(), outcome_count_, y);
      max_leverage = std::max(max_leverage, records.weight[i] * compute_leverage(prior.data(), x));
      std::copy_n(scratch_.begin(), regressor_count_, x);
      const double root_weight = std::sqrt(records.weight[i]);
      for (Index j = 0; j < regressor_count_ + outcome_count_; ++j) x[j] *= root_weight;
    }
    // The n x n kernel form replaces the k x k form for n <= 0.8 k. Chosen empirically.
    const Index max_kernel_size = 4 * regressor_count_ / 5;
    records.max_small_sample_size = max_leverage < kMaxKernelLeverage ? max_kernel_size : 0;
  }

  // The kernel (dual) form. For whitened X and Y, and K = I + X X': |Lambda'| = |K| and
  // Psi' = I + Y' K^-1 Y. kernel_ holds K with Y' below it, so elimination leaves -Y' K^-1 Y in the
  // Schur complement.
  double compute_small_sample_log_evidence(const PackedRows& records, RowIndices rows) override {
    const Index row_count = rows.size;
    const Index size = row_count + outcome_count_;
    if (length(kernel_) < size * (size + 1)) kernel_.resize(size * (size + 1));
    if (length(min_pivots_) < size) min_pivots_.assign(size, 1.0);
    double total_weight = 0;
    for (Index i = 0; i < row_count; ++i) {
      const double* row = &records.whitened[rows[i] * records.width];
      for (Index j = 0; j <= i; ++j) {
        const double* other_row = &records.whitened[rows[j] * records.width];
        kernel_[i * size + j] = dot(row, other_row, regressor_count_) + (i == j);
      }
      for (Index d = 0; d < outcome_count_; ++d) {
        kernel_[(row_count + d) * size + i] = row[regressor_count_ + d];
      }
      total_weight += records.weight[rows[i]];
    }
    double* schur = &kernel_[row_count * size + row_count];
    double* scratch = &kernel_[size * size];
    for (Index d = 0; d < outcome_count_; ++d) std::fill_n(schur + d * size, d + 1, 0.0);
    factorise_ldl(kernel_.data(), size, row_count, size, min_pivots_.data(), scratch);
    for (Index d = 0; d < outcome_count_; ++d) {
      for (Index e = 0; e <= d; ++e) schur[d * size + e] = (d == e) - schur[d * size + e];
    }
    if (outcome_count_ > 1) {
      factorise_ldl(schur, outcome_count_, outcome_count_, size, min_pivots_.data(), scratch);
    }
    LogProduct precision_ratio;
    for (Index j = 0; j < row_count; ++j) precision_ratio.multiply_by(kernel_[j * size + j]);
    LogProduct scale_ratio;
    for (Index j = row_count; j < size; ++j) scale_ratio.multiply_by(kernel_[j * size + j]);
    return update_.compute_log_evidence(total_weight, precision_ratio.compute_log(),
                                        scale_ratio.compute_log());
  }

  void compute_posterior(const double* statistics, double* model) override {
    update_.factorise_posterior(statistics);
    model[kDfOffset] = update_.get_posterior_df();
    update_.solve_posterior(model + kMeanOffset, model + get_scale_offset());
    update_.compute_precision_cholesky(model + get_cholesky_offset());
  }

  Doubles compute_hyperparameters(const double* statistics) override {
    const Doubles model = ConjugateFamily::compute_hyperparameters(statistics);
    Doubles hyperparameters(&model[kMeanOffset], &model[get_scale_offset()]);
    // Lambda' = Lambda + S + n u u', where S is stored as a lower triangle.
    const double count = statistics[0];
    const double* mean = statistics + 1;
    const double* scatter = mean + update_.get_row_width();
    for (Index index = 0; index < regressor_count_ * regressor_count_; ++index) {
      const Index i = std::max(index / regressor_count_, index % regressor_count_);
      const Index j = std::min(index / regressor_count_, index % regressor_count_);
      hyperparameters.push_back(prior_precision_[index] + scatter[i * update_.get_row_width() + j] +
                                count * mean[i] * mean[j]);
    }
    hyperparameters.push_back(model[kDfOffset]);
    hyperparameters.insert(hyperparameters.end(), &model[get_scale_offset()],
                           &model[get_cholesky_offset()]);
    return hyperparameters;
  }

  void add_component(const double* model, const double* x, PredictionTarget target, double weight,
                     Mixture& out) override {
    double* component = out.add_component(ComponentFamily::kStudent,
                                          count_student_parameters(outcome_count_), weight);
    double* location = component + 1;
    double* scale = location + outcome_count_;
    const double df = get_student_df(model);
    component[0] = df;
    for (Index d = 0; d < outcome_count_; ++d) location[d] = predict_outcome(model, x, d);
    const double variance_factor = compute_leverage(model, x) + (target.is_mean ? 0 : 1);
    const double scale_factor = std::max(variance_factor, kMinVarianceFactor) / df;
    for (Index i = 0; i < outcome_count_ * outcome_count_; ++i) {
      scale[i] = scale_factor * model[get_scale_offset() + i];
    }
  }

  void add_marginal(const double* model, Index term, Mixture& out) override {
    const double df = get_student_df(model);
    const auto get_psi = [&](Index i, Index j) {
      return model[get_scale_offset() + i * outcome_count_ + j];
    };
    const Index coefficient_count = regressor_count_ * outcome_count_;
    if (term < coefficient_count) {
      const Index d = term / regressor_count_;
      const double squared_scale =
          compute_inverse_precision_diagonal(model, term % regressor_count_) * get_psi(d, d) / df;
      out.add_component(ComponentFamily::kStudent, {df, model[kMeanOffset + term], squared_scale},
                        1);
      return;
    }
    // Column j of the lower triangle of Sigma has outcome_count_ - j entries.
    Index offset = term - coefficient_count;
    for (Index j = 0; j < outcome_count_; ++j) {
      const Index i = j + offset;
      if (i == j) {
        out.add_component(ComponentFamily::kInverseGamma, {df / 2, get_psi(j, j) / 2}, 1);
        return;
      }
      if (i < outcome_count_) {
        out.add_component(ComponentFamily::kCovariance,
                          {df + 1, get_psi(j, j), get_psi(i, j), get_psi(i, i)}, 1);
        return;
      }
      offset -= outcome_count_ - j;
    }
    out.add_component(ComponentFamily::kGamma, {df / 2, get_psi(0, 0) / 2}, 1);
  }

  // B = M + L^-T Z R', where Lambda = L L', Sigma = R R' and Z is standard normal.
  void draw_parameters(const double* model, Random& random, double* parameters) override {
    const Index coefficient_count = regressor_count_ * outcome_count_;
    double* sigma = parameters + coefficient_count;
    double* sigma_cholesky = sigma + outcome_count_ * outcome_count_;
    InverseWishart sigma_posterior(model[kDfOffset], model + get_scale_offset(), outcome_count_);
    sigma_posterior.draw(random, sigma, sigma_cholesky);
    const double* precision_cholesky = model + get_cholesky_offset();
    double* normals = scratch_.data();
    for (Index j = regressor_count_ - 1; j >= 0; --j) {
      for (Index d = 0; d < outcome_count_; ++d) {
        normals[d] = random.normal();
        double* coefficients = parameters + d * regressor_count_;
        double sum = dot(sigma_cholesky + d * outcome_count_, normals, d + 1);
        for (Index i = j + 1; i < regressor_count_; ++i) {
          sum -= precision_cholesky[get_packed_index(i, j)] * coefficients[i];
        }
        coefficients[j] = sum / precision_cholesky[get_packed_index(j, j)];
      }
    }
    for (Index i = 0; i < coefficient_count; ++i) parameters[i] += model[kMeanOffset + i];
  }

  void draw_response(const double* parameters, const double* x, Index /*class_index*/,
                     Random& random, double* y, double* mean) override {
    const double* sigma_cholesky =
        parameters + (regressor_count_ + outcome_count_) * outcome_count_;
    double* normals = scratch_.data();
    for (Index d = 0; d < outcome_count_; ++d) {
      normals[d] = random.normal();
      mean[d] = dot(x, parameters + d * regressor_count_, regressor_count_);
      y[d] = mean[d] + dot(sigma_cholesky + d * outcome_count_, normals, d + 1);
    }
  }

  void add_sampling_distribution(const double* parameters, const double* x, Mixture& out) override {
    const double mean = dot(x, parameters, regressor_count_);
    const double variance = parameters[regressor_count_];
    out.add_component(ComponentFamily::kStudent, {kNormalDf, mean, variance}, 1);
  }

  // The Savage-Dickey density ratio: the prior over the posterior density of the coefficients at
  // zero.
  Doubles compute_slope_log_bayes_factors(const double* model) override {
    if (prior_log_densities_at_zero_.empty()) {
      prior_log_densities_at_zero_ = compute_log_densities_at_zero(compute_prior_model().data());
    }
    const Doubles posterior_log_densities = compute_log_densities_at_zero(model);
    Doubles log_bayes_factors(regressor_count_);
    for (Index j = 0; j < regressor_count_; ++j) {
      log_bayes_factors[j] = prior_log_densities_at_zero_[j] - posterior_log_densities[j];
    }
    return log_bayes_factors;
  }

 private:
  // The layout of a model.
  static constexpr Index kDfOffset = 0;
  static constexpr Index kMeanOffset = 1;
  Index get_scale_offset() const { return kMeanOffset + regressor_count_ * outcome_count_; }
  Index get_cholesky_offset() const { return get_scale_offset() + outcome_count_ * outcome_count_; }

  double get_student_df(const double* model) const {
    return model[kDfOffset] - static_cast<double>(outcome_count_ - 1);
  }

  double predict_outcome(const double* model, const double* x, Index outcome) const {
    return dot(x, model + kMeanOffset + outcome * regressor_count_, regressor_count_);
  }

  Doubles compute_prior_model() {
    const Doubles empty_statistics(get_statistics_size());
    return ConjugateFamily::compute_hyperparameters(empty_statistics.data());
  }

  Doubles compute_scale_cholesky(const double* model) const {
    Doubles factor(model + get_scale_offset(), model + get_cholesky_offset());
    factorise_cholesky(factor.data(), outcome_count_);
    return factor;
  }

  // Returns x' Lambda^-1 x by forward substitution, and leaves z = L^-1 x in scratch_.
  double compute_leverage(const double* model, const double* x) {
    const double* row0 = model + get_cholesky_offset();
    double* z = scratch_.data();
    Index i = 0;
    // Unrolled over four rows, whose sums are independent and so can be pipelined.
    for (; i + 4 <= regressor_count_; i += 4) {
      const double* row1 = row0 + i + 1;
      const double* row2 = row1 + i + 2;
      const double* row3 = row2 + i + 3;
      double z0 = x[i];
      double z1 = x[i + 1];
      double z2 = x[i + 2];
      double z3 = x[i + 3];
      for (Index j = 0; j < i; ++j) {
        z0 -= row0[j] * z[j];
        z1 -= row1[j] * z[j];
        z2 -= row2[j] * z[j];
        z3 -= row3[j] * z[j];
      }
      z0 *= 1 / row0[i];
      z1 = (z1 - row1[i] * z0) * (1 / row1[i + 1]);
      z2 = (z2 - row2[i] * z0 - row2[i + 1] * z1) * (1 / row2[i + 2]);
      z3 = (z3 - row3[i] * z0 - row3[i + 1] * z1 - row3[i + 2] * z2) * (1 / row3[i + 3]);
      z[i] = z0;
      z[i + 1] = z1;
      z[i + 2] = z2;
      z[i + 3] = z3;
      row0 = row3 + i + 4;
    }
    for (; i < regressor_count_; ++i) {
      z[i] = (x[i] - dot(row0, z, i)) * (1 / row0[i]);
      row0 += i + 1;
    }
    return dot(z, z, regressor_count_);
  }

  // Returns entry (j, j) of Lambda^-1.
  double compute_inverse_precision_diagonal(const double* model, Index j) {
    Doubles unit_vector(regressor_count_);
    unit_vector[j] = 1;
    return compute_leverage(model, unit_vector.data());
  }

  // For each regressor, the log marginal density of its D coefficients at zero.
  Doubles compute_log_densities_at_zero(const double* model) {
    const Doubles scale_cholesky = compute_scale_cholesky(model);
    const double df = get_student_df(model);
    Doubles coefficients(outcome_count_);
    Doubles log_densities(regressor_count_);
    for (Index j = 0; j < regressor_count_; ++j) {
      const double scale_factor = compute_inverse_precision_diagonal(model, j) / df;
      for (Index d = 0; d < outcome_count_; ++d) {
        coefficients[d] = model[kMeanOffset + d * regressor_count_ + j];
        log_densities[j] -=
            std::log(scale_cholesky[d * outcome_count_ + d] * std::sqrt(scale_factor));
      }
      solve_lower(scale_cholesky.data(), outcome_count_, coefficients.data());
      const double squared_distance =
          dot(coefficients.data(), coefficients.data(), outcome_count_) / scale_factor;
      log_densities[j] += log_student_density(squared_distance, df, outcome_count_);
    }
    return log_densities;
  }

  Index regressor_count_;
  Index outcome_count_;
  GaussianUpdate update_;
  Doubles prior_precision_;
  Doubles prior_log_densities_at_zero_;  // Empty until first needed.
  Doubles scratch_;
  Doubles kernel_;
  Doubles min_pivots_;  // All 1, the lower bound on the pivots of I + X X'.
};

}  // namespace

std::unique_ptr<ConjugateFamily> make_gaussian_family(const Doubles& mean, const Doubles& precision,
                                                      double df, const Doubles& scale) {
  return std::make_unique<GaussianFamily>(mean, precision, df, scale);
}

}  // namespace metatrees
