#' A Bayesian decision tree
#'
#' The posterior over single decision trees whose leaves are conjugate models. Tree structures are
#' sampled by MCMC, and all the prunings of each structure are summed exactly. Use it for a model
#' that can be interpreted with [map_tree()]; [metaforest()] predicts more accurately.
#'
#' @section Leaves:
#' | Response | `leaf` | Model |
#' |---|---|---|
#' | Continuous | `"linear"` (default), `"normal"` | [normal_gamma_lm()], [normal_gamma()] |
#' | Multivariate, as `cbind()` | `"linear"` (default), `"normal"` | [niw_lm()], [niw()] |
#' | Logical or two classes | `"bernoulli"` (default) | [beta_bernoulli()] |
#' | Other factors or text | `"categorical"` (default) | [dirichlet_categorical()] |
#' | Counts, optionally with `offset(log(exposure))` | `"poisson"` | [gamma_poisson()] |
#' | Event times | `"exponential"` | [gamma_exponential()] |
#' | Censored times, as [survival::Surv()] | `"survival"` (default) | Proportional hazards |
#' | `cbind(successes, failures)` | `"binomial"` | [beta_bernoulli()], overdispersed |
#'
#' If `leaf` is a name, the prior is centred on the data and its strength is chosen by empirical
#' Bayes, so the fit is invariant to units. If it is a conjugate model, `metatree()` uses that prior
#' unchanged, on unscaled data.
#'
#' Survival leaves multiply one smooth, nonparametric baseline hazard by a rate with a gamma prior.
#' They take `Surv(time, event)`, `Surv(start, stop, event)` or uncensored times; see
#' [survival_at()]. Binomial leaves estimate the correlation between the trials of a row. For an
#' ordered factor, a leaf's prior favours a common shift of all cumulative logits (proportional
#' odds), and also allows unconstrained class probabilities.
#'
#' Linear leaves regress on an intercept and the numeric predictors. If `leaf` is a name and there
#' are more than 24 numeric predictors, forward selection chooses up to 24. Splits may still use
#' every predictor.
#'
#' @section Support and outliers:
#' A quick cross-validation first predicts each response from its predictors. `print()` reports what
#' is inferred from it.
#' * **A bound** is kept only on evidence: many rows would have fallen beyond it and none did, or,
#'   for a bound at 0, the errors behave as those of counts and amounts do. The candidates are 0,
#'   the next power of ten, and an extreme value that recurs. A trend may cross an untested bound.
#' * **Values that recur** get point masses, as do ratings and whole numbers in a short range.
#' * **A value that these exclude** has a negligible probability, so its log score is finite. Only
#'   `support`, or strong evidence for a bound at 0, makes a value impossible.
#' * **An extreme response** that the predictors explain is signal. Three or more that they do not
#'   explain are a tail, which counts in the mean. One or two whose residuals are ten times all
#'   others are left out of the fit, and a message names their rows.
#'
#' @section Weights and repeated rows:
#' [hardhat::frequency_weights()] count independent observations. Of [hardhat::importance_weights()]
#' and fractional weights only the ratios matter, and the data count as their effective sample size
#' (Kish, 1965). Plain whole numbers count rows if the data can be an aggregated table. They are
#' relative if identical rows recur, or if the rows are too sparse for such counts, as in a survey.
#' A message reports an ambiguous case.
#'
#' Identical rows are independent observations where rows are dense enough to coincide by chance.
#' Otherwise they are copies, which add weight but no information, and are held out together.
#'
#' @section Adapting to the response:
#' If `leaf` is a name, the leaves adapt to the response, and `print()` reports how. A conjugate
#' model as `leaf` is used as given: no support or outlier is inferred, and whole weights count
#' rows.
#' * **A point mass**, such as zero spending, has its own probability in each leaf (a hurdle model),
#'   and the leaf's regression describes the other rows. A rating or a small count keeps its
#'   discrete support.
#' * **Skewed or heavy-tailed noise** is modelled by one mixture, fitted to leave-one-out residuals
#'   and scaled to each leaf. The leaves are fitted to winsorised responses, so that no split only
#'   isolates outliers. Predictions are then reweighted so that means add up to the responses.
#' * **An extreme outlier** in a regressor is clipped to the range of the other values, if a linear
#'   fit supports that.
#' * **Overdispersed counts** make Poisson leaves negative binomial, with one common size parameter.
#'   Their predictive distribution is the negative binomial with the exact mean and variance.
#' * **Similar leaves** of different draws are merged in a row's predictive distribution, which
#'   keeps its mean and variance.
#'
#' The first two apply to one continuous outcome. [update_posterior()] keeps all these choices,
#' except that it removes a bound that new responses exceed.
#'
#' @section Predictors:
#' Numbers, dates, times and ordered factors are split at thresholds. Other factors, text and
#' logicals are split into subsets of levels. In an ID-like column, levels with one row are pooled.
#'
#' No row is dropped for a missing predictor. In training, a missing value is replaced by the
#' column's median or gets its own level, and a column with ten or more missing values can also be
#' split on missingness. In any other column, a missing value in a new row is averaged over the
#' values of the most similar training rows, which widens the prediction. An unseen level is
#' likewise a mixture over the observed levels, and never counts as missing.
#'
#' @param formula A formula such as `y ~ .`, as for [lm()]; or the predictors, as `x`.
#' @param data A data frame; or the response, as `y`.
#' @param x,y Predictors in a data frame or matrix, and the response, in place of a formula.
#' @param leaf A family name or a conjugate model; see below. The default depends on the response.
#' @param regressors A one-sided formula, such as `~ a + b` or `~ 1`, for the slopes of linear
#'   leaves.
#' @param prior A [tree_prior()]. By default one with a `split_prob` of 0.25 for linear leaves, 0.4
#'   for others, and 0.75 for supplied `structures`.
#' @param control An [mcmc_control()].
#' @param structures Structures whose posterior weights are computed exactly, in place of sampling;
#'   see [tree_split()].
#' @param weights Frequency or importance weights; see below. May name a column of `data`, which `.`
#'   then excludes.
#' @param support The lower and upper bounds of a continuous response, such as `c(0, Inf)`. By
#'   default they are inferred from the data; `c(-Inf, Inf)` sets none. For several outcomes: one
#'   pair for all, a list of pairs named by outcome, or a matrix with a pair for each. Bounds of
#'   several outcomes are never inferred; see [predictive-verbs] for the method.
#' @param threads The number of threads; by default `getOption("metatrees.threads", 2)`. Results do
#'   not depend on it.
#' @param seed A whole number, or `NULL` to draw one from R's generator.
#' @param ... Unused.
#' @returns A fit of class `metatree`. It is plain R data, includes the encoded training rows, and
#'   can be saved with [saveRDS()].
#' @references Nakahara, Saito, Ichijo, Kazama and Matsushima (2025). Bayesian decision theory on
#'   decision trees: uncertainty evaluation and interpretability. AISTATS, PMLR 258, 1045-1053.
#' @seealso [predictive()], [predict()][predict.metatrees_fit], [summary()][summary.metatree],
#'   [update_posterior()].
#' @examples
#' fit <- metatree(Ozone ~ Temp + Wind, airquality, seed = 1)
#' fit
#' map_tree(fit)
#' hd_region(predictive(fit, airquality[1:3, ]))
#' @export
metatree <- function(
  formula = NULL,
  data = NULL,
  ...,
  x = NULL,
  y = NULL,
  leaf = NULL,
  regressors = NULL,
  prior = NULL,
  control = mcmc_control(),
  structures = NULL,
  weights = NULL,
  support = NULL,
  threads = NULL,
  seed = NULL
) {
  check_no_dots(...)
  threads <- resolve_threads(threads)
  seed <- resolve_seed(seed)
  parsed_call <- parse_fit_call(formula, data, x, y, rlang::enquo(weights), regressors)
  parsed_call$has_supplied_structures <- !is.null(structures)
  model <- new_model("metatree", parsed_call, leaf, support, threads)
  check_regressors(regressors, model)
  model <- add_effective_weights(model)
  report_lone_outliers(model)
  model <- remove_outlier_weights(model)
  prior <- prior %||% make_default_tree_prior(model, structures)
  model$prior <- resolve_prior(prior, default_metatree_depth, model$recipe)
  model$shared <- fit_shared_parameters(model$response, model, threads)
  control <- resolve_control(control, model$prior)
  has_named_regressors <- !is.null(regressors)
  if (is.null(structures)) {
    # The first check precedes the pilot chains; the second knows the number of regressors.
    check_sampler_memory(model, control)
    model <- fit_leaf_prior(model, has_named_regressors, threads)
    check_sampler_memory(model, control)
    model <- sample_tree_posterior(model, control, seed, threads)
    model$allows_misspecification <- is.null(model$leaf$conjugate_prior) &&
      get_max_misspecification(model$response) > 0
    model$merges_leaves <- is.null(model$leaf$conjugate_prior)
  } else {
    model$tree_sets <- list(encode_structures(structures, model, parsed_call))
    model$has_supplied_structures <- TRUE
    model <- fit_leaf_prior(model, has_named_regressors, threads)
    model <- update_tree_posterior(model, threads)
  }
  model$noise <- if (has_noise_mixture(model)) fit_noise_mixture(model)
  model$tilt <- fit_mean_tilt(model)
  new_fit(model, normalize_call(match.call(), "metatree", parsed_call))
}

