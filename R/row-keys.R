# The keys that relate rows to each other, for training rows and new rows alike. RowKeys reads them
# in C++.
#
# * `group_ids`: a matrix of rows by grouping factors. A positive id is the index of a training
#   group, a negative one is a hash of an unseen label, and NA is no group.
# * `series_ids`: with groups and a time, the same for the combination of all factors.
# * `time_steps`: typical time steps since the last training time.

# How to compute `expr` from new data: the `expr`, the `columns` that it needs, and an `env`. A
# variable outside `data`, or an element such as `data$id`, is read from the column of its name.
new_key_variable <- function(expr, env, data) {
  name <- if (rlang::is_call(expr, c("$", "[["))) expr[[3]] else expr
  if (is.symbol(name) || rlang::is_string(name)) {
    return(list(expr = as.symbol(name), columns = as.character(name), env = baseenv()))
  }
  if (is.call(expr) && any(all.vars(expr) %in% names(data))) {
    c(list(expr = expr), resolve_formula_columns(list(expr), data, env, nrow(data))[-1])
  }
}

# The values of a key `variable` in `newdata`; NULL if they are not available.
evaluate_key_variable <- function(variable, newdata) {
  if (!is.null(variable) && all(variable$columns %in% names(newdata))) {
    columns <- select_columns(newdata, variable$columns, "newdata")
    evaluate_call(variable$expr, list2env(columns, parent = variable$env))
  }
}

# The keys of `newdata`, or of the training rows if it is NULL.
encode_row_keys <- function(model, newdata) {
  if (is.null(newdata)) {
    return(model$rows[intersect(c("group_ids", "series_ids", "time_steps"), names(model$rows))])
  }
  keys <- if (!is.null(model$groups)) encode_groups(model$groups, newdata)
  values <- evaluate_key_variable(model$time_axis$variable, newdata)
  if (!is.null(values)) {
    times <- as.vector(read_column(values, model$time_axis$column))
    keys$time_steps <- count_time_steps(model$time_axis, times)
  }
  keys
}

# Adds `rows$time`, each row's rank among the distinct times, `rows$time_steps` and the `time_axis`.
add_time <- function(model, quosure, parsed_call) {
  values <- read_resampling_column(quosure, parsed_call, model, "time")
  if (is.null(values)) {
    return(model)
  }
  if (is.character(values) || (is.factor(values) && !is.ordered(values)) || NCOL(values) > 1) {
    abort_metatrees(
      "{.arg time} must hold numbers, dates, times or an ordered factor, \\
      not {describe_value(values)}.",
      i = "Convert it, for instance with {.fn as.Date}."
    )
  }
  column <- describe_column(values, get_column_name(quosure) %||% "time")
  times <- as.vector(read_column(values, column))
  distinct_times <- sort(unique(times))
  model$time_axis <- list(
    variable = new_key_variable(
      rlang::quo_get_expr(quosure),
      rlang::quo_get_env(quosure),
      parsed_call$data
    ),
    column = column,
    feature = Position(function(j) identical(model$x[, j], times), seq_len(ncol(model$x))),
    last_time = max(times),
    step = stats::median(diff(distinct_times))
  )
  model$rows$time <- match(times, distinct_times)
  model$rows$time_steps <- count_time_steps(model$time_axis, times)
  model
}

count_time_steps <- function(time_axis, times) (times - time_axis$last_time) / time_axis$step

# The time steps of encoded `rows`. If the time is a feature they follow it, as it may have been set
# to other values.
get_time_steps <- function(model, rows) {
  feature <- model$time_axis$feature %||% NA
  if (is.na(feature)) rows$time_steps else count_time_steps(model$time_axis, rows$x[, feature])
}
