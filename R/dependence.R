# The inputs of joint draws (src/joint_sampler.h). A forest's model of the dependence between its
# errors is fitted on first use, from fixed seeds, and cached by the model's `id`.

dependence_cache <- new.env()
max_cached_dependence_models <- 16

get_forest_dependence <- function(model) {
  models <- dependence_cache$models
  if (is.null(models[[model$id]])) {
    models <- utils::tail(as.list(models), max_cached_dependence_models - 1)
    models[[model$id]] <- fit_forest_dependence(model)
    dependence_cache$models <- models
  }
  models[[model$id]]
}

# Returns the C++ `parameters`, and the `mean_precision` of the training rows, which is their unit.
fit_forest_dependence <- function(model) {
  distinct <- summarise_identical_rows(model)
  rows <- distinct$first_rows
  precisions <- rep_len(compute_training_precisions(model$response, model), nrow(model$x))[rows]
  weights <- distinct$observation_counts * distinct$observation_weights
  mean_precision <- stats::weighted.mean(precisions, weights)
  keys <- get_training_keys(model)
  training <- list(
    x = model$x[rows, , drop = FALSE],
    level_counts = model$level_counts,
    feature_importance = as.double(model$feature_importance),
    group_ids = keys$group_ids[rows, , drop = FALSE],
    time_steps = keys$time_steps[rows],
    weights = as.double(weights * precisions),
    observation_counts = distinct$observation_counts * precisions / mean_precision,
    precisions = precisions / mean_precision,
    population = get_held_out_residuals(model, model$held_out, rows),
    conditional = get_held_out_residuals(model, model$conditional$held_out, rows)
  )
  list(
    parameters = fit_forest_dependence_cpp(training, make_runtime_options("Fitting dependence")),
    mean_precision = mean_precision
  )
}

# A fit of format 1 or 2 has only the numbers of its groups and the ranks of its times.
get_training_keys <- function(model) {
  group <- model$rows[["group"]]
  time <- model$rows[["time"]]
  list(
    group_ids = model$rows$group_ids %||% if (!is.null(group)) cbind(as.double(group)),
    time_steps = model$rows$time_steps %||% if (!is.null(time)) as.double(time - max(time))
  )
}

# The standardised residuals of the model's `rows` under the predictions `held_out`, if any.
get_held_out_residuals <- function(model, held_out, rows) {
  if (is.null(held_out$means)) {
    return(NULL)
  }
  residuals <- as.matrix(compute_standardised_residuals(model$response, model, held_out))
  is_unknown <- rowSums(!is.finite(residuals)) > 0 | model$rows$is_outlier %||% FALSE
  residuals[is_unknown, ] <- NaN
  list(values = residuals[rows, , drop = FALSE], origins = as.double(held_out$origins[rows]))
}

# The list that JointSampler reads, for the `rows` of a predictive vector's `source`.
make_sampler_spec <- function(source, rows, seed) {
  response <- as_response(source$view$response)
  spec <- list(
    source = source,
    rows = rows,
    seed = as.double(seed),
    outcome_count = max(1L, length(response$outcomes)),
    field_count = count_latent_fields(response)
  )
  if (source$view$kind == "metaforest") {
    dependence <- get_forest_dependence(verify_checksum(source$model))
    spec$dependence <- dependence$parameters
    precisions <- compute_new_precisions(source$model$response, source$model, source$view, rows)
    spec$precisions <- rep_len(precisions / dependence$mean_precision, length(rows))
    spec$other_variances <- if (source$view$mean) {
      compute_model_variances(source, rows, is_mean = FALSE)
    } else {
      compute_forecast_variances(source, rows)
    }
  }
  spec
}

# The variance of the mean at those `rows` that are later than the training rows, and otherwise 0.
compute_forecast_variances <- function(source, rows) {
  view <- source$view
  has_scalar_mean <- is.null(view$response$outcomes) && length(view$response$levels) <= 2
  forecasts <- which(has_scalar_mean & view$time_steps[get_predictor_rows(view, rows)] > 0)
  variances <- numeric(length(rows))
  if (length(forecasts) > 0) {
    variances[forecasts] <- compute_model_variances(source, rows[forecasts], is_mean = TRUE)
  }
  variances
}

# The finite variances of the observations at a source's `rows`, or of their means, on the scale of
# the model. With trials, both are for the number of successes.
compute_model_variances <- function(source, rows, is_mean) {
  view <- verify_checksum(source$view)
  response <- source$model$response
  trials <- view$trials %||% get_unit_trial_count(response)
  view[c("mean", "transform")] <- list(is_mean, "none")
  view$affine_maps <- NULL
  view$trials <- if (!is_mean) trials
  source$view <- add_checksum(view)
  options <- make_runtime_options("Predicting")
  variances <- evaluate_predictive_cpp(source, rows, "variance", matrix(0), 0, NULL, options)[, 1]
  if (is_mean && !is.null(trials)) {
    variances <- variances * (if (length(trials) == 1) trials else trials[rows])^2
  }
  pmin(variances, max_response_magnitude^2, na.rm = TRUE)
}

# Joint draws of `pred`, which has one source, as an array of elements by `nsim` by outcomes.
draw_jointly <- function(pred, nsim, seed) {
  dimensions <- c(length(pred), nsim, max(1, length(get_response(pred)$outcomes)))
  check_simulation_size(dimensions)
  if (length(pred) == 0) {
    return(array(0, dimensions))
  }
  spec <- make_sampler_spec(get_sources(pred)[[1]], vctrs::field(pred, "row"), seed)
  `dim<-`(simulate_jointly_cpp(spec, nsim, make_runtime_options("Simulating")), dimensions)
}
