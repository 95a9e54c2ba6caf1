# Recipes: the variables of a formula, in a form that can be evaluated on new data and saved without
# the training data.

# Resolves the variables of `exprs`. Returns `data`, extended by each variable in `env` that has
# `row_count` values; the names of the required `columns`; and an `env` with the other objects.
resolve_formula_columns <- function(exprs, data, env, row_count) {
  is_symbol <- vapply(exprs, is.symbol, TRUE)
  required_names <- unique(c(
    vapply(exprs[is_symbol], as.character, ""),
    unlist(lapply(exprs[!is_symbol], find_free_names))
  ))
  for (name in setdiff(required_names, names(data))) {
    value <- get0(name, env)
    if ((is.null(value) || is.function(value)) && name %in% exprs[is_symbol]) {
      select_columns(data, name, "data") # Raises the error for a missing column.
    }
    has_all_rows <- !is.null(value) && !is.function(value) && NROW(value) == row_count
    if (has_all_rows && (row_count > 1 || name %in% exprs[is_symbol])) {
      data <- vctrs::new_data_frame(
        c(as.list(data), rlang::set_names(list(value), name)),
        n = as.integer(row_count)
      )
    }
  }
  # A valid call may contain an undefined name, as C(f, helmert) does, so such a name is reported
  # only if evaluation fails.
  for (expr in exprs[!is_symbol]) {
    undefined_names <- Filter(
      function(name) !exists(name, env),
      setdiff(find_free_names(expr), names(data))
    )
    if (length(undefined_names) > 0) {
      tryCatch(eval(expr, data, env), error = function(error) {
        select_columns(data, undefined_names, "data")
      })
    }
  }
  external_names <- setdiff(
    unlist(lapply(exprs[!is_symbol], find_free_names, include_functions = TRUE)),
    names(data)
  )
  list(
    data = data,
    columns = intersect(required_names, names(data)),
    env = capture_objects(external_names, env)
  )
}

evaluate_variables <- function(exprs, columns, env, row_count) {
  scope <- list2env(columns, parent = env)
  lapply(exprs, function(expr) {
    values <- if (is.symbol(expr)) scope[[as.character(expr)]] else evaluate_call(expr, scope)
    if (NROW(values) != row_count) {
      abort_metatrees(
        "{.code {format_expression(expr)}} has {NROW(values)} value{?s}, \\
        but the data have {row_count} row{?s}.",
        i = "Put the variable in the data frame, and name it without `$`."
      )
    }
    if (is.object(values)) from_integer64(values) else values
  })
}

evaluate_call <- function(expr, scope) {
  tryCatch(eval(expr, scope), error = function(error) {
    text_columns <- Filter(function(name) is.character(scope[[name]]), find_free_names(expr))
    if (length(text_columns) > 0) {
      check_text(scope[[text_columns[1]]], text_columns[1])
    }
    abort_metatrees(
      "{.code {format_expression(expr)}} could not be computed.",
      x = "{conditionMessage(error)}"
    )
  })
}

# A recipe has the response, the variables and the offsets as expressions, the columns that they
# require, and a description of each variable. Returns the `recipe`, the `data` with any external
# variables added, and the `values` of the variables.
new_recipe <- function(response, variables, offsets, data, env) {
  has_data <- length(data) > 0 || nrow(data) > 0
  row_count <- if (has_data) nrow(data) else NROW(evaluate_call(response, env))
  rhs <- resolve_formula_columns(c(variables, offsets), data, env, row_count)
  lhs <- resolve_formula_columns(c(response), rhs$data, env, row_count)
  columns <- select_columns(lhs$data, rhs$columns, "data")
  values <- evaluate_variables(variables, columns, rhs$env, row_count)
  is_call <- vapply(variables, is.call, TRUE)
  call_arguments <- unlist(lapply(
    c(variables[is_call], offsets, if (is.call(response)) response),
    find_free_names
  ))
  scope <- list2env(columns, parent = rhs$env)
  variables[is_call] <- Map(freeze_call, variables[is_call], list(scope), values[is_call])
  response_scope <- list2env(select_columns(lhs$data, lhs$columns, "data"), parent = lhs$env)
  recipe <- list(
    response = response,
    frozen_response = freeze_call(response, response_scope),
    response_columns = lhs$columns,
    response_env = lhs$env,
    variables = unname(variables),
    offsets = lapply(offsets, freeze_call, scope),
    predictor_columns = rhs$columns,
    column_prototypes = make_column_prototypes(select_columns(
      lhs$data,
      intersect(call_arguments, names(lhs$data))
    )),
    env = rhs$env,
    columns = unname(Map(describe_column, values, names(variables)))
  )
  list(recipe = recipe, data = lhs$data, values = unname(values))
}

