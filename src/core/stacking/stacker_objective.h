// The penalised objective of the stacker, for every response type. It is the sum of
//
//   - the likelihood's stacking loss on the out-of-fold rows;
//   - each learner's optimism times its weight, if the folds shared their tuning;
//   - a second-order correction for the few trees that predicted each out-of-fold row;
//   - a normal prior on the parameters.
//
// The parameters are the inputs' log weights before a softmax, their gates, the log of the total
// weight (an inverse temperature; Guo et al., 2017), and a shift of each output.
#ifndef METATREES_STACKING_STACKER_OBJECTIVE_H
#define METATREES_STACKING_STACKER_OBJECTIVE_H
#include "stacking/base_prediction.h"

namespace metatrees {

// All chosen empirically, on the `tune` tables of bench/README.md and on simulations.
struct StackerOptions {
  // Prior means of the log weights, where any other learner's is 0, and their precision.
  double tree_log_weight = 0.7;
  double sparse_log_weight = 0;
  double null_log_weight = -2;
  double log_weight_precision = 0.5;

  bool uses_gating = false;
  double gate_mean = 0.3;
  double gate_precision = 6;
  double reference_variance_probability = 0.7;  // The quantile that variances are relative to.

  // If false, the weights sum to 1 and there is no shift.
  bool fits_scale_and_shift = true;
  double log_total_mean = 0.1;
  double log_total_precision = 8;
  double shift_precision = 20;

  // Inputs are clipped to the response's range, widened on each side by this fraction of it, and to
  // this distance from the pilot learner.
  double range_margin = kInfinity;
  double max_pilot_distance = kInfinity;

  // These bound the cost. The dispersion of the loss is estimated again before each round.
  Index max_row_count = 16000;
  Index max_score_count = 4000000;  // Over the rows, the coupled outputs and the inputs.
  int round_count = 2;
  int iterations_per_round = 20;
};

StackerOptions get_stacker_options(const StackingData& stacking);

// The quantity on which a gate acts. The offset bounds the weight of a variance near 0.
inline double compute_log_relative_variance(double variance, double reference_variance) {
  constexpr double kOffset = 0.2;
  return reference_variance > 0 ? std::log(variance / reference_variance + kOffset) : 0;
}

// The out-of-fold rows, for one group of coupled outputs.
struct StackerInputs {
  std::vector<int> rows;           // Indices into the dataset.
  Doubles scores;                  // By row, then output, then input.
  Doubles log_relative_variances;  // By row, then input.
  Doubles excess_variances;        // Of the trees' score, for each row.
  std::vector<int> is_gated;       // For each input.
  Doubles null_scores;             // For each output: the fixed point of the total weight.
};

struct StackerSolution {
  Doubles weights;
  Doubles gates;
  Doubles intercepts;
};

class StackerObjective {
 public:
  StackerObjective(const StackingData& stacking, const StackerOptions& options, Index first_output,
                   StackerInputs inputs);

  StackerSolution minimise(const Runtime& runtime);

  const Doubles& get_prior_mean() const { return prior_mean_; }
  // Estimates the dispersion and the curvature of the loss at `parameters`.
  void update_loss(const Doubles& parameters);
  // Adds the gradient to `gradient`. Requires update_loss().
  double evaluate(const Doubles& parameters, Doubles& gradient);

 private:
  Index get_gate_index(Index input) const { return input_count_ + input; }
  Index get_log_total_index() const { return 2 * input_count_; }
  Index get_shift_index(Index output) const { return 2 * input_count_ + 1 + output; }

  void load_parameters(const Doubles& parameters);
  // Sets `fractions_` and `scores_` for the i-th row.
  void predict_row(const Doubles& parameters, Index i);

  const StackingData& stacking_;
  StackerOptions options_;
  Index first_output_;
  StackerInputs inputs_;
  Index input_count_;
  Index output_count_;
  Index tree_input_;
  Doubles prior_mean_;
  Doubles prior_precision_;
  Doubles optimism_per_row_;

  StackingLoss loss_;
  Doubles excess_losses_;  // For each row, at a tree weight of 1.

  double total_weight_ = 1;
  Doubles base_fractions_;
  Doubles fractions_;  // The weights at one row, over their total.
  Doubles scores_;
};

}  // namespace metatrees
#endif
