# Parsing of the `by` argument into subgroups of rows.

# A longer character `by` is read as one group label per row, not as column names.
max_grouping_columns <- 9

# Returns `by` as a data frame of `row_count` rows. If `by` is longer than that, `row_indices`
# selects its elements.
as_groups <- function(by, row_count, row_indices = NULL) {
  is_column_list <- is.data.frame(by) || (is.list(by) && !is.object(by))
  columns <- if (is_column_list) as.list(by) else list(by)
  column_length <- unique(vapply(columns, NROW, 1))
  is_vector <- vapply(columns, function(column) is.atomic(column) && NCOL(column) <= 1, TRUE)
  is_valid <- length(column_length) == 1 &&
    all(is_vector) &&
    (column_length == row_count || (!is.null(row_indices) && column_length >= max(row_indices)))
  if (!is_valid) {
    abort_metatrees(
      "{.arg by} must have a value for each of the {row_count} row{?s}, not {describe_value(by)}.",
      i = "Give a vector, or a data frame of grouping columns."
    )
  }
  column_names <- rlang::names2(columns)
  names(columns) <- make.unique(replace(column_names, column_names == "", "group"))
  groups <- vctrs::new_data_frame(lapply(columns, unname))
  if (column_length == row_count) groups else vctrs::vec_slice(groups, row_indices)
}

# Groups the rows of the data frame `values`. Returns the sorted `keys`, with the row count `n` as
# their last column, and the `row_indices` of each group.
locate_groups <- function(values) {
  groups <- vctrs::vec_group_loc(values)
  groups <- vctrs::vec_slice(groups, vctrs::vec_order(groups$key))
  keys <- c(groups$key, list(n = lengths(groups$loc)))
  # Reversed, so that a grouping column named `n` is renamed rather than the row count.
  names(keys) <- rev(make.unique(rev(names(keys))))
  list(keys = vctrs::new_data_frame(keys), row_indices = groups$loc)
}

# The subgroups of the rows that an effect is averaged over, or NULL without `by`. Adds to the
# result of locate_groups() the grouping columns of the training rows, `training_values`, if they
# are known.
read_subgroups <- function(model, tables, by) {
  if (is.null(by)) {
    return(NULL)
  }
  has_target <- !is.null(tables$target)
  table <- tables$target %||% tables$training
  row_count <- nrow(table$x)
  predictors <- names(get_single_column_variables(model))
  is_column_names <- is.character(by) &&
    length(by) <= max_grouping_columns &&
    (length(by) != row_count || all(by %in% c(predictors, names(table$data))))
  if (is_column_names) {
    if (is.null(table$data) && !all(by %in% predictors)) {
      abort_metatrees(
        "{.arg by} names {.field {setdiff(by, predictors)}}, which the fit does not store.",
        i = "Name a predictor, or give the training data as {.arg newdata}."
      )
    }
    values <- read_grouping_columns(model, table, by)
  } else {
    by_length <- NROW(if (is.list(by)) by[[1]] else by)
    values <- as_groups(by, row_count, if (!has_target) get_fitted_row_indices(model, by_length))
  }
  training_values <- if (!has_target) {
    values
  } else if (is_column_names && all(by %in% predictors)) {
    read_grouping_columns(model, tables$training, by)
  }
  c(locate_groups(values), list(training_values = training_values))
}

# Takes each column from `table$data` if it is there, and otherwise decodes it from `table$x`.
read_grouping_columns <- function(model, table, column_names) {
  encoded_only <- setdiff(names(get_single_column_variables(model)), names(table$data))
  columns <- lapply(rlang::set_names(column_names), function(name) {
    get_table_columns(model, if (name %in% encoded_only) table["x"] else table, name)[[1]]
  })
  vctrs::new_data_frame(columns)
}

# For each subgroup, the `estimation_rows` that its regression is fitted to and the `target_rows`
# that it is averaged over. A subgroup is estimated from its own training rows. It uses all of them
# if those are unknown, or if only the treatment, `feature_name`, defines the subgroups.
split_effect_data <- function(effect_data, subgroups, feature_name) {
  if (is.null(subgroups)) {
    return(NULL)
  }
  keys <- subgroups$keys[-length(subgroups$keys)]
  strata_names <- setdiff(names(subgroups$training_values), feature_name)
  get_strata <- function(values, rows) {
    vctrs::new_data_frame(lapply(vctrs::vec_slice(values, rows)[strata_names], as_labels))
  }
  has_strata <- length(strata_names) > 0
  training_strata <- if (has_strata) get_strata(subgroups$training_values, effect_data$rows)
  lapply(seq_len(nrow(keys)), function(k) {
    estimation_rows <- if (has_strata) {
      which(vctrs::vec_equal(training_strata, get_strata(keys, k), na_equal = TRUE))
    } else {
      seq_along(effect_data$rows)
    }
    target_rows <- subgroups$row_indices[[k]]
    if (is.null(effect_data$target)) {
      target_rows <- which(effect_data$rows %in% target_rows)
    }
    list(estimation_rows = estimation_rows, target_rows = target_rows)
  })
}
