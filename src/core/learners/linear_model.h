// The coefficients of a linear model on the scaled features, with one-hot categorical features.
#ifndef METATREES_LEARNERS_LINEAR_MODEL_H
#define METATREES_LEARNERS_LINEAR_MODEL_H
#include "data/dataset.h"
#include "learners/predictions.h"
#include "learners/split_search.h"

namespace metatrees {

// Each output has a coefficient for each feature, padded as a scaled row is; then one for each
// level of each categorical feature; then an intercept. A categorical feature's own is zero.
class LinearModelLayout {
 public:
  explicit LinearModelLayout(Span<const int> level_counts)
      : row_stride_(round_up(level_counts.size, kFloatPadding)), intercept_index_(row_stride_) {
    for (Index feature = 0; feature < level_counts.size; ++feature) {
      if (level_counts[feature] <= 2) continue;
      factors_.push_back({feature, intercept_index_});
      intercept_index_ += level_counts[feature];
    }
  }

  Index get_intercept_index() const { return intercept_index_; }
  Index get_coefficient_count() const { return intercept_index_ + 1; }  // For one output.

  // Adds one row's `output_count` scores to `scores`.
  void add_scores(const float* coefficients, Index output_count, const float* scaled_row,
                  float* scores) const {
    for (Index output = 0; output < output_count; ++output) {
      const float* beta = coefficients + output * get_coefficient_count();
      scores[output] += dot(beta, scaled_row, row_stride_) + beta[intercept_index_];
      for (const Factor& factor : factors_) scores[output] += beta[factor.get_index(scaled_row)];
    }
  }
  // The same for each row of `block`. Empty `coefficients` stand for zeros.
  void add_scores(Span<const float> coefficients, const FeatureBlock& block, float* scores) const {
    const Index output_count = coefficients.size / get_coefficient_count();
    for (Index row = 0; row < block.row_count; ++row)
      add_scores(coefficients.data, output_count, block.get_scaled_row(row),
                 scores + row * output_count);
  }

  // Writes each feature's term in the score of one output, whose `coefficients` are given.
  void compute_terms(const float* coefficients, const float* scaled_row, Span<float> terms) const {
    for (Index j = 0; j < terms.size; ++j) terms[j] = coefficients[j] * scaled_row[j];
    for (const Factor& factor : factors_)
      terms[factor.feature] = coefficients[factor.get_index(scaled_row)];
  }

  // For each coefficient but the intercept: 1 if a model of `data` may fit it, and otherwise 0.
  Floats make_active_mask(const Dataset& data) const {
    Floats mask(intercept_index_);
    for (Index j = 0; j < data.feature_count; ++j)
      mask[j] = data.allows_split[j] != 0 || data.allows_slope[j] != 0 ? 1 : 0;
    for (const Factor& factor : factors_) {
      std::fill_n(&mask[factor.first_level_index], data.level_counts[factor.feature],
                  mask[factor.feature]);
      mask[factor.feature] = 0;
    }
    return mask;
  }

  // Adds `multiplier` times one row of the design matrix to `sums`.
  void add_design_row(const float* scaled_row, float multiplier, float* sums) const {
    add_scaled(sums, scaled_row, multiplier, row_stride_);
    for (const Factor& factor : factors_) sums[factor.get_index(scaled_row)] += multiplier;
    sums[intercept_index_] += multiplier;
  }

 private:
  struct Factor {
    Index feature;
    Index first_level_index;
    Index get_index(const float* scaled_row) const {
      return first_level_index + static_cast<Index>(scaled_row[feature]) - 1;
    }
  };

  Index row_stride_;
  Index intercept_index_;
  std::vector<Factor> factors_;
};

}  // namespace metatrees
#endif
