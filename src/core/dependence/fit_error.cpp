#include "dependence/fit_error.h"

#include <numeric>

#include "common/dense.h"

namespace metatrees {
namespace {

// Each value was chosen empirically, by the coverage of simulated totals.
struct FitErrorHyperparameters {
  Index tree_count = 16;
  Index max_tree_row_count = 4096;  // The trees are grown on a sample of this size.
  double min_leaf_count = 10;       // In effective observations.
  double min_leaf_fraction = 0.01;
  int max_split_attempts = 10;
  double uniform_importance = 0.1;  // The fraction of splits that ignore the importance.
  Index max_regressor_count = 32;
  double observations_per_regressor = 10;
  double ridge_penalty = 1;  // In effective observations.
  uint64_t seed = 1;
};
constexpr FitErrorHyperparameters kFitError;

// The threshold of a factor is the seed of a random subset of its levels.
bool goes_left_at(const FeatureMatrix& features, int feature, double threshold, Index row) {
  const double value = features.x(row, feature);
  if (!features.uses_level_mask(feature)) return value < threshold;
  return value >= 0 &&
         Random(static_cast<uint64_t>(threshold), static_cast<uint64_t>(value)).fair_bernoulli();
}

Doubles compute_feature_weights(const FitErrorData& data) {
  const Span<const double> importance = data.feature_importance;
  const auto feature_count = static_cast<double>(data.features.x.cols);
  const double total = std::accumulate(importance.begin(), importance.end(), 0.0);
  Doubles weights(data.features.x.cols, kFitError.uniform_importance / feature_count);
  for (Index j = 0; j < importance.size && total > 0; ++j)
    weights[j] += (1 - kFitError.uniform_importance) * importance[j] / total;
  return weights;
}

// The criterion of ExtraTreesBuilder. It picks features by importance, and reads no response.
class RandomSplitCriterion {
 public:
  RandomSplitCriterion(const FitErrorData& data, double min_leaf_size)
      : features_(data.features),
        cumulative_weights_(compute_feature_weights(data)),
        min_leaf_size_(min_leaf_size) {
    std::partial_sum(cumulative_weights_.begin(), cumulative_weights_.end(),
                     cumulative_weights_.begin());
  }

  ExtraTreeSplit<double> find_split(RowIndices rows, int /*depth*/) {
    constexpr Index kSubsetSeedCount = 1 << 30;
    if (static_cast<double>(rows.size) < 2 * min_leaf_size_ || features_.x.cols == 0) return {};
    for (int attempt = 0; attempt < kFitError.max_split_attempts; ++attempt) {
      const int feature = random_.categorical_from_cumulative(cumulative_weights_);
      const double threshold = features_.uses_level_mask(feature)
                                   ? random_.uniform_index(kSubsetSeedCount)
                                   : features_.x(rows[random_.uniform_index(rows.size)], feature);
      const ExtraTreeSplit<double> split{feature, threshold};
      const Index left_count =
          std::count_if(rows.begin(), rows.end(), [&](int row) { return goes_left(split, row); });
      const Index smaller_count = std::min(left_count, rows.size - left_count);
      if (static_cast<double>(smaller_count) >= min_leaf_size_) return split;
    }
    return {};
  }
  bool goes_left(ExtraTreeSplit<double> split, int row) const {
    return goes_left_at(features_, split.feature, split.threshold, row);
  }
  int make_leaf(RowIndices /*rows*/) { return leaf_count_++; }

