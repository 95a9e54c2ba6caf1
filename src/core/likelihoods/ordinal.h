// Three or more ordered classes. The scores and their loss are those of unordered classes. The
// order enters through the additive learner, which fits a cumulative logit model (McCullagh, 1980):
//
//   P(class <= k) = logistic(cutpoint_k - predictor).
#ifndef METATREES_LIKELIHOODS_ORDINAL_H
#define METATREES_LIKELIHOODS_ORDINAL_H
#include "likelihoods/additive_support.h"
#include "likelihoods/categorical.h"

namespace metatrees {

// The probability of the class with index `class_index`, from 0. It is 0 if the cutpoints around
// the class are crossed, as they may be if it has no rows.
double compute_ordinal_probability(Span<const double> cutpoints, double predictor,
                                   Index class_index);

// The negative log likelihood of the cumulative logit model. Its intercepts are the cutpoints.
class CumulativeLogitLoss : public RegressionLoss {
 public:
  CumulativeLogitLoss(Response response, Index class_count)
      : response_(std::move(response)), class_count_(class_count) {}

  bool uses_time_slope() const override { return false; }
  Doubles compute_initial_intercepts() const override;
  RowDerivatives differentiate(Index row, LinearPredictors predictors,
                               const double* cutpoints) const override;

 private:
  Response response_;
  Index class_count_;
};

class OrdinalLikelihood : public CategoricalLikelihood, public AdditiveModelSupport {
 public:
  std::unique_ptr<Likelihood> clone() const override;
  std::unique_ptr<RegressionLoss> make_additive_loss(const Response& observed) const override;
  void compute_additive_scores(double predictor, Span<const double> cutpoints,
                               float* scores) const override;
};

}  // namespace metatrees
#endif
