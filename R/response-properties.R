# Properties of a response type that the conjugate models and the predictive vector depend on.
# R/response.R describes the classes.

# Whether the formula may have an offset, which is the log of an exposure.
supports_offset <- function(response) UseMethod("supports_offset")

#' @export
supports_offset.metatrees_response <- function(response) FALSE

#' @export
supports_offset.response_counts <- function(response) TRUE

#' @export
supports_offset.response_binomial <- function(response) FALSE

#' @export
supports_offset.response_event_time <- function(response) TRUE

# The input matrix of a model without predictors: the exposure, an intercept, or no columns.
make_baseline_inputs <- function(response, exposure, row_count) UseMethod("make_baseline_inputs")

#' @export
make_baseline_inputs.metatrees_response <- function(response, exposure, row_count) {
  `dim<-`(exposure %||% rep(1, row_count), c(row_count, 1))
}

#' @export
make_baseline_inputs.response_categorical <- function(response, exposure, row_count) {
  matrix(0, row_count, 0)
}

# The correlation between the trials of a row in a stand-alone conjugate model. NULL if the response
# has no trials, or is itself NULL because the model has not been updated.
get_default_trial_correlation <- function(response) UseMethod("get_default_trial_correlation")

#' @export
get_default_trial_correlation.default <- function(response) NULL

#' @export
get_default_trial_correlation.response_binomial <- function(response) 0

# Whether the support contains only integers. The default method also serves a region that was
# computed from draws or a density, whose response has no class.
is_integer_valued <- function(response) UseMethod("is_integer_valued")

#' @export
is_integer_valued.default <- function(response) FALSE

#' @export
is_integer_valued.response_counts <- function(response) TRUE

# Whether a call on the left of the formula can change the scale of the response. If not, the call
# only defines the classes or the trials, and `scale = "response"` has no effect.
has_numeric_scale <- function(response) UseMethod("has_numeric_scale")

#' @export
has_numeric_scale.metatrees_response <- function(response) TRUE

#' @export
has_numeric_scale.response_categorical <- function(response) FALSE

#' @export
has_numeric_scale.response_binomial <- function(response) FALSE

# Whether `scale = "response"` can invert one of `invertible_transforms`.
supports_back_transform <- function(response) UseMethod("supports_back_transform")

#' @export
supports_back_transform.metatrees_response <- function(response) TRUE

#' @export
supports_back_transform.response_multivariate <- function(response) FALSE

#' @export
supports_back_transform.response_counts <- function(response) FALSE
