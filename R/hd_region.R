#' Highest-density regions
#'
#' The smallest set that contains a given probability mass: the highest-density region (HDR), or for
#' a posterior the highest posterior density (HPD) interval. It consists of several intervals when
#' the density has several sufficiently high modes. `covers()` tests whether values lie inside.
#'
#' The method depends on `x`:
#'
#' * [predictive()] distributions: exact, from the mixture's density and cdf.
#' * Counts or classes: the fewest values with at least that mass.
#' * Point masses have zero length, so they are included first. Each is an interval of zero length,
#'   unless a longer interval contains it. If they alone have enough mass, the region is the fewest
#'   of them that do, and adjacent values of a discrete scale are merged into one interval.
#' * Several outcomes: an exact ellipsoid for a conjugate model. For a tree model, the density
#'   threshold is estimated from 2,048 fixed draws, so the mass is accurate to about 0.01.
#' * Draws: the shortest intervals that contain a new draw with that probability, on average. They
#'   hold a slightly larger fraction of the given draws, which is found from the coverage of order
#'   statistics and by cross-validation. A further interval is added only if the gap before it is
#'   statistically significant. The region stays within the range of the draws, so `k` intervals
#'   from `n` draws reach at most about `(n - k) / (n + k)`; `mass` is the estimated probability.
#'   Integer draws give a set of integers, whose `mass` is its fraction of the draws.
#' * A density function: adaptive integration over `support`. Give a finite `support` for a mode
#'   narrower than a millionth of its distance from zero, or if the function is not normalised.
#' * Density values with `grid`: exact for their linear interpolation.
#'
#' A density that you supply is normalised. Inverting a log or a square root creates a singularity
#' at the lower bound of the support; it is reported as an interval only if its mass exceeds 0.0001.
#'
#' @param x Predictive distributions; draws, as a vector or a matrix with one distribution in each
#'   row; density values in the same shapes; or a vectorised density function.
#' @param level The probability inside the region.
#' @param support The lower and upper bounds of the function's domain, which may be infinite.
#' @param grid The increasing points at which `x` gives the density.
#' @param ... Further arguments for a density function. Otherwise unused.
#' @returns A data frame with a row for each interval: `row`, `lower`, `upper` and `mass`. For
#'   classes the columns are `row`, `class` and `mass`. For several outcomes there is a row for each
#'   distribution, with the `log_density` on the region's boundary, its `volume`, its `radius` in
#'   units of the scale matrix if it is an ellipsoid, and the `distribution`.
#'
#'   `covers()` gives a logical value for each row.
#' @examples
#' hd_region(faithful$eruptions, level = 0.9)
#' hd_region(function(x) dbeta(x, 1, 3), level = 0.9, support = c(0, 1))
#'
#' fit <- metaforest(dist ~ speed, cars[-(1:5 * 10), ], seed = 1)
#' region <- hd_region(predictive(fit, cars[1:5 * 10, ]))
#' region
#' covers(region, cars$dist[1:5 * 10])
#' @export
hd_region <- function(x, level = 0.95, ...) UseMethod("hd_region")

new_region <- function(columns, response = list(type = "continuous", label = "y")) {
  vctrs::new_data_frame(columns, response = response, class = "hd_region")
}

#' @export
hd_region.predictive <- function(x, level = 0.95, ...) {
  check_no_dots(...)
  level <- check_level(level)
  compute_predictive_region(get_response(x), x, level)
}

#' @rdname hd_region
#' @export
hd_region.default <- function(x, level = 0.95, ..., grid = NULL) {
  check_no_dots(...)
  level <- check_level(level)
  if (is.null(grid) && (is.factor(x) || is.character(x) || is.logical(x)) && !all(is.na(x))) {
    return(compute_class_draws_region(x, level))
  }
  if (!is.numeric(x) || length(dim(x)) > 2) {
    abort_metatrees(
      "{.arg x} must be predictive distributions, numeric draws, \\
      density values or a density function, not {describe_value(x)}.",
      i = "For a fit, use {.code hd_region(predictive(fit, newdata))}."
    )
  }
  values <- if (is.matrix(x)) x else rbind(as.vector(x))
  storage.mode(values) <- "double"
  if (ncol(values) == 0) {
    abort_metatrees("{.arg x} has no values.")
  }
  if (!all(is.finite(values))) {
    abort_metatrees(
      "{.arg x} must be finite, but value {which(!is.finite(values))[1]} is \\
      {values[!is.finite(values)][1]}.",
      i = "Remove the missing and infinite values."
    )
  }
  if (!is.null(grid)) {
    check_grid(grid, values)
  }
  new_region(compute_tabulated_regions_cpp(
    values,
    as.double(grid),
    level,
    make_runtime_options("Finding regions")
  ))
}

compute_class_draws_region <- function(x, level) {
  if (anyNA(x)) {
    abort_metatrees("{.arg x} has missing draws.", i = "Remove them first.")
  }
  response <- describe_response(
    if (is.factor(x)) x else c(x),
    "categorical",
    "y",
    if (is.factor(x)) levels(x) else get_observed_levels(c(x))
  )
  codes <- matrix(read_classes(c(x), response), if (is.matrix(x)) nrow(x) else 1)
  class_proportions <- apply(codes, 1, tabulate, length(response$levels)) / ncol(codes)
  mixtures <- list(
    component_type = "categorical",
    width = length(response$levels),
    weight = rep(1, nrow(codes)),
    parameters = as.vector(class_proportions),
    ends = seq_len(nrow(codes))
  )
  hd_region(
    new_predictive(list(kind = "stored", mixtures = mixtures), nrow(codes), response),
    level
  )
}

