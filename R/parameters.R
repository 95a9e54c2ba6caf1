#' Posterior parameters of a conjugate model
#'
#' `coef()` gives point estimates, `marginal()` the posterior of one parameter, `confint()` credible
#' intervals for all of them, and `draw_parameters()` joint draws.
#'
#' | Model | Estimates and draws | Terms |
#' |---|---|---|
#' | [niw()] | `mean`, `cov` | `"mean[1]"`, `"cov[1,2]"`, ...; names may replace numbers |
#' | [niw_lm()] | `coef`, `cov` | `"coef[(Intercept),y1]"`, `"cov[y1,y2]"`, ... |
#' | [normal_gamma()] | `mean`, `variance` | `"mean"`, `"variance"`, `"precision"` |
#' | [normal_gamma_lm()] | `coef`, `variance` | each coefficient, `"variance"`, `"precision"` |
#' | [beta_bernoulli()] | `prob` | `"prob"` |
#' | [dirichlet_categorical()] | `prob` | `"prob[a]"`, ... |
#' | [gamma_poisson()], [gamma_exponential()] | `rate` | `"rate"` |
#'
#' @param x,object A conjugate model. `marginal()` also takes a predictive of several outcomes.
#' @param term The name of a parameter; for a predictive, one or more outcomes.
#' @param type `"mean"`; `"mode"`, the mode of each element's marginal posterior; or `"joint_mode"`,
#'   the mode of their joint posterior (the MAP estimate). An estimate that does not exist is `NaN`
#'   or `Inf`.
#' @param parm The terms to report; by default all.
#' @param level The probability inside each equal-tailed interval.
#' @param n The number of draws.
#' @param seed An integer, or `NULL` to draw one from R's random number generator.
#' @param ... Unused.
#' @returns
#' * `coef()`: a list with the elements in the table.
#' * `draw_parameters()`: the same list, with `n` values for a number, `n` rows for a vector, and
#'   `n` slices (the last dimension) for a matrix.
#' * `marginal()`: a distribution that supports the [predictive methods][predictive-verbs] and
#'   [hd_region()].
#' * `confint()`: a matrix with a row for each term.
#' @family conjugate models
#' @examples
#' post <- update_posterior(niw(c(3, 70), 1, 4, diag(2)), faithful)
#' coef(post, type = "mode")
#' confint(post)
#' hd_region(marginal(post, "cov[1,2]"))
#' str(draw_parameters(post, 100))
#' @export
marginal <- function(x, term) UseMethod("marginal")

#' @export
marginal.default <- function(x, term) check_conjugate_model(x, "x")

#' @export
marginal.conjugate_model <- function(x, term) {
  x <- check_known_dimensions(x)
  make_term_distribution(x, match_term(x, term))
}

# Validates `model`. A Dirichlet prior with a scalar `alpha` has no classes until its first update.
check_known_dimensions <- function(model) {
  model <- check_conjugate_model(model, "x")
  if (get_state(model)$is_resizable && inherits(model, "dirichlet_categorical")) {
    abort_metatrees(
      "The classes of this prior are not yet defined.",
      i = "Supply {.arg alpha} with a value for each class, or update the prior with data."
    )
  }
  model
}

match_term <- function(model, term) {
  terms <- get_term_names(model)
  valid_terms <- stats::na.omit(terms)
  if (is_number(term) && term %in% seq_along(valid_terms)) {
    return(valid_terms[term])
  }
  # Aliases: numeric indices instead of outcome names, and transposed covariance indices.
  indexed_terms <- if (inherits(model, "niw")) {
    get_term_names(set_hyperparameters(model, lapply(get_hyperparameters(model), unname)))
  } else {
    terms
  }
  transpose_indices <- function(names) sub("^cov\\[(.*),(.*)\\]$", "cov[\\2,\\1]", names)
  aliases <- c(terms, indexed_terms, transpose_indices(terms), transpose_indices(indexed_terms))
  alias_indices <- if (rlang::is_string(term)) match(c(term, gsub(" ", "", term)), aliases)
  if (all(is.na(alias_indices))) {
    abort_metatrees(
      "{.arg term} must be one of {.val {c(valid_terms)}}, not {describe_value(term)}."
    )
  }
  rep(terms, 4)[alias_indices[!is.na(alias_indices)][1]]
}

# The marginal posteriors, with an element for each `term` or for each column of `statistics`.
make_term_distribution <- function(model, term, statistics = NULL) {
  make_conjugate_predictive(
    model,
    matrix(0, length(term), 0),
    list(
      type = "continuous",
      label = if (length(term) == 1) term else "terms",
      is_parameter = TRUE
    ),
    statistics,
    term = match(term, get_term_names(model))
  )
}

#' @rdname marginal
#' @export
coef.conjugate_model <- function(object, type = c("mean", "mode", "joint_mode"), ...) {
  check_no_dots(...)
  type <- check_choice(type)
  object <- check_known_dimensions(object)
  values <- if (type == "mean") {
    compute_parameter_mean(object)
  } else {
    compute_parameter_mode(object, type == "joint_mode")
  }
  lapply(reshape_parameters(object, rbind(values, deparse.level = 0)), function(value) {
    if (length(dim(value)) == 3) {
      array(value, dim(value)[1:2], dimnames(value)[1:2])
    } else if (is.matrix(value)) {
      value[1, ]
    } else {
      value
    }
  })
}

#' @rdname marginal
#' @importFrom stats confint
#' @export
confint.conjugate_model <- function(object, parm, level = 0.95, ...) {
  check_no_dots(...)
  object <- check_known_dimensions(object)
  terms <- if (missing(parm)) {
    c(stats::na.omit(get_term_names(object)))
  } else {
    vapply(parm, match_term, "", model = object)
  }
  `rownames<-`(
    quantile(make_term_distribution(object, terms), get_tail_probabilities(level)),
    terms
  )
}

#' @rdname marginal
#' @export
draw_parameters <- function(x, n, seed = NULL) {
  x <- check_known_dimensions(x)
  n <- check_count(n, 0)
  parameter_count <- length(compute_parameter_mean(x))
  check_output_size(n, parameter_count, 3, advice = "Request fewer draws.")
  reshape_parameters(
    x,
    draw_parameters_cpp(
      get_prior_spec(x),
      get_state(x)$statistics,
      n,
      parameter_count,
      resolve_seed(seed),
      make_runtime_options("Drawing")
    )
  )
}
