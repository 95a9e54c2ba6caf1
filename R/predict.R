#' Point predictions and intervals
#'
#' For whole distributions, use [predictive()].
#'
#' Intervals are equal-tailed; [hd_region()] gives the shortest ones. A `"prediction"` interval is
#' for a new observation, and a `"confidence"` interval for its mean, or with two classes for the
#' probability of the second. A [metatree()]'s prediction intervals are posterior intervals, and a
#' [metaforest()]'s are calibrated on out-of-fold predictions.
#'
#' A mean is always that of the row's [predictive()] distribution, to rounding error. A forest of
#' one continuous outcome with at least 4,000 rows usually predicts it without building that
#' distribution, at about half the cost of an interval.
#'
#' @section Confidence intervals:
#' True means are never observed, so the coverage of these intervals is approximate, and holds on
#' average over rows. They are conservative where the predictors are uninformative, and slightly too
#' short where the regression function is complex and rows are few. A forest's intervals combine the
#' variance within its base learners and the variance between them.
#'
#' A meta-tree's posterior assumes that the regression function is a tree, and is overconfident
#' where it is smooth. The first call for a fit therefore compares it with a small forest, and the
#' intervals include the signal that the leaves miss. They also include the full variance of
#' heavy-tailed noise, and are then conservative. This correction is not applied to event times, to
#' a conjugate model as `leaf`, to supplied `structures`, or below 20 rows.
#'
#' @inheritParams predictive
#' @param object A fit from [metatree()] or [metaforest()], or a conjugate model.
#' @param type `"response"` for the mean or the most probable class, `"class"` for the latter, or
#'   `"prob"` for the probability of each class.
#' @param interval `"none"`, `"confidence"` or `"prediction"`.
#' @param level The probability inside the interval.
#' @param scale `"response"` inverts a log or square root in the formula, and then predicts the
#'   median.
#' @returns `predict()` gives a vector of the type of the response, or for binomial leaves the
#'   proportion of successes; a matrix for `"prob"` or for several outcomes; or with an interval, a
#'   matrix of `fit`, `lwr` and `upr`, which for several outcomes has a third dimension.
#' @examples
#' fit <- metatree(dist ~ speed, cars, seed = 1)
#' predict(fit, data.frame(speed = c(10, 20)), interval = "prediction", level = 0.9)
#' @export
predict.metatrees_fit <- function(
  object,
  newdata = NULL,
  type = c("response", "class", "prob"),
  interval = c("none", "confidence", "prediction"),
  level = 0.95,
  scale = c("model", "response"),
  ...
) {
  check_no_dots(...)
  type <- check_choice(type)
  interval <- check_choice(interval)
  scale <- check_choice(scale)
  tail_probabilities <- get_tail_probabilities(level)
  of <- if (interval == "confidence") "mean" else "observation"
  # The response of `pred` differs from the model's if it is the distribution of a mean.
  if (inherits(object, "conjugate_model")) {
    pred <- predictive(object, newdata, scale = scale, of = of)
    model_response <- get_conjugate_response(object)
  } else {
    model <- get_model(object)
    model_response <- model$response
    # Only a binomial prediction depends on the observed response, which has its trials.
    is_binomial <- inherits(model_response, "response_binomial")
    pred <- predict_new_data(model, newdata, scale, of, stores_response = is_binomial)
  }
  check_prediction_type(model_response, type, interval)
  if (interval == "none") {
    predict_point(get_response(pred), pred, type)
  } else {
    predict_interval(get_response(pred), pred, tail_probabilities)
  }
}

#' @rdname predict.metatrees_fit
#' @export
predict.conjugate_model <- predict.metatrees_fit

# Whether `pred` inverts a transformation in the formula. Its point prediction is then the median,
# which unlike the mean commutes with the transformation.
is_back_transformed <- function(pred) length(pred) > 0 && get_transform(pred) != "none"
