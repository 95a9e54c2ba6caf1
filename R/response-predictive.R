# The parts of the methods of a predictive vector `pred` that depend on the type of its response.
# R/response.R describes the classes, and ?`predictive-verbs` the shapes of the results.

# Construction -------------------------------------------------------------------------------------

# Adds the fields that C++ needs for this type of response to the `view` of a source.
complete_view <- function(response, view) UseMethod("complete_view")

#' @export
complete_view.metatrees_response <- function(response, view) view

#' @export
complete_view.response_binomial <- function(response, view) {
  view$trials <- get_trial_counts(view)
  view
}

# Moments and summaries ----------------------------------------------------------------------------

compute_predictive_mean <- function(response, pred) UseMethod("compute_predictive_mean")

#' @export
compute_predictive_mean.metatrees_response <- function(response, pred) {
  evaluate_on_response_scale(pred, "mean")[, 1]
}

#' @export
compute_predictive_mean.response_multivariate <- function(response, pred) {
  as_outcome_matrix(pred, evaluate_joint_predictive(pred, "mean", length(response$outcomes)))
}

compute_predictive_median <- function(response, pred) UseMethod("compute_predictive_median")

#' @export
compute_predictive_median.metatrees_response <- function(response, pred) {
  unname(quantile(pred, 0.5)[, 1])
}

#' @export
compute_predictive_median.response_multivariate <- function(response, pred) {
  medians <- lapply(response$outcomes, function(outcome) median(marginal(pred, outcome)))
  as_outcome_matrix(pred, unlist(medians))
}

compute_predictive_variance <- function(response, pred) UseMethod("compute_predictive_variance")

#' @export
compute_predictive_variance.metatrees_response <- function(response, pred) {
  evaluate_on_response_scale(pred, "variance")[, 1]
}

#' @export
compute_predictive_variance.response_multivariate <- function(response, pred) {
  if (!is.null(response$outcome_bounds)) {
    # Avoids the Monte Carlo estimate of the correlations.
    variances <- lapply(response$outcomes, function(outcome) variance(marginal(pred, outcome)))
    return(as_outcome_matrix(pred, unlist(variances)))
  }
  outcome_count <- length(response$outcomes)
  covariances <- matrix(covariance(pred), length(pred), outcome_count^2)
  as_outcome_matrix(pred, covariances[, diag(outcome_count) == 1])
}

compute_predictive_covariance <- function(response, pred) UseMethod("compute_predictive_covariance")

#' @export
compute_predictive_covariance.metatrees_response <- function(response, pred) {
  array(variance(pred), c(length(pred), 1, 1))
}

#' @export
compute_predictive_covariance.response_multivariate <- function(response, pred) {
  outcomes <- response$outcomes
  array(
    evaluate_joint_predictive(pred, "variance", length(outcomes)^2),
    c(length(pred), length(outcomes), length(outcomes)),
    list(NULL, outcomes, outcomes)
  )
}

# The result of summary().
summarise_predictive <- function(response, pred, ...) UseMethod("summarise_predictive")

#' @export
summarise_predictive.metatrees_response <- function(response, pred, ...) summary(median(pred), ...)

#' @export
summarise_predictive.response_categorical <- function(response, pred, ...) {
  colMeans(probabilities(pred), na.rm = TRUE)
}

# Densities and probabilities ----------------------------------------------------------------------

# The log density at `values`. If `is_grid` is TRUE, every element is evaluated at every value.
compute_predictive_log_density <- function(response, pred, values, is_grid, arg) {
  UseMethod("compute_predictive_log_density")
}

#' @export
compute_predictive_log_density.metatrees_response <- function(
  response,
  pred,
  values,
  is_grid,
  arg
) {
  evaluate_at_values(pred, "log_density", values, is_grid, arg)
}

