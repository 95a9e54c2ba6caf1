# The leaf prior of metatree(). If `leaf` is a family name, the prior is chosen by empirical Bayes:
# short pilot chains propose trees, and the prior's strengths are set to maximise their evidence.

# All of these settings are chosen empirically.
max_default_regressors <- 24L
min_tuning_rows <- 10 # With fewer observations, the default prior is kept.
max_tuning_structures <- 8 # Of the supplied ones.
strict_clipping_iterations <- 4
max_strict_error_ratio <- 1.02 # Above 1, because the larger trees of lenient clipping overfit more.
pilot_settings <- list(
  max_rows = 4000,
  chain_count = 4L,
  round_count = 4,
  draw_count = 4L, # For each chain and round.
  first_round_steps = 100, # For each draw, as are the next three.
  base_steps = 250,
  steps_per_split = 25,
  max_work = 6e6
)
pooled_prior_grid <- list(
  strengths = 2^c(1, -1, 0, 2:5), # The first is the default.
  dispersions = c(0, 2^seq(-20, 7, by = 0.5)), # The first, Poisson, is the default.
  initial_dispersion = 1 / 4,
  # The gain in log evidence needed to replace the default.
  min_strength_gain = 1,
  min_dispersion_gain = 3
)

# Sets `model$leaf_inputs` and `model$family`. Supplied structures in `model$tree_sets` replace the
# pilot chains.
fit_leaf_prior <- function(model, has_named_regressors, threads) {
  model$leaf_inputs <- select_regressors(model, has_named_regressors)
  if (!is.null(model$leaf$conjugate_prior)) {
    model$family <- resolve_user_prior(model, get_leaf_coefficient_names(model))
    return(model)
  }
  model <- winsorise_regressors(model)
  model$family <- tune_prior(model)
  if (count_leaf_observations(model) < min_tuning_rows) {
    return(model)
  }
  if (is.null(model$tree_sets)) {
    tune_on_pilots(model, threads)
  } else {
    tune_on_structures(model, threads)
  }
}

get_leaf_coefficient_names <- function(model) {
  c("(Intercept)", model$recipe$features$name[model$leaf_inputs$columns + 1])
}

count_leaf_observations <- function(model) {
  sum(get_leaf_training_rows(model)$weights %||% nrow(model$x))
}

# The inputs of every leaf model: an optional leading column (an intercept or an exposure), then the
# features `columns`, indexed from 0. Each is clipped to `lower` and `upper`, and standardised by
# `centre` and `scale`. For wide data, forward selection chooses the features.
select_regressors <- function(model, has_named_regressors) {
  columns <- which(model$recipe$features$regressor)
  moments <- list(mean = numeric(length(columns)), sd = rep(1, length(columns)))
  if (is.null(model$leaf$conjugate_prior) && length(columns) > 0) {
    weights <- get_leaf_training_rows(model)$weights
    moments <- compute_column_moments(model$x[, columns, drop = FALSE], weights)
    selected <- which(!moments$constant)
    if (!has_named_regressors && length(selected) > max_default_regressors) {
      x <- model$x[, columns[selected], drop = FALSE]
      y <- get_leaf_training_rows(model)$y
      selected <- selected[screen_regressors_cpp(x, y, max_default_regressors)]
    }
    columns <- columns[selected]
    moments <- lapply(moments, `[`, selected)
  }
  check_limit(length(columns), "regressors", "Each leaf")
  list(
    has_leading_column = ncol(model$rows$inputs) > 0,
    columns = columns - 1L,
    centre = moments$mean,
    scale = moments$sd,
    lower = rep(-Inf, length(columns)),
    upper = rep(Inf, length(columns))
  )
}

# Pilot chains -------------------------------------------------------------------------------------

