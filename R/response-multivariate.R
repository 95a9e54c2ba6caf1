# Several real-valued outcomes, predicted jointly. `outcomes` has their names, and `has_names` says
# whether those came from the data, in which case later columns are matched by name.

record_outcome_names <- function(response, values) {
  column_names <- colnames(values)
  response$has_names <- !is.null(column_names)
  response$outcomes <- make.unique(column_names %||% paste0("y", seq_len(ncol(values))))
  response
}

#' @export
encode_response.response_multivariate <- function(response, values) {
  check_not_surv(values)
  outcomes <- response$outcomes
  if (is.null(dim(values)) && length(values) == length(outcomes)) {
    values <- t(unlist(values))
  }
  is_matched_by_name <- response$has_names && !is.null(colnames(values))
  if (is_matched_by_name && !identical(make.unique(colnames(values)), outcomes)) {
    values <- vctrs::new_data_frame(select_columns(as_input_table(values), outcomes, "data"))
  }
  if (NCOL(values) != length(outcomes)) {
    abort_metatrees(
      "The response must have {length(outcomes)} columns ({.field {outcomes}}), not {NCOL(values)}."
    )
  }
  y <- matrix(NA_real_, nrow(values), length(outcomes))
  for (j in seq_along(outcomes)) {
    column_values <- if (is.matrix(values)) as.vector(values[, j]) else values[[j]]
    y[, j] <- read_column(column_values, list(label = outcomes[j], kind = "numeric", width = 1))
  }
  y
}

#' @export
encode_query_values.response_multivariate <- function(response, values, method, arg) {
  abort_univariate_method(method)
}

#' @export
decode_query_results.response_multivariate <- function(response, values, method) {
  abort_univariate_method(method)
}

abort_univariate_method <- function(method) {
  abort_metatrees(
    "{.fn {method}} needs one outcome.",
    i = "Select one with {.fn marginal} or {.fn conditional}."
  )
}

# An array of rows by (fit, lwr, upr) by outcomes.
#' @export
predict_interval.response_multivariate <- function(response, pred, tail_probabilities) {
  predict_marginal_interval <- function(outcome) {
    marginal_pred <- marginal(pred, outcome)
    predict_interval(get_response(marginal_pred), marginal_pred, tail_probabilities)
  }
  vapply(response$outcomes, predict_marginal_interval, matrix(0, length(pred), 3))
}

#' @export
as_simulation_table.response_multivariate <- function(response, draws) {
  dimnames(draws) <- list(NULL, make_simulation_names(draws), response$outcomes)
  draws
}

#' @export
compute_log_likelihoods.response_multivariate <- function(response, pred, y) {
  density(pred, y, log = TRUE)
}

#' @export
score_rows.response_multivariate <- function(response, pred, y, level, weights = NULL) {
  region <- hd_region(pred, level)
  log_density <- compute_log_likelihoods(response, pred, y)
  data.frame(log_density, covered = log_density >= region$log_density, width = region$volume)
}

#' @export
list_calibration_plots.response_multivariate <- function(response) "coverage"

#' @export
format_distributions.response_multivariate <- function(response, pred, digits) {
  medians <- matrix(format_significant(median(pred), digits), length(pred))
  paste0("(", apply(medians, 1, toString), ")")
}

#' @export
format_legend.response_multivariate <- function(response) "medians"
