# For trees too large to mix between modes. Independent chains are annealed from a single leaf and
# pooled, and more are added until the Monte Carlo error of the pooled predictions is small. This is
# a relative fixed-width stopping rule.

# The relative Monte Carlo standard error of the predictive density at which sampling stops. A
# standard error e lowers the expected log score by e^2 / 2. For normal noise it is an error of e
# standard deviations in the mean, which raises the CRPS by the same fraction e^2 / 2.
max_prediction_error <- 0.05

# All of these settings are chosen empirically.
prediction_error_settings <- list(row_count = 500, max_draws_per_chain = 16)
annealed_schedule <- list(
  full_rate_split_count = 3, # See MoveSettings in src/core/mcmc/moves.h.
  probe_draws = 4L, # A first round measures the size of the trees and the cost of a step.
  probe_steps = 200,
  steps_per_split = 1500,
  max_chain_work = 5.5e7,
  constant_leaf_factor = 1.5, # Scales the work for leaves without slopes, which need more splits.
  min_chain_steps = 6000, # Even if that exceeds the budget, as may the fewest chains.
  chain_counts = c(min = 8, first_batch = 16, max = 128),
  chain_multiple = 4,
  min_annealing_start = 0.2,
  annealing_draws = 40L,
  annealing_fraction = 0.88, # Of a chain's steps.
  min_total_draws = 64,
  min_draws_per_chain = 4 # The fewest that have a split R-hat.
)

# `work` is the budget for all chains. If `control` has a number of chains, exactly that many run.
run_annealed_chains <- function(sampler, control, work, schedule = annealed_schedule) {
  sampler <- set_inverse_temperatures(sampler, 1)
  sampler$full_rate_split_count <- schedule$full_rate_split_count
  sampler <- run_round(sampler, schedule$probe_draws, schedule$probe_steps)
  work_factor <- if (sampler$model$leaf$linear) 1 else schedule$constant_leaf_factor
  steps <- work_factor * choose_annealed_steps(sampler, schedule)
  counts <- schedule$chain_counts
  multiple <- schedule$chain_multiple
  chain_work <- steps * sampler$work_per_step
  affordable_count <- multiple * floor(work_factor * work / chain_work / multiple)
  max_count <- control$chains %||% clamp(affordable_count, counts[c("min", "max")])
  first_count <- control$chains %||% min(max_count, counts[["first_batch"]])
  draws <- max(schedule$min_draws_per_chain, schedule$min_total_draws %/% first_count)

  sampler <- anneal_chains(sampler, first_count, steps, draws, schedule)
  while (sampler$chains < max_count) {
    error_ratio <- estimate_prediction_error(sampler) / max_prediction_error
    if (!isTRUE(error_ratio > 1)) {
      break
    }
    required_count <- multiple * ceiling(sampler$chains * error_ratio^2 / multiple)
    added_count <- min(required_count, max_count) - sampler$chains
    batch <- anneal_chains(sampler, added_count, steps, draws, schedule)
    sampler$round <- batch$round
    sampler$results <- c(sampler$results, batch$results)
    sampler$chains <- length(sampler$results)
  }
  sampler
}

# The number of steps of each chain, in proportion to the size of the trees of the last round.
choose_annealed_steps <- function(sampler, schedule) {
  split_steps <- schedule$steps_per_split * get_round_mean(sampler, "splits")
  max(min(split_steps, schedule$max_chain_work / sampler$work_per_step), schedule$min_chain_steps)
}

# Replaces the chains of `sampler` by `chain_count` new ones of `steps` steps and `draws` draws.
anneal_chains <- function(sampler, chain_count, steps, draws, schedule) {
  annealing_start <- max(compute_min_inverse_temperature(sampler), schedule$min_annealing_start)
  sampler$chains <- as.integer(chain_count)
  sampler$replicas <- rep(list(make_single_leaf_tree()), chain_count)
  annealing_steps <- schedule$annealing_fraction * steps
  sampler <- run_round(
    sampler,
    schedule$annealing_draws,
    annealing_steps / schedule$annealing_draws,
    annealing_start
  )
  run_round(sampler, as.integer(draws), (steps - annealing_steps) / draws)
}

# The relative Monte Carlo standard error of the pooled chains' leave-one-out predictive density, in
# root mean square over a fixed sample of the training rows. It is estimated from the variance
# between the chains, so it is valid even if none has mixed.
estimate_prediction_error <- function(sampler) {
  settings <- prediction_error_settings
  model <- sampler$model
  draw_indices <- select_spaced_draws(sampler$draws, settings$max_draws_per_chain)
  model$tree_sets <- get_round_values(select_round_draws(sampler, draw_indices), "trees")
  rows <- sample_indices(nrow(model$x), settings$row_count, 0)
  weights <- as.vector(get_leaf_training_rows(model)$weights %||% rep(1, nrow(model$x)))
  weight_changes <- replace(numeric(nrow(model$x)), rows, -pmin(weights[rows], 1))
  runtime_options <- make_runtime_options("Sampling", sampler$threads)
  log_densities <- compute_leave_one_out_cpp(add_checksum(model), weight_changes, runtime_options)
  chain_ids <- rep(seq_len(sampler$chains), each = length(draw_indices))
  compute_relative_error(log_densities[rows, , drop = FALSE], chain_ids)
}

# `log_densities` has a row for each observation, and a column for each element of `chain_ids`.
compute_relative_error <- function(log_densities, chain_ids) {
  densities <- exp(log_densities - apply(log_densities, 1, max))
  chain_sums <- t(rowsum(t(densities), chain_ids))
  relative_deviations <- chain_sums / rowMeans(chain_sums) - 1
  sqrt(mean(relative_deviations^2) / (ncol(chain_sums) - 1))
}
