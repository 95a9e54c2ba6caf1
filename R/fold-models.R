# A fit stores no fold models, so they are refitted on demand. The folds come from the ensemble's
# resampling plan, for a meta-tree too. The seed is fixed, so a fit always has the same fold models.

# These bound the cost of one fold model, and are chosen empirically.
fold_model_settings <- list(
  seed = 0,
  max_training_rows = c(metaforest = 20000, metatree = 4000),
  tree_count = 10L,
  sampler = list(burn = 48L, draws = 8L, chains = 4L)
)

# Returns the `rows` and `weights` of deduplicate_rows(), and the `folds`, whose `training_rows` and
# `validation_rows` index those two.
make_fold_plan <- function(model) {
  settings <- fold_model_settings
  unique_rows <- deduplicate_rows(model, settings$seed)
  spec <- make_training_spec(model, unique_rows, settings$seed, settings$tree_count)
  list(rows = unique_rows$rows, weights = unique_rows$weights, folds = make_folds_cpp(spec))
}

# Returns a cheaper version of `model`, fitted to the training rows of a `fold` of `plan`.
fit_fold_model <- function(model, plan, fold) {
  settings <- fold_model_settings
  max_row_count <- settings$max_training_rows[[model$kind]]
  indices <- fold$training_rows
  indices <- indices[sort(sample_indices(length(indices), max_row_count, settings$seed))]
  model <- slice_model(model, plan$rows[indices])
  model$rows$weights <- plan$weights[indices]
  model <- if (model$kind == "metaforest") refit_forest(model) else refit_metatree(model)
  new_fit(model, NULL)$model
}

# The rows of `model` are already deduplicated. Its own folds only tune and stack, so they ignore
# `time`: rolling origin would fit the base learners once for each origin.
refit_forest <- function(model) {
  model$rows[c("time", "time_steps", "group_ids", "series_ids")] <- NULL
  model$conditional <- NULL
  if (length(unique(model$rows$group)) < 2) {
    model$rows$group <- NULL
  }
  row_indices <- seq_len(nrow(model$x))
  unique_rows <- list(
    rows = row_indices,
    representative_rows = row_indices,
    weights = model$rows$weights
  )
  fit_forest(
    model,
    fold_model_settings$tree_count,
    fold_model_settings$seed,
    resolve_threads(),
    model$has_default_regressors,
    unique_rows = unique_rows
  )
}

# Keeps the leaf prior, the shared parameters and the noise mixture, which have few parameters and
# favour no predictor. A selection of regressors does, so it is repeated.
refit_metatree <- function(model) {
  model$rows$effective_weights <- NULL
  if (has_screened_regressors(model)) {
    model$leaf_inputs <- select_regressors(model, has_named_regressors = FALSE)
    model <- winsorise_regressors(model)
    model$family <- tune_prior(model)
  }
  if (isTRUE(model$has_supplied_structures)) {
    return(update_tree_posterior(model))
  }
  model$prior$threshold <- "sampled"
  control <- resolve_control(do.call(mcmc_control, fold_model_settings$sampler), model$prior)
  sample_tree_posterior(model, control, fold_model_settings$seed, resolve_threads())
}

has_screened_regressors <- function(model) {
  regressor_count <- length(model$leaf_inputs$columns)
  candidate_count <- sum(model$recipe$features$regressor)
  regressor_count <= max_default_regressors && candidate_count > max_default_regressors
}
