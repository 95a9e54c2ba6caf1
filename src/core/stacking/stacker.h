// Stacked generalisation (Wolpert, 1992; Breiman, 1996): the one place where base learners are
// weighted. For each output,
//
//   score = intercept + sum_m w_m(x) s_m(x),   w_m(x) proportional to weight_m v_m(x)^-gate_m,
//
// where the inputs s_m are the learners' scores and the null score, v_m(x) is input m's relative
// variance at the row, and the w_m(x) sum to the sum of the weights. The parameters minimise the
// objective of stacker_objective.h on out-of-fold predictions.
#ifndef METATREES_STACKING_STACKER_H
#define METATREES_STACKING_STACKER_H
#include "stacking/stacker_objective.h"

namespace metatrees {

class Stacker {
 public:
  void fit(const StackingData& stacking, Runtime& runtime);
  // Fills `prediction.stacked` from `prediction.base`.
  void predict(const LearnerLayout& layout, RowPrediction& prediction) const;
  void shift_intercepts(const Doubles& shifts) {
    for (Index output = 0; output < length(shifts); ++output) intercepts_[output] += shifts[output];
  }
  void serialize(Archive& archive);

  // For each learner and then the null model, before gating.
  Span<const double> get_weights(Index output) const {
    return {weights_.data() + output * input_count_, input_count_};
  }
  // The fraction of the weight that belongs to parametric learners.
  double compute_parametric_fraction(const LearnerLayout& layout, Index output) const;

  // The steps of fit(), public so that the objective's gradient can be tested.
  void configure_inputs(const StackingData& stacking, const StackerOptions& options);
  StackerObjective make_objective(const StackingData& stacking, const StackerOptions& options,
                                  Index first_output) const;

 private:
  // Writes `input_count_` values for each output.
  void clip_inputs(const LearnerLayout& layout, const BasePrediction& base,
                   const std::vector<TreeMoments>& moments, double* inputs) const;

  Index input_count_ = 0;
  // Ordered by output, and then by input.
  Doubles weights_;
  Doubles gates_;
  Doubles reference_variances_;  // 0 for an input that is not gated.
  Doubles lower_bounds_;
  Doubles upper_bounds_;

  Doubles intercepts_;  // For each output.
  double max_pilot_distance_ = kInfinity;
  bool centres_inputs_ = false;
};

}  // namespace metatrees
#endif
