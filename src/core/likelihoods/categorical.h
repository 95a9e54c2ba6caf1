// Unordered classes, numbered from 1 in the response's one column. Scores are the logits of a
// softmax. Two classes share one score, the log odds of the second.
#ifndef METATREES_LIKELIHOODS_CATEGORICAL_H
#define METATREES_LIKELIHOODS_CATEGORICAL_H
#include "likelihoods/likelihood.h"

namespace metatrees {

// The classes of one row. A row of binomial trials is divided between two; any other row has one.
struct ClassFractions {
  int class_indices[2];  // From 0.
  float fractions[2];    // They sum to 1.
};

class CategoricalLikelihood : public Likelihood {
 public:
  std::unique_ptr<Likelihood> clone() const override;
  void configure(Archive& settings) override;
  void serialize(Archive& archive) override;

  Link get_link() const override { return Link::kLogit; }
  Index get_output_count() const override { return get_class_count() == 2 ? 1 : get_class_count(); }
  std::vector<int> get_strata(const Response& observed) const override;

  void fit(const Dataset& data, Runtime& runtime) override;
  Floats compute_null_scores(const Response& response) const override;
  double compute_loss(const Response& response, Index row, const float* scores,
                      float* negative_gradient, float* curvature) const override;

  virtual ClassFractions get_class_fractions(const Response& response, Index row) const {
    const int class_index = static_cast<int>(response.get_value(row)) - 1;
    return {{class_index, class_index}, {1, 0}};
  }
  // Whether get_class_fractions() can give a second fraction other than 0.
  virtual bool has_fractional_classes() const { return false; }

  Index get_class_count() const { return length(root_concentrations_); }
  template <class Real>
  Real get_logit(const Real* scores, Index class_index) const {
    if (get_class_count() != 2) return scores[class_index];
    return class_index == 1 ? scores[0] : 0;
  }
  // The Dirichlet prior at the root of each meta-tree.
  const Doubles& get_root_concentrations() const { return root_concentrations_; }

 private:
  Doubles count_classes(const Response& response, double pseudocount) const;

  bool has_user_prior_ = false;  // If so, fit() keeps `root_concentrations_`.
  Doubles root_concentrations_;
};

}  // namespace metatrees
#endif
