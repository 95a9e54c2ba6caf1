# The stated support of several outcomes. A response stores it as `outcome_bounds`: a matrix with
# the rows "lower" and "upper" and a column for each outcome, or NULL if no bound is finite. Leaves
# are fitted without it, and C++ reflects their predictive distribution at the bounds.

# Converts the argument `support` to the bounds of `outcomes`.
read_outcome_bounds <- function(support, outcomes) {
  bounds <- matrix(
    c(-Inf, Inf),
    2,
    length(outcomes),
    dimnames = list(c("lower", "upper"), outcomes)
  )
  pairs <- split_support(support, outcomes)
  for (outcome in names(pairs)) {
    pair <- pairs[[outcome]]
    if (!is.numeric(pair) || length(pair) != 2 || !isTRUE(pair[1] < pair[2])) {
      abort_metatrees(
        "{.arg support} for {.field {outcome}} must be a lower bound and a larger upper bound, \\
        not {describe_bounds(pair)}.",
        i = "Use one pair for all outcomes, such as {.code c(0, Inf)}, \\
        or a list of pairs named by outcome."
      )
    }
    bounds[, outcome] <- pair
  }
  if (any(is.finite(bounds))) bounds
}

describe_bounds <- function(pair) {
  if (is.numeric(pair) && length(pair) == 2) {
    paste(pair, collapse = " and ")
  } else {
    describe_value(pair)
  }
}

# The elements of `support` as a list that is named by outcome.
split_support <- function(support, outcomes) {
  if (is.data.frame(support)) {
    support <- as.matrix(support)
  }
  pairs <- if (is.matrix(support)) {
    split_support_matrix(support, outcomes)
  } else if (is.list(support) || any(names(support) %in% outcomes)) {
    support
  } else {
    rep(list(support), length(outcomes))
  }
  if (is.null(names(pairs)) && length(pairs) == length(outcomes)) {
    names(pairs) <- outcomes
  }
  if (!rlang::is_dictionaryish(pairs) || !all(names(pairs) %in% outcomes)) {
    unknown_names <- setdiff(names(pairs), c(outcomes, ""))
    abort_metatrees(
      "{.arg support} must have a pair of bounds for each of the {length(outcomes)} outcomes, \\
      or name each bounded outcome once.",
      x = if (length(unknown_names) > 0) "{.val {unknown_names[1]}} is not an outcome.",
      i = "The outcomes are {.val {outcomes}}."
    )
  }
  pairs
}

# The outcomes are the rows or the columns of `support`, as its dimensions or its names show.
split_support_matrix <- function(support, outcomes) {
  # The dimension along which the outcomes lie; the other has length 2.
  margins <- which(rev(dim(support)) == 2)
  if (length(margins) == 2) {
    has_outcomes <- function(margin) any(dimnames(support)[[margin]] %in% outcomes)
    has_bounds <- function(margin) identical(dimnames(support)[[3 - margin]], c("lower", "upper"))
    margins <- Filter(function(margin) has_outcomes(margin) || has_bounds(margin), margins)
  }
  if (identical(dim(support), c(2L, 2L)) && length(margins) != 1) {
    is_increasing <- function(margin) isTRUE(all(apply(support, margin, diff) > 0))
    margins <- if (is.numeric(support)) Filter(is_increasing, 1:2)
  }
  if (length(margins) != 1) {
    abort_metatrees(
      "A matrix {.arg support} must have a lower and a larger upper bound for each outcome, \\
      and names that show whether the outcomes are its rows or its columns.",
      i = "Name its rows after the outcomes {.val {outcomes}}, or use a named list of pairs."
    )
  }
  lapply(asplit(support, margins), as.vector)
}

# Checks each column of the matrix `y`, which may have missing values, against `bounds`. `source`
# names the origin of the values in the error.
check_outcome_bounds <- function(bounds, y, source, advice) {
  for (j in seq_along(colnames(bounds))) {
    outside <- y[which(y[, j] < bounds["lower", j] | y[, j] > bounds["upper", j]), j]
    if (length(outside) > 0) {
      abort_metatrees(
        "{.field {colnames(bounds)[j]}} has {length(outside)} value{?s} in {source} outside its \\
        {.arg support} of {bounds[1, j]} to {bounds[2, j]}, such as {outside[1]}.",
        i = advice
      )
    }
  }
}

check_training_bounds <- function(response, y) {
  advice <- "Correct the values, or fit with a wider {.arg support}."
  check_outcome_bounds(response$outcome_bounds, y, "the data", advice)
}

#' @export
fit_support.response_multivariate <- function(response, rows, support, infer) {
  if (!is.null(support)) {
    response$outcome_bounds <- read_outcome_bounds(support, response$outcomes)
    check_training_bounds(response, rows$y)
  }
  response
}

#' @export
describe_support.response_multivariate <- function(response) {
  bounds <- response$outcome_bounds
  describe_outcome <- function(outcome) {
    is_finite <- is.finite(bounds[, outcome])
    values <- vapply(bounds[, outcome], format, "", digits = 6)
    if (all(is_finite)) {
      paste(outcome, "from", values[1], "to", values[2])
    } else if (any(is_finite)) {
      paste(outcome, c("at least", "at most")[is_finite], values[is_finite])
    }
  }
  clauses <- unlist(lapply(colnames(bounds), describe_outcome))
  if (length(clauses) > 0) paste0("Support: ", paste(clauses, collapse = "; "))
}

# A view keeps the bounds of all outcomes of its model, whichever of them it selects.
#' @export
complete_view.response_multivariate <- function(response, view) {
  view$outcome_bounds <- view$outcome_bounds %||% response$outcome_bounds
  view
}

remove_outcome_bounds <- function(model) {
  if (is.null(model$response$outcome_bounds)) {
    return(model)
  }
  model$response$outcome_bounds <- NULL
  add_checksum(model)
}
