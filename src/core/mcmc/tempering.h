// Non-reversible parallel tempering over pruned trees, with deterministic even-odd swaps (Syed,
// Bouchard-Cote, Deligiannidis and Doucet, 2022). A chain runs in rounds; the temperatures and the
// split proposal are adapted only between rounds.
#ifndef METATREES_MCMC_TEMPERING_H
#define METATREES_MCMC_TEMPERING_H
#include "mcmc/chain.h"
#include "mcmc/moves.h"

namespace metatrees {

struct RoundSettings {
  Doubles inverse_temperatures;  // Increasing to 1.
  Doubles step_fractions;        // The fraction of steps_per_draw that each replica runs.
  MoveSettings moves;
  int draw_count;
  Index steps_per_draw;
  // Multiplies all inverse temperatures at the start of the round, and rises geometrically to 1 by
  // its end. A value of 1 disables annealing.
  double initial_annealing_factor;
};

// Apart from `replicas`, `swap_rates` and `cost`, the fields describe inverse temperature 1.
struct RoundResult {
  TreeStructures replicas;  // The final pruned tree at each temperature.
  TreeStructures draws;
  Doubles trace;                     // The log likelihood of each draw.
  Doubles log_predictive_densities;  // For each draw, at a few fixed training rows.
  Doubles swap_rates;                // For each pair of adjacent temperatures.
  double acceptance_rate = 0;
  double cost = 0;                 // In the units of TreePool::get_cost().
  double split_count = 0;          // Of the last draw.
  double log_likelihood_gain = 0;  // Of the last draw over a single leaf.
};

// Replica j starts from tree j of `initial_trees`, or from a greedily grown tree if that is empty.
// The new draws are appended to those in `result`. `progress_fraction` is this round's fraction of
// the total work reported to `runtime`.
RoundResult run_tempering_round(const SamplingProblem& problem, const RowSetIndex& row_index,
                                const SplitProposal& proposal, const RoundSettings& settings,
                                const TreeStructures& initial_trees, RoundResult result,
                                Random random, Runtime& runtime, double progress_fraction);

// Returns `temperature_count` inverse temperatures with equal expected swap rejection rates, given
// the `swap_rates` observed between the current ones. A `temperature_count` of 0 selects the count
// that gives a rejection rate of about 1/2.
Doubles adapt_inverse_temperatures(const Doubles& inverse_temperatures, const Doubles& swap_rates,
                                   int temperature_count);

}  // namespace metatrees
#endif
