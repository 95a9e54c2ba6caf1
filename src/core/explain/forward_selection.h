// Forward selection of regressors for several targets at once, by weighted Gram-Schmidt
// orthogonalisation (orthogonal least squares).
#ifndef METATREES_EXPLAIN_FORWARD_SELECTION_H
#define METATREES_EXPLAIN_FORWARD_SELECTION_H
#include <optional>

#include "common/numbers.h"

namespace metatrees {

// Targets and candidates have one value per element of `weights`. The model starts with an
// intercept. Candidates must be standardised, or of order 1.
class ForwardSelection {
 public:
  ForwardSelection(const Doubles& weights, std::vector<Doubles> targets);

  void add_candidate(Doubles values);
  // Removes the candidates; the regressors that were selected stay in the model.
  void clear_candidates() { candidates_.clear(); }
  // Selects the candidate with the largest sum over targets of squared t statistics, and returns
  // its index in the order of addition. Selects none if that sum is below `min_score`.
  std::optional<Index> select_best_candidate(double min_score);

 private:
  void apply_weights(Doubles& values) const;
  std::vector<Doubles> orthonormalise_targets() const;
  void select_candidate(Index index);

  Doubles sqrt_weights_;
  double total_weight_ = 0;
  // These are multiplied by `sqrt_weights_`. Targets and candidates are orthogonal to the basis.
  std::vector<Doubles> targets_;
  std::vector<Doubles> candidates_;
  std::vector<Doubles> selected_basis_;  // Orthonormal.
};

}  // namespace metatrees
#endif
