// A fitted ensemble: every parameter that a prediction reads, in the order in which it reads them.
#ifndef METATREES_ENSEMBLE_ENSEMBLE_MODEL_H
#define METATREES_ENSEMBLE_ENSEMBLE_MODEL_H
#include "ensemble/response_types.h"
#include "stacking/base_learner_fits.h"

namespace metatrees {

struct EnsembleModel {
  NamedLikelihood response_type;
  FeatureScaler scaler;
  BaseLearnerFits base_learners;
  Stacker stacker;
  std::shared_ptr<Calibrator> calibrator;

  const Likelihood& get_likelihood() const { return *response_type.likelihood; }

  void serialize(Archive& archive) {
    archive.field("likelihood", response_type);
    archive.field("scaler", scaler);
    archive.field("base_learners", base_learners);
    archive.field("stacker", stacker);
    if (archive.is_loading())
      calibrator = find_response_type(response_type.name).create_calibrator();
    archive.field("calibrator", *calibrator);
  }
};

}  // namespace metatrees
#endif
