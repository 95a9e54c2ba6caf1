#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' Tidy tables
#'
#' @param x A fit or a conjugate model.
#' @param conf.level The probability inside each equal-tailed interval.
#' @param conf.int Whether to include a conjugate model's intervals. A fit's table has none.
#' @param data The training data, to which columns are added. A fit stores only their encoding, so
#'   without `data` or `newdata` the result has only the new columns. A conjugate regression needs
#'   one of the two.
#' @param newdata Other rows, in place of `data`.
#' @param scale `"response"` inverts a log or square root in the formula; `.fitted` is then the
#'   median.
#' @param ... Unused.
#' @returns A tibble.
#' * `tidy()`: for a conjugate model, each `term` with its posterior mean as `estimate`, `conf.low`
#'   and `conf.high`. For a fit, each predictor with the `probability` and `evidence` of
#'   [feature_importance()].
#' * `glance()`: one row, with `nobs` and the statistics of [summary()][summary.metatree].
#' * `augment()`: the data with `.fitted` and the `.predictive` distribution. One numeric outcome
#'   also gets `.lower`, `.upper`, and `.resid` if the response is present; classes get `.prob_`
#'   columns.
#' @name tidiers
#' @examples
#' tidy(update_posterior(normal_gamma_lm(0, 0.01, 1, 1), cars, dist ~ speed))
#' fit <- metaforest(dist ~ speed, cars, seed = 1)
#' glance(fit)
#' augment(fit, newdata = head(cars))
#' @export
tidy.conjugate_model <- function(x, conf.level = 0.95, ..., conf.int = TRUE) {
  check_no_dots(...)
  limits <- confint(x, level = conf.level)
  terms <- unname(rownames(limits))
  estimates <- mean(make_term_distribution(check_known_dimensions(x), terms))
  columns <- list(term = terms, estimate = unname(estimates))
  if (check_flag(conf.int)) {
    columns$conf.low <- unname(limits[, 1])
    columns$conf.high <- unname(limits[, 2])
  }
  new_tibble_from_columns(columns)
}

# Creates a tibble without depending on the tibble package.
new_tibble_from_columns <- function(columns) {
  vctrs::new_data_frame(as.list(columns), class = c("tbl_df", "tbl"))
}

#' @rdname tidiers
#' @export
tidy.metatrees_fit <- function(x, ..., conf.int = FALSE, conf.level = 0.95) {
  check_no_dots(...)
  check_flag(conf.int)
  usage <- compute_feature_usage(get_model(x, arg = "x"))
  new_tibble_from_columns(rlang::set_names(usage, c("term", "probability", "evidence")))
}

#' @rdname tidiers
#' @export
glance.conjugate_model <- function(x, ...) {
  check_no_dots(...)
  state <- get_state(check_conjugate_model(x, "x"))
  new_tibble_from_columns(list(model = state$title, nobs = nobs(x)))
}

#' @rdname tidiers
#' @export
glance.metatrees_fit <- function(x, ...) {
  fit_summary <- summary(x, ...)
  statistics <- if (inherits(x, "metaforest")) {
    c(list(trees = get_tree_count(get_model(x))), fit_summary$scores)
  } else {
    list(
      structures = fit_summary$structures,
      acceptance = mean(fit_summary$acceptance %||% NA_real_),
      rhat = fit_summary$rhat %||% NA_real_,
      ess = fit_summary$ess %||% NA_real_
    )
  }
  new_tibble_from_columns(c(list(nobs = nobs(x)), statistics))
}

#' @rdname tidiers
#' @export
augment.metatrees_fit <- function(
  x,
  data = NULL,
  newdata = NULL,
  conf.level = 0.95,
  ...,
  scale = c("model", "response")
) {
  check_no_dots(...)
  tail_probabilities <- get_tail_probabilities(conf.level)
  data <- newdata %||% data
  pred <- predictive(x, data, scale = scale)
  new_columns <- make_augment_columns(get_response(pred), pred, tail_probabilities)
  new_columns$.predictive <- pred
  columns <- if (!is.null(data)) {
    as.list(as_input_table(data))
  } else if (inherits(x, "metatrees_fit")) {
    model <- get_model(x)
    omitted_rows <- model$omitted_rows
    if (length(omitted_rows) > 0) list(.rownames = get_input_row_names(model)[-omitted_rows])
  }
  new_tibble_from_columns(c(columns[!names(columns) %in% names(new_columns)], new_columns))
}

#' @rdname tidiers
#' @export
augment.conjugate_model <- augment.metatrees_fit
