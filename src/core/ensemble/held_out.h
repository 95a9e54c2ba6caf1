// The calibrated predictions of the out-of-fold rows, which held_out() and summary() report.
#ifndef METATREES_ENSEMBLE_HELD_OUT_H
#define METATREES_ENSEMBLE_HELD_OUT_H
#include "ensemble/ensemble_model.h"

namespace metatrees {

struct HeldOutPredictions {
  static constexpr Index kMaxMixtureCount = 2000;  // Bounds the size of a fit.

  std::vector<int> rows;          // Indices into the dataset, in random order.
  std::vector<Mixture> mixtures;  // Of the first rows.
  Doubles means;                  // Row by row: each outcome's mean, or each class's probability.
  Doubles variances;              // Likewise, but empty for classes and survival times.
};

// Fits both to the rows of `stacking`, whose mutable view is `rows`, and fills their stacked
// predictions. `calibrator` has been configured, but not fitted.
void fit_stacker_and_calibrator(const StackingData& stacking, Span<OutOfFoldRow> rows,
                                Stacker& stacker, Calibrator& calibrator, Runtime& runtime);

// Predicts the rows of `stacking` with the stacker and the calibrator that were fitted to them.
// That is optimistic by about the number of their parameters over the number of rows.
HeldOutPredictions predict_held_out(const EnsembleModel& model, const StackingData& stacking,
                                    Runtime& runtime);

// Predicts each fold's rows with a stacker and a calibrator that are fitted to the other folds.
HeldOutPredictions cross_fit_held_out(const Calibrator& unfitted_calibrator,
                                      const StackingData& stacking, Span<const Fold> folds,
                                      Runtime& runtime);

}  // namespace metatrees
#endif
