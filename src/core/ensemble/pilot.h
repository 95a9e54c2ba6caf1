// A quick cross-validation by the robust base learners alone. R/pilot.R compares the response with
// its predictions to infer outliers, bounds and the link before either tree function fits a model.
#ifndef METATREES_ENSEMBLE_PILOT_H
#define METATREES_ENSEMBLE_PILOT_H
#include "data/dataset.h"

namespace metatrees {

struct PilotPredictions {
  Doubles predictions;  // Out of fold, in the outcome's units: all rows of each learner in turn.
  std::vector<int> is_parametric;  // For each learner.
  Doubles feature_importance;
};

// `data` has one continuous outcome, two rows or more, and no scaled features yet.
PilotPredictions cross_validate_pilot(Dataset data, Runtime& runtime);

}  // namespace metatrees
#endif
