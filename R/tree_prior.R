#' The prior over trees
#'
#' A structure assigns a split to every node, down to `max_depth`. The true tree is a pruning of it,
#' in which each node that is reached splits with probability `split_prob`.
#'
#' A node draws its feature in proportion to `feature_weights`. Each level of a factor goes left or
#' right independently, with equal probability; with two levels, one goes each way. A numeric
#' feature is split at:
#' * `"sampled"`: a uniformly chosen interval between consecutive training values within the node's
#'   range;
#' * `"midpoint"`: the midpoint of the node's range, as in Nakahara and others (2025);
#' * `"kmeans"`: the optimal two-means partition of the node's distinct values.
#'
#' A value below the threshold goes left. [metaforest()] always samples its thresholds.
#'
#' @param max_depth The maximum depth of a node; the root has depth 0. By default 10 for
#'   [metatree()], 30 for [metaforest()] and 3 for `simulate()`.
#' @param split_prob The prior probability that a node splits.
#' @param threshold The rule for numeric features.
#' @param feature_weights A weight for each predictor, in order or by name; those not named get 1.
#'   A predictor of weight zero is never split on, but may still be a regressor.
#' @returns A list of class `tree_prior`.
#' @seealso [simulate.tree_prior()] draws trees and data from it.
#' @examples
#' prior <- tree_prior(max_depth = 3, feature_weights = c(cyl = 5, wt = 0))
#' metatree(mpg ~ cyl + hp + wt, mtcars, prior = prior, seed = 1)
#' @export
tree_prior <- function(
  max_depth = NULL,
  split_prob = 0.75,
  threshold = c("sampled", "midpoint", "kmeans"),
  feature_weights = NULL
) {
  if (!is.null(max_depth)) {
    max_depth <- check_count(max_depth, 0, max_tree_depth)
  }
  if (!is.null(feature_weights)) {
    feature_weights <- check_numbers(feature_weights)
    if (any(feature_weights < 0)) {
      abort_metatrees("{.arg feature_weights} must not be negative.")
    }
  }
  if (!is_number(split_prob) || split_prob < 0 || split_prob > 1) {
    abort_metatrees(
      "{.arg split_prob} must be a probability from 0 to 1, not {describe_value(split_prob)}."
    )
  }
  threshold <- check_choice(threshold)
  structure(
    list(
      max_depth = max_depth,
      split_prob = as.double(split_prob),
      threshold = threshold,
      feature_weights = feature_weights
    ),
    class = "tree_prior"
  )
}

# The prior as C++ takes it, with a `max_depth` and a weight for each column of the feature matrix.
resolve_prior <- function(prior, default_depth, recipe) {
  check_class(prior, "tree_prior", "a result of `tree_prior()`")
  # Validates the fields again, since the user may have modified them.
  prior <- unclass(do.call(tree_prior, unclass(prior)))
  prior$feature_weights <- resolve_feature_weights(prior$feature_weights, recipe)
  prior$max_depth <- if (prior$split_prob == 0) 0L else prior$max_depth %||% default_depth
  prior
}

# Expands weights by predictor to weights by feature. The positive ones are scaled to a mean of 1
# over predictors, and a variable that is only a regressor gets 0.
resolve_feature_weights <- function(user_weights, recipe) {
  labels <- vapply(recipe$columns, `[[`, "", "label")[seq_len(recipe$split_variable_count)]
  user_weights <- user_weights %||% rep(1, length(labels))
  indices <- if (is.null(names(user_weights))) {
    seq_along(labels)
  } else {
    match(names(user_weights), labels)
  }
  if (length(indices) != length(user_weights) || anyNA(indices)) {
    abort_metatrees(
      "{.arg feature_weights} must be in the order of, or named by, the predictors: \\
      {.field {labels}}."
    )
  }
  weights <- numeric(length(recipe$columns))
  weights[seq_along(labels)] <- 1
  weights[indices] <- user_weights
  mean_weight <- if (any(weights > 0)) mean(weights[weights > 0]) else 1
  weights[recipe$features$variable] / mean_weight
}

