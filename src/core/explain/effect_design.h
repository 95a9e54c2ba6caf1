// The design matrix and priors of the effect estimator's residual regression. Its columns are
// functions of the treatments, the controls that are balanced between treatment values, and
// products of the two, which allow for heterogeneous effects.
#ifndef METATREES_EXPLAIN_EFFECT_DESIGN_H
#define METATREES_EXPLAIN_EFFECT_DESIGN_H
#include "explain/block_ridge_regression.h"
#include "explain/confounder_basis.h"
#include "explain/treatment_basis.h"

namespace metatrees {

class EffectDesign {
 public:
  // Fits the bases to `rows` of `data`; weights[i] belongs to rows[i].
  EffectDesign(const EffectData& data, const std::vector<int>& rows, const Doubles& weights,
               double effective_sample_size);

  TreatmentBasis& get_basis(Index treatment) { return bases_[treatment]; }
  bool is_estimable(TreatmentValues values) const;
  double get_selection_df() const { return confounders_.get_selection_df(); }

  // The controls of one row, in which the design is affine. In order: the balancing scores (the
  // propensity scores, then the prognostic score), half their squares, and the confounder basis.
  Doubles compute_controls(const Covariates& covariates, Index row) const;
  // Appends one row of the design to `output`. If `blocks` is not null, appends the columns'
  // priors.
  void append_row(TreatmentValues values, const Doubles& controls, Doubles& output,
                  std::vector<PriorBlock>* blocks = nullptr) const;
  // The slope of the fitted value in each control, at the given treatment values. Exact, because
  // each is a unit difference of an affine function.
  Doubles compute_control_slopes(TreatmentValues values, const Doubles& coefficients) const;

 private:
  std::vector<TreatmentBasis> bases_;
  ConfounderBasis confounders_;
  ScalarStandardiser outcome_standardiser_;
  Index propensity_count_ = 0;  // Equals the number of the treatments' linear terms.
  Index modifier_count_ = 0;    // The leading confounder terms that interact with the treatments.
};

}  // namespace metatrees
#endif
