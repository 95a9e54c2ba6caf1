# Interventions: setting features to given values in encoded tables (see encoded-tables.R).

# The default number of grid points for one feature, and for each of two.
default_grid_sizes <- c(25, 12)

# A default numeric grid spans these quantiles.
default_grid_quantiles <- c(0.01, 0.99)

# Resolves the `feature` argument to a named list of results of describe_feature().
find_features <- function(model, feature_names, table, max_features = 1) {
  choices <- union(model$recipe$predictor_columns, get_variable_labels(model))
  is_valid <- is.character(feature_names) &&
    all(feature_names %in% choices) &&
    length(feature_names) %in% seq_len(max_features) &&
    anyDuplicated(feature_names) == 0
  if (!is_valid) {
    abort_metatrees(
      "{.arg feature} must be {if (max_features == 2) 'one or two' else 'one'} of \\
      {.val {choices}}, not {describe_value(feature_names)}."
    )
  }
  lapply(rlang::set_names(feature_names), function(name) {
    feature <- describe_feature(model, name)
    is_data_column <- name %in% model$recipe$predictor_columns
    if (!feature$is_direct && !(is_data_column && is_feature_recoverable(feature, model, table))) {
      abort_metatrees(
        "{.field {name}} cannot be set, because the formula transforms it or repeats it.",
        i = "Name a column of the data as {.arg feature}, and give the data as {.arg newdata}."
      )
    }
    feature
  })
}

# `name` is a data column or the label of a variable. Returns:
# * `variables`, the indices of the variables that change with it;
# * `inputs`, the data columns needed to recompute them;
# * `in_offset`, whether the exposure changes with it;
# * `has_calendar`, whether calendar features change with it;
# * `is_direct`, whether it is itself the only such variable, so that nothing is recomputed.
describe_feature <- function(model, name) {
  recipe <- model$recipe
  variable_inputs <- get_input_columns(recipe)
  offset_inputs <- unlist(get_input_columns(recipe, recipe$offsets))
  variable <- match(name, get_variable_labels(model))
  is_variable <- !is.na(variable)
  data_columns <- if (is_variable) variable_inputs[[variable]] else name
  is_affected <- vapply(variable_inputs, function(inputs) any(inputs %in% data_columns), TRUE)
  variables <- union(variable[is_variable], which(is_affected))
  in_offset <- any(data_columns %in% offset_inputs)
  inputs <- c(
    name,
    variable_inputs[variables],
    if (name %in% offset_inputs) recipe$predictor_columns
  )
  list(
    name = name,
    variables = sort(variables),
    inputs = unique(unlist(inputs)),
    in_offset = in_offset,
    has_calendar = any(has_calendar(recipe$columns[variables])),
    is_direct = is_variable &&
      length(variables) == 1 &&
      !in_offset &&
      recipe$columns[[variable]]$width == 1
  )
}

# Whether `table` has every column that is needed to set `feature`.
is_feature_recoverable <- function(feature, model, table) {
  feature$is_direct ||
    !is.null(table$data) ||
    all(feature$inputs %in% names(get_single_column_variables(model)))
}

get_feature_values <- function(model, table, feature) {
  variable <- get_single_column_variables(model)[feature$name]
  if (is.na(variable)) {
    get_table_columns(model, table, feature$name)[[1]]
  } else {
    decode_variable(model, table$x, variable)
  }
}

# The column description with which read_column() encodes values of `feature`.
get_feature_column <- function(model, tables, feature) {
  variable <- get_single_column_variables(model)[feature$name]
  if (!is.na(variable)) {
    return(model$recipe$columns[[variable]])
  }
  values <- get_feature_values(model, tables$target %||% tables$training, feature)
  describe_column(values, feature$name)
}

# Returns one copy of the rows `row_indices` of `table` for each row of `grid`, with `features` set
# to that row's values. `grid` has one column per feature.
set_feature_values <- function(model, table, row_indices, features, grid) {
  row_count <- length(row_indices)
  advice <- "Use fewer rows or a shorter grid."
  check_output_size(nrow(grid), row_count, ncol(model$x), advice = advice)
  repeated_indices <- rep(row_indices, nrow(grid))
  rows <- slice_rows(table, repeated_indices)
  values <- lapply(grid, function(column) rep(restore_logical(column), each = row_count))
  for (feature in features) {
    if (feature$is_direct) {
      rows$x <- replace_variables(model, rows$x, feature$variables, values[feature$name])
      next
    }
    columns <- get_table_columns(model, table, feature$inputs)
    columns <- lapply(columns, vctrs::vec_slice, repeated_indices)
    columns[names(values)] <- values
    rows$x <- recompute_variables(model, rows$x, feature$variables, columns)
    if (feature$in_offset) {
      rows$exposure <- read_exposure(model$recipe, vctrs::new_data_frame(columns), "newdata")
    }
  }
  rows
}

check_feature_values <- function(values, column, arg) {
  is_bare_list <- is.list(values) && !is.object(values)
  if (length(values) == 0 || anyNA(values) || is_bare_list) {
    abort_metatrees(
      "{.arg {arg}} must have some values of {.field {column$label}}, with none missing."
    )
  }
  if (anyNA(read_column(values, column))) {
    abort_metatrees(
      "{.arg {arg}} must hold levels of {.field {column$label}}: {.val {column$levels}}."
    )
  }
  values
}

# Resolves the `grid` argument to a data frame of every combination of the features' values.
make_feature_grid <- function(model, features, tables, grid) {
  grids <- if (length(features) == 1) list(grid) else grid %||% list(NULL, NULL)
  if (!is.list(grids) || length(grids) != length(features)) {
    abort_metatrees("For two features, {.arg grid} must be a list of two vectors.")
  }
  if (length(grids) == 2 && setequal(names(grids), names(features))) {
    grids <- grids[names(features)]
  }
  resolve_values <- function(feature, values) {
    if (is.null(values)) {
      is_in_training <- is_feature_recoverable(feature, model, tables$training)
      table <- if (is_in_training) tables$training else tables$target
      size <- default_grid_sizes[length(features)]
      observed_values <- get_feature_values(model, table, feature)
      values <- make_default_grid(observed_values, size, is_observed_only = feature$has_calendar)
    }
    check_feature_values(values, get_feature_column(model, tables, feature), "grid")
  }
  expand_value_grid(Map(resolve_values, features, grids))
}

# Like expand.grid(), with the first element varying fastest, but keeps each element's class.
expand_value_grid <- function(values) {
  indices <- expand.grid(lapply(values, seq_along))
  vctrs::new_data_frame(Map(`[`, values, indices))
}

# At most `size` values: all distinct values, the most frequent levels, or an evenly spaced grid.
# If `is_observed_only`, it is rounded down to `values`, so that it has no unseen weekday or hour.
make_default_grid <- function(values, size, is_observed_only = FALSE) {
  values <- values[!is.na(values)]
  distinct_values <- sort(unique(values))
  if (length(distinct_values) <= size) {
    return(distinct_values)
  }
  if (is.factor(values) || is.character(values)) {
    return(sort(vctrs::vec_count(values)$key[seq_len(size)]))
  }
  limits <- sort(values)[ceiling(default_grid_quantiles * length(values))]
  grid <- limits[1] + (limits[2] - limits[1]) * seq(0, 1, length.out = size)
  unique(if (is_observed_only) distinct_values[findInterval(grid, distinct_values)] else grid)
}
