#' @rdname update_posterior
#' @export
update_posterior.metatree <- function(prior, data, weights = NULL, ..., y = NULL) {
  check_no_dots(...)
  model <- get_model(prior, arg = "prior")
  previous_row_count <- nrow(model$x)
  model <- add_rows(model, data, rlang::enquo(weights), y)
  if (nrow(model$x) == previous_row_count) {
    return(prior)
  }
  model <- refit_updated_model(model, previous_row_count)
  report_lone_outliers(model, first_row = previous_row_count + 1)
  model$is_updated <- TRUE
  if (has_degenerate_weights(model)) {
    cli::cli_inform(c("!" = format_degeneracy_message(model)), class = "metatrees_collapsed")
  }
  new_fit(model, prior$call)
}

# All of these settings are chosen empirically.
max_unseen_value_fraction <- 0.1 # Above it, a discrete support becomes continuous.
max_reclipping_iterations <- 2
# The weights are degenerate if the effective number of draws is below `min_draw_fraction` of the
# draws, and either below `min_draws` or mostly due to one structure of `dominant_weight`.
weight_degeneracy_rule <- list(min_draw_fraction = 0.1, min_draws = 10, dominant_weight = 0.9)

# Appends the usable rows of `data` to the model's training data, without refitting it.
add_rows <- function(model, data, weights, y = NULL) {
  data <- as_input_table(data)
  if (is.null(y) && is.null(model$recipe$response)) {
    abort_metatrees("{.arg y} is required, because this fit was made from {.arg x} and {.arg y}.")
  }
  y <- read_response(y %||% evaluate_response(model$recipe, data), model$response)
  if (nrow(y) != nrow(data)) {
    abort_metatrees("{.arg y} has {nrow(y)} value{?s}, but {.arg data} has {nrow(data)} row{?s}.")
  }
  weights <- read_weights(weights, data, nrow(y))
  is_usable <- find_usable_rows(y, weights)
  check_training_bounds(model$response, y[is_usable, , drop = FALSE])
  encoded <- encode_rows(model, data, TRUE, is_usable, "data")

  previous <- model$rows
  previous_count <- nrow(previous$y)
  new_weights <- convert_new_weights(model, weights, is_usable)
  new_inputs <- make_default_inputs(model$leaf$type, encoded$exposure, sum(is_usable))
  previous_input_count <- previous_count + length(model$omitted_rows)
  model$omitted_rows <- c(model$omitted_rows, previous_input_count + which(!is_usable))
  model$x <- rbind(model$x, encoded$x)
  model$rows <- list(
    inputs = rbind(previous$inputs, new_inputs),
    y = rbind(previous$y, y[is_usable, , drop = FALSE]),
    weights = if (!is.null(c(previous$weights, weights))) {
      append_weights(previous$weights, previous_count, new_weights)
    }
  )
  if (!is.null(previous$is_outlier)) {
    model$rows$is_outlier <- c(previous$is_outlier, logical(sum(is_usable)))
  }
  is_new <- seq_len(nrow(model$x)) > previous_count
  if (!is.null(previous$clipped_y)) {
    model <- screen_new_rows(model, is_new, previous$clipped_y)
  }
  is_used <- !(model$rows$is_outlier %||% logical(length(is_new)))
  model$response$support <- widen_support(model$response$support, model$rows$y[is_used, 1])
  if (!is.null(previous$effective_weights)) {
    model$rows$effective_weights <- c(previous$effective_weights, model$weight_scale * new_weights)
  }
  remove_outlier_weights(model)
}

# Screens all rows as a new fit would, and keeps the results for those that are new. Earlier rows
# keep their `clipped_y`.
screen_new_rows <- function(model, is_new, clipped_y) {
  was_outlier <- model$rows$is_outlier %||% FALSE
  model$rows$is_outlier <- NULL
  screened <- screen_response(model$response, model, bounds = c(-Inf, Inf))$rows
  model$rows$clipped_y <- rbind(clipped_y, screened$clipped_y[is_new, , drop = FALSE])
  is_outlier <- was_outlier | (is_new & screened$is_outlier %||% FALSE)
  model$rows$is_outlier <- if (any(is_outlier)) is_outlier
  model
}

