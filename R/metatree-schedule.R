# How long metatree()'s chains run, and on which temperature ladder. Budgets are in work, a count of
# operations, so that the seed determines the result. 1e9 takes 1 to 5 seconds on one core.

# The `strict` criterion is that of Vehtari and others (2021). The `relaxed` one applies once the
# strict work budget would be exceeded. All other settings in this file are chosen empirically.
convergence_criteria <- list(
  strict = list(rhat = 1.01, ess = 400),
  relaxed = list(rhat = 1.05, ess = 200)
)
max_converged_rhat <- 1.1 # Above it, the fit reports that the chains have not converged.

# On `small` data the chains get a large budget to converge in. On `large` data they rarely converge
# in any budget, and their predictions settle early. `extrapolation` is the least work of a round
# whose effective sample size is worth extrapolating.
max_small_data_rows <- 1500
work_budgets <- list(
  small = c(strict = 1.6e9, relaxed = 2.5e9, extrapolation = 2e8, total = 5e9, annealed = 7e9),
  large = c(strict = 5e7, relaxed = 4e8, extrapolation = 3e7, annealed = 1.5e9)
)

# Tempering needs some 100,000 sweeps over the splits of every replica, so one must cost at most
# this.
max_sweep_work <- 4.5e5
max_temperature_count <- 40

# The draws that are recorded: `total` over all chains, and at least `min_per_chain`. On large data,
# only `stored` of them keep their structures.
retained_draws <- c(total = 1000, min_per_chain = 50, stored = 200)

fixed_schedule <- list(
  # Steps are cheaper on fewer rows, so an iteration has `row_steps` / rows of them, within limits.
  row_steps = 20000,
  step_range = c(24, 256),
  burn_in_fractions = c(0, 1 / 8, 1 / 4, 1 / 2, 1) # The ladder is tuned at these points.
)
warm_up_schedule <- list(
  untempered_draws = c(4L, 10L), # For each of two rounds.
  untempered_steps = 50,
  min_replica_count = 5, # If so many are too expensive, no ladder is tried.
  temperature_count = 6L,
  tuning_draws = 20L,
  tuning_steps = c(16, 24) # For each of two rounds.
)
adaptive_schedule <- list(
  min_work = 1e7,
  min_extension_ess = 30, # With less, the draws may still depend on the initial trees.
  extension_factor = 2,
  restart_factor = 6
)
long_schedule <- list(
  # Trees with more than `large_tree_splits` splits use a shorter ladder.
  large_tree_splits = 8,
  large_tree_inverse_temperature = 0.45,
  annealing_start = 0.4,
  burn_in_draws = 50L,
  work_fractions = c(annealing = 0.13, burn_in = 0.09, sampling = 0.78),
  extension_factor = 1.5
)

# Runs for the `burn` and `draws` iterations in `control`.
run_fixed_length <- function(sampler, control) {
  steps <- clamp(fixed_schedule$row_steps %/% nrow(sampler$model$x), fixed_schedule$step_range)
  round_lengths <- diff(round(control$burn * fixed_schedule$burn_in_fractions))
  sampler <- run_round(sampler, round_lengths[1], steps)
  sampler <- initialize_ladder(sampler, control$temperatures)
  for (draws in Filter(function(draws) draws > 0, round_lengths[-1])) {
    sampler <- run_round(sampler, draws, steps)
    sampler <- tune_ladder(sampler, control$temperatures)
  }
  run_round(sampler, control$draws, steps)
}

# Tries short adaptive rounds. If they do not converge, falls back on a long tempered run, or on
# annealed chains (R/metatree-annealing.R) where the trees or the data are too large for that.
run_until_converged <- function(sampler, control) {
  schedule <- warm_up_schedule
  temperature_count <- control$temperatures
  is_large <- nrow(sampler$model$x) > max_small_data_rows
  budgets <- work_budgets[[if (is_large) "large" else "small"]]
  is_too_expensive <- function(sampler, replica_count = length(sampler$inverse_temperatures)) {
    is.null(temperature_count) && replica_count * compute_sweep_work(sampler) > max_sweep_work
  }
  for (draws in schedule$untempered_draws) {
    sampler <- run_round(sampler, draws, schedule$untempered_steps)
  }
  if (is_too_expensive(sampler, schedule$min_replica_count)) {
    return(run_annealed_chains(sampler, control, budgets[["annealed"]]))
  }
  sampler <- initialize_ladder(sampler, temperature_count %||% schedule$temperature_count)
  for (steps in schedule$tuning_steps) {
    sampler <- run_round(sampler, schedule$tuning_draws, steps)
    sampler <- tune_ladder(sampler, temperature_count)
  }
  if (!is_too_expensive(sampler)) {
    sampler <- run_adaptive_rounds(sampler, temperature_count, budgets)
    if (is_large && (sampler$has_converged || has_settled_predictions(sampler))) {
      sampler$max_stored_draws <- ceiling(retained_draws[["stored"]] / sampler$chains)
      return(sampler)
    }
  }
  if (isTRUE(sampler$has_converged)) {
    sampler
  } else if (is_too_expensive(sampler) || (is_large && is.null(temperature_count))) {
    run_annealed_chains(sampler, control, budgets[["annealed"]])
  } else {
    budgets <- work_budgets$small
    work <- max(budgets[["total"]] - sampler$total_work, budgets[["strict"]])
    run_long_tempered_chains(sampler, temperature_count, work)
  }
}

