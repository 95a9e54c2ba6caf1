# How many independent observations a table's identical rows stand for. Both tree functions decide
# that by summarise_identical_rows(). A forest then merges the rows (deduplicate_rows()). A
# meta-tree keeps them, for loo() and updates, and lowers their weights (discount_duplicate_rows()).
# R/repeat-patterns.R has the evidence.
#
# A cell is a set of rows with the same predictors.

# A repeated row is divided into at least `min_part_count` rows, so that every fold can have a part,
# and into more while the table stays under `max_row_count` rows. Both are chosen empirically.
duplicate_row_options <- list(min_part_count = 5L, max_row_count = 4000L)
# The mean number of copies of a random row, below which a meta-tree keeps its weights. Chosen
# empirically.
min_discounted_copy_count <- 1.5

# Identical rows are either independent observations, as in a table of counts, or copies of one
# observation, which only raise its importance. Independent observations with different importance
# weights are distinct rows. Returns `row_ids`, the distinct row that each of the model's rows
# equals, and for each distinct row:
#
# * `first_rows`: its first index among the model's rows;
# * `total_weights`: the sum of its weights;
# * `observation_counts`: how many independent observations it stands for;
# * `observation_weights`: the weight of each of those, in units of one observation.
summarise_identical_rows <- function(model) {
  weights <- model$rows$weights
  distinct <- find_distinct_rows(model)
  row_ids <- distinct$row_ids
  is_relative <- !is_frequency_weights(weights)
  repeat_counts <- sum_by_id(if (!is_relative) weights, row_ids)
  observation_counts <- if (has_independent_counts(weights) && !is_relative) {
    repeat_counts
  } else {
    classify_repeats(model, distinct, repeat_counts)$counts
  }
  if (is_relative && any(observation_counts > 1)) {
    is_independent <- (observation_counts == repeat_counts)[row_ids]
    row_ids <- compute_row_ids_cpp(
      list(as.double(row_ids), weights * is_independent),
      nrow(model$x)
    )
    counts <- ifelse(
      is_independent,
      tabulate(row_ids)[row_ids],
      observation_counts[distinct$row_ids]
    )
    observation_counts <- counts[!duplicated(row_ids)]
  }
  total_weights <- sum_by_id(weights, row_ids)
  observation_weights <- total_weights / observation_counts
  if (any(observation_weights != observation_weights[1])) {
    observation_weights <- normalize_importance_weights(observation_weights, observation_counts)
  } else {
    observation_weights[] <- 1
  }
  list(
    row_ids = row_ids,
    first_rows = which(!duplicated(row_ids)),
    total_weights = total_weights,
    observation_counts = observation_counts,
    observation_weights = observation_weights
  )
}

# Returns `row_ids`, the distinct row that each of the model's rows equals, and the `first_rows` and
# `cell_ids` of the distinct rows.
find_distinct_rows <- function(model) {
  rows <- model$rows
  row_count <- nrow(model$x)
  cell_ids <- compute_row_ids_cpp(
    list(model$x, rows$inputs, as.double(c(rows$group_ids %||% rows$group, rows$time))),
    row_count
  )
  row_ids <- compute_row_ids_cpp(list(as.double(cell_ids), rows$y), row_count)
  first_rows <- which(!duplicated(row_ids))
  list(row_ids = row_ids, first_rows = first_rows, cell_ids = cell_ids[first_rows])
}

# The sum of the `values` for each id from 1 to max(ids); if `values` is NULL, the number of rows.
sum_by_id <- function(values, ids) {
  if (is.null(values)) as.double(tabulate(ids)) else as.vector(rowsum(as.vector(values), ids))
}

# For each element of `ids`, how many of the elements up to it have the same id.
number_within_groups <- function(ids) replace(ids, order(ids), sequence(tabulate(ids)))

# Merges identical rows, so that a table of counts fits as its rows would. Independent observations
# are divided into parts that can go to different folds, and copies stay together. Returns
#
# * `rows`: the model's rows to fit;
# * `weights`: theirs, in units of one observation, or NULL if all are 1;
# * `representative_rows`: for each of the model's rows, the first that is identical to it.
deduplicate_rows <- function(model, seed) {
  distinct <- summarise_identical_rows(model)
  first_rows <- distinct$first_rows
  observation_counts <- distinct$observation_counts
  max_part_count <- max(
    duplicate_row_options$min_part_count,
    duplicate_row_options$max_row_count %/% length(first_rows)
  )
  # Validation on a part of a row imitates a new row only if a new row can equal it.
  if (has_independent_counts(model$rows$weights) && has_continuous_predictors(model)) {
    max_part_count <- 1L
  }
  source <- rep(seq_along(first_rows), pmin(observation_counts, max_part_count))
  is_partitioned <- observation_counts > max_part_count
  part_sizes <- rep(1, length(source))
  part_sizes[is_partitioned[source]] <- partition_counts_cpp(
    observation_counts[is_partitioned],
    max_part_count,
    seed
  )
  weights <- distinct$observation_weights[source] * part_sizes
  list(
    rows = first_rows[source],
    representative_rows = first_rows[distinct$row_ids],
    weights = if (any(weights != 1)) weights
  )
}

has_continuous_predictors <- function(model) {
  distinct <- find_distinct_rows(model)
  repeat_counts <- sum_by_id(model$rows$weights, distinct$row_ids)
  identical(classify_repeats(model, distinct, repeat_counts)$pattern, "continuous")
}

# A weight for each row, in units of one observation. NULL for frequency weights or none, if too few
# rows are copies to make a tree overfit.
discount_duplicate_rows <- function(model) {
  weights <- model$rows$weights
  is_relative <- !is_frequency_weights(weights)
  distinct <- summarise_identical_rows(model)
  repeat_counts <- if (is_relative) tabulate(distinct$row_ids) else distinct$total_weights
  copy_counts <- repeat_counts / distinct$observation_counts
  if (stats::weighted.mean(copy_counts, repeat_counts) < min_discounted_copy_count) {
    return(if (is_relative) normalize_importance_weights(weights))
  }
  discounts <- distinct$observation_weights * distinct$observation_counts / distinct$total_weights
  discounts[distinct$row_ids] * as.vector(weights %||% 1)
}