# A meta-tree's posterior is `model$tree_sets`, with one tree set for each chain or one for all
# supplied structures. A tree set stores its structures as flat arrays of nodes (see
# read_nodes_cpp()), and for each structure:
# * `roots`: the index of its root, from 0;
# * `log_evidence`: its log marginal likelihood summed over prunings, without the base measure;
# * `weight`: its posterior probability, proportional to exp(log_base_weight + log_evidence).
# A chain's `draws` has the index of the structure at each stored MCMC draw. Those are the rows
# `model$chains$stored_draws` of its trace, or all of them if that is NULL.

default_metatree_depth <- 10L

# At a `split_prob` of 0.5 or more the branching process is critical, and sampled trees grow many
# tiny, uninformative leaves. 0.25 gives the same prior odds as 0.75 between trees without such
# leaves. Leaves without slopes need more splits; 0.4 is chosen empirically.
default_split_probs <- c(linear = 0.25, other = 0.4)

# A node whose posterior probability of being reached is below this gets no leaf model. Chosen
# empirically.
posterior_tolerances <- c(supplied = 1e-14, sampled = 1e-8)

make_default_tree_prior <- function(model, structures) {
  if (!is.null(structures)) {
    return(tree_prior())
  }
  tree_prior(split_prob = default_split_probs[[if (model$leaf$linear) "linear" else "other"]])
}

