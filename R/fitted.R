#' Fitted values, residuals and other methods of a model
#'
#' These work as they do for [lm()] and [glm()], on tree models and on conjugate regressions.
#'
#' Rows with a missing response or zero weight are omitted from a fit. The results then have the
#' names of the remaining rows, and `na.action()` gives the indices of the omitted rows. After a fit
#' under `options(na.action = "na.exclude")`, the results have `NA` at those indices instead.
#'
#' A conjugate regression's results always have row names. It stores its rows only up to 100,000
#' numbers in total, so that a stream of updates uses bounded memory. Beyond that, pass the rows as
#' `data`.
#'
#' `update()` repeats a tree model's call with changes. After [update_posterior()] it needs all the
#' rows as `data`.
#'
#' @param object,x A fit from [metatree()] or [metaforest()], or an updated conjugate regression.
#' @param type For `residuals()`:
#'   * `"response"`: the response minus its fitted mean; for classes, the indicator minus the
#'     probability.
#'   * `"working"`: the response residual times the derivative of the link, which is the log for
#'     counts and times, and the logit for classes.
#'   * `"pearson"`: the response residual divided by the standard deviation of a Poisson,
#'     exponential or Bernoulli variable with the fitted mean, times the square root of the weight.
#'   * `"deviance"`: the signed square root of the row's weighted deviance. For times, it accounts
#'     for censoring.
#'
#'   With a continuous response and no weights, all four are equal.
#' @param data Rows with the response and predictors, in place of those that the model stored.
#' @param ... For `fitted()` on a tree model, passed to [predict()][predict.metatrees_fit].
#'   Otherwise unused.
#' @returns `fitted()` and `residuals()` give a value for each row, or a matrix for several outcomes
#'   or the residuals of more than two classes. `weights()` gives the weights as supplied, or
#'   `NULL`. `nobs()` counts the rows that were fitted, and `formula()` has `.` expanded.
#' @examples
#' fit <- metatree(Ozone ~ Temp + Wind, airquality, seed = 1)
#' head(residuals(fit))
#' head(na.action(fit))
#' update(fit, leaf = "normal")
#'
#' regression <- update_posterior(normal_gamma_lm(0, 0.01, 1, 1), cars, dist ~ speed)
#' head(fitted(regression))
#' @export
fitted.metatrees_fit <- function(object, ...) {
  align_rows(predict(object, NULL, ...), get_model(object))
}

# If any rows are omitted, records the input's explicit `row_names` and whether to `exclude` those
# rows in the sense of na.exclude().
record_na_action <- function(parsed_call, is_usable) {
  has_omitted_rows <- !all(is_usable)
  has_row_names <- .row_names_info(parsed_call$data) > 0
  list(
    row_names = if (has_omitted_rows && has_row_names) attr(parsed_call$data, "row.names"),
    exclude = has_omitted_rows && identical(getOption("na.action"), "na.exclude")
  )
}

# The names of all input rows, including omitted ones. Rows added by an update are named by index.
get_input_row_names <- function(model) {
  row_names <- as.character(seq_len(nrow(model$x) + length(model$omitted_rows)))
  replace(row_names, seq_along(model$na_action$row_names), model$na_action$row_names)
}

# Names or pads the `values` of the fitted rows, so that they can be matched with the input rows.
align_rows <- function(values, model) {
  if (length(model$omitted_rows) == 0) {
    return(values)
  }
  row_names <- get_input_row_names(model)
  if (!isTRUE(model$na_action$exclude)) {
    return(vctrs::vec_set_names(values, row_names[-model$omitted_rows]))
  }
  input_rows <- seq_along(row_names)
  fitted_indices <- match(input_rows, input_rows[-model$omitted_rows])
  vctrs::vec_set_names(vctrs::vec_slice(values, fitted_indices), row_names)
}

#' @rdname fitted.metatrees_fit
#' @importFrom stats na.action
#' @export
na.action.metatrees_fit <- function(object, ...) {
  model <- get_model(object)
  if (length(model$omitted_rows) > 0) {
    structure(
      model$omitted_rows,
      names = get_input_row_names(model)[model$omitted_rows],
      class = if (isTRUE(model$na_action$exclude)) "exclude" else "omit"
    )
  }
}