has_settled_predictions <- function(sampler) {
  isTRUE(compute_round_diagnostics(sampler)$rhat <= max_converged_rhat) &&
    isTRUE(estimate_prediction_error(sampler) <= max_prediction_error)
}

# The work for one replica to take a step for each split of its tree.
compute_sweep_work <- function(sampler) {
  sampler$work_per_step / sum(get_step_fractions(sampler)) * get_round_mean(sampler, "splits")
}

get_draws_per_chain <- function(sampler) {
  as.integer(max(retained_draws[["min_per_chain"]], retained_draws[["total"]] %/% sampler$chains))
}

# Runs longer and longer rounds until the chains converge or the budget cannot suffice, and sets
# `has_converged`. The coldest replica takes most steps; the others only supply new modes.
run_adaptive_rounds <- function(sampler, temperature_count, budgets) {
  schedule <- adaptive_schedule
  sampler <- set_inverse_temperatures(sampler, sampler$inverse_temperatures, step_fraction = 0)
  first_work <- max(schedule$min_work, sampler$total_work)
  sampler <- run_round_with_budget(sampler, get_draws_per_chain(sampler), first_work)
  repeat {
    diagnostics <- compute_round_diagnostics(sampler)
    round_work <- sampler$work_per_step * sampler$chains * sampler$draws * sampler$steps
    remaining <- budgets - sampler$total_work
    criterion <- if (round_work > remaining[["strict"]]) "relaxed" else "strict"
    sampler$has_converged <- meets_criterion(diagnostics, convergence_criteria[[criterion]])
    required_work <- round_work
    if (round_work > budgets[["extrapolation"]]) {
      required_work <- round_work * max(convergence_criteria$relaxed$ess / diagnostics$ess - 1, 1)
    }
    if (sampler$has_converged || !isTRUE(required_work < remaining[["relaxed"]])) {
      return(sampler)
    }
    sampler <- tune_ladder(sampler, temperature_count)
    if (isTRUE(diagnostics$ess >= schedule$min_extension_ess)) {
      sampler <- extend_round(sampler, schedule$extension_factor)
    } else {
      next_work <- min(schedule$restart_factor * round_work, remaining[["relaxed"]] / 2)
      sampler <- run_round_with_budget(sampler, sampler$draws, next_work)
    }
  }
}

# For slowly mixing chains: many replicas on a short, dense ladder occupy several modes at once. All
# are annealed again from a single leaf, so that they start in independent modes.
run_long_tempered_chains <- function(sampler, temperature_count, work) {
  schedule <- long_schedule
  ladder <- sampler$inverse_temperatures
  if (is.null(temperature_count)) {
    has_large_trees <- get_round_mean(sampler, "splits") > schedule$large_tree_splits
    hottest <- if (has_large_trees) schedule$large_tree_inverse_temperature else ladder[1]
    ladder <- hottest^seq(1, 0, length.out = max_temperature_count)
  }
  sampler <- set_inverse_temperatures(sampler, 1)
  sampler$replicas <- rep(list(make_single_leaf_tree()), sampler$chains)
  sampler <- set_inverse_temperatures(sampler, ladder, step_fraction = 1)

  budgets <- schedule$work_fractions * work
  sampler <- run_round_with_budget(
    sampler,
    schedule$burn_in_draws,
    budgets[["annealing"]],
    annealing_start = schedule$annealing_start
  )
  sampler <- run_round_with_budget(sampler, schedule$burn_in_draws, budgets[["burn_in"]])
  sampler <- run_round_with_budget(sampler, get_draws_per_chain(sampler), budgets[["sampling"]])
  has_converged <- isTRUE(compute_round_diagnostics(sampler)$rhat <= max_converged_rhat)
  if (has_converged) sampler else extend_round(sampler, schedule$extension_factor)
}

compute_round_diagnostics <- function(sampler) {
  trace <- do.call(cbind, get_round_values(sampler, "trace"))
  compute_chain_diagnostics(trace, collect_monitored_predictions(sampler$results))
}

meets_criterion <- function(diagnostics, criterion) {
  isTRUE(diagnostics$rhat <= criterion$rhat && diagnostics$ess >= criterion$ess)
}
