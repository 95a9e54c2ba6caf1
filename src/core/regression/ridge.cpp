#include "regression/ridge.h"

#include "common/dense.h"

namespace metatrees {
namespace {

// All chosen empirically.
struct RidgeHyperparameters {
  // The penalties are updated on the quadratic approximation of the loss, several times in each of
  // the first Newton iterations.
  int tuning_iteration_count = 3;
  int updates_per_iteration = 3;
  // After those, iterations end when the objective is this close to its minimum, in log
  // probability.
  double tolerance = 0.01;
  int max_iteration_count = 12;
  // The line search divides the step by `step_divisor`, and tries this many steps.
  int max_step_count = 9;
  double step_divisor = 3;
  // The hyperprior's variance of a coefficient of each kind.
  std::array<double, RidgeDesign::kKindCount> initial_variances = {0.1, 0.005, 0.01};
  double max_variance = 100;
  double intercept_precision = 0.02;
};
constexpr RidgeHyperparameters kRidge;

class RidgeSolver {
 public:
  RidgeSolver(const RidgeDesign& design, Span<const int> rows, const RegressionLoss& loss)
      : design_(design), rows_(rows), loss_(loss), parameters_(design.column_count) {
    for (const double intercept : loss.compute_initial_intercepts())
      parameters_.push_back(intercept);
    prior_means_ = parameters_;
    for (const RidgeDesign::Kind kind : design.group_kinds)
      group_variances_.push_back(kRidge.initial_variances[kind]);
  }

  Doubles solve(const Runtime& runtime) {
    for (int iteration = 0; iteration < kRidge.max_iteration_count; ++iteration) {
      runtime.check_cancelled();
      const double loss = update_derivatives();
      const bool is_tuning = iteration < kRidge.tuning_iteration_count;
      for (int update = 0; is_tuning && update < kRidge.updates_per_iteration; ++update) {
        solve_newton_system();
        update_variances();
      }
      const double expected_decrease = solve_newton_system();
      take_newton_step(loss + compute_penalty(parameters_) + kRidge.tolerance);
      if (!is_tuning && expected_decrease < kRidge.tolerance) break;
    }
    return parameters_;
  }

 private:
  double get_precision(Index j) const {
    if (j >= design_.column_count) return kRidge.intercept_precision;
    const int group = design_.column_groups[j];
    return group == RidgeDesign::kPaddingGroup ? 1 : 1 / group_variances_[group];
  }

  double compute_penalty(const Doubles& parameters) const {
    double penalty = 0;
    for (Index j = 0; j < length(parameters); ++j)
      penalty += get_precision(j) * square(parameters[j] - prior_means_[j]) / 2;
    return penalty;
  }

  RowDerivatives differentiate_row(Index i, const Doubles& parameters) const {
    const Index main_count = design_.main_column_count;
    const Index column_count = design_.column_count;
    const double* x = design_.values.data() + i * column_count;
    LinearPredictors predictors;
    predictors.main = dot(x, parameters.data(), main_count);
    predictors.time_slope =
        dot(x + main_count, parameters.data() + main_count, column_count - main_count);
    return loss_.differentiate(rows_[i], predictors, parameters.data() + column_count);
  }

  // The chain rule: adds the derivatives in the coefficients to `out`, given the design row `x` and
  // the derivatives in the two linear predictors.
  void add_coefficient_derivatives(const double* x, double main, double time_slope,
                                   double* out) const {
    const Index main_count = design_.main_column_count;
    add_scaled(out, x, main, main_count);
    if (design_.column_count == main_count) return;
    add_scaled(out + main_count, x + main_count, time_slope, design_.column_count - main_count);
  }

  // Appends rows to `roots_` whose outer products add up to a row's Hessian in the coefficients.
  // They follow from the Cholesky factor of its Hessian in the two linear predictors.
  void append_hessian_roots(const double* x, const RowDerivatives& row) {
    const auto append_root = [&](double main, double time_slope) {
      roots_.resize(roots_.size() + design_.column_count);
      add_coefficient_derivatives(x, main, time_slope, &*(roots_.end() - design_.column_count));
    };
    const auto& time_row = row.hessian[RowDerivatives::kTimeSlope];
    const double main =
        std::sqrt(std::max(row.hessian[RowDerivatives::kMain][RowDerivatives::kMain], 0.0));
    const double cross = main > 0 ? time_row[RowDerivatives::kMain] / main : 0;
    append_root(main, cross);
    const double remainder = time_row[RowDerivatives::kTimeSlope] - square(cross);
    if (remainder > 0) append_root(0, std::sqrt(remainder));
  }

