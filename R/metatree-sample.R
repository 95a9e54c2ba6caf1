# Runs the chains of metatree(). Local moves use parallel tempering and run in rounds, between which
# the temperature ladder (Syed and others, 2022) and the split proposals are tuned.
# R/metatree-schedule.R decides the length of each round.

# All of these settings are chosen empirically.
default_chain_count <- 4L

# The relative frequency of each local move, in the order of the C++ enum.
move_weights <- c(
  insert = 28L,
  delete = 34L,
  change = 8L,
  perturb = 12L,
  rotate = 10L,
  swap = 7L,
  transpose = 2L
)

# A node that is reached with less probability than this gets no leaf model, and uses its parent's.
# Local moves store a structure for every draw, so they keep less of each.
min_node_probabilities <- c(redraw = 1e-4, local = 0.01)

ladder_settings <- list(
  # The hottest replica scales a tree's gain in log likelihood to at most `max_tempered_gain`.
  max_tempered_gain = 8,
  max_hottest_inverse_temperature = 0.3,
  # Hot replicas have small trees, so they take fewer steps: see get_step_fractions().
  step_fraction_exponent = 1.5,
  min_step_fraction = 1 / 64
)

# Adds the posterior `tree_sets`, and the sampler's settings and diagnostics as `chains`.
sample_tree_posterior <- function(model, control, seed, threads) {
  if (control$move == "redraw") {
    arguments <- list(model, control, min_node_probabilities[["redraw"]], seed)
    chains <-
      distribute_tasks(control$chains, "run_redraw_chains_cpp", arguments, "Sampling", threads)
  } else {
    run_schedule <- if (is.null(control$draws)) run_until_converged else run_fixed_length
    sampler <- new_sampler(model, seed, threads, control$chains %||% default_chain_count)
    sampler <- run_schedule(sampler, control)
    control$chains <- sampler$chains
    control$draws <- sampler$draws
    control$burn <- control$burn %||% ceiling(sampler$total_steps / sampler$steps - sampler$draws)
    control$temperatures <- length(sampler$inverse_temperatures)
    control$stored_draws <- select_spaced_draws(sampler$draws, sampler$max_stored_draws)
    completed <- complete_sampled_trees(select_round_draws(sampler, control$stored_draws))
    chains <- Map(c, sampler$results, completed)
  }
  model$tree_sets <- make_equally_weighted_tree_sets(chains)
  bind_chains <- function(name) do.call(cbind, lapply(chains, `[[`, name))
  diagnostics <- list(
    trace = bind_chains("trace"),
    predictions = if (control$move == "local") collect_monitored_predictions(chains),
    acceptance = c(bind_chains("acceptance")),
    swap_rate = bind_chains("swap_rate"),
    tuned_max_keep = c(bind_chains("max_keep")) %||% rep(NaN, control$chains)
  )
  model$chains <- c(control, diagnostics)
  model
}

# Gives each draw the same weight. `log_base_weight` lets a later update reweight by evidence.
make_equally_weighted_tree_sets <- function(chains) {
  lapply(chains, function(chain) {
    tree_set <- chain$tree_set
    tree_set$draws <- chain$draws + 1L
    draw_counts <- tabulate(tree_set$draws, length(tree_set$roots))
    tree_set$weight <- draw_counts / (length(chains) * length(tree_set$draws))
    tree_set$log_base_weight <- log(tree_set$weight) - tree_set$log_evidence
    tree_set
  })
}

# An array of draws by chains by monitored rows.
collect_monitored_predictions <- function(results) {
  draw_count <- length(results[[1]]$trace)
  predictions <- unlist(lapply(results, `[[`, "predictions"))
  row_count <- length(predictions) / draw_count / length(results)
  aperm(array(predictions, c(row_count, draw_count, length(results))), c(2, 3, 1))
}

# The largest R-hat and the smallest effective sample size, over the log likelihood `trace` and the
# `predictions` of the monitored rows, with the table of all their `diagnostics`.
compute_chain_diagnostics <- function(trace, predictions = NULL) {
  monitored_count <- length(predictions) / length(trace)
  draws <- array(c(trace, predictions), c(dim(trace), 1 + monitored_count))
  statistics <- apply(draws, 3, compute_convergence_diagnostics_cpp)
  statistics[is.nan(statistics)] <- NA
  prediction_names <- paste0("prediction_", seq_len(monitored_count), recycle0 = TRUE)
  diagnostics <- vctrs::data_frame(
    variable = c("log_likelihood", prediction_names),
    rhat = statistics[1, ],
    ess = statistics[2, ]
  )
  list(rhat = max(diagnostics$rhat), ess = min(diagnostics$ess), diagnostics = diagnostics)
}

# Rounds -------------------------------------------------------------------------------------------

# The state of all chains between rounds. run_round() adds each chain's `results` and `replicas`,
# the `proposal_trees` that split proposals are fitted to, and the last round's `draws` per chain,
# `steps` per draw and `work_per_step`. Work is a count of operations.
new_sampler <- function(model, seed, threads, chains) {
  list(
    model = model,
    seed = seed,
    threads = threads,
    chains = chains,
    inverse_temperatures = 1,
    step_fraction = 1,
    full_rate_split_count = Inf,
    max_stored_draws = Inf, # Of each chain.
    round = 0L,
    total_work = 0,
    total_steps = 0
  )
}

