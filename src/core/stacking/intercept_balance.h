// The balance property of a generalised linear model (Wuthrich, 2020): the training rows' predicted
// means add up to their responses. Where stacking does not ensure it, the stacker's intercepts are
// corrected at the end of a fit:
//
//   - for counts, whose overdispersed loss weights rows unequally. If they have a tail, the bulk is
//     balanced;
//   - for classes and proportions under a rolling-origin plan, where the stacker fits no shift.
#ifndef METATREES_STACKING_INTERCEPT_BALANCE_H
#define METATREES_STACKING_INTERCEPT_BALANCE_H
#include "stacking/base_learner_fits.h"
#include "stacking/stacker.h"

namespace metatrees {

// Does nothing for any other response.
void balance_intercepts(const StackingData& stacking, const BaseLearnerFits& fits, Stacker& stacker,
                        Runtime& runtime);

}  // namespace metatrees
#endif
