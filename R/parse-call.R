# Parses the data arguments of metatree() and metaforest().

# A larger argument value in a stored call is replaced by its name. Chosen empirically.
max_call_argument_bytes <- 1e4

# `formula` and `data` may be `x` and `y`, passed by position. `weights` and `groups` are quosures.
# A model without `groups` allows no random intercepts in its formula either.
# Returns a list of:
# * `recipe`, `data` and `values`, from new_recipe();
# * `regressor`: whether each variable is a regressor of linear leaves;
# * `y` and `label`: the response's unencoded values and its name;
# * `random_factors`: the grouping factors of the formula, each a named list of quosures;
# * `weights`: NULL, or the weight of each row.
parse_fit_call <- function(formula, data, x, y, weights, regressors, groups = NULL) {
  if (is.character(formula) && length(formula) == 1 && grepl("~", formula)) {
    formula <- stats::as.formula(formula, globalenv())
  }
  # A pipe passes the data first.
  if (rlang::is_formula(data) && !rlang::is_formula(formula)) {
    return(parse_fit_call(data, formula, x, y, weights, regressors, groups))
  }
  if (rlang::is_formula(formula)) {
    check_two_sided(formula)
    if (!is.null(x) || !is.null(y)) {
      abort_metatrees("Supply either a formula and {.arg data}, or {.arg x} and {.arg y}.")
    }
    data <- if (is.null(data)) data.frame() else as_input_table(data)
  } else {
    y <- from_integer64(y %||% data)
    data <- read_predictor_table(x %||% formula, y)
    formula <- stats::as.formula("~ .", baseenv())
  }
  reserved_columns <- c(get_column_name(weights), if (!is.null(groups)) get_column_name(groups))
  parsed_call <- make_tree_recipe(formula, data, regressors, reserved_columns, !is.null(groups))
  parsed_call$y <- if (is.null(y)) {
    evaluate_response(parsed_call$recipe, parsed_call$data)
  } else if (is.data.frame(y) && length(y) == 1) {
    y[[1]]
  } else {
    y
  }
  parsed_call$label <- if (is.null(y)) format_expression(formula[[2]]) else "y"
  parsed_call$weights <- read_weights(weights, parsed_call$data, NROW(parsed_call$y))
  parsed_call
}

# Converts the argument `x` to a data frame with a row for each value of `y`.
read_predictor_table <- function(x, y) {
  if (is.null(x) || is.null(y)) {
    abort_metatrees(
      "Supply a formula and {.arg data}, as in {.code y ~ ., data}, \\
      or predictors {.arg x} and a response {.arg y}."
    )
  }
  x <- as_input_table(if (is.atomic(x) && is.null(dim(x))) data.frame(x = x) else x, "x")
  if (NROW(y) != nrow(x)) {
    abort_metatrees("{.arg y} has {NROW(y)} value{?s}, but {.arg x} has {nrow(x)} row{?s}.")
  }
  x
}

# The column that a quosure names, if it is a symbol or a string.
get_column_name <- function(quosure) {
  expr <- rlang::quo_get_expr(quosure)
  if (is.symbol(expr) || rlang::is_string(expr)) as.character(expr)
}

