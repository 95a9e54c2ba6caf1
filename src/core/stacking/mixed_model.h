// Fits the base learners together with the RandomEffects that the rows' keys call for:
//
//   1. With groups, a pilot estimates their intercepts, which become offsets of the response.
//   2. The learners are fitted.
//   3. Each learner's random effects are fitted to its out-of-fold residuals, without the offsets.
#ifndef METATREES_STACKING_MIXED_MODEL_H
#define METATREES_STACKING_MIXED_MODEL_H
#include "stacking/base_learner_fits.h"

namespace metatrees {

// Without keys, this is fit_base_learners().
BaseLearnerTraining fit_mixed_model(const Dataset& data, Likelihood& likelihood,
                                    const BaseLearnerTask& task, Runtime& runtime);

}  // namespace metatrees
#endif
