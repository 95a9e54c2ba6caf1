#' Summaries of tree models
#'
#' For a [metatree()], the assumptions about the response and the sampler's convergence diagnostics.
#' R-hat is rank-normalised and split, and the effective sample size is the bulk one (Vehtari and
#' others, 2021). Each is the worst over the log likelihood and the predictive densities of six
#' training rows. Above an R-hat of 1.1 the summary reports that the chains have not converged. The
#' pooled chains still predict well, but split probabilities are imprecise.
#'
#' For a [metaforest()], the mean [assess()] scores of its [held_out()] predictions.
#'
#' For one numeric outcome or counts, both also compare the mean prediction of the training rows
#' with their mean response. Above 4,000 rows, the first is estimated from a sample.
#'
#' @param object A fit.
#' @param level The level of the regions that are scored.
#' @param ... Unused.
#' @returns A list with a `print()` method. `means` has the `predicted` and the `observed` mean, or
#'   is `NULL`. For a meta-tree it has `acceptance` and `max_keep` by
#'   chain, `swap_rates` between adjacent temperatures, `rhat`, `ess`, the `diagnostics` of each
#'   monitored variable, `structures` and `effective_structures`. For a forest it has:
#'   * `scores`: the mean scores, and `scored`: the number of rows scored.
#'   * `members`: each base learner's fraction of the stacking weight. `trees` is the meta-trees,
#'     `process` the Gaussian process, `network` the neural network and `constant` the null model.
#'     `smooth` has all of the weight if the smooth model was chosen; see [metaforest()].
#'   * `shape`: the weights of the conditional density's components, or `NULL` if the fit has none.
#'     `members` is the base learners' density; `held-out errors` and `held-out responses` are the
#'     densities estimated from out-of-fold residuals and from the responses of those rows.
#' @examples
#' summary(metatree(dist ~ speed, cars, seed = 1))
#' summary(metaforest(dist ~ speed, cars, seed = 1), level = 0.9)$scores
#' @export
summary.metatree <- function(object, ...) {
  check_no_dots(...)
  model <- get_model(object)
  result <- summarise_metatree(model)
  result$means <- compare_means(model$response, model)
  result
}

summarise_metatree <- function(model) {
  chains <- model$chains
  result <- list(
    heading = c(format_fit_heading(model), describe_leaf_adjustments(model)),
    structures = length(get_structure_values(model, "roots")),
    effective_structures = count_effective_structures(model)
  )
  if (!is.null(chains)) {
    sampler_summary <- list(
      control = chains[c("move", "chains", "burn", "draws", "temperatures")],
      acceptance = chains$acceptance,
      max_keep = chains$tuned_max_keep,
      swap_rates = rowMeans(chains$swap_rate, na.rm = TRUE)
    )
    result <- c(
      result,
      compute_chain_diagnostics(chains$trace, chains$predictions),
      sampler_summary
    )
  }
  result$advice <- c(
    if (isTRUE(result$rhat > max_converged_rhat)) format_convergence_advice(chains$chains),
    if (has_degenerate_weights(model)) format_degeneracy_message(model)
  )
  structure(result, class = "summary.metatree")
}

has_unconverged_chains <- function(model) {
  diagnostics <- compute_chain_diagnostics(model$chains$trace, model$chains$predictions)
  isTRUE(diagnostics$rhat > max_converged_rhat)
}

format_convergence_advice <- function(chain_count) {
  paste(
    if (chain_count > 1) "The chains have not converged" else "The chain has not converged",
    paste0("(R-hat above ", max_converged_rhat, ")."),
    "Predictions pool all draws, but split probabilities are imprecise. A smaller `max_depth`,",
    "fewer predictors or a longer run may help; `metaforest()` does not use MCMC."
  )
}

#' @export
print.summary.metatree <- function(x, ...) {
  posterior_lines <- if (is.null(x$control)) {
    paste0(
      format_quantity(x$structures, "supplied structure"),
      " with exact weights; effective number ",
      signif(x$effective_structures, 3)
    )
  } else {
    format_sampler_summary(x)
  }
  cat(c(x$heading, format_mean_comparison(x$means), posterior_lines, strwrap(x$advice)), sep = "\n")
  invisible(x)
}

format_sampler_summary <- function(summary) {
  control <- summary$control
  run_line <- sprintf(
    "%s of %s by %s moves; %s",
    format_quantity(control$chains, "chain"),
    format_quantity(control$draws, "draw"),
    control$move,
    format_quantity(summary$structures, "structure")
  )
  diagnostics_line <- paste0(
    "Acceptance ",
    format_percent(mean(summary$acceptance)),
    if (!anyNA(summary$max_keep)) paste(" at max_keep", signif(mean(summary$max_keep), 3)),
    "; R-hat ",
    format(round(summary$rhat, 2), nsmall = 2),
    "; effective sample size ",
    round(summary$ess)
  )
  swap_lines <- if (length(summary$swap_rates) > 0) {
    strwrap(paste("Swap rates, hottest first:", toString(round(summary$swap_rates, 2))))
  }
  c(run_line, diagnostics_line, swap_lines)
}

#' @export
print.metatree <- function(x, ...) {
  print(summarise_metatree(get_model(x)))
  invisible(x)
}
