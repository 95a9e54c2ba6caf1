// The negative log partial likelihood of a HazardModel's coefficients (Cox, 1975). Each knot is a
// risk set, whose events are tied as in the approximation of Breslow (1974).
#ifndef METATREES_CALIBRATION_COX_OBJECTIVE_H
#define METATREES_CALIBRATION_COX_OBJECTIVE_H
#include "calibration/hazard_model.h"

namespace metatrees {

struct CoxRow {
  int row = 0;  // Of the TimeGrid.
  HazardCovariates covariates;
};

struct CoxDerivatives {
  double value = 0;
  Doubles gradient;
  Doubles hessian;  // Row-major.
};

// At the coefficients of `model`, whose baseline is not read.
CoxDerivatives differentiate_cox_objective(const HazardModel& model, const TimeGrid& grid,
                                           Span<const CoxRow> rows, const Runtime& runtime);

}  // namespace metatrees
#endif