 private:
  FeatureMatrix features_;
  Doubles cumulative_weights_;
  double min_leaf_size_;
  Random random_{kFitError.seed, 0};
  int leaf_count_ = 0;
};

// Effects in time are estimated from the errors of forecasts, which already include what those
// effects did to the fit.
VarianceComponents select_sketched_components(const TrainingNoise& noise) {
  VarianceComponents selected;
  for (const VarianceComponent& component : noise.components) {
    if (std::isinf(component.width) && component.grouping != VarianceComponent::kAllRows)
      selected.push_back(component);
  }
  return selected;
}

// Normalises `weights`, and returns the effective number of observations behind a mean with them.
double normalise_row_weights(const FitErrorData& data, Doubles& weights) {
  const double total_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  double inverse_count = 0;
  for (Index row = 0; row < length(weights); ++row) {
    weights[row] /= total_weight;
    if (weights[row] > 0) inverse_count += square(weights[row]) / data.observation_counts[row];
  }
  return 1 / inverse_count;
}

// The level of forecasts is calibrated on the rows that were forecast, and otherwise on all rows.
double compute_overall_mean_variance(const FitErrorData& data, const TrainingNoise& noise,
                                     const Runtime& runtime) {
  Doubles weights(data.weights.begin(), data.weights.end());
  for (Index row = 0; row < noise.origins.size; ++row) {
    if (std::isnan(noise.origins[row])) weights[row] = 0;
  }
  const double effective_count = normalise_row_weights(data, weights);
  return (1 - sum_variances(noise.components)) / effective_count +
         compute_weighted_sum_variance(noise.components, data.keys, weights, noise.origins,
                                       runtime);
}

// Calls callback(row, sketch) for each training row, with the same values in every call. The sketch
// is the row's residual, and then draws of its noise whose squares sum to about its variance.
template <class Callback>
void for_each_sketch_row(const FitErrorData& data, const TrainingNoise& noise,
                         const Runtime& runtime, Callback callback) {
  const VarianceComponents components = select_sketched_components(noise);
  Doubles sketch(FitError::kSketchSize);
  const Span<double> draws = Span<double>(sketch).subspan(1);
  const double normaliser = 1 / std::sqrt(draws.size);
  std::vector<RowEffect> effects;
  for (Index row = 0; row < data.features.x.rows; ++row) {
    runtime.check_cancelled();
    if (!(data.weights[row] > 0)) continue;
    double own_variance = (1 - sum_variances(components)) / data.observation_counts[row];
    effects.clear();
    for (const VarianceComponent& component : components) {
      if (!try_add_effect(component, data.keys, row, effects)) own_variance += component.variance;
    }
    const double own_sd = normaliser * std::sqrt(own_variance);
    Random random(kFitError.seed, row + 1);
    for (double& value : draws) value = own_sd * random.normal();
    for (const RowEffect& effect : effects) effect.add_draws(kFitError.seed, normaliser, draws);
    const double residual = noise.residuals[row] / std::sqrt(data.precisions[row]);
    sketch[0] = std::isnan(residual) ? 0 : residual;
    callback(row, sketch.data());
  }
}

// The leaves' mean residuals are a bias plus noise, whose variance the rest of the sketch gives.
// This keeps the bias's part of their variance, by the method of moments.
void shrink_leaf_residuals(const Doubles& leaf_weights, Doubles& leaf_values) {
  constexpr Index kNoiseSize = FitError::kSketchSize - 1;
  double total_variance = 0;
  double noise_variance = 0;
  for (Index leaf = 0; leaf < length(leaf_weights); ++leaf) {
    const double* sketch = &leaf_values[leaf * FitError::kSketchSize];
    total_variance += leaf_weights[leaf] * square(sketch[0]);
    noise_variance += leaf_weights[leaf] * dot(sketch + 1, sketch + 1, kNoiseSize);
  }
  const double factor =
      total_variance > noise_variance ? std::sqrt(1 - noise_variance / total_variance) : 0;
  for (Index leaf = 0; leaf < length(leaf_weights); ++leaf)
    leaf_values[leaf * FitError::kSketchSize] *= factor;
}

}  // namespace

double FitError::Regressor::evaluate(MatrixView x, Index row) const {
  constexpr double kMaxMagnitude = 1e6;  // Keeps squares finite.
  const double value = x(row, feature);
  if (std::isnan(value)) return 0;
  const double uncentred = level > 0 ? static_cast<double>(value == level) : value;
  return std::clamp((uncentred - centre) / scale, -kMaxMagnitude, kMaxMagnitude);
}

void FitError::Regressor::serialize(Archive& archive) {
  archive.field("feature", feature);
  archive.field("level", level);
  archive.field("centre", centre);
  archive.field("scale", scale);
}

void FitError::serialize(Archive& archive) {
  archive.field("mean_sd", mean_sd_);
  archive.field("regressors", regressors_);
  archive.field("trees", trees_);
  archive.field("coefficients", coefficients_, length(regressors_) * kSketchSize);
  archive.field("leaf_values", leaf_values_, trees_.leaves.size() * kSketchSize);
}

void FitError::fit(const FitErrorData& data, const TrainingNoise& noise, const Runtime& runtime) {
  mean_sd_ = std::sqrt(compute_overall_mean_variance(data, noise, runtime));
  Doubles weights(data.weights.begin(), data.weights.end());
  const double effective_count = normalise_row_weights(data, weights);
  select_regressors(data, weights, effective_count);
  fit_ridge(data, weights, effective_count, noise, runtime);
  grow_trees(data, effective_count);
  fit_leaves(data, weights, noise, runtime);
}

// Takes the most important features whose columns fit within the limit.
void FitError::select_regressors(const FitErrorData& data, const Doubles& weights,
                                 double effective_count) {
  const MatrixView x = data.features.x;
  const Doubles importance = compute_feature_weights(data);
  std::vector<int> features = make_index_sequence(x.cols);
  std::stable_sort(features.begin(), features.end(),
                   [&](int a, int b) { return importance[a] > importance[b]; });
  const double max_count = std::clamp(effective_count / kFitError.observations_per_regressor, 1.0,
                                      static_cast<double>(kFitError.max_regressor_count));
  for (const int feature : features) {
    const int level_count =
        data.features.uses_level_mask(feature) ? data.features.level_counts[feature] : 0;
    if (static_cast<double>(length(regressors_) + std::max(level_count, 1)) > max_count) continue;
    for (int level = std::min(level_count, 1); level <= level_count; ++level) {
      const auto average = [&](auto function) {
        double sum = 0;
        for (Index row = 0; row < x.rows; ++row) {
          const double value = level > 0 ? x(row, feature) == level : x(row, feature);
          if (!std::isnan(value)) sum += weights[row] * function(value);
        }
        return sum;
      };
      const double first = level > 0 || std::isnan(x(0, feature)) ? 0 : x(0, feature);
      const double centre = first + average([&](double value) { return value - first; });
      const double sd = std::sqrt(average([&](double value) { return square(value - centre); }));
      if (sd > 0 && std::isfinite(sd)) regressors_.push_back({feature, level, centre, sd});
    }
  }
}

void FitError::fit_ridge(const FitErrorData& data, const Doubles& weights, double effective_count,
                         const TrainingNoise& noise, const Runtime& runtime) {
  const Index size = length(regressors_);
  Doubles gram(size * size);
  Doubles products(size * kSketchSize);
  Doubles values(size);
  for_each_sketch_row(data, noise, runtime, [&](Index row, const double* sketch) {
    for (Index a = 0; a < size; ++a) {
      values[a] = regressors_[a].evaluate(data.features.x, row);
      const double weighted_value = weights[row] * values[a];
      for (Index b = 0; b <= a; ++b) gram[a * size + b] += weighted_value * values[b];
      add_scaled(&products[a * kSketchSize], sketch, weighted_value, kSketchSize);
    }
  });
  for (Index a = 0; a < size; ++a) gram[a * size + a] += kFitError.ridge_penalty / effective_count;
  factorise_cholesky(gram.data(), size);
  Doubles inverse_factor(size * size);
  invert_lower(gram.data(), size, inverse_factor.data());
  Doubles coefficients(size * kSketchSize);
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b < size; ++b) {
      double inverse_entry = 0;
      for (Index k = std::max(a, b); k < size; ++k)
        inverse_entry += inverse_factor[k * size + a] * inverse_factor[k * size + b];
      add_scaled(&coefficients[a * kSketchSize], &products[b * kSketchSize], inverse_entry,
                 kSketchSize);
    }
  }
  coefficients_ = std::move(coefficients);
}

