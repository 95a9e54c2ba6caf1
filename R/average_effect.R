#' Average treatment effect of a predictor
#'
#' The mean change in the response when `feature` is changed from one value to another in every row,
#' with the other predictors held fixed. For classes it is a change in probability. For censored
#' times it is a change in the restricted mean survival time up to `horizon`.
#'
#' Regularisation biases a fit's effects towards zero, so the difference of its predictions is not
#' reported directly. The estimate uses debiased machine learning (Chernozhukov and others, 2018).
#' Small cross-fitted forests predict the feature (the propensity score) and the response from the
#' other predictors. As in augmented inverse probability weighting (AIPW), a weighted sum of the
#' out-of-fold residuals then corrects the estimate. The weights are balancing weights rather than
#' inverse probabilities: they balance those predictions and the other predictors between `from` and
#' `to`. For a numeric feature the residuals are smoothed by a spline with change points. Censored
#' times are first replaced by doubly robust pseudo-observations.
#'
#' The fit supplies the training rows, with their weights, groups and times. Its individual
#' conditional expectation (ICE) curves are also used if they vary strongly between rows, or if
#' `newdata` holds other rows.
#'
#' The interval is a confidence interval for the population that the rows were sampled from. It is
#' robust to heteroscedasticity, and accounts for the fit's `weights`, `groups` and `time`. The same
#' fit always gives the same result. At most 200,000 training rows are used. With a few hundred
#' rows, coverage is below `level` if the confounding is nonlinear. A 95% interval covers about 85%
#' of the time if `from` and `to` are at the extrema of a curve that is too weak to detect.
#'
#' A date with calendar features (see [metaforest()]) is not debiased, because smoothing would
#' remove the effect of its weekday or hour. Its effect is the difference of the fit's mean
#' predictions, with limits from the confidence intervals of the two means.
#'
#' @section Causal assumptions:
#' The estimate compares rows that are similar in the fit's other predictors. It is the effect of
#' *setting* the feature only if all of these hold:
#'
#' * Unconfoundedness: the feature was assigned at random, or every common cause of it and the
#'   response is among the predictors. The data cannot verify this.
#' * No other predictor is a consequence of the feature or of the response.
#' * Overlap: every kind of row occurs at both `from` and `to`. A warning reports when many do not,
#'   and the estimate then depends on extrapolation.
#' * No interference or selection bias: one row's feature does not change another row's response,
#'   and rows were not omitted or censored for reasons that the predictors do not capture.
#'
#' @inheritParams feature_importance
#' @param feature The name of a predictor.
#' @param from,to Two of its levels or values. `to` may hold several, each compared with `from`.
#'   Both can be omitted for a feature with exactly two values.
#' @param newdata The rows to average over; by default the training rows. The correction always
#'   comes from the training rows. Give the training data here when `feature` enters the formula
#'   only inside a function, or `by` is not a predictor.
#' @param by Subgroups, for conditional average effects: the names of predictors or of columns of
#'   `newdata`, or a vector with a value for each row. With `by = feature`, one row of the result is
#'   the average treatment effect on the treated (ATT).
#' @param level The confidence level.
#' @param outcome The classes or outcomes to report. By default all, or the second of two classes.
#' @param scale `"response"` inverts a log or square root in the formula, so that the effect is in
#'   the response's original units.
#' @param horizon For event times, the upper limit of the restricted mean. If any time is censored,
#'   the default is the 90th percentile of the follow-up times.
#' @returns A data frame of `estimate`, `lower` and `upper`. These follow `outcome` and `to` if
#'   there are several, and the subgroups with their row counts `n`. It has an
#'   [autoplot()][plot-effects] method, and for event times the attribute `"horizon"`.
#' @references Chernozhukov, Chetverikov, Demirer, Duflo, Hansen, Newey and Robins (2018).
#'   Double/debiased machine learning for treatment and structural parameters. *The Econometrics
#'   Journal* 21, C1-C68.
#' @seealso [partial_dependence()] for the dose-response curve, and [contributions()] for the SHAP
#'   values of one row.
#' @examples
#' fit <- metaforest(len ~ supp + dose, ToothGrowth, seed = 1)
#' average_effect(fit, "supp", from = "VC", to = "OJ")
#' average_effect(fit, "supp", from = "VC", to = "OJ", by = "dose")
#' average_effect(fit, "dose", from = 0.5, to = c(1, 2))
#' @export
average_effect <- function(
  fit,
  feature,
  from = NULL,
  to = NULL,
  newdata = NULL,
  by = NULL,
  level = 0.95,
  outcome = NULL,
  scale = c("model", "response"),
  horizon = NULL
) {
  model <- get_model(fit, arg = "fit")
  level <- check_level(level)
  outcomes <- select_outcomes(model$response, outcome)
  estimand <- new_estimand(model, check_choice(scale), horizon)
  tables <- read_tables(model, newdata)
  features <- find_features(model, feature, tables$training)
  contrast <- read_contrast_values(model, tables, features[[1]], from, to)
  subgroups <- read_subgroups(model, tables, by)
  make_estimator <- if (features[[1]]$has_calendar) {
    make_plug_in_estimator
  } else {
    make_debiased_estimator
  }
  estimate_outcome <- make_estimator(model, estimand, tables, features, contrast, subgroups)

  contrast_count <- length(contrast$to)
  outcome_tables <- lapply(outcomes, function(outcome_index) {
    estimates <- clamp(estimate_outcome(outcome_index, level), c(-1, 1) * diff(estimand$range))
    vctrs::vec_cbind(
      if (!is.null(subgroups)) vctrs::vec_rep_each(subgroups$keys, contrast_count),
      to = if (contrast_count > 1) rep(contrast$to, length.out = nrow(estimates)),
      data.frame(estimate = estimates[, 1], lower = estimates[, 2], upper = estimates[, 3]),
      .name_repair = "unique_quiet"
    )
  })
  if (length(outcomes) == 1) {
    effects <- outcome_tables[[1]]
    label <- format_outcome_label(model$response, estimand$label, names(outcomes))
  } else {
    effects <- vctrs::vec_rbind(!!!outcome_tables, .names_to = "outcome")
    label <- estimand$label
  }
  if (anyNA(effects$estimate)) {
    cli::cli_warn(
      "Some effects are `NA`, because their training rows lack the value {.arg from} or {.arg to}.",
      class = "metatrees_poor_overlap"
    )
  }
  to_label <- toString(format(contrast$to, trim = TRUE))
  vctrs::new_data_frame(
    effects,
    title = paste(feature, "from", format(contrast$from), "to", to_label),
    label = label,
    level = level,
    horizon = estimand$horizon,
    class = "average_effect"
  )
}

