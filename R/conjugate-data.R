# Encoding the data of a stand-alone conjugate model.

check_offsets <- function(offsets, type) {
  if (length(offsets) > 0 && !supports_offset(as_response(list(type = type)))) {
    abort_metatrees(
      "An offset applies only to counts and event times.",
      i = 'Use {.code leaf = "poisson"} or {.fn gamma_poisson} for counts, \\
      or subtract the offset from a numeric response.'
    )
  }
}

# The input matrix of a model without predictors, for a response of this `type`.
make_default_inputs <- function(type, exposure, row_count) {
  make_baseline_inputs(as_response(list(type = type)), exposure, row_count)
}

# A list of `data` and a `recipe`: that of the model's first update, or else one made from
# `formula`. The recipe is NULL if there is neither.
find_recipe <- function(model, data, formula) {
  recipe <- get_state(model)$recipe
  if (rlang::is_formula(data)) {
    abort_metatrees(
      "{.arg data} is a formula.",
      i = "Pass {.arg data} second and {.arg formula} third."
    )
  }
  if (!is.null(formula) && !is.null(recipe) && !identical(deparse1(formula), recipe$text)) {
    abort_metatrees(
      "The model's terms were fixed by its first update, as {.code {recipe$text}}.",
      i = "Omit {.arg formula}, or restart from the prior."
    )
  }
  if (is.null(recipe) && !is.null(formula)) {
    return(make_conjugate_recipe(model, formula, as_input_table(data)))
  }
  if (is.null(recipe) && get_state(model)$regression) {
    abort_metatrees("A regression needs a {.arg formula}, such as {.code y ~ x}.")
  }
  list(recipe = recipe, data = data)
}

# Whether to read `data` through the formula. After an update by `y ~ 1`, later data may still be a
# plain vector or matrix of responses.
needs_recipe <- function(recipe, data, is_regression) {
  has_names <- is.data.frame(data) || !is.null(colnames(data))
  !is.null(recipe) &&
    (is_regression || has_names || length(recipe$offsets) > 0) &&
    !inherits(data, "Surv")
}

# Whether `values` already has the type and the columns that read_response() would return.
is_encoded <- function(values, response) {
  is.matrix(values) &&
    is.double(values) &&
    ncol(values) == length(response$outcomes) &&
    (!response$has_names || identical(colnames(values), response$outcomes))
}

# The design matrix for an update. A row with zero weight may have missing predictors, so it gets
# those of the first row that `is_usable`. This preserves the row indices.
make_regression_inputs <- function(recipe, values, is_usable, row_count) {
  if (!all(is_usable)) {
    values <- lapply(
      values,
      vctrs::vec_slice,
      ifelse(is_usable, seq_len(row_count), which.max(is_usable))
    )
  }
  inputs <- make_design_matrix(recipe, values, row_count, is_training = TRUE)
  if (ncol(inputs) == 0) {
    abort_metatrees(
      "The formula has no coefficients.",
      i = "Keep the intercept, or add a predictor."
    )
  }
  inputs
}

# Encodes a batch of data. Returns the `model`, with its specification frozen if this is its first
# batch; the `rows` for C++; their total weight `n`; and for a regression their `labels`. Rows with
# a missing response get zero weight. If `skip_validation` is TRUE, an already encoded matrix is not
# checked for missing or infinite values.
read_conjugate_data <- function(model, data, formula, weights, skip_validation = FALSE) {
  state <- get_state(model)
  resolved <- find_recipe(model, data, formula)
  recipe <- resolved$recipe
  uses_recipe <- needs_recipe(recipe, resolved$data, state$regression)
  if (uses_recipe) {
    data <- as_input_table(resolved$data)
    values <- evaluate_response(recipe, data)
    label <- format_expression(recipe$response)
  } else {
    data <- resolved$data
    values <- from_integer64(extract_response(model, from_integer64(data)))
    label <- if (is.data.frame(data) && length(data) == 1) names(data) else "y"
  }
  response <- state$response %||% describe_response(values, state$type, label, state$classes)
  skips_encoding <- skip_validation && is_encoded(values, response)
  y <- if (skips_encoding) values else read_response(values, response)
  rows <- list(y = y, weights = read_weights(weights, data, nrow(y)))
  is_usable <- if (skips_encoding) TRUE else find_usable_rows(y, rows$weights)
  if (!all(is_usable)) {
    rows$weights <- (rows$weights %||% 1) * is_usable
    rows$y[!is_usable, ] <- rep(y[which(is_usable)[1], ], each = sum(!is_usable))
    rows$y[is.na(rows$y)] <- 1
  }
  predictors <- if (uses_recipe) apply_recipe(recipe, data, "data")
  if (state$regression) {
    rows$inputs <- make_regression_inputs(recipe, predictors$values, is_usable, nrow(y))
    recipe$coefficients <- colnames(rows$inputs)
  } else {
    rows$inputs <- make_default_inputs(response$type, predictors$exposure, nrow(y))
  }
  if (is.null(state$response)) {
    model <- freeze_model_spec(model, response, recipe)
  } else if (is.null(state$recipe)) {
    model <- update_state(model, recipe = recipe)
  }
  list(
    model = model,
    rows = rows,
    n = if (is.null(rows$weights)) nrow(y) else sum(rows$weights),
    labels = if (state$regression) attr(data, "row.names")
  )
}

# Extracts the response from `data` that was supplied without a formula.
extract_response <- function(model, data) {
  if (is.null(data) || (is.list(data) && !is.data.frame(data))) {
    abort_metatrees(
      "{.arg data} must be a vector, a matrix or a data frame, not {describe_value(data)}."
    )
  }
  response <- get_conjugate_response(model)
  is_multivariate <- inherits(model, "niw") &&
    (length(response$outcomes) > 1 || get_state(model)$is_resizable)
  if (is.null(dim(data))) {
    return(if (is_multivariate) as_single_observation(data, length(response$outcomes)) else data)
  }
  if (
    isTRUE(response$has_names) &&
      all(response$outcomes %in% colnames(data)) &&
      ncol(data) > length(response$outcomes)
  ) {
    return(vctrs::new_data_frame(select_columns(as_input_table(data), response$outcomes, "data")))
  }
  if (is.data.frame(data) && !is_multivariate) {
    if (length(data) != 1 && is.null(get_state(model)$response)) {
      abort_metatrees(
        "{.arg data} has {length(data)} columns, but this model is for one.",
        i = "Pass that column, or name it in a formula such as {.code y ~ 1}."
      )
    }
    return(if (length(data) == 1) data[[1]] else select_columns(data, response$label, "data")[[1]])
  }
  data
}

# For a multivariate model, a vector of length `outcome_count` is one observation.
as_single_observation <- function(values, outcome_count) {
  if (outcome_count <= 1 || !length(values) %in% c(0, outcome_count)) {
    return(values)
  }
  matrix(as.double(values), ncol = outcome_count, dimnames = list(NULL, names(values)))
}