check_grid <- function(grid, values) {
  if (
    length(check_numbers(grid)) != ncol(values) ||
      length(grid) < 2 ||
      is.unsorted(grid, strictly = TRUE)
  ) {
    abort_metatrees(
      "{.arg grid} must be increasing, with a point for each of the {ncol(values)} density \\
      value{?s} and at least two."
    )
  }
  if (any(values < 0) || any(rowSums(values) == 0)) {
    abort_metatrees("{.arg x} must be density values: none negative, and not all zero.")
  }
}

#' @export
hd_region.conjugate_model <- function(x, level = 0.95, ...) hd_region(predictive(x, ...), level)

#' @rdname hd_region
#' @export
hd_region.function <- function(x, level = 0.95, ..., support = c(-Inf, Inf)) {
  level <- check_level(level)
  if (!is.numeric(support) || length(support) != 2 || !isTRUE(support[1] < support[2])) {
    abort_metatrees("{.arg support} must be a lower and an upper bound, such as {.code c(0, Inf)}.")
  }
  exp_overflow_threshold <- 700 # exp() overflows at about 709.8.
  near_zero_threshold <- 1e-8 # Chosen empirically.
  normalisation_tolerance <- 1e-3 # Chosen empirically.
  evaluate_density <- function(points) {
    values <- x(points, ...)
    if (!is.numeric(values) || length(values) != length(points)) {
      abort_metatrees(
        "The density function must return a number for each of the points it is given.",
        i = "Wrap it in {.fn Vectorize}."
      )
    }
    # Expressions such as x^9 * exp(-x) overflow in the tails, and may be 0 / 0 at a bound.
    is_extreme <- abs(points) > exp_overflow_threshold | abs(points) < near_zero_threshold
    values[is.na(values) & (points %in% support | is_extreme)] <- 0
    invalid_indices <- which(is.na(values) | values < 0)
    if (length(invalid_indices) > 0) {
      abort_metatrees(
        "The density function returned {values[invalid_indices[1]]} \\
        at {points[invalid_indices[1]]}.",
        i = "Restrict {.arg support} to where the function is non-negative."
      )
    }
    as.double(values)
  }
  result <- compute_function_region_cpp(evaluate_density, support[1], support[2], level)
  if (length(result$intervals$row) == 0) {
    abort_metatrees(
      "The density integrates to {result$integral} over {.arg support}.",
      i = "Supply a finite {.arg support} that closely bounds its mass."
    )
  }
  if (abs(result$integral - 1) > normalisation_tolerance) {
    cli::cli_inform(c(
      i = "The density integrates to {signif(result$integral, 4)} over {.arg support}, \\
      and was normalised."
    ))
  }
  new_region(result$intervals)
}

#' @rdname hd_region
#' @param region A result of `hd_region()`.
#' @param y A value for each row of the region, or one for all. A single region takes any number.
#' @export
covers <- function(region, y) {
  if (
    !is.data.frame(region) ||
      is.null(region[["row"]]) ||
      !any(c("lower", "class", "distribution") %in% names(region))
  ) {
    abort_metatrees(
      "{.arg region} must be a result of {.fn hd_region}, not {describe_value(region)}."
    )
  }
  if (!is.null(region[["distribution"]])) {
    return(density(region$distribution, y, log = TRUE) >= region$log_density)
  }
  rows <- sort(unique(region$row))
  y <- from_integer64(if (is.data.frame(y) && length(y) == 1) y[[1]] else y)
  value_count <- if (length(rows) == 1) length(y) else length(rows)
  if (!length(y) %in% c(1, value_count) || NCOL(y) > 1 || inherits(y, "Surv")) {
    abort_metatrees(
      "{.arg y} must have one value for each of the region's {length(rows)} rows, \\
      or one for all, not {describe_value(y)}."
    )
  }
  # Pairs each value of `y` with every interval of its distribution.
  if (length(rows) == 1) {
    interval_indices <- rep(seq_len(nrow(region)), each = value_count)
    value_indices <- rep(seq_len(value_count), nrow(region))
  } else {
    interval_indices <- seq_len(nrow(region))
    value_indices <- match(region$row, rows)
  }
  is_inside <- is_in_interval(
    region,
    interval_indices,
    rep(y, length.out = value_count)[value_indices]
  )
  replace(
    tabulate(value_indices[which(is_inside)], value_count) > 0,
    value_indices[is.na(is_inside)],
    NA
  )
}

# Whether each `y` is in the interval, or equals the class, in row `interval_indices` of `region`.
is_in_interval <- function(region, interval_indices, y) {
  response <- attr(region, "response")
  if (!is.null(region[["class"]])) {
    response <- list(
      label = "y",
      levels = response$levels %||% union(levels(as.factor(region$class)), as_labels(y))
    )
    return(read_classes(y, response) == read_classes(region$class, response)[interval_indices])
  }
  if (!is.numeric(y) && !all(is.na(y))) {
    abort_metatrees("{.arg y} must be numeric, not {describe_value(y)}.")
  }
  # Allows for rounding error in the bounds.
  tolerance <- ifelse(is.finite(y), 8 * .Machine$double.eps * abs(y), 0)
  y + tolerance >= region$lower[interval_indices] &
    y - tolerance <= region$upper[interval_indices] &
    (!is_integer_valued(response) | y == round(y))
}
