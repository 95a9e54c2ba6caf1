# parsnip's "censored regression" mode, for meta_forest().

make_censored_prediction_spec <- function(type) {
  arguments <- list(object = quote(object$fit), newdata = quote(new_data))
  if (type == "time") {
    new_prediction_spec("predictive", arguments, function(pred, object) median(pred))
  } else {
    new_prediction_spec("meta_forest_survival", c(arguments, list(eval_time = quote(eval_time))))
  }
}

#' Survival curves in parsnip's format
#'
#' parsnip calls this for `predict(type = "survival")` on a [meta_forest()]. Elsewhere, use
#' [survival_at()].
#'
#' @param object A fit from [metaforest()].
#' @param newdata The rows to predict.
#' @param eval_time The evaluation times.
#' @returns A tibble whose column `.pred` contains, for each row, a tibble of `.eval_time` and
#'   `.pred_survival`.
#' @keywords internal
#' @examples
#' fit <- metaforest(dist ~ speed, cars, leaf = "survival", trees = 10, seed = 1)
#' meta_forest_survival(fit, cars[1, ], c(10, 20))$.pred
#' @export
meta_forest_survival <- function(object, newdata, eval_time) {
  pred <- predictive(object, newdata)
  check_event_time_predictive(pred)
  curves <- compute_survival_matrix(pred, as.double(eval_time))
  new_tibble_from_columns(list(
    .pred = lapply(seq_along(pred), function(i) {
      new_tibble_from_columns(list(.eval_time = eval_time, .pred_survival = curves[i, ]))
    })
  ))
}
