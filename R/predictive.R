#' Predictive distributions
#'
#' A vector with the posterior predictive distribution of each row of `newdata`. It can be subset,
#' combined with `c()`, and stored in a column of a data frame. It contains the fit and the rows,
#' and builds the distributions lazily, when they are evaluated: see the
#' [methods][predictive-verbs], [hd_region()] and [assess()].
#'
#' After a formula such as `log(price) ~ .` the distributions are of `log(price)`. `scale =
#' "response"` back-transforms a `log()`, `log10()`, `log1p()` or `sqrt()`. The exponential of a t
#' distribution has no mean, so a tree model's distribution gets a Pareto tail, of index at least 3,
#' beyond its 0.999 quantile. Its mean, variance and CRPS are then finite. Conjugate models, alone
#' or supplied as a [metatree()]'s `leaf`, keep their tails: use the median.
#'
#' A tree model predicts every row, whichever predictors are missing. A stand-alone regression gives
#' `NA` for a row with a missing predictor, as [lm()] does.
#'
#' @param object A tree model or a conjugate model.
#' @param newdata A data frame or matrix with the predictors, matched by name. If it also has the
#'   response, [assess()] can use that. For a tree model it defaults to the training rows. Of
#'   conjugate models, only regressions and those with an offset need it.
#' @param scale `"model"` for the response as transformed in the formula, or `"response"` for its
#'   original scale.
#' @param of `"observation"` for a new observation, or `"mean"` for the uncertainty about its mean.
#'   The mean of two classes is the probability of the second. See
#'   [predict()][predict.metatrees_fit] for the limitations of that uncertainty.
#' @param size For binomial leaves and [beta_bernoulli()], the number of trials: one for all rows,
#'   or one for each. The result is the number of successes. For `cbind(successes, failures)` the
#'   default is each row's own number, or 1 if `newdata` lacks the response.
#' @param ... Unused.
#' @returns A vector of class `predictive`.
#' @examples
#' fit <- metaforest(log(mpg) ~ ., mtcars[-(1:4), ], seed = 1)
#' pred <- predictive(fit, mtcars[1:4, ], scale = "response")
#' pred
#' data.frame(mpg = mtcars$mpg[1:4], median = median(pred), pred)
#' @export
predictive <- function(object, ...) UseMethod("predictive")

#' @export
predictive.default <- function(object, ...) {
  check_class(
    object,
    character(),
    "a fit from `metatree()` or `metaforest()`, or a conjugate model"
  )
}

#' @rdname predictive
#' @export
predictive.metatrees_fit <- function(
  object,
  newdata = NULL,
  scale = c("model", "response"),
  of = c("observation", "mean"),
  size = NULL,
  ...
) {
  check_no_dots(...)
  scale <- check_choice(scale)
  of <- check_choice(of)
  apply_size_argument(predict_new_data(get_model(object), newdata, scale, of), size)
}

# `stores_response` says whether the result keeps the observed response of the rows.
predict_new_data <- function(model, newdata, scale, of, stores_response = TRUE) {
  if (!is.null(newdata)) {
    newdata <- as_input_table(newdata, "newdata")
  }
  rows <- c(encode_rows(model, newdata), encode_row_keys(model, newdata))
  view <- make_tree_view(model, rows, of)
  view <- if (stores_response) {
    add_observed_response(view, model$recipe, newdata, scale, model$rows$y)
  } else {
    add_observed_response(view, model$recipe, NULL, scale)
  }
  new_predictive(view, nrow(rows$x), view$response, model)
}

# The predictive vector of a tree model, for the arguments of make_tree_view().
make_tree_predictive <- function(model, rows, ...) {
  view <- make_tree_view(model, rows, ...)
  new_predictive(view, nrow(rows$x), view$response, model)
}

# `rows` has encoded predictors and exposures, and may have the keys of R/row-keys.R. `category` is
# the index of the class whose probability is the mean.
make_tree_view <- function(
  model,
  rows,
  of = "observation",
  category = NULL,
  misspecification_ratio = if (of == "mean") get_misspecification_ratio(model, category)
) {
  response <- model$response
  if (of == "mean") {
    response <- make_mean_response(response, category)
  }
  view <- list(
    kind = model$kind,
    fit_id = model$id,
    x = rows$x,
    exposure = rows$exposure,
    size = rows$size,
    mean = of == "mean",
    category = unname(category) %||% 2L
  )
  view$group_ids <- rows$group_ids
  view$intercept_ids <- make_intercept_ids(model, rows$x, rows)
  view$series_ids <- rows$series_ids
  view$time_steps <- get_time_steps(model, rows)
  view$misspecification_variance_ratio <- misspecification_ratio
  view$response <- as_response(response)
  view
}

make_mean_response <- function(response, category = NULL) {
  mean_response <- list(
    type = "continuous",
    label = format_mean_label(response, category),
    outcomes = response$outcomes,
    has_names = response$has_names,
    is_parameter = TRUE
  )
  mean_response$outcome_bounds <- response$outcome_bounds
  mean_response
}

