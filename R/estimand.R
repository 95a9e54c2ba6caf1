# An estimand is the summary of the response that effects and SHAP values refer to: a mean, a
# probability or a restricted mean. What depends on the response type is in response-estimands.R.

# The number of equal time steps on which survival curves are evaluated for pseudo-observations.
# Chosen empirically.
pseudo_observation_steps <- 12

# Keeps a rescaled horizon positive and finite.
time_ratio_range <- c(1e-12, 1e12)

# Returns the indices of `outcome` among the response's classes or outcomes, named by their labels.
select_outcomes <- function(response, outcome) {
  outcome_names <- get_outcome_names(response)
  outcome <- as.character(outcome %||% get_default_outcomes(response))
  if (length(outcome) == 0 || !all(outcome %in% outcome_names)) {
    abort_metatrees("{.arg outcome} must be among {.val {outcome_names}}.")
  }
  rlang::set_names(match(outcome, outcome_names), outcome)
}

select_single_outcome <- function(response, outcome) {
  outcome_index <- select_outcomes(response, outcome)
  if (length(outcome_index) > 1) {
    abort_metatrees("{.arg outcome} must name one of {.val {names(outcome_index)}}.")
  }
  outcome_index
}

# Returns a matrix of the encoded `rows` by outcomes or classes.
predict_outcome_means <- function(model, rows) {
  unname(as.matrix(compute_outcome_means(model$response, make_tree_predictive(model, rows))))
}

# Returns the fields of describe_estimand(), and:
# * `inverse_transform(values)`, which maps the model's scale to `scale`;
# * `is_back_transformed`, whether those scales differ;
# * `predict(rows)`, the fit's estimand for encoded rows, as a matrix of rows by outcomes;
# * `get_observed(rows, outcome_index, strata, weights)`, the values at those training row indices
#   whose conditional mean is the estimand. Only censored times use `strata` and `weights`;
# * `convert_mean_limits(rows, limits)`, which maps limits for each row's mean to the estimand's;
# * `horizon`, for a restricted mean.
new_estimand <- function(model, scale, horizon) {
  response <- model$response
  y <- model$rows$y
  example <- make_scaled_predictive(model, slice_rows(encode_rows(model, NULL), 1), scale)
  transform <- get_transform(example)
  inverse_transform <- make_inverse_transform(transform)
  if (!is.null(horizon)) {
    horizon <- check_positive(horizon, infinite = TRUE)
  }
  horizon <- resolve_horizon(response, y, horizon, inverse_transform)

  estimand <- describe_estimand(response, y, get_response(example)$label, inverse_transform)
  estimand$inverse_transform <- inverse_transform
  estimand$is_back_transformed <- transform != "none"
  estimand$predict <- function(rows) inverse_transform(predict_outcome_means(model, rows))
  clipped_y <- clip_lone_outliers(model$rows)
  estimand$get_observed <- function(rows, outcome_index, strata = NULL, weights = NULL) {
    get_observed_outcome(
      response,
      clipped_y[rows, , drop = FALSE],
      outcome_index,
      inverse_transform
    )
  }
  estimand$convert_mean_limits <- function(rows, limits) limits
  if (is.finite(horizon)) restrict_estimand(estimand, model, scale, horizon) else estimand
}

# Changes `estimand` to the restricted mean survival time, the mean of min(time, horizon).
restrict_estimand <- function(estimand, model, scale, horizon) {
  inverse_transform <- estimand$inverse_transform
  horizon_label <- format_significant(horizon, 4)
  estimand$label <- paste("Mean of", estimand$label, "up to", horizon_label)
  estimand$horizon <- horizon
  estimand$range <- c(0, horizon)
  predict_mean <- estimand$predict
  # A limit of k times the mean is read as event times that are k times as long, as under a Weibull
  # baseline hazard. Then E[min(k T, horizon)] = k E[min(T, horizon / k)].
  estimand$convert_mean_limits <- function(rows, limits) {
    time_ratios <- clamp(limits / predict_mean(rows)[, 1], time_ratio_range)
    pred <- make_scaled_predictive(model, rows, scale)
    time_ratios * evaluate_predictive(pred, rep("restricted_mean", 2), horizon / time_ratios)
  }
  estimand$predict <- function(rows) {
    cbind(restricted_mean(make_scaled_predictive(model, rows, scale), horizon))
  }
  estimand$get_observed <- function(rows, outcome_index, strata = NULL, weights = NULL) {
    event_times <- model$rows$y[rows, , drop = FALSE]
    # Column 2 is the event indicator; the others are times.
    event_times[, -2] <- inverse_transform(event_times[, -2])
    pred <- make_scaled_predictive(model, slice_rows(encode_rows(model, NULL), rows), scale)
    times <- horizon * seq_len(pseudo_observation_steps) / pseudo_observation_steps
    compute_pseudo_observations_cpp(
      event_times,
      weights %||% rep(1, length(rows)),
      strata %||% rep(1L, length(rows)),
      1 - cdf(pred, grid = times),
      horizon
    )
  }
  estimand
}

# The predictive distributions of the encoded `rows`, on the "model" or the "response" `scale`.
make_scaled_predictive <- function(model, rows, scale) {
  attach_observed_response(make_tree_predictive(model, rows), model$recipe, NULL, scale)
}

# The name of the response transformation that `pred` inverts, or "none".
get_transform <- function(pred) get_sources(pred)[[1]]$view$transform

make_inverse_transform <- function(transform) {
  if (transform == "none") {
    return(identity)
  }
  # Squaring is monotone only for values that are not negative.
  min_value <- if (transform == "sqrt") 0 else -Inf
  function(values) {
    values[] <- invert_transform_cpp(pmax(values, min_value), transform)
    values
  }
}
