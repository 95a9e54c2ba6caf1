// A generalised linear model with ridge penalties, fitted by Newton's method. The penalties are
// chosen by empirical Bayes, with the evidence approximation of MacKay (1992).
#ifndef METATREES_REGRESSION_RIDGE_H
#define METATREES_REGRESSION_RIDGE_H
#include <array>

#include "common/runtime.h"

namespace metatrees {

// The two linear predictors of a row. Only event times use the second, which is the slope of the
// row's log hazard ratio over follow-up.
struct LinearPredictors {
  double main = 0;
  double time_slope = 0;
};

// A row's weighted loss and its derivatives: in the two linear predictors, and then in the
// consecutive intercepts on which the row depends.
struct RowDerivatives {
  static constexpr int kMain = 0;
  static constexpr int kTimeSlope = 1;
  static constexpr int kFirstIntercept = 2;
  static constexpr int kMaxSize = 6;

  double loss = 0;
  int first_intercept = 0;  // The model's intercept that is at kFirstIntercept here.
  int intercept_count = 0;
  std::array<double, kMaxSize> gradient{};
  std::array<std::array<double, kMaxSize>, kMaxSize> hessian{};  // The lower triangle.
};

// A convex loss of the linear predictors and of intercepts that all rows share.
class RegressionLoss {
 public:
  virtual ~RegressionLoss() = default;
  virtual bool uses_time_slope() const = 0;
  // They are also the intercepts' prior means.
  virtual Doubles compute_initial_intercepts() const = 0;
  virtual RowDerivatives differentiate(Index row, LinearPredictors predictors,
                                       const double* intercepts) const = 0;
};

// The columns of a group share a prior variance, and the groups of a kind share its hyperprior.
struct RidgeDesign {
  enum Kind { kLinear, kNonlinear, kTimeVarying, kKindCount };
  static constexpr int kPaddingGroup = -1;

  // Both are multiples of kDoublePadding. The columns of the time slope follow the main ones.
  Index main_column_count = 0;
  Index column_count = 0;
  Doubles values;  // Row-major.
  std::vector<int> column_groups;
  std::vector<Kind> group_kinds;
};

// Returns the coefficients and then the intercepts. Row i of `design` is row rows[i] of `loss`.
Doubles fit_ridge(const RidgeDesign& design, Span<const int> rows, const RegressionLoss& loss,
                  const Runtime& runtime);

// Replaces a positive definite matrix, of which only the lower triangle is read, by its inverse.
void invert_symmetric(Doubles& matrix, Index dimension);

}  // namespace metatrees
#endif