# Removes a bound that `y` exceeds. For a discrete support, raises the probability of unseen values,
# or makes the support continuous if there are many.
widen_support <- function(support, y) {
  if (is.null(support)) {
    return(NULL)
  }
  if (min(y) < support$lower) {
    support$lower <- -Inf
    support$lower_limit <- -Inf
  }
  if (max(y) > support$upper) {
    support$upper <- Inf
    support$upper_limit <- Inf
  }
  if (length(support$support_points) > 0) {
    is_unseen <- !y %in% support$support_points
    support$unseen_value_probability <- max(support$unseen_value_probability, mean(is_unseen))
    if (support$unseen_value_probability > max_unseen_value_fraction) {
      support$support_points <- numeric()
      support$spacing <- 0
      support$unseen_value_probability <- 0
    }
  }
  support
}

# New rows are clipped only after the posterior includes them, so a real shift is not clipped away.
refit_updated_model <- function(model, previous_row_count) {
  model <- update_tree_posterior(model)
  if (is.null(model$noise)) {
    return(model)
  }
  for (iteration in seq_len(max_reclipping_iterations)) {
    clipped_y <- clip_responses(model, first_row = previous_row_count + 1)
    if (identical(clipped_y, model$rows$clipped_y)) {
      break
    }
    model$rows$clipped_y <- clipped_y
    model <- update_tree_posterior(model)
  }
  model
}

# The effective number of draws (Kish, 1965). A structure that was drawn k times counts as k draws.
count_effective_structures <- function(model) {
  draw_counts <- unlist(lapply(model$tree_sets, function(tree_set) {
    if (is.null(tree_set$draws)) rep(1, length(tree_set$roots)) else tabulate(tree_set$draws)
  }))
  1 / sum(get_structure_values(model, "weight")^2 / draw_counts)
}

# Whether updates have concentrated the importance weights on too few MCMC draws.
has_degenerate_weights <- function(model) {
  if (!isTRUE(model$is_updated) || isTRUE(model$has_supplied_structures)) {
    return(FALSE)
  }
  rule <- weight_degeneracy_rule
  min_count <- rule$min_draw_fraction * length(get_structure_values(model, "draws"))
  if (max(get_structure_values(model, "weight")) <= rule$dominant_weight) {
    min_count <- min(rule$min_draws, min_count)
  }
  count_effective_structures(model) < min_count
}

format_degeneracy_message <- function(model) {
  structure_count <- round(1 / sum(get_structure_values(model, "weight")^2))
  paste0(
    "The weights have collapsed onto about ",
    format_quantity(structure_count, "structure"),
    ". Refit with `metatree()` on all the data."
  )
}

# The log evidence of new `data` given the fit; or if `data` is NULL, of the training data under
# supplied structures.
compute_metatree_evidence <- function(fit, data, weights) {
  model <- get_model(fit, arg = "prior")
  compute_total <- function(model) {
    compute_log_total_weight(model) + compute_leaf_base_measure(model)
  }
  if (!is.null(data)) {
    updated_model <- update_tree_posterior(add_rows(model, data, weights))
    return(compute_total(updated_model) - compute_total(model))
  }
  if (!isTRUE(model$has_supplied_structures)) {
    abort_metatrees(
      "MCMC does not estimate the evidence of the training data.",
      i = "Pass new {.arg data}, or fit with {.arg structures}."
    )
  }
  compute_total(model)
}

# The term of the log evidence that is the same for every tree.
compute_leaf_base_measure <- function(model) {
  compute_log_base_measure(model$family, get_leaf_training_rows(model))
}

#' The structures of a meta-tree and their weights
#'
#' @param fit A fit from [metatree()].
#' @returns A data frame with a row for each structure: its `chain`, the feature at its `root`, its
#'   `log_evidence` summed over its prunings, and its posterior `weight`. Supplied structures are in
#'   the order given. Consecutive identical draws of a chain appear once.
#' @examples
#' candidates <- list(tree_split("wt", 3), tree_split("hp", 120))
#' structure_weights(metatree(mpg ~ wt + hp, mtcars, structures = candidates))
#' @export
structure_weights <- function(fit) {
  model <- get_model(fit, "metatree", "fit")
  root_features <- lapply(model$tree_sets, function(tree_set) {
    read_nodes_cpp(tree_set, tree_set$roots + 1L)$feature
  })
  data.frame(
    chain = rep(seq_along(root_features), lengths(root_features)),
    root = c(NA_character_, model$recipe$features$name)[unlist(root_features) + 1],
    log_evidence = get_structure_values(model, "log_evidence") + compute_leaf_base_measure(model),
    weight = get_structure_values(model, "weight")
  )
}
