#include "explain/confounder_basis.h"

#include "explain/forward_selection.h"

namespace metatrees {
namespace {

// Limits on the size of the basis, all chosen empirically.
constexpr Index kMaxLinearTerms = 60;
constexpr Index kMaxNonlinearTerms = 24;
constexpr double kRowsPerLinearTerm = 8;
constexpr double kRowsPerNonlinearTerm = 16;
constexpr Index kMaxSelectionRows = 4000;  // More rows are thinned for the selection.
// A level gets an indicator if its weight is at least kMinLevelWeight, and at least the total
// weight over kMaxLevelRarity.
constexpr double kMinLevelWeight = 2;
constexpr double kMaxLevelRarity = 500;

// The nonlinear candidates, all chosen empirically. The first three limit how many of the linear
// terms, in order of selection, get squares; products, sines and steps; and hinge products.
constexpr Index kMaxSquaredTerms = 48;
constexpr Index kMaxExpandedTerms = 12;
constexpr Index kMaxHingeTerms = 8;
constexpr double kMinHingeSampleSize = 500;  // Smaller samples cannot resolve hinge products.
constexpr double kMaxProduct = 2 * kMaxStandardScore;
constexpr double kSineFrequency = 2;
constexpr std::array<double, 2> kSinePhases = {0.0, 1.5};
constexpr std::array<double, 3> kStepThresholds = {-0.81, 0.01, 0.81};

template <class T>
std::vector<T> thin_values(const std::vector<T>& values, Index stride) {
  std::vector<T> thinned;
  for (Index i = 0; i < length(values); i += stride) thinned.push_back(values[i]);
  return thinned;
}

// About the largest of `candidate_count` squared t statistics under the null hypothesis, as in the
// risk inflation criterion (Foster and George, 1994).
double compute_selection_penalty(Index candidate_count) {
  return 2 * std::log(1.0 + candidate_count);
}

}  // namespace

// A missing value is imputed by the mean.
double ConfounderBasis::LinearTerm::evaluate_row(MatrixView x, Index row) const {
  const double value = x(row, column);
  if (std::isnan(value)) return 0;
  if (level > 0) return standardiser.standardise_value(value == level ? 1 : 0);
  return clip_standard_score(standardiser.standardise_value(value));
}

double ConfounderBasis::NonlinearTerm::evaluate_row(const double* linear_values) const {
  const double u = linear_values[first];
  const double v = linear_values[second];
  if (kind == kProduct) return std::clamp(u * v, -kMaxProduct, kMaxProduct);
  if (kind == kHingeProduct) return std::max(first_sign * u, 0.0) * std::max(second_sign * v, 0.0);
  if (kind == kSine) return std::sin(kSineFrequency * u + offset);
  return u > offset ? 1 : 0;
}

// Every numeric column, and every level that is not rare.
std::vector<ConfounderBasis::LinearTerm> ConfounderBasis::list_linear_candidates(
    const Covariates& covariates, const std::vector<int>& rows, const Doubles& weights) {
  const MatrixView& x = covariates.x;
  const double min_level_weight = std::max(kMinLevelWeight, sum_values(weights) / kMaxLevelRarity);
  std::vector<LinearTerm> candidates;
  for (Index j = 0; j < x.cols; ++j) {
    const bool is_factor = covariates.level_counts[j] > 0;
    Doubles level_weights(covariates.level_counts[j] + 1);
    for (Index i = 0; is_factor && i < length(rows); ++i) {
      level_weights[static_cast<Index>(x(rows[i], j))] += weights[i];
    }
    for (Index level = 0; level < length(level_weights); ++level) {
      if (is_factor && level_weights[level] < min_level_weight) continue;
      LinearTerm term;
      term.column = j;
      term.level = static_cast<double>(level);
      term.standardiser = fit_standardiser(rows, weights, [&](int i) {
        return level > 0 ? static_cast<double>(x(i, j) == term.level) : x(i, j);
      });
      candidates.push_back(term);
    }
  }
  return candidates;
}

std::vector<ConfounderBasis::NonlinearTerm> ConfounderBasis::list_nonlinear_candidates(
    double effective_sample_size) const {
  std::vector<NonlinearTerm> candidates;
  for (Index j = 0; j < std::min(length(linear_terms_), kMaxSquaredTerms); ++j) {
    const bool is_expanded = j < kMaxExpandedTerms;
    for (Index k = 0; is_expanded && k < j; ++k) {
      candidates.emplace_back(NonlinearTerm::kProduct, j, k);
    }
    if (linear_terms_[j].level > 0) continue;
    const bool has_hinges = j < kMaxHingeTerms && effective_sample_size >= kMinHingeSampleSize;
    for (Index k = 0; has_hinges && k < j; ++k) {
      for (const double first_sign : {-1, 1}) {
        for (const double second_sign : {-1, 1}) {
          NonlinearTerm& term = candidates.emplace_back(NonlinearTerm::kHingeProduct, j, k);
          term.first_sign = first_sign;
          term.second_sign = second_sign;
        }
      }
    }
    candidates.emplace_back(NonlinearTerm::kProduct, j, j);
    if (!is_expanded) continue;
    for (const double phase : kSinePhases) {
      candidates.emplace_back(NonlinearTerm::kSine, j, j, phase);
    }
    for (const double threshold : kStepThresholds) {
      candidates.emplace_back(NonlinearTerm::kStep, j, j, threshold);
    }
  }
  return candidates;
}

ConfounderBasis::ConfounderBasis(const Covariates& covariates, const std::vector<int>& rows,
                                 const Doubles& weights, std::vector<Doubles> targets,
                                 double effective_sample_size) {
  const Index stride = 1 + length(rows) / kMaxSelectionRows;
  const std::vector<int> selection_rows = thin_values(rows, stride);
  for (Doubles& target : targets) target = thin_values(target, stride);
  // The expected score of an irrelevant candidate is 1 per target.
  const auto null_score = static_cast<double>(targets.size());
  ForwardSelection selection(thin_values(weights, stride), std::move(targets));

  const std::vector<LinearTerm> linear_candidates =
      list_linear_candidates(covariates, rows, weights);
  for (const LinearTerm& term : linear_candidates) {
    Doubles values;
    for (const int row : selection_rows) values.push_back(term.evaluate_row(covariates.x, row));
    selection.add_candidate(std::move(values));
  }
  // If every linear candidate fits within the limit, all are included without a test.
  const double max_linear_terms =
      std::min<double>(kMaxLinearTerms, sum_values(weights) / kRowsPerLinearTerm);
  const bool needs_selection = length(linear_candidates) > max_linear_terms;
  const double linear_penalty = compute_selection_penalty(length(linear_candidates));
  while (length(linear_terms_) + 1 <= max_linear_terms) {
    const std::optional<Index> selected =
        selection.select_best_candidate(needs_selection ? null_score + linear_penalty : 0);
    if (!selected) break;
    linear_terms_.push_back(linear_candidates[*selected]);
    if (needs_selection) selection_df_ += linear_penalty;
  }

  selection.clear_candidates();
  const std::vector<NonlinearTerm> nonlinear_candidates =
      list_nonlinear_candidates(effective_sample_size);
  std::vector<Doubles> candidate_values(nonlinear_candidates.size());
  for (const int row : selection_rows) {
    Doubles linear_values;
    append_terms(covariates.x, row, linear_values);
    for (Index j = 0; j < length(nonlinear_candidates); ++j) {
      candidate_values[j].push_back(nonlinear_candidates[j].evaluate_row(linear_values.data()));
    }
  }
  for (Doubles& values : candidate_values) selection.add_candidate(std::move(values));
  const double max_nonlinear_terms =
      std::min<double>(kMaxNonlinearTerms, effective_sample_size / kRowsPerNonlinearTerm);
  const double nonlinear_penalty = compute_selection_penalty(length(nonlinear_candidates));
  while (length(nonlinear_terms_) + 1 <= max_nonlinear_terms) {
    const std::optional<Index> selected =
        selection.select_best_candidate(null_score + nonlinear_penalty);
    if (!selected) break;
    nonlinear_terms_.push_back(nonlinear_candidates[*selected]);
    selection_df_ += nonlinear_penalty;
  }
}

void ConfounderBasis::append_terms(MatrixView x, Index row, Doubles& output) const {
  const Index offset = length(output);
  for (const LinearTerm& term : linear_terms_) output.push_back(term.evaluate_row(x, row));
  for (const NonlinearTerm& term : nonlinear_terms_) {
    output.push_back(term.evaluate_row(&output[offset]));
  }
}

}  // namespace metatrees
