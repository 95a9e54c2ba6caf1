#' Convert to a distributional vector
#'
#' For packages that accept vectors of the distributional package, such as ggdist. The conversion is
#' exact: each element evaluates the same mixture, and all share one copy of the fit. A categorical
#' response gives categorical distributions; two classes are coded 0 and 1 in a mean or a quantile.
#'
#' @param x Predictive distributions of one outcome.
#' @returns A `distribution` vector of the same length.
#' @examples
#' fit <- metatree(dist ~ speed, cars, seed = 1)
#' dist <- as_distribution(predictive(fit, data.frame(speed = c(10, 20))))
#' distributional::hilo(dist, 90)
#' @export
as_distribution <- function(x) {
  response <- get_response(check_predictive(x))
  distributions <- make_distribution_vector(response, x[!is.na(x)])
  vctrs::vec_slice(distributions, replace(cumsum(!is.na(x)), is.na(x), NA))
}

# The predictive distribution that the element `x` refers to.
get_element_predictive <- function(x) {
  get_legacy_element_predictive(x) %||% x[["shared"]]$pred[x[["row"]]]
}

#' @export
format.dist_predictive <- function(x, ...) format(get_element_predictive(x))

#' @export
density.dist_predictive <- function(x, at, ...) density(get_element_predictive(x), as.vector(at))

#' @export
cdf.dist_predictive <- function(x, q, ...) cdf(get_element_predictive(x), as.vector(q))

#' @export
quantile.dist_predictive <- function(x, p, ...) {
  is_valid <- !is.na(p) & p >= 0 & p <= 1
  c(quantile(get_element_predictive(x), p[is_valid]))[replace(cumsum(is_valid), !is_valid, NA)]
}

#' @export
mean.dist_predictive <- function(x, ...) mean(get_element_predictive(x))

#' @export
covariance.dist_predictive <- function(x, ...) variance(get_element_predictive(x))

# Other packages recognise a discrete distribution by its integer draws.
#' @importFrom distributional generate
#' @export
generate.dist_predictive <- function(x, times, ...) {
  pred <- get_element_predictive(x)
  draws <- simulate(pred, max(times, 1))[seq_len(times)]
  is_integer <- is_integer_valued(get_response(pred)) ||
    (has_discrete_support(pred) && all(draws == round(draws)))
  if (is_integer && all(abs(draws) < 2^31)) as.integer(draws) else draws
}

#' @exportS3Method distributional::parameters
parameters.dist_predictive <- function(x, ...) vctrs::data_frame(pred = get_element_predictive(x))

#' @export
density.dist_ordered_classes <- density.dist_predictive

#' @export
cdf.dist_ordered_classes <- cdf.dist_predictive

#' @export
quantile.dist_ordered_classes <- quantile.dist_predictive

#' @export
mean.dist_ordered_classes <- function(x, ...) if (length(x[["p"]]) == 2) x[["p"]][2] else NA_real_

#' @export
covariance.dist_ordered_classes <- function(x, ...) {
  if (length(x[["p"]]) == 2) prod(x[["p"]]) else NA_real_
}

#' @exportS3Method distributional::parameters
parameters.dist_ordered_classes <- function(x, ...) {
  vctrs::data_frame(p = list(x[["p"]]), x = list(x[["x"]]))
}
