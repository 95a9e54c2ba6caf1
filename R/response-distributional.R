# The part of as_distribution() that depends on the type of the response.

# The distributional vector for `pred`, which has no missing elements.
make_distribution_vector <- function(response, pred) UseMethod("make_distribution_vector")

#' @export
make_distribution_vector.response_univariate <- function(response, pred) {
  if (length(pred) == 0) {
    return(distributional::dist_missing(0))
  }
  distributional::new_dist(
    shared = make_shared_reference(pred),
    row = seq_along(pred),
    class = "dist_predictive"
  )
}

#' @export
make_distribution_vector.response_multivariate <- function(response, pred) {
  abort_univariate_method("as_distribution")
}

#' @export
make_distribution_vector.response_categorical <- function(response, pred) {
  if (length(pred) == 0) {
    return(distributional::dist_missing(0))
  }
  class_probabilities <- apply(unname(probabilities(pred)), 1, identity, simplify = FALSE)
  if (!has_ordered_levels(response)) {
    return(distributional::dist_categorical(class_probabilities, list(response$levels)))
  }
  distributional::new_dist(
    p = class_probabilities,
    x = list(response$levels),
    shared = make_shared_reference(pred),
    row = seq_along(pred),
    class = c("dist_ordered_classes", "dist_categorical")
  )
}

# An environment is serialised once, however many elements refer to it.
make_shared_reference <- function(pred) list(list2env(list(pred = pred), parent = emptyenv()))

has_ordered_levels <- function(response) {
  length(response$levels) == 2 || identical(response$storage, "ordered")
}
