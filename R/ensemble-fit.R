# Prepares a model's rows for the C++ pipeline (src/core/ensemble/train_ensemble.h), and stores what
# it returns.

default_tree_counts <- c(10L, 50L)
# From this many predictor values on, a garbage collection takes a negligible part of a fit's time.
min_collected_value_count <- 2e6

# `model` is from new_model(), and may have a `prior`, groups and a time. If it `is_conditional`, it
# gets random intercepts, and its folds divide the groups. If it `is_trial`, it gets a cheaper fit
# of which only the held-out scores are read. `tree_count` is a number, or a range to choose from.
# The logical arguments are as in EnsembleSettings and LearnerSettings in C++.
fit_forest <- function(
  model,
  tree_count,
  seed,
  threads,
  has_default_regressors = TRUE,
  robust_learners_only = FALSE,
  reports_held_out_scores = FALSE,
  has_reduced_effort = isTRUE(model$is_trial),
  unique_rows = deduplicate_rows(model, seed)
) {
  model$prior <- model$prior %||% resolve_prior(tree_prior(), 30L, model$recipe)
  check_forest_memory(model, max(tree_count))
  spec <- make_training_spec(model, unique_rows, seed, tree_count)
  spec$has_default_regressors <- has_default_regressors && model$leaf$linear
  spec$robust_learners_only <- robust_learners_only
  spec$has_reduced_effort <- has_reduced_effort
  spec$reports_held_out_scores <- reports_held_out_scores
  check_time_has_folds(spec)
  # R's collector does not see the allocations of C++, so the garbage of encoding would add to them.
  if (length(spec$x) >= min_collected_value_count) {
    gc(verbose = FALSE)
  }
  trained <- train_ensemble_cpp(
    spec,
    make_distributor(spec, threads),
    make_runtime_options("Fitting the forest", threads)
  )
  keys <- c("ensemble", "resampling", "feature_importance")
  model[keys] <- trained[keys]
  model$variance_components <- if (!is.null(spec$intercept_ids)) trained$variance_components
  model$has_default_regressors <- has_default_regressors
  model$held_out <- index_held_out_predictions(trained$held_out, unique_rows)
  if (is.null(spec$times)) {
    model$held_out$origins <- NULL
  }
  model
}

# The list that read_dataset() and read_ensemble_settings() read in C++. `unique_rows` is from
# deduplicate_rows().
make_training_spec <- function(model, unique_rows, seed, tree_count) {
  if (!identical(unique_rows$rows, seq_len(nrow(model$x)))) {
    model <- slice_model(model, unique_rows$rows)
  }
  model$rows$weights <- unique_rows$weights
  rows <- replace_lone_outliers(model$rows)
  model$rows <- rows
  is_conditional <- isTRUE(model$is_conditional)
  is_trial <- isTRUE(model$is_trial)
  if (is_trial) {
    tree_count <- min(tree_count, default_tree_counts)
  }
  clusters <- if (!is_conditional) rows$group
  list(
    x = model$x,
    level_counts = model$level_counts,
    allows_split = as.integer(model$prior$feature_weights > 0 & model$prior$max_depth > 0),
    allows_slope = as.integer(model$recipe$features$regressor),
    y = rows$y,
    exposures = rows$inputs,
    offsets = compute_level_offsets(model$level_shifts, model$x),
    weights = rows$weights,
    cluster_ids = as.vector(vctrs::vec_group_id(clusters %||% seq_len(nrow(rows$y)))) - 1L,
    times = rows$time,
    intercept_ids = if (is_conditional) make_intercept_ids(model, model$x, rows),
    series_ids = if (is_conditional) rows$series_ids,
    time_steps = rows$time_steps,
    likelihood = describe_likelihood(model$response, model),
    is_trial = is_trial,
    min_tree_count = min(tree_count),
    max_tree_count = max(tree_count),
    tree_prior = model$prior,
    has_default_regressors = model$leaf$linear,
    robust_learners_only = FALSE,
    reports_held_out_scores = FALSE,
    has_reduced_effort = FALSE,
    seed = seed
  )
}

check_time_has_folds <- function(spec) {
  if (!is.null(spec$times) && length(make_folds_cpp(spec)) == 0) {
    abort_metatrees(
      "{.arg time} leaves no later rows to hold out.",
      i = "Rolling-origin validation requires at least 20 distinct rows before the last time. \\
      Supply more rows, or omit {.arg time}."
    )
  }
}

# The functions through which C++ works on the workers of a future plan; NULL without one.
make_distributor <- function(spec, threads) {
  if (!check_flag(getOption("metatrees.future", FALSE), "metatrees.future")) {
    return(NULL)
  }
  list(
    run_learner_tasks = function(count, ...) {
      distribute_tasks(count, "run_learner_tasks_cpp", list(...), "Fitting a learner", threads)
    },
    fit_folds = function(count, tree_count) {
      distribute_tasks(count, "fit_folds_cpp", list(spec, tree_count), "Fitting folds", threads)
    }
  )
}

# Relates the out-of-fold predictions of the unique rows to the model's rows. `rows` and `weights`
# describe the `mixtures`. `means`, `variances` and `origins`, the numbers of the folds, have a row
# for each of the model's, NA if it was not predicted.
index_held_out_predictions <- function(held_out, unique_rows) {
  model_rows <- unique_rows$rows[held_out$rows]
  stored <- seq_along(held_out$mixtures$ends)
  indices <- match(unique_rows$representative_rows, model_rows)
  index_by_row <- function(values) {
    if (length(model_rows) > 0) {
      matrix(values, length(model_rows), byrow = TRUE)[indices, , drop = FALSE]
    }
  }
  list(
    mixtures = held_out$mixtures,
    rows = model_rows[stored],
    weights = unique_rows$weights[held_out$rows[stored]] %||% rep(1, length(stored)),
    means = index_by_row(held_out$means),
    variances = index_by_row(held_out$variances),
    origins = held_out$folds[indices]
  )
}

# A tree has about one node for every four rows that it is grown on.
check_forest_memory <- function(model, tree_count) {
  row_count <- min(nrow(model$x), sqrt(5e4 * nrow(model$x)), 2^(model$prior$max_depth + 2))
  # A node of many classes stores only those that it has.
  node_bytes <- 32 + 4 * max(ncol(model$rows$y)^2, min(length(model$response$levels), 64))
  check_memory(
    tree_count * (row_count * node_bytes / 4 + 1e4) + 4 * length(model$x),
    "Use fewer trees or rows, or a smaller `max_depth`."
  )
}

get_learner_names <- function(model) {
  vapply(model$ensemble$base_learners$learners, `[[`, "", "name")
}

# The stored parameters of the meta-trees, which are the last base learner.
get_tree_parameters <- function(model) {
  utils::tail(model$ensemble$base_learners$learners, 1)[[1]]$parameters
}

get_tree_count <- function(model) get_tree_parameters(model)$tree_count

# The parameters of the conjugate model given as `leaf`; NULL if a family's name was given.
get_user_root_prior <- function(model) {
  if (!is.null(model$leaf$conjugate_prior)) {
    features <- model$recipe$features
    resolve_user_prior(model, c("(Intercept)", features$name[features$regressor]))
  }
}
