#include "conjugate/gaussian_update.h"

#include "common/dense.h"
#include "common/special.h"

namespace metatrees {
namespace {

// After a subtraction, a count below this fraction of its previous value is rounding error.
constexpr double kMinRemainingFraction = 1e-12;
// Rows are centred in blocks that stay in the cache. Chosen empirically.
constexpr Index kScatterBlockRowCount = 128;
// Integer counts below this have their log-gamma terms cached.
constexpr Index kLogGammaCacheSize = 2048;

}  // namespace

void GaussianUpdate::reset(Index regressor_count, Index outcome_count, double df) {
  if (df != prior_df_ || outcome_count != outcome_count_) log_gamma_cache_.clear();
  regressor_count_ = regressor_count;
  outcome_count_ = outcome_count;
  prior_df_ = df;
  row_width_ = round_up(get_column_count(), kDoublePadding);
  const Index matrix_size = (get_column_count() + 1) * row_width_ + 1;
  if (length(prior_matrix_) < matrix_size) {
    prior_matrix_.resize(matrix_size);
    factor_.resize(matrix_size);
    prior_pivots_.resize(row_width_);
    scratch_.resize(2 * row_width_ + kDoublePadding);
  }
  std::fill_n(prior_matrix_.begin(), matrix_size, 0.0);
  prior_mean_.clear();
}

void GaussianUpdate::set_prior_mean(const Doubles& mean) {
  const auto is_nonzero = [](double value) { return value != 0; };
  if (std::any_of(mean.begin(), mean.end(), is_nonzero)) prior_mean_ = mean;
}

void GaussianUpdate::finalise_prior() {
  const Index column_count = get_column_count();
  std::copy_n(prior_matrix_.begin(), column_count * row_width_, factor_.begin());
  for (Index j = 0; j < column_count; ++j) prior_pivots_[j] = factor_at(j, j) * kEpsilon;
  factorise_ldl(factor_.data(), column_count, column_count, row_width_, prior_pivots_.data(),
                scratch_.data());
  LogProduct scale_determinant;
  for (Index j = 0; j < column_count; ++j) {
    prior_pivots_[j] = factor_at(j, j);
    if (j >= regressor_count_) scale_determinant.multiply_by(prior_pivots_[j]);
  }
  log_prior_scale_determinant_ = scale_determinant.compute_log();
}

// Merges in a sample's `count` and `mean`; the caller adds its scatter. Merging samples a and b
// adds (n_a n_b / n) (mean_b - mean_a) (mean_b - mean_a)' to the sum of their scatter matrices.
void GaussianUpdate::merge_sample_mean(double* statistics, double count, const double* mean) {
  const double previous_count = statistics[0];
  const double total_count = previous_count + count;
  if (!(total_count > kMinRemainingFraction * previous_count)) {
    std::fill_n(statistics, get_statistics_size(), 0.0);
    return;
  }
  statistics[0] = total_count;
  merge_means(statistics + 1, mean, count / total_count, previous_count * count / total_count,
              get_column_count(), row_width_, scratch_.data());
}

void GaussianUpdate::add_rows(const double* values, const double* weights, RowIndices rows,
                              double* statistics) {
  if (rows.size == 1) {
    merge_sample_mean(statistics, weights[rows[0]], values + rows[0] * row_width_);
    return;
  }
  const Index scratch_size = 2 * kScatterBlockRowCount * row_width_;
  if (length(block_scratch_) < scratch_size) block_scratch_.resize(scratch_size);
  double* block_mean = scratch_.data() + row_width_;
  double* scatter = statistics + 1 + row_width_;
  for (Index begin = 0; begin < rows.size; begin += kScatterBlockRowCount) {
    const RowIndices block =
        rows.subspan(begin).head(std::min(kScatterBlockRowCount, rows.size - begin));
    const double count = accumulate_scatter(values, weights, block, get_column_count(), row_width_,
                                            block_mean, scatter, block_scratch_.data());
    if (count > 0) merge_sample_mean(statistics, count, block_mean);
  }
}

void GaussianUpdate::merge_statistics(double* statistics, const double* other, double sign) {
  if (other[0] == 0) return;
  const Index scatter_offset = 1 + row_width_;
  add_scaled(statistics + scatter_offset, other + scatter_offset, sign,
             get_column_count() * row_width_);
  merge_sample_mean(statistics, sign * other[0], other + 1);
}

// Transforms the scatter matrix and the mean in factor_ from (x, y) to (x, y - M'x).
void GaussianUpdate::subtract_prior_mean() {
  const Index column_count = get_column_count();
  const auto symmetric_at = [this](Index i, Index j) -> double& {
    return factor_at(std::max(i, j), std::min(i, j));
  };
  double* border = get_border_row();
  for (Index d = 0; d < outcome_count_; ++d) {
    const Index outcome = regressor_count_ + d;
    for (Index i = 0; i < regressor_count_; ++i) {
      const double coefficient = prior_mean_[d * regressor_count_ + i];
      if (coefficient == 0) continue;
      border[outcome] -= coefficient * border[i];
      factor_at(outcome, outcome) -=
          coefficient * (2 * factor_at(outcome, i) - coefficient * factor_at(i, i));
      for (Index j = 0; j < column_count; ++j) {
        if (j != outcome) symmetric_at(outcome, j) -= coefficient * symmetric_at(i, j);
      }
    }
  }
}

void GaussianUpdate::factorise_posterior(const double* statistics) {
  const Index column_count = get_column_count();
  double* border = get_border_row();
  count_ = statistics[0];
  std::copy_n(statistics + 1 + row_width_, column_count * row_width_, factor_.begin());
  std::copy_n(statistics + 1, column_count, border);
  if (!prior_mean_.empty()) subtract_prior_mean();
  add_scaled(factor_.data(), prior_matrix_.data(), 1, column_count * row_width_);
  border[column_count] = 0;
  factorise_ldl(factor_.data(), column_count + 1, column_count, row_width_, prior_pivots_.data(),
                scratch_.data());

  // The matrix determinant lemma, |A + n u u'| = |A| (1 + n u' A^-1 u), is applied to the
  // regressors' block and to the whole matrix.
  LogProduct precision_ratio;
  LogProduct scale_ratio;
  double leverage_factor = 1;
  for (Index j = 0; j < column_count; ++j) {
    if (j == regressor_count_) mean_leverage_factor_ = leverage_factor;
    const double pivot = factor_at(j, j);
    LogProduct& ratio = j < regressor_count_ ? precision_ratio : scale_ratio;
    ratio.multiply_by(pivot / prior_pivots_[j]);
    leverage_factor += count_ * square(border[j]) / pivot;
  }
  precision_ratio.multiply_by(mean_leverage_factor_);
  scale_ratio.multiply_by(leverage_factor / mean_leverage_factor_);
  log_precision_ratio_ = precision_ratio.compute_log();
  log_scale_ratio_ = scale_ratio.compute_log();
}

// log Gamma_D((df + n) / 2) - log Gamma_D(df / 2) - (n D / 2) log(pi)
double GaussianUpdate::compute_log_gamma_terms(double count) const {
  double sum = 0;
  for (int d = 0; d < outcome_count_; ++d) {
    sum += log_rising_factorial((prior_df_ - d) / 2, count / 2) - count / 2 * kLogPi;
  }
  return sum;
}

double GaussianUpdate::compute_log_evidence(double count, double log_precision_ratio,
                                            double log_scale_ratio) {
  const bool is_cacheable =
      count < kLogGammaCacheSize && count == static_cast<double>(static_cast<Index>(count));
  double log_gamma_terms = 0;
  if (is_cacheable) {
    if (log_gamma_cache_.empty()) log_gamma_cache_.assign(kLogGammaCacheSize, kNaN);
    double& cached = log_gamma_cache_[static_cast<Index>(count)];
    if (std::isnan(cached)) cached = compute_log_gamma_terms(count);
    log_gamma_terms = cached;
  } else {
    log_gamma_terms = compute_log_gamma_terms(count);
  }
  const double log_determinant_terms = count * log_prior_scale_determinant_ +
                                       static_cast<double>(outcome_count_) * log_precision_ratio +
                                       (prior_df_ + count) * log_scale_ratio;
  return log_gamma_terms - log_determinant_terms / 2;
}

void GaussianUpdate::solve_posterior(double* mean, double* scale) {
  const double* border = get_border_row();
  // Each outcome's mean minus its prediction from the regression on the centred data.
  double* mean_residuals = scratch_.data();
  for (Index d = 0; d < outcome_count_; ++d) {
    const Index outcome = regressor_count_ + d;
    mean_residuals[d] = 0;
    for (Index j = regressor_count_; j <= outcome; ++j) {
      mean_residuals[d] += factor_at(outcome, j) / factor_at(j, j) * border[j];
    }
    for (Index e = 0; e <= d; ++e) {
      const Index other_outcome = regressor_count_ + e;
      double sum = count_ * mean_residuals[d] * mean_residuals[e] / mean_leverage_factor_;
      for (Index j = regressor_count_; j <= other_outcome; ++j) {
        sum += factor_at(outcome, j) * (factor_at(other_outcome, j) / factor_at(j, j));
      }
      scale[d * outcome_count_ + e] = sum;
      scale[e * outcome_count_ + d] = sum;
    }
    // Back substitution.
    double* coefficients = mean + d * regressor_count_;
    for (Index j = regressor_count_ - 1; j >= 0; --j) {
      double sum =
          factor_at(outcome, j) + count_ * border[j] * mean_residuals[d] / mean_leverage_factor_;
      for (Index i = j + 1; i < regressor_count_; ++i) sum -= factor_at(i, j) * coefficients[i];
      coefficients[j] = sum / factor_at(j, j);
    }
  }
  for (Index j = 0; j < length(prior_mean_); ++j) mean[j] += prior_mean_[j];
}

// The rank-one update of L D L' by n u u' (Gill, Golub, Murray and Saunders, 1974).
void GaussianUpdate::compute_precision_cholesky(double* packed) {
  const double* border = get_border_row();
  double* partial_sums = scratch_.data();
  double* leverage_factors = partial_sums + row_width_;
  double leverage_factor = 1;
  for (Index j = 0; j < regressor_count_; ++j) {
    partial_sums[j] = 0;
    leverage_factors[j] = leverage_factor;
    leverage_factor += count_ * square(border[j]) / factor_at(j, j);
  }
  for (Index j = regressor_count_ - 1; j >= 0; --j) {
    const double pivot = factor_at(j, j);
    const double inverse_pivot = 1 / pivot;
    const double update_weight = count_ / leverage_factors[j];
    const double diagonal = std::sqrt(pivot + update_weight * square(border[j]));
    const double multiplier = update_weight * border[j] / diagonal;
    for (Index i = j; i < regressor_count_; ++i) {
      const double lower_entry = factor_at(i, j) * inverse_pivot;
      packed[i * (i + 1) / 2 + j] = lower_entry * diagonal + multiplier * partial_sums[i];
      partial_sums[i] += lower_entry * border[j];
    }
  }
}

}  // namespace metatrees
