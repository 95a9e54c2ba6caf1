#' Draws for the posterior package
#'
#' `posterior::as_draws()` gives a meta-tree's MCMC chains, posterior draws of a conjugate model's
#' parameters, or posterior predictive draws from predictive distributions or a forest. Given
#' `newdata`, every model gives posterior predictive draws. `as_draws_df()`, `as_draws_matrix()`,
#' `as_draws_array()`, `as_draws_list()` and `as_draws_rvars()` take the same arguments.
#' [hd_region()] takes any of these formats, and gives a region for each `variable`.
#'
#' Supplied structures, and those of an updated fit, have unequal weights. They are resampled to
#' 1,000 equally weighted draws.
#'
#' @param x A fit, a conjugate model, or predictive distributions.
#' @param ndraws The number of draws. A meta-tree's chains have their own length.
#' @param seed An integer, or `NULL` to draw one from R's random number generator.
#' @param newdata The rows to simulate. For a forest, the training rows by default.
#' @param ... Unused.
#' @returns `as_draws()` gives a `draws_array` or `draws_matrix`. A meta-tree's has each structure's
#'   `log_evidence` and expected number of `leaves`, and the chain's `log_likelihood`.
#' @name draws
#' @examplesIf rlang::is_installed("posterior")
#' fit <- metatree(dist ~ speed, cars, seed = 1)
#' posterior::summarise_draws(posterior::as_draws(fit))
#' hd_region(posterior::as_draws_df(fit, newdata = data.frame(speed = c(10, 20)), seed = 1))
#' @exportS3Method posterior::as_draws
as_draws.metatrees_fit <- function(x, ndraws = 1000, seed = NULL, newdata = NULL, ...) {
  if (inherits(x, "metatree") && is.null(newdata)) {
    check_no_dots(...)
    if (!missing(ndraws) || !is.null(seed)) {
      abort_metatrees(
        "A meta-tree's chains take no {.arg ndraws} or {.arg seed}.",
        i = "Supply {.arg newdata} to draw new observations, or use {.fn mcmc_control} for longer \\
        chains."
      )
    }
    return(get_chain_draws(x))
  }
  as_draws.predictive(predictive(x, newdata), ndraws, seed, ...)
}

get_chain_draws <- function(x) {
  model <- get_model(x, arg = "x")
  structure_indices <- get_structure_draw_indices(model)
  values <- list(
    log_evidence = structure_weights(x)$log_evidence[structure_indices],
    leaves = unlist(lapply(model$tree_sets, compute_expected_leaf_counts))[structure_indices]
  )
  if (has_chains(model)) {
    values$log_likelihood <- c(model$chains$trace[model$chains$stored_draws %||% TRUE, ])
  }
  posterior::as_draws_array(array(
    unlist(values),
    c(dim(structure_indices), length(values)),
    list(NULL, NULL, names(values))
  ))
}

# The index of each draw's structure in the concatenated tree sets, with a column for each chain.
get_structure_draw_indices <- function(model) {
  if (!has_chains(model)) {
    return(cbind(resample_structures(get_structure_values(model, "weight"))))
  }
  structure_counts <- lengths(lapply(model$tree_sets, `[[`, "roots"))
  offsets <- utils::head(cumsum(c(0, structure_counts)), -1)
  do.call(cbind, Map(function(tree_set, offset) tree_set$draws + offset, model$tree_sets, offsets))
}

# Systematic resampling of the normalised `weights`, in a fixed pseudo-random order.
resample_structures <- function(weights) {
  draw_count <- 1000 # The default of `ndraws`.
  quantile_levels <- (draw_permutation_cpp(draw_count, 1) - 0.5) / draw_count
  1L + findInterval(quantile_levels, cumsum(weights)[-length(weights)])
}

# The posterior expected number of leaves of each structure. Children precede their parents.
compute_expected_leaf_counts <- function(tree_set) {
  nodes <- read_nodes_cpp(tree_set, NULL)
  leaf_counts <- rep(1, length(nodes$feature))
  for (i in which(nodes$split_prob > 0)) {
    count_if_split <- leaf_counts[nodes$left[i]] + leaf_counts[nodes$right[i]]
    leaf_counts[i] <- 1 + nodes$split_prob[i] * (count_if_split - 1)
  }
  leaf_counts[tree_set$roots + 1]
}

