#include "ensemble/ensemble_predictor.h"

#include "distributions/tilt.h"

namespace metatrees {

EnsemblePredictor::EnsemblePredictor(const EnsembleModel& model,
                                     const FeatureMatrix& training_features,
                                     ImputationSettings imputation, MatrixView new_rows,
                                     const double* exposures, RowKeys keys, PredictionTarget target,
                                     bool needs_only_means)
    : ImputingPredictor(training_features, imputation, new_rows, exposures),
      model_(model),
      layout_(model.base_learners.get_layout()),
      new_rows_(new_rows),
      keys_(std::move(keys)),
      target_(target),
      needs_only_means_(needs_only_means),
      base_predictor_(model.base_learners, model.get_likelihood(), target),
      calibrator_(model.calibrator->clone()) {}

// A large block reuses each learner's parameters while they are in cache, but its memory grows with
// the number of outputs.
Index EnsemblePredictor::get_max_block_size() const {
  constexpr Index kMaxScoreCount = 256;  // Chosen empirically.
  return std::max(kMaxScoreCount / layout_.get_output_count(), Predictor::get_max_block_size());
}

void EnsemblePredictor::predict_stacked_block(MatrixView raw, Span<const Index> rows,
                                              Imputation imputation, Span<RowPrediction> out) {
  FeatureBlock block;
  block.row_count = raw.rows;
  block.row_stride = round_up(raw.cols, kFloatPadding);
  scaled_features_.assign(block.row_count * block.row_stride, 0);
  for (Index j = 0; j < raw.cols; ++j) {
    for (Index row = 0; row < raw.rows; ++row)
      scaled_features_[row * block.row_stride + j] = model_.scaler.transform(j, raw(row, j));
  }
  block.scaled = scaled_features_.data();
  block.raw = raw;
  block.imputation = imputation;
  base_predictor_.predict_block(block, out);
  for (Index i = 0; i < out.size; ++i) {
    model_.base_learners.random_effects.apply(keys_, rows[i], layout_, out[i].base);
    model_.stacker.predict(layout_, out[i]);
  }
}

bool EnsemblePredictor::is_complete(Index row) const {
  for (Index j = 0; j < new_rows_.cols; ++j) {
    if (std::isnan(new_rows_(row, j))) return false;
  }
  return true;
}

void EnsemblePredictor::calibrate_row(const RowPrediction& prediction, Mixture& out) {
  CalibrationRequest request{target_};
  request.mean = calibrator_->predict_moments(prediction, get_context(), kNone).mean;
  const bool has_mean = !std::isnan(request.mean);
  if (has_mean && needs_only_means_) return out.add_point_mass(request.mean, 1);
  calibrator_->predict(prediction.as_imputations(), get_context(), request, out);
  calibrator_->finalise(get_context(), target_, 1, out);
  if (has_mean && !target_.is_mean) tilt_to_mean(request.mean, out);
}

void EnsemblePredictor::predict_mixtures(Span<const Index> rows, Span<Mixture> out) {
  complete_positions_.clear();
  complete_rows_.clear();
  for (Index i = 0; i < rows.size; ++i) {
    if (is_complete(rows[i])) {
      complete_positions_.push_back(i);
      complete_rows_.push_back(rows[i]);
    } else {
      predict_mixture(rows[i], out[i]);
    }
  }
  const Index count = length(complete_positions_);
  if (count == 0) return;
  raw_features_.clear();
  for (Index j = 0; j < new_rows_.cols; ++j) {
    for (const Index row : complete_rows_) raw_features_.push_back(new_rows_(row, j));
  }
  if (length(predictions_) < count) predictions_.resize(count);
  predict_stacked_block({raw_features_.data(), count, new_rows_.cols}, complete_rows_, {},
                        {predictions_.data(), count});
  for (Index k = 0; k < count; ++k) {
    const Index i = complete_positions_[k];
    predictions_[k].base.exposure = get_exposure(rows[i]);
    calibrate_row(predictions_[k], out[i]);
  }
}

void EnsemblePredictor::add_components(const double* features, double exposure,
                                       int imputation_index, int imputation_count, Mixture& out) {
  imputation_count_ = imputation_count;
  if (length(predictions_) < imputation_count) predictions_.resize(imputation_count);
  RowPrediction& prediction = predictions_[imputation_index];
  predict_stacked_block({features, 1, new_rows_.cols}, {&imputed_row_, 1},
                        {imputation_index, imputation_count}, {&prediction, 1});
  prediction.base.exposure = exposure;
  if (calibrator_->pools_imputations()) return;

  imputation_mixture_.clear();
  calibrator_->predict(prediction.as_imputations(), get_context(), {target_}, imputation_mixture_);
  for (double& weight : imputation_mixture_.weights) weight /= imputation_count;
  for (PointMass& point : imputation_mixture_.point_masses) point.mass /= imputation_count;
  out.append(imputation_mixture_);
}

void EnsemblePredictor::predict_mixture(Index row, Mixture& out) {
  if (is_complete(row)) return predict_mixtures({&row, 1}, {&out, 1});
  imputed_row_ = row;
  ImputingPredictor::predict_mixture(row, out);
  if (calibrator_->pools_imputations())
    calibrator_->predict({predictions_.data(), imputation_count_}, get_context(), {target_}, out);
  calibrator_->finalise(get_context(), target_, imputation_count_, out);
}

}  // namespace metatrees
