# Times to an event. The encoded columns are the time, the status (1 for an event, 0 if
# right-censored) and, if the response `has_entry_times`, the entry time (left truncation).
#
# `is_surv` marks a Surv() response, `max_follow_up` is the last training time, and `spacing` is the
# resolution to which times are rounded, if they are.

# Times on a lattice are treated as rounded if their mean is at most this many spacings. Chosen
# empirically.
max_rounded_mean_time <- 4

#' @export
get_class_hierarchy.response_event_time <- function(response) c("event_time", "univariate")

#' @export
adapt_response_to_leaf.response_event_time <- function(response, leaf) {
  response$has_entry_times <- if (has_baseline_hazard(leaf)) TRUE
  response
}

#' @export
fit_support.response_event_time <- function(response, rows, support, infer) {
  response <- NextMethod()
  times <- rows$y[, 1]
  if (isTRUE(response$has_entry_times) || isTRUE(response$is_surv)) {
    response$max_follow_up <- max(times)
  }
  # The lattice must pass through the time origin.
  histogram <- tabulate_values(c(times, if (!0 %in% times) 0))
  spacing <- if (infer && length(histogram$values) > 2) detect_lattice_spacing(histogram)
  if (isTRUE(spacing > 0 && mean(times) <= max_rounded_mean_time * spacing)) {
    response$spacing <- spacing
    response$has_entry_times <- TRUE
  }
  response
}

# Returns the response of `pred`, which must be an event time.
check_event_time_predictive <- function(pred) {
  response <- get_response(check_predictive(pred, "pred"))
  if (!inherits(response, "response_event_time")) {
    abort_metatrees(
      "{.arg pred} must be distributions of a time to an event.",
      i = "Fit a {.fn Surv} response, or use {.code leaf = \"survival\"}."
    )
  }
  response
}

# Encoding -----------------------------------------------------------------------------------------

#' @export
encode_response.response_event_time <- function(response, values) {
  columns <- if (inherits(values, "Surv")) {
    read_surv_columns(values, response)
  } else {
    list(time = values, status = 1, entry = 0)
  }
  times <- encode_response.response_univariate(response, columns$time)[, 1]
  earliest_times <- pmin(times, columns$entry)
  if (any(earliest_times < 0, na.rm = TRUE)) {
    abort_invalid_row(
      response$label,
      earliest_times,
      earliest_times < 0,
      "must contain event times, which are non-negative",
      "Correct the value, or use a numeric family."
    )
  }
  statuses <- rep_len(columns$status, length(times))
  entry_times <- rep_len(columns$entry, length(times))
  y <- cbind(times, statuses, entry_times, deparse.level = 0)
  y[, seq_len(get_response_width(response)), drop = FALSE]
}

# The `time`, `status` and `entry` of a Surv object.
read_surv_columns <- function(values, response) {
  censoring_type <- attr(values, "type")
  # A multi-state object with a single state is an ordinary one.
  if (length(attr(values, "states")) == 1) {
    censoring_type <- sub("^m", "", censoring_type)
  }
  if (!censoring_type %in% c("right", "counting")) {
    abort_metatrees(
      "Only right-censored times with one event type are supported.",
      i = "Write {.code Surv(time, event)} or {.code Surv(start, stop, event)}, \\
      with an {.arg event} that is logical or 0 and 1."
    )
  }
  if (censoring_type == "counting" && !isTRUE(response$has_entry_times)) {
    abort_metatrees(
      "Delayed entry needs {.code leaf = \"survival\"}.",
      i = "With a constant hazard, {.code Surv(stop - start, event)} is equivalent."
    )
  }
  values <- unclass(values)
  width <- ncol(values)
  list(
    time = values[, width - 1],
    status = values[, width],
    entry = if (width == 3) values[, 1] else 0
  )
}

