# Whether a fit's means add up to its training responses. A forest ensures that in C++
# (src/core/calibration/mean_balance.h). Gaussian leaves do too, but bounds, winsorising and a noise
# mixture disturb it. A meta-tree's `tilt` restores it: see src/core/distributions/tilt.h.

balance_settings <- list(
  # These bound the cost.
  max_rows = 1000,
  max_summary_rows = 4000,
  max_structures = 40,
  probe_tilt = 0.1 # A finite-difference step.
)

# NULL for a response without bounds or a noise mixture.
fit_mean_tilt <- function(model) {
  settings <- balance_settings
  support <- model$response$support
  is_bounded <- any(is.finite(c(support$lower, support$upper)))
  if (is.null(model$noise) || !(is_bounded || length(model$noise$weight) > 1)) {
    return(NULL)
  }
  weights <- as.vector(get_leaf_training_rows(model)$weights %||% rep(1, nrow(model$x)))
  weights[model$rows$is_outlier %||% FALSE] <- 0
  deviations <- model$rows$y[, 1] - stats::weighted.mean(model$rows$y[, 1], weights)
  indices <- sample_indices(nrow(model$x), settings$max_rows, 0)
  rows <- slice_rows(encode_rows(model, NULL), indices)
  thinned <- thin_structures(new_fit(model, NULL)$model, settings$max_structures)
  predict_means <- function(tilt) {
    predict_outcome_means(new_fit(c(thinned, list(tilt = tilt)), NULL)$model, rows)[, 1]
  }
  means <- predict_means(0)
  changes <- predict_means(settings$probe_tilt) - means
  sensitivity <- stats::weighted.mean(changes, weights[indices]) / settings$probe_tilt
  # The regression estimator of the mean residual of all rows (Cochran, 1977).
  residuals <- model$rows$y[indices, 1] - means
  line <- stats::lm.wfit(cbind(1, deviations[indices]), residuals, weights[indices])
  tilt <- line$coefficients[[1]] / sensitivity
  if (is.finite(tilt)) tilt
}

# The `predicted` and the `observed` mean response of the training rows other than lone outliers.
# NULL for a response without one such mean.
compare_means <- function(response, model) UseMethod("compare_means")

#' @export
compare_means.metatrees_response <- function(response, model) NULL

#' @export
compare_means.response_continuous <- function(response, model) compare_training_means(model)

#' @export
compare_means.response_counts <- function(response, model) compare_training_means(model)

#' @export
compare_means.response_binomial <- function(response, model) NULL

# Many rows are predicted on a systematic sample, in order of their response.
compare_training_means <- function(model) {
  y <- model$rows$y[, 1]
  weights <- as.vector(model$rows$weights %||% rep(1, length(y)))
  weights[model$rows$is_outlier %||% FALSE] <- 0
  observed <- stats::weighted.mean(y, weights)
  indices <- order(y)
  weights <- weights[indices]
  sample_size <- balance_settings$max_summary_rows
  if (length(y) > sample_size) {
    positions <- (seq_len(sample_size) - 0.5) / sample_size
    indices <- indices[1 + findInterval(positions, cumsum(proportions(weights)))]
    weights <- rep(1, sample_size)
  }
  model <- thin_structures(model, balance_settings$max_structures)
  means <- predict_outcome_means(model, slice_rows(encode_rows(model, NULL), indices))[, 1]
  c(predicted = stats::weighted.mean(means, weights), observed = observed)
}

format_mean_comparison <- function(means) {
  if (!is.null(means)) {
    values <- format_significant(means, 4)
    paste0("Mean of the training rows: predicted ", values[1], ", observed ", values[2])
  }
}
