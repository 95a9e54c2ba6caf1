#' Moments, quantiles, densities and draws of predictive distributions
#'
#' These methods evaluate each element of a [predictive()] vector. A moment that does not exist is
#' `NaN` or `Inf`. For counts and classes, the density is the probability mass function. Two classes
#' are coded 0 and 1; more have only `probabilities()`, `density()` and `simulate()`. Ordered
#' classes also have `cdf()`, `median()` and `quantile()`, which take and return levels.
#'
#' A value that recurs, such as zero spending or a rating, is a point mass (an atom). `density()`
#' gives its probability, `cdf()` jumps by that probability, and quantiles and draws can equal the
#' value exactly. `probabilities()` lists the point masses of a fully discrete response. If some of
#' its values were observed only once, a small probability is reserved for unseen values, and rows
#' sum to slightly under 1.
#'
#' With D outcomes, `mean()`, `median()` and `variance()` are n x D, `covariance()` is n x D x D,
#' `simulate()` is n x nsim x D, and `density()` takes points as rows of D numbers. Use
#' [marginal()] or [conditional()] for any other statistic.
#'
#' @section Bounds on several outcomes:
#' If a tree model of several outcomes has a `support`, each t component of its predictive
#' distribution is reflected at the bounds: the probability beyond a bound is mirrored inwards.
#' Beforehand, a location outside the support is moved to the nearest bound, and a scale is limited
#' to half the width of the support. The model itself is fitted without the bounds.
#'
#' Densities, marginal and conditional distributions, means, variances and draws all describe this
#' one distribution. The approximations are:
#'
#' * Correlations are estimated from 16,384 fixed draws, with an error of about 0.01.
#' * An outcome with two finite bounds has an infinite series of reflections, which is cut where its
#'   terms are negligible: densities are accurate to about 0.01%.
#' * A density that has more than 16,384 terms, as with many bounded outcomes, is estimated from a
#'   weighted sample of them.
#'
#' Reflection suits outcomes that are mostly clear of their bounds, and adds no point mass. Given
#' extreme values of the other outcomes, the conditional mean of an outcome can move away from its
#' bound instead of approaching it. If many values of an outcome are at a bound, fit it separately.
#'
#' @param x,object Predictive distributions.
#' @param probs Probabilities.
#' @param at,q One value for all elements, a value for each element, or a matrix with a row for
#'   each element. A single distribution takes any number of values.
#' @param grid Values at which to evaluate every element.
#' @param log Whether to return logs.
#' @param nsim The number of draws for each element. Elements are independent.
#' @param seed An integer, or `NULL` to draw one from R's random number generator.
#' @param na.rm,... Unused.
#' @returns A value for each element. `quantile()`, `simulate()` and `probabilities()` give a matrix
#'   with a row for each element, as do `density()` and `cdf()` given a matrix or a `grid`.
#'   `summary()` summarises the elements' medians, or gives each class's mean probability.
#' @name predictive-verbs
#' @examples
#' fit <- metatree(dist ~ speed, cars, seed = 1)
#' pred <- predictive(fit, data.frame(speed = c(10, 20)))
#' mean(pred)
#' quantile(pred, c(0.1, 0.9))
#' cdf(pred, 50)
#' density(pred, grid = c(20, 40, 60))
#' simulate(pred, 3, seed = 1)
NULL

# Evaluates `queries` and decodes the results as values of the response. The first call raises an
# error, before any computation, if the response does not support `method`.
evaluate_on_response_scale <- function(x, method, queries = method, query_values = matrix(0)) {
  decode_query_results(get_response(check_predictive(x)), matrix(0, 0, 0), method)
  decode_query_results(get_response(x), evaluate_predictive(x, queries, query_values), method)
}

# Gives the names of `x`, if it has any, to a vector or to the rows of a matrix.
name_results <- function(results, x) {
  if (is.null(names(x))) results else vctrs::vec_set_names(results, names(x))
}

as_outcome_matrix <- function(x, values) {
  matrix(
    values,
    length(x),
    length(get_response(x)$outcomes),
    dimnames = list(NULL, get_response(x)$outcomes)
  )
}

#' @rdname predictive-verbs
#' @export
mean.predictive <- function(x, ..., na.rm = FALSE) {
  check_no_dots(...)
  name_results(compute_predictive_mean(get_response(x), x), x)
}

#' @rdname predictive-verbs
#' @export
median.predictive <- function(x, na.rm = FALSE, ...) {
  check_no_dots(...)
  name_results(compute_predictive_median(get_response(x), x), x)
}

#' @rdname predictive-verbs
#' @export
variance.predictive <- function(x, ...) {
  check_no_dots(...)
  name_results(compute_predictive_variance(get_response(x), x), x)
}

#' @rdname predictive-verbs
#' @export
covariance.predictive <- function(x, ...) {
  check_no_dots(...)
  compute_predictive_covariance(get_response(x), x)
}

#' @rdname predictive-verbs
#' @export
quantile.predictive <- function(x, probs = c(0.025, 0.5, 0.975), ...) {
  check_no_dots(...)
  if (!is.numeric(probs) || anyNA(probs) || any(probs < 0 | probs > 1)) {
    abort_metatrees("{.arg probs} must be probabilities from 0 to 1, with none missing.")
  }
  quantiles <- evaluate_on_response_scale(
    x,
    "quantile",
    rep("quantile", length(probs)),
    rbind(as.double(probs))
  )
  dimnames(quantiles) <- list(names(x), paste0(signif(100 * probs, 7), "%", recycle0 = TRUE))
  quantiles
}

