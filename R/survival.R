#' Survival curves and restricted means
#'
#' Functions of the [predictive()] distributions of event times. `median()` and `quantile()` also
#' apply, and `autoplot(pred, "survival")` draws the curves.
#'
#' The data have no information about times after the last follow-up. There a survival leaf's hazard
#' continues its last trend, and then stays constant. Evaluating such times gives a message. The
#' mean, and a median beyond follow-up, depend on that extrapolation; a restricted mean within
#' follow-up does not.
#'
#' @param pred Predictive distributions of an event time.
#' @param times Times at which to evaluate every element.
#' @param horizon The upper limit of the restricted mean: one for all elements, or one for each.
#' @returns `survival_at()` gives the probability of surviving beyond each time, as a matrix with a
#'   row for each element. `restricted_mean()` gives the mean survival time up to the horizon.
#' @seealso [assess_survival()], and `vignette("survival", package = "metatrees")`.
#' @examplesIf requireNamespace("survival", quietly = TRUE)
#' veteran <- survival::veteran
#' fit <- metaforest(survival::Surv(time, status) ~ ., veteran[-(1:3), ], seed = 1)
#' pred <- predictive(fit, veteran[1:3, ])
#' survival_at(pred, c(90, 365))
#' restricted_mean(pred, 365)
#' @export
survival_at <- function(pred, times) {
  times <- read_times(pred, times, "times")
  survival <- compute_survival_matrix(pred, times)
  colnames(survival) <- times
  survival
}

# Survival probabilities, as a matrix of elements by `times`.
compute_survival_matrix <- function(pred, times) {
  exp(evaluate_predictive(pred, rep("log_survival", length(times)), rbind(times)))
}

#' @rdname survival_at
#' @export
restricted_mean <- function(pred, horizon) {
  horizon <- read_times(pred, horizon, "horizon")
  evaluate_at_values(pred, "restricted_mean", horizon, FALSE, "horizon")
}

# Validates the argument `times`, named `arg`, and converts it to the units of the response.
read_times <- function(pred, times, arg) {
  response <- check_event_time_predictive(pred)
  times <- encode_query_values(response, times, "cdf", arg)
  if (anyNA(times) || any(times < 0)) {
    abort_metatrees("{.arg {arg}} must be non-negative times, with none missing.")
  }
  if (any(times > (response$max_follow_up %||% Inf))) {
    cli::cli_inform(
      c(
        i = "Follow-up ends at {format_significant(response$max_follow_up)}; \\
        later times are extrapolated."
      ),
      class = "metatrees_past_follow_up"
    )
  }
  times
}

#' Score survival curves against censored times
#'
#' Compares predicted and observed survival at each of several times. [assess()] gives scores for
#' each row, including the integrated Brier score and the concordance.
#'
#' The Brier score uses inverse probability of censoring weights, from the Kaplan-Meier estimate of
#' the censoring distribution (Graf and others, 1999). It is `NA` if any row has delayed entry.
#' The weights of [held_out()] predictions apply to every column.
#'
#' @inheritParams survival_at
#' @inheritParams assess
#' @param times The times. By default, the quartiles of the observed times.
#' @returns A data frame with a row for each `time`: the number of rows `at_risk`, the mean
#'   `predicted` survival, the `observed` Kaplan-Meier survival, and the `brier` score.
#' @examplesIf requireNamespace("survival", quietly = TRUE)
#' fit <- metaforest(survival::Surv(time, status) ~ ., survival::veteran, seed = 1)
#' assess_survival(held_out(fit), times = c(30, 90, 180))
#' @export
assess_survival <- function(pred, y = NULL, times = NULL) {
  check_event_time_predictive(pred)
  y <- add_entry_column(read_observed_response(pred, y))
  pred <- vctrs::vec_recycle(pred, nrow(y))
  is_complete <- stats::complete.cases(y) & !is.na(pred)
  if (!any(is_complete)) {
    abort_metatrees("There are no observations to compare with.")
  }
  y <- y[is_complete, , drop = FALSE]
  pred <- pred[is_complete]
  elements <- get_held_out_elements(pred)
  weights <- elements$weights
  times <- read_times(pred, times %||% compute_observed_quantiles(y[, 1], pred, 1:3 / 4), "times")
  predicted <- compute_survival_matrix(pred, times)
  observed <- evaluate_survival_curve(compute_kaplan_meier_cpp(y, weights, FALSE), times)
  is_at_risk <- outer(y[, 1], times, `>=`) & outer(y[, 3], times, `<=`)
  data.frame(
    time = times,
    at_risk = colSums(elements$counts * is_at_risk),
    predicted = colSums(proportions(weights) * predicted),
    observed = replace(observed, times > max(y[, 1]), NA),
    brier = colSums(proportions(weights) * compute_brier_terms(predicted, y, times, weights))
  )
}

# Evaluates a Kaplan-Meier step function at `times`, or with `left_limit` just before them.
evaluate_survival_curve <- function(curve, times, left_limit = FALSE) {
  c(1, curve$survival)[findInterval(times, curve$time, left.open = left_limit) + 1]
}

# The weighted squared errors of the `predicted` survival, as rows by times. A row has zero weight
# after it is censored.
compute_brier_terms <- function(predicted, y, times, weights) {
  censoring_curve <- compute_kaplan_meier_cpp(y, weights, TRUE)
  uncensored_probabilities <- evaluate_survival_curve(censoring_curve, times)
  has_survived <- outer(y[, 1], times, `>`)
  censoring_weights <- ifelse(
    has_survived,
    rep(1 / uncensored_probabilities, each = nrow(y)),
    y[, 2] / evaluate_survival_curve(censoring_curve, y[, 1], left_limit = TRUE)
  )
  censoring_weights[, any(y[, 3] > 0) | uncensored_probabilities == 0] <- NA
  censoring_weights * (has_survived - predicted)^2
}

# assess() evaluates survival curves at `time_count` equally spaced times, up to this quantile of
# the observed times. Both are chosen empirically.
survival_score_grid <- list(time_count = 20, horizon_quantile = 0.9)

# Each row's contribution to the integrated Brier score and to Harrell's concordance index. The
# weighted means of the contributions are those scores.
compute_survival_scores <- function(pred, y, weights) {
  scores <- data.frame(brier = rep(NA_real_, nrow(y)), concordance = rep(NA_real_, nrow(y)))
  is_complete <- stats::complete.cases(y) & !is.na(pred)
  if (!any(is_complete)) {
    return(scores)
  }
  y <- y[is_complete, , drop = FALSE]
  weights <- as.double(weights[is_complete] %||% rep(1, nrow(y)))
  grid <- survival_score_grid
  horizon <- compute_observed_quantiles(y[, 1], pred[is_complete], grid$horizon_quantile)
  times <- horizon * seq_len(grid$time_count) / grid$time_count
  predicted <- compute_survival_matrix(pred[is_complete], times)
  brier_terms <- compute_brier_terms(predicted, y, times, weights)
  scores$brier[is_complete] <- rowMeans(brier_terms, na.rm = TRUE)

  # The index is a ratio of sums, so a row's contribution is its first-order (delta method) term.
  pairs <- count_concordant_pairs_cpp(y, weights, rowMeans(predicted))
  pairs <- lapply(pairs, `/`, stats::weighted.mean(pairs$comparable, weights))
  concordance <- stats::weighted.mean(pairs$concordant, weights)
  scores$concordance[is_complete] <- concordance + pairs$concordant - concordance * pairs$comparable
  scores[is.na(scores)] <- NA # Replaces NaN.
  scores
}
