# Methods for R's model generics, other than predictions and residuals.

#' @rdname fitted.metatrees_fit
#' @export
nobs.metatrees_fit <- function(object, ...) nrow(get_model(object)$x)

# The next three replace default methods that would return NULL, return `fit$model` or fail
# obscurely.
#' @export
coef.metatrees_fit <- function(object, ...) {
  abort_metatrees(
    "A tree model has no single set of coefficients.",
    i = "Use {.fn local_slopes}, {.fn feature_importance} or {.fn map_tree}."
  )
}

#' @importFrom stats model.frame
#' @export
model.frame.metatrees_fit <- function(formula, data = NULL, ...) {
  if (is.null(data)) {
    abort_metatrees(
      "A tree model stores its training rows in encoded form, not as a model frame.",
      i = "Pass the rows as {.arg data}."
    )
  }
  model.frame(stats::formula(formula), data = data, ...)
}

#' @export
quantile.metatrees_fit <- function(x, ...) check_predictive(x)

#' @rdname fitted.metatrees_fit
#' @export
formula.metatrees_fit <- function(x, ...) {
  recipe <- get_model(x)$recipe
  is_explicit <- !is.null(recipe$response) && !"." %in% all.vars(recipe$formula)
  attach_captured_environment(if (is_explicit) recipe$formula else expand_formula(recipe), recipe)
}

# A formula call that names every term of a tree model's recipe.
expand_formula <- function(recipe) {
  # A call is parsed from its label, since the recipe's version has training statistics inlined.
  predictors <- lapply(seq_len(recipe$split_variable_count), function(j) {
    variable <- recipe$variables[[j]]
    if (is.symbol(variable)) variable else str2lang(recipe$columns[[j]]$label)
  })
  offsets <- lapply(recipe$offsets, function(offset) call("offset", offset))
  terms <- c(predictors, offsets, lapply(recipe$random_terms, function(term) call("(", term)))
  right_side <- Reduce(function(left, right) call("+", left, right), terms)
  call("~", recipe$response %||% quote(y), right_side %||% 1)
}

#' @export
formula.conjugate_model <- function(x, ...) {
  recipe <- get_state(check_conjugate_model(x, "x"))$recipe
  if (is.null(recipe)) {
    abort_metatrees("This model has no formula.", i = "Pass one to {.fn update_posterior}.")
  }
  attach_captured_environment(str2lang(recipe$text), recipe)
}

# Converts a call to a formula whose environment has the objects that `recipe` captured.
attach_captured_environment <- function(formula, recipe) {
  is_captured <- function(env) !identical(env, globalenv())
  environments <- Filter(is_captured, list(recipe$env, recipe$response_env))
  objects <- as.list(do.call(c, lapply(environments, as.list)))
  stats::as.formula(formula, list2env(objects, parent = globalenv()))
}

# update() repeats the original call, which does not include rows that were added later.
#' @importFrom stats update
#' @export
update.metatree <- function(object, ...) {
  if (isTRUE(get_model(object)$is_updated) && !any(c("data", "x") %in% ...names())) {
    abort_metatrees(
      "{.fn update} would discard the rows that {.fn update_posterior} added.",
      i = "Pass all the rows as {.arg data}, or as {.arg x} and {.arg y}."
    )
  }
  NextMethod()
}