// Systematic sampling in proportion to the weights lets the splits count rows.
void FitError::grow_trees(const FitErrorData& data, double effective_count) {
  const auto sample_size = static_cast<double>(kFitError.max_tree_row_count);
  const double total_weight = std::accumulate(data.weights.begin(), data.weights.end(), 0.0);
  std::vector<int> rows;
  double expected_count = -0.5;
  for (int row = 0; row < data.weights.size; ++row) {
    expected_count += sample_size * data.weights[row] / total_weight;
    while (static_cast<double>(rows.size()) < expected_count) rows.push_back(row);
  }
  const double leaf_fraction =
      std::max(kFitError.min_leaf_count / effective_count, kFitError.min_leaf_fraction);
  RandomSplitCriterion criterion(data, leaf_fraction * sample_size);
  ExtraTreesBuilder<double, int> builder;
  for (Index tree = 0; tree < kFitError.tree_count; ++tree) builder.grow_tree(criterion, rows);
  trees_ = builder.build();
}

// A leaf's value is its mean residual from the regression and from the overall mean.
void FitError::fit_leaves(const FitErrorData& data, const Doubles& weights,
                          const TrainingNoise& noise, const Runtime& runtime) {
  Doubles leaf_weights(trees_.leaves.size());
  Doubles sums(trees_.leaves.size() * kSketchSize);
  Doubles overall_mean(kSketchSize);
  for_each_sketch_row(data, noise, runtime, [&](Index row, double* sketch) {
    add_regression(data.features.x, row, -1, sketch);
    add_scaled(overall_mean.data(), sketch, weights[row], kSketchSize);
    for (Index tree = 0; tree < trees_.get_tree_count(); ++tree) {
      const int leaf = find_leaf(data.features, row, tree);
      leaf_weights[leaf] += weights[row];
      add_scaled(&sums[leaf * kSketchSize], sketch, weights[row], kSketchSize);
    }
  });
  for (Index index = 0; index < length(sums); ++index)
    sums[index] =
        sums[index] / leaf_weights[index / kSketchSize] - overall_mean[index % kSketchSize];
  shrink_leaf_residuals(leaf_weights, sums);
  leaf_values_ = std::move(sums);
}