#' @rdname draws
#' @exportS3Method posterior::as_draws
as_draws.predictive <- function(x, ndraws = 1000, seed = NULL, ...) {
  draws <- draw_observations(x, ndraws, seed, ...)
  draw_matrix <- do.call(cbind, unname(draws))
  colnames(draw_matrix) <- paste0(
    rep(names(draws), each = length(x)),
    "[",
    seq_along(x),
    "]",
    recycle0 = TRUE
  )
  posterior::as_draws_matrix(draw_matrix)
}

# For each outcome, a matrix of draws by elements.
draw_observations <- function(x, ndraws = 1000, seed = NULL, ...) {
  check_no_dots(...)
  response <- get_response(x)
  draws <- as_numeric_draws(response, simulate(x, check_count(ndraws), seed))
  outcomes <- response$outcomes %||% "y"
  draws <- array(as.double(draws), c(length(x), ndraws, length(outcomes)))
  lapply(rlang::set_names(seq_along(outcomes), outcomes), function(j) {
    t(matrix(draws[,, j], length(x), ndraws))
  })
}

#' @rdname draws
#' @exportS3Method posterior::as_draws
as_draws.conjugate_model <- function(x, ndraws = 1000, seed = NULL, newdata = NULL, ...) {
  posterior::as_draws_matrix(as_draws_rvars.conjugate_model(x, ndraws, seed, newdata, ...))
}

# These methods build rvars from arrays. From a flat format, posterior would infer the dimensions
# from variable names, which fails if the user's names contain brackets, commas or numbers.
#' @exportS3Method posterior::as_draws_rvars
as_draws_rvars.predictive <- function(x, ...) {
  posterior::as_draws_rvars(lapply(draw_observations(x, ...), posterior::rvar))
}

#' @exportS3Method posterior::as_draws_rvars
as_draws_rvars.metatrees_fit <- function(x, ..., newdata = NULL) {
  if (inherits(x, "metatree") && is.null(newdata)) {
    posterior::as_draws_rvars(as_draws.metatrees_fit(x, ...))
  } else {
    as_draws_rvars.predictive(predictive(x, newdata), ...)
  }
}

#' @exportS3Method posterior::as_draws_rvars
as_draws_rvars.conjugate_model <- function(x, ndraws = 1000, seed = NULL, newdata = NULL, ...) {
  check_no_dots(...)
  if (!is.null(newdata)) {
    return(as_draws_rvars.predictive(predictive(x, newdata), ndraws, seed))
  }
  as_rvar <- function(values) {
    posterior::rvar(if (length(dim(values)) == 3) aperm(values, c(3, 1, 2)) else values)
  }
  posterior::as_draws_rvars(lapply(draw_parameters(x, check_count(ndraws), seed), as_rvar))
}

# posterior's default methods for the other formats call as_draws() without the arguments.
make_draws_converter <- function(generic) {
  force(generic)
  function(x, ...) getExportedValue("posterior", generic)(posterior::as_draws(x, ...))
}

#' @exportS3Method posterior::as_draws_df
as_draws_df.metatrees_fit <- make_draws_converter("as_draws_df")
#' @exportS3Method posterior::as_draws_df
as_draws_df.predictive <- make_draws_converter("as_draws_df")
#' @exportS3Method posterior::as_draws_df
as_draws_df.conjugate_model <- make_draws_converter("as_draws_df")
#' @exportS3Method posterior::as_draws_matrix
as_draws_matrix.metatrees_fit <- make_draws_converter("as_draws_matrix")
#' @exportS3Method posterior::as_draws_matrix
as_draws_matrix.predictive <- make_draws_converter("as_draws_matrix")
#' @exportS3Method posterior::as_draws_matrix
as_draws_matrix.conjugate_model <- make_draws_converter("as_draws_matrix")
#' @exportS3Method posterior::as_draws_array
as_draws_array.metatrees_fit <- make_draws_converter("as_draws_array")
#' @exportS3Method posterior::as_draws_array
as_draws_array.predictive <- make_draws_converter("as_draws_array")
#' @exportS3Method posterior::as_draws_array
as_draws_array.conjugate_model <- make_draws_converter("as_draws_array")
#' @exportS3Method posterior::as_draws_list
as_draws_list.metatrees_fit <- make_draws_converter("as_draws_list")
#' @exportS3Method posterior::as_draws_list
as_draws_list.predictive <- make_draws_converter("as_draws_list")
#' @exportS3Method posterior::as_draws_list
as_draws_list.conjugate_model <- make_draws_converter("as_draws_list")