# Surv() infers from each batch whether the status is coded 0/1 or 1/2, and drops the units of a
# difftime. This rewrites the call `expr` so that both stay as they are in the environment `scope`.
freeze_surv <- function(expr, scope) {
  surv_signature <- function(time, time2, event, ...) NULL
  expr <- tryCatch(match.call(surv_signature, expr), error = function(error) expr)
  evaluate_argument <- function(name) {
    tryCatch(eval(expr[[name]], scope), error = function(error) NULL)
  }
  status_argument <- utils::tail(intersect(c("time2", "event"), names(expr)), 1)
  for (name in setdiff(intersect(c("time", "time2"), names(expr)), status_argument)) {
    times <- evaluate_argument(name)
    if (inherits(times, "difftime")) {
      expr[[name]] <- call("as.double", expr[[name]], units = units(times))
    }
  }
  statuses <- if (length(status_argument) == 1) evaluate_argument(status_argument)
  if (is.numeric(statuses) && !all(is.na(statuses)) && all(statuses %in% c(0:2, NA))) {
    decoder <- call(":::", quote(metatrees), quote(decode_event_status))
    event_code <- if (2 %in% statuses) 2 else 1
    expr[[status_argument]] <- as.call(list(decoder, expr[[status_argument]], event_code))
  }
  expr
}

# Whether each `status` is an event. Saved formulas call this by name, so renaming it needs a
# migration.
decode_event_status <- function(status, event_code) {
  if (is.logical(status)) {
    return(status)
  }
  censored_code <- event_code - 1
  if (!all(status %in% c(censored_code, event_code, NA))) {
    # No bullets: evaluate_call() embeds this message in a bullet of its own error.
    abort_metatrees(
      "The status must be {censored_code} for censored and {event_code} for an event, \\
      as in the training data. Write it as a condition, such as {.code status == 2}."
    )
  }
  status == event_code
}

#' @export
get_response_width.response_event_time <- function(response) 2 + isTRUE(response$has_entry_times)

#' @export
is_censored.response_event_time <- function(response, y) y[, 2] %in% 0

# Appends entry times of zero to `y` if it has none.
add_entry_column <- function(y) if (ncol(y) == 3) y else cbind(y, numeric(nrow(y)))

# Fitting the leaves -------------------------------------------------------------------------------

# Whether the leaves multiply an estimated baseline hazard, as opposed to a constant one.
has_baseline_hazard <- function(leaf) leaf$name == "survival"

#' @export
make_pooled_family_spec.response_event_time <- function(response, model, weights, strength) {
  y <- model$rows$y
  exposure <- sum(weights * model$rows$inputs[, 1] * y[, 1])
  if (exposure == 0) {
    abort_zero_times()
  }
  make_rate_family_spec(
    shape = strength + 2, # Above 2, the predictive (Lomax) mean and variance are finite.
    event_count = sum(weights * y[, 2]),
    exposure = exposure,
    is_event_time = TRUE
  )
}

abort_zero_times <- function() {
  abort_metatrees("Every event time is zero.", i = "At least one must be positive.")
}

#' @export
fit_shared_parameters.response_event_time <- function(response, model, threads) {
  if (isTRUE(response$has_entry_times)) {
    fit_baseline_hazard(model, make_baseline_training_rows(model), threads)
  }
}

# The baseline must be fitted jointly with the trees: heterogeneity in risk that they leave
# unexplained (frailty) makes it decrease over time.
#' @export
refit_shared_parameters.response_event_time <- function(response, leaf, pilot_model, threads) {
  if (!has_baseline_hazard(leaf)) {
    return(NULL)
  }
  # Without rounding, the density at time zero is the hazard there.
  pilot_model$family$spacing <- 0
  pred <- make_tree_predictive(get_model(new_fit(pilot_model, NULL)), list(x = pilot_model$x))
  relative_hazards <- density(pred, 0) / pilot_model$family$baseline$hazard[1]
  training_rows <- make_baseline_training_rows(pilot_model)
  fit_baseline_hazard(pilot_model, training_rows, threads, relative_hazards)
}