# Runs each chain for `draws` draws of `steps` moves. An `annealing_start` below 1 anneals the round
# from that inverse temperature. The draws are appended to any `previous_results`.
run_round <- function(
  sampler,
  draws,
  steps,
  annealing_start = 1,
  task = "Sampling",
  previous_results = NULL
) {
  sampler$round <- sampler$round + 1L
  steps <- max(1, round(steps))
  round_settings <- list(
    inverse_temperatures = sampler$inverse_temperatures,
    move_weights = move_weights,
    full_rate_split_count = sampler$full_rate_split_count,
    step_fractions = get_step_fractions(sampler),
    draws = draws,
    steps = steps,
    start = annealing_start,
    round = sampler$round
  )
  arguments <- list(
    sampler$model,
    round_settings,
    sampler$replicas,
    sampler$proposal_trees,
    previous_results,
    sampler$seed
  )
  sampler$results <-
    distribute_tasks(sampler$chains, "run_round_cpp", arguments, task, sampler$threads)
  sampler$replicas <- get_round_values(sampler, "replicas")
  sampler$proposal_trees <- c(get_round_values(sampler, "trees"), sampler$replicas)
  work <- sum(unlist(get_round_values(sampler, "work")))
  sampler$draws <- length(sampler$results[[1]]$trace)
  sampler$steps <- steps
  sampler$work_per_step <- work / (sampler$chains * draws * steps)
  sampler$total_steps <- sampler$total_steps + draws * steps
  sampler$total_work <- sampler$total_work + work
  sampler
}

# Keeps the draws of the last round at `indices`.
select_round_draws <- function(sampler, indices) {
  sampler$results <- lapply(sampler$results, function(result) {
    result$trees$roots <- result$trees$roots[indices]
    result$trace <- result$trace[indices]
    result$predictions <- c(matrix(result$predictions, ncol = sampler$draws)[, indices])
    result
  })
  sampler$draws <- length(indices)
  sampler
}

# The indices of at most `max_count` evenly spaced draws, which include the last.
select_spaced_draws <- function(draw_count, max_count) {
  rev(seq(draw_count, 1, by = -max(ceiling(draw_count / max_count), 1)))
}

# Continues the last round until it is `factor` times as long, thinned to the same number of draws.
extend_round <- function(sampler, factor) {
  retained <- rev(round(seq(sampler$draws, factor, by = -factor)))
  thinned_results <- select_round_draws(sampler, retained)$results
  new_draws <- sampler$draws - length(retained)
  run_round(sampler, new_draws, factor * sampler$steps, previous_results = thinned_results)
}

# Runs a round of `draws` draws whose total cost is about `work`.
run_round_with_budget <- function(sampler, draws, work, ...) {
  run_round(sampler, draws, work / (sampler$work_per_step * sampler$chains * draws), ...)
}

# The field `name` of each chain's last result, as a list or averaged over chains.
get_round_values <- function(sampler, name) lapply(sampler$results, `[[`, name)
get_round_mean <- function(sampler, name) rowMeans(do.call(cbind, get_round_values(sampler, name)))

# Extends each sampled, pruned tree to a full structure, and fits its nodes to the rows of `model`.
complete_sampled_trees <- function(sampler, model = sampler$model) {
  trees <- get_round_values(sampler, "trees")
  arguments <- list(model, trees, min_node_probabilities[["local"]], sampler$seed)
  task <- "Computing the posterior"
  distribute_tasks(sampler$chains, "complete_trees_cpp", arguments, task, sampler$threads)
}

make_single_leaf_tree <- function() encode_structures(list(NULL), NULL)

# The temperature ladder ---------------------------------------------------------------------------

# The fraction of a round's steps that each replica takes, from the hottest to the coldest.
get_step_fractions <- function(sampler) {
  tempered <- utils::head(sampler$inverse_temperatures, -1)
  fractions <- sampler$step_fraction * tempered^ladder_settings$step_fraction_exponent
  c(pmax(fractions, ladder_settings$min_step_fraction), 1)
}

# Each replica of the new ladder starts from the tree at the nearest old temperature.
set_inverse_temperatures <- function(
  sampler,
  inverse_temperatures,
  step_fraction = sampler$step_fraction
) {
  find_nearest <- function(target) which.min(abs(log(sampler$inverse_temperatures / target)))
  nearest <- vapply(inverse_temperatures, find_nearest, 1L)
  sampler$replicas <- lapply(sampler$replicas, function(trees) {
    trees$roots <- trees$roots[nearest]
    trees
  })
  previous_total <- sum(get_step_fractions(sampler))
  sampler$inverse_temperatures <- inverse_temperatures
  sampler$step_fraction <- step_fraction
  sampler$work_per_step <- sampler$work_per_step * sum(get_step_fractions(sampler)) / previous_total
  sampler
}

# An inverse temperature at which the best tree so far is barely preferred to a single leaf.
compute_min_inverse_temperature <- function(sampler) {
  max_gain <- max(unlist(get_round_values(sampler, "gain")), 1)
  min(ladder_settings$max_hottest_inverse_temperature, ladder_settings$max_tempered_gain / max_gain)
}

# A geometric ladder.
initialize_ladder <- function(sampler, temperature_count) {
  exponents <- (temperature_count - seq_len(temperature_count)) / max(temperature_count - 1, 1)
  set_inverse_temperatures(sampler, compute_min_inverse_temperature(sampler)^exponents)
}

# Respaces the ladder to equalise swap rates. A NULL `temperature_count` is tuned too.
tune_ladder <- function(sampler, temperature_count) {
  ladder <- sampler$inverse_temperatures
  # The chains may have found a tree with a larger gain, which needs a hotter replica.
  if (length(ladder) > 1) {
    ladder[1] <- min(ladder[1], compute_min_inverse_temperature(sampler))
  }
  swap_rates <- get_round_mean(sampler, "swap_rate")
  ladder <- space_inverse_temperatures_cpp(ladder, swap_rates, temperature_count %||% 0L)
  set_inverse_temperatures(sampler, ladder)
}
