#' The multivariate t and inverse-Wishart distributions
#'
#' Draws and densities. The t with scale matrix S has covariance S df / (df - 2), and is the normal
#' when `df = Inf`. In D dimensions the inverse-Wishart has mean `scale / (df - D - 1)`.
#'
#' @param n The number of draws.
#' @param x For the t, a point or a matrix with a point in each row. For the inverse-Wishart, a
#'   matrix or a D x D x n array; the density is zero where a matrix is not positive definite.
#' @param mean The location, a vector.
#' @param scale A symmetric positive-definite matrix. A number or a vector specifies a diagonal
#'   matrix.
#' @param df Degrees of freedom: positive for the t, and above D - 1 for the inverse-Wishart.
#' @param log Whether to return the log density.
#' @param seed An integer, or `NULL` to draw one from R's random number generator.
#' @returns `rmvstudent()` gives an n x D matrix, `rinvwishart()` a D x D x n array, and the
#'   densities a value for each point or matrix.
#' @examples
#' scale <- matrix(c(1, 0.5, 0.5, 1), 2)
#' x <- rmvstudent(3, c(0, 10), scale, df = 5)
#' dmvstudent(x, c(0, 10), scale, df = 5)
#' dinvwishart(rinvwishart(3, 4, scale), 4, scale, log = TRUE)
#' @export
rmvstudent <- function(n, mean, scale, df, seed = NULL) {
  n <- check_count(n, 0)
  parameters <- check_student_parameters(mean, scale, df)
  check_output_size(n, length(parameters$mean), advice = "Request fewer draws.")
  draws <- rmvstudent_cpp(
    n,
    parameters$mean,
    parameters$scale,
    parameters$df,
    resolve_seed(seed),
    make_runtime_options("Drawing")
  )
  if (!is.null(parameters$names)) {
    dimnames(draws) <- list(NULL, parameters$names)
  }
  draws
}

check_student_parameters <- function(mean, scale, df) {
  mean <- check_numbers(mean)
  check_limit(length(mean), "dimensions")
  scale <- check_scale_matrix(scale, if (length(mean) > 1) length(mean))
  list(
    mean = rep_len(mean, nrow(scale)),
    scale = scale,
    df = check_positive(df, infinite = TRUE),
    names = (if (length(mean) == nrow(scale)) names(mean)) %||% colnames(scale)
  )
}

#' @rdname rmvstudent
#' @export
dmvstudent <- function(x, mean, scale, df, log = FALSE) {
  parameters <- check_student_parameters(mean, scale, df)
  dmvstudent_cpp(
    as_points(x, length(parameters$mean), parameters$names, "x"),
    parameters$mean,
    parameters$scale,
    parameters$df,
    check_flag(log),
    make_runtime_options("Computing densities")
  )
}

# Converts `x` to a double matrix with a point in each row. Its columns are matched by name if it
# has all of `column_names`.
as_points <- function(x, dimensions, column_names, arg) {
  x <- from_integer64(x)
  if (is.null(dim(x)) && is.atomic(x) && !is.null(x)) {
    x <- if (dimensions == 1) cbind(x) else t(x)
  }
  if (
    !is.null(column_names) &&
      all(column_names %in% colnames(x)) &&
      !identical(column_names, colnames(x))
  ) {
    x <- vctrs::new_data_frame(select_columns(as_input_table(x), column_names, arg))
  }
  if (is.data.frame(x)) {
    x[] <- lapply(x, from_integer64)
    x <- if (nrow(x) == 0) matrix(0, 0, ncol(x)) else as.matrix(x)
  }
  if (!is.matrix(x) || !(is.numeric(x) || all(is.na(x))) || ncol(x) != dimensions) {
    abort_metatrees(
      "{.arg {arg}} must be a point with {dimensions} number{?s}, \\
      or a matrix with one in each row, not {describe_value(x)}."
    )
  }
  if (!is.double(x)) {
    storage.mode(x) <- "double"
  }
  x
}

#' @rdname rmvstudent
#' @export
rinvwishart <- function(n, df, scale, seed = NULL) {
  n <- check_count(n, 0)
  scale <- check_scale_matrix(scale)
  check_output_size(n, length(scale), advice = "Request fewer draws.")
  draws <- rinvwishart_cpp(
    n,
    check_wishart_df(df, nrow(scale)),
    scale,
    resolve_seed(seed),
    make_runtime_options("Drawing")
  )
  dim(draws) <- c(dim(scale), n)
  if (!is.null(dimnames(scale))) {
    dimnames(draws) <- c(dimnames(scale), list(NULL))
  }
  draws
}

#' @rdname rmvstudent
#' @export
dinvwishart <- function(x, df, scale, log = FALSE) {
  scale <- check_scale_matrix(scale, if (!is.null(dim(x)) && length(scale) == 1) nrow(x))
  size <- nrow(scale)
  if (size > 1 && !identical(dim(x)[1:2], dim(scale))) {
    abort_metatrees(
      "{.arg x} must be a {size} x {size} matrix or an array of them, not {describe_value(x)}."
    )
  }
  x <- array(if (length(x) > 0) check_numbers(x) else 0, c(size, size, length(x) / size^2))
  if (!is_symmetric(x)) {
    abort_metatrees("{.arg x} is not symmetric.", i = "Entry [i, j] must equal entry [j, i].")
  }
  log_densities <- dinvwishart_cpp(
    x,
    check_wishart_df(df, size),
    scale,
    make_runtime_options("Computing densities")
  )
  if (check_flag(log)) log_densities else exp(log_densities)
}
