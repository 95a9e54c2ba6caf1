// The Metropolis-Hastings sampler over meta-tree structures of Nakahara, Saito, Ichijo, Kazama and
// Matsushima (2025), with replica exchange. A proposal descends from the root. It keeps each split
// with probability min(g', max_keep_prob), and otherwise redraws the node's whole subtree from the
// prior.
#ifndef METATREES_MCMC_REDRAW_CHAIN_H
#define METATREES_MCMC_REDRAW_CHAIN_H
#include "mcmc/chain.h"

namespace metatrees {

struct RedrawSettings {
  int burn_in_count;
  int draw_count;
  int temperature_count;  // J: replicas run at inverse temperatures 1 / J, 2 / J, ..., 1.
  double max_keep_prob;   // NaN to adapt it during burn-in.
};

// The draws, trace and acceptance rate are those at inverse temperature 1, after burn-in.
struct RedrawChainResult {
  StructureDraws draws;
  Doubles trace;       // The log marginal likelihood of each draw.
  Doubles swap_rates;  // For each pair of adjacent temperatures.
  double acceptance_rate = 0;
  double max_keep_prob = 0;
};

// `progress_fraction` is this chain's fraction of the total work reported to `runtime`.
RedrawChainResult run_redraw_chain(const SamplingProblem& problem, const RedrawSettings& settings,
                                   Random random, Runtime& runtime, double progress_fraction);

}  // namespace metatrees
#endif
