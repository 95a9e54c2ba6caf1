// Successes in a number of trials. The response's columns are the fraction of successes and the
// number of trials. A row is divided between two classes, failure and success. If trials have the
// intraclass correlation r, n of them have the weight n / (1 + (n - 1) r) (Williams, 1982).
#ifndef METATREES_LIKELIHOODS_BINOMIAL_H
#define METATREES_LIKELIHOODS_BINOMIAL_H
#include "likelihoods/categorical.h"

namespace metatrees {

class BinomialLikelihood : public CategoricalLikelihood {
 public:
  std::unique_ptr<Likelihood> clone() const override;
  void configure(Archive& settings) override;
  void serialize(Archive& archive) override;

  std::vector<int> get_strata(const Response& observed) const override;
  Response make_working_response(const Response& observed) const override;
  // Estimates the correlation from the robust learners' out-of-fold probabilities.
  RefinedResponse refine(const Dataset& data, Span<const Floats> robust_scores,
                         Span<const double> feature_importance) override;

  ClassFractions get_class_fractions(const Response& response, Index row) const override {
    const auto success_fraction = static_cast<float>(response.get_value(row));
    return {{0, 1}, {1 - success_fraction, success_fraction}};
  }
  bool has_fractional_classes() const override { return true; }

 private:
  bool estimates_correlation_ = false;
  double correlation_ = 0;  // For the weights only. The calibrator estimates its own.
};

}  // namespace metatrees
#endif
