// Interventional SHAP values (Lundberg and Lee, 2017) of a black-box model. They are computed by
// enumerating coalitions where that is cheap, and otherwise by permutation sampling (Strumbelj and
// Kononenko, 2014) with antithetic pairs and a surrogate model as a control variate.
#ifndef METATREES_EXPLAIN_SHAPLEY_H
#define METATREES_EXPLAIN_SHAPLEY_H
#include "explain/black_box_model.h"

namespace metatrees {

// Bounds on the target standard error. The sampler uses the smallest target in [min, max] that fits
// its budget of model evaluations. If `max` is 0, all coalitions are enumerated.
struct ToleranceRange {
  double min = 0;
  double max = 0;
};

struct ShapleyValues {
  Doubles values;           // Row-major: rows by feature groups.
  Doubles standard_errors;  // Monte Carlo standard errors, in the same layout.
  double baseline = 0;      // The mean prediction over the background.
};

// The value of a coalition is the model's mean over `background`, with the coalition's columns
// taken from the explained row. The SHAP values of each of `rows` sum to its prediction minus the
// baseline, and do not depend on the other rows.
ShapleyValues compute_shapley_values(const BlackBoxModel& model, const Background& background,
                                     MatrixView rows, ToleranceRange tolerance);

}  // namespace metatrees
#endif
