# The parts of joint draws, totals and affine maps that depend on the type of the response.
# R/response.R describes the classes.

# Values as numbers --------------------------------------------------------------------------------

# What must be added to an encoded value to get the number that the user sees. Raises an error if
# the values are not numbers; `operation` names what was attempted.
get_numeric_shift <- function(response, operation) UseMethod("get_numeric_shift")

#' @export
get_numeric_shift.response_univariate <- function(response, operation) 0

#' @export
get_numeric_shift.response_categorical <- function(response, operation) {
  if (length(response$levels) != 2) {
    abort_metatrees(
      "{.code {operation}} needs numbers or two classes, not {length(response$levels)} classes.",
      i = "For the count of one class, fit {.code y == \"class\"}, \\
      or count it in {.code simulate(fit, newdata = )}."
    )
  }
  -1
}

#' @export
get_numeric_shift.response_multivariate <- function(response, operation) {
  abort_metatrees(
    "{.code {operation}} needs one outcome.",
    i = "Select one with {.fn marginal}."
  )
}

# The rows of `y` as those numbers, and NA where the value is not known exactly.
as_numeric_observations <- function(response, y) UseMethod("as_numeric_observations")

#' @export
as_numeric_observations.metatrees_response <- function(response, y) {
  replace(y[, 1] + get_numeric_shift(response), is_censored(response, y), NA)
}

#' @export
as_numeric_observations.response_binomial <- function(response, y) count_successes(y)[, 1]

# Whether those numbers are counts.
has_count_values <- function(response) UseMethod("has_count_values")

#' @export
has_count_values.metatrees_response <- function(response) is_integer_valued(response)

#' @export
has_count_values.response_categorical <- function(response) TRUE

# The response of a sum of values times `scales`, plus `shifts`. It is a count if that must be.
make_numeric_response <- function(response, label, scales, shifts = 0) {
  coefficients <- c(scales, shifts)
  is_count <- has_count_values(response) && all(coefficients >= 0 & coefficients %% 1 == 0)
  result <- list(type = if (is_count) "counts" else "continuous", label = label)
  result$units <- response$units
  result$is_parameter <- response$is_parameter
  is_from_counts <- has_count_values(response) || isTRUE(response$is_from_counts)
  result$is_from_counts <- if (is_from_counts && !is_count) TRUE
  as_response(result)
}

# The response of `scales` * value + `shifts`.
map_response <- function(response, label, scales, shifts) UseMethod("map_response")

#' @export
map_response.metatrees_response <- function(response, label, scales, shifts) {
  make_numeric_response(response, label, scales, shifts)
}

# A change of the unit of time gives event times again, so censored observations can be scored.
#' @export
map_response.response_event_time <- function(response, label, scales, shifts) {
  scale <- unique(scales)
  if (length(scale) != 1 || scale <= 0 || any(shifts != 0)) {
    return(NextMethod())
  }
  response$label <- label
  for (field in intersect(c("max_follow_up", "spacing"), names(response))) {
    response[[field]] <- scale * response[[field]]
  }
  response
}

# Maps `y`, which are observations of the response `source`, to those of `response`.
map_observations <- function(response, source, y, scales, shifts) UseMethod("map_observations")

#' @export
map_observations.metatrees_response <- function(response, source, y, scales, shifts) {
  cbind(scales * as_numeric_observations(source, y) + shifts)
}

#' @export
map_observations.response_event_time <- function(response, source, y, scales, shifts) {
  y[, -2] <- scales * y[, -2]
  y
}

# Dependence between rows --------------------------------------------------------------------------

# The number of independent Gaussian fields behind a joint draw.
count_latent_fields <- function(response) UseMethod("count_latent_fields")

#' @export
count_latent_fields.metatrees_response <- function(response) max(1L, length(response$outcomes))

#' @export
count_latent_fields.response_categorical <- function(response) length(response$levels) - 1L

#' @export
count_latent_fields.response_ordinal <- function(response) 1L

