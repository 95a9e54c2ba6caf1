# Tables of encoded rows, and decoding of their original columns.
#
# A table is a list of the encoded matrix `x` and, where they exist, the `exposure`, the `weights`
# and the original `data`. A variable is one term of the recipe, and has one or more columns of `x`.

get_training_table <- function(model) {
  c(encode_rows(model, NULL), list(weights = model$rows$weights))
}

encode_table <- function(model, newdata) {
  newdata <- as_input_table(newdata, "newdata")
  if (nrow(newdata) == 0) {
    abort_metatrees("{.arg newdata} has no rows.")
  }
  c(encode_rows(model, newdata), list(data = newdata))
}

# Returns the `training` table, and the `target` table of `newdata`. If `newdata` is the training
# data, it becomes the training table's `data` and there is no target.
read_tables <- function(model, newdata) {
  training <- get_training_table(model)
  if (is.null(newdata)) {
    return(list(training = training))
  }
  target <- encode_table(model, newdata)
  fitted_rows <- get_fitted_row_indices(model, nrow(target$x))
  if (is.null(fitted_rows) || !matches_training_rows(model, target$x, fitted_rows)) {
    return(list(training = training, target = target))
  }
  training$data <- vctrs::vec_slice(target$data, fitted_rows)
  list(training = training)
}

# Whether `rows` of `x` equal the training matrix. Missing values are ignored because training
# imputed them, and the tolerance allows for rounding when poly() or scale() is evaluated again.
matches_training_rows <- function(model, x, rows, relative_tolerance = 1e-9) {
  for (j in seq_len(ncol(model$x))) {
    tolerance <- relative_tolerance * diff(range(model$x[, j]))
    if (any(abs(x[rows, j] - model$x[, j]) > tolerance, na.rm = TRUE)) {
      return(FALSE)
    }
  }
  TRUE
}

# The indices of the fitted rows in a table of `row_count` rows, if that is the number of training
# rows either after or before rows were omitted. Otherwise NULL.
get_fitted_row_indices <- function(model, row_count) {
  if (row_count == nrow(model$x)) {
    seq_len(row_count)
  } else if (row_count == nrow(model$x) + length(model$omitted_rows)) {
    seq_len(row_count)[-model$omitted_rows]
  }
}

# The names of the data columns that each of `expressions` reads.
get_input_columns <- function(recipe, expressions = recipe$variables) {
  lapply(expressions, function(expression) {
    intersect(find_free_names(expression), recipe$predictor_columns)
  })
}

# The indices of the variables that are not matrices, named by their labels.
get_single_column_variables <- function(model) {
  is_single_column <- vapply(model$recipe$columns, function(column) column$width == 1, TRUE)
  rlang::set_names(which(is_single_column), get_variable_labels(model)[is_single_column])
}

# A list of the named columns, from `table$data` if there is any and otherwise decoded.
get_table_columns <- function(model, table, column_names) {
  if (!is.null(table$data)) {
    return(select_columns(table$data, column_names))
  }
  lapply(get_single_column_variables(model)[column_names], function(variable) {
    restore_logical(decode_variable(model, table$x, variable))
  })
}

# Decodes the variable with index `variable` from the encoded matrix `x`.
decode_variable <- function(model, x, variable) {
  features <- model$recipe$features
  column_index <- match(variable, features$variable)
  codes <- x[, column_index]
  indicator_index <- match(column_index, features$indicator_source)
  if (!is.na(indicator_index)) {
    # The second level of a missing-value indicator is TRUE.
    codes[x[, indicator_index] == 2] <- NA
  }
  decode_column(codes, model$recipe$columns[[variable]])
}

decode_column <- function(codes, column) {
  switch(
    column$kind,
    numeric = codes,
    Date = .Date(codes),
    POSIXct = .POSIXct(codes, column$time_zone),
    difftime = .difftime(codes, column$units),
    factor(column$levels[codes], column$levels, ordered = column$kind == "ordered")
  )
}

# A logical is decoded as a factor, but a formula may do arithmetic with it.
restore_logical <- function(values) {
  if (identical(levels(values), c("FALSE", "TRUE"))) as.logical(values) else values
}

# Overwrites the columns of `variables` in `x` by the encoding of `values`, a list with one element
# per variable. `variables` must be increasing.
replace_variables <- function(model, x, variables, values) {
  features <- model$recipe$features
  column_indices <- which(features$variable %in% variables)
  partial_recipe <- list(
    columns = model$recipe$columns[variables],
    features = list(
      name = features$name[column_indices],
      indicator_source = match(features$indicator_source[column_indices], column_indices)
    )
  )
  x[, column_indices] <- encode_features(partial_recipe, values, nrow(x), FALSE)
  x
}

# Evaluates `variables` on the data `columns`, and overwrites their columns in `x`.
recompute_variables <- function(model, x, variables, columns) {
  expressions <- model$recipe$variables[variables]
  values <- evaluate_variables(expressions, columns, model$recipe$env, nrow(x))
  replace_variables(model, x, variables, values)
}
