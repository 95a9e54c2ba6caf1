// A continuous function of a few scaled features, under any convex loss: an additive model
// (additive_model.h) of the features and, if they are very few, of their pairwise products.
#ifndef METATREES_REGRESSION_SMOOTH_FUNCTION_H
#define METATREES_REGRESSION_SMOOTH_FUNCTION_H
#include "data/dataset.h"
#include "regression/additive_model.h"

namespace metatrees {

// The value of feature `first` or, unless `second` is kNone, the product of the two features'
// distances from their origins.
struct SmoothColumn {
  static constexpr const char* kLayout = "iiff";
  int first;
  int second;
  float first_origin;
  float second_origin;

  double evaluate(const float* scaled_row) const;
};

struct SmoothFunction {
  static constexpr Index kMaxFeatureCount = 8;  // Bounds the cost, and the number of columns.

  Array<SmoothColumn> columns;
  Array<int> level_counts;  // For each column.
  AdditiveModel model;

  // 0 for a function that has not been fitted.
  double predict(const float* scaled_row) const;
  void serialize(Archive& archive);
};

// A row's weighted loss, in units of log probability, and its derivatives in the function's value.
struct PointLoss {
  double loss;
  double gradient;
  double curvature;
};
using SmoothLoss = std::function<PointLoss(Index index, double value)>;

class SmoothFunctionFitter {
 public:
  // Index i of a loss is row rows[i] of `data`. Only the first kMaxFeatureCount of `features` are
  // used. Called on the main thread.
  SmoothFunctionFitter(const Dataset& data, Span<const int> rows, Span<const int> features,
                       Runtime& runtime);

  // `constant` is the function's prior mean. Several threads may call this at once.
  SmoothFunction fit(const SmoothLoss& loss, double constant, Span<const int> excluded_indices,
                     const Runtime& runtime) const;

 private:
  SmoothFunction design_;  // Without a model.
  Doubles values_;         // Column-major.
  std::unique_ptr<AdditiveModelFitter> fitter_;
};

}  // namespace metatrees
#endif
