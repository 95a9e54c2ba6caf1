# hd_region() methods for the draws formats of other packages.

# A `draws` object has a row for each draw, whereas a plain matrix has a row for each distribution.
#' @export
hd_region.draws <- function(x, level = 0.95, ...) {
  rlang::check_installed("posterior", "to read these draws.")
  if (!is.null(stats::weights(posterior::as_draws(x)))) {
    abort_metatrees(
      "{.arg x} has weighted draws.",
      i = "Resample them with {.fn posterior::resample_draws} first."
    )
  }
  compute_variable_regions(unclass(posterior::as_draws_matrix(x)), level, ...)
}

#' @export
hd_region.integer64 <- function(x, level = 0.95, ...) hd_region(from_integer64(x), level, ...)

#' @export
hd_region.rvar <- function(x, level = 0.95, ...) hd_region.draws(x, level, ...)

#' @export
hd_region.mcmc <- function(x, level = 0.95, ...) {
  compute_variable_regions(cbind(unclass(x)), level, ...)
}

#' @export
hd_region.mcmc.list <- function(x, level = 0.95, ...) {
  compute_variable_regions(
    do.call(rbind, lapply(x, function(chain) cbind(unclass(chain)))),
    level,
    ...
  )
}

compute_variable_regions <- function(draws, level, ...) {
  check_no_dots(...)
  region <- hd_region(t(matrix(draws, nrow(draws))), level)
  region$variable <- colnames(draws)[region$row]
  region
}
