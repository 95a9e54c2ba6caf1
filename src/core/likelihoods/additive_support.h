// What a likelihood implements, beside Likelihood, for the additive learner to apply to it.
#ifndef METATREES_LIKELIHOODS_ADDITIVE_SUPPORT_H
#define METATREES_LIKELIHOODS_ADDITIVE_SUPPORT_H
#include "data/dataset.h"
#include "regression/ridge.h"

namespace metatrees {

class AdditiveModelSupport {
 public:
  virtual ~AdditiveModelSupport() = default;
  // The result may borrow `observed`.
  virtual std::unique_ptr<RegressionLoss> make_additive_loss(const Response& observed) const = 0;
  // Writes a row's scores, given its main linear predictor and the model's intercepts.
  virtual void compute_additive_scores(double predictor, Span<const double> intercepts,
                                       float* scores) const = 0;
};

}  // namespace metatrees
#endif
