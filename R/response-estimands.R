# The generics and methods through which effects, SHAP values and as.party() depend on the response
# type. `y` is a matrix from read_response(), and `inverse_transform` maps the model's scale to the
# requested one. A new response type that inherits from "response_continuous" needs none of them.

# The properties of the response's estimand:
# * `label`, from the label of the response on the requested scale;
# * `range`, its possible values;
# * `event_size`, the change in an observed value from one event, or 0 if it does not count events;
# * `is_noise_dominated`, whether sampling noise rather than model error dominates the residuals;
# * `has_prediction_interval`, whether a new observation has an interval;
# * `quantile_type`, the `type` of stats::quantile() for draws of the response.
describe_estimand <- function(response, y, label, inverse_transform) UseMethod("describe_estimand")

new_estimand_description <- function(label, range, event_size = 0, is_noise_dominated = TRUE) {
  list(
    label = label,
    range = range,
    event_size = event_size,
    is_noise_dominated = is_noise_dominated,
    has_prediction_interval = TRUE,
    quantile_type = 7
  )
}

#' @export
describe_estimand.metatrees_response <- function(response, y, label, inverse_transform) {
  bounds <- c(response$support$lower %||% -Inf, response$support$upper %||% Inf)
  new_estimand_description(label, inverse_transform(bounds), is_noise_dominated = FALSE)
}

#' @export
describe_estimand.response_counts <- function(response, y, label, inverse_transform) {
  description <- new_estimand_description(label, c(0, Inf), event_size = 1)
  description$quantile_type <- 1
  description
}

#' @export
describe_estimand.response_binomial <- function(response, y, label, inverse_transform) {
  new_estimand_description(paste("Probability of", label), c(0, 1), event_size = 1 / mean(y[, 2]))
}

#' @export
describe_estimand.response_categorical <- function(response, y, label, inverse_transform) {
  description <- new_estimand_description(paste("Probability of", label), c(0, 1), event_size = 1)
  description$has_prediction_interval <- FALSE
  description
}

#' @export
describe_estimand.response_event_time <- function(response, y, label, inverse_transform) {
  new_estimand_description(label, c(0, Inf))
}

# Outcomes -----------------------------------------------------------------------------------------

# The values that the `outcome` argument accepts: one per column of compute_outcome_means().
get_outcome_names <- function(response) UseMethod("get_outcome_names")

#' @export
get_outcome_names.metatrees_response <- function(response) response$label

#' @export
get_outcome_names.response_categorical <- function(response) response$levels

#' @export
get_outcome_names.response_multivariate <- function(response) response$outcomes

# The outcomes that are reported when `outcome` is NULL.
get_default_outcomes <- function(response) UseMethod("get_default_outcomes")

#' @export
get_default_outcomes.metatrees_response <- function(response) get_outcome_names(response)

#' @export
get_default_outcomes.response_categorical <- function(response) {
  if (length(response$levels) == 2) response$levels[2] else response$levels
}

# The label of one outcome, named `outcome_name`, of the estimand labelled `label`.
format_outcome_label <- function(response, label, outcome_name) UseMethod("format_outcome_label")

#' @export
format_outcome_label.metatrees_response <- function(response, label, outcome_name) label

#' @export
format_outcome_label.response_categorical <- function(response, label, outcome_name) {
  paste(label, "=", outcome_name)
}

#' @export
format_outcome_label.response_multivariate <- function(response, label, outcome_name) outcome_name

# The values of the `outcome` column in a table of curves.
format_curve_outcomes <- function(response, label, outcome_names) {
  UseMethod("format_curve_outcomes")
}

#' @export
format_curve_outcomes.metatrees_response <- function(response, label, outcome_names) {
  format_outcome_label(response, label, outcome_names)
}

#' @export
format_curve_outcomes.response_categorical <- function(response, label, outcome_names) outcome_names

# The mean of each outcome, or the probability of each class, under the distributions `pred`.
compute_outcome_means <- function(response, pred) UseMethod("compute_outcome_means")

#' @export
compute_outcome_means.metatrees_response <- function(response, pred) mean(pred)

#' @export
compute_outcome_means.response_categorical <- function(response, pred) probabilities(pred)

# The univariate distributions of one `outcome` of `pred`, given by name or index.
select_outcome_distribution <- function(response, pred, outcome) {
  UseMethod("select_outcome_distribution")
}

