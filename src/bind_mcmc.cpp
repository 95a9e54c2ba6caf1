// Bindings for the MCMC samplers. `chain_ids` holds the 1-based numbers of the chains to run. A
// chain's random stream depends on `seed` and its number, and not on the thread or process that
// runs it. `tolerance` is as for compute_tree_posterior().
#include "convert_metatree.h"
#include "mcmc/completion.h"
#include "mcmc/diagnostics.h"
#include "mcmc/redraw_chain.h"
#include "mcmc/tempering.h"

using namespace metatrees;

namespace {

// The index of the random stream of draw_prior_trees_cpp().
constexpr int kPriorTreeStream = -3;

// Owns the objects that a SamplingProblem refers to.
struct SamplerContext {
  SamplerContext(SEXP model, SEXP runtime_options)
      : training(model),
        runtime(read_runtime(runtime_options)),
        split_prior(training.data.features, training.prior, runtime) {}

  SamplingProblem get_problem() const { return {split_prior, training.data, *training.family}; }

  TreePosterior compute_posterior(StructureDraws& draws, double tolerance) const {
    return compute_tree_posterior(draws.structures, training.data, *training.family,
                                  training.prior.split_prob, /*log_base_weights=*/{}, tolerance,
                                  runtime);
  }

  MetatreeTrainingInputs training;
  Runtime runtime;
  SplitPrior split_prior;
};

RedrawSettings read_redraw_settings(SEXP control) {
  RedrawSettings settings{};
  settings.burn_in_count = read_field<int>(control, "burn");
  settings.draw_count = read_field<int>(control, "draws");
  settings.temperature_count = read_field<int>(control, "temperatures");
  settings.max_keep_prob = read_field<double>(control, "max_keep");
  return settings;
}

RoundSettings read_round_settings(SEXP list) {
  RoundSettings settings{};
  settings.inverse_temperatures = copy_vector<double>(list, "inverse_temperatures");
  settings.step_fractions = copy_vector<double>(list, "step_fractions");
  settings.moves.weights = copy_vector<int>(list, "move_weights");
  settings.moves.full_rate_split_count = read_field<double>(list, "full_rate_split_count");
  settings.draw_count = read_field<int>(list, "draws");
  settings.steps_per_draw = static_cast<Index>(read_field<double>(list, "steps"));
  settings.initial_annealing_factor = read_field<double>(list, "start");
  return settings;
}

// Reads the fields of write_round_result() to which a later round appends.
RoundResult read_round_draws(SEXP list) {
  RoundResult result;
  result.draws = read_structures(get_field(list, "trees"));
  result.trace = copy_vector<double>(list, "trace");
  result.log_predictive_densities = copy_vector<double>(list, "predictions");
  return result;
}

List write_round_result(const RoundResult& result) {
  return List::create(_["replicas"] = write_structures(result.replicas),
                      _["trees"] = write_structures(result.draws), _["trace"] = to_r(result.trace),
                      _["predictions"] = to_r(result.log_predictive_densities),
                      _["swap_rate"] = to_r(result.swap_rates),
                      _["acceptance"] = result.acceptance_rate, _["work"] = result.cost,
                      _["splits"] = result.split_count, _["gain"] = result.log_likelihood_gain);
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP run_redraw_chains_cpp(const std::vector<int>& chain_ids, SEXP model, SEXP control,
                           double tolerance, double seed, SEXP runtime_options) {
  SamplerContext context(model, runtime_options);
  const RedrawSettings settings = read_redraw_settings(control);
  const Index chain_count = length(chain_ids);
  const double progress_fraction = 1 / static_cast<double>(chain_count);
  std::vector<RedrawChainResult> chains(chain_count);
  std::vector<TreePosterior> posteriors(chain_count);
  context.runtime.parallel_for(chain_count, [&](Index c, int) {
    const Random random(read_seed(seed), chain_ids[c]);
    chains[c] = run_redraw_chain(context.get_problem(), settings, random, context.runtime,
                                 progress_fraction);
    posteriors[c] = context.compute_posterior(chains[c].draws, tolerance);
  });
  List results(chain_count);
  for (Index c = 0; c < chain_count; ++c) {
    // Moving frees each chain's memory as soon as it has been copied to R.
    const RedrawChainResult chain = std::move(chains[c]);
    const TreePosterior posterior = std::move(posteriors[c]);
    results[c] =
        List::create(_["tree_set"] = write_tree_set(chain.draws.structures, posterior),
                     _["draws"] = to_r(chain.draws.structure_indices),
                     _["trace"] = to_r(chain.trace), _["swap_rate"] = to_r(chain.swap_rates),
                     _["acceptance"] = chain.acceptance_rate, _["max_keep"] = chain.max_keep_prob);
  }
  return results;
}

// Runs one round of parallel tempering. `replicas` has each chain's initial trees, or is empty in
// the first round. The split proposal is estimated from `proposal_trees`. The draws are appended to
// each chain's entry of `previous_results`, unless that is NULL.
// [[Rcpp::export(rng = false)]]
SEXP run_round_cpp(const std::vector<int>& chain_ids, SEXP model, SEXP round_settings,
                   SEXP replicas, SEXP proposal_trees, SEXP previous_results, double seed,
                   SEXP runtime_options) {
  SamplerContext context(model, runtime_options);
  const RoundSettings settings = read_round_settings(round_settings);
  const RowSetIndex row_index(context.split_prior, context.runtime);
  const SplitProposal proposal(context.split_prior, row_index,
                               read_structures_list(proposal_trees));
  const std::vector<TreeStructures> initial_trees = read_structures_list(replicas);
  const TreeStructures no_trees;
  const uint64_t round_key = derive_key(read_seed(seed), read_field<int>(round_settings, "round"));
  const Index chain_count = length(chain_ids);
  const double progress_fraction = 1 / static_cast<double>(chain_count);
  std::vector<RoundResult> rounds(chain_count);
  if (Rf_isNull(previous_results) == 0) {
    for (Index c = 0; c < chain_count; ++c) {
      rounds[c] = read_round_draws(VECTOR_ELT(previous_results, chain_ids[c] - 1));
    }
  }
  context.runtime.parallel_for(chain_count, [&](Index c, int) {
    const TreeStructures& trees =
        initial_trees.empty() ? no_trees : initial_trees[chain_ids[c] - 1];
    const Random random(round_key, chain_ids[c]);
    rounds[c] =
        run_tempering_round(context.get_problem(), row_index, proposal, settings, trees,
                            std::move(rounds[c]), random, context.runtime, progress_fraction);
  });
  List results(chain_count);
  for (Index c = 0; c < chain_count; ++c) results[c] = write_round_result(rounds[c]);
  return results;
}

// Completes each chain's `pruned_trees` to structures, and computes their posterior over prunings.
// [[Rcpp::export(rng = false)]]
SEXP complete_trees_cpp(const std::vector<int>& chain_ids, SEXP model, SEXP pruned_trees,
                        double tolerance, double seed, SEXP runtime_options) {
  SamplerContext context(model, runtime_options);
  const std::vector<TreeStructures> trees = read_structures_list(pruned_trees);
  const Index chain_count = length(chain_ids);
  std::vector<StructureDraws> draws(chain_count);
  std::vector<TreePosterior> posteriors(chain_count);
  parallel_for_blocks(context.runtime, chain_count, 1, [&](Index c, Index, int) {
    // The negative index distinguishes this stream from that of the chain's sampler.
    const Random random(read_seed(seed), -chain_ids[c]);
    draws[c] =
        complete_trees(context.split_prior, trees[chain_ids[c] - 1], random, context.runtime);
    posteriors[c] = context.compute_posterior(draws[c], tolerance);
  });
  List results(chain_count);
  for (Index c = 0; c < chain_count; ++c) {
    // Moving frees each chain's memory as soon as it has been copied to R.
    const StructureDraws chain_draws = std::move(draws[c]);
    const TreePosterior posterior = std::move(posteriors[c]);
    results[c] = List::create(_["tree_set"] = write_tree_set(chain_draws.structures, posterior),
                              _["draws"] = to_r(chain_draws.structure_indices));
  }
  return results;
}

// See adapt_inverse_temperatures().
// [[Rcpp::export(rng = false)]]
SEXP space_inverse_temperatures_cpp(const std::vector<double>& inverse_temperatures,
                                    const std::vector<double>& swap_rates, int temperature_count) {
  return to_r(adapt_inverse_temperatures(inverse_temperatures, swap_rates, temperature_count));
}

// Returns R-hat and the effective sample size of `draws`, a matrix with a column per chain.
// [[Rcpp::export(rng = false)]]
SEXP compute_convergence_diagnostics_cpp(SEXP draws) {
  const ConvergenceDiagnostics diagnostics = compute_convergence_diagnostics(read_matrix(draws));
  return to_r(Doubles{diagnostics.rhat, diagnostics.ess});
}

// Returns a tree set of pruned trees from the prior, without node models.
// [[Rcpp::export(rng = false)]]
SEXP draw_prior_trees_cpp(SEXP model, int tree_count, double seed, SEXP runtime_options) {
  SamplerContext context(model, runtime_options);
  const Random random(read_seed(seed), kPriorTreeStream);
  TreeStructures trees;
  context.runtime.parallel_for(1, [&](Index, int) {
    trees = draw_prior_trees(context.split_prior, tree_count, random, context.runtime);
  });
  return write_tree_set(trees, TreePosterior());
}
