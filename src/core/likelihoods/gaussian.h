// Continuous outcomes, one response column for each. A score is a standardised outcome, after
// any LogLink and offset. Base learners minimise Huber's loss (Huber, 1964), and the stacker a
// smoothed absolute error.
#ifndef METATREES_LIKELIHOODS_GAUSSIAN_H
#define METATREES_LIKELIHOODS_GAUSSIAN_H
#include "likelihoods/likelihood.h"
#include "likelihoods/log_link.h"

namespace metatrees {

// The normal-inverse-Wishart prior at the root of each meta-tree.
struct GaussianRootPrior {
  double kappa = 0;
  double df = 0;
  Doubles scale;  // Outcomes by outcomes, in the outcomes' own units.

  void serialize(Archive& archive) {
    archive.field("kappa", kappa);
    archive.field("df", df);
    archive.field("scale", scale);
  }
};

class GaussianLikelihood : public Likelihood {
 public:
  std::unique_ptr<Likelihood> clone() const override;
  void configure(Archive& settings) override;
  void serialize(Archive& archive) override;

  Link get_link() const override { return Link::kIdentity; }
  Index get_output_count() const override { return length(means_); }
  Index get_coupled_output_count() const override { return 1; }
  ScoreScale get_score_scale(Index output) const override {
    return {means_[output], standard_deviations_[output]};
  }

  // Spreads the extreme values over the folds, so that each can be predicted from the others.
  std::vector<int> get_strata(const Response& observed) const override;
  void fit(const Dataset& data, Runtime& runtime) override;
  Response make_working_response(const Response& observed) const override;
  bool add_offsets(const Doubles& score_offsets, Response& observed) const override;
  // Winsorises the responses that no robust learner explains.
  RefinedResponse refine(const Dataset& data, Span<const Floats> robust_scores,
                         Span<const double> feature_importance) override;

  Floats compute_null_scores(const Response& response) const override;
  double compute_loss(const Response& response, Index row, const float* scores,
                      float* negative_gradient, float* curvature) const override;
  void compute_unbounded_derivatives(const Response& response, Index row, const float* scores,
                                     float* negative_gradient, float* curvature) const override;
  StackingLoss make_stacking_loss(const Response& response, Index first_output,
                                  Span<const int> rows, const Doubles& scores) const override;

  double standardise(const Response& response, Index row, Index output) const {
    const double deviation = response.get_value(row, output) - means_[output];
    return (deviation - mean_remainders_[output]) / standard_deviations_[output];
  }
  const GaussianRootPrior& get_root_prior() const { return root_prior_; }

  const LogLink& get_log_link() const { return log_link_; }

 private:
  LogLink log_link_;
  bool has_user_prior_ = false;  // If so, fit() keeps `means_` and `root_prior_`.
  Doubles means_;
  // What rounding removed from each mean. With it, a large offset changes no standardised value.
  Doubles mean_remainders_;
  Doubles standard_deviations_;
  Doubles huber_deltas_;  // In standard deviations.
  GaussianRootPrior root_prior_;
};

}  // namespace metatrees
#endif
