# Methods for the matrix of SHAP values that contributions() returns.

as_plain_matrix <- function(x) matrix(as.vector(x), nrow(x), ncol(x), dimnames = dimnames(x))

#' @export
print.contributions <- function(x, digits = 3, ...) {
  baseline <- format_significant(attr(x, "baseline"), digits + 1)
  cat(attr(x, "label"), ": contributions (SHAP values) relative to a baseline of ", sep = "")
  cat(baseline, "\n", sep = "")
  values <- as_plain_matrix(x)
  if (length(values) > 0) {
    values <- zapsmall(values, digits + 1)
  }
  print(values, digits, ...)
  invisible(x)
}

# Selecting whole rows, as `x[i, ]`, keeps the class. Any other subset is a plain vector or matrix.
#' @export
`[.contributions` <- function(x, i, j, drop = TRUE) {
  values <- NextMethod()
  index_count <- nargs() - 1 - (!missing(drop))
  if (index_count < 2 || !missing(j) || !is.matrix(values)) {
    return(values)
  }
  rows <- rlang::set_names(seq_len(nrow(x)), rownames(x))[i]
  structure(
    values,
    baseline = attr(x, "baseline"),
    error = attr(x, "error")[rows, , drop = FALSE],
    data = vctrs::vec_slice(attr(x, "data"), unname(rows)),
    label = attr(x, "label"),
    class = class(x)
  )
}

# Transformed values no longer sum to a prediction, so arithmetic drops the class.
#' @export
Ops.contributions <- function(e1, e2) {
  drop_class <- function(x) if (inherits(x, "contributions")) as_plain_matrix(x) else x
  e1 <- drop_class(e1)
  if (!missing(e2)) {
    e2 <- drop_class(e2)
  }
  NextMethod()
}

#' @export
Math.contributions <- function(x, ...) {
  x <- as_plain_matrix(x)
  NextMethod()
}

#' @export
t.contributions <- function(x) t(as_plain_matrix(x))

#' @exportS3Method shapviz::shapviz
shapviz.contributions <- function(object, ...) {
  shapviz::shapviz(
    as_plain_matrix(object),
    X = attr(object, "data"),
    baseline = attr(object, "baseline"),
    ...
  )
}