# Returns the piecewise linear `baseline` hazard and the `spacing` of the times. It is fitted given
# each row's relative hazard if those are supplied, and otherwise jointly with an additive model.
fit_baseline_hazard <- function(model, training_rows, threads, relative_hazards = numeric()) {
  spacing <- model$response$spacing %||% 0
  if (!has_baseline_hazard(model$leaf)) {
    return(list(baseline = list(time = 0, hazard = 1), spacing = spacing))
  }
  if (max(training_rows$rows$y[, 1]) == 0) {
    abort_zero_times()
  }
  runtime_options <- make_runtime_options("Fitting the baseline hazard", threads)
  baseline <- fit_baseline_hazard_cpp(training_rows, spacing, relative_hazards, runtime_options)
  list(baseline = baseline, spacing = spacing)
}

#' @export
get_max_misspecification.response_event_time <- function(response) 0

# Scoring ------------------------------------------------------------------------------------------

# A censored row contributes its survival probability. Both kinds are conditional on the entry time.
#' @export
compute_log_likelihoods.response_event_time <- function(response, pred, y) {
  y <- add_entry_column(y)
  evaluate_rows <- function(rows, query, column) {
    evaluate_predictive(pred[rows], query, y[rows, column, drop = FALSE])
  }
  censored <- is_censored(response, y)
  delayed <- which(y[, 3] > 0)
  log_likelihoods <- numeric(length(pred))
  log_likelihoods[!censored] <- evaluate_rows(!censored, "log_density", 1)
  log_likelihoods[censored] <- evaluate_rows(censored, "log_survival", 1)
  log_likelihoods[delayed] <- log_likelihoods[delayed] - evaluate_rows(delayed, "log_survival", 3)
  replace(log_likelihoods, !stats::complete.cases(y), NA)
}

#' @export
compute_pit_range.response_event_time <- function(response, pred, y) {
  limits <- NextMethod()
  y <- add_entry_column(y)
  censored <- is_censored(response, y)
  limits[censored, ] <- cbind(limits[, 2], 1)[censored, ]
  delayed <- which(y[, 3] > 0)
  entry_cdf <- evaluate_predictive(pred[delayed], "cdf", y[delayed, 3, drop = FALSE])[, 1]
  limits[delayed, ] <- (limits[delayed, ] - entry_cdf) / (1 - entry_cdf)
  limits
}

#' @export
score_rows.response_event_time <- function(response, pred, y, level, weights = NULL) {
  scores <- NextMethod()
  y <- add_entry_column(y)
  incomplete <- which(is_censored(response, y) | y[, 3] > 0)
  if (length(incomplete) > 0) {
    incomplete_y <- y[incomplete, , drop = FALSE]
    incomplete_pred <- pred[incomplete]
    scores$log_density[incomplete] <- compute_log_score(incomplete_pred, incomplete_y)
    scores$crps[incomplete] <- NA
    scores$pit[incomplete] <- rowMeans(compute_pit_range(response, incomplete_pred, incomplete_y))
    scores$covered[incomplete] <-
      compute_coverage_probability(incomplete_pred, incomplete_y[, 1], level)
    # Regions are not conditional on entry, and delayed rows are selected for having survived.
    scores$covered[y[, 3] > 0] <- NA
  }
  if (isTRUE(response$is_surv)) cbind(scores, compute_survival_scores(pred, y, weights)) else scores
}

# The probability that each event time is in its region, given that it exceeds `censoring_times`.
compute_coverage_probability <- function(pred, censoring_times, level) {
  region <- hd_region(pred, level)
  times <- censoring_times[region$row]
  lower <- pmax(region$lower, times)
  upper <- pmax(region$upper, times)
  results <- evaluate_predictive(
    pred[region$row],
    c("log_survival", "log_survival", "log_survival", "mass"),
    cbind(times, lower, upper, lower, deparse.level = 0)
  )
  log_survival <- results[, 1]
  interior_mass <- exp(results[, 2] - log_survival) - exp(results[, 3] - log_survival)
  lower_end_mass <- ifelse(lower > times, results[, 4] / exp(log_survival), 0)
  masses <- ifelse(is.finite(log_survival), interior_mass + lower_end_mass, 0)
  as.vector(rowsum(masses, region$row))
}

