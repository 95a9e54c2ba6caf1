# The two ends of a finite difference, in standard deviations of the predictor. A linear leaf's
# slope needs a step so small that it almost never crosses a split. Other fits need one that crosses
# several. Chosen empirically.
slope_offsets <- list(linear_leaves = c(0, 1e-6), other = c(-0.25, 0.25))

# Limits the matrix of each prediction call to about 8 MB.
max_slope_batch_cells <- 1e6

#' @rdname partial_dependence
#' @order 3
#' @export
local_slopes <- function(fit, newdata, outcome = NULL) {
  model <- get_model(fit, arg = "fit")
  outcome_index <- select_single_outcome(model$response, outcome)
  rows <- encode_rows(model, as_input_table(newdata, "newdata"))
  row_count <- nrow(rows$x)
  columns <- find_slope_columns(model$recipe)
  has_linear_leaves <- model$kind == "metatree" && model$leaf$linear
  steps <- choose_slope_steps(model, columns, has_linear_leaves)

  slopes <- ifelse(is.na(rows$x[, columns, drop = FALSE]), NA_real_, 0)
  # With linear leaves, a column that is not one of their regressors has a slope of 0.
  active <- which(!has_linear_leaves | columns %in% (model$leaf_inputs$columns + 1))
  batch_size <- ceiling(max_slope_batch_cells / (length(rows$x) + 1))
  for (batch in split(active, seq_along(active) %/% batch_size)) {
    # One copy of the rows per column of the batch; `cells` indexes the value perturbed in each.
    copies <- slice_rows(rows, rep(seq_len(row_count), length(batch)))
    cells <- cbind(seq_len(row_count * length(batch)), rep(columns[batch], each = row_count))
    predict_at <- function(values) {
      copies$x[cells] <- values
      copies$x <- recompute_calendar_features(model$recipe, copies$x)
      predict_outcome_means(model, copies)[, outcome_index]
    }
    lower <- copies$x[cells] + rep(steps[1, batch], each = row_count)
    upper <- copies$x[cells] + rep(steps[2, batch], each = row_count)
    slopes[, batch] <- (predict_at(upper) - predict_at(lower)) / (upper - lower)
  }
  dimnames(slopes) <- list(NULL, model$recipe$features$name[columns])
  slopes
}

# The numeric variables' own columns of the feature matrix, which precede all derived features.
find_slope_columns <- function(recipe) {
  is_numeric <- vapply(recipe$columns, function(column) is.null(column$levels), TRUE)
  which(rep(is_numeric, vapply(recipe$columns, `[[`, 1, "width")))
}

# The two ends of the finite difference, in rows, for each of the `columns` of the feature matrix.
choose_slope_steps <- function(model, columns, has_linear_leaves) {
  offsets <- if (has_linear_leaves) slope_offsets$linear_leaves else slope_offsets$other
  column_sds <- compute_column_moments(model$x[, columns, drop = FALSE], model$rows$weights)$sd
  choose_steps <- function(k) {
    round_to_calendar_cycle(offsets * column_sds[k], get_feature_encoding(model, columns[k]))
  }
  vapply(seq_along(columns), choose_steps, numeric(2))
}
