#' Feature importance
#'
#' Three measures for each predictor, all of which count slopes in the leaves as well as splits.
#'
#' * `probability`: for a [metatree()], the posterior probability that the tree splits on it or that
#'   its slopes are not all zero (at even prior odds, by their Bayes factor). For a [metaforest()],
#'   the fraction of the trees that use it, which is near 1 for most predictors once trees are deep.
#' * `evidence`: the mean log evidence that its splits and slopes add to a tree. What a forest gains
#'   from the other base learners' scores is divided among the predictors that boosting used.
#' * `permutation`: the increase in loss when its values are permuted (Breiman, 2001), on rows that
#'   the model was not trained on. For a continuous response the loss is the squared error, as a
#'   fraction of the response's variance; otherwise it is the negative log probability.
#'
#' `std_error` is the standard error of `permutation`, from the sampling of the rows and of the
#' permutation. The value of an irrelevant predictor is usually within one standard error of 0, and
#' can be negative. Rows are clustered by the fit's `groups`, or else in blocks of its `time`. With
#' `newdata`, they are clustered only if `groups` named a column that `newdata` has.
#'
#' @section Out-of-fold predictions:
#' Without `newdata`, the training rows are divided into folds as [metaforest()] divides them, which
#' respects `groups`, `time`, weights and duplicate rows. A smaller model is refitted without a
#' fold, and predictors are permuted within that fold. The smaller model is a forest of 10 trees, a
#' short run of the sampler, or the exact posterior over supplied `structures`.
#'
#' Only as many folds are refitted as supply `rows` rows from 20 clusters, so a large table usually
#' needs one. It is trained on at most 20,000 rows for a forest and 4,000 for a meta-tree, which
#' bounds the cost. To measure the fit itself, give `newdata`. With fewer than 10 distinct
#' observations there are no folds, and `permutation` is `NA`.
#'
#' @param fit A fit from [metatree()] or [metaforest()].
#' @param newdata Test rows, with their responses. By default the training rows, out of fold.
#' @param rows How many rows to sample. By default 50 to 500, fewer with more predictors.
#' @param top How many predictors to permute, in order of evidence. The rest get `NA`.
#' @param seed A whole number, or `NULL` to take one from R's generator.
#' @returns A data frame with a row for each predictor, the most important first: `feature`,
#'   `probability`, `evidence`, `permutation` and `std_error`. It has an [autoplot()][plot-effects]
#'   method.
#' @examples
#' importance <- feature_importance(metaforest(Ozone ~ ., airquality, seed = 1), seed = 1)
#' importance
#' autoplot(importance)
#' @export
feature_importance <- function(fit, newdata = NULL, rows = NULL, top = 100, seed = NULL) {
  model <- get_model(fit, arg = "fit")
  importance <- compute_feature_usage(model)
  variables <- utils::head(order(-importance$evidence), check_count(top, 0))
  sample_size <- check_count(rows %||% choose_sample_size(length(variables)), 2, arg = "rows")
  seed <- resolve_seed(seed)
  importance$permutation <- rep(NA_real_, nrow(importance))
  importance$std_error <- importance$permutation
  test_sets <- if (!is.null(newdata)) {
    list(sample_test_set(model, newdata, sample_size, seed))
  } else if (length(variables) > 0) {
    sample_validation_sets(model, sample_size, seed)
  }
  if (length(variables) > 0 && length(test_sets) > 0) {
    estimates <- estimate_permutation_importance(model, test_sets, variables)
    importance[variables, names(estimates)] <- estimates
  }
  ranking <- order(-importance$permutation, -importance$evidence)
  vctrs::new_data_frame(vctrs::vec_slice(importance, ranking), class = "feature_importance")
}

# All of these settings are chosen empirically.
permutation_settings <- list(
  prediction_count = 8000, # The default sample size times the number of permuted predictors.
  sample_size_range = c(50, 500),
  min_cluster_count = 20, # For a stable standard error.
  max_batch_values = 1e6 # The size of the feature matrix of one prediction call.
)

choose_sample_size <- function(variable_count) {
  settings <- permutation_settings
  clamp(settings$prediction_count %/% max(1, variable_count), settings$sample_size_range)
}

# The `probability` and `evidence` of each predictor, over the features that encode it.
compute_feature_usage <- function(model) {
  variables <- model$recipe$features$variable
  runtime_options <- make_runtime_options("Reading the trees")
  usage <- if (model$kind == "metatree") {
    compute_metatree_usage_cpp(model, runtime_options)
  } else {
    compute_forest_usage(model, length(variables), runtime_options)
  }
  aggregate_features <- function(values, aggregate) {
    unname(vapply(split(values, variables), aggregate, 1))
  }
  data.frame(
    feature = get_variable_labels(model),
    probability = pmin(aggregate_features(usage$probability, max), 1),
    evidence = aggregate_features(usage$evidence, sum)
  )
}

