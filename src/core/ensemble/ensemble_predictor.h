// The whole of one prediction, for every response type. A block of rows is scaled, predicted by
// each base learner (BasePredictor), given its RandomEffects, stacked (Stacker) and turned into
// distributions (Calibrator). A row with missing features goes through the same steps once for each
// of its imputations.
#ifndef METATREES_ENSEMBLE_ENSEMBLE_PREDICTOR_H
#define METATREES_ENSEMBLE_ENSEMBLE_PREDICTOR_H
#include "ensemble/ensemble_model.h"
#include "stacking/base_predictor.h"
#include "tree/imputing_predictor.h"

namespace metatrees {

class EnsemblePredictor : public ImputingPredictor {
 public:
  // `exposures` may be null, and `keys` empty. If `needs_only_means`, a row's mixture may be just a
  // point mass at its mean.
  EnsemblePredictor(const EnsembleModel& model, const FeatureMatrix& training_features,
                    ImputationSettings imputation, MatrixView new_rows, const double* exposures,
                    RowKeys keys, PredictionTarget target, bool needs_only_means);

  void predict_mixture(Index row, Mixture& out) override;
  Index get_max_block_size() const override;
  void predict_mixtures(Span<const Index> rows, Span<Mixture> out) override;

 protected:
  void add_components(const double* features, double exposure, int imputation_index,
                      int imputation_count, Mixture& out) override;

 private:
  CalibrationContext get_context() const {
    return {model_.get_likelihood(), layout_, model_.stacker};
  }
  // Runs the scaler, the base learners and the stacker on `raw`, which has the features of `rows`.
  void predict_stacked_block(MatrixView raw, Span<const Index> rows, Imputation imputation,
                             Span<RowPrediction> out);

  bool is_complete(Index row) const;  // Whether it has no missing feature.
  // The distribution of a row without missing features.
  void calibrate_row(const RowPrediction& prediction, Mixture& out);

  const EnsembleModel& model_;
  LearnerLayout layout_;
  MatrixView new_rows_;
  RowKeys keys_;
  PredictionTarget target_;
  bool needs_only_means_;
  BasePredictor base_predictor_;
  std::unique_ptr<Calibrator> calibrator_;

  std::vector<Index> complete_positions_;
  std::vector<Index> complete_rows_;
  Index imputed_row_ = 0;
  Doubles raw_features_;
  Floats scaled_features_;
  std::vector<RowPrediction> predictions_;
  int imputation_count_ = 1;
  Mixture imputation_mixture_;
};

}  // namespace metatrees
#endif
