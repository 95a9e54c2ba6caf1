# Methods shared by all responses that are one number: continuous, counts, binomial and event times.

# The most digits added to tell the limits of a narrow interval apart; doubles have 15 in all.
max_extra_digits <- 12

#' @export
record_encoding.response_univariate <- function(response, values, levels) {
  response$units <- if (inherits(values, "difftime")) units(values)
  response
}

#' @export
encode_response.response_univariate <- function(response, values) {
  label <- response$label
  check_not_surv(values)
  if (NCOL(values) != 1) {
    abort_metatrees("The response {.field {label}} must be one column, not {NCOL(values)}.")
  }
  if (inherits(values, "difftime")) {
    values <- as.double(values, units = response$units %||% "auto")
  }
  if (inherits(values, c("Date", "POSIXt"))) {
    values <- as.double(values)
  }
  if (is.factor(values) || is.character(values)) {
    check_not_labels(values, label)
  }
  y <- read_column(values, list(label = label, kind = "numeric", width = 1))
  cbind(y, deparse.level = 0)
}

check_not_surv <- function(values) {
  if (inherits(values, "Surv")) {
    abort_metatrees(
      "A {.fn Surv} response needs a family for event times.",
      i = 'Use {.code leaf = "survival"}, {.code leaf = "exponential"} or {.fn gamma_exponential}.'
    )
  }
}

# Rejects text without digits. read_column() has a more specific error for numbers stored as text.
check_not_labels <- function(values, label) {
  labels <- as_labels(values)
  if (!all(is.na(labels)) && !any(grepl("[0-9]", labels))) {
    abort_invalid_row(
      label,
      labels,
      !is.na(labels),
      "must be numeric for this family",
      "For classes, use the bernoulli or categorical family."
    )
  }
}

#' @export
encode_query_values.response_univariate <- function(response, values, method, arg) {
  if (inherits(values, "difftime") && !is.null(response$units)) {
    values <- as.double(values, units = response$units)
  }
  if (!is.numeric(values) && !is.logical(values)) {
    abort_metatrees("{.arg {arg}} must be numeric, not {describe_value(values)}.")
  }
  as.double(values)
}

#' @export
decode_query_results.response_univariate <- function(response, values, method) values

#' @export
make_augment_columns.response_univariate <- function(response, pred, tail_probabilities) {
  columns <- NextMethod()
  limits <- quantile(pred, tail_probabilities)
  columns$.lower <- as.vector(limits[, 1])
  columns$.upper <- as.vector(limits[, 2])
  if (has_observed_response(pred)) {
    aligned <- align_observed_response(response, pred, get_observed_response(pred))
    columns$.resid <- aligned$y[, 1] - columns$.fitted
  }
  columns
}

#' @export
score_rows.response_univariate <- function(response, pred, y, level, weights = NULL) {
  scores <- compute_univariate_scores(pred, y[, 1], level)
  data.frame(
    scores[c("log_density", "crps", "pit")],
    covered = scores$covered == 1,
    width = compute_region_width(response, scores)
  )
}

# The size of each region, from the total `length` and the `interval_count` in `scores`.
compute_region_width <- function(response, scores) UseMethod("compute_region_width")

#' @export
compute_region_width.response_univariate <- function(response, scores) scores$length

#' @export
list_calibration_plots.response_univariate <- function(response) c("regions", "pit", "coverage")

#' @export
format_distributions.response_univariate <- function(response, pred, digits) {
  quantiles <- quantile(pred, c(0.5, 0.025, 0.975))
  shared_digits <- floor(log10(abs(quantiles[, 1]) / (quantiles[, 3] - quantiles[, 2])))
  # The remainder gives no extra digits to an interval of zero or negligible width.
  extra_digits <- pmin(max_extra_digits, pmax(0, shared_digits), na.rm = TRUE) %% max_extra_digits
  format_column <- function(j) format_significant(quantiles[, j], digits + extra_digits)
  paste0(format_column(1), " [", format_column(2), ", ", format_column(3), "]")
}

#' @export
format_legend.response_univariate <- function(response) "median [central 95%]"