# The information that each training row holds about its mean, relative to other rows with the same
# predictors. One value stands for all rows.
compute_training_precisions <- function(response, model) UseMethod("compute_training_precisions")

#' @export
compute_training_precisions.metatrees_response <- function(response, model) 1

#' @export
compute_training_precisions.response_counts <- function(response, model) model$rows$inputs[, 1]

#' @export
compute_training_precisions.response_binomial <- function(response, model) {
  count_effective_trials(model, model$rows$y[, 2])
}

# The information about a hazard is the number of events, and a new time is never censored.
#' @export
compute_training_precisions.response_event_time <- function(response, model) {
  weights <- as.double(model$rows$weights %||% rep(1, nrow(model$x)))
  max(stats::weighted.mean(model$rows$y[, 2], weights), 1 / nrow(model$x))
}

# The same for the `rows` of a predictive's `view`.
compute_new_precisions <- function(response, model, view, rows) UseMethod("compute_new_precisions")

#' @export
compute_new_precisions.metatrees_response <- function(response, model, view, rows) 1

#' @export
compute_new_precisions.response_counts <- function(response, model, view, rows) {
  view$exposure[get_predictor_rows(view, rows)] %||% 1
}

#' @export
compute_new_precisions.response_binomial <- function(response, model, view, rows) {
  trials <- view$trials %||% 1
  count_effective_trials(model, if (length(trials) == 1) trials else trials[rows])
}

# Divides by the design effect of correlated trials.
count_effective_trials <- function(model, trials) {
  trials / (1 + pmax(trials - 1, 0) * (get_trial_correlation(model) %||% 0))
}

# The `trials` of a view whose observations have the scale of the mean; NULL if it has none.
get_unit_trial_count <- function(response) UseMethod("get_unit_trial_count")

#' @export
get_unit_trial_count.metatrees_response <- function(response) NULL

#' @export
get_unit_trial_count.response_binomial <- function(response) 1

# Pearson residuals of the model's rows under the out-of-fold predictions `held_out`, with a column
# for each outcome or class. NA for a row that was not predicted.
compute_standardised_residuals <- function(response, model, held_out) {
  UseMethod("compute_standardised_residuals")
}

# Fits of formats 1 and 2 have no variances.
#' @export
compute_standardised_residuals.metatrees_response <- function(response, model, held_out) {
  residuals <- model$rows$y - held_out$means
  variances <- held_out$variances %||% colMeans(residuals^2, na.rm = TRUE)[col(residuals)]
  residuals / sqrt(replace(variances, is.infinite(variances), NA))
}

#' @export
compute_standardised_residuals.response_binomial <- function(response, model, held_out) {
  probabilities <- held_out$means[, 1]
  variances <- probabilities * (1 - probabilities) / compute_training_precisions(response, model)
  (model$rows$y[, 1] - probabilities) / sqrt(variances)
}

#' @export
compute_standardised_residuals.response_categorical <- function(response, model, held_out) {
  probabilities <- clamp(held_out$means, c(.Machine$double.eps, 1 - .Machine$double.eps))
  indicators <- col(held_out$means) == model$rows$y[, 1]
  (indicators - probabilities) / sqrt(probabilities * (1 - probabilities))
}

#' @export
compute_standardised_residuals.response_ordinal <- function(response, model, held_out) {
  classes <- col(held_out$means)
  means <- rowSums(classes * held_out$means)
  (model$rows$y[, 1] - means) / sqrt(rowSums((classes - means)^2 * held_out$means))
}

# Martingale residuals, whose variance is the mean cumulative hazard.
#' @export
compute_standardised_residuals.response_event_time <- function(response, model, held_out) {
  view <- list(kind = "stored", mixtures = held_out$mixtures)
  y <- model$rows$y[held_out$rows, , drop = FALSE]
  hazards <- compute_cumulative_hazards(new_predictive(view, nrow(y), response), y)
  residuals <- (hazards - y[, 2]) / sqrt(mean(hazards[is.finite(hazards)]))
  replace(rep(NA_real_, nrow(model$x)), held_out$rows, residuals)
}
