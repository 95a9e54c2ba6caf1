#' Leave-one-out scores of a meta-tree
#'
#' `loo::loo()` estimates the log score of each row under the fit to the other rows. Within a
#' structure that is exact: it is the evidence of all rows divided by the evidence without this row,
#' with the thresholds and the leaf prior held fixed. Pareto-smoothed importance sampling then
#' reweights a chain's structures. Supplied structures are summed exactly, so their Pareto k and
#' Monte Carlo error are 0.
#'
#' `p_loo` is the log predictive density of the rows under the full fit, minus `elpd_loo`. If a fit
#' adds bounds, a discrete support or a noise mixture to its leaves, that density includes them, and
#' `p_loo` is computed from the leaves alone. For a forest, use [held_out()].
#'
#' Weights are read as the fit read them. A row with a frequency weight of 3 is three observations.
#' A row with an importance weight is left out whole, together with any copies of it, and its scores
#' are multiplied by its weight relative to the mean.
#'
#' @param x A fit from [metatree()].
#' @param ... Passed to [loo::loo()].
#' @returns A `psis_loo` object.
#' @name loo.metatree
#' @examplesIf rlang::is_installed("loo")
#' loo::loo(metatree(mpg ~ wt, mtcars, seed = 1))
#' @exportS3Method loo::loo
loo.metatree <- function(x, ...) {
  model <- get_model(x, arg = "x")
  observations <- describe_loo_observations(model)
  draw_indices <- get_structure_draw_indices(model)
  counts <- observations$counts
  check_output_size(sum(counts), length(draw_indices), 3, advice = "Use fewer draws or rows.")
  observation_rows <- rep(seq_along(counts), counts)

  # Observations by structures: the log evidence, minus that after a change in each row's weight.
  runtime_options <- make_runtime_options("Computing leave-one-out scores")
  compute_log_ratios <- function(weight_changes) {
    log_ratios <- compute_leave_one_out_cpp(model, weight_changes * (counts > 0), runtime_options)
    log_ratios[observation_rows, , drop = FALSE]
  }
  log_base_measures <- compute_log_base_measure_cpp(model$family, get_leaf_training_rows(model))
  log_base_measures <- log_base_measures[observation_rows]
  full_log_densities <- log_base_measures - compute_log_ratios(1)
  weighted_log_likelihoods <- log_base_measures + compute_log_ratios(-observations$weights)

  log_likelihoods <- t(weighted_log_likelihoods[, draw_indices, drop = FALSE])
  efficiencies <- compute_relative_efficiencies(log_likelihoods, c(col(draw_indices)))
  result <- suppressWarnings(loo::loo(log_likelihoods, r_eff = efficiencies, ...))
  # The likelihood of an observation of weight w is not its density, which has weight 1.
  is_weighted <- any(observations$weights[observation_rows] != 1)
  loo_log_densities <- weighted_log_likelihoods -
    if (is_weighted) compute_log_ratios(1 - observations$weights) else 0
  structure_weights <- get_structure_values(model, "weight")
  is_exact <- isTRUE(model$has_supplied_structures)
  if (is_exact) {
    result$pointwise[, "elpd_loo"] <-
      compute_log_mean_exp(loo_log_densities - weighted_log_likelihoods, structure_weights) -
      compute_log_mean_exp(-weighted_log_likelihoods, structure_weights)
    result$pointwise[, "mcse_elpd_loo"] <- 0
    result$diagnostics$n_eff[] <- length(draw_indices)
  } else if (is_weighted) {
    smoothed <- suppressWarnings(loo::psis(-log_likelihoods, r_eff = efficiencies))
    log_terms <- t(stats::weights(smoothed)) + loo_log_densities[, draw_indices, drop = FALSE]
    result$pointwise[, "elpd_loo"] <- compute_log_mean_exp(log_terms, rep(1, ncol(log_terms)))
  }

  leaf_lpd <- compute_log_mean_exp(full_log_densities, structure_weights)
  score_weights <- observations$score_weights[observation_rows]
  score_weights <- score_weights / mean(score_weights)
  result$pointwise[, "mcse_elpd_loo"] <- score_weights * result$pointwise[, "mcse_elpd_loo"]
  finalize_loo(
    result,
    lpd = score_weights * compute_log_score(predictive(x), model$rows$y)[observation_rows],
    p_loo = score_weights * (leaf_lpd - result$pointwise[, "elpd_loo"]),
    has_bounded_ratios = is_exact | has_bounded_importance_ratios(log_likelihoods)
  )
}

