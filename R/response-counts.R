# Counts, with Poisson or negative binomial leaves. `rows$inputs` has each row's exposure.

#' @export
get_class_hierarchy.response_counts <- function(response) c("counts", "univariate")

#' @export
encode_response.response_counts <- function(response, values) {
  y <- NextMethod()
  is_invalid <- !is.na(y) & (y < 0 | y != round(y))
  if (any(is_invalid)) {
    abort_invalid_row(
      response$label,
      y[, 1],
      is_invalid[, 1],
      "must contain counts, which are non-negative integers",
      "Correct the value. For rates, supply the count with {.code offset(log(exposure))}."
    )
  }
  y
}

# A count is an outlier only if both it and its rate per unit of exposure are.
#' @export
screen_response.response_counts <- function(response, model, bounds) {
  screened <- screen_outliers(model, model$rows$y)$model
  exposure <- model$rows$inputs[, 1]
  if (!is.null(screened$rows$is_outlier) && any(exposure != exposure[1])) {
    rates <- model$rows$y / pmax(exposure, 1e-100) # The floor avoids 0 / 0.
    is_rate_outlier <- screen_outliers(model, rates)$model$rows$is_outlier %||% FALSE
    is_outlier <- screened$rows$is_outlier & is_rate_outlier
    screened$rows$is_outlier <- if (any(is_outlier)) is_outlier
  }
  if (model$kind == "metaforest") {
    return(screened)
  }
  winsorise_leaf_responses(screened, clip_lone_outliers(screened$rows))
}

#' @export
make_pooled_family_spec.response_counts <- function(response, model, weights, strength) {
  make_rate_family_spec(
    shape = strength,
    event_count = sum(weights * model$rows$y[, 1]),
    exposure = sum(weights * model$rows$inputs[, 1]),
    is_event_time = FALSE
  )
}

#' @export
tune_leaf_prior.response_counts <- function(response, model, trees, split_prob) {
  tune_count_prior(model, trees, split_prob)
}

# The number of integers in the region: each interval has one more than its length.
#' @export
compute_region_width.response_counts <- function(response, scores) {
  scores$length + scores$interval_count
}

#' @export
compute_residuals.response_counts <- function(response, pred, y, type) {
  compute_glm_residuals(y[, 1], mean(pred), type, stats::poisson())
}

# Each posterior starts with the shape and the rate of a gamma distribution.
#' @export
describe_leaf_posteriors.response_counts <- function(
  response,
  model,
  posteriors,
  pred,
  regressors
) {
  rates <- get_posterior_elements(posteriors, 1) / get_posterior_elements(posteriors, 2)
  list(text = paste("rate", format_fixed(rates, 3)))
}

# The ensemble -------------------------------------------------------------------------------------

#' @export
describe_likelihood.response_counts <- function(response, model) {
  prior <- get_user_root_prior(model)
  settings <- list(
    has_user_prior = !is.null(prior),
    root_shape = as.double(prior$shape),
    root_rate = as.double(prior$rate)
  )
  list(name = "poisson", settings = settings)
}
