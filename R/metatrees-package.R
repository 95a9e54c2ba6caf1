#' @section Options:
#' * `metatrees.threads`: the number of threads, 2 by default. Results never depend on it.
#' * `metatrees.future`: if `TRUE`, trees and chains run on the workers of the current
#'   `future::plan()`; see [metatrees-cluster].
#' @seealso [metaforest()] for prediction, [metatree()] for an interpretable tree, [niw()] for
#'   conjugate models, and [metatrees-limits].
#' @examples
#' fit <- metaforest(dist ~ speed, cars, seed = 1)
#' hd_region(predictive(fit, data.frame(speed = 20)))
#' @keywords internal
#' @useDynLib metatrees, .registration = TRUE
#' @importFrom Rcpp evalCpp
#' @importFrom rlang %||%
#' @importFrom stats coef density fitted formula median nobs predict quantile
#' @importFrom stats residuals simulate update
"_PACKAGE"

#' @importFrom distributional cdf
#' @export
distributional::cdf

#' @importFrom distributional variance
#' @export
distributional::variance

#' @importFrom distributional covariance
#' @export
distributional::covariance

#' @importFrom ggplot2 autoplot
#' @export
ggplot2::autoplot
