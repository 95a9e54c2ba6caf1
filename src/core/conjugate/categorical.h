// The Dirichlet-categorical family for classes 1, ..., K; with K = 2 it is the beta-Bernoulli
// family.
//   statistics  the weighted count of each class
//   model       the posterior concentrations, alpha + counts
//   parameters  the K class probabilities, which are also the terms
#ifndef METATREES_CONJUGATE_CATEGORICAL_H
#define METATREES_CONJUGATE_CATEGORICAL_H
#include <numeric>

#include "common/special.h"
#include "conjugate/family.h"

namespace metatrees {

class CategoricalFamily : public ConjugateFamily {
 public:
  explicit CategoricalFamily(Doubles prior_alpha) : alpha(std::move(prior_alpha)) {}

  Doubles alpha;  // The prior concentration of each class.

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<CategoricalFamily>(*this);
  }
  Index get_class_count() const { return length(alpha); }
  Index get_statistics_size() const override { return get_class_count(); }
  Index get_model_size() const override { return get_class_count(); }
  Index get_parameter_count() const override { return get_class_count(); }

  void add_rows(const PackedRows& records, RowIndices rows, double* counts) override {
    for (const int row : rows) {
      const Index class_index = static_cast<Index>(records[row][0]) - 1;
      counts[class_index] += records.weight[row];
    }
  }

  double compute_log_evidence(const double* counts) override {
    double log_evidence = -log_rising_cache_(sum_classes(alpha.data()), sum_classes(counts), 0);
    for (Index k = 0; k < get_class_count(); ++k) {
      log_evidence += log_rising_cache_(alpha[k], counts[k], k + 1);
    }
    return log_evidence;
  }

  void compute_posterior(const double* counts, double* model) override {
    for (Index k = 0; k < get_class_count(); ++k) model[k] = alpha[k] + counts[k];
  }

  void add_component(const double* model, const double* /*x*/, PredictionTarget target,
                     double weight, Mixture& out) override {
    if (target.is_mean) {
      const Index k = target.class_index;
      out.add_component(ComponentFamily::kBeta, {model[k], sum_other_classes(model, k)}, weight);
      return;
    }
    double* probabilities =
        out.add_component(ComponentFamily::kCategorical, get_class_count(), weight);
    const double concentration = sum_classes(model);
    for (Index k = 0; k < get_class_count(); ++k) probabilities[k] = model[k] / concentration;
  }

  void add_marginal(const double* model, Index term, Mixture& out) override {
    add_component(model, nullptr, {/*is_mean=*/true, /*class_index=*/term}, 1, out);
  }

  void draw_parameters(const double* model, Random& random, double* parameters) override {
    for (Index k = 0; k < get_class_count(); ++k) parameters[k] = random.log_gamma(model[k]);
    softmax({parameters, get_class_count()});
  }

  void draw_response(const double* parameters, const double* /*x*/, Index class_index,
                     Random& random, double* y, double* mean) override {
    *y = random.categorical({parameters, get_class_count()}) + 1;
    *mean = parameters[class_index];
  }

 protected:
  double sum_classes(const double* values) const {
    return std::accumulate(values, values + get_class_count(), 0.0);
  }

 private:
  // Sums directly, because subtraction from the total would cancel when one class dominates.
  double sum_other_classes(const double* values, Index excluded_class) const {
    const double preceding_sum = std::accumulate(values, values + excluded_class, 0.0);
    return std::accumulate(values + excluded_class + 1, values + get_class_count(), preceding_sum);
  }

  LogRisingFactorialCache log_rising_cache_;
};

}  // namespace metatrees
#endif
