# Case weights of tree models. A fit reads them once, in resolve_weights(), in one of three ways:
#
# * importance weights, of which only the ratios matter, have the attribute "relative";
# * hardhat's frequency weights, which count independent observations, have "independent";
# * other whole numbers repeat their rows, and R/duplicate-rows.R classifies the repeats.

# All of these settings are chosen empirically.
weight_rule <- list(
  max_repeated_fraction = 0.1, # Of a frequency table's rows, those that equal another row.
  min_margin_rows = 4, # Distinct rows whose equal multiplicity is unlikely to be chance.
  min_grid_occupancy = 1 / 4, # Of a table that is also classified by unused columns.
  min_reported_ratio = 2 # Of the sample sizes under the two readings.
)

is_frequency_weights <- function(weights) {
  is.null(weights) || (!isTRUE(attr(weights, "relative")) && all(weights == round(weights)))
}

has_independent_counts <- function(weights) isTRUE(attr(weights, "independent"))

# Adds the attribute of a `type`: "importance" or "frequency".
set_weight_type <- function(weights, type) {
  attr(weights, c(importance = "relative", frequency = "independent")[[type]]) <- TRUE
  weights
}

# Kish's (1965) effective sample size. Each weight is the total of `counts` equal weights.
compute_effective_sample_size <- function(weights, counts = 1) {
  weights <- weights / max(weights)
  sum(weights)^2 / sum(weights^2 / counts)
}

# Scales `weights` to sum to the effective sample size. Each weight applies to `row_counts` rows.
normalize_importance_weights <- function(weights, row_counts = 1) {
  weights <- as.vector(weights) / max(weights)
  # Rounding makes the result independent of the floating-point error in the scale of `weights`.
  signif(weights * sum(row_counts * weights) / sum(row_counts * weights^2), 10)
}

# Reading plain whole numbers ----------------------------------------------------------------------

# Returns `model$rows$weights` with their type recorded. `model` needs only `x`, `level_counts` and
# `rows`. `data` is the user's table, if there is one, and `is_usable` marks the model's rows in it.
resolve_weights <- function(model, data, is_usable) {
  weights <- model$rows$weights
  if (is.null(weights) || has_independent_counts(weights)) {
    return(weights)
  }
  if (!is_frequency_weights(weights)) {
    return(set_weight_type(weights, "importance"))
  }
  if (all(weights == 1)) {
    return(weights)
  }
  evidence <- classify_whole_weights(model, select_usable_columns(data, is_usable))
  sample_size_ratio <- sum(weights) / compute_effective_sample_size(weights)
  if (!is.null(evidence$reason) && sample_size_ratio > weight_rule$min_reported_ratio) {
    report_weight_type(weights, evidence)
  }
  if (evidence$is_relative) set_weight_type(weights, "importance") else weights
}

# Whether whole-number weights are relative (`is_relative`) or repeat their rows. `reason` completes
# a message, and is NULL if the other reading is implausible.
classify_whole_weights <- function(model, columns) {
  weights <- model$rows$weights
  distinct <- find_distinct_rows(model)
  multiplicities <- tabulate(distinct$row_ids)
  is_aggregated <- can_be_aggregated(distinct$row_ids, weights, columns)
  repeats <- classify_repeats(model, distinct, sum_by_id(weights, distinct$row_ids))
  # Weights that are mostly 1 stay equivalent to repeated rows, which a meta-tree does not discount.
  is_mostly_one <- stats::weighted.mean(weights, weights) < min_discounted_copy_count
  if (repeats$pattern == "continuous") {
    return(list(is_relative = !is_mostly_one))
  }
  if (!is_aggregated) {
    return(list(is_relative = TRUE, reason = "identical rows occur more than once"))
  }
  if (repeats$pattern == "sparse" && !repeats$has_point_mass) {
    return(list(is_relative = !is_mostly_one, reason = "the rows are too sparse for such counts"))
  }
  if (all(weights == weights[1]) && all(repeats$counts == multiplicities)) {
    return(list(is_relative = TRUE, reason = "they are all equal"))
  }
  observation_count <- sum(repeats$counts)
  is_dense_table <- repeats$pattern == "dense" && observation_count == sum(weights)
  list(
    is_relative = FALSE,
    reason = if (!is_dense_table) "the data can be an aggregated table",
    observation_count = observation_count
  )
}