# Evaluates `query`, "log_density" or "cdf", at `values` in any of the documented shapes. If
# `is_grid` is TRUE, every element of `x` is evaluated at every value.
evaluate_at_values <- function(x, query, values, is_grid, arg) {
  values <- from_integer64(values)
  dimensions <- if (!is_grid && is.matrix(values)) dim(values)
  method <- if (query == "log_density") "density" else "cdf"
  values <- encode_query_values(get_response(check_predictive(x)), values, method, arg)
  row_count <- dimensions[1] %||% if (is_grid || length(x) == 1) 1 else length(values)
  if (!row_count %in% c(1, length(x))) {
    abort_metatrees(
      "{.arg {arg}} must have one value or row for each of the {length(x)} distributions, \\
      or one for all; it has {row_count}.",
      i = "To evaluate every distribution at every value, use {.arg grid}."
    )
  }
  query_values <- matrix(
    values,
    row_count,
    dimensions[2] %||% if (row_count == 1) length(values) else 1
  )
  results <- evaluate_predictive(x, rep(query, ncol(query_values)), query_values)
  if (is_grid || !is.null(dimensions)) results else as.vector(results)
}

check_values_or_grid <- function(has_values, grid, arg) {
  if (has_values == !is.null(grid)) abort_metatrees("Supply either {.arg {arg}} or {.arg grid}.")
}

#' @rdname predictive-verbs
#' @export
density.predictive <- function(x, at, log = FALSE, grid = NULL, ...) {
  check_no_dots(...)
  check_values_or_grid(!missing(at), grid, "at")
  is_grid <- !is.null(grid)
  arg <- if (is_grid) "grid" else "at"
  log_densities <- compute_predictive_log_density(get_response(x), x, grid %||% at, is_grid, arg)
  if (check_flag(log)) log_densities else exp(log_densities)
}

compute_joint_log_density <- function(x, points, is_grid, arg) {
  outcomes <- get_response(x)$outcomes
  points <- as_points(points, length(outcomes), outcomes, arg)
  if (nrow(points) == 0 && (is_grid || length(x) < 2)) {
    return(if (is_grid) matrix(0, length(x), 0) else numeric())
  }
  if (is_grid || length(x) == 1) {
    log_densities <- evaluate_joint_predictive(
      x,
      "log_density",
      1,
      rbind(as.vector(points)),
      count = nrow(points)
    )
    return(
      if (is_grid) matrix(log_densities, length(x), nrow(points)) else as.vector(log_densities)
    )
  }
  if (!nrow(points) %in% c(1, length(x))) {
    abort_metatrees(
      "{.arg {arg}} must have one row for each of the {length(x)} distributions, or one for all; \\
      it has {nrow(points)}."
    )
  }
  as.vector(evaluate_joint_predictive(x, "log_density", 1, points))
}

#' @rdname predictive-verbs
#' @export
cdf.predictive <- function(x, q, ..., grid = NULL, log = FALSE) {
  check_no_dots(...)
  check_values_or_grid(!missing(q), grid, "q")
  evaluate_at_values(x, "cdf", grid %||% q, !is.null(grid), if (is.null(grid)) "q" else "grid")
}

# distributional's cdf() dispatches `log = TRUE` to this generic.
#' @exportS3Method distributional::log_cdf
log_cdf.predictive <- function(x, q, ...) log(cdf(x, q, ...))

#' @rdname predictive-verbs
#' @export
simulate.predictive <- function(object, nsim = 1, seed = NULL, ...) {
  check_no_dots(...)
  nsim <- check_count(nsim)
  response <- get_response(check_predictive(object))
  check_output_size(
    length(object),
    nsim,
    max(1, length(response$outcomes)),
    advice = "Request fewer draws or rows at a time."
  )
  draw_from_predictive(response, object, nsim, seed)
}

#' @rdname predictive-verbs
#' @export
probabilities <- function(x) compute_probability_matrix(get_response(check_predictive(x)), x)

# A data frame of the point masses of `x`: the `row` (element), `value` and `mass` of each, and
# whether its distribution `is_discrete`.
get_point_masses <- function(x) {
  tables <- map_sources(x, function(source, rows, positions) {
    point_masses <- get_point_masses_cpp(source, rows, make_runtime_options("Predicting"))
    point_masses$row <- positions[point_masses$row]
    vctrs::new_data_frame(point_masses)
  })
  vctrs::vec_rbind(data.frame(row = 0L, value = 0, mass = 0, is_discrete = 0L)[0, ], !!!tables)
}

# Whether the distributions consist only of point masses. All elements of a source agree in this, so
# only the first of each is evaluated.
has_discrete_support <- function(x) {
  if (is_joint(x)) {
    return(FALSE)
  }
  first_indices <- which(!duplicated(vctrs::field(x, "key")) & !is.na(x))
  point_masses <- get_point_masses(x[first_indices])
  all(seq_along(first_indices) %in% point_masses$row[point_masses$is_discrete == 1])
}
