#include "explain/forward_selection.h"

#include "explain/vector_operations.h"

namespace metatrees {
namespace {

// Numerical tolerances. A target or a candidate is collinear with earlier ones if orthogonalisation
// leaves less than these fractions of its squared norm, or of the total weight, respectively.
constexpr double kTargetCollinearityTolerance = 1e-12;
constexpr double kCandidateCollinearityTolerance = 1e-6;
// Scores within this relative difference are tied, and the earlier candidate wins.
constexpr double kTieTolerance = 1e-9;

void subtract_projection(const Doubles& unit_vector, Doubles& values) {
  add_scaled_vector(values, unit_vector.data(), -dot_vectors(unit_vector, values));
}

Doubles normalise_vector(Doubles values) {
  const double norm = std::sqrt(dot_vectors(values, values));
  for (double& value : values) value /= norm;
  return values;
}

}  // namespace

ForwardSelection::ForwardSelection(const Doubles& weights, std::vector<Doubles> targets)
    : targets_(std::move(targets)) {
  for (const double weight : weights) sqrt_weights_.push_back(std::sqrt(weight));
  total_weight_ = dot_vectors(sqrt_weights_, sqrt_weights_);
  for (Doubles& target : targets_) apply_weights(target);
  add_candidate(Doubles(weights.size(), 1));  // The intercept.
  select_candidate(0);
  clear_candidates();
}

void ForwardSelection::add_candidate(Doubles values) {
  apply_weights(values);
  for (const Doubles& unit_vector : selected_basis_) subtract_projection(unit_vector, values);
  candidates_.push_back(std::move(values));
}

std::optional<Index> ForwardSelection::select_best_candidate(double min_score) {
  const std::vector<Doubles> targets = orthonormalise_targets();
  std::optional<Index> best_index;
  for (Index j = 0; j < length(candidates_); ++j) {
    const double squared_norm = dot_vectors(candidates_[j], candidates_[j]);
    if (squared_norm < kCandidateCollinearityTolerance * total_weight_) continue;
    double score = 0;
    for (const Doubles& target : targets) {
      score += total_weight_ * square(dot_vectors(candidates_[j], target)) / squared_norm;
    }
    if (score < min_score || (best_index && score < min_score * (1 + kTieTolerance))) continue;
    best_index = j;
    min_score = score;
  }
  if (best_index) select_candidate(*best_index);
  return best_index;
}

void ForwardSelection::apply_weights(Doubles& values) const {
  for (Index i = 0; i < length(values); ++i) values[i] *= sqrt_weights_[i];
}

// Each target is scored after removing the earlier ones. With the response last, this avoids
// favouring candidates that correlate with it only through the treatment effect.
std::vector<Doubles> ForwardSelection::orthonormalise_targets() const {
  std::vector<Doubles> basis;
  for (Doubles target : targets_) {
    const double original_squared_norm = dot_vectors(target, target);
    for (const Doubles& unit_vector : basis) subtract_projection(unit_vector, target);
    if (dot_vectors(target, target) > kTargetCollinearityTolerance * original_squared_norm) {
      basis.push_back(normalise_vector(std::move(target)));
    }
  }
  return basis;
}

void ForwardSelection::select_candidate(Index index) {
  Doubles unit_vector = normalise_vector(candidates_[index]);
  for (Doubles& target : targets_) subtract_projection(unit_vector, target);
  for (Doubles& candidate : candidates_) subtract_projection(unit_vector, candidate);
  selected_basis_.push_back(std::move(unit_vector));
}

}  // namespace metatrees
