#' Conjugate models for categorical data
#'
#' `beta_bernoulli()` is for two classes, of which `TRUE`, 1 or the second level is the success.
#' `dirichlet_categorical()` is for any number. Either can be the `leaf` of a tree model.
#'
#' `beta_bernoulli()` also takes `cbind(successes, failures)`, as independent trials with one
#' probability. If the groups are overdispersed, use a tree model with `leaf = "binomial"`.
#'
#' @param a,b Prior pseudo-counts of successes and of failures.
#' @param alpha The concentration parameters: a prior pseudo-count for each class. Names match
#'   classes by label; without them, counts follow the order of the levels. One number is recycled
#'   for every class.
#' @returns A conjugate model: a list of these hyperparameters.
#' @family conjugate models
#' @examples
#' coin <- update_posterior(beta_bernoulli(1, 1), mtcars$am)
#' hd_region(marginal(coin, "prob"))
#' density(predictive(coin, size = 10), grid = 0:10)
#'
#' probabilities(predictive(update_posterior(dirichlet_categorical(1), chickwts$feed)))
#' @export
beta_bernoulli <- function(a, b) {
  new_conjugate(
    list(a = check_positive(a), b = check_positive(b)),
    c("beta_bernoulli", "class_model"),
    "categorical",
    "Beta-Bernoulli",
    classes = 2L
  )
}

#' @rdname beta_bernoulli
#' @export
dirichlet_categorical <- function(alpha) {
  alpha <- c(check_numbers(alpha))
  if (any(alpha <= 0)) {
    abort_metatrees(
      "{.arg alpha} must be positive, but element {which(alpha <= 0)[1]} is {alpha[alpha <= 0][1]}."
    )
  }
  if (!is.null(names(alpha)) && !rlang::is_dictionaryish(alpha)) {
    abort_metatrees("{.arg alpha} must have a unique name for each class, or no names.")
  }
  check_limit(length(alpha), "classes", "`alpha`")
  classes <- if (length(alpha) > 1) names(alpha) %||% length(alpha)
  new_conjugate(
    list(alpha = alpha),
    c("dirichlet_categorical", "class_model"),
    "categorical",
    "Dirichlet-categorical",
    classes = classes,
    is_resizable = length(alpha) == 1
  )
}

# The prior counts in the order of the classes: for a beta, failures and then successes.
get_class_counts <- function(model) unname(model[["alpha"]] %||% c(model$b, model$a))

#' @export
get_family_spec.class_model <- function(model) {
  spec <- list(family_name = "categorical", alpha = get_class_counts(model))
  spec$correlation <- get_default_trial_correlation(get_state(model)$response)
  spec
}

#' @export
unpack_fields.beta_bernoulli <- function(model, values) list(a = values[2], b = values[1])

#' @export
unpack_fields.dirichlet_categorical <- function(model, values) list(alpha = values)

#' @export
resize_prior.dirichlet_categorical <- function(model, coefficients, response) {
  if (!length(model$alpha) %in% c(1, length(response$levels))) {
    abort_damaged_object()
  }
  set_hyperparameters(
    model,
    list(alpha = rlang::set_names(rep_len(model$alpha, length(response$levels)), response$levels))
  )
}

#' @export
make_prior_response.beta_bernoulli <- function(model) describe_response(NA, "categorical", "y")

#' @export
make_prior_response.dirichlet_categorical <- function(model) {
  levels <- names(model$alpha) %||% as.character(seq_along(model$alpha))
  describe_response(factor(NA), "categorical", "y", levels)
}

#' @export
get_term_names.beta_bernoulli <- function(model) c(NA, "prob")

#' @export
get_term_names.dirichlet_categorical <- function(model) {
  paste0("prob[", get_conjugate_response(model)$levels, "]")
}

#' @export
reshape_parameters.class_model <- function(model, values) {
  list(
    prob = if (inherits(model, "beta_bernoulli")) {
      values[, 2]
    } else {
      `colnames<-`(values, get_conjugate_response(model)$levels)
    }
  )
}

#' @export
compute_parameter_mean.class_model <- function(model) proportions(get_class_counts(model))

# The mode is NaN where it is not unique: for a beta with both parameters below 1 or both equal to
# 1, and for a Dirichlet with a parameter below 1. The marginal of each class is a beta.
#' @export
compute_parameter_mode.class_model <- function(model, joint) {
  alpha <- get_class_counts(model)
  if (joint && length(alpha) > 2) {
    return(if (all(alpha >= 1)) proportions(alpha - 1) else alpha * NaN)
  }
  excess_counts <- pmax(alpha - 1, 0)
  mode <- excess_counts / (excess_counts + pmax(sum(alpha) - alpha - 1, 0))
  is_at_boundary <- is.nan(mode) & (alpha == 1) != (sum(alpha) - alpha == 1)
  replace(mode, is_at_boundary, alpha[is_at_boundary] == 1)
}
