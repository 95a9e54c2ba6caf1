// All that the pipeline knows about a response type. Base learners predict `scores` on the scale of
// a link function, and a likelihood gives the loss of those scores and its derivatives.
//
// Each link has one base class, which also selects the leaf model of the meta-trees:
//
//   identity  GaussianLikelihood     continuous outcomes
//   logit     CategoricalLikelihood  classes; subclasses for ordinal and binomial responses
//   log       RateLikelihood         subclasses for counts and event times
//
// A new response type subclasses one of them, and adds a line to ensemble/response_types.cpp.
#ifndef METATREES_LIKELIHOODS_LIKELIHOOD_H
#define METATREES_LIKELIHOODS_LIKELIHOOD_H
#include <functional>

#include "data/dataset.h"

namespace metatrees {

enum class Link { kIdentity, kLogit, kLog };

// The link of the mean is origin + unit * score.
struct ScoreScale {
  double origin = 0;
  double unit = 1;
};

// Like Likelihood::compute_loss(), in units of log probability, for one group of coupled outputs.
using StackingLoss = std::function<double(Index row, const double* scores,
                                          double* negative_gradient, double* curvature)>;

// The result of Likelihood::refine().
struct RefinedResponse {
  Response response;
  bool requires_refit = false;  // Whether the robust learners must be fitted to it again.
};

class Likelihood {
 public:
  virtual ~Likelihood() = default;
  virtual std::unique_ptr<Likelihood> clone() const = 0;
  // Loads the settings that describe_likelihood() gives in R, before fit().
  virtual void configure(Archive& settings) = 0;
  virtual void serialize(Archive& archive) = 0;

  virtual Link get_link() const = 0;
  virtual Index get_output_count() const = 0;  // The number of scores for one row.
  // The loss is a sum over consecutive groups of this many outputs. A group shares its weights.
  virtual Index get_coupled_output_count() const { return get_output_count(); }
  virtual ScoreScale get_score_scale(Index /*output*/) const { return {}; }

  // A value for each row, which k-fold resampling balances among the folds. May be empty.
  virtual std::vector<int> get_strata(const Response& /*observed*/) const { return {}; }

  // Estimates nuisance parameters from `data.observed`: a scale, a prior, a baseline hazard. Under
  // a nested plan each fold fits its own clone, on its training rows.
  virtual void fit(const Dataset& data, Runtime& runtime) = 0;

  // The response that base learners read, given the nuisance parameters. Every `response` below is
  // such a working response.
  virtual Response make_working_response(const Response& observed) const { return observed; }

  // Makes `score_offsets`, by row and then by output, known terms of the scores of `observed`.
  // Returns false, and changes nothing, if the base learners cannot take offsets for this response.
  virtual bool add_offsets(const Doubles& /*score_offsets*/, Response& /*observed*/) const {
    return false;
  }

  // Called once, between the robust learners and the others. May update the nuisance parameters,
  // and returns the response for the remaining learners. `robust_scores` has each robust learner's
  // out-of-fold scores, the pilot's first. `feature_importance` sums to 1, or to 0.
  virtual RefinedResponse refine(const Dataset& data, Span<const Floats> /*robust_scores*/,
                                 Span<const double> /*feature_importance*/) {
    return {data.response, false};
  }

  // The best scores that ignore the features.
  virtual Floats compute_null_scores(const Response& response) const = 0;

  // Returns a row's unweighted loss, and writes its negative gradient and its curvature in each
  // score. The curvature may be bounded away from 0 to keep Newton steps stable.
  virtual double compute_loss(const Response& response, Index row, const float* scores,
                              float* negative_gradient, float* curvature) const = 0;

  // The derivatives of compute_loss(), without any bound that a robust loss puts on the gradient.
  virtual void compute_unbounded_derivatives(const Response& response, Index row,
                                             const float* scores, float* negative_gradient,
                                             float* curvature) const {
    compute_loss(response, row, scores, negative_gradient, curvature);
  }

  // The loss that the stacker minimises, for the group of outputs from `first_output`. `scores` are
  // its current predictions for `rows`, from which a likelihood may estimate its dispersion. The
  // result borrows `response` and `this`.
  virtual StackingLoss make_stacking_loss(const Response& response, Index first_output,
                                          Span<const int> rows, const Doubles& scores) const;
};

}  // namespace metatrees
#endif