#' Settings of the MCMC sampler
#'
#' By default [metatree()] runs until its chains converge or, where they cannot, until its
#' predictions are precise. Setting `burn` or `draws` fixes the length of the run.
#'
#' @section Stopping:
#' Four chains run in rounds of increasing length, and keep 1,000 draws in total. The run ends when
#' R-hat is at most 1.01 and the effective sample size is at least 400, as reported by
#' [summary()][summary.metatree]. After about one to two seconds on two threads, the criterion
#' relaxes to 1.05 and 200. The budget is counted in operations, so the seed determines the result
#' whatever the speed of the machine.
#'
#' If that criterion cannot be met, each chain restarts with 40 replicas, for 3 to 9 seconds in
#' total, or a third more if R-hat is still above 1.1. Predictions are then stable between seeds.
#' Split probabilities remain imprecise: a tree that is hard to find gets too little weight.
#'
#' Chains do not mix between trees with dozens of leaves. In that case 8 to 128 chains are annealed
#' independently and pooled, and the fit reports that they have not converged. Chains are added
#' until the Monte Carlo standard error of the predictive density is at most 5% of it, in root mean
#' square over 500 training rows (a relative fixed-width stopping rule), or the budget is spent. An
#' error of that size raises the expected CRPS by about 0.1%.
#'
#' On more than 1,500 rows, the four chains have a sixth of the usual budget, and store the
#' structures of only 200 draws. They are kept if they meet the relaxed criterion, or if R-hat is at
#' most 1.1 and their predictions meet the fixed-width rule. Otherwise chains are annealed, with a
#' fifth of the usual budget. For precise split probabilities, set `burn`, `draws` and
#' `temperatures`.
#'
#' @section Moves:
#' Both moves target the posterior over structures.
#' * `"local"` modifies the pruned tree at one node and keeps the splits below. It inserts, deletes,
#'   changes or perturbs a split, or exchanges it with those of its children. New splits are
#'   proposed from a distribution fitted to the splits accepted during burn-in. Replicas at adjacent
#'   temperatures swap by non-reversible parallel tempering, on a ladder tuned during burn-in (Syed
#'   and others, 2022). In a run of fixed length, an iteration is 24 steps, or up to 256 on small
#'   data.
#' * `"redraw"` is the move of Nakahara and others (2025): descend from the root, keep each split
#'   with its posterior probability of being used or `max_keep`, whichever is less, and otherwise
#'   redraw the subtree from the prior. An iteration is one step, and the length is always fixed.
#'   With J `temperatures`, replicas run at inverse temperatures 1/J, ..., 1 and attempt four swaps
#'   between adjacent temperatures every ten steps.
#'
#' @param burn,draws Iterations to discard and to keep, in each chain. In a run of fixed length, 100
#'   and 50 by default for local moves, and 1,000 and 500 for redraw moves.
#' @param chains The number of independent chains, which run on threads and are pooled. In a run of
#'   fixed length, 8 by default.
#' @param temperatures The number of replicas in each chain, of which the coldest is kept. In a run
#'   of fixed length, 1 by default; otherwise it is tuned.
#' @param max_keep For redraw moves. By default it is tuned during burn-in towards an acceptance
#'   rate of 0.3.
#' @param move By default `"redraw"` if `max_keep` is set or the prior's thresholds are not
#'   sampled, and otherwise `"local"`.
#' @returns A list of class `mcmc_control`.
#' @examples
#' control <- mcmc_control(burn = 200, draws = 100, chains = 2, temperatures = 4)
#' summary(metatree(dist ~ speed, cars, control = control, seed = 1))
#' @export
mcmc_control <- function(
  burn = NULL,
  draws = NULL,
  chains = NULL,
  temperatures = NULL,
  max_keep = NULL,
  move = NULL
) {
  if (!is.null(move)) {
    move <- check_choice(move, c("local", "redraw"))
  }
  if (identical(move, "local") && !is.null(max_keep)) {
    abort_metatrees("{.arg max_keep} applies only to {.code move = \"redraw\"}.")
  }
  structure(
    list(
      burn = if (!is.null(burn)) check_count(burn, 0, max_iteration_count),
      draws = if (!is.null(draws)) check_count(draws, 1, max_iteration_count),
      chains = if (!is.null(chains)) check_count(chains, 1, max_chain_count),
      temperatures = if (!is.null(temperatures)) {
        check_count(temperatures, 1, max_user_temperature_count)
      },
      max_keep = if (!is.null(max_keep)) check_fraction(max_keep),
      move = move
    ),
    class = "mcmc_control"
  )
}

# The defaults of a run of fixed length, for each move. Chosen empirically.
fixed_length_defaults <- list(
  local = list(burn = 100L, draws = 50L, chains = 8L, temperatures = 1L),
  redraw = list(burn = 1000L, draws = 500L, chains = 8L, temperatures = 1L)
)

# Fills in the defaults. `draws` stays NULL for a run until convergence, and a `max_keep` of NaN is
# tuned.
resolve_control <- function(control, prior) {
  check_class(control, "mcmc_control", "a result of `mcmc_control()`")
  # Validates the fields again, since the user may have modified them.
  control <- unclass(do.call(mcmc_control, unclass(control)))
  if (is.null(control$move)) {
    can_use_local <- prior$threshold == "sampled" && is.null(control$max_keep)
    control$move <- if (can_use_local) "local" else "redraw"
  }
  if (control$move == "redraw" || !is.null(c(control$burn, control$draws))) {
    defaults <- fixed_length_defaults[[control$move]]
    control[names(defaults)] <- Map(`%||%`, control[names(defaults)], defaults)
  }
  control$max_keep <- control$max_keep %||% NaN
  control
}