void FitError::add_regression(MatrixView x, Index row, double factor, double* sketch) const {
  for (Index a = 0; a < length(regressors_); ++a) {
    add_scaled(sketch, &coefficients_[a * kSketchSize], factor * regressors_[a].evaluate(x, row),
               kSketchSize);
  }
}

int FitError::find_leaf(const FeatureMatrix& features, Index row, Index tree) const {
  return trees_.find_leaf(tree, [&](int feature, double threshold) {
    return goes_left_at(features, feature, threshold, row);
  });
}

void FitError::compute_loadings(const FeatureMatrix& features, Index row, double* loadings) const {
  const double tree_weight = 1 / static_cast<double>(trees_.get_tree_count());
  double* sketch = loadings + 1;
  std::fill_n(sketch, kSketchSize, 0.0);
  add_regression(features.x, row, 1, sketch);
  for (Index tree = 0; tree < trees_.get_tree_count(); ++tree) {
    add_scaled(sketch, &leaf_values_[find_leaf(features, row, tree) * kSketchSize], tree_weight,
               kSketchSize);
  }
  // The overall mean is balanced on out-of-fold residuals, which hold the local error as well.
  loadings[0] = mean_sd_ * std::sqrt(1 + dot(sketch, sketch, kSketchSize));
}

}  // namespace metatrees