# The trees' inputs are the features, followed by the scores of the other base learners.
compute_forest_usage <- function(model, feature_count, runtime_options) {
  trees <- get_tree_parameters(model)
  likelihood <- model$ensemble$likelihood
  gains <- trees$evidence_gains
  is_feature <- seq_along(gains) <= feature_count
  list(
    probability = compute_tree_usage_cpp(trees, likelihood, feature_count, runtime_options),
    evidence = gains[is_feature] + sum(gains[!is_feature]) * model$feature_importance
  )
}

get_variable_labels <- function(model) vapply(model$recipe$columns, `[[`, "", "label")

# Test sets ----------------------------------------------------------------------------------------

# A test set has a `model`, and equally weighted rows in random order that it was not trained on:
# the encoded `rows`, their responses `y` and their `cluster_ids`.

sample_test_set <- function(model, newdata, sample_size, seed) {
  if (is.null(model$recipe$response)) {
    abort_metatrees(
      "{.arg newdata} needs a fit that was made with a formula, which names the response."
    )
  }
  newdata <- as_input_table(newdata, "newdata")
  y <- read_response(evaluate_response(model$recipe, newdata, "newdata"), model$response)
  usable_rows <- which(find_usable_rows(y, NULL))
  if (length(usable_rows) == 0) {
    abort_metatrees("{.arg newdata} has no rows with a response.")
  }
  indices <- usable_rows[sample_indices(length(usable_rows), sample_size, seed)]
  newdata <- vctrs::vec_slice(newdata, indices)
  group_values <- if (!is.null(model$group_column)) newdata[[model$group_column]]
  list(
    model = model,
    rows = encode_rows(model, newdata),
    y = y[indices, , drop = FALSE],
    cluster_ids = as.vector(vctrs::vec_group_id(group_values %||% indices))
  )
}

# A test set for each of the first folds, with up to `sample_size` rows in all.
sample_validation_sets <- function(model, sample_size, seed) {
  plan <- make_fold_plan(model)
  if (length(plan$folds) == 0) {
    cli::cli_inform(c(
      "!" = "The fit has too few rows to hold any out, so {.field permutation} is `NA`.",
      i = "Give test rows as {.arg newdata}."
    ))
    return(list())
  }
  folds <- select_folds(model, plan, sample_size)
  validation_rows <- lapply(folds, `[[`, "validation_rows")
  candidates <- unlist(validation_rows)
  sampled <- sample_observations(length(candidates), sample_size, seed, plan$weights[candidates])
  fold_indices <- rep(seq_along(folds), lengths(validation_rows))[sampled]
  model_rows <- plan$rows[candidates[sampled]]
  # Repeated draws of a row are independent observations only if its weight counts those.
  observation_ids <- if (is_frequency_weights(plan$weights)) seq_along(sampled) else sampled
  cluster_ids <- get_cluster_ids(model, model_rows) %||% observation_ids
  training_rows <- encode_rows(model, NULL)
  y <- get_robust_response(model)
  lapply(split(seq_along(sampled), fold_indices), function(indices) {
    list(
      model = fit_fold_model(model, plan, folds[[fold_indices[indices[1]]]]),
      rows = slice_rows(training_rows, model_rows[indices]),
      y = y[model_rows[indices], , drop = FALSE],
      cluster_ids = cluster_ids[indices]
    )
  })
}

# The fewest folds with `sample_size` validation rows from enough groups. They are taken from the
# last, which under rolling origin has the most training rows.
select_folds <- function(model, plan, sample_size) {
  folds <- rev(plan$folds)
  group_ids <- model$rows$group[plan$rows] %||% seq_along(plan$rows)
  min_group_count <- min(sample_size, permutation_settings$min_cluster_count)
  rows <- integer()
  for (fold_count in seq_along(folds)) {
    rows <- c(rows, folds[[fold_count]]$validation_rows)
    if (length(rows) >= sample_size && length(unique(group_ids[rows])) >= min_group_count) {
      break
    }
  }
  folds[seq_len(fold_count)]
}

# Up to `sample_size` indices of rows, in random order, by systematic sampling in proportion to any
# `weights`. With frequency weights, no row is drawn more often than it was observed.
sample_observations <- function(row_count, sample_size, seed, weights) {
  if (is.null(weights)) {
    return(sample_indices(row_count, sample_size, seed))
  }
  sample_size <- min(sample_size, max(row_count, round(sum(weights))))
  row_order <- draw_permutation_cpp(row_count, seed)
  boundaries <- cumsum(weights[row_order])[-row_count] / sum(weights)
  quantiles <- (draw_permutation_cpp(sample_size, seed + 1) - 0.5) / sample_size
  row_order[1L + findInterval(quantiles, boundaries)]
}

