# Argument checks. Each returns the checked value, and `arg` names the argument in error messages.

check_no_dots <- function(...) {
  if (...length() > 0) {
    argument_names <- rlang::names2(rlang::enexprs(...))
    abort_metatrees(
      if (all(nzchar(argument_names))) {
        "Unknown argument{?s} {.arg {argument_names}}."
      } else {
        "Too many unnamed arguments."
      },
      i = "Check the spelling, and name every optional argument."
    )
  }
}

is_number <- function(x) is.numeric(x) && length(x) == 1 && !is.na(x) && !inherits(x, "integer64")

check_positive <- function(x, arg = deparse(substitute(x)), infinite = FALSE) {
  if (!is_number(x) || x <= 0 || (is.infinite(x) && !infinite)) {
    abort_metatrees("{.arg {arg}} must be one positive number, not {describe_value(x)}.")
  }
  as.double(x)
}

check_count <- function(
  x,
  min_value = 1,
  max_value = .Machine$integer.max,
  arg = deparse(substitute(x))
) {
  if (!is_number(x) || x != round(x) || x < min_value || x > max_value) {
    abort_metatrees(
      "{.arg {arg}} must be an integer from {min_value} to {format_count(max_value)}, \\
      not {describe_value(x)}."
    )
  }
  as.integer(x)
}

check_fraction <- function(x, arg = deparse(substitute(x))) {
  if (!is_number(x) || x <= 0 || x >= 1) {
    abort_metatrees(
      "{.arg {arg}} must be a probability strictly between 0 and 1, not {describe_value(x)}."
    )
  }
  as.double(x)
}

check_level <- function(level) {
  if (!is_number(level) || level <= 0 || level >= 1) {
    abort_metatrees(
      "{.arg level} must be a probability strictly between 0 and 1, not {describe_value(level)}.",
      i = "{.arg level} is the probability mass inside the region: \\
      {.code level = 0.95} for 95%."
    )
  }
  as.double(level)
}

check_flag <- function(x, arg = deparse(substitute(x))) {
  if (!rlang::is_bool(x)) {
    abort_metatrees("{.arg {arg}} must be `TRUE` or `FALSE`, not {describe_value(x)}.")
  }
  x
}

# Like match.arg(), with the caller's default as the choices.
check_choice <- function(x, choices = NULL, arg = deparse(substitute(x))) {
  choices <- choices %||% eval(formals(sys.function(sys.parent()))[[as.character(substitute(x))]])
  if (identical(x, choices)) {
    return(choices[1])
  }
  index <- if (rlang::is_string(x)) pmatch(x, choices) else NA
  if (is.na(index)) {
    abort_metatrees("{.arg {arg}} must be one of {.val {choices}}, not {describe_value(x)}.")
  }
  choices[index]
}

check_numbers <- function(x, arg = deparse(substitute(x))) {
  force(arg)
  x <- from_integer64(x)
  if (!is.numeric(x) || length(x) == 0 || !all(is.finite(x))) {
    abort_metatrees(
      "{.arg {arg}} must contain finite numbers, with none missing; it is {describe_value(x)}."
    )
  }
  storage.mode(x) <- "double"
  x
}

check_class <- function(x, class, description, arg = deparse(substitute(x))) {
  if (!inherits(x, class)) {
    abort_metatrees("{.arg {arg}} must be {description}, not {describe_value(x)}.")
  }
  x
}

# Returns `x` as a symmetric positive-definite matrix with `size` rows. A scalar or a vector
# specifies a diagonal matrix.
check_scale_matrix <- function(x, size = NULL, arg = deparse(substitute(x))) {
  force(arg)
  x <- check_numbers(x, arg)
  check_limit(NROW(x), "dimensions")
  if (is.null(dim(x))) {
    x <- diag(x, if (length(x) == 1) size %||% 1 else length(x))
  }
  size <- size %||% nrow(x)
  if (!identical(dim(x), as.integer(c(size, size)))) {
    abort_metatrees(
      "{.arg {arg}} must be a {size} x {size} matrix, not {paste(dim(x), collapse = ' x ')}."
    )
  }
  if (!is_symmetric(x)) {
    abort_metatrees("{.arg {arg}} is not symmetric.", i = "Entry [i, j] must equal entry [j, i].")
  }
  x <- x / 2 + t(x) / 2
  if (is.null(tryCatch(chol.default(x), error = function(error) NULL))) {
    abort_metatrees(
      "{.arg {arg}} is not positive definite.",
      i = "It needs a positive diagonal and correlations strictly between -1 and 1, \\
      as a covariance matrix of full rank has."
    )
  }
  x
}

# Whether a matrix, or every slice of a three-dimensional array, is symmetric. The tolerance for
# entry [i, j] is relative to the geometric mean of entries [i, i] and [j, j].
is_symmetric <- function(x) {
  relative_tolerance <- 1e-8 # About the square root of the machine epsilon.
  size <- nrow(x)
  i <- rep(seq_len(size), size)
  j <- rep(seq_len(size), each = size)
  dim(x) <- c(size^2, length(x) / size^2)
  get_entry <- function(i, j) x[i + size * (j - 1), ]
  tolerance <- relative_tolerance * sqrt(abs(get_entry(i, i))) * sqrt(abs(get_entry(j, j)))
  all(abs(get_entry(i, j) - get_entry(j, i)) <= tolerance)
}

check_wishart_df <- function(df, dimensions) {
  df <- check_positive(df)
  if (df <= dimensions - 1) {
    abort_metatrees(
      "{.arg df} must be above {dimensions - 1} in {dimensions} dimensions, not {df}."
    )
  }
  df
}