# A censored row contributes its coverage probability. With delayed entry, the regions are replaced
# by equal-tailed intervals conditional on entry.
#' @export
compute_region_coverage.response_event_time <- function(response, pred, y, level) {
  if (any(add_entry_column(y)[, 3] > 0)) {
    covered <- diff(compute_pit_cdf(pred, y, get_tail_probabilities(level)))
    return(data.frame(mass = level, covered = covered))
  }
  data.frame(
    mass = compute_mean_mass(hd_region(pred, level), pred),
    covered = stats::weighted.mean(
      score_rows(response, pred, y, level)$covered,
      get_score_weights(pred)
    )
  )
}

#' @export
compute_residuals.response_event_time <- function(response, pred, y, type) {
  if (type == "deviance") {
    compute_censored_deviance_residuals(pred, y)
  } else {
    compute_glm_residuals(y[, 1], mean(pred), type, stats::Gamma("log"))
  }
}

# The hazard that each row of `y` accumulates from its entry to its event or censoring time.
compute_cumulative_hazards <- function(pred, y) {
  y[, 2] <- 0
  -compute_log_score(pred, y)
}

# Deviance residuals from martingale residuals (Therneau, Grambsch and Fleming, 1990). The sign is
# that of survreg(): a time longer than predicted is positive.
compute_censored_deviance_residuals <- function(pred, y) {
  statuses <- y[, 2]
  cumulative_hazards <- compute_cumulative_hazards(pred, y)
  excess <- cumulative_hazards - statuses
  sign(excess) * sqrt(2 * pmax(excess - ifelse(statuses == 1, log(cumulative_hazards), 0), 0))
}

#' @export
list_calibration_plots.response_event_time <- function(response) c(NextMethod(), "calibration")

# Printing -----------------------------------------------------------------------------------------

# Each posterior starts with the shape and the rate of a gamma distribution. A relative hazard
# multiplies the baseline, which is the hazard of a typical row.
#' @export
describe_leaf_posteriors.response_event_time <- function(
  response,
  model,
  posteriors,
  pred,
  regressors
) {
  shapes <- get_posterior_elements(posteriors, 1)
  exposures <- get_posterior_elements(posteriors, 2)
  rates <- format_fixed(shapes / exposures, 3)
  if (is.null(model$shared)) {
    return(list(
      text = paste0("rate ", rates, ", time scale ", format_fixed(exposures / shapes, 3))
    ))
  }
  max_follow_up <- response$max_follow_up %||% Inf
  medians <- median(pred)
  medians <- ifelse(
    medians > max_follow_up,
    paste("over", format_fixed(max_follow_up, 3)),
    format_fixed(medians, 3)
  )
  rate_label <- if (has_baseline_hazard(model$leaf)) "relative hazard" else "rate"
  list(text = paste0(rate_label, " ", rates, ", median ", medians))
}

#' @export
format_legend.response_event_time <- function(response) {
  legend <- NextMethod()
  if (is.null(response$max_follow_up)) {
    return(legend)
  }
  paste0(legend, "; extrapolated beyond ", format_significant(response$max_follow_up))
}

#' @export
describe_support.response_event_time <- function(response) {
  c(
    if (!is.null(response$spacing)) {
      paste("Times are rounded to multiples of", format(response$spacing))
    },
    if (!is.null(response$max_follow_up)) {
      end <- format_significant(response$max_follow_up)
      paste0("Follow-up ends at ", end, "; later times are extrapolated")
    }
  )
}

# The ensemble -------------------------------------------------------------------------------------

#' @export
describe_likelihood.response_event_time <- function(response, model) {
  settings <- describe_likelihood.response_counts(response, model)$settings
  if (!settings$has_user_prior && max(model$rows$y[, 1]) == 0) {
    abort_zero_times()
  }
  settings$time_resolution <- as.double(response$spacing %||% 0)
  name <- if (has_baseline_hazard(model$leaf)) "survival" else "exponential"
  list(name = name, settings = settings)
}
