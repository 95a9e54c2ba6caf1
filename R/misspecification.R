# Widens a meta-tree's confidence intervals for model misspecification.
#
# The posterior assumes that the regression function is a tree, so it treats all that a leaf does
# not fit as noise. The misspecification ratio is the fraction of that noise variance which is
# really signal. It is estimated by comparison with a small forest, when a mean's distribution is
# first requested, and cached by the model's `id`.

misspecification_cache <- new.env()

# All of these settings are chosen empirically.
misspecification_settings <- list(
  min_rows = 20,
  max_forest_rows = 20000,
  tree_count = 10L,
  min_compared_rows = 10,
  max_compared_rows = 2000,
  rows_per_holdout_row = 10,
  max_holdout_rows = 200,
  max_structures = 100,
  probe_ratio = 0.05, # The finite-difference step for the variance that a ratio adds.
  max_variance_to_noise = 10, # Sets a floor under the noise variance.
  max_leverage = 0.9,
  max_forest_weight = 2,
  forest_hyperparameter_count = 5
)

# At a ratio of 1, a probability would be exactly 0 or 1.
max_probability_misspecification <- 0.5

# One ratio for each outcome, or that of class `category`. NULL if the correction does not apply.
get_misspecification_ratio <- function(model, category = NULL) {
  if (
    !isTRUE(model$allows_misspecification) ||
      nrow(model$x) < misspecification_settings$min_rows ||
      ncol(model$x) == 0
  ) {
    return(NULL)
  }
  ratios <- misspecification_cache[[model$id]] %||% estimate_misspecification_ratios(model)
  misspecification_cache[[model$id]] <- ratios
  category <- get_category(model$response, category)
  if (is.null(category)) ratios else ratios[category]
}

# A random sample of observations, as their `rows` and any importance `weights`. A row with a
# frequency weight is repeated, so that its observations are held out separately.
sample_comparison_rows <- function(model) {
  max_count <- misspecification_settings$max_forest_rows
  weights <- get_leaf_training_rows(model)$weights
  if (is.null(weights) || !is.null(model$rows$effective_weights)) {
    rows <- sample_indices(nrow(model$x), max_count, 0)
    return(list(rows = rows, weights = weights[rows]))
  }
  if (sum(weights) > max_count) {
    return(list(rows = sample_indices(nrow(model$x), max_count, 0, weights)))
  }
  list(rows = rep(seq_along(weights), weights)[draw_permutation_cpp(sum(weights), 0)])
}

fit_reference_forest <- function(model, rows, weights) {
  common_fields <- c("recipe", "response", "leaf", "x", "level_counts", "imputation")
  forest <- c(list(kind = "metaforest", rows = model$rows[c("inputs", "y")]), model[common_fields])
  forest$rows$is_outlier <- model$rows$is_outlier
  forest <- slice_model(forest, rows)
  forest$rows$weights <- weights
  forest <- fit_forest(forest, misspecification_settings$tree_count, 0, resolve_threads())
  new_fit(forest, NULL)$model
}

# Returns a ratio for each class or outcome. The forest's variance is measured on `holdout` rows
# that it is not trained on, because it is smaller at training rows.
estimate_misspecification_ratios <- function(model) {
  settings <- misspecification_settings
  model <- remove_outcome_bounds(model) # The ratios describe the leaves, before reflection.
  sample <- sample_comparison_rows(model)
  sample_size <- length(sample$rows)
  holdout <- seq_len(min(sample_size %/% settings$rows_per_holdout_row, settings$max_holdout_rows))
  holdout_rows <- slice_rows(encode_rows(model, NULL), sample$rows[holdout])
  forest <- fit_reference_forest(model, sample$rows[-holdout], sample$weights[-holdout])
  out_of_fold_means <- forest$held_out$means
  out_of_fold <- utils::head(which(!is.na(out_of_fold_means[, 1])), settings$max_compared_rows)
  compared <- c(holdout, length(holdout) + out_of_fold)
  model <- thin_structures(model, settings$max_structures)

  estimate_ratio <- function(index) {
    if (length(out_of_fold) < settings$min_compared_rows) {
      return(0)
    }
    tree <- compute_tree_moments(model, sample$rows[compared], index)
    holdout_moments <- predict_moments(forest, holdout_rows, index)
    ratio <- solve_misspecification_ratio(
      tree,
      weights = sample$weights[compared] %||% 1,
      forest_means = c(holdout_moments$mean, out_of_fold_means[out_of_fold, index]),
      forest_error_ratio = mean(holdout_moments$variance / tree$noise_variance[holdout]),
      optimism_penalty = compute_optimism_penalty(model) * length(compared) / sample_size
    )
    max_ratio <- get_max_misspecification(model$response)
    if (is.finite(ratio)) clamp(ratio, c(0, max_ratio)) else 0
  }
  indices <- seq_along(model$response$levels %||% model$response$outcomes %||% 1)
  # Two complementary probabilities have the same ratio.
  if (length(model$response$levels) == 2) {
    return(rep(estimate_ratio(2L), 2))
  }
  vapply(indices, estimate_ratio, 1)
}