# Unless residuals are clipped strictly from the start, a tree uses splits to isolate outliers.
# Strict clipping also flattens real peaks, so if the noise is not normal, both thresholds are
# compared. The log score alone overlooks the peaks, which are few rows with large errors.
tune_on_pilots <- function(model, threads) {
  lenient_pilot <- run_pilots(model, threads)
  if (!has_noise_mixture(model) || length(get_continuous_rows(model)) < min_clipping_rows) {
    return(lenient_pilot$model)
  }
  lenient <- score_pilot(lenient_pilot)
  if (lenient$has_normal_noise) {
    return(lenient_pilot$model)
  }
  model$clip_threshold <- clip_thresholds[["strict"]]
  for (iteration in seq_len(strict_clipping_iterations)) {
    single_leaf_model <- c(model, list(tree_sets = list(make_single_leaf_tree())))
    single_leaf_model <- update_tree_posterior(single_leaf_model, threads)
    model$rows$clipped_y <- clip_responses(single_leaf_model, threads)
    model$family <- tune_prior(model)
  }
  strict_pilot <- run_pilots(model, threads)
  prefers_strict <- score_pilot(strict_pilot)$score > lenient$score &&
    compute_pilot_error(strict_pilot, threads) <
      max_strict_error_ratio * compute_pilot_error(lenient_pilot, threads)
  if (prefers_strict) strict_pilot$model else lenient_pilot$model
}

# The mean absolute leave-one-out error of a pilot's trees. Clipping at a threshold of 0 moves each
# response to its prediction.
compute_pilot_error <- function(pilot, threads) {
  model <- attach_pilot_trees(pilot$model, pilot$sampler)
  model$clip_threshold <- 0
  errors <- abs(model$rows$y[, 1] - clip_responses(model, threads)[, 1])
  weights <- as.vector(get_leaf_training_rows(model)$weights %||% rep(1, length(errors)))
  stats::weighted.mean(errors, weights)
}

# The leave-one-out log score of a pilot's trees, less a BIC penalty for each split.
score_pilot <- function(pilot) {
  noise <- fit_noise_mixture(attach_pilot_trees(pilot$model, pilot$sampler))
  penalty <- get_round_mean(pilot$sampler, "splits") * log(nrow(pilot$model$x)) / 2
  list(
    has_normal_noise = length(noise$weight) == 1,
    score = noise$log_score * pilot$observation_count - penalty
  )
}

# Alternates between sampling trees on a subsample and tuning the leaves to them. The seed is fixed,
# so that the posterior that metatree() samples does not depend on its `seed`.
run_pilots <- function(model, threads) {
  settings <- pilot_settings
  rows <- sort(utils::head(draw_permutation_cpp(nrow(model$x), 0), settings$max_rows))
  sampler <- new_sampler(NULL, seed = 0, threads, settings$chain_count)
  for (round in seq_len(settings$round_count)) {
    sampler$model <- slice_model(model, rows)
    sampler$model$prior$threshold <- "sampled"
    steps <- if (round == 1) settings$first_round_steps else get_pilot_steps(sampler)
    sampler <- run_round(sampler, settings$draw_count, steps, task = "Tuning the leaf prior")
    if (has_noise_mixture(model) && round < settings$round_count) {
      model$rows$clipped_y <- clip_responses(attach_pilot_trees(model, sampler), threads)
    }
    if (round > 1) {
      shared <- refit_shared_parameters(
        model$response,
        model$leaf,
        attach_pilot_trees(model, sampler),
        threads
      )
      model$shared <- shared %||% model$shared
    }
    model$family <- tune_prior(slice_model(model, rows), get_round_values(sampler, "trees"))
  }
  list(model = model, sampler = sampler, observation_count = count_leaf_observations(sampler$model))
}

get_pilot_steps <- function(sampler) {
  settings <- pilot_settings
  steps <- settings$base_steps + settings$steps_per_split * get_round_mean(sampler, "splits")
  min(steps, settings$max_work / sampler$work_per_step)
}

# Returns `model` with the last tree of each pilot chain as its posterior, fitted to all rows.
attach_pilot_trees <- function(model, sampler) {
  model$prior$threshold <- "sampled"
  sampler <- select_round_draws(sampler, sampler$draws)
  model$tree_sets <- make_equally_weighted_tree_sets(complete_sampled_trees(sampler, model))
  model
}

tune_on_structures <- function(model, threads) {
  trees <- model$tree_sets
  trees[[1]]$roots <- utils::head(trees[[1]]$roots, max_tuning_structures)
  model$family <- tune_prior(model, trees, model$prior$split_prob)
  if (has_noise_mixture(model)) {
    model$rows$clipped_y <- clip_responses(update_tree_posterior(model, threads), threads)
    model$family <- tune_prior(model, trees, model$prior$split_prob)
  }
  model
}

# Maximising the evidence --------------------------------------------------------------------------

