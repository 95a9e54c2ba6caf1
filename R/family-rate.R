#' Conjugate models for counts and event times
#'
#' Both have a gamma prior on the event rate. `gamma_poisson()` models counts, each with an exposure
#' given by `offset(log(exposure))` in the formula, or 1. `gamma_exponential()` models event times
#' (waiting times), which may be right-censored with [survival::Surv()]; an offset multiplies its
#' rate. Either can be the `leaf` of a tree model.
#'
#' @param shape,rate The gamma prior: equivalent to `shape` events in an exposure of `rate`.
#' @returns A conjugate model: a list of these hyperparameters.
#' @family conjugate models
#' @examples
#' post <- update_posterior(gamma_poisson(1, 1), InsectSprays$count)
#' hd_region(predictive(post), level = 0.9)
#'
#' post <- update_posterior(gamma_exponential(1, 1), c(0.4, 1.9, 0.7, 3.1))
#' median(predictive(post))
#' @export
gamma_poisson <- function(shape, rate) {
  new_conjugate(
    list(shape = check_positive(shape), rate = check_positive(rate)),
    c("gamma_poisson", "rate_model"),
    "counts",
    "Gamma-Poisson"
  )
}

#' @rdname gamma_poisson
#' @export
gamma_exponential <- function(shape, rate) {
  new_conjugate(
    list(shape = check_positive(shape), rate = check_positive(rate)),
    c("gamma_exponential", "rate_model"),
    "event_time",
    "Gamma-exponential"
  )
}

#' @export
get_family_spec.rate_model <- function(model) {
  list(
    family_name = "rate",
    shape = model$shape,
    rate = model$rate,
    is_event_time = inherits(model, "gamma_exponential")
  )
}

#' @export
get_term_names.rate_model <- function(model) "rate"

#' @export
reshape_parameters.rate_model <- function(model, values) list(rate = values[, 1])

#' @export
compute_parameter_mean.rate_model <- function(model) model$shape / model$rate

#' @export
compute_parameter_mode.rate_model <- function(model, joint) max(model$shape - 1, 0) / model$rate
