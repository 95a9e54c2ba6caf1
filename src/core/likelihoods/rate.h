// The base class of likelihoods with a log link. Each row is summarised as a number of events over
// an exposure, and has the Poisson loss, or the negative binomial one once a dispersion is set.
// A score is the log of the rate over the prior mean rate.
#ifndef METATREES_LIKELIHOODS_RATE_H
#define METATREES_LIKELIHOODS_RATE_H
#include "conjugate/gamma_rate.h"
#include "likelihoods/count_tail.h"
#include "likelihoods/likelihood.h"

namespace metatrees {

class RateLikelihood : public Likelihood {
 public:
  using EventsAndExposure = GammaRateFamily::EventsAndExposure;

  void configure(Archive& settings) override;
  void serialize(Archive& archive) override;

  Link get_link() const override { return Link::kLog; }
  Index get_output_count() const override { return 1; }
  ScoreScale get_score_scale(Index /*output*/) const override {
    return {std::log(root_shape_ / root_rate_), 1};
  }

  void fit(const Dataset& data, Runtime& runtime) override;
  Floats compute_null_scores(const Response& response) const override;
  double compute_loss(const Response& response, Index row, const float* scores,
                      float* negative_gradient, float* curvature) const override;
  // A quasi-likelihood (Wedderburn, 1974): compute_loss() over any remaining overdispersion.
  StackingLoss make_stacking_loss(const Response& response, Index first_output,
                                  Span<const int> rows, const Doubles& scores) const override;

  virtual EventsAndExposure get_events_and_exposure(const Response& response, Index row) const = 0;
  // The tail that refine() separated from the training rows, or null.
  virtual const CountTail* get_tail() const { return nullptr; }
  Response get_bulk(Response training_response) const {
    if (get_tail() != nullptr) training_response.values = get_tail()->bulk.values;
    return training_response;
  }
  // The variance of a number of events over its mean. A row's weight in a loss is its reciprocal,
  // so that rows with large means do not outweigh the others.
  double compute_variance_inflation(double expected_events) const {
    return 1 + dispersion_ * expected_events;
  }

  // The next four define the predictive distribution for the RateCalibrator, given a gamma
  // distribution of the row's rate. By default a response is a Poisson count.

  // The gamma's shape, from the two unconstrained parameters that the calibrator fits. By default
  // their squares are the NB2 and the NB1 dispersion. Any other dispersion goes through here too.
  virtual double compute_gamma_shape(const double* dispersion_roots, double expected_events) const;
  // The infimum of that shape.
  virtual double get_min_gamma_shape() const { return 0; }
  // Adds the distribution of the response, or of its mean, as a component of `out`.
  virtual void add_component(double shape, double mean_rate, double exposure,
                             PredictionTarget target, double weight, Mixture& out) const;
  // The log density of a row's response, up to a term that depends on neither parameter.
  virtual double compute_log_marginal(const Response& response, Index row, double shape,
                                      double mean_rate) const;

  double compute_rate(double score) const {
    constexpr double kMaxScore = 25;  // Keeps the rate finite as a float.
    return root_shape_ / root_rate_ * std::exp(std::clamp(score, -kMaxScore, kMaxScore));
  }
  // The shape of the gamma prior at the root of each meta-tree.
  double get_root_shape() const { return root_shape_; }

 protected:
  virtual double get_default_root_shape() const { return 2; }  // Worth two events.
  double get_dispersion() const { return dispersion_; }
  void set_dispersion(double dispersion) { dispersion_ = dispersion; }

 private:
  double compute_row_loss(EventsAndExposure observation, double expected_events,
                          double score) const;

  double dispersion_ = 0;        // NB2. Only for training: the calibrator estimates its own.
  bool has_user_prior_ = false;  // If so, fit() keeps the next two.
  double root_shape_ = 1;
  double root_rate_ = 1;
};

}  // namespace metatrees
#endif
