# Makes a meta-tree robust to outliers, non-normal noise and duplicated rows. None of this applies
# to a conjugate prior that the user supplies.
#
# The leaves are fitted to `rows$clipped_y` (R/outliers.R), with the weights
# `rows$effective_weights` (R/duplicate-rows.R). Predictions then use `noise`, a mixture fitted to
# the unclipped residuals.

# The noise is fitted to a random sample and to the most clipped rows. Both are chosen empirically.
noise_sample_sizes <- c(random = 2000, extreme = 50)

# The rows that the leaves are fitted to.
get_leaf_training_rows <- function(model) {
  rows <- model$rows
  list(
    inputs = rows$inputs,
    y = rows$clipped_y %||% rows$y,
    weights = rows$effective_weights %||% rows$weights
  )
}

has_noise_mixture <- function(model) {
  is.null(model$leaf$conjugate_prior) && supports_noise_mixture(model$response)
}

# The indices of the rows whose response is not on a point mass.
get_continuous_rows <- function(model) {
  which(!model$rows$y[, 1] %in% model$response$support$point_masses)
}

# Noise --------------------------------------------------------------------------------------------

# Fits a location-scale mixture to a sample of the standardised leave-one-out residuals.
fit_noise_mixture <- function(model) {
  rows <- get_continuous_rows(model)
  rows <- setdiff(rows, which(model$rows$is_outlier %||% FALSE))
  clipped_amounts <- model$rows$y[rows, 1] - get_leaf_training_rows(model)$y[rows, 1]
  sample <- sample_with_extremes(
    clipped_amounts,
    noise_sample_sizes[["random"]],
    noise_sample_sizes[["extreme"]]
  )
  # Narrower components would fit the rounding of a discrete response.
  support_points <- model$response$support$support_points
  min_scale <- if (length(support_points) > 1) min(diff(support_points)) / 2 else 0
  fit_noise_mixture_cpp(
    model,
    get_gaussian_family(model$family),
    rows[sample$indices],
    sample$multipliers / max(sample$multipliers, 1),
    min_scale,
    make_runtime_options("Fitting the noise mixture")
  )
}

# Lines for print() on the adjustments that were made.
describe_leaf_adjustments <- function(model) {
  component_count <- length(model$noise$weight)
  dispersion <- model$family$dispersion %||% 0
  is_clipped <- rowSums(get_leaf_training_rows(model)$y != model$rows$y) > 0
  clipped_count <- sum(is_clipped & !(model$rows$is_outlier %||% FALSE))
  clipped_columns <- model$leaf_inputs$columns[is.finite(model$leaf_inputs$upper)] + 1
  effective_weights <- model$rows$effective_weights
  c(
    if (component_count > 1) {
      paste("Noise: not normal; a mixture of", component_count, "components, scaled to each leaf")
    },
    if (dispersion > 0) {
      size <- format_significant(1 / dispersion, 2)
      paste("Counts: overdispersed; negative binomial of size", size)
    },
    if (clipped_count > 0) {
      responses <- format_quantity(clipped_count, "response")
      paste("Outliers:", responses, "winsorised when fitting the leaves")
    },
    if (length(clipped_columns) > 0) {
      regressors <- toString(model$recipe$features$name[clipped_columns])
      paste("Regressors with winsorised outliers:", regressors)
    },
    if (!is.null(effective_weights) && !all(effective_weights %in% c(1, negligible_weight))) {
      sample_size <- format_count(round(sum(effective_weights)))
      paste("Weights or duplicated rows: equivalent to", sample_size, "independent rows")
    }
  )
}

# Weights ------------------------------------------------------------------------------------------

# Adds weights in units of one independent observation, if they differ from the user's.
# `weight_scale` converts the weights of rows that are added later.
add_effective_weights <- function(model) {
  weights <- model$rows$weights %||% rep(1, nrow(model$x))
  effective_weights <- if (is.null(model$leaf$conjugate_prior)) {
    discount_duplicate_rows(model)
  } else if (!is_frequency_weights(weights)) {
    normalize_importance_weights(weights)
  }
  if (!is.null(effective_weights)) {
    model$rows$effective_weights <- effective_weights
    model$weight_scale <- stats::median(effective_weights / weights)
  }
  model
}
