# Raising errors.

# The outermost frame of a function of this package, so that errors report the user's call.
find_user_frame <- function() {
  for (i in seq_len(sys.nframe())) {
    if (identical(environment(sys.function(i)), environment(find_user_frame))) {
      return(sys.frame(i))
    }
  }
}

abort_metatrees <- function(..., .envir = parent.frame()) {
  cli::cli_abort(c(...), class = "metatrees_error", call = find_user_frame(), .envir = .envir)
}

# A short description of `x`, for error messages.
describe_value <- function(x) {
  if (is.atomic(x) && length(x) == 1 && !is.object(x)) {
    deparse1(unname(drop(x)), control = NULL)
  } else if (is.null(x)) {
    "NULL"
  } else if (inherits(x, "metatrees_fit")) {
    paste0("a fit from `", class(x)[1], "()`")
  } else if (is.null(dim(x))) {
    paste0("<", class(x)[1], "> of length ", length(x))
  } else {
    paste0("<", class(x)[1], "> of size ", paste(dim(x), collapse = " x "))
  }
}