#' @rdname fitted.metatrees_fit
#' @importFrom stats weights
#' @export
weights.metatrees_fit <- function(object, ...) {
  check_no_dots(...)
  model <- get_model(object)
  weights <- as.vector(model$rows$weights)
  if (!is.null(weights)) unname(align_rows(weights, model))
}

#' @rdname fitted.metatrees_fit
#' @export
residuals.metatrees_fit <- function(
  object,
  type = c("response", "working", "pearson", "deviance"),
  ...
) {
  check_no_dots(...)
  type <- check_choice(type)
  model <- get_model(object)
  residuals <- compute_residuals(model$response, predictive(object), model$rows$y, type)
  align_rows(weight_residuals(residuals, type, as.vector(model$rows$weights)), model)
}

# Unweighted residuals of `y` about the means `fitted`, under a stats::family() object.
compute_glm_residuals <- function(y, fitted, type, family) {
  residuals <- y - fitted
  switch(
    type,
    response = residuals,
    working = residuals / family$mu.eta(family$linkfun(c(fitted))),
    pearson = residuals / sqrt(family$variance(c(fitted))),
    deviance = {
      deviances <- family$dev.resids(c(y), c(fitted), rep(1, length(y)))
      sign(residuals) * sqrt(pmax(deviances, 0))
    }
  )
}

weight_residuals <- function(residuals, type, weights) {
  if (type %in% c("pearson", "deviance")) residuals * sqrt(weights %||% 1) else residuals
}

# Conjugate regressions ----------------------------------------------------------------------------

#' @rdname fitted.metatrees_fit
#' @export
fitted.conjugate_model <- function(object, data = NULL, ...) {
  check_no_dots(...)
  get_regression_rows(object, data)$fitted
}

#' @rdname fitted.metatrees_fit
#' @export
residuals.conjugate_model <- function(
  object,
  type = c("response", "working", "pearson", "deviance"),
  data = NULL,
  ...
) {
  check_no_dots(...)
  type <- check_choice(type)
  rows <- get_regression_rows(object, data)
  weight_residuals(c(rows$y) - rows$fitted, type, rows$weights)
}

#' @rdname fitted.metatrees_fit
#' @export
weights.conjugate_model <- function(object, ...) {
  check_no_dots(...)
  weights <- get_regression_rows(object, NULL)$weights
  if (any(weights != 1)) weights
}

# The rows of `data`, or if it is NULL those that the regression stored, with their `fitted` values.
get_regression_rows <- function(model, data) {
  model <- check_conjugate_model(model, "object")
  state <- get_state(model)
  if (!state$regression || is.null(state$recipe)) {
    abort_metatrees(
      "Only a regression that has been updated has fitted values, residuals and weights.",
      i = "For the mean of another model, use {.code mean(predictive(model))}."
    )
  }
  response <- get_conjugate_response(model)
  rows <- if (is.null(data)) {
    get_stored_rows(model)
  } else {
    encode_regression_rows(state$recipe, response, as_input_table(data))
  }
  fitted <- rows$inputs %*% model$mean
  dimnames(fitted) <- list(rows$labels, response$outcomes)
  rows$fitted <- if (ncol(fitted) == 1) rlang::set_names(c(fitted), rows$labels) else fitted
  rows
}

get_stored_rows <- function(model) {
  history <- get_history(model)
  rows <- if (!is.null(history)) merge_history_entries(model, history)$rows
  if (is.null(rows)) {
    abort_metatrees(
      "This model stores only the sufficient statistics of its rows.",
      i = "Pass the rows as {.arg data}."
    )
  }
  rows
}

encode_regression_rows <- function(recipe, response, data) {
  values <- apply_recipe(recipe, data, "data")$values
  list(
    inputs = make_design_matrix(recipe, values, nrow(data), FALSE),
    y = read_response(evaluate_response(recipe, data), response),
    labels = attr(data, "row.names")
  )
}
