#' The forest as a parsnip model
#'
#' Specifies [metaforest()] for tidymodels, with the engine `"metatrees"`. Factors and missing
#' values need no preprocessing. Other arguments of `metaforest()`, such as `leaf`, `support`,
#' `prior` or `threads`, are engine arguments. Frequency weights are numbers of observations, and
#' importance weights are only relative.
#'
#' Predictions may be of type `"numeric"`, `"conf_int"`, `"pred_int"`, `"quantile"`, `"class"` or
#' `"prob"`. For classes, `"conf_int"` gives limits for each class's probability. Type `"raw"` gives
#' [predictive()] distributions. In censored regression, `"time"` gives the median and `"survival"`
#' the curve; scoring it with tune needs the censored package.
#'
#' @param mode `"regression"`, `"classification"` or `"censored regression"`. For
#'   `"quantile regression"`, use `parsnip::set_mode()`.
#' @param trees The number of trees; by default, as for [metaforest()].
#' @param tree_depth Their maximum depth, which overrides the one in `prior`; 30 by default.
#' @param engine Only `"metatrees"`.
#' @param object A specification.
#' @param parameters,fresh As for `update()` on other parsnip models.
#' @param formula,data,weights,prior,... Passed to [metaforest()].
#' @param typed_weights Whether `weights` are frequency weights only if they are stored as integers,
#'   which is how parsnip distinguishes frequency weights from importance weights.
#' @returns `meta_forest()` and `update()` give a model specification. `meta_forest_fit()`, which
#'   parsnip calls, gives a [metaforest()] fit.
#' @examplesIf rlang::is_installed("parsnip", version = "1.3.0")
#' fit <- parsnip::fit(meta_forest("regression", trees = 50), mpg ~ ., mtcars)
#' predict(fit, head(mtcars), type = "pred_int")
#' @export
meta_forest <- function(mode = "unknown", trees = NULL, tree_depth = NULL, engine = "metatrees") {
  rlang::check_installed("parsnip", "to use `meta_forest()`.", version = "1.3.0")
  register_meta_forest()
  parsnip::new_model_spec(
    "meta_forest",
    args = list(trees = rlang::enquo(trees), tree_depth = rlang::enquo(tree_depth)),
    eng_args = NULL,
    mode = mode,
    user_specified_mode = !missing(mode),
    method = NULL,
    engine = engine,
    user_specified_engine = !missing(engine)
  )
}

#' @rdname meta_forest
#' @export
update.meta_forest <- function(
  object,
  parameters = NULL,
  trees = NULL,
  tree_depth = NULL,
  fresh = FALSE,
  ...
) {
  parsnip::update_spec(
    object,
    parameters,
    list(trees = rlang::enquo(trees), tree_depth = rlang::enquo(tree_depth)),
    fresh,
    "meta_forest",
    ...
  )
}

#' @rdname meta_forest
#' @export
meta_forest_fit <- function(
  formula,
  data,
  trees = NULL,
  tree_depth = NULL,
  weights = NULL,
  ...,
  prior = tree_prior(),
  typed_weights = FALSE
) {
  if (!is.null(tree_depth)) {
    prior <- check_class(prior, "tree_prior", "a result of `tree_prior()`")
    prior$max_depth <- check_count(tree_depth, 0, 100)
  }
  if (check_flag(typed_weights) && !is.null(weights)) {
    type <- if (is.double(weights)) "importance" else "frequency"
    class(weights) <- paste0("hardhat_", type, "_weights")
  }
  metaforest(formula, data, trees = trees, prior = prior, weights = !!weights, ...)
}

# A worker or a new session may load a saved specification without calling meta_forest().
.onLoad <- function(libname, pkgname) {
  setHook(packageEvent("parsnip", "onLoad"), function(...) register_meta_forest())
  if (isNamespaceLoaded("parsnip")) register_meta_forest()
}

