# Cross-fitted nuisance predictions for debiased effect estimates (Chernozhukov and others, 2018).
#
# Covariates are a list of the encoded matrix `x`, its `level_counts` and the rows' `weights`.
# Training covariates also have `has_frequency_weights`, and may have `cluster_ids`.

# All of these settings are chosen empirically.
cross_fit_settings <- list(
  min_total_weight = 20, # With less, every prediction is the mean.
  # The forest is fitted to this fraction of the rows, within the limits, and predicts the others.
  # It has out-of-fold predictions for at most the upper limit.
  training_fraction = 1 / 3,
  training_row_limits = c(5000, 16000),
  tree_count = 5L,
  min_pooled_cell_weight = 10,
  seed = 1
)

# Predicts `y`, which has a value or NA for each of the `training` covariates. Returns a matrix for
# the `training` rows, each predicted without that row or its cluster, and one for any `target`
# covariates. They have a column for each level if `y` is a factor.
cross_fit <- function(y, training, target, robust_learners_only = FALSE) {
  settings <- cross_fit_settings
  observed_rows <- which(!is.na(y))
  weights <- training$weights[observed_rows]
  null_means <- compute_null_means(y[observed_rows], weights)
  predict_null <- function(x) matrix(null_means, nrow(x), length(null_means), byrow = TRUE)
  training_means <- predict_null(training$x)
  can_fit <- ncol(training$x) > 0 &&
    sum(weights) >= settings$min_total_weight &&
    vctrs::vec_unique_count(y[observed_rows]) > 1
  if (!can_fit) {
    return(list(training = training_means, target = if (!is.null(target)) predict_null(target$x)))
  }

  fitted_rows <- sample_nuisance_rows(observed_rows, training$cluster_ids %||% seq_along(y))
  forest <- fit_nuisance_forest(y, training, fitted_rows, robust_learners_only)
  predict_means <- function(x) {
    predictors <- as_predictor_table(x, training$level_counts)
    rows <- suppressWarnings(encode_rows(forest, predictors), classes = "metatrees_unseen_level")
    predict_outcome_means(forest, rows)
  }
  out_of_fold_means <- forest$held_out$means
  if (!is.null(out_of_fold_means)) {
    is_predicted <- !is.na(out_of_fold_means[, 1])
    training_means[fitted_rows[is_predicted], ] <- out_of_fold_means[is_predicted, ]
  }
  if (length(fitted_rows) < length(y)) {
    training_means[-fitted_rows, ] <- predict_means(training$x[-fitted_rows, , drop = FALSE])
  }
  list(
    training = pool_cell_means(training_means, training),
    target = if (!is.null(target)) predict_means(target$x)
  )
}

# The weighted mean of `y`, or the weighted frequency of each level of a factor.
compute_null_means <- function(y, weights) {
  values <- if (is.factor(y)) diag(nlevels(y))[y, , drop = FALSE] else cbind(y)
  colSums(weights * values) / sum(weights)
}

# The training sample of `rows`, taken cluster by cluster in a random order.
sample_nuisance_rows <- function(rows, cluster_ids) {
  cluster_ids <- cluster_ids[rows]
  settings <- cross_fit_settings
  cluster_ranks <- draw_permutation_cpp(max(cluster_ids), settings$seed)[cluster_ids]
  count <- clamp(round(settings$training_fraction * length(rows)), settings$training_row_limits)
  sort(rows[utils::head(order(cluster_ranks), count)])
}

# Returns the model of a small forest fitted to `rows`.
fit_nuisance_forest <- function(y, covariates, rows, robust_learners_only) {
  x <- as_predictor_table(covariates$x[rows, , drop = FALSE], covariates$level_counts)
  weights <- get_nuisance_weights(covariates, rows)
  parsed_call <- parse_fit_call(NULL, NULL, x, y[rows], rlang::quo(!!weights), NULL)
  support <- if (!is.factor(y)) c(-Inf, Inf)
  model <- new_model("metaforest", parsed_call, leaf = NULL, support)
  model$rows$group <- covariates$cluster_ids[rows]
  model <- fit_forest(
    model,
    cross_fit_settings$tree_count,
    cross_fit_settings$seed,
    resolve_threads(),
    robust_learners_only = robust_learners_only,
    has_reduced_effort = TRUE
  )
  new_fit(model, NULL)$model
}

# The weights of `rows`, with the class that makes the nuisance forest read them as the fit did.
get_nuisance_weights <- function(covariates, rows) {
  weights <- covariates$weights[rows]
  if (all(weights == 1)) {
    NULL
  } else if (covariates$has_frequency_weights) {
    structure(pmax(round(weights), 1), class = "hardhat_frequency_weights")
  } else {
    structure(weights, class = "hardhat_importance_weights")
  }
}

# Converts an encoded matrix to a data frame, with a factor where `level_counts` is positive.
as_predictor_table <- function(x, level_counts) {
  columns <- lapply(seq_len(ncol(x)), function(j) {
    if (level_counts[j] > 0) factor(x[, j], seq_len(level_counts[j])) else x[, j]
  })
  vctrs::new_data_frame(rlang::set_names(columns, paste0("x", seq_along(columns))))
}

# In a table of counts, holding out a row shifts its cell's prediction away from that row's
# response. So the rows of a large cell, which have the same covariates, share their mean
# prediction.
pool_cell_means <- function(means, covariates) {
  weights <- covariates$weights
  if (!covariates$has_frequency_weights || all(weights == 1)) {
    return(means)
  }
  cell_ids <- vctrs::vec_group_id(covariates$x)
  cell_weights <- rowsum(weights, cell_ids)[cell_ids]
  cell_means <- rowsum(weights * means, cell_ids)[cell_ids, , drop = FALSE] / cell_weights
  is_pooled <- cell_weights >= cross_fit_settings$min_pooled_cell_weight
  means[is_pooled, ] <- cell_means[is_pooled, ]
  means
}
