// A generalised additive model (Hastie and Tibshirani, 1986): each linear predictor is a sum of one
// function for each feature. A numeric feature's function is linear between knots and constant
// beyond them. A factor's knots are its most frequent levels, and other levels have no effect.
#ifndef METATREES_REGRESSION_ADDITIVE_MODEL_H
#define METATREES_REGRESSION_ADDITIVE_MODEL_H
#include "common/archive.h"
#include "regression/ridge.h"
#include "tree/splits.h"

namespace metatrees {

struct AdditiveModel {
  // For each term.
  Array<int> features;
  Array<int> knot_ends;  // The index after its last knot.
  // For each knot.
  Array<double> knots;
  Array<double> main_effects;
  Array<double> time_slopes;

  Array<double> intercepts;  // As the RegressionLoss defines them.

  // `x` holds raw features. The result excludes the intercepts.
  LinearPredictors predict(const FeatureMatrix& x, Index row) const;
  void serialize(Archive& archive);
};

// The basis functions of one feature, by their values at its knots.
struct FeatureBasis {
  int feature = 0;
  bool is_categorical = false;
  Doubles knots;
  std::array<std::vector<Doubles>, RidgeDesign::kKindCount> functions;
};

// Fits additive models to subsets of the rows of one table. They share their bases, which depend on
// the features alone.
class AdditiveModelFitter {
 public:
  static constexpr int kDefaultMaxFrequency = 5;  // Chosen empirically.

  // Borrows the buffers of `x`. `features` are those that a model may use. A numeric feature's
  // function has about `max_frequency` half cycles at most.
  AdditiveModelFitter(const FeatureMatrix& x, Span<const int> features, Runtime& runtime,
                      int max_frequency = kDefaultMaxFrequency);

  // Fits every row that is not in `excluded_rows`. Several threads may call this at once.
  AdditiveModel fit(const RegressionLoss& loss, Span<const int> excluded_rows,
                    const Runtime& runtime) const;

 private:
  FeatureMatrix x_;
  std::vector<int> sampled_rows_;  // All rows, unless there are very many.
  std::vector<FeatureBasis> bases_;
};

}  // namespace metatrees
#endif
