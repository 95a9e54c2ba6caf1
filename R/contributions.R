#' SHAP values of predictions
#'
#' Decomposes each row's prediction, minus a baseline, into one contribution per predictor. The
#' contributions are interventional Shapley values (SHAP values), and sum exactly to that
#' difference.
#'
#' The baseline is the mean prediction over the `background`. A predictor's contribution is the
#' change in the prediction when its value in a background row is replaced by the explained row's,
#' averaged over the background and over all orders of replacing the predictors. It describes the
#' fitted model and is not a causal effect; for that, see [average_effect()].
#'
#' A factor is one predictor, and so is a column that the formula uses several times. The values are
#' estimated by permutation sampling. A surrogate model with exact SHAP values is the control
#' variate, so only its residual is sampled. For a [metatree()], each sample uses 8 to 64 trees
#' drawn from the posterior. A row gets the same values in every call.
#'
#' If the fit has groups and `newdata` has their column, the predictors explain the prediction for a
#' new group. One more column has the difference that the row's own group makes.
#'
#' With shapviz installed, `shapviz::shapviz()` converts the result for its plots.
#'
#' @inheritParams feature_importance
#' @param newdata The rows to explain.
#' @param of `"mean"` for the prediction, which for classes is a probability. `"width"` for the
#'   width of its interval from [predict()][predict.metatrees_fit]: the prediction interval, or for
#'   classes the confidence interval.
#' @param level The probability inside that interval.
#' @param outcome One class or outcome; required if there are several. For two classes, the default
#'   is the second.
#' @param scale `"response"` inverts a log or square root in the formula, and then explains the
#'   median, which is what [predict()][predict.metatrees_fit] returns on that scale.
#' @param background The reference rows. By default the training rows, or a sample of 10,000.
#' @param tolerance The target Monte Carlo standard error of each value, as a fraction of the
#'   response's standard deviation. The default is the smallest value from 0.005 to 0.014 that fits
#'   a fixed budget of predictions, and twice that for a width. The largest of a thousand errors is
#'   about three times the tolerance. Zero enumerates all subsets of predictors exactly, which is
#'   feasible only for a few predictors.
#' @returns A matrix of rows by predictors, with the attributes `"baseline"` and `"error"`, the
#'   standard errors. It has an [autoplot()][plot-contributions] method.
#' @references Lundberg and Lee (2017). A unified approach to interpreting model predictions.
#'   *Advances in Neural Information Processing Systems* 30.
#' @examples
#' fit <- metaforest(Ozone ~ Temp + Wind + Month, airquality, trees = 20, seed = 1)
#' shap <- contributions(fit, airquality[1:3, ])
#' shap
#' rowSums(shap) + attr(shap, "baseline")
#' predict(fit, airquality[1:3, ])
#' @export
contributions <- function(
  fit,
  newdata,
  of = c("mean", "width"),
  level = 0.95,
  outcome = NULL,
  scale = c("model", "response"),
  background = NULL,
  tolerance = NULL
) {
  model <- get_model(fit, arg = "fit")
  of <- check_choice(of)
  scale <- check_choice(scale)
  tail_probabilities <- get_tail_probabilities(level)
  outcome_index <- select_single_outcome(model$response, outcome)
  if (missing(newdata)) {
    abort_metatrees("Give the rows to explain as {.arg newdata}.")
  }
  newdata <- as_input_table(newdata, "newdata")
  groups <- find_feature_groups(model)
  tolerance <- resolve_tolerance(tolerance, groups$group_count, of)
  estimand <- new_estimand(model, scale, Inf)

  predict_values <- if (of == "mean") {
    make_point_predictor(estimand, outcome_index, scale)
  } else {
    make_width_predictor(model, estimand, outcome_index, scale, tail_probabilities)
  }
  background <- c(read_background(model, background), groups[c("feature_group", "group_count")])
  rows <- encode_rows(model, newdata)
  imputes <- anyNA(rows$x) || anyNA(background$x) || length(groups$derived_variables) > 0
  submodels <- if (tolerance[1] > 0) {
    tree_count <- choose_submodel_tree_count(tolerance[1], of)
    make_structure_subsamples(model, shap_settings$submodel_count, tree_count, imputes)
  }
  predict_matrix <- function(x, submodel_index = 0) {
    submodel <- if (submodel_index == 0) model else submodels[[submodel_index]]
    values <- predict_values(submodel, as_encoded_rows(model, x, groups))
    if (!all(is.finite(values))) {
      abort_metatrees("Some predictions are not finite, so their SHAP values are undefined.")
    }
    values
  }

  observed <- estimand$get_observed(seq_len(nrow(model$x)), outcome_index)
  tolerance_unit <- compute_column_moments(cbind(observed), model$rows$weights)$sd
  if (of == "width") {
    sampled_rows <- sample_indices(nrow(background$x), shap_settings$width_sample_size, 1)
    mean_width <- mean(predict_matrix(background$x[sampled_rows, , drop = FALSE]))
    min_unit <- tolerance_unit / shap_settings$max_unit_reduction
    tolerance_unit <- max(min(tolerance_unit, mean_width), min_unit)
  }
  result <- compute_shapley_values_cpp(
    predict_matrix,
    length(submodels),
    background,
    append_exposure(rows),
    tolerance * tolerance_unit
  )

  label <- format_outcome_label(model$response, estimand$label, names(outcome_index))
  if (of == "width") {
    label <- paste("Width of the", format_percent(level), "interval for", label)
  }
  colnames(result$values) <- groups$names
  colnames(result$errors) <- groups$names
  result <- add_key_contributions(result, model, rows, newdata, predict_values)
  structure(
    result$values,
    baseline = result$baseline,
    error = result$errors,
    data = get_feature_group_values(model, colnames(result$values), newdata, rows),
    label = label,
    class = c("contributions", "matrix", "array")
  )
}

