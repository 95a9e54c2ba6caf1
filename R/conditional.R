#' Conditional predictive distributions
#'
#' Conditions a multivariate predictive distribution on the values of some outcomes. [marginal()]
#' selects outcomes without conditioning.
#'
#' @param x Predictive distributions of several outcomes.
#' @param given Values of some outcomes: a named vector or list, or a data frame or matrix, with
#'   one value for all elements or one for each. An outcome with a missing value is marginalised.
#'   Values must lie within the `support` of the fit, if it has one.
#' @returns Predictive distributions of the other outcomes.
#' @examples
#' pred <- predictive(update_posterior(niw(c(3, 70), 1, 4, diag(2)), faithful))
#' marginal(pred, "eruptions")
#' conditional(pred, c(waiting = 80))
#' @export
conditional <- function(x, given) {
  outcomes <- get_joint_outcomes(x)
  if (is.matrix(given)) {
    given <- as.data.frame(given)
  }
  given <- as.list(given)
  if (is.null(names(given)) && length(given) == length(outcomes)) {
    given <- Filter(function(value) !all(is.na(value)), rlang::set_names(given, outcomes))
  }
  if (
    length(given) == 0 ||
      !rlang::is_dictionaryish(given) ||
      !all(names(given) %in% outcomes) ||
      length(given) == length(outcomes)
  ) {
    abort_metatrees(
      "{.arg given} must name some, but not all, of the outcomes {.field {outcomes}}."
    )
  }
  if (length(x) == 1) {
    x <- rep(x, max(lengths(given)))
  }
  if (!all(lengths(given) %in% c(1, length(x)))) {
    abort_metatrees(
      "Each outcome in {.arg given} must have one value, \\
      or one for each of the {length(x)} distributions."
    )
  }
  conditioning_values <- matrix(
    NA_real_,
    length(x),
    length(outcomes),
    dimnames = list(NULL, outcomes)
  )
  for (name in names(given)) {
    conditioning_values[, name] <- read_column(
      given[[name]],
      list(label = name, kind = "numeric", width = 1)
    )
  }
  condition_predictive(x, which(!outcomes %in% names(given)), conditioning_values)
}

#' @export
marginal.predictive <- function(x, term) {
  if (!is_joint(x) && (identical(term, get_response(x)$label) || isTRUE(term == 1))) {
    return(x)
  }
  outcomes <- get_joint_outcomes(x)
  outcome_indices <- match(term, if (is.numeric(term)) seq_along(outcomes) else outcomes)
  if (length(outcome_indices) == 0 || anyNA(outcome_indices) || anyDuplicated(outcome_indices)) {
    abort_metatrees("{.arg term} must name outcomes among {.field {outcomes}}.")
  }
  condition_predictive(x, outcome_indices, matrix(NA_real_, length(x), length(outcomes)))
}

get_joint_outcomes <- function(x) {
  get_response(check_predictive(x))$outcomes %||%
    abort_metatrees(
      "{.arg x} has only one outcome.",
      i = "Fit several with {.fn niw} or {.code cbind(y1, y2) ~ .}."
    )
}

# The distribution of the outcomes at `outcome_indices`, given the non-missing entries of the matrix
# `conditioning_values`. Both arguments refer to the outcomes of `x`, whereas a view's
# `selected_outcomes` and `conditioning_values` always refer to those of the original mixture.
condition_predictive <- function(x, outcome_indices, conditioning_values) {
  outcomes <- get_response(x)$outcomes[outcome_indices]
  response <- list(
    type = "continuous",
    label = toString(outcomes),
    outcomes = if (length(outcome_indices) > 1) outcomes,
    has_names = TRUE
  )
  map_views(x, response, function(view, rows, positions) {
    current_outcomes <- view$selected_outcomes %||% seq_len(ncol(conditioning_values))
    view$conditioning_values <- if (is.null(view$conditioning_values)) {
      conditioning_values[positions, , drop = FALSE]
    } else {
      view$conditioning_values[rows, , drop = FALSE]
    }
    view$conditioning_values[, current_outcomes] <- conditioning_values[positions, ]
    check_outcome_bounds(
      view$outcome_bounds,
      view$conditioning_values,
      "`given`",
      "Condition on values within the support."
    )
    view$selected_outcomes <- current_outcomes[outcome_indices]
    if (is.matrix(view$observed)) {
      view$observed <- view$observed[rows, outcome_indices, drop = FALSE]
    }
    view
  })
}
