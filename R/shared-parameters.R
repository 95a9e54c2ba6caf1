# Parameters that all leaves share and that are estimated from all rows: the baseline hazard of
# event times, or the intraclass correlation of binomial trials. They are stored as `model$shared`,
# and estimated by the response's fit_shared_parameters() method.

# The training data for fit_baseline_hazard_cpp(). `features` are those that the trees may split on.
make_baseline_training_rows <- function(model) {
  training_rows <- model[c("x", "level_counts", "rows")]
  weights <- get_leaf_training_rows(model)$weights %||% rep(1, nrow(model$x))
  training_rows$rows$weights <- as.double(weights)
  is_splittable <- model$prior$feature_weights > 0 & model$prior$max_depth > 0
  training_rows$features <- which(is_splittable) - 1L
  training_rows
}

# Adds the shared parameters to a family specification. A gamma prior that was centred on the raw
# times is rescaled to the cumulative baseline hazard, the time scale on which the leaves are
# fitted.
add_shared_parameters <- function(spec, model) {
  shared <- model$shared
  if (!is.null(shared$baseline)) {
    y <- model$rows$y
    exposure <- (model$rows$weights %||% 1) * model$rows$inputs[, 1]
    cumulative_hazards <- compute_cumulative_hazards_cpp(shared$baseline, y, shared$spacing)
    spec$rate <- spec$rate * sum(exposure * cumulative_hazards) / sum(exposure * y[, 1])
  }
  spec[names(shared)] <- shared
  spec
}