# The SHAP values in `result` are for rows without keys (R/row-keys.R). What the keys of `newdata`
# change is the contribution of its groups, or else of a time that is not a predictor.
add_key_contributions <- function(result, model, rows, newdata, predict_values) {
  keys <- encode_row_keys(model, newdata)
  name <- if (!is.null(model$conditional) && !all(is.na(keys$group_ids))) {
    paste(names(model$groups$variables), collapse = ":")
  } else if (!is.null(keys$time_steps) && is.na(model$time_axis$feature)) {
    model$time_axis$column$label
  }
  if (is.null(name)) {
    return(result)
  }
  if (!name %in% colnames(result$values)) {
    zeros <- matrix(0, nrow(newdata), 1, dimnames = list(NULL, name))
    result[c("values", "errors")] <- lapply(result[c("values", "errors")], cbind, zeros)
  }
  changes <- predict_values(model, c(rows, keys)) - predict_values(model, rows)
  result$values[, name] <- result$values[, name] + changes
  result
}

# Chosen empirically.
shap_settings <- list(
  # The range of the default tolerance. A width is less smooth than a mean, so it costs more.
  default_tolerance = list(mean = c(0.005, 0.014), width = c(0.01, 0.028)),
  max_exact_predictors = 16,
  max_background_rows = 1e4,
  # A meta-tree is sampled through this many submodels, each with a number of trees in this range. A
  # width needs more, because it depends on the variance between the trees.
  submodel_count = 16,
  submodel_tree_counts = list(mean = c(8, 64), width = c(32, 64)),
  # The tolerance for a width is relative to the mean width of this many background rows, limited to
  # between the response's standard deviation and that over `max_unit_reduction`.
  width_sample_size = 50,
  max_unit_reduction = 100
)

# The fewest at the default tolerance. Below it, the subsample's error falls with `tolerance`.
choose_submodel_tree_count <- function(tolerance, of) {
  counts <- shap_settings$submodel_tree_counts[[of]]
  clamp(round(counts[1] * (shap_settings$default_tolerance[[of]][1] / tolerance)^2), counts)
}

# Returns the minimum and the maximum tolerance.
resolve_tolerance <- function(tolerance, predictor_count, of) {
  if (predictor_count == 0) {
    abort_metatrees("The fit has no predictors.")
  }
  if (is.null(tolerance)) {
    return(shap_settings$default_tolerance[[of]])
  }
  if (!is_number(tolerance) || tolerance < 0 || tolerance > 1) {
    abort_metatrees(
      "{.arg tolerance} must be a number from 0 to 1, not {describe_value(tolerance)}."
    )
  }
  if (tolerance == 0 && predictor_count > shap_settings$max_exact_predictors) {
    abort_metatrees(
      "Exact values for {predictor_count} predictors would enumerate 2^{predictor_count} subsets.",
      i = "Use a {.arg tolerance} above zero."
    )
  }
  rep(tolerance, 2)
}

# Returns a function of a model and encoded rows. It gives their means, or their medians if `scale`
# inverts a transformation of the response.
make_point_predictor <- function(estimand, outcome_index, scale) {
  if (estimand$is_back_transformed) {
    function(model, rows) median(make_scaled_predictive(model, rows, scale))
  } else {
    function(model, rows) predict_outcome_means(model, rows)[, outcome_index]
  }
}

