#' Score predictive distributions against observations
#'
#' Computes proper scoring rules and calibration diagnostics. The columns depend on the type of the
#' response.
#'
#' * `log_density`: the log density or log probability of `y`; higher is better. For a censored
#'   time, the log survival probability.
#' * `covered`: whether the highest-density region contains `y`.
#' * `width`: the region's total length, number of values, or volume.
#' * `crps`, for continuous responses, counts and event times: the continuous ranked probability
#'   score, in the units of `y`; lower is better. It is infinite for the exponential of an exact t
#'   distribution.
#' * `pit`, for the same responses: the probability integral transform, which is the cdf at `y` and
#'   is uniform if the predictions are calibrated. At a count or a point mass, the midpoint of the
#'   cdf's jump.
#' * `brier` and `correct`, for classes: the sum over classes of the squared error in probability,
#'   and whether the most probable class is the observed one.
#'
#' A censored time has no `crps`. Its `covered` is the predicted probability that the event time is
#' in the region, given survival to the censoring time, and its `pit` is the midpoint between the
#' cdf at that time and 1. A row with delayed entry (left truncation) has `log_density` and `pit`
#' conditional on its entry time, and no `crps` or `covered`.
#'
#' A `Surv()` response also has `brier` and `concordance`: each row's contribution to the integrated
#' Brier score and to Harrell's concordance index, so that their means are those scores. Both
#' evaluate the survival curves at 20 times, up to the 0.9 quantile of the observed times. See
#' [assess_survival()].
#'
#' @param pred Predictive distributions.
#' @param y The observed responses. By default, those in the `newdata` given to [predictive()].
#' @param level The probability inside the region.
#' @param by Groups: a vector with a value for each element, or a data frame of several. For
#'   [held_out()] predictions, a full column of the training data is accepted. If they are
#'   reordered and as many as the training rows, that column must be a predictor; index any other by
#'   `attr(pred, "rows")`.
#' @returns A data frame with a row for each element. If [held_out()] predictions have unequal
#'   weights, its last column is `weight`: average the scores with [weighted.mean()].
#'
#'   With `by` it has a row for each group: the number of observations `n`, the weighted mean
#'   scores, and an exact 95% interval for the coverage, `covered_lower` to `covered_upper`. The
#'   interval assumes independent rows, and uses their effective sample size. `autoplot()` draws
#'   those intervals.
#' @examples
#' fit <- metaforest(mpg ~ ., mtcars[-(1:8), ], seed = 1)
#' colMeans(assess(predictive(fit, mtcars[1:8, ])))
#' assess(held_out(fit), by = mtcars$cyl[-(1:8)])
#' @export
assess <- function(pred, y = NULL, level = 0.95, by = NULL) {
  response <- get_response(check_predictive(pred, "pred"))
  level <- check_level(level)
  y <- read_observed_response(pred, y)
  if (length(pred) == 1) {
    pred <- rep(pred, nrow(y))
  }
  weights <- get_score_weights(pred)
  scores <- score_rows(response, pred, y, level, weights)
  if (!is.null(by)) {
    return(average_scores_by_group(scores, by, pred, level))
  }
  if (any(weights != weights[1])) {
    scores$weight <- weights
  }
  scores
}

# The scores of univariate distributions at `y`, from one construction of each mixture.
compute_univariate_scores <- function(pred, y, level) {
  score_names <- c("log_density", "crps", "pit", "covered", "length", "interval_count")
  score_source <- function(source, rows, positions, observed) {
    block <- list(rows = rows, positions = positions, query_values = observed)
    arguments <- list(level = level, score_names = score_names)
    bind_blocks(map_row_blocks(score_block, source, block, arguments, "Scoring"))
  }
  scores <- collect_source_results(pred, length(score_names), cbind(y), score_source)
  rlang::set_names(as.data.frame(scores), score_names)
}

score_block <- function(source, block, arguments, runtime_options) {
  observed <- rep_len(block$query_values, length(block$rows))
  scores <- compute_scores_cpp(source, block$rows, observed, arguments$level, runtime_options)
  do.call(cbind, scores[arguments$score_names])
}

# Encodes `y`, or if it is NULL returns the response that is stored with `pred`.
read_observed_response <- function(pred, y) {
  y <- if (is.null(y)) {
    get_observed_response(pred)
  } else {
    read_response(y, utils::modifyList(get_response(pred), list(label = "y")))
  }
  if (length(pred) != 1 && nrow(y) != length(pred)) {
    abort_metatrees(
      "{.arg y} must have a value for each of the {length(pred)} distributions, not {nrow(y)}."
    )
  }
  y
}

compute_log_score <- function(pred, y) {
  aligned <- align_observed_response(get_response(pred), pred, y)
  compute_log_likelihoods(get_response(aligned$pred), aligned$pred, aligned$y)
}
