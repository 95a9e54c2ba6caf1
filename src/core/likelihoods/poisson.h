// Counts, in the response's one column, with an exposure for each row.
#ifndef METATREES_LIKELIHOODS_POISSON_H
#define METATREES_LIKELIHOODS_POISSON_H
#include "likelihoods/rate.h"

namespace metatrees {

class PoissonLikelihood : public RateLikelihood {
 public:
  std::unique_ptr<Likelihood> clone() const override {
    return std::make_unique<PoissonLikelihood>(*this);
  }
  // Remote workers need the dispersion to fit the learners.
  void serialize(Archive& archive) override {
    RateLikelihood::serialize(archive);
    double dispersion = get_dispersion();
    archive.field("dispersion", dispersion);
    set_dispersion(dispersion);
  }
  EventsAndExposure get_events_and_exposure(const Response& response, Index row) const override {
    return {response.get_value(row), response.get_exposure(row)};
  }

  bool add_offsets(const Doubles& score_offsets, Response& observed) const override;
  // Separates the tail of count_tail.h, and estimates the dispersion of the bulk.
  RefinedResponse refine(const Dataset& data, Span<const Floats> robust_scores,
                         Span<const double> feature_importance) override;
  // That of the bulk.
  StackingLoss make_stacking_loss(const Response& response, Index first_output,
                                  Span<const int> rows, const Doubles& scores) const override;
  const CountTail* get_tail() const override { return tail_ ? &*tail_ : nullptr; }

 private:
  double estimate_dispersion(const Response& response, const Floats& scores) const;

  std::optional<CountTail> tail_;  // Not saved: the calibrator keeps what predictions need.
};

}  // namespace metatrees
#endif