# The values of a recipe's variables in new data, and the exposure that its offsets give.
apply_recipe <- function(recipe, data, arg = "newdata") {
  columns <- select_recipe_columns(recipe, data, recipe$predictor_columns, arg)
  row_count <- nrow(data)
  values <- if (are_plain_variables(recipe$variables, columns, row_count)) {
    unname(columns)
  } else {
    evaluate_variables(recipe$variables, columns, recipe$env, row_count)
  }
  list(values = values, exposure = read_exposure(recipe, data, arg))
}

# Whether the variables `exprs` are just the `columns` from select_columns(), in the same order,
# each with one value for each row.
are_plain_variables <- function(exprs, columns, row_count) {
  identical(exprs, lapply(names(columns), as.symbol)) && all(lengths(columns) == row_count)
}

read_exposure <- function(recipe, data, arg) {
  if (length(recipe$offsets) == 0) {
    return(NULL)
  }
  columns <- select_recipe_columns(recipe, data, recipe$predictor_columns, arg)
  offsets <- evaluate_variables(recipe$offsets, columns, recipe$env, nrow(data))
  exposure <- exp(as.double(Reduce(`+`, offsets)))
  if (!all(is.finite(exposure) & exposure > 0)) {
    abort_invalid_row(
      format_expression(recipe$offsets[[1]]),
      log(exposure),
      !is.finite(exposure) | exposure <= 0,
      "is an offset, so it must be finite",
      "An exposure must be positive and not missing; omit the other rows."
    )
  }
  exposure
}

evaluate_response <- function(recipe, data, arg = "data", expr = recipe$response) {
  columns <- select_recipe_columns(recipe, data, recipe$response_columns, arg)
  if (rlang::is_call(expr, "cbind")) {
    # cbind() would coerce a factor to its codes, and all columns to character if one is.
    for (name in intersect(as.character(as.list(expr)[-1]), names(columns))) {
      read_column(
        columns[[name]],
        list(label = name, kind = "numeric", width = NCOL(columns[[name]]))
      )
    }
  }
  # `expr` is the response, or the argument of a transformation that is being inverted.
  frozen_response <- recipe$frozen_response %||% recipe$response
  frozen_expr <- if (identical(expr, recipe$response)) frozen_response else frozen_response[[2]]
  values <- evaluate_variables(list(frozen_expr), columns, recipe$response_env, nrow(data))[[1]]
  if (rlang::is_call(expr, "cbind") && is.matrix(values) && ncol(values) == length(expr) - 1) {
    column_names <- colnames(values) %||% character(ncol(values))
    colnames(values) <- ifelse(
      nzchar(column_names),
      column_names,
      vapply(as.list(expr)[-1], format_expression, "")
    )
  }
  if (is.call(expr) && is.double(values) && any(is.nan(values))) {
    is_undefined <- is.nan(values) & stats::complete.cases(columns)
    if (any(is_undefined)) {
      abort_invalid_row(
        format_expression(expr),
        unclass(values),
        is_undefined,
        "is not defined",
        "Correct the value, or use another transformation."
      )
    }
  }
  values
}
