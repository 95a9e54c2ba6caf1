#' Simulate data sets from a fit
#'
#' Each column is one joint draw of all rows. Every row has the distribution that [predictive()]
#' gives it, and the rows are dependent, so a sum or any other function of a column has the right
#' uncertainty. For the distribution of a sum, [sum()][totals] is faster and needs less memory. For
#' independent rows, use `simulate(predictive(fit, newdata))`.
#'
#' @section Dependence in a meta-tree:
#' The rows of a [metatree()] share one pruned tree and its leaf parameters, drawn from the
#' posterior. If the fit has adapted its normal leaves to the response, with bounds or another noise
#' distribution, a Gaussian copula joins the rows instead. Its correlations are the posterior's.
#'
#' The posterior assumes that the regression function is a tree. If it is not, totals over part of
#' the predictors' range are biased, and their intervals too narrow: use a forest.
#'
#' @section Dependence in a forest:
#' A Gaussian copula joins the rows of a [metaforest()]. They share:
#'
#' * The error of the fit, more so if their predictors are similar. It is larger if the training
#'   rows are few, unequally weighted or dependent, and along an extrapolated trend.
#' * With `groups`, the effect of a new group, or the uncertainty about that of a seen one.
#' * With `time`, a shock to all rows of one date, and errors that persist over time, within a
#'   series or across all of them.
#'
#' The sizes of the last two are estimated from out-of-fold residuals. Dependence that `groups` and
#' `time` do not describe is ignored, and so is a change in the process that the training data do
#' not show. They are averages over horizons, so the intervals of totals over the first few steps of
#' a forecast tend to be too wide.
#'
#' @param object A fit from [metatree()] or [metaforest()].
#' @param nsim The number of data sets.
#' @param seed A whole number, or `NULL` to draw one from R's generator.
#' @param newdata The predictors; by default the training rows.
#' @param ... Unused.
#' @returns A data frame with a column for each data set; for D outcomes, an n x nsim x D array.
#' @examples
#' fit <- metatree(dist ~ speed, cars, seed = 1)
#' simulate(fit, 3, seed = 1, newdata = data.frame(speed = c(10, 20)))
#' @export
simulate.metatrees_fit <- function(object, nsim = 1, seed = NULL, newdata = NULL, ...) {
  check_no_dots(...)
  nsim <- check_count(nsim)
  pred <- predictive(object, newdata)
  as_simulation_table(get_response(pred), draw_jointly(pred, nsim, resolve_seed(seed)))
}

default_simulation_depth <- 3L

make_simulation_names <- function(draws) paste0("sim_", seq_len(ncol(draws)))

# Simulation keeps up to three arrays of these dimensions at once.
check_simulation_size <- function(dimensions) {
  check_output_size(dimensions, 3, advice = "Request fewer draws or rows at a time.")
}

#' Draw trees and data from the prior
#'
#' For teaching and for prior predictive checks. Each data set comes from its own tree, drawn from
#' the prior over the rows of `newdata`, with each leaf's parameters drawn from `leaf`.
#'
#' @inheritParams simulate.metatrees_fit
#' @inheritParams metatree
#' @param object A [tree_prior()].
#' @param newdata A data frame or matrix of predictors.
#' @param leaf A conjugate model.
#' @returns A data frame with a column for each data set; for D outcomes, an n x nsim x D array. Its
#'   attribute `"mean"` has the true means in the same shape (for classes, the probability of the
#'   second), and `"trees"` is a list of the trees as [tree_split()] objects, with `NULL` for a
#'   single leaf.
#' @examples
#' x <- data.frame(x = seq(0, 1, length.out = 200))
#' sets <- simulate(tree_prior(2), 2, seed = 3, newdata = x, leaf = normal_gamma(0, 0.1, 5, 1))
#' attr(sets, "trees")[[1]]
#' plot(x$x, sets$sim_1)
#' lines(x$x, attr(sets, "mean")$sim_1)
#' @export
simulate.tree_prior <- function(
  object,
  nsim = 1,
  seed = NULL,
  newdata,
  leaf,
  regressors = NULL,
  ...
) {
  check_no_dots(...)
  if (missing(newdata) || missing(leaf)) {
    abort_metatrees(
      "Supply the predictors as {.arg newdata}, and a conjugate model as {.arg leaf}."
    )
  }
  nsim <- check_count(nsim)
  seed <- resolve_seed(seed)
  newdata <- as_input_table(newdata, "newdata")
  leaf <- check_known_dimensions(leaf)
  response <- get_conjugate_response(leaf)

  # A placeholder response sets the dimensions. With zero weights, each leaf keeps its prior.
  y <- make_placeholder_values(response, nrow(newdata))
  parsed_call <- parse_fit_call(newdata, y, NULL, NULL, rlang::quo(NULL), regressors)
  model <- new_model("metatree", parsed_call, leaf)
  model$prior <- resolve_prior(object, default_simulation_depth, model$recipe)
  model <- fit_leaf_prior(model, has_named_regressors = TRUE, threads = NULL)
  model$rows$weights <- numeric(nrow(model$x))

  dimensions <- c(nrow(model$x), nsim, max(1, length(response$outcomes)))
  check_simulation_size(dimensions)
  trees <- draw_prior_trees_cpp(model, nsim, seed, make_runtime_options("Drawing trees"))
  model$tree_sets <- list(c(trees, list(log_base_weight = numeric(nsim))))
  model$prior$split_prob <- 1 # The trees are already pruned.
  model <- add_checksum(update_tree_posterior(model))
  exposure <- encode_rows(model, NULL)$exposure
  draws <- simulate_structures_cpp(model, exposure, nsim, seed, make_runtime_options("Simulating"))
  draws <- lapply(draws, array, dimensions)
  mean_response <- as_response(list(type = "continuous", outcomes = response$outcomes))
  structure(
    as_simulation_table(model$response, draws$y),
    mean = as_simulation_table(mean_response, draws$mean),
    trees = lapply(trees$roots + 1, decode_structure, trees, model)
  )
}
