# Methods shared by the responses that have Gaussian regression leaves: continuous and multivariate.

# Several outcomes have no model of a tail, so a meta-tree's leaves see only winsorised values.
#' @export
screen_response.response_gaussian <- function(response, model, bounds) {
  y <- model$rows$y
  screened <- screen_outliers(model, y)
  if (model$kind == "metaforest") {
    return(screened$model)
  }
  y[] <- vapply(
    seq_len(ncol(y)),
    function(j) winsorise_by_pilot(y[, j], screened$pilots[[j]]),
    y[, 1]
  )
  winsorise_leaf_responses(screened$model, y)
}

#' @export
tune_leaf_prior.response_gaussian <- function(response, model, trees, split_prob) {
  if (length(response$support$point_masses) == 0) {
    tune_normal_prior(model, trees, split_prob)
  } else {
    tune_hurdle_prior(model, trees, split_prob)
  }
}

#' @export
describe_leaf_posteriors.response_gaussian <- function(
  response,
  model,
  posteriors,
  pred,
  regressors
) {
  regressions <- lapply(posteriors, extract_leaf_regression, model)
  list(
    text = as.character(Map(describe_leaf_regression, regressions, regressors)),
    coefficients = lapply(regressions, `[[`, "coefficients")
  )
}

# The ensemble -------------------------------------------------------------------------------------

#' @export
describe_likelihood.response_gaussian <- function(response, model) {
  prior <- get_user_root_prior(model)
  has_user_prior <- !is.null(prior)
  support <- response$support %||% unbounded_support
  settings <- list(
    has_user_prior = has_user_prior,
    means = if (has_user_prior) matrix(as.double(prior$mean), ncol = ncol(model$rows$y))[1, ],
    root_prior = lapply(
      list(kappa = prior$precision[1], df = prior$df, scale = prior$scale),
      as.double
    ),
    support = describe_calibrator_support(support),
    log_link = model$log_link %||% identity_link,
    level_shifts = model$level_shifts %||% no_level_shifts
  )
  list(name = "gaussian", settings = settings)
}

describe_calibrator_support <- function(support) {
  fields <- list(
    lower = support$lower,
    upper = support$upper,
    lower_limit = support$lower_limit,
    upper_limit = support$upper_limit,
    point_masses = support$point_masses,
    points = support$support_points,
    unseen_value_probability = support$unseen_value_probability
  )
  c(lapply(fields, as.double), is_lattice = support$spacing > 0)
}