# Returns a function of a model and encoded rows. It gives the widths of their prediction intervals,
# or of their confidence intervals if the response has no prediction interval.
make_width_predictor <- function(full_model, estimand, outcome_index, scale, tail_probabilities) {
  if (estimand$has_prediction_interval) {
    make_predictive <- function(model, rows) make_scaled_predictive(model, rows, scale)
  } else {
    # Estimated once, so that every submodel shares it.
    misspecification_ratio <- get_misspecification_ratio(full_model, outcome_index)
    make_predictive <- function(model, rows) {
      make_tree_predictive(model, rows, "mean", outcome_index, misspecification_ratio)
    }
  }
  function(model, rows) {
    pred <- make_predictive(model, rows)
    pred <- select_outcome_distribution(get_response(pred), pred, outcome_index)
    limits <- quantile(pred, tail_probabilities)
    as.vector(limits[, 2] - limits[, 1])
  }
}

# Encoded rows as one matrix, with any exposure as its last column.
append_exposure <- function(rows) {
  if (is.null(rows$exposure)) rows$x else cbind(rows$x, rows$exposure)
}

# The inverse of append_exposure(), which also recomputes the variables derived from several groups.
as_encoded_rows <- function(model, x, groups) {
  rows <- if (ncol(x) > ncol(model$x)) {
    list(x = x[, -ncol(x), drop = FALSE], exposure = x[, ncol(x)])
  } else {
    list(x = x)
  }
  if (length(groups$derived_variables) > 0) {
    columns <- get_table_columns(model, rows, groups$derived_inputs)
    rows$x <- recompute_variables(model, rows$x, groups$derived_variables, columns)
  }
  rows
}

# Groups the columns of append_exposure() by original predictor. Returns the groups' `names` and
# each column's 0-based `feature_group`. A variable computed from several predictors is one of the
# `derived_variables` if the fit stores all of its inputs, and is otherwise a group of its own.
find_feature_groups <- function(model) {
  recipe <- model$recipe
  inputs <- get_input_columns(recipe)
  stored_names <- names(get_single_column_variables(model))
  is_derived <- vapply(
    inputs,
    function(names) length(names) > 1 && all(names %in% stored_names),
    TRUE
  )
  variable_groups <- get_variable_labels(model)
  is_named_by_input <- lengths(inputs) == 1 | is_derived
  variable_groups[is_named_by_input] <- vapply(inputs[is_named_by_input], `[`, "", 1)
  column_groups <- variable_groups[recipe$features$variable]
  if (length(recipe$offsets) > 0) {
    exposure_inputs <- unique(unlist(get_input_columns(recipe, recipe$offsets)))
    exposure_group <- if (length(exposure_inputs) == 1) exposure_inputs else "(offset)"
    column_groups <- c(column_groups, exposure_group)
  }
  group_names <- unique(column_groups)
  list(
    names = group_names,
    group_count = length(group_names),
    feature_group = match(column_groups, group_names) - 1L,
    derived_variables = which(is_derived),
    derived_inputs = unique(unlist(inputs[is_derived]))
  )
}

read_background <- function(model, background) {
  if (is.null(background)) {
    table <- get_training_table(model)
    max_rows <- shap_settings$max_background_rows
    if (nrow(table$x) > max_rows) {
      table <- slice_rows(table, sample_indices(nrow(table$x), max_rows, 1, table$weights))
    }
  } else {
    background <- as_input_table(background, "background")
    table <- encode_rows(model, background, training = TRUE, arg = "background")
    if (nrow(table$x) == 0) {
      abort_metatrees("{.arg background} has no rows.")
    }
  }
  list(
    x = append_exposure(table),
    level_counts = c(model$level_counts, if (!is.null(table$exposure)) 0L),
    weights = as.vector(proportions(table$weights %||% rep(1, nrow(table$x))))
  )
}

# A data frame of each group's original values, for plots. A matrix column gets NA.
get_feature_group_values <- function(model, group_names, newdata, rows) {
  input_columns <- select_columns(newdata, intersect(group_names, names(newdata)))
  variables <- get_single_column_variables(model)
  columns <- lapply(rlang::set_names(group_names), function(name) {
    values <- input_columns[[name]] %||%
      if (name %in% names(variables)) decode_variable(model, rows$x, variables[[name]])
    if (is.null(values) || NCOL(values) > 1) rep(NA_real_, nrow(newdata)) else values
  })
  vctrs::new_data_frame(columns, n = nrow(newdata))
}
