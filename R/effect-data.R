# The inputs of the debiased effect estimator that are shared by all outcomes.
#
# The fit was trained on every row, so its residuals are too small. Small cross-fitted forests
# supply the nuisance predictions instead: one per treatment, and one for the response. Their seeds
# are fixed, so a fit always gives the same effect.

# Chosen empirically.
effect_settings <- list(
  max_rows = 2e5,
  # The ICE curves are tested for heterogeneity on this many rows, plus 1% of all rows.
  min_heterogeneity_rows = 50,
  # They are heterogeneous if their interaction variance exceeds this fraction of the squared error.
  heterogeneity_threshold = 0.5,
  # With fewer rows, a meta-tree that does not split is no evidence that the response is simple.
  min_single_leaf_rows = 250,
  max_time_blocks = 30
)

# `features` are the treatments, and `requested_values` holds a vector of values for each.
# Returns the indices of the training `rows` that are used, the encoded `treatments`, and the
# covariates of those rows (`training`) and of any other rows to average over (`target`).
new_effect_data <- function(model, estimand, features, requested_values, tables) {
  check_horizon_within_follow_up(model$response, model$rows$y, estimand)
  selection <- select_effect_rows(model)
  rows <- selection$rows
  treatments <- Map(
    function(feature, requested) {
      values <- vctrs::vec_slice(get_feature_values(model, tables$training, feature), rows)
      column <- get_feature_column(model, tables, feature)
      encode_treatment(values, requested, column, length(features))
    },
    features,
    requested_values
  )

  knot_grid <- expand_value_grid(lapply(treatments, `[[`, "knot_values"))
  # A list with one matrix of rows by outcomes per knot.
  predict_at_knots <- function(table, rows) {
    lapply(seq_len(nrow(knot_grid)), function(k) {
      knot <- vctrs::vec_slice(knot_grid, k)
      estimand$predict(set_feature_values(model, table, rows, features, knot))
    })
  }
  uses_ice_curves <- !is.null(tables$target) ||
    has_heterogeneous_curves(predict_at_knots, estimand, tables$training, rows)
  make_covariates <- function(table, rows) {
    covariates <- select_covariates(model, table, rows, features)
    covariates$ice_curves <- if (uses_ice_curves) predict_at_knots(table, rows)
    covariates
  }
  training <- make_covariates(tables$training, rows)
  training$cluster_ids <- get_cluster_ids(model, rows)
  training$weights <- selection$weights
  training$has_frequency_weights <- selection$has_frequency_weights
  target <- if (!is.null(tables$target)) {
    make_covariates(tables$target, seq_len(nrow(tables$target$x)))
  }

  effect_data <- list(
    estimand = estimand,
    rows = rows,
    treatments = treatments,
    training = training,
    target = target,
    is_simple_response = is_single_leaf_posterior(model)
  )
  effect_data <- add_treatment_predictions(effect_data)
  multiclass_target <- get_multiclass_target(model$response, model$rows$y[rows, , drop = FALSE])
  if (!is.null(multiclass_target)) {
    effect_data$class_predictions <- predict_nuisance(effect_data, multiclass_target)
  }
  effect_data
}

# The encoded columns that no treatment changes, with the exposure last unless one changes it.
select_covariates <- function(model, table, rows, features) {
  treatment_variables <- unlist(lapply(features, `[[`, "variables"))
  is_covariate <- !model$recipe$features$variable %in% treatment_variables
  has_exposure <- !is.null(table$exposure) && !any(vapply(features, `[[`, TRUE, "in_offset"))
  list(
    x = cbind(table$x[rows, is_covariate, drop = FALSE], if (has_exposure) table$exposure[rows]),
    level_counts = c(model$level_counts[is_covariate], if (has_exposure) 0L),
    weights = rep(1, length(rows))
  )
}

# The result of cross_fit() for `y`, from the covariates of the effect.
predict_nuisance <- function(
  effect_data,
  y,
  robust_learners_only = effect_data$is_simple_response
) {
  cross_fit(y, effect_data$training, effect_data$target, robust_learners_only)
}