check_regressors <- function(regressors, model) {
  if (length(all.vars(regressors)) > 0 && !model$leaf$linear) {
    abort_metatrees(
      "{.arg regressors} applies only to linear leaves.",
      i = 'Omit it, or use {.code leaf = "linear"} with a numeric response.'
    )
  }
}

# A rough estimate: each draw stores a tenth of the nodes of a full tree, some with a leaf model
# that is quadratic in the record width, and sampling needs working memory for each row.
check_sampler_memory <- function(model, control) {
  row_count <- nrow(model$x)
  nodes_per_draw <- min(2 * row_count, 2^(model$prior$max_depth + 1)) / 10 + 1
  record_width <- length(model$leaf_inputs$columns) + ncol(model$rows$y) + 1
  draw_count <- if (is.null(control$draws)) {
    retained_draws[["stored"]]
  } else {
    as.double(control$chains) * control$draws
  }
  bytes_per_node <- 64 + 4 * record_width^2
  bytes_per_row <- 24 * record_width + 12 * ncol(model$x) + 8 * (control$temperatures %||% 1)
  check_memory(
    draw_count * nodes_per_draw * bytes_per_node + row_count * bytes_per_row,
    "Use fewer draws, chains or regressors, or a smaller `max_depth`."
  )
}

# Refits every node to the model's rows, and recomputes the posterior weight of each structure.
update_tree_posterior <- function(model, threads = NULL) {
  structure_source <- if (isTRUE(model$has_supplied_structures)) "supplied" else "sampled"
  refitted <- compute_tree_posterior_cpp(
    model,
    posterior_tolerances[[structure_source]],
    make_runtime_options("Computing the posterior", threads)
  )
  model$tree_sets <- Map(utils::modifyList, model$tree_sets, refitted)
  log_total_weight <- compute_log_total_weight(model)
  model$tree_sets <- lapply(model$tree_sets, function(tree_set) {
    tree_set$weight <- exp(tree_set$log_base_weight + tree_set$log_evidence - log_total_weight)
    tree_set
  })
  model
}

# Whether the structures are equally weighted MCMC draws from the current posterior.
has_chains <- function(model) !is.null(model$chains) && !isTRUE(model$is_updated)

# The field `name` of every structure, concatenated over the tree sets.
get_structure_values <- function(model, name) unlist(lapply(model$tree_sets, `[[`, name))

compute_log_total_weight <- function(model) {
  log_weights <- get_structure_values(model, "log_base_weight") +
    get_structure_values(model, "log_evidence")
  max(log_weights) + log(sum(exp(log_weights - max(log_weights))))
}