register_meta_forest <- function() {
  model_name <- "meta_forest"
  if (
    model_name %in% parsnip::get_from_env("models") || utils::packageVersion("parsnip") < "1.3.0"
  ) {
    return()
  }
  parsnip::set_new_model(model_name)
  prediction_types <- list(
    regression = c("numeric", "conf_int", "pred_int", "quantile", "raw"),
    classification = c("class", "prob", "conf_int", "raw"),
    `quantile regression` = "quantile",
    `censored regression` = c("time", "survival")
  )
  for (mode in names(prediction_types)) {
    parsnip::set_model_mode(model_name, mode)
    parsnip::set_model_engine(model_name, mode, "metatrees")
    parsnip::set_dependency(model_name, "metatrees", "metatrees", mode)
    parsnip::set_fit(
      model_name,
      mode,
      "metatrees",
      list(
        # With any other interface, parsnip drops the rows that have missing values.
        interface = "formula",
        protect = c("formula", "data", "weights"),
        func = c(pkg = "metatrees", fun = "meta_forest_fit"),
        defaults = list(typed_weights = TRUE)
      )
    )
    parsnip::set_encoding(
      model_name,
      mode,
      "metatrees",
      list(
        predictor_indicators = "none",
        compute_intercept = FALSE,
        remove_intercept = FALSE,
        allow_sparse_x = FALSE
      )
    )
    for (type in prediction_types[[mode]]) {
      parsnip::set_pred(
        model_name,
        mode,
        "metatrees",
        type,
        make_parsnip_prediction_spec(type, mode)
      )
    }
  }
  for (argument in c("trees", "tree_depth")) {
    parsnip::set_model_arg(
      model_name,
      "metatrees",
      argument,
      argument,
      list(pkg = "dials", fun = argument),
      has_submodel = FALSE
    )
  }
}

make_parsnip_prediction_spec <- function(type, mode) {
  if (mode == "censored regression") {
    return(make_censored_prediction_spec(type))
  }
  is_classification <- mode == "classification"
  postprocess_interval <- function(pred, object) {
    limits <- quantile(pred, get_tail_probabilities(object$spec$method$pred[[type]]$extras$level))
    new_tibble_from_columns(list(
      .pred_lower = as.vector(limits[, 1]),
      .pred_upper = as.vector(limits[, 2])
    ))
  }
  postprocess <- switch(
    type,
    numeric = function(pred, object) {
      means <- mean(pred)
      if (is.matrix(means)) as.data.frame(means) else means
    },
    class = function(pred, object) {
      decode_classes(max.col(probabilities(pred), "first"), get_response(pred))
    },
    prob = function(pred, object) new_tibble_from_columns(as.data.frame(probabilities(pred))),
    quantile = function(pred, object) {
      quantile_levels <- object$spec$quantile_levels
      # Not `::`, which R CMD check would look up in a hardhat older than parsnip 1.3 allows.
      quantile_pred <- getExportedValue("hardhat", "quantile_pred")
      new_tibble_from_columns(list(
        .pred_quantile = quantile_pred(unname(quantile(pred, quantile_levels)), quantile_levels)
      ))
    },
    raw = NULL,
    if (is_classification) predict_class_intervals else postprocess_interval
  )
  arguments <- list(
    object = quote(object$fit),
    newdata = quote(new_data),
    of = if (type == "conf_int" && !is_classification) "mean" else "observation"
  )
  new_prediction_spec("predictive", arguments, postprocess)
}

# The `value` of parsnip::set_pred(): parsnip calls `function_name`, and then `postprocess`.
new_prediction_spec <- function(function_name, arguments, postprocess = NULL) {
  func <- c(pkg = "metatrees", fun = function_name)
  list(pre = NULL, post = postprocess, func = func, args = arguments)
}

# Credible intervals for the probability of each class, at the rows of `pred`.
predict_class_intervals <- function(pred, object) {
  level <- object$spec$method$pred$conf_int$extras$level
  tail_probabilities <- get_tail_probabilities(level)
  source <- get_sources(pred)[[1]]
  levels <- get_response(pred)$levels
  limits <- lapply(seq_along(levels), function(class_index) {
    class_probability <- make_tree_predictive(source$model, source$view, "mean", class_index)
    rlang::set_names(
      as.data.frame(quantile(class_probability, tail_probabilities)),
      paste0(c(".pred_lower_", ".pred_upper_"), levels[class_index])
    )
  })
  new_tibble_from_columns(do.call(c, limits))
}
