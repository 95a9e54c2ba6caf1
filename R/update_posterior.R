#' Update a posterior with data
#'
#' `update_posterior()` applies Bayes' rule in closed form. Sequential updates give the same
#' posterior as one update with all the data. `log_evidence()` is the log marginal likelihood of the
#' data under `prior`. [merge_posteriors()] combines the posteriors of separate shards of data.
#'
#' A model's formula, columns and levels are fixed by its first update; later data match by name.
#' Rows with a missing response are omitted, with a message.
#'
#' A [metatree()] fit keeps its structures, thresholds and leaf prior. Its nodes and the weights of
#' its structures are updated exactly. When the weights degenerate onto a few structures, a
#' message recommends refitting.
#'
#' @param prior A conjugate model, which may itself be a posterior, or a [metatree()] fit.
#' @param data The observations: a vector, or for [niw()] a matrix or data frame with a column for
#'   each dimension. With a formula or a tree, a data frame.
#' @param formula Needed at a regression's first update. Other models take `y ~ 1`, or
#'   `y ~ offset(log(exposure))` for a rate.
#' @param weights Frequency weights: how many times each row counts. May name a column of `data`.
#'   If a [metatree()] fit has importance weights, plain numbers are on the scale of those, and the
#'   default is their mean.
#' @param y The new responses, for a [metatree()] that was fitted to `x` and `y`.
#' @param ... Unused.
#' @returns An object of the same class as `prior`; for `log_evidence()`, a number.
#' @family conjugate models
#' @examples
#' prior <- normal_gamma_lm(0, 0.01, 1, 1)
#' first <- update_posterior(prior, cars[1:25, ], dist ~ speed)
#' update_posterior(first, cars[26:50, ])$mean
#'
#' log_evidence(prior, cars, dist ~ speed) - log_evidence(prior, cars, dist ~ 1)
#' @export
update_posterior <- function(prior, data, ...) UseMethod("update_posterior")

#' @export
update_posterior.default <- function(prior, data, ...) {
  if (inherits(prior, "metaforest")) {
    abort_metatrees(
      "A forest cannot be updated, because its priors and calibration depend on its data.",
      i = "Refit it on all the data, or use {.fn metatree}."
    )
  }
  check_conjugate_model(prior)
}

#' @rdname update_posterior
#' @export
update_posterior.conjugate_model <- function(prior, data, formula = NULL, weights = NULL, ...) {
  check_no_dots(...)
  batch <- compute_batch_statistics(prior, data, formula, rlang::enquo(weights))
  state <- get_state(batch$model)
  posterior <- set_statistics(
    batch$model,
    merge_statistics(batch$model, state$statistics, batch$statistics),
    state$n + batch$n
  )
  set_history(posterior, extend_history(batch$model, batch))
}

# Returns the result of read_conjugate_data() with the sufficient `statistics` added. The first pass
# skips validation, because missing or infinite values make the statistics non-finite. Only in that
# case does a second pass locate them.
compute_batch_statistics <- function(
  prior,
  data,
  formula,
  weights,
  compute_statistics = function(spec, rows, prior_statistics) {
    compute_statistics_cpp(spec, rows, make_runtime_options("Updating"))
  }
) {
  prior <- check_conjugate_model(prior)
  for (skip_validation in c(TRUE, FALSE)) {
    batch <- read_conjugate_data(prior, data, formula, weights, skip_validation)
    batch$statistics <- compute_statistics(
      get_prior_spec(batch$model),
      batch$rows,
      get_state(batch$model)$statistics
    )
    if (is.finite(sum(batch$statistics))) {
      return(batch)
    }
  }
  abort_metatrees(
    "The data are too large to square.",
    i = "Rescale them, so that no absolute value exceeds about 1e150."
  )
}

#' @rdname update_posterior
#' @export
log_evidence <- function(prior, data, formula = NULL, weights = NULL) {
  if (inherits(prior, "metatree")) {
    return(compute_metatree_evidence(prior, if (!missing(data)) data, rlang::enquo(weights)))
  }
  batch <- compute_batch_statistics(prior, data, formula, rlang::enquo(weights))
  spec <- get_prior_spec(batch$model)
  prior_statistics <- get_state(batch$model)$statistics
  compute_log_evidence_cpp(
    spec,
    merge_statistics(batch$model, prior_statistics, batch$statistics)
  ) -
    compute_log_evidence_cpp(spec, prior_statistics) +
    compute_log_base_measure(spec, batch$rows)
}

compute_log_base_measure <- function(spec, rows) {
  sum(compute_log_base_measure_cpp(spec, rows) * (rows$weights %||% 1))
}
