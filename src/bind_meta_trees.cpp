// The meta-trees' use of features, and a test hook for the split scores.
#include <array>

#include "convert_archive.h"
#include "ensemble/response_types.h"
#include "learners/meta_trees/meta_trees_learner.h"
#include "learners/meta_trees/split_evidence.h"

using namespace metatrees;

namespace {

// A row-major copy of `matrix`, with a row stride of kFloatPadding.
Floats pad_split_test_rows(const MatrixView& matrix) {
  check_integrity(matrix.cols <= kFloatPadding);
  Floats padded(matrix.rows * kFloatPadding);
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j)
      padded[i * kFloatPadding + j] = static_cast<float>(matrix(i, j));
  }
  return padded;
}

// Each method returns kCandidateCount rows of kFloatPadding scores.
struct SplitEvidenceProblem {
  NodeRows node;
  Floats thresholds;
  Floats responses;
  Floats weights;

  Floats score_lines(bool allows_slope, SplitEvidencePrior prior) const {
    Floats sums((kCandidateCount + 1) * kLineSumCount * kFloatPadding);
    accumulate_line_sums(node, weights.data(), responses.data(), thresholds.data(),
                         kCandidateCount + 1, sums.data());
    const Floats slope_flags(kFloatPadding, allows_slope ? 1 : 0);
    Floats scores(kCandidateCount * kFloatPadding);
    compute_line_evidence(sums.data(), kFloatPadding, slope_flags.data(), prior, scores.data());
    return scores;
  }

  Floats score_regressions(Index column_count, SplitEvidencePrior prior) const {
    const std::vector<int> columns = make_index_sequence(column_count);
    Floats scores(kCandidateCount * kFloatPadding);
    Floats scratch;
    for (const int j : columns) {
      std::array<SplitCandidate, kCandidateCount> candidates{};
      for (Index c = 0; c < kCandidateCount; ++c)
        candidates[c] = {j, thresholds[c * kFloatPadding + j], 0};
      compute_regression_evidence(node, weights.data(), responses.data(), columns, prior, scratch,
                                  candidates.data());
      for (Index c = 0; c < kCandidateCount; ++c)
        scores[c * kFloatPadding + j] = candidates[c].score;
    }
    return scores;
  }

  Floats score_classes(const Floats& concentrations) const {
    const Index class_count = length(concentrations);
    std::vector<int> classes;
    for (const float response : responses) {
      check_integrity(response >= 0 && response < static_cast<float>(class_count));
      classes.push_back(static_cast<int>(response));
    }
    Floats sums((kCandidateCount + 1) * (class_count + 1) * kFloatPadding);
    accumulate_slot_sums(node, weights.data(), classes.data(), weights.data(), 1, class_count,
                         thresholds.data(), sums.data());
    Floats scores(kCandidateCount * kFloatPadding);
    compute_dirichlet_evidence(sums.data(), kFloatPadding, concentrations, 1, scores.data());
    return scores;
  }

  Floats score_counts(float shape, float rate) const {
    std::vector<int> slots;
    Floats amounts;
    for (Index i = 0; i < length(responses); ++i) {
      slots.insert(slots.end(), {0, 1});
      amounts.insert(amounts.end(), {weights[i] * responses[i], weights[i]});
    }
    Floats sums((kCandidateCount + 1) * 3 * kFloatPadding);
    accumulate_slot_sums(node, weights.data(), slots.data(), amounts.data(), 2, 2,
                         thresholds.data(), sums.data());
    Floats scores(kCandidateCount * kFloatPadding);
    compute_gamma_evidence(sums.data(), kFloatPadding, shape, rate, 1, scores.data());
    return scores;
  }
};

}  // namespace

// `parameters` are those of the meta-trees learner.
// [[Rcpp::export(rng = false)]]
SEXP compute_tree_usage_cpp(SEXP parameters, SEXP likelihood, int feature_count, SEXP run) {
  Runtime runtime = read_runtime(run);
  const auto learner = load_from_r<MetaTreesLearner>(parameters);
  const auto named = load_from_r<NamedLikelihood>(likelihood);
  return to_r(learner.compute_feature_usage(*named.likelihood, feature_count, runtime));
}

// A score for each of `thresholds`, which has kCandidateCount rows and a column for each column of
// `x`. `prior` has the concentrations for the "categorical" model, whose `y` counts from 0; the
// shape and rate for "poisson"; and the shape and slope precision for "mean", "line" and
// "regression".
// [[Rcpp::export(rng = false)]]
SEXP score_splits_cpp(const std::string& model, SEXP x, SEXP thresholds,
                      const std::vector<float>& y, const std::vector<float>& weights,
                      const std::vector<float>& prior) {
  const MatrixView features = read_matrix(x);
  const MatrixView threshold_matrix = read_matrix(thresholds);
  check_integrity(threshold_matrix.rows == kCandidateCount && length(prior) >= 2);
  check_integrity(features.rows > 0 && length(y) == features.rows && weights.size() == y.size());
  const Floats values = pad_split_test_rows(features);
  std::vector<int> rows = make_index_sequence(features.rows);
  const NodeRows node{values.data(), kFloatPadding, rows};
  SplitEvidenceProblem problem{node, pad_split_test_rows(threshold_matrix), y, weights};
  problem.thresholds.resize((kCandidateCount + 1) * kFloatPadding,
                            std::numeric_limits<float>::infinity());

  const SplitEvidencePrior gaussian_prior{prior[0], prior[1], 1};
  Floats scores;
  if (model == "categorical") {
    scores = problem.score_classes(prior);
  } else if (model == "poisson") {
    scores = problem.score_counts(prior[0], prior[1]);
  } else if (model == "regression") {
    scores = problem.score_regressions(features.cols, gaussian_prior);
  } else {
    scores = problem.score_lines(model == "line", gaussian_prior);
  }
  Rcpp::NumericMatrix out = allocate_matrix(kCandidateCount, features.cols);
  for (Index j = 0; j < features.cols; ++j) {
    for (Index c = 0; c < kCandidateCount; ++c)
      out[j * kCandidateCount + c] = scores[c * kFloatPadding + j];
  }
  return out;
}