# The atomic columns of `data`, restricted to the usable rows.
select_usable_columns <- function(data, is_usable) {
  if (is.data.frame(data) && nrow(data) == length(is_usable)) {
    columns <- Filter(function(column) is.atomic(column) && is.null(dim(column)), as.list(data))
    lapply(columns, function(column) unclass(column)[is_usable])
  }
}

# An aggregated table lists each distinct row once, unless the model omits some of the variables
# that classify it. Rows of weight 1 are no evidence, since both readings count them once.
can_be_aggregated <- function(row_ids, weights, columns) {
  rule <- weight_rule
  multiplicities <- tabulate(row_ids)
  is_weighted <- weights > 1
  is_repeated <- tabulate(row_ids[is_weighted])[row_ids[is_weighted]] > 1
  is_balanced <- length(multiplicities) >= rule$min_margin_rows &&
    all(multiplicities == multiplicities[1])
  mean(is_repeated) <= rule$max_repeated_fraction ||
    length(row_ids) < duplicate_row_rule$min_sparse_rows ||
    is_balanced ||
    is_table_margin(row_ids, weights, columns)
}

# Whether the `columns` that the model does not use make every row distinct, on a well-filled grid.
# That excludes identifiers and measurements, which would make the rows of any data distinct.
is_table_margin <- function(row_ids, weights, columns) {
  count_combinations <- function(columns) {
    vctrs::vec_unique_count(vctrs::new_data_frame(c(list(row_ids), unname(columns))))
  }
  is_classifier <- function(column) {
    vctrs::vec_unique_count(column) <= length(column) / 2 &&
      count_combinations(list(column)) > max(row_ids) &&
      !isTRUE(all(column == weights))
  }
  classifiers <- Filter(is_classifier, columns)
  grid_size <- max(row_ids) * prod(vapply(classifiers, vctrs::vec_unique_count, 1))
  count_combinations(classifiers) == length(row_ids) &&
    length(row_ids) >= weight_rule$min_grid_occupancy * grid_size
}

report_weight_type <- function(weights, evidence) {
  sample_size <- evidence$observation_count %||% compute_effective_sample_size(weights)
  cli::cli_inform(
    c(
      i = paste0(
        "{.arg weights} are read as ",
        if (evidence$is_relative) "relative importance weights" else "frequency counts",
        ", because {evidence$reason}: the data are equivalent to ",
        format_quantity(round(sample_size), "independent observation"),
        "."
      ),
      i = "To choose, use {.fn hardhat::frequency_weights} or {.fn hardhat::importance_weights}."
    ),
    class = "metatrees_weight_type"
  )
}

# Updates ------------------------------------------------------------------------------------------

# The `weights` of the usable new rows, from read_weights(), on the scale of the fit's weights.
# Plain numbers are read as the fit's were. Without weights, a row counts as an average one.
convert_new_weights <- function(model, weights, is_usable) {
  row_count <- sum(is_usable)
  previous <- model$rows$weights
  is_fit_relative <- !is_frequency_weights(previous)
  if (is.null(weights)) {
    return(rep(if (is_fit_relative) mean(previous) else 1, row_count))
  }
  values <- weights[is_usable]
  observation_weight <- 1 / (model$weight_scale %||% 1)
  if (has_independent_counts(weights)) {
    observation_weight * values
  } else if (isTRUE(attr(weights, "relative")) && !is_fit_relative && row_count > 0) {
    observation_weight * normalize_importance_weights(values)
  } else {
    values
  }
}

# Keeps the type of the `previous` weights, of `previous_count` rows.
append_weights <- function(previous, previous_count, new_weights) {
  weights <- c(previous %||% rep(1, previous_count), new_weights)
  attributes(weights) <- attributes(previous)
  weights
}