# For each of the model's rows: the `counts` of observations that are left out at it, the `weights`
# that each of those has in the leaves, and their relative `score_weights`. Copies of an observation
# are left out together, at the first of them.
describe_loo_observations <- function(model) {
  ones <- rep(1, nrow(model$x))
  weights <- model$rows$weights
  leaf_weights <- as.vector(get_leaf_training_rows(model)$weights %||% ones)
  has_counted_rows <- is_frequency_weights(weights) &&
    (is.null(model$rows$effective_weights) || is.null(discount_duplicate_rows(model)))
  if (has_counted_rows) {
    counts <- as.vector(weights %||% ones)
    return(list(counts = counts, weights = leaf_weights / counts, score_weights = ones))
  }
  distinct <- summarise_identical_rows(model)
  ids <- distinct$row_ids
  list(
    counts = distinct$observation_counts[ids] * !duplicated(ids),
    weights = (sum_by_id(leaf_weights, ids) / distinct$observation_counts)[ids],
    score_weights = distinct$observation_weights[ids]
  )
}

#' @exportS3Method loo::loo
loo.metaforest <- function(x, ...) {
  abort_metatrees(
    "A forest has no posterior draws to reweight, but it stores out-of-fold predictions.",
    i = "Use {.code assess(held_out(fit))}."
  )
}

# Above this, an estimate is unreliable (Vehtari, Gelman and Gabry, 2017).
max_reliable_pareto_k <- 0.7

# Importance ratios whose mean exceeds this fraction of their maximum are treated as bounded. Chosen
# empirically.
min_bounded_ratio_mean <- 0.5

# `log_likelihoods` has draws by observations. A constant column has an efficiency of 1.
compute_relative_efficiencies <- function(log_likelihoods, chain_ids) {
  likelihoods <- exp(sweep(log_likelihoods, 2, apply(log_likelihoods, 2, max)))
  efficiencies <- loo::relative_eff(likelihoods, chain_ids)
  replace(efficiencies, !is.finite(efficiencies), 1)
}

# log(sum(weights * exp(row))) for each row of `log_values`, without overflow.
compute_log_mean_exp <- function(log_values, weights) {
  log_terms <- sweep(log_values, 2, log(weights), `+`)
  row_maxima <- log_terms[cbind(seq_len(nrow(log_terms)), max.col(log_terms, "first"))]
  row_maxima + log(rowSums(exp(log_terms - row_maxima)))
}

# The Pareto fit depends on the shape of the largest importance ratios, not on their size. Repeated
# structures give tied ratios, on which the fit fails even if none is far above the mean.
has_bounded_importance_ratios <- function(log_likelihoods) {
  relative_ratios <- exp(-sweep(log_likelihoods, 2, apply(log_likelihoods, 2, min)))
  colMeans(relative_ratios) > min_bounded_ratio_mean
}

# loo::loo() treats each structure as a draw of all parameters. This substitutes the fit's own log
# predictive density `lpd`, in which the leaf parameters are integrated out, and the matching
# `p_loo`.
finalize_loo <- function(result, lpd, p_loo, has_bounded_ratios) {
  pareto_k <- result$diagnostics$pareto_k
  pareto_k[has_bounded_ratios] <- pmin(pareto_k[has_bounded_ratios], 0)
  result$diagnostics$pareto_k <- pareto_k
  pointwise <- result$pointwise
  pointwise[, "p_loo"] <- p_loo
  pointwise[, "elpd_loo"] <- lpd - p_loo
  pointwise[, "looic"] <- -2 * pointwise[, "elpd_loo"]
  pointwise[, colnames(pointwise) == "influence_pareto_k"] <- pareto_k
  result$pointwise <- pointwise
  for (name in rownames(result$estimates)) {
    values <- pointwise[, name]
    result$estimates[name, ] <- c(sum(values), sqrt(length(values) * stats::var(values)))
    result[paste0(c("", "se_"), name)] <- as.list(unname(result$estimates[name, ]))
  }
  unreliable_count <- sum(pareto_k > max_reliable_pareto_k)
  if (unreliable_count > 0) {
    cli::cli_warn(c(
      "The estimate for {unreliable_count} row{?s} is unreliable: {?its/their} Pareto k is above \\
      {format(max_reliable_pareto_k)}.",
      i = "See {.fn loo::pareto_k_ids}. Use more draws, or refit without each such row."
    ))
  }
  result
}
