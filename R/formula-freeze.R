# Freezing data-dependent terms, so that every batch of rows is transformed as the first one was.

summary_functions <- c(
  "mean",
  "weighted.mean",
  "median",
  "quantile",
  "min",
  "max",
  "range",
  "sum",
  "sd",
  "var",
  "mad",
  "IQR"
)

# Returns `expr` with its data-dependent parameters replaced by their values in the environment
# `scope`. `value` is the result of `expr`, if already computed. As in model.frame(),
# makepredictcall() handles scale(), poly() and splines. This also freezes nested calls and summary
# statistics, as in `x - mean(x)`, so that no row's prediction depends on the other rows.
freeze_call <- function(expr, scope, value = NULL) {
  if (!is.call(expr) || rlang::is_call(expr, c("function", "quote", "{", "$", "@", "::", ":::"))) {
    return(expr)
  }
  if (is.null(value) && !rlang::is_call(expr, c("(", "+", "-", "*", "/", "^", "log", "cbind"))) {
    value <- tryCatch(suppressWarnings(eval(expr, scope)), error = function(error) NULL)
  }
  if (rlang::is_call(expr, summary_functions) && is.atomic(value) && !anyNA(value)) {
    return(if (length(value) > 0 && !any(is.infinite(value))) value else expr)
  }
  for (i in seq_along(expr)[-1]) {
    if (is.call(expr[[i]])) expr[[i]] <- freeze_call(expr[[i]], scope)
  }
  if (is.null(value)) expr else freeze_call_parameters(expr, scope, value)
}

freeze_call_parameters <- function(expr, scope, value) {
  if (rlang::is_call(expr, "Surv")) {
    return(freeze_surv(expr, scope))
  }
  if (rlang::is_call(expr, "scale") && is.matrix(value)) {
    # makepredictcall() ignores base::scale(), and would repeat arguments given by position.
    x <- match.call(base::scale, expr)$x
    centre <- attr(value, "scaled:center") %||% FALSE
    return(as.call(list(expr[[1]], x, centre, attr(value, "scaled:scale") %||% FALSE)))
  }
  if (rlang::is_call(expr, "cut") && is.factor(value)) {
    return(freeze_cut(match.call(cut.default, expr), scope, levels(value)))
  }
  expr <- stats::makepredictcall(value, expr)
  coefs <- attr(value, "coefs")
  if (rlang::is_call(expr, "poly") && !is.null(coefs) && is.null(names(coefs))) {
    # On one row, poly(a, b) would interpret `b` as the degree.
    expr[[1]] <- if (sum(!nzchar(rlang::names2(expr))) > 2) quote(stats::polym) else expr[[1]]
  }
  expr
}

# Replaces a number of intervals in a cut() call by their breaks. The outer intervals are unbounded.
freeze_cut <- function(expr, scope, labels) {
  x <- eval(expr$x, scope)
  interval_count <- eval(expr$breaks, scope)
  if (!is.numeric(x) || !is_number(interval_count)) {
    return(expr)
  }
  limits <- range(x, na.rm = TRUE)
  if (diff(limits) > 0) {
    breaks <- seq.int(limits[1], limits[2], length.out = as.integer(interval_count + 1))
    expr$breaks <- c(-Inf, breaks[-c(1, length(breaks))], Inf)
    expr$labels <- labels
  }
  expr
}

# Calls such as `as.numeric(f)` or `C(f, sum)` depend on a column's levels, units or type. Returns a
# zero-length prototype of each factor, character or difftime column.
make_column_prototypes <- function(columns) {
  needs_prototype <- function(x) {
    is.null(dim(x)) && inherits(x, c("factor", "character", "difftime"))
  }
  lapply(Filter(needs_prototype, columns), function(x) unname(x[0]))
}

# Selects columns of `data`, cast to the levels, units and types that they had in training.
select_recipe_columns <- function(recipe, data, column_names, arg) {
  columns <- select_columns(data, column_names, arg)
  for (name in column_names[column_names %in% names(recipe$column_prototypes)]) {
    columns[[name]] <- cast_to_prototype(columns[[name]], recipe$column_prototypes[[name]])
  }
  columns
}

cast_to_prototype <- function(values, prototype) {
  if (inherits(prototype, "difftime") && inherits(values, "difftime")) {
    return(`units<-`(values, units(prototype)))
  }
  if (!is.factor(values) && !is.character(values)) {
    return(values)
  }
  if (is.factor(prototype) && !identical(attributes(values), attributes(prototype))) {
    labels <- as.character(values)
    levels <- union(levels(prototype), labels[!is.na(labels)])
    return(structure(match(labels, levels), levels = levels, class = class(prototype)))
  }
  if (is.character(prototype)) as.character(values) else values
}