# Adds each treatment's conditional mean or propensity scores to the covariates.
add_treatment_predictions <- function(effect_data) {
  # A better treatment model gains little where noise dominates the error: the response's own, or
  # that of a categorical treatment.
  is_noise_dominated <- effect_data$is_simple_response || effect_data$estimand$is_noise_dominated
  predictions <- lapply(effect_data$treatments, function(treatment) {
    values <- treatment$values
    is_categorical <- treatment$level_count > 0
    if (is_categorical) {
      values <- factor(values, seq_len(treatment$level_count))
    }
    predict_nuisance(effect_data, values, is_noise_dominated || is_categorical)
  })
  for (sample in get_sample_names(effect_data)) {
    effect_data[[sample]]$treatment_predictions <- lapply(predictions, `[[`, sample)
  }
  effect_data
}

get_sample_names <- function(effect_data) c("training", if (!is.null(effect_data$target)) "target")

# Whether a meta-tree's posterior probability of splitting the root is below its prior probability.
# The full nuisance forests would then find little beyond the terms of the effect regression.
is_single_leaf_posterior <- function(model) {
  is_informative <- has_chains(model) &&
    nrow(model$x) >= effect_settings$min_single_leaf_rows &&
    model$prior$max_depth > 0
  if (!is_informative) {
    return(FALSE)
  }
  root_split_probabilities <- lapply(model$tree_sets, function(tree_set) {
    read_nodes_cpp(tree_set, tree_set$roots + 1L)$split_prob
  })
  weights <- get_structure_values(model, "weight")
  sum(weights * unlist(root_split_probabilities)) < model$prior$split_prob
}

# Whether the shape of the fit's ICE curves varies much between `rows`, relative to its errors. For
# the training rows the curves are used only then, because in-sample curves shrink the residuals.
has_heterogeneous_curves <- function(predict_at_knots, estimand, table, rows) {
  sample_size <- effect_settings$min_heterogeneity_rows + length(rows) %/% 100
  rows <- rows[sample_indices(length(rows), sample_size, 1)]
  ice_curves <- predict_at_knots(table, rows)
  fitted <- estimand$predict(slice_rows(table, rows))
  is_heterogeneous <- function(outcome_index) {
    curves <- bind_ice_curves(ice_curves, outcome_index)
    interactions <- scale(curves - rowMeans(curves), scale = FALSE)
    errors <- estimand$get_observed(rows, outcome_index) - fitted[, outcome_index]
    isTRUE(mean(interactions^2) > effect_settings$heterogeneity_threshold * mean(errors^2))
  }
  any(vapply(seq_len(ncol(fitted)), is_heterogeneous, TRUE))
}

# One outcome's ICE curves as a matrix of rows by knots; NULL if `ice_curves` is NULL.
bind_ice_curves <- function(ice_curves, outcome_index) {
  do.call(cbind, lapply(ice_curves, function(predictions) predictions[, outcome_index]))
}

# The training `rows` to use, their `weights`, and whether those count independent observations.
# Duplicates of one observation add no information, so they become one row with a relative weight.
select_effect_rows <- function(model) {
  distinct <- summarise_identical_rows(model)
  counts <- distinct$observation_counts
  is_relative <- !is_frequency_weights(model$rows$weights)
  has_frequency_weights <- !is_relative && any(counts > 1)
  if (has_frequency_weights && all(counts == distinct$total_weights)) {
    rows <- seq_len(nrow(model$x))
    weights <- model$rows$weights
  } else if (has_frequency_weights) {
    rows <- distinct$first_rows
    weights <- counts * distinct$observation_weights
  } else {
    # One of the model's rows for each observation.
    rows <- which(number_within_groups(distinct$row_ids) <= counts[distinct$row_ids])
    weights <- distinct$observation_weights[distinct$row_ids[rows]]
  }
  if (!has_frequency_weights) {
    weights <- apply_precision_weights(model$response, model$rows$y[rows, , drop = FALSE], weights)
  }
  selected <- sort(sample_indices(length(rows), effect_settings$max_rows, 1))
  list(
    rows = rows[selected],
    weights = as.double(weights[selected] %||% rep(1, length(selected))),
    has_frequency_weights = has_frequency_weights
  )
}

# Clusters of rows with correlated errors: the fit's groups, or else blocks of time, as in the
# method of batch means. NULL if the rows are independent.
get_cluster_ids <- function(model, rows) {
  if (!is.null(model$rows$group)) {
    return(vctrs::vec_group_id(model$rows$group[rows]))
  }
  if (!is.null(model$rows$time)) {
    relative_ranks <- rank(model$rows$time[rows], ties.method = "min") / length(rows)
    block_count <- min(effect_settings$max_time_blocks, sqrt(length(rows)))
    vctrs::vec_group_id(ceiling(relative_ranks * block_count))
  }
}