# Returns a function of an outcome's index and a confidence level, which gives the result of
# estimate_effects(). `contrast` is from read_contrast_values(), and `subgroups` from
# read_subgroups().
make_debiased_estimator <- function(model, estimand, tables, features, contrast, subgroups) {
  requested_values <- vctrs::vec_c(contrast$from, contrast$to)
  effect_data <- new_effect_data(model, estimand, features, list(requested_values), tables)
  subgroup_rows <- split_effect_data(effect_data, subgroups, names(features))
  check_overlap(effect_data, names(features), requested_values)
  from <- rep(contrast$from, length(contrast$to))
  function(outcome_index, level) {
    estimate_effects(
      effect_data,
      outcome_index,
      level,
      list(contrast$to),
      list(from),
      subgroup_rows
    )
  }
}

#' @export
print.average_effect <- function(x, ...) {
  if (!is.null(attr(x, "title"))) {
    cat(attr(x, "label"), ": average effect of ", attr(x, "title"), sep = "")
    cat(" (", format_percent(attr(x, "level")), " confidence interval)\n", sep = "")
  }
  print(as.data.frame(x), ...)
  invisible(x)
}

# Returns `from` and `to` in the feature's own type. They default to the values of a binary feature.
read_contrast_values <- function(model, tables, feature, from, to) {
  column <- get_feature_column(model, tables, feature)
  if (is.null(from) && is.null(to)) {
    observed_values <- sort(unique(get_feature_values(model, tables$training, feature)))
    if (length(observed_values) != 2) {
      abort_metatrees(
        "Give {.arg from} and {.arg to}: two values of {.field {feature$name}} to compare."
      )
    }
    observed_values <- restore_logical(observed_values)
    return(list(from = observed_values[1], to = observed_values[2]))
  }
  if (length(from) != 1) {
    abort_metatrees(
      "{.arg from} must be one value of {.field {feature$name}}, not {describe_value(from)}."
    )
  }
  list(
    from = cast_contrast_values(from, column, "from"),
    to = cast_contrast_values(to, column, "to")
  )
}

cast_contrast_values <- function(values, column, arg) {
  is_logical_feature <- identical(column$levels, c("FALSE", "TRUE"))
  if (is_logical_feature && is.numeric(values) && all(values %in% 0:1)) {
    values <- values == 1
  }
  check_feature_values(values, column, arg)
  if (is.null(column$levels)) {
    return(values)
  }
  restore_logical(decode_column(read_column(values, column), column))
}