# Each hyperparameter that is tuned on all rows makes out-of-fold predictions optimistic by one
# unit, as in AIC. This is the forest's excess over the tree. The tree's prior strengths count as
# half each, since they change only for a clear gain.
compute_optimism_penalty <- function(model) {
  strength_count <- length(get_gaussian_family(model$family)$grid_indices %||% 1)
  max(misspecification_settings$forest_hyperparameter_count - strength_count / 2, 0)
}

# The `mean` and `variance` at each of the encoded `rows`, for class or outcome `index`. `of` is
# "mean" for the distribution of its mean, or "observation".
predict_moments <- function(model, rows, index, of = "mean", misspecification_ratio = NULL) {
  category <- get_category(model$response, index)
  pred <- make_tree_predictive(model, rows, of, category, misspecification_ratio)
  if (is_joint(pred)) {
    pred <- marginal(pred, index)
  }
  moments <- evaluate_predictive(pred, c("mean", "variance"), matrix(0, 1, 2))
  list(mean = moments[, 1], variance = moments[, 2])
}

# E[p (1 - p)], from the mean and the variance of a probability p.
compute_bernoulli_variance <- function(moments) moments$mean * (1 - moments$mean) - moments$variance

# At the training rows `row_indices`: the response `y`, the posterior `mean` and `variance` of the
# regression function, the `noise_variance`, and the `variance_per_ratio` that a unit ratio adds.
compute_tree_moments <- function(model, row_indices, index) {
  settings <- misspecification_settings
  rows <- slice_rows(encode_rows(model, NULL), row_indices)
  y <- get_leaf_training_rows(slice_model(model, row_indices))$y
  probe_ratios <- rep(settings$probe_ratio, max(length(model$response$outcomes), 1))
  moments <- predict_moments(model, rows, index, misspecification_ratio = 0 * probe_ratios)
  probe_moments <- predict_moments(model, rows, index, misspecification_ratio = probe_ratios)
  noise_variance <- compute_noise_variance(model$response, model, rows, y, index, moments)
  list(
    y = get_outcome_values(model$response, y, index),
    mean = moments$mean,
    variance = moments$variance,
    noise_variance = pmax(noise_variance, moments$variance / settings$max_variance_to_noise),
    variance_per_ratio = (probe_moments$variance - moments$variance) / settings$probe_ratio
  )
}

# The ratio at which the tree's posterior variance equals its squared error, on average over rows.
# `tree` comes from compute_tree_moments(). `forest_means` are out-of-sample predictions, whose own
# squared error is `forest_error_ratio` times the noise variance.
solve_misspecification_ratio <- function(
  tree,
  weights,
  forest_means,
  forest_error_ratio,
  optimism_penalty
) {
  settings <- misspecification_settings
  # Approximate leave-one-out means. A row's leverage is its posterior variance over its noise.
  leverage <- pmin(pmax(weights, 1) * tree$variance / tree$noise_variance, settings$max_leverage)
  loo_means <- tree$mean - leverage / (1 - leverage) * (tree$y - tree$mean)
  # The approximation is poor at high leverage, so rows are weighted as in generalised
  # cross-validation.
  sum_weighted <- function(values) sum(weights * (1 - leverage)^2 / tree$noise_variance * values)

  # The regression function is estimated by the least-squares combination of the two predictions.
  # The forest's weight exceeds 1 if it shrinks too much.
  differences <- forest_means - loo_means
  cross_product <- sum_weighted(differences * (tree$y - loo_means)) -
    optimism_penalty * mean((1 - leverage)^2)
  forest_weight <- cross_product / sum_weighted(differences^2)
  forest_weight <- clamp(forest_weight, c(0, settings$max_forest_weight))

  excess_variance <- forest_error_ratio * tree$noise_variance - tree$variance / (1 - leverage)
  excess_error <- (forest_weight * differences)^2 + min(forest_weight, 1)^2 * excess_variance
  sum_weighted(excess_error) / sum_weighted(tree$variance_per_ratio)
}
