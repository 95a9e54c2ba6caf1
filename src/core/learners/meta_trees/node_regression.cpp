#include "learners/meta_trees/node_regression.h"

#include "common/dense.h"
#include "learners/meta_trees/split_evidence.h"

namespace metatrees {

// The sum of squares that each column explains on its own, in residual variances, summed over the
// outcomes.
void NodeRegression::compute_column_gains(const Subsample& sample, const NodeRows& node,
                                          const RegressionPrior& prior) {
  const Index stride = node.row_stride;
  infinite_thresholds_.resize(stride, std::numeric_limits<float>::infinity());
  sums_.resize(kLineSumCount * stride);
  column_gains_.assign(stride, 0);
  for (Index d = 0; d < outcome_count_; ++d) {
    const double inverse_scale = 1 / std::sqrt(prior.scale[d * (outcome_count_ + 1)]);
    for (const int row : node.rows)
      search_residuals[row] =
          static_cast<float>(residuals[row * outcome_count_ + d] * inverse_scale);
    accumulate_line_sums(node, sample.weights.data(), search_residuals.data(),
                         infinite_thresholds_.data(), 1, sums_.data());
    add_slope_gains(sums_.data(), stride, allows_slope.data(), static_cast<float>(prior.df),
                    static_cast<float>(prior.slope_precision), column_gains_.data());
  }
}

// A column qualifies if it explains more than one residual variance for each outcome.
void NodeRegression::select_columns(const Subsample& sample, const NodeRows& node,
                                    const RegressionPrior& prior) {
  constexpr float kTieRatio = 1.001F;  // Closer gains keep their order, whatever their rounding.
  columns_.clear();
  const Index max_count =
      std::min(kMaxRegressorCount, node.rows.size / hyperparameters_.min_rows_per_slope);
  if (max_count == 0) return;
  compute_column_gains(sample, node.head(hyperparameters_.max_search_row_count), prior);
  columns_.resize(sample.features.size());
  Index count = 0;
  for (int j = 0; j < length(sample.features); ++j) {
    columns_[count] = j;
    count += static_cast<Index>(column_gains_[j] > static_cast<float>(outcome_count_));
  }
  // An insertion sort.
  for (Index k = 1; k < count; ++k) {
    for (Index i = k;
         i > 0 && column_gains_[columns_[i]] > kTieRatio * column_gains_[columns_[i - 1]]; --i)
      std::swap(columns_[i], columns_[i - 1]);
  }
  columns_.resize(std::min(count, max_count));
}

// Writes each regressor's range to `slopes`.
void NodeRegression::write_ranges(const NodeRows& node, float* slopes) {
  if (columns_.empty()) return;
  ranges_.resize(2 * node.row_stride);
  compute_column_ranges(node, ranges_.data());
  const Index slope_count = length(columns_);
  for (Index j = 0; j < slope_count; ++j) {
    slopes[RegressionLayout::kLower * slope_count + j] = ranges_[columns_[j]];
    slopes[RegressionLayout::kUpper * slope_count + j] = ranges_[node.row_stride + columns_[j]];
  }
}

// The regressors are taken relative to the first row, so that centring their cross-products
// afterwards loses no precision that matters.
void NodeRegression::accumulate_statistics(const Subsample& sample, const NodeRows& node) {
  constexpr Index kBlockRowCount = 128;
  const Index slope_count = length(columns_);
  const Index width = update_.get_row_width();
  origin_.assign(width, 0);
  for (Index j = 0; j < slope_count; ++j) origin_[1 + j] = node[0][columns_[j]];
  if (block_rows_.empty()) block_rows_ = make_index_sequence(kBlockRowCount);
  block_.resize(std::max(length(block_), kBlockRowCount * width));
  gram_.assign(get_packed_gram_size(width), 0);
  for (Index begin = 0; begin < node.rows.size; begin += kBlockRowCount) {
    const Index count = std::min(kBlockRowCount, node.rows.size - begin);
    for (Index i = 0; i < count; ++i) {
      const Index row = node.rows[begin + i];
      const float* values = node[begin + i];
      const double root = sample.weights[row] == 1 ? 1 : std::sqrt(double{sample.weights[row]});
      double* terms = &block_[i * width];
      terms[0] = root;
      for (Index j = 0; j < slope_count; ++j)
        terms[1 + j] = root * (values[columns_[j]] - origin_[1 + j]);
      for (Index d = 0; d < outcome_count_; ++d)
        terms[1 + slope_count + d] = root * residuals[row * outcome_count_ + d];
    }
    add_to_gram(block_.data(), RowIndices(block_rows_).head(count), width, 1, gram_.data());
  }

  statistics_.assign(update_.get_statistics_size(), 0);
  statistics_[0] = gram_[0];
  double* means = &statistics_[1];
  double* scatter = means + width;
  const double inverse_weight = 1 / gram_[0];
  const Index term_count = 1 + slope_count + outcome_count_;
  means[0] = 1;
  for (Index a = 1; a < term_count; ++a) {
    const double* products = &gram_[get_packed_gram_row(a)];
    means[a] = products[0] * inverse_weight;
    for (Index b = 1; b <= a; ++b) scatter[a * width + b] = products[b] - products[0] * means[b];
  }
  for (Index j = 1; j <= slope_count; ++j) means[j] += origin_[j];
}

void NodeRegression::compute_posterior(const RegressionPrior& prior) {
  const Index slope_count = length(columns_);
  const Index width = update_.get_row_width();
  // The statistics are the weight, the means and the scatter matrix. Zeroing the regressors' means
  // centres them in the node.
  row_weight_ = statistics_[0];
  double* means = &statistics_[1];
  const double* scatter = means + width;
  column_means_.resize(kMaxRegressorCount);
  update_.prior_precision_at(0, 0) = prior.intercept_precision;
  for (Index j = 1; j <= slope_count; ++j) {
    column_means_[j - 1] = means[j];
    means[j] = 0;
    update_.prior_precision_at(j, j) = prior.slope_precision * scatter[j * width + j] / row_weight_;
  }
  for (Index d = 0; d < outcome_count_; ++d) {
    for (Index e = 0; e < outcome_count_; ++e)
      update_.prior_scale_at(d, e) = prior.scale[d * outcome_count_ + e];
  }
  update_.finalise_prior();
  update_.factorise_posterior(statistics_.data());
  coefficients_.resize((1 + slope_count) * outcome_count_);
  covariance_.resize(outcome_count_ * outcome_count_);
  update_.solve_posterior(coefficients_.data(), covariance_.data());
  const double df = update_.get_posterior_df() - static_cast<double>(outcome_count_ - 1);
  for (double& entry : covariance_) entry /= df;
}

// Also moves the intercepts of `coefficients_` from the regressors' means to 0.
void NodeRegression::write_parameters(const RegressionPrior& prior, float* parameters) {
  const RegressionLayout layout{outcome_count_};
  const Index slope_count = length(columns_);
  parameters[RegressionLayout::kRowWeight] = static_cast<float>(row_weight_);
  // The mean leverage of the node's rows approximates that of a new row.
  const double leverage =
      static_cast<double>(1 + slope_count) / (row_weight_ + prior.intercept_precision);
  for (Index i = 0; i < length(covariance_); ++i)
    parameters[layout.get_scale_offset() + i] = static_cast<float>(covariance_[i] * (1 + leverage));

  explained_ratios_.assign(slope_count, 0);
  for (Index d = 0; d < outcome_count_; ++d) {
    double* coefficients = &coefficients_[d * (1 + slope_count)];
    const double variance = covariance_[d * (outcome_count_ + 1)];
    double value_at_lower = coefficients[0];
    for (Index j = 0; j < slope_count; ++j) {
      const double coefficient = coefficients[1 + j];
      float* slope = parameters + layout.get_slopes_offset() + j;
      slope[(RegressionLayout::kCoefficients + d) * slope_count] = static_cast<float>(coefficient);
      value_at_lower +=
          coefficient * (slope[RegressionLayout::kLower * slope_count] - column_means_[j]);
      coefficients[0] -= coefficient * column_means_[j];
      explained_ratios_[j] += square(coefficient) * update_.prior_precision_at(1 + j, 1 + j) /
                              (prior.slope_precision * variance);
    }
    parameters[RegressionLayout::kIntercepts + d] = static_cast<float>(value_at_lower);
  }
}

double NodeRegression::fit(const Subsample& sample, const NodeRows& node,
                           const RegressionPrior& prior, LeafModelBuffers& models) {
  select_columns(sample, node, prior);
  const RegressionLayout layout{outcome_count_};
  const Index slope_count = length(columns_);
  const Index offset = length(models.parameters);
  models.parameters.resize(offset + layout.get_slopes_offset() +
                           slope_count * layout.get_slope_size());
  for (const int column : columns_) models.slope_features.push_back(sample.features[column]);
  models.regression_headers.push_back({static_cast<int>(models.slope_features.size()), 0});
  ++models.model_count;

  float* parameters = &models.parameters[offset];
  update_.reset(1 + slope_count, outcome_count_, prior.df);
  write_ranges(node, parameters + layout.get_slopes_offset());
  accumulate_statistics(sample, node);
  compute_posterior(prior);
  write_parameters(prior, parameters);
  return update_.compute_log_evidence();
}

void NodeRegression::subtract_fit(const NodeRows& node) {
  const Index slope_count = length(columns_);
  for (Index d = 0; d < outcome_count_; ++d) {
    const double* coefficients = &coefficients_[d * (1 + slope_count)];
    for (Index i = 0; i < node.rows.size; ++i) {
      const float* values = node[i];
      double fitted = coefficients[0];
      for (Index j = 0; j < slope_count; ++j) fitted += coefficients[1 + j] * values[columns_[j]];
      residuals[node.rows[i] * outcome_count_ + d] -= fitted;
    }
  }
}

}  // namespace metatrees