#' @export
select_outcome_distribution.metatrees_response <- function(response, pred, outcome) pred

#' @export
select_outcome_distribution.response_multivariate <- function(response, pred, outcome) {
  marginal(pred, outcome)
}

# Observed values ----------------------------------------------------------------------------------

# The vector whose conditional mean is the estimand of one outcome. Unlike get_outcome_values(), it
# applies `inverse_transform`.
get_observed_outcome <- function(response, y, outcome_index, inverse_transform) {
  UseMethod("get_observed_outcome")
}

#' @export
get_observed_outcome.metatrees_response <- function(response, y, outcome_index, inverse_transform) {
  inverse_transform(y[, outcome_index])
}

#' @export
get_observed_outcome.response_categorical <- function(
  response,
  y,
  outcome_index,
  inverse_transform
) {
  as.double(y[, 1] == outcome_index)
}

# A factor from which one nuisance model predicts every outcome, or NULL if each needs its own.
get_multiclass_target <- function(response, y) UseMethod("get_multiclass_target")

#' @export
get_multiclass_target.metatrees_response <- function(response, y) NULL

#' @export
get_multiclass_target.response_categorical <- function(response, y) {
  factor(y[, 1], seq_along(response$levels))
}

# Multiplies the relative `weights`, which may be NULL, by the precision of each observed value.
apply_precision_weights <- function(response, y, weights) UseMethod("apply_precision_weights")

#' @export
apply_precision_weights.metatrees_response <- function(response, y, weights) weights

# The weights are rescaled to sum to Kish's effective sample size.
#' @export
apply_precision_weights.response_binomial <- function(response, y, weights) {
  weights <- (weights %||% 1) * y[, 2]
  weights * sum(weights) / sum(weights^2)
}

# The response in the form that partykit summarises in each leaf.
as_party_response <- function(response, y) UseMethod("as_party_response")

#' @export
as_party_response.metatrees_response <- function(response, y) y[, 1]

#' @export
as_party_response.response_multivariate <- function(response, y) {
  rlang::set_names(as.data.frame(y), response$outcomes)
}

#' @export
as_party_response.response_categorical <- function(response, y) {
  factor(response$levels[y], response$levels)
}

#' @export
as_party_response.response_event_time <- function(response, y) survival::Surv(y[, 1], y[, 2])

# Restricted means ---------------------------------------------------------------------------------

# Censored times carry little information about the tail, so by default the mean is restricted to
# this quantile of the follow-up times.
default_horizon_quantile <- 0.9

# The upper limit of the restricted mean, or Inf for the unrestricted mean. `horizon` is the user's
# positive number, or NULL.
resolve_horizon <- function(response, y, horizon, inverse_transform) UseMethod("resolve_horizon")

#' @export
resolve_horizon.metatrees_response <- function(response, y, horizon, inverse_transform) {
  if (!is.null(horizon) && is.finite(horizon)) {
    abort_metatrees("{.arg horizon} applies only to an event-time response.", i = "Omit it.")
  }
  Inf
}

#' @export
resolve_horizon.response_event_time <- function(response, y, horizon, inverse_transform) {
  if (!is.null(horizon)) {
    return(horizon)
  }
  is_fully_observed <- ncol(y) == 2 && all(y[, 2] == 1)
  if (is_fully_observed) {
    return(Inf)
  }
  times <- inverse_transform(y[, 1])
  stats::quantile(times[times > 0], default_horizon_quantile, names = FALSE, type = 1)
}

# Signals an error if censoring leaves `estimand` unidentified by the observations `y`.
check_horizon_within_follow_up <- function(response, y, estimand) {
  UseMethod("check_horizon_within_follow_up")
}

#' @export
check_horizon_within_follow_up.metatrees_response <- function(response, y, estimand) invisible()

#' @export
check_horizon_within_follow_up.response_event_time <- function(response, y, estimand) {
  max_time <- estimand$inverse_transform(max(y[, 1]))
  if (any(y[, 2] == 0) && estimand$range[2] > max_time) {
    abort_metatrees(
      "{.arg horizon} is {estimand$range[2]}, which exceeds the longest follow-up, {max_time}.",
      i = "Choose a time at which enough rows are still at risk."
    )
  }
}