# The response's tune_leaf_prior() method selects one of the functions below.
tune_prior <- function(model, trees = NULL, split_prob = 1) {
  tune_leaf_prior(model$response, model, trees, split_prob)
}

# The search starts from the current prior's `grid_indices`, if it has any.
tune_normal_prior <- function(model, trees, split_prob) {
  rows <- get_leaf_training_rows(model)
  grid_indices <- get_gaussian_family(model$family)$grid_indices
  model$family <- NULL
  moments <- compute_column_moments(rows$y, rows$weights)
  runtime_options <- make_runtime_options("Tuning the leaf prior")
  tune_gaussian_prior_cpp(model, moments, trees, split_prob, grid_indices, runtime_options)
}

# The Gaussian part of a hurdle family, or else the family itself.
get_gaussian_family <- function(family) family[["continuous"]] %||% family

# A hurdle leaf has a categorical model of whether a row is continuous (class 1) or on each point
# mass, and a Gaussian model of the continuous rows.
tune_hurdle_prior <- function(model, trees, split_prob) {
  point_masses <- model$response$support$point_masses
  class_model <- model
  class_model$rows <- get_leaf_training_rows(model)
  class_model$rows$y[] <- match(model$rows$y, point_masses, nomatch = 0) + 1
  class_model$rows$inputs <- make_default_inputs("categorical", NULL, nrow(model$x))
  class_model$response <- as_response(list(
    type = "categorical",
    levels = seq_len(length(point_masses) + 1)
  ))
  class_model$leaf_inputs <- list(has_leading_column = FALSE)
  continuous_model <- slice_model(model, get_continuous_rows(model))
  list(
    family_name = "hurdle",
    continuous = tune_normal_prior(continuous_model, trees, split_prob),
    regressors = length(model$leaf_inputs$columns) + 1L,
    point_masses = point_masses,
    alpha = tune_prior_strength(class_model, trees, split_prob)$alpha
  )
}

# Tunes only the strength of a prior that is centred on the pooled data.
tune_prior_strength <- function(model, trees, split_prob) {
  model$rows <- get_leaf_training_rows(model)
  specs <- lapply(pooled_prior_grid$strengths, make_pooled_prior, model = model)
  if (is.null(trees)) {
    return(specs[[1]])
  }
  select_family_spec(model, specs, trees, split_prob, pooled_prior_grid$min_strength_gain)
}

# Tunes the strength at the current dispersion, and then the dispersion at that strength.
tune_count_prior <- function(model, trees, split_prob) {
  grid <- pooled_prior_grid
  model$rows <- get_leaf_training_rows(model)
  specs <- lapply(grid$strengths, make_pooled_prior, model = model)
  mean_exposure <- mean(model$rows$inputs)
  if (is.null(trees)) {
    return(set_dispersion(specs[[1]], grid$initial_dispersion, mean_exposure))
  }
  specs <- lapply(specs, set_dispersion, model$family$dispersion %||% 0, mean_exposure)
  spec <- select_family_spec(model, specs, trees, split_prob, grid$min_strength_gain)
  specs <- lapply(grid$dispersions, set_dispersion, spec = spec, mean_exposure = mean_exposure)
  log_base_measures <- vapply(specs, compute_log_base_measure, 1, model$rows)
  select_family_spec(model, specs, trees, split_prob, grid$min_dispersion_gain, log_base_measures)
}

# The element of `specs` under which `trees` have the highest mean log evidence, if it exceeds that
# of the first by `min_gain`; otherwise the first. `log_base_measures` is needed only if they
# differ.
select_family_spec <- function(model, specs, trees, split_prob, min_gain, log_base_measures = 0) {
  model$family <- specs[[1]]
  runtime_options <- make_runtime_options("Tuning the leaf prior")
  log_evidences <- log_base_measures +
    compute_tree_evidence_cpp(model, specs, trees, split_prob, runtime_options)
  specs[[if (max(log_evidences) > log_evidences[1] + min_gain) which.max(log_evidences) else 1]]
}

# A count with mean m at `mean_exposure` has variance m + dispersion * m^2.
set_dispersion <- function(spec, dispersion, mean_exposure) {
  spec$family_name <- if (dispersion > 0) "negative_binomial" else "rate"
  spec$dispersion <- dispersion
  spec$size <- 1 / (dispersion * mean_exposure)
  spec
}