# The first `split_variable_count` variables of the recipe come from `formula` and may be split on.
# Any others appear only in `regressors`. `.` excludes `reserved_columns`.
make_tree_recipe <- function(formula, data, regressors, reserved_columns, allows_groups) {
  response <- rlang::f_lhs(formula)
  env <- environment(formula) %||% globalenv()
  check_column_names(data)
  dot_columns <- setdiff(names(data), c(all.vars(response), reserved_columns))
  predictors <- parse_predictors(rlang::f_rhs(formula), dot_columns, allows_groups)
  if (length(data) > 0) {
    # Reports a misspelt name in a removed term, such as `. - idd`.
    removed_names <- setdiff(predictors$named, unlist(lapply(predictors$variables, all.vars)))
    select_columns(data, Filter(function(name) !exists(name, env), removed_names), "data")
  }
  random_factors <- unlist(lapply(predictors$random_terms, parse_random_term), recursive = FALSE)
  variables <- predictors$variables
  if (!is.null(response)) {
    variables[[format_expression(response)]] <- NULL
  }
  variables <- add_product_variables(variables, predictors$products, data)
  split_variable_count <- length(variables)
  regressor_variables <- parse_regressors(regressors, names(variables))
  extra_names <- setdiff(names(regressor_variables), names(variables))
  variables <- c(variables, regressor_variables[extra_names])

  parsed_call <- new_recipe(response, variables, predictors$offsets, data, env)
  is_numeric <- vapply(parsed_call$recipe$columns, function(column) is.null(column$levels), TRUE)
  parsed_call$regressor <- is_numeric
  if (!is.null(regressors)) {
    is_selected <- names(variables) %in% names(regressor_variables)
    # `~ .` may include non-numeric variables; naming one is an error.
    check_numeric_regressors(intersect(
      names(variables)[is_selected & !is_numeric],
      all.vars(regressors)
    ))
    parsed_call$regressor <- is_selected & is_numeric
  }
  parsed_call$recipe$random_terms <- predictors$random_terms
  parsed_call$random_factors <- lapply(random_factors, lapply, rlang::new_quosure, env)
  parsed_call$recipe$split_variable_count <- split_variable_count
  attributes(formula) <- NULL
  parsed_call$recipe$formula <- formula
  parsed_call
}

check_column_names <- function(data) {
  unnamed <- which(is.na(names(data)) | !nzchar(names(data)))
  if (length(unnamed) > 0) {
    abort_metatrees("Column {unnamed[1]} of the data has no name.", i = "Name it, or remove it.")
  }
}

# Splits find interactions without help, but a linear leaf can use the product of numeric columns.
add_product_variables <- function(variables, interactions, data) {
  for (interaction in interactions) {
    if (all(vapply(interaction, function(name) is.numeric(data[[name]]), TRUE))) {
      factors <- lapply(variables[interaction], function(variable) call("as.double", variable))
      product <- Reduce(function(left, right) call("*", left, right), factors)
      variables[[paste(interaction, collapse = ":")]] <- product
    }
  }
  variables
}

# The variables of the `regressors` formula, in which `.` stands for `variable_names`.
parse_regressors <- function(regressors, variable_names) {
  if (is.null(regressors)) {
    return(NULL)
  }
  parsed <- if (rlang::is_formula(regressors, lhs = FALSE)) {
    parse_predictors(regressors[[2]], variable_names)
  }
  if (!isTRUE(parsed$intercept) || length(parsed$products) > 0) {
    abort_metatrees(
      "{.arg regressors} must be a one-sided sum such as {.code ~ a + b} or {.code ~ 1}.",
      i = "The intercept is always included. Write a product as {.code I(a * b)}."
    )
  }
  parsed$variables
}

check_numeric_regressors <- function(non_numeric_names) {
  if (length(non_numeric_names) > 0) {
    abort_metatrees(
      "The regressor {.field {non_numeric_names[1]}} is not numeric.",
      i = "Remove it from {.arg regressors}, or convert it to numbers."
    )
  }
}

# A call that update() can repeat, without the function, environments or large values that do.call()
# may have inlined.
normalize_call <- function(call, function_name, parsed_call) {
  if (!is.name(call[[1]]) && !is.call(call[[1]])) {
    call[[1]] <- as.name(function_name)
  }
  if (!is.null(parsed_call$recipe$response)) {
    has_swapped_arguments <- is.call(call$data) && identical(call$data[[1]], quote(`~`))
    if (has_swapped_arguments) {
      call$data <- call$formula
    }
    call$formula <- parsed_call$recipe$formula
  }
  for (i in seq_along(call)[-1]) {
    if (rlang::is_quosure(call[[i]])) {
      call[i] <- list(rlang::quo_get_expr(call[[i]]))
    }
    if (rlang::is_formula(call[[i]])) {
      attributes(call[[i]]) <- NULL
    }
    if (!is.language(call[[i]]) && utils::object.size(call[[i]]) > max_call_argument_bytes) {
      call[[i]] <- as.name(names(call)[i])
    }
  }
  call
}