#' @rdname predictive
#' @export
predictive.conjugate_model <- function(
  object,
  newdata = NULL,
  scale = c("model", "response"),
  of = c("observation", "mean"),
  size = NULL,
  ...
) {
  check_no_dots(...)
  scale <- check_choice(scale)
  of <- check_choice(of)
  object <- check_known_dimensions(object)
  state <- get_state(object)
  response <- if (of == "mean") {
    make_mean_response(get_conjugate_response(object))
  } else {
    get_conjugate_response(object)
  }
  if (!is.null(size)) {
    if (!inherits(object, "beta_bernoulli") || of == "mean") {
      abort_metatrees("{.arg size} applies only to new observations from {.fn beta_bernoulli}.")
    }
    response <- as_response(list(type = "binomial", label = response$label))
  }
  if (state$regression && (is.null(newdata) || is.null(state$recipe))) {
    abort_metatrees(
      "A regression needs {.arg newdata}, and a formula from its first update.",
      i = "For the prior predictive, update with no rows first: \\
      {.code update_posterior(prior, data[0, ], y ~ x)}."
    )
  }
  if (!is.null(newdata)) {
    newdata <- as_input_table(newdata, "newdata")
  }
  predictors <- if (!is.null(newdata) && !is.null(state$recipe)) {
    apply_recipe(state$recipe, newdata)
  }
  x <- if (state$regression) {
    make_design_matrix(state$recipe, predictors$values, nrow(newdata), is_training = FALSE)
  } else {
    make_default_inputs(state$type, predictors$exposure, nrow(newdata) %||% 1)
  }
  pred <- make_conjugate_predictive(object, x, response, mean = of == "mean" || !is.null(size))
  pred <- apply_size_argument(attach_observed_response(pred, state$recipe, newdata, scale), size)
  if (anyNA(x)) {
    vctrs::vec_slice(pred, ifelse(stats::complete.cases(x), seq_along(pred), NA))
  } else {
    pred
  }
}

make_conjugate_predictive <- function(model, x, response, statistics = NULL, ...) {
  statistics <- statistics %||% cbind(merge_statistics(model, get_state(model)$statistics))
  view <- list(
    kind = "conjugate",
    family = get_prior_spec(model),
    statistics = statistics,
    x = x,
    ...
  )
  new_predictive(view, if (ncol(statistics) == 1) nrow(x) else ncol(statistics), response)
}

invertible_transforms <- c("log", "log10", "log1p", "sqrt")

# Whether `expr` is a Surv() call with untransformed times.
is_surv_call <- function(expr) {
  rlang::is_call(expr, "Surv") && !rlang::is_call(expr[[2]], invertible_transforms)
}

# Whether the response expression `expr` transforms its columns, rather than only combining them.
is_transform_call <- function(expr) {
  is_plain_cbind <- rlang::is_call(expr, "cbind") && !any(vapply(expr[-1], is.call, TRUE))
  is.call(expr) && !is_surv_call(expr) && !is_plain_cbind
}

check_invertible_transform <- function(expr, response) {
  if (!rlang::is_call(expr, invertible_transforms, n = 1) || !supports_back_transform(response)) {
    abort_metatrees(
      "{.code {format_expression(expr)}} cannot be inverted.",
      i = "{.code scale = \"response\"} inverts {.fn {invertible_transforms}} \\
      of one continuous outcome."
    )
  }
}

# Applies add_observed_response() to the view of `pred`.
attach_observed_response <- function(pred, recipe, newdata, scale) {
  source <- get_sources(pred)[[1]]
  view <- add_observed_response(source$view, recipe, newdata, scale)
  new_predictive(view, length(pred), view$response, source$model)
}

# Converts `view` to the requested `scale`, and stores the observed response: that of `newdata` if
# it has one, or `training_y` if `newdata` is NULL.
add_observed_response <- function(view, recipe, newdata, scale, training_y = NULL) {
  response <- view$response
  expr <- recipe$response
  if (scale == "response" && has_numeric_scale(response) && is_transform_call(expr)) {
    check_invertible_transform(expr, response)
    view$transform <- rlang::call_name(expr)
    view$response$label <- paste0(
      if (isTRUE(response$is_parameter)) "median of ",
      format_expression(expr[[2]])
    )
    view$response$support <- NULL
    if (!is.null(training_y)) {
      training_y[, 1] <- invert_transform_cpp(training_y[, 1], view$transform)
    }
    expr <- expr[[2]]
  }
  if (isTRUE(response$is_parameter)) {
    view$observed <- NULL
  } else if (is.null(newdata)) {
    view$observed <- training_y
  } else if (!is.null(expr) && all(recipe$response_columns %in% names(newdata))) {
    # An unreadable response does not prevent prediction; assess() reports the stored error.
    view$observed <- tryCatch(
      suppressWarnings(read_response(
        evaluate_response(recipe, newdata, "newdata", expr),
        response
      )),
      error = conditionMessage
    )
  }
  view
}
