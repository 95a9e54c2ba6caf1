# The recipe and the design matrix of a stand-alone conjugate model.

# The terms of the design matrix, without the response, offsets or removed variables.
make_design_terms <- function(formula, data) {
  all_terms <- stats::terms(formula, data = data)
  factors <- attr(all_terms, "factors")
  labels <- attr(all_terms, "term.labels")
  if (length(labels) > 0) {
    is_retained <- factors[1, ] == 0 | attr(all_terms, "order") > 1
    labels <- labels[is_retained]
    if (any(attr(all_terms, "order") > 1)) {
      # The order of first appearance of the variables determines the names of their interactions.
      variables <- rownames(factors)[rowSums(factors[, is_retained, drop = FALSE]) > 0]
      variables <- paste0("(", paste(variables, collapse = " + "), ")")
      labels <- c(paste(variables, "-", variables), labels)
    }
  }
  stats::terms(stats::reformulate(
    c(as.character(attr(all_terms, "intercept")), labels),
    env = baseenv()
  ))
}

make_conjugate_recipe <- function(model, formula, data) {
  check_two_sided(formula)
  predictors <- parse_predictors(formula[[3]], setdiff(names(data), all.vars(formula[[2]])))
  check_limit(length(predictors$variables), "dimensions", "The formula")
  check_offsets(predictors$offsets, get_state(model)$type)
  if (!get_state(model)$regression && length(predictors$variables) > 0) {
    abort_metatrees(
      "This model takes no predictors, but the formula has {.field {names(predictors$variables)}}.",
      i = "Write {.code ~ 1}, or use a regression or {.fn metatree}."
    )
  }
  terms <- make_design_terms(formula, data)
  variables <- as.list(attr(terms, "variables"))[-1]
  variables <- rlang::set_names(variables, vapply(variables, format_expression, ""))
  parsed_call <- new_recipe(formula[[2]], variables, predictors$offsets, data, environment(formula))
  recipe <- parsed_call$recipe
  recipe$columns <- Map(set_design_levels, recipe$columns, parsed_call$values)
  recipe$terms <- terms
  recipe$text <- deparse1(formula)
  recipe$contrasts <- getOption("contrasts")
  parsed_call$recipe <- recipe
  parsed_call
}

# Sets the levels and contrasts that `column` has in the design matrix.
set_design_levels <- function(column, values) {
  if (is.factor(values)) {
    # Unused levels keep their coefficients, because later batches may contain them.
    column$levels <- levels(values)
    column$contrasts <- attr(values, "contrasts")
  } else if (is.character(values)) {
    # Sorting in the current locale gives the same reference level as lm().
    column$levels <- sort(column$levels)
  }
  check_limit(length(column$levels), "dimensions", column$label)
  column
}

# The design matrix, with NA where a predictor is missing or has an unseen level.
make_design_matrix <- function(recipe, values, row_count, is_training) {
  codes <- Map(read_column, values, recipe$columns)
  frame <- Map(make_frame_column, codes, values, recipe$columns, list(recipe), is_training)
  warn_unseen_levels(lapply(codes, attr, "unseen"), recipe$columns)
  frame <- rlang::set_names(frame, vapply(recipe$columns, `[[`, "", "label"))
  frame <- vctrs::new_data_frame(frame, n = row_count, terms = recipe$terms)
  design <- stats::model.matrix(recipe$terms, frame)
  if (!is_training) {
    check_design_magnitude(design)
  }
  attributes(design) <- list(
    dim = dim(design),
    dimnames = list(NULL, colnames(design)),
    assign = attr(design, "assign")
  )
  design
}

# One column of the model frame, from the `codes` that read_column() returns for `values`.
make_frame_column <- function(codes, values, column, recipe, is_training) {
  if (is_training && anyNA(codes)) {
    abort_invalid_row(
      column$label,
      values,
      is.na(codes),
      "has a missing value or a level that the first update did not have",
      "Omit the row, declare the level in the first update's factor, \\
      or use {.fn metatree}, which accepts missing values."
    )
  }
  if (is.null(column$levels)) {
    if (column$width > 1) {
      codes <- matrix(codes, ncol = column$width, dimnames = list(NULL, column$column_names))
    }
    return(codes)
  }
  if (length(column$levels) < 2) {
    abort_metatrees(
      "Column {.field {column$label}} has only one level.",
      i = "Omit it, or convert it to a factor that declares every level."
    )
  }
  structure(
    as.integer(codes),
    levels = column$levels,
    class = "factor",
    contrasts = column$contrasts %||% recipe$contrasts[[1 + (column$kind == "ordered")]]
  )
}

# The predictive variance is quadratic in the predictors, and doubles overflow at about 1e308.
max_design_magnitude <- 1e140

check_design_magnitude <- function(design) {
  is_too_large <- abs(design) > max_design_magnitude
  if (any(is_too_large, na.rm = TRUE)) {
    column_index <- which(colSums(is_too_large, na.rm = TRUE) > 0)[1]
    abort_invalid_row(
      colnames(design)[column_index],
      design[, column_index],
      is_too_large[, column_index],
      "is too large to square",
      "Correct the value, or use `NA` if it is unknown."
    )
  }
}
