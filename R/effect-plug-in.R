# The effect of a date that has calendar features, as a difference of the fit's mean predictions.
# The debiased estimator smooths over the treatment, and so would remove the effect of a weekday.

# The rows of each subgroup that are averaged over. Bounds the cost.
max_plug_in_rows <- 200

# The arguments and the result are those of make_debiased_estimator().
make_plug_in_estimator <- function(model, estimand, tables, features, contrast, subgroups) {
  table <- tables$target %||% tables$training
  values <- list(vctrs::vec_c(contrast$from, contrast$to))
  grid <- expand_value_grid(rlang::set_names(values, names(features)))
  estimate_subgroup <- function(rows, outcome_index, tail_probabilities) {
    rows <- rows[sample_indices(length(rows), max_plug_in_rows, 1, table$weights[rows])]
    grid_rows <- set_feature_values(model, table, rows, features, grid)
    estimates <- cbind(
      estimand$predict(grid_rows)[, outcome_index],
      compute_row_interval(model, estimand, grid_rows, outcome_index, "mean", tail_probabilities)
    )
    grid_indices <- rep(seq_len(nrow(grid)), each = length(rows))
    subtract_first_estimate(unname(rowsum(estimates, grid_indices)) / length(rows))
  }
  subgroup_rows <- subgroups$row_indices %||% list(seq_len(nrow(table$x)))
  function(outcome_index, level) {
    do.call(
      rbind,
      lapply(subgroup_rows, estimate_subgroup, outcome_index, get_tail_probabilities(level))
    )
  }
}

# `estimates` has columns for the estimate and its two limits. Returns the differences of the other
# rows from the first, with limits for independent errors by the method of variance estimates
# recovery (MOVER).
subtract_first_estimate <- function(estimates) {
  differences <- estimates[-1, 1] - estimates[1, 1]
  below <- estimates[, 1] - estimates[, 2]
  above <- estimates[, 3] - estimates[, 1]
  cbind(
    differences,
    differences - sqrt(below[-1]^2 + above[1]^2),
    differences + sqrt(above[-1]^2 + below[1]^2),
    deparse.level = 0
  )
}
