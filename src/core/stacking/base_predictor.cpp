#include "stacking/base_predictor.h"

namespace metatrees {

BasePredictor::BasePredictor(const BaseLearnerFits& fits, const Likelihood& likelihood,
                             PredictionTarget target)
    : fits_(fits),
      layout_(fits.get_layout()),
      context_{likelihood, fits.null_scores, fits.level_counts,
               layout_.find_learner(&LearnerCapabilities::is_pilot), target} {}

void BasePredictor::clip_features(const FeatureBlock& block) {
  clipped_features_.assign(block.scaled, block.get_scaled_row(block.row_count));
  outside_rows_.clear();
  outside_features_.clear();
  const Index feature_count = fits_.level_counts.size();
  for (int row = 0; row < block.row_count; ++row) {
    const float* original = block.get_scaled_row(row);
    float* clipped = clipped_features_.data() + row * block.row_stride;
    for (Index j = 0; j < feature_count; ++j)
      clipped[j] = std::clamp(original[j], fits_.feature_minima[j], fits_.feature_maxima[j]);
    if (std::equal(clipped, clipped + feature_count, original)) continue;
    outside_rows_.push_back(row);
    for (Index j = 0; j < feature_count; ++j) {
      const float range = fits_.feature_maxima[j] - fits_.feature_minima[j];
      outside_features_.push_back(std::clamp(original[j], fits_.feature_minima[j] - range,
                                             fits_.feature_maxima[j] + range));
    }
    outside_features_.resize(length(outside_rows_) * block.row_stride);
  }
}

void BasePredictor::predict_scores(const FeatureBlock& block, Index learner,
                                   Span<RowPrediction> out) {
  const LearnerCapabilities& capabilities = layout_.capabilities[learner];
  const Index output_count = layout_.get_output_count();
  const Index auxiliary_count = capabilities.auxiliary_output_count;
  predictions_.reset(block.row_count, fits_.null_scores);
  fits_.learners[learner].learner->predict(block, context_, predictions_);
  for (Index row = 0; row < block.row_count; ++row) {
    BasePrediction& base = out[row].base;
    std::copy_n(&predictions_.scores[row * output_count], output_count,
                &base.scores[learner * output_count]);
    if (capabilities.predicts_variance) base.variances[learner] = predictions_.variances[row];
    for (Index k = 0; k < auxiliary_count; ++k)
      base.auxiliary_outputs.push_back(predictions_.auxiliary_outputs[row * auxiliary_count + k]);
  }
}

void BasePredictor::predict_extrapolation(const FeatureBlock& block, Index learner,
                                          Span<RowPrediction> out) {
  const Index output_count = layout_.get_output_count();
  FeatureBlock outside;
  outside.row_count = length(outside_rows_);
  outside.row_stride = block.row_stride;
  outside.scaled = outside_features_.data();
  predictions_.reset(outside.row_count, fits_.null_scores);
  fits_.learners[learner].learner->predict(outside, context_, predictions_);
  for (Index i = 0; i < outside.row_count; ++i) {
    BasePrediction& base = out[outside_rows_[i]].base;
    for (Index output = 0; output < output_count; ++output) {
      const float term = predictions_.scores[i * output_count + output] -
                         base.scores[learner * output_count + output];
      for (Index other = 0; other < layout_.get_learner_count(); ++other) {
        if (other == learner || !layout_.capabilities[other].extrapolates)
          base.extrapolation_terms[other * output_count + output] = term;
      }
    }
    if (layout_.capabilities[learner].predicts_variance)
      base.extrapolation_variance = predictions_.variances[i];
  }
}

void BasePredictor::predict_trends(Index row_stride, Span<RowPrediction> out) const {
  const Index output_count = layout_.get_output_count();
  for (Index i = 0; i < length(outside_rows_); ++i) {
    BasePrediction& base = out[outside_rows_[i]].base;
    for (const FeatureTrend& trend : fits_.trends) {
      const double minimum = fits_.feature_minima[trend.feature];
      const double maximum = fits_.feature_maxima[trend.feature];
      const double value = outside_features_[i * row_stride + trend.feature];
      const double distance = (value - std::clamp(value, minimum, maximum)) / (maximum - minimum);
      if (distance == 0) continue;
      const auto term = static_cast<float>(trend.interpolate_mean(distance));
      for (Index learner = 0; learner < layout_.get_learner_count(); ++learner)
        base.extrapolation_terms[learner * output_count + trend.output] += term;
      base.added_score_variances[trend.output] +=
          static_cast<float>(trend.interpolate_variance(distance));
    }
  }
}

void BasePredictor::predict_components(const FeatureBlock& block, Index learner,
                                       Span<RowPrediction> out) {
  // Leaf regressions add variance that grows with the distance beyond their training range. Other
  // learners already extrapolate the mean, so the trees get only 1/3 of that distance.
  constexpr float kDistanceDivisor = 3;
  for (Index i = 0; i < length(outside_rows_); ++i) {
    float* clipped = &clipped_features_[outside_rows_[i] * block.row_stride];
    for (Index j = 0; j < block.row_stride; ++j)
      clipped[j] += (outside_features_[i * block.row_stride + j] - clipped[j]) / kDistanceDivisor;
  }
  FeatureBlock with_scores = block;
  with_scores.base_score_count = learner * layout_.get_output_count();
  base_scores_.clear();
  for (const RowPrediction& prediction : out) {
    const Floats& scores = prediction.base.scores;
    base_scores_.insert(base_scores_.end(), scores.begin(),
                        scores.begin() + with_scores.base_score_count);
  }
  with_scores.base_scores = base_scores_.data();
  predict_scores(with_scores, learner, out);
  for (Index row = 0; row < block.row_count; ++row) {
    std::swap(out[row].base.components, predictions_.components[row]);
    if (context_.target.is_mean)
      std::swap(out[row].base.mean_components, predictions_.mean_components[row]);
  }
}

void BasePredictor::predict_block(const FeatureBlock& block, Span<RowPrediction> out) {
  const Index learner_count = layout_.get_learner_count();
  for (Index row = 0; row < block.row_count; ++row) {
    BasePrediction& base = out[row].base;
    base.features.assign(block.get_scaled_row(row), block.get_scaled_row(row + 1));
    base.null_scores = fits_.null_scores;
    base.scores.resize(learner_count * layout_.get_output_count());
    base.variances.assign(learner_count, 0);
    base.auxiliary_outputs.clear();
    base.extrapolation_terms.assign(base.scores.size(), 0);
    base.extrapolation_variance = 0;
    base.added_score_variances.assign(layout_.get_output_count(), 0);
  }
  clip_features(block);
  predict_trends(block.row_stride, out);
  const bool is_identity = context_.likelihood.get_link() == Link::kIdentity;
  FeatureBlock clipped = block;
  clipped.scaled = clipped_features_.data();
  for (Index learner = 0; learner < learner_count; ++learner) {
    const LearnerCapabilities& capabilities = layout_.capabilities[learner];
    if (capabilities.predicts_components) {
      predict_components(clipped, learner, out);
      continue;
    }
    predict_scores(clipped, learner, out);
    if (is_identity && capabilities.extrapolates && !outside_rows_.empty())
      predict_extrapolation(block, learner, out);
  }
}

std::vector<RowPrediction> predict_base_rows(const Dataset& data, Span<const int> rows,
                                             const BaseLearnerFits& fits,
                                             const Likelihood& likelihood) {
  const Dataset subset = data.select_rows(rows);
  FeatureBlock block;
  block.row_count = subset.row_count;
  block.row_stride = subset.get_row_stride();
  block.scaled = subset.scaled_features.data();
  block.raw = subset.get_raw_features().x;
  std::vector<RowPrediction> predictions(block.row_count);
  BasePredictor(fits, likelihood, {}).predict_block(block, predictions);
  const LearnerLayout layout = fits.get_layout();
  for (Index row = 0; row < block.row_count; ++row)
    fits.random_effects.apply(subset.keys, row, layout, predictions[row].base);
  return predictions;
}

}  // namespace metatrees
