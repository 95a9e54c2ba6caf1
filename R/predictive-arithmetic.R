#' Scale and shift predictive distributions
#'
#' `pred * a`, `pred / a`, `pred + b`, `pred - b`, `b - pred` and `-pred` are the exact
#' distributions of the mapped values. `a` and `b` are one number, or one for each element, and `a`
#' may be negative or zero. The observed response is mapped too, so [assess()] works on the result.
#' A missing number gives a missing element.
#'
#' Two classes are coded 0 and 1. A count stays a count under non-negative whole numbers, and
#' otherwise keeps its point masses at the mapped values. An event time stays one under a single
#' positive factor; under any other map, a censored observation becomes missing.
#'
#' To add or subtract distributions, use [sum()][totals] or [aggregate()][totals], which account for
#' their dependence.
#'
#' @param e1,e2 Predictive distributions of one numeric outcome or two classes, and numbers.
#' @returns Predictive distributions.
#' @name predictive-arithmetic
#' @examples
#' fit <- metatree(dist ~ speed, cars, seed = 1)
#' feet <- predictive(fit, data.frame(speed = c(10, 20)))
#' feet * 0.3048
#' cdf(100 - feet, 0)
#' @export
Ops.predictive <- function(e1, e2) {
  operator <- .Generic # nolint: object_usage_linter.
  if (missing(e2)) {
    check_operator(operator, c("+", "-"))
    return(if (operator == "+") e1 else map_elements(e1, -1, 0, "-", "-", ""))
  }
  is_left <- inherits(e1, "predictive")
  if (is_left && inherits(e2, "predictive")) {
    check_operator(operator, c("==", "!="))
    return(NextMethod())
  }
  check_operator(operator, c("+", "-", "*", if (is_left) "/"))
  pred <- if (is_left) e1 else e2
  numbers <- check_operand(if (is_left) e2 else e1, operator, length(pred))
  scales <- switch(operator, `*` = numbers, `/` = 1 / numbers, `-` = if (is_left) 1 else -1, 1)
  shifts <- switch(operator, `+` = numbers, `-` = if (is_left) -numbers else numbers, 0)
  if (any(is.infinite(scales))) {
    abort_metatrees("Predictive distributions cannot be divided by 0.")
  }
  if (length(pred) == 1) {
    pred <- rep(pred, length(numbers))
  }
  operand <- if (length(unique(numbers)) == 1) format(numbers[1], digits = 6) else "constant"
  prefix <- if (!is_left) paste(operand, operator, "")
  suffix <- if (is_left) paste("", operator, operand)
  map_elements(pred, scales, shifts, operator, prefix, suffix)
}

#' @export
Math.predictive <- function(x, ...) {
  abort_unsupported_operation(paste0(.Generic, "()")) # nolint: object_usage_linter.
}

check_operator <- function(operator, supported) {
  if (!operator %in% supported) abort_unsupported_operation(operator)
}

abort_unsupported_operation <- function(operation) {
  abort_metatrees(
    "This use of {.code {operation}} is not defined for predictive distributions.",
    i = "They can be multiplied or divided by numbers, and shifted by numbers.",
    i = "To add or subtract them, use {.fn sum}, or {.fn aggregate} with {.arg weights}.",
    i = "For probabilities and point predictions, use {.fn cdf}, {.fn quantile} or {.fn mean}."
  )
}

check_operand <- function(numbers, operator, element_count) {
  numbers <- from_integer64(numbers)
  is_numeric <- is.numeric(numbers) || is.logical(numbers)
  has_valid_length <- element_count == 1 || length(numbers) %in% c(1, element_count)
  if (!is_numeric || !has_valid_length || any(is.infinite(numbers))) {
    abort_metatrees(
      "The other side of {.code {operator}} must be one finite number, or one for each of the \\
      {element_count} distribution{?s}, not {describe_value(numbers)}."
    )
  }
  as.double(numbers)
}

# The distributions of `scales` * value + `shifts`, with `prefix` and `suffix` around their label.
map_elements <- function(pred, scales, shifts, operator, prefix, suffix) {
  response <- get_response(check_predictive(pred))
  get_numeric_shift(response, operator)
  label <- response$label
  if (grepl("^-| [-+] ", label) && (operator %in% c("*", "/") || !is.null(prefix))) {
    label <- paste0("(", label, ")")
  }
  label <- paste0(prefix, label, suffix)
  scales <- rep_len(scales, length(pred))
  shifts <- rep_len(shifts, length(pred))
  is_known <- !is.na(scales + shifts)
  mapped_response <- map_response(response, label, scales[is_known], shifts[is_known])
  known_pred <- vctrs::vec_slice(pred, ifelse(is_known, seq_along(pred), NA_integer_))
  rlang::set_names(apply_affine_maps(known_pred, scales, shifts, mapped_response), names(pred))
}

# `scales` and `shifts` have a value for each element, and `response` describes the result.
apply_affine_maps <- function(pred, scales, shifts, response) {
  map_views(pred, response, function(view, rows, positions) {
    scales <- scales[positions]
    shifts <- shifts[positions]
    maps <- get_affine_maps(view, rows)
    view$affine_maps <- cbind(scales * maps[, 1], scales * maps[, 2] + shifts)
    if (is.matrix(view$observed)) {
      y <- view$observed[rows, , drop = FALSE]
      view$observed <- map_observations(response, as_response(view$response), y, scales, shifts)
    }
    if (length(view$trials) > 1) {
      view$trials <- view$trials[rows]
    }
    if (NROW(view$conditioning_values) > 1) {
      view$conditioning_values <- view$conditioning_values[rows, , drop = FALSE]
    }
    view
  })
}

# The scale and the shift that take the encoded values of a view's `rows` to the user's numbers.
get_affine_maps <- function(view, rows) {
  view$affine_maps[rows, , drop = FALSE] %||%
    cbind(rep(1, length(rows)), get_numeric_shift(as_response(view$response)))
}
