#include "mcmc/tempering.h"

namespace metatrees {
namespace {

// The constants in this file were chosen empirically.
constexpr Index kStepsPerSwapRound = 64;
// The convergence diagnostics monitor the predictive density at this many evenly spaced rows.
constexpr Index kMonitoredRowCount = 6;
// The overhead of one step, in the units of TreePool::get_cost().
constexpr double kStepCost = 25;
// An allowance for the proposals of greedy initialisation, in the size of the pool's cache.
constexpr double kInitialisationStepCount = 1000;

constexpr int kMaxTemperatureCount = 48;
// Keeps the cumulative communication barrier strictly increasing.
constexpr double kMinBarrierIncrement = 0.01;
// The number of temperature intervals per unit of communication barrier.
constexpr double kIntervalsPerBarrier = 1.6;

// The diagnostics use ranks, so rounding error must not break ties. Rounds to a multiple of 2^-16.
double quantise_log_density(double value) { return std::round(value * 0x1p16) * 0x1p-16; }

std::vector<TreeNode*> initialise_replicas(Index replica_count, const TreeStructures& initial_trees,
                                           TreePool& pool, MetropolisKernel& kernel,
                                           const Runtime& runtime) {
  const bool has_initial_trees = !initial_trees.roots.empty();
  std::vector<TreeNode*> replicas;
  for (Index j = 0; j < replica_count; ++j) {
    TreeNode* root_template = has_initial_trees
                                  ? pool.load_template(initial_trees, initial_trees.roots[j])
                                  : pool.get_leaf_template();
    replicas.push_back(pool.build_subtree(root_template, nullptr));
    pool.clear_templates();
    if (!has_initial_trees) kernel.grow_greedily(replicas[j], runtime);
  }
  return replicas;
}

void record_draw(TreeNode* root, Index row_count, TreePool& pool, RoundResult& result) {
  result.draws.roots.push_back(pool.save_subtree(*root, result.draws));
  result.trace.push_back(root->log_likelihood);
  for (Index i = 0; i < kMonitoredRowCount; ++i) {
    const auto row = static_cast<int>((2 * i + 1) * row_count / (2 * kMonitoredRowCount));
    const double log_density = pool.compute_log_predictive_density(root, row);
    result.log_predictive_densities.push_back(quantise_log_density(log_density));
  }
}

}  // namespace

RoundResult run_tempering_round(const SamplingProblem& problem, const RowSetIndex& row_index,
                                const SplitProposal& proposal, const RoundSettings& settings,
                                const TreeStructures& initial_trees, RoundResult result,
                                Random random, Runtime& runtime, double progress_fraction) {
  const double total_steps = static_cast<double>(settings.steps_per_draw) * settings.draw_count;
  TreePool pool(problem, row_index, total_steps + kInitialisationStepCount);
  MetropolisKernel kernel(problem.split_prior, row_index, proposal, settings.moves, pool, random);
  const Doubles& inverse_temperatures = settings.inverse_temperatures;
  const Index replica_count = length(inverse_temperatures);
  std::vector<TreeNode*> replicas =
      initialise_replicas(replica_count, initial_trees, pool, kernel, runtime);

  // The counts are of the target replica, at inverse temperature 1.
  double target_step_count = 0;
  double target_acceptance_count = 0;
  const auto run_local_steps = [&](Index max_step_count, double annealing_factor) {
    for (Index j = 0; j < replica_count; ++j) {
      const double step_count =
          std::ceil(settings.step_fractions[j] * static_cast<double>(max_step_count));
      const double inverse_temperature = annealing_factor * inverse_temperatures[j];
      double acceptance_count = 0;
      for (Index step = 0; step < static_cast<Index>(step_count); ++step) {
        if (kernel.run_step(replicas[j], inverse_temperature)) ++acceptance_count;
      }
      result.cost += kStepCost * step_count;
      if (j == replica_count - 1) {
        target_step_count += step_count;
        target_acceptance_count += acceptance_count;
      }
    }
  };

  // Even and odd pairs alternate, so a replica keeps its direction until a swap is rejected.
  const Index pair_count = replica_count - 1;
  Doubles swap_attempts(pair_count);
  Doubles swap_acceptances(pair_count);
  Index first_pair = 0;
  const auto attempt_swaps = [&](double annealing_factor) {
    for (Index j = first_pair; j < pair_count; j += 2) {
      const double log_ratio =
          annealing_factor * (inverse_temperatures[j + 1] - inverse_temperatures[j]) *
          (kernel.get_tempered_term(*replicas[j]) - kernel.get_tempered_term(*replicas[j + 1]));
      ++swap_attempts[j];
      if (!random.accept_metropolis(log_ratio)) continue;
      ++swap_acceptances[j];
      std::swap(replicas[j], replicas[j + 1]);
    }
    first_pair = 1 - first_pair;
  };

  for (int draw = 0; draw < settings.draw_count; ++draw) {
    const double annealing_factor =
        std::pow(settings.initial_annealing_factor, 1 - (draw + 1.0) / settings.draw_count);
    for (Index remaining_steps = settings.steps_per_draw; remaining_steps > 0;
         remaining_steps -= kStepsPerSwapRound) {
      runtime.check_cancelled();
      run_local_steps(std::min(remaining_steps, kStepsPerSwapRound), annealing_factor);
      attempt_swaps(annealing_factor);
    }
    runtime.report_progress(progress_fraction / settings.draw_count);
    record_draw(replicas.back(), problem.data.get_row_count(), pool, result);
  }

  result.swap_rates.resize(pair_count);
  for (Index j = 0; j < pair_count; ++j) {
    result.swap_rates[j] = swap_acceptances[j] / std::max(swap_attempts[j], 1.0);
  }
  for (const TreeNode* root : replicas) {
    result.replicas.roots.push_back(pool.save_subtree(*root, result.replicas));
  }
  result.acceptance_rate = target_acceptance_count / std::max(target_step_count, 1.0);
  result.cost += pool.get_cost();
  result.split_count = replicas.back()->split_count;
  const TreeNode* single_leaf = pool.build_subtree(pool.get_leaf_template(), nullptr);
  result.log_likelihood_gain = replicas.back()->log_likelihood - single_leaf->log_likelihood;
  return result;
}

// Spaces the temperatures evenly in cumulative communication barrier, interpolating geometrically.
Doubles adapt_inverse_temperatures(const Doubles& inverse_temperatures, const Doubles& swap_rates,
                                   int temperature_count) {
  if (inverse_temperatures.size() < 2) return inverse_temperatures;
  // A rejection rate r near 1 underestimates the barrier, so it is inflated to r (1 + r^4).
  Doubles barriers{0};
  for (const double swap_rate : swap_rates) {
    const double rejection_rate = 1 - swap_rate;
    barriers.push_back(barriers.back() + kMinBarrierIncrement +
                       rejection_rate * (1 + std::pow(rejection_rate, 4)));
  }
  const double total_barrier = barriers.back();
  if (temperature_count == 0) {
    // One more than the number of intervals, rounded to the nearest integer.
    const auto count = static_cast<int>(1.5 + kIntervalsPerBarrier * total_barrier);
    temperature_count = std::clamp(count, 2, kMaxTemperatureCount);
  }
  Doubles adapted{inverse_temperatures[0]};
  Index j = 0;
  for (Index k = 1; k < temperature_count - 1; ++k) {
    const double barrier = total_barrier * static_cast<double>(k) / (temperature_count - 1);
    while (barriers[j + 1] < barrier) ++j;
    const double fraction = (barrier - barriers[j]) / (barriers[j + 1] - barriers[j]);
    const double ratio = inverse_temperatures[j + 1] / inverse_temperatures[j];
    adapted.push_back(inverse_temperatures[j] * std::pow(ratio, fraction));
  }
  adapted.push_back(1);
  return adapted;
}

}  // namespace metatrees