  // Sets the gradient and the lower Hessian of the unpenalised loss, and returns that loss.
  double update_derivatives() {
    constexpr int kOffset = RowDerivatives::kFirstIntercept;
    constexpr Index kBlockRowCount = 64;  // Keeps `roots_` in the first-level cache.
    const Index column_count = design_.column_count;
    const Index size = length(parameters_);
    gradient_.assign(size, 0);
    hessian_.assign(size * size, 0);
    Doubles gram(get_packed_gram_size(column_count));
    std::vector<int> root_indices = make_index_sequence(2 * kBlockRowCount);
    double total_loss = 0;
    for (Index i = 0; i < rows_.size; ++i) {
      const RowDerivatives row = differentiate_row(i, parameters_);
      const double* x = design_.values.data() + i * column_count;
      total_loss += row.loss;
      add_coefficient_derivatives(x, row.gradient[0], row.gradient[1], gradient_.data());
      const Index first = column_count + row.first_intercept;
      for (int k = 0; k < row.intercept_count; ++k) {
        const auto& derivatives = row.hessian[kOffset + k];
        double* hessian_row = &hessian_[(first + k) * size];
        gradient_[first + k] += row.gradient[kOffset + k];
        add_coefficient_derivatives(x, derivatives[0], derivatives[1], hessian_row);
        for (int l = 0; l <= k; ++l) hessian_row[first + l] += derivatives[kOffset + l];
      }
      if (column_count == 0) continue;
      append_hessian_roots(x, row);
      if ((i + 1) % kBlockRowCount != 0 && i + 1 < rows_.size) continue;
      add_to_gram(roots_.data(), RowIndices(root_indices).head(length(roots_) / column_count),
                  column_count, 1, gram.data());
      roots_.clear();
    }
    for (Index j = 0; j < column_count; ++j)
      std::copy_n(&gram[get_packed_gram_row(j)], j + 1, &hessian_[j * size]);
    return total_loss;
  }

  // Sets `covariance_` and `step_` under the current penalties. Returns the decrease of the
  // objective that the quadratic approximation expects.
  double solve_newton_system() {
    const Index size = length(parameters_);
    Doubles gradient = gradient_;
    covariance_ = hessian_;
    for (Index j = 0; j < size; ++j) {
      gradient[j] += get_precision(j) * (parameters_[j] - prior_means_[j]);
      covariance_[j * size + j] += get_precision(j);
    }
    invert_symmetric(covariance_, size);
    step_.resize(size);
    for (Index j = 0; j < size; ++j) step_[j] = -dot(&covariance_[j * size], gradient.data(), size);
    return -dot(step_, gradient) / 2;
  }

  // Takes the longest step that leaves at most `max_objective`, if there is one.
  void take_newton_step(double max_objective) {
    const Index size = length(parameters_);
    Doubles trial(size);
    for (int attempt = 0; attempt < kRidge.max_step_count; ++attempt) {
      const double step_size = std::pow(kRidge.step_divisor, -attempt);
      for (Index j = 0; j < size; ++j) trial[j] = parameters_[j] + step_size * step_[j];
      double trial_objective = compute_penalty(trial);
      for (Index i = 0; i < rows_.size; ++i) trial_objective += differentiate_row(i, trial).loss;
      if (trial_objective <= max_objective) {
        parameters_ = trial;
        return;
      }
    }
  }

  // MacKay's update: a variance is the coefficients' sum of squares over their effective degrees of
  // freedom. The variance of a kind counts as one more coefficient in each of its groups.
  void update_variances() {
    const Index group_count = length(group_variances_);
    Doubles group_squares(group_count);
    Doubles group_df(group_count);
    std::array<double, RidgeDesign::kKindCount> kind_squares = kRidge.initial_variances;
    std::array<double, RidgeDesign::kKindCount> kind_df = {1, 1, 1};
    for (Index j = 0; j < design_.column_count; ++j) {
      const int group = design_.column_groups[j];
      if (group == RidgeDesign::kPaddingGroup) continue;
      const double posterior_variance = covariance_[j * (length(parameters_) + 1)];
      const double df = std::max(1 - posterior_variance / group_variances_[group], 0.0);
      group_squares[group] += square(parameters_[j] + step_[j]);
      group_df[group] += df;
      kind_squares[design_.group_kinds[group]] += square(parameters_[j] + step_[j]);
      kind_df[design_.group_kinds[group]] += df;
    }
    for (Index group = 0; group < group_count; ++group) {
      const RidgeDesign::Kind kind = design_.group_kinds[group];
      const double kind_variance = kind_squares[kind] / kind_df[kind];
      group_variances_[group] = std::min(
          (group_squares[group] + kind_variance) / (group_df[group] + 1), kRidge.max_variance);
    }
  }

  const RidgeDesign& design_;
  Span<const int> rows_;
  const RegressionLoss& loss_;
  Doubles parameters_;  // The coefficients and then the intercepts.
  Doubles prior_means_;
  Doubles group_variances_;
  Doubles gradient_;
  Doubles hessian_;
  Doubles roots_;
  Doubles covariance_;
  Doubles step_;
};

}  // namespace

// With A = L L', entry (i, j) of the inverse is the dot product of columns i and j of L^-1.
void invert_symmetric(Doubles& matrix, Index dimension) {
  factorise_cholesky(matrix.data(), dimension);
  Doubles lower_inverse(dimension * dimension);
  invert_lower(matrix.data(), dimension, lower_inverse.data());
  Doubles columns(dimension * dimension);
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j <= i; ++j) columns[j * dimension + i] = lower_inverse[i * dimension + j];
  }
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double entry =
          dot(&columns[i * dimension + i], &columns[j * dimension + i], dimension - i);
      matrix[i * dimension + j] = entry;
      matrix[j * dimension + i] = entry;
    }
  }
}

Doubles fit_ridge(const RidgeDesign& design, Span<const int> rows, const RegressionLoss& loss,
                  const Runtime& runtime) {
  return RidgeSolver(design, rows, loss).solve(runtime);
}

}  // namespace metatrees
