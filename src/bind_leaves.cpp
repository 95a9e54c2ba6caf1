// Bindings that adapt a meta-tree's leaves to the data: their regressors, their prior and their
// noise distribution. Row and column indices are 1-based. A parallel_for() with one task runs it on
// a worker thread, so that the main thread can poll for interrupts.
#include "convert_metatree.h"
#include "mcmc/leaf_prior.h"
#include "mcmc/noise.h"
#include "mcmc/regressor_screening.h"
#include "mcmc/tree_evidence.h"

using namespace metatrees;

namespace {

// The structures sampled per leave-one-out prediction, and the rows per parallel block. Chosen
// empirically.
constexpr Index kWinsorisingStructureCount = 4;
constexpr Index kNoiseFitStructureCount = 6;
constexpr Index kWinsorisingBlockSize = 512;

// The responses before winsorising.
MatrixView read_original_responses(SEXP model) {
  return read_matrix(get_field(get_field(model, "rows"), "y"));
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP screen_regressors_cpp(SEXP x, SEXP y, int max_count) {
  std::vector<int> columns = screen_regressors(read_matrix(x), read_matrix(y), max_count);
  for (int& column : columns) ++column;
  return to_r(columns);
}

// Returns the specification of a Gaussian family. See tune_gaussian_prior().
// [[Rcpp::export(rng = false)]]
SEXP tune_gaussian_prior_cpp(SEXP model, SEXP outcome_moments, SEXP tree_sets, double split_prob,
                             SEXP grid_indices, SEXP runtime_options) {
  const MetatreeTrainingInputs training(model);
  const std::vector<TreeStructures> pilot_trees = read_structures_list(tree_sets);
  const Doubles outcome_means = copy_vector<double>(outcome_moments, "mean");
  const Doubles outcome_sds = copy_vector<double>(outcome_moments, "sd");
  const Span<const int> initial_position = view_vector<int>(grid_indices);
  Runtime runtime = read_runtime(runtime_options);
  GaussianPrior prior;
  runtime.parallel_for(1, [&](Index, int) {
    prior = tune_gaussian_prior(training.data, training.regressor_count, outcome_means, outcome_sds,
                                pilot_trees, split_prob,
                                {initial_position.begin(), initial_position.end()}, runtime);
  });
  Rcpp::RObject precision = to_r(prior.precision);
  precision.attr("dim") = Rcpp::Dimension(training.regressor_count, training.regressor_count);
  Rcpp::RObject scale = to_r(prior.scale);
  scale.attr("dim") = Rcpp::Dimension(training.outcome_count, training.outcome_count);
  return List::create(_["family_name"] = "gaussian", _["mean"] = to_r(prior.mean),
                      _["precision"] = precision, _["df"] = prior.df, _["scale"] = scale,
                      _["grid_indices"] = to_r(prior.grid_position),
                      _["log_evidence"] = prior.log_evidence);
}

// The mean log evidence of `tree_sets`, excluding the base measure, under each of `family_specs`.
// The families must have the same sufficient statistics.
// [[Rcpp::export(rng = false)]]
SEXP compute_tree_evidence_cpp(SEXP model, SEXP family_specs, SEXP tree_sets, double split_prob,
                               SEXP runtime_options) {
  const MetatreeTrainingInputs training(model);
  const std::vector<TreeStructures> pilot_trees = read_structures_list(tree_sets);
  std::vector<std::unique_ptr<ConjugateFamily>> families;
  for (SEXP family_spec : List(family_specs)) families.push_back(read_family(family_spec));
  Runtime runtime = read_runtime(runtime_options);
  Doubles log_evidence;
  runtime.parallel_for(1, [&](Index, int) {
    const TreeEvidence evidence(pilot_trees, training.data, *families[0], split_prob, runtime);
    for (const auto& family : families) {
      log_evidence.push_back(evidence.compute_mean_log_evidence(*family));
    }
  });
  return to_r(log_evidence);
}

// Winsorises the responses of `rows` by their leave-one-out predictive distributions. See
// winsorise_response().
// [[Rcpp::export(rng = false)]]
SEXP clip_responses_cpp(SEXP model, SEXP gaussian_spec, const std::vector<int>& rows,
                        double normal_limit, SEXP runtime_options) {
  const MetatreeTrainingInputs training(model);
  const Metatree fit = read_unverified_metatree(model);
  const auto family = read_family(gaussian_spec);
  const MatrixView y = read_original_responses(model);
  Runtime runtime = read_runtime(runtime_options);
  Doubles winsorised(rows.size());
  const auto winsorise_block = [&](Index begin, Index end, int) {
    LooPredictor predictor(fit, *family, training.data.records);
    for (Index i = begin; i < end; ++i) {
      const int row = rows[i] - 1;
      const auto& components = predictor.predict_row(row, kWinsorisingStructureCount);
      winsorised[i] = winsorise_response(y(row, 0), components, normal_limit);
    }
  };
  parallel_for_blocks(runtime, length(rows), kWinsorisingBlockSize, winsorise_block);
  return to_r(winsorised);
}

// Fits the noise distribution to the leave-one-out residuals of `rows`. See fit_noise_mixture().
// [[Rcpp::export(rng = false)]]
SEXP fit_noise_mixture_cpp(SEXP model, SEXP gaussian_spec, const std::vector<int>& rows,
                           const std::vector<double>& sampling_weights, double min_scale,
                           SEXP runtime_options) {
  const MetatreeTrainingInputs training(model);
  const Metatree fit = read_unverified_metatree(model);
  const auto family = read_family(gaussian_spec);
  const MatrixView y = read_original_responses(model);
  Runtime runtime = read_runtime(runtime_options);
  NoiseFit noise;
  runtime.parallel_for(1, [&](Index, int) {
    const PackedRows& records = training.data.records;
    LooPredictor predictor(fit, *family, records);
    std::vector<LooObservation> observations;
    observations.reserve(rows.size());
    for (Index i = 0; i < length(rows); ++i) {
      const int row = rows[i] - 1;
      observations.push_back({y(row, 0), sampling_weights.at(i) * records.weight[row],
                              predictor.predict_row(row, kNoiseFitStructureCount)});
    }
    noise = fit_noise_mixture(observations, min_scale, runtime);
  });
  const NoiseMixture& mixture = noise.mixture;
  return List::create(_["weight"] = to_r(mixture.weight), _["shift"] = to_r(mixture.shift),
                      _["scale"] = to_r(mixture.scale), _["log_score"] = noise.log_score);
}