#' @export
compute_predictive_log_density.response_multivariate <- function(
  response,
  pred,
  values,
  is_grid,
  arg
) {
  compute_joint_log_density(pred, values, is_grid, arg)
}

# The result of probabilities(): a column for each class or point mass.
compute_probability_matrix <- function(response, pred) UseMethod("compute_probability_matrix")

#' @export
compute_probability_matrix.metatrees_response <- function(response, pred) {
  if (!has_discrete_support(pred)) {
    abort_metatrees(
      "{.fn probabilities} needs a categorical response, or one that takes only a few values.",
      i = "Use {.fn density} or {.fn cdf}."
    )
  }
  point_masses <- get_point_masses(pred)
  values <- sort(unique(point_masses$value))
  masses <- matrix(
    ifelse(is.na(pred), NA, 0),
    length(pred),
    length(values),
    dimnames = list(NULL, values)
  )
  masses[cbind(point_masses$row, match(point_masses$value, values))] <- point_masses$mass
  masses
}

#' @export
compute_probability_matrix.response_categorical <- function(response, pred) {
  masses <- evaluate_predictive(pred, rep("probability", length(response$levels)))
  colnames(masses) <- response$levels
  masses
}

# Draws --------------------------------------------------------------------------------------------

# The result of simulate(): `nsim` independent draws from each element.
draw_from_predictive <- function(response, pred, nsim, seed) UseMethod("draw_from_predictive")

#' @export
draw_from_predictive.metatrees_response <- function(response, pred, nsim, seed) {
  draws <- evaluate_predictive(pred, rep("draw", nsim), seed = resolve_seed(seed))
  matrix(as.vector(decode_response(response, c(draws))), ncol = nsim)
}

#' @export
draw_from_predictive.response_multivariate <- function(response, pred, nsim, seed) {
  draws <- evaluate_joint_predictive(
    pred,
    "draw",
    length(response$outcomes),
    count = nsim,
    seed = resolve_seed(seed)
  )
  dimnames(draws) <- list(NULL, NULL, response$outcomes)
  draws
}

# Converts the result of simulate() to numbers, for the posterior package.
as_numeric_draws <- function(response, draws) UseMethod("as_numeric_draws")

#' @export
as_numeric_draws.metatrees_response <- function(response, draws) draws

# Two classes are coded 0 and 1, and more classes by their indices.
#' @export
as_numeric_draws.response_categorical <- function(response, draws) {
  match(draws, response$levels) - (length(response$levels) == 2)
}

# Highest-density regions --------------------------------------------------------------------------

# The result of hd_region().
compute_predictive_region <- function(response, pred, level) UseMethod("compute_predictive_region")

#' @export
compute_predictive_region.metatrees_response <- function(response, pred, level) {
  source_intervals <- map_sources(pred, function(source, rows, positions) {
    block <- list(rows = rows, positions = positions)
    vctrs::vec_rbind(!!!map_row_blocks(find_block_regions, source, block, level, "Finding regions"))
  })
  missing_rows <- which(is.na(pred))
  na_values <- rep(NA_real_, length(missing_rows))
  intervals <- vctrs::vec_rbind(
    data.frame(row = missing_rows, lower = na_values, upper = na_values, mass = na_values),
    !!!source_intervals
  )
  as_region(response, pred, intervals)
}

find_block_regions <- function(source, block, level, runtime_options) {
  intervals <- compute_regions_cpp(source, block$rows, level, runtime_options)
  intervals$row <- block$positions[intervals$row]
  vctrs::new_data_frame(intervals)
}

#' @export
compute_predictive_region.response_multivariate <- function(response, pred, level) {
  results <- matrix(evaluate_joint_predictive(pred, "region", 3, matrix(level)), ncol = 3)
  columns <- list(
    row = seq_along(pred),
    log_density = results[, 1],
    volume = results[, 2],
    radius = results[, 3],
    mass = rep(level, length(pred)),
    distribution = pred
  )
  new_region(columns, response)
}
