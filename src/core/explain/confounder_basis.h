// The functions of the covariates that the effect estimator adjusts for, chosen by double selection
// (Belloni, Chernozhukov and Hansen, 2014).
#ifndef METATREES_EXPLAIN_CONFOUNDER_BASIS_H
#define METATREES_EXPLAIN_CONFOUNDER_BASIS_H
#include "explain/effect_data.h"
#include "explain/vector_operations.h"

namespace metatrees {

// Standardised columns and level indicators (the linear terms), then nonlinear functions of those.
// The nuisance predictions are regularised, so they remove only part of a term that affects both
// the treatment and the response, and the remainder is bias. A term is therefore selected if it
// predicts either.
class ConfounderBasis {
 public:
  ConfounderBasis() = default;
  // `weights` and each of `targets` have one value per element of `rows`. The targets are the
  // treatments' linear terms, followed by the response.
  ConfounderBasis(const Covariates& covariates, const std::vector<int>& rows,
                  const Doubles& weights, std::vector<Doubles> targets,
                  double effective_sample_size);

  Index get_linear_term_count() const { return length(linear_terms_); }
  Index size() const { return length(linear_terms_) + length(nonlinear_terms_); }
  // The degrees of freedom charged for selection: 2 log(1 + candidates) per selected term.
  double get_selection_df() const { return selection_df_; }
  // Appends the size() terms of one row of `x` to `output`.
  void append_terms(MatrixView x, Index row, Doubles& output) const;

 private:
  struct LinearTerm {
    Index column = 0;
    double level = 0;  // The level that the term indicates; 0 for a numeric column.
    ScalarStandardiser standardiser;
    double evaluate_row(MatrixView x, Index row) const;
  };

  // A function of the linear terms u = `first` and v = `second`.
  struct NonlinearTerm {
    enum Kind {
      kProduct,      // u v
      kSine,         // sin(kSineFrequency u + offset)
      kStep,         // u > offset
      kHingeProduct  // max(first_sign u, 0) max(second_sign v, 0)
    };
    NonlinearTerm(Kind term_kind, Index first_term, Index second_term, double term_offset = 0)
        : kind(term_kind), first(first_term), second(second_term), offset(term_offset) {}
    Kind kind;
    Index first;
    Index second;
    double offset;
    double first_sign = 1;
    double second_sign = 1;
    double evaluate_row(const double* linear_values) const;
  };

  static std::vector<LinearTerm> list_linear_candidates(const Covariates& covariates,
                                                        const std::vector<int>& rows,
                                                        const Doubles& weights);
  std::vector<NonlinearTerm> list_nonlinear_candidates(double effective_sample_size) const;

  std::vector<LinearTerm> linear_terms_;
  std::vector<NonlinearTerm> nonlinear_terms_;
  double selection_df_ = 0;
};

}  // namespace metatrees
#endif
