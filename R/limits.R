#' Limits
#'
#' A request that exceeds one of these limits, or needs more memory than the system can allocate,
#' raises an error before any computation starts.
#'
#' | Quantity | Limit |
#' |---|---|
#' | Depth of a tree | 100 |
#' | Levels of a predictor, after pooling the singleton levels of an ID-like column | 20,000 |
#' | Classes of a response | 1,000 |
#' | Dimensions or coefficients of a conjugate model or distribution | 2,000 |
#' | Outcomes of a tree model | 50 |
#' | Regressors in the leaves of [metatree()] | 200 |
#' | Trees in a forest | 100,000 |
#' | Chains; temperatures; iterations per chain | 1,000; 100; 10,000,000 |
#' | Threads | 1,024 |
#' | Numbers in one result | 2,147,483,647 |
#'
#' A saved fit has a format number and a checksum. A fit that is corrupted, modified or from a later
#' version of the package raises an error. A fit from an earlier version is converted each time it
#' is used.
#'
#' @name metatrees-limits
#' @returns This page describes limits; there is nothing to call.
#' @examples
#' try(tree_prior(max_depth = 500))
NULL

# The limits of the table above.
max_tree_depth <- 100
max_chain_count <- 1000
max_user_temperature_count <- 100
max_iteration_count <- 1e7
max_thread_count <- 1024
size_limits <- list(
  levels = list(limit = 20000, advice = "Group the rare levels, or remove the column."),
  classes = list(
    limit = 1000,
    advice = "Group the rare classes. If the response is numeric, convert it with `as.numeric()`."
  ),
  dimensions = list(limit = 2000, advice = "Use fewer columns."),
  outcomes = list(limit = 50, advice = "Fit the outcomes in smaller groups."),
  regressors = list(limit = 200, advice = "Name fewer in `regressors`, or use `metaforest()`.")
)

# Smaller allocations are assumed to succeed.
min_checked_allocation_bytes <- 1e7

# `quantity` names an element of `size_limits`, and `subject` starts the error message.
check_limit <- function(count, quantity, subject = "This") {
  limit <- size_limits[[quantity]]$limit
  if (count > limit) {
    abort_metatrees(
      "{subject} has {format_count(count)} {quantity}; the limit is {format_count(limit)}.",
      i = size_limits[[quantity]]$advice
    )
  }
}

check_memory <- function(bytes, advice) {
  if (bytes > min_checked_allocation_bytes && !can_allocate_cpp(bytes)) {
    abort_metatrees(
      "This needs about {signif(bytes / 1e9, 2)} GB of memory, more than is available.",
      i = advice
    )
  }
}

# Checks that an array of doubles with the dimensions in `...` can be allocated.
check_output_size <- function(..., advice = "Request fewer rows or values at a time.") {
  element_count <- prod(as.double(c(...)))
  limit <- .Machine$integer.max
  if (element_count > limit) {
    abort_metatrees(
      "The result would have {format_count(element_count)} numbers; \\
      the limit is {format_count(limit)}.",
      i = advice
    )
  }
  check_memory(8 * element_count, advice)
}
