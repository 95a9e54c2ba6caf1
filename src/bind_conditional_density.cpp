// A test hook for the objective of the conditional density's linear pool.
#include "calibration/linear_pool.h"
#include "convert.h"

using namespace metatrees;

// `likelihoods` has a row for each of `row_weights`. It and `crps` have a column for each estimate.
// [[Rcpp::export(rng = false)]]
SEXP evaluate_pool_objective_cpp(const std::vector<double>& logits, SEXP likelihoods,
                                 const std::vector<double>& row_weights, SEXP crps,
                                 double crps_factor, const std::vector<double>& pseudocounts) {
  const MatrixView likelihood_matrix = read_matrix(likelihoods);
  const MatrixView crps_matrix = read_matrix(crps);
  check_integrity(length(logits) == kEstimateCount && length(pseudocounts) == kEstimateCount);
  check_integrity(likelihood_matrix.rows == length(row_weights) &&
                  likelihood_matrix.cols == kEstimateCount);
  check_integrity(crps_matrix.rows == kEstimateCount && crps_matrix.cols == kEstimateCount);
  PoolObjective objective;
  objective.crps_factor = crps_factor;
  for (const double weight : row_weights) objective.likelihoods.push_back({weight, {}});
  for (Index e = 0; e < kEstimateCount; ++e) {
    objective.pseudocounts[e] = pseudocounts[e];
    for (Index f = 0; f < kEstimateCount; ++f) objective.crps[e][f] = crps_matrix(e, f);
    for (Index i = 0; i < likelihood_matrix.rows; ++i)
      objective.likelihoods[i].values[e] = likelihood_matrix(i, e);
  }
  Doubles gradient;
  const double loss = objective.evaluate(logits, gradient);
  return List::create(_["loss"] = loss, _["gradient"] = to_r(gradient));
}
