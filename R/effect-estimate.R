# Runs the debiased effect estimator for one outcome. `effect_data` is from new_effect_data().

# Returns a matrix of estimate, lower limit and upper limit, with a row for each treatment value
# within each subgroup. `to` and `from` hold a vector of values per treatment. Without `from`, the
# estimates are mean responses rather than differences. `subgroup_rows` is from split_effect_data().
estimate_effects <- function(
  effect_data,
  outcome_index,
  level,
  to,
  from = NULL,
  subgroup_rows = NULL
) {
  effect_data <- add_effect_outcome(effect_data, outcome_index)
  all_rows <- list(
    estimation_rows = seq_along(effect_data$rows),
    target_rows = seq_len(nrow((effect_data$target %||% effect_data$training)$x))
  )
  encode_values <- function(values) {
    columns <- Map(function(treatment, x) treatment$encode(x), effect_data$treatments, values)
    do.call(cbind, columns)
  }
  results <- estimate_effects_cpp(
    effect_data$training,
    effect_data$target,
    subgroup_rows %||% list(all_rows),
    encode_values(to),
    if (!is.null(from)) encode_values(from),
    make_runtime_options("Estimating")
  )
  results[is.nan(results)] <- NA
  estimates <- results[, 1]
  standard_errors <- results[, 2]
  margins <- stats::qt((1 + level) / 2, df = results[, 3]) * standard_errors
  cbind(estimates, estimates - margins, estimates + margins, deparse.level = 0)
}

# Completes `training` and `target` with the fields that depend on the outcome: its observed values,
# its ICE curves and its cross-fitted predictions.
add_effect_outcome <- function(effect_data, outcome_index) {
  treatments <- effect_data$treatments
  knot_count <- prod(lengths(lapply(treatments, `[[`, "knots")))
  for (sample in get_sample_names(effect_data)) {
    covariates <- effect_data[[sample]]
    covariates$knot_predictions <- bind_ice_curves(covariates$ice_curves, outcome_index) %||%
      matrix(0, nrow(covariates$x), knot_count)
    # An initial value, for the preliminary estimate below.
    covariates$outcome_prediction <- rowMeans(covariates$knot_predictions)
    effect_data[[sample]] <- covariates
  }

  training <- effect_data$training
  # Censoring may depend on the first treatment, if that is categorical.
  strata <- if (treatments[[1]]$level_count > 0) as.integer(treatments[[1]]$values)
  estimand <- effect_data$estimand
  training$y <- estimand$get_observed(effect_data$rows, outcome_index, strata, training$weights)
  training$treatments <- unname(treatments)
  training$event_size <- estimand$event_size
  effect_data$training <- training

  predictions <- effect_data$class_predictions
  column <- outcome_index
  if (is.null(predictions)) {
    # The covariates' effect is easier to learn once a preliminary treatment effect is subtracted.
    treatment_terms <- compute_treatment_terms_cpp(training, make_runtime_options("Estimating"))
    predictions <- predict_nuisance(effect_data, training$y - treatment_terms)
    column <- 1
  }
  for (sample in get_sample_names(effect_data)) {
    effect_data[[sample]]$outcome_prediction <- predictions[[sample]][, column]
  }
  effect_data
}

clamp <- function(values, range) pmin(pmax(values, range[1]), range[2])
