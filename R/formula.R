# Parsing a model formula, and reading the weights that accompany it.

format_expression <- function(expr) if (is.symbol(expr)) as.character(expr) else deparse1(expr)

# Parses the right-hand side `rhs` into variables, interactions (`products`) and offsets. `.`
# expands to `column_names`. The time and stack depth of terms() are quadratic in the number of
# terms, so plain columns from `.` or from a long sum are not passed to it: the placeholder
# `.others` represents the columns of `.` that `rhs` does not name. If `allows_groups`, terms with a
# bar are returned as `random_terms`, and `.` excludes their columns.
parse_predictors <- function(rhs, column_names, allows_groups = FALSE) {
  whole_rhs <- rhs
  trailing_names <- character()
  while (rlang::is_call(rhs, "+", n = 2) && is.symbol(rhs[[3]]) && !identical(rhs[[3]], quote(.))) {
    trailing_names[length(trailing_names) + 1] <- as.character(rhs[[3]])
    rhs <- rhs[[2]]
  }
  has_dot <- "." %in% all.vars(rhs)
  named_columns <- intersect(column_names, all.vars(rhs))
  dot_expansion <- Reduce(
    function(expansion, name) call("+", expansion, as.symbol(name)),
    named_columns,
    quote(.others)
  )
  terms <- stats::terms(stats::as.formula(call(
    "~",
    do.call(substitute, list(rhs, list(. = call("(", dot_expansion))))
  )))
  variables <- as.list(attr(terms, "variables"))[-1]
  is_random <- allows_groups & vapply(variables, rlang::is_call, NA, c("|", "||"))
  check_no_grouping(variables[!is_random])
  group_columns <- intersect(column_names, unlist(lapply(variables[is_random], all.vars)))
  if (length(group_columns) > 0) {
    return(parse_predictors(whole_rhs, setdiff(column_names, group_columns), allows_groups))
  }
  labels <- vapply(variables, format_expression, "")
  term_variables <- lapply(seq_along(attr(terms, "term.labels")), function(j) {
    labels[attr(terms, "factors")[, j] > 0]
  })
  check_no_random_interactions(term_variables, labels[is_random])
  is_used <- labels %in% unlist(term_variables)
  random_terms <- variables[is_used & is_random]
  is_used <- is_used & !is_random
  predictors <- rlang::set_names(variables[is_used], labels[is_used])
  predictors[[".others"]] <- NULL
  remaining_names <- setdiff(
    c(
      if (".others" %in% labels[is_used]) setdiff(column_names, named_columns),
      rev(trailing_names)
    ),
    names(predictors)
  )
  predictors <- c(predictors, rlang::set_names(lapply(remaining_names, as.symbol), remaining_names))
  list(
    variables = if (has_dot) {
      predictors[order(match(names(predictors), column_names))]
    } else {
      predictors
    },
    products = Filter(function(term) length(term) > 1 && !".others" %in% term, term_variables),
    offsets = lapply(variables[attr(terms, "offset")], `[[`, 2),
    random_terms = random_terms,
    named = setdiff(all.vars(rhs), "."),
    intercept = attr(terms, "intercept") == 1
  )
}

# Rejects the grouping terms of mixed models and survival models. Evaluated as R code, such a term
# would silently become a constant or another predictor.
check_no_grouping <- function(variables) {
  for (variable in Filter(is.call, variables)) {
    if (rlang::is_call(variable, c("|", "||", "cluster", "frailty", "Error"))) {
      abort_metatrees(
        "The term {.code {format_expression(variable)}} specifies groups of rows, \\
        which is not supported here.",
        i = "Use {.fn metaforest} with a random intercept, \\
        as in {.code (1 | {all.vars(variable[[length(variable)]])[1]})}, or with {.arg groups}.",
        i = if (rlang::is_call(variable, "|")) "For a logical 'or', write {.code I(a | b)}."
      )
    }
  }
}

check_no_random_interactions <- function(term_variables, random_labels) {
  labels <- intersect(random_labels, unlist(term_variables[lengths(term_variables) > 1]))
  if (length(labels) > 0) {
    abort_metatrees(
      "The random intercept {.code ({labels[1]})} is part of an interaction.",
      i = "Add it as a term of its own."
    )
  }
}

check_two_sided <- function(formula) {
  if (!rlang::is_formula(formula, lhs = TRUE)) {
    abort_metatrees(
      "{.arg formula} must be a formula with the response on its left, such as {.code y ~ .}."
    )
  }
}

# Evaluates the quosure `weights` in `data`. A hardhat type becomes an attribute (R/weights.R).
read_weights <- function(weights, data, row_count) {
  weights <- rlang::eval_tidy(
    weights,
    if (is.data.frame(data) && rlang::is_dictionaryish(data)) data
  )
  if (is.null(weights)) {
    return(NULL)
  }
  if (!(is.numeric(weights) || is.logical(weights)) || length(weights) != row_count) {
    abort_metatrees(
      "{.arg weights} must be {row_count} number{?s}, one for each row, \\
      not {describe_value(weights)}."
    )
  }
  types <- c("importance", "frequency")
  type <- types[inherits(weights, paste0("hardhat_", types, "_weights"), which = TRUE) > 0]
  weights <- as.double(unclass(from_integer64(weights)))
  max_weight <- 1e15 # Doubles represent integers exactly up to 2^53, about 9e15.
  invalid_rows <- which(!is.finite(weights) | weights < 0 | weights > max_weight)
  if (length(invalid_rows) > 0) {
    abort_metatrees(
      "{.arg weights} must be from 0 to 1e15, \\
      but row {invalid_rows[1]} is {weights[invalid_rows[1]]}.",
      i = "A frequency weight is the number of observations that a row represents."
    )
  }
  if (length(type) == 0) weights else set_weight_type(weights, type)
}