# One extreme outlier would otherwise dominate every loss.
get_robust_response <- function(model) {
  clip_lone_outliers(model$rows)
}

# Permutation importance ---------------------------------------------------------------------------

# Returns the `permutation` importance of each of `variables`, and its `std_error`.
estimate_permutation_importance <- function(model, test_sets, variables) {
  outcome_sds <- compute_column_moments(get_robust_response(model), model$rows$weights)$sd
  results <- lapply(test_sets, function(test_set) {
    donors <- find_donor_rows(test_set$cluster_ids)
    list(
      increases = compute_loss_increases(test_set, variables, donors, outcome_sds),
      cluster_pairs = cbind(test_set$cluster_ids, test_set$cluster_ids[donors])
    )
  })
  increases <- do.call(rbind, lapply(results, `[[`, "increases"))
  cluster_pairs <- do.call(rbind, lapply(results, `[[`, "cluster_pairs"))
  data.frame(
    permutation = colMeans(increases),
    std_error = compute_paired_std_errors(increases, cluster_pairs)
  )
}

# Each row takes its permuted value from the next row of another cluster, cyclically. A row of its
# own cluster would hide the importance of a predictor that is constant within clusters.
find_donor_rows <- function(cluster_ids) {
  row_count <- length(cluster_ids)
  if (all(cluster_ids == cluster_ids[1])) {
    return(seq_len(row_count) %% row_count + 1L)
  }
  run_lengths <- rle(c(cluster_ids, cluster_ids))$lengths
  run_ends <- rep(cumsum(run_lengths), run_lengths)[seq_len(row_count)]
  run_ends %% row_count + 1L
}

# A matrix of the test set's rows by `variables`.
compute_loss_increases <- function(test_set, variables, donors, outcome_sds) {
  model <- test_set$model
  x <- test_set$rows$x
  # `x_copies` is a list of versions of `x`. Returns a column of losses for each.
  compute_losses <- function(x_copies) {
    indices <- rep(seq_len(nrow(x)), length(x_copies))
    rows <- list(x = do.call(rbind, x_copies), exposure = test_set$rows$exposure[indices])
    pred <- make_tree_predictive(model, rows)
    y <- test_set$y[indices, , drop = FALSE]
    matrix(compute_row_losses(model$response, pred, y, outcome_sds), nrow(x))
  }
  permute_variable <- function(variable) {
    columns <- model$recipe$features$variable == variable
    x[, columns] <- x[donors, columns]
    x
  }
  batch_size <- ceiling(permutation_settings$max_batch_values / length(x))
  batches <- split(variables, (seq_along(variables) - 1) %/% batch_size)
  losses <- lapply(batches, function(batch) compute_losses(lapply(batch, permute_variable)))
  do.call(cbind, losses) - compute_losses(list(x))[, 1]
}

# The loss of each distribution in `pred` at its row of `y`.
compute_row_losses <- function(response, pred, y, outcome_sds) UseMethod("compute_row_losses")

#' @export
compute_row_losses.metatrees_response <- function(response, pred, y, outcome_sds) {
  -compute_log_score(pred, y)
}

#' @export
compute_row_losses.response_gaussian <- function(response, pred, y, outcome_sds) {
  colMeans((t(y - mean(pred)) / outcome_sds)^2)
}

# Cluster-robust standard errors of the column means of `values`; NA for one cluster. Each row of
# `values` depends on the two clusters in that row of `cluster_pairs`, so it counts towards both, as
# in the projection of a U-statistic (Hoeffding, 1948). That is conservative for a fixed model, and
# so allows for the correlation between folds that are trained on each other's rows.
compute_paired_std_errors <- function(values, cluster_pairs) {
  deviations <- sweep(values, 2, colMeans(values))
  has_two_clusters <- cluster_pairs[, 1] != cluster_pairs[, 2]
  cluster_sums <- rowsum(rbind(deviations, has_two_clusters * deviations), c(cluster_pairs))
  cluster_count <- nrow(cluster_sums)
  # Two clusters that are paired with each other have the same sum, which is 0.
  if (cluster_count < 2 + all(has_two_clusters)) {
    return(rep(NA_real_, ncol(values)))
  }
  sqrt(colSums(cluster_sums^2) * cluster_count / (cluster_count - 1)) / nrow(values)
}
