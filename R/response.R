# The response interface: all behaviour that depends on the type of the response.
#
# A response is a list that records how to encode more values of the same variable and how to label
# predictions. Its `type` determines its S3 classes, and each R/response-*.R file implements the
# generics below for one class:
#
#   continuous    one real outcome               inherits gaussian, univariate
#   multivariate  several real outcomes          inherits gaussian
#   counts        non-negative integers          inherits univariate
#   binomial      successes out of trials        inherits counts, univariate
#   event_time    possibly censored times        inherits univariate
#   categorical   classes
#   ordinal       three or more ordered classes  inherits categorical
#
# All inherit `metatrees_response`, whose methods here are the defaults. A new type needs a file
# with its methods, and a line in `leaf_response_types` for the `leaf` name that selects it.
#
# More generics are declared, with their methods, in:
#
#   R/response-properties.R      offsets, scale and support
#   R/response-estimands.R       targets of effects and explanations
#   R/response-predictive.R      statistics, draws and regions of a predictive vector
#   R/response-totals.R          joint draws, totals and affine maps
#   R/response-plots.R           axes and layers
#   R/response-distributional.R  conversion to the distributional package
#   R/response-univariate.R      the width of a region
#   R/pilot.R                    outliers, support and link, given the predictors
#   R/level-shifts.R             level shifts in time
#   R/mean-balance.R             the predicted and the observed mean
#   R/importance.R               the loss of permutation importance
#
# Throughout, `values` are responses as the user supplied them, `y` is their encoding from
# read_response(), and `pred` is a predictive vector with an element for each row of `y`.

# Selecting and constructing a response ------------------------------------------------------------

# The response type of each `leaf` name.
leaf_response_types <- c(
  linear = "continuous",
  normal = "continuous",
  bernoulli = "categorical",
  categorical = "categorical",
  poisson = "counts",
  binomial = "binomial",
  exponential = "event_time",
  survival = "event_time"
)

# The `leaf` name to use when the user gives none.
choose_default_leaf <- function(values) {
  if (inherits(values, "Surv")) {
    return("survival")
  }
  if (NCOL(values) == 1 && (is.logical(values) || is.factor(values) || is.character(values))) {
    levels <- if (is.factor(values)) setdiff(levels(values), "") else get_observed_levels(values)
    return(if (length(levels) == 2) "bernoulli" else "categorical")
  }
  if (is_binomial_matrix(values)) {
    values <- as.matrix(values)
    if (all(values >= 0 & values == round(values), na.rm = TRUE)) {
      abort_metatrees(
        "The response is two columns of non-negative integers, which could be successes and \\
        failures or two outcomes.",
        i = 'For two numeric outcomes, set {.code leaf = "linear"}.',
        i = 'For successes and failures, set {.code leaf = "binomial"}.'
      )
    }
  }
  "linear"
}

# Creates the response of a `type` from its first `values`. `label` names it in output. `levels` are
# the class labels that the model requires, or only their number.
describe_response <- function(values, type, label, levels = NULL) {
  # A two-class family also accepts cbind(successes, failures).
  if (identical(levels, 2L) && is_binomial_matrix(values)) {
    type <- "binomial"
  }
  response <- list(type = type, label = label)
  response$is_surv <- if (inherits(values, "Surv")) TRUE
  as_response(record_encoding(as_response(response), values, levels))
}

# Sets the classes of a list that has at least a `type`.
as_response <- function(response) {
  class(response) <- paste0("response_", response$type)
  class(response) <- c(paste0("response_", get_class_hierarchy(response)), "metatrees_response")
  response
}

# The class of the response and then those that it inherits, without the prefix "response_".
get_class_hierarchy <- function(response) UseMethod("get_class_hierarchy")

# Adds the fields needed to encode later values as these `values` are: levels, units or names.
record_encoding <- function(response, values, levels) UseMethod("record_encoding")

# Adds the fields that depend on a tree model's `leaf`, from resolve_leaf().
adapt_response_to_leaf <- function(response, leaf) UseMethod("adapt_response_to_leaf")

#' @export
adapt_response_to_leaf.metatrees_response <- function(response, leaf) response

# Adds the support of the response. `support` is NULL or the user's bounds, and `infer` says whether
# the rest is inferred: here from the training `rows`, or later by screen_response().
fit_support <- function(response, rows, support, infer) UseMethod("fit_support")

#' @export
fit_support.metatrees_response <- function(response, rows, support, infer) {
  if (!is.null(support) && !isTRUE(all(support[1] <= 0, support[2] == Inf))) {
    abort_metatrees(
      "{.arg support} applies only to one numeric outcome with normal or linear leaves.",
      i = "Omit it: every other family has a fixed support."
    )
  }
  response
}

# Encoding -----------------------------------------------------------------------------------------

# Encodes `values` as a numeric matrix of get_response_width() columns, with NA where missing.
read_response <- function(values, response) {
  if (is.data.frame(values) && is.null(response$outcomes) && length(values) == 1) {
    values <- values[[1]]
  }
  encode_response(as_response(response), values)
}

encode_response <- function(response, values) UseMethod("encode_response")

# Converts draws or observations from their encoding to the type that the user supplied.
decode_response <- function(response, values) UseMethod("decode_response")

#' @export
decode_response.metatrees_response <- function(response, values) values

get_response_width <- function(response) UseMethod("get_response_width")

#' @export
get_response_width.metatrees_response <- function(response) max(1, length(response$outcomes))

# Appends columns of zeros to `y` if fit_support() has increased the width of the response.
pad_response <- function(response, y) {
  missing_width <- get_response_width(response) - ncol(y)
  if (missing_width > 0) cbind(y, matrix(0, nrow(y), missing_width)) else y
}

# Which rows of `y` have a response and a positive weight. Reports those with a missing response.
find_usable_rows <- function(y, weights) {
  is_complete <- if (anyNA(y)) stats::complete.cases(y) else rep(TRUE, nrow(y))
  if (!all(is_complete)) {
    cli::cli_inform(
      c(i = "Omitted {sum(!is_complete)} row{?s} with a missing response."),
      class = "metatrees_missing_response"
    )
  }
  if (is.null(weights)) is_complete else is_complete & weights > 0
}

# Which rows of `y` are right-censored.
is_censored <- function(response, y) UseMethod("is_censored")

#' @export
is_censored.metatrees_response <- function(response, y) logical(nrow(y))

# The `values` at which the user evaluates a distribution, as the numbers that C++ takes.
# `method` is "density" or "cdf", and `arg` names the argument in error messages.
encode_query_values <- function(response, values, method, arg) UseMethod("encode_query_values")

# The results of `method`, such as "mean" or "quantile", on the user's scale. Raises an error if the
# response does not have that statistic.
decode_query_results <- function(response, values, method) UseMethod("decode_query_results")

# An `index` selects one class or one outcome. This returns it if it selects a class, else NULL.
get_category <- function(response, index) UseMethod("get_category")

#' @export
get_category.metatrees_response <- function(response, index) NULL

# The values in `y` whose expectation is the mean of class or outcome `index`, on the encoded scale.
# Effects use get_observed_outcome().
get_outcome_values <- function(response, y, index) UseMethod("get_outcome_values")

#' @export
get_outcome_values.metatrees_response <- function(response, y, index) y[, index]

# Valid `values` for `row_count` rows, for use with zero weights.
make_placeholder_values <- function(response, row_count) UseMethod("make_placeholder_values")

#' @export
make_placeholder_values.metatrees_response <- function(response, row_count) {
  outcomes <- response$outcomes
  matrix(1, row_count, max(1, length(outcomes)), dimnames = list(NULL, outcomes))
}

# Fitting the leaves -------------------------------------------------------------------------------

# Whether metatree() can fit the response, which requires a conjugate family. A class that returns
# FALSE is supported only by metaforest().
supports_metatree <- function(response) UseMethod("supports_metatree")

#' @export
supports_metatree.metatrees_response <- function(response) TRUE

check_metatree_response <- function(response) {
  if (!supports_metatree(response)) {
    abort_metatrees(
      "{.fn metatree} does not support a response of type {.val {response$type}}.",
      i = "Use {.fn metaforest}."
    )
  }
}

# The family specification for make_pooled_prior(), before shared parameters are added.
make_pooled_family_spec <- function(response, model, weights, strength) {
  UseMethod("make_pooled_family_spec")
}

# The family specification of a meta-tree's leaves that maximises the evidence of `trees`, or a
# default if `trees` is NULL. A `split_prob` of 1 means that the trees are already pruned.
tune_leaf_prior <- function(response, model, trees, split_prob) UseMethod("tune_leaf_prior")

#' @export
tune_leaf_prior.metatrees_response <- function(response, model, trees, split_prob) {
  tune_prior_strength(model, trees, split_prob)
}

# The parameters that all leaves of a meta-tree share; NULL if there are none.
fit_shared_parameters <- function(response, model, threads) {
  UseMethod("fit_shared_parameters")
}

#' @export
fit_shared_parameters.metatrees_response <- function(response, model, threads) NULL

# New shared parameters given the trees of `pilot_model`; NULL to keep the current ones.
# `pilot_model` is expensive to compute, so a method that returns NULL must not evaluate it.
refit_shared_parameters <- function(response, leaf, pilot_model, threads) {
  UseMethod("refit_shared_parameters")
}

#' @export
refit_shared_parameters.metatrees_response <- function(response, leaf, pilot_model, threads) NULL

# Whether a meta-tree may replace its leaves' normal noise by a mixture.
supports_noise_mixture <- function(response) UseMethod("supports_noise_mixture")

#' @export
supports_noise_mixture.metatrees_response <- function(response) FALSE

# The upper bound on the ratio of R/misspecification.R; 0 disables that correction. At 1, all the
# residual variance is attributed to misspecification.
get_max_misspecification <- function(response) UseMethod("get_max_misspecification")

#' @export
get_max_misspecification.metatrees_response <- function(response) 1

# The variance of class or outcome `index` about its true mean, at the encoded `rows` whose
# responses are `y`. `mean_moments` has the posterior mean and variance of that true mean.
compute_noise_variance <- function(response, model, rows, y, index, mean_moments) {
  UseMethod("compute_noise_variance")
}

#' @export
compute_noise_variance.metatrees_response <- function(
  response,
  model,
  rows,
  y,
  index,
  mean_moments
) {
  predict_moments(model, rows, index, "observation")$variance - mean_moments$variance
}

# Predicting ---------------------------------------------------------------------------------------

# Checks the `type` and `interval` arguments of predict().
check_prediction_type <- function(response, type, interval) UseMethod("check_prediction_type")

#' @export
check_prediction_type.metatrees_response <- function(response, type, interval) {
  if (type != "response") {
    abort_metatrees("{.code type = \"{type}\"} needs a categorical response.")
  }
}

# The result of predict() without an interval.
predict_point <- function(response, pred, type) UseMethod("predict_point")

#' @export
predict_point.metatrees_response <- function(response, pred, type) {
  if (is_back_transformed(pred)) median(pred) else mean(pred)
}

# The result of predict() with an interval between the two quantiles in `tail_probabilities`.
predict_interval <- function(response, pred, tail_probabilities) UseMethod("predict_interval")

#' @export
predict_interval.metatrees_response <- function(response, pred, tail_probabilities) {
  queries <- c(if (is_back_transformed(pred)) "quantile" else "mean", "quantile", "quantile")
  intervals <- evaluate_predictive(pred, queries, rbind(c(0.5, tail_probabilities)))
  colnames(intervals) <- c("fit", "lwr", "upr")
  intervals
}

# The named list of columns that augment() adds, other than `.predictive`.
make_augment_columns <- function(response, pred, tail_probabilities) {
  UseMethod("make_augment_columns")
}

#' @export
make_augment_columns.metatrees_response <- function(response, pred, tail_probabilities) {
  list(.fitted = if (is_back_transformed(pred)) median(pred) else mean(pred))
}

# The result of hd_region(), from a table of the `intervals` of each row on the encoded scale.
as_region <- function(response, pred, intervals) UseMethod("as_region")

#' @export
as_region.metatrees_response <- function(response, pred, intervals) {
  new_region(vctrs::vec_slice(intervals, order(intervals$row)), response)
}

# The result of simulate(), from an array of joint draws: rows by draws by outcomes.
as_simulation_table <- function(response, draws) UseMethod("as_simulation_table")

#' @export
as_simulation_table.metatrees_response <- function(response, draws) {
  columns <- lapply(seq_len(ncol(draws)), function(j) decode_response(response, draws[, j, 1]))
  names(columns) <- make_simulation_names(draws)
  vctrs::new_data_frame(columns, n = nrow(draws))
}

# Scoring ------------------------------------------------------------------------------------------

# A list of `pred` and `y`, converted so that `pred` is the distribution of the first column of `y`.
align_observed_response <- function(response, pred, y) UseMethod("align_observed_response")

#' @export
align_observed_response.metatrees_response <- function(response, pred, y) list(pred = pred, y = y)

# The data frame of scores that assess() returns.
score_rows <- function(response, pred, y, level, weights = NULL) UseMethod("score_rows")

# The log predictive density or probability of each row of `y`.
compute_log_likelihoods <- function(response, pred, y) UseMethod("compute_log_likelihoods")

#' @export
compute_log_likelihoods.metatrees_response <- function(response, pred, y) {
  evaluate_predictive(pred, "log_density", y[, 1, drop = FALSE])[, 1]
}

# The lower and upper limits of each row's probability integral transform, as two columns. They
# differ at a point mass or a censored time.
compute_pit_range <- function(response, pred, y) UseMethod("compute_pit_range")

#' @export
compute_pit_range.metatrees_response <- function(response, pred, y) {
  results <- evaluate_predictive(pred, c("cdf", "mass"), y[, 1, drop = FALSE])
  cbind(results[, 1] - results[, 2], results[, 1])
}

# The mean probability `mass` of the regions at `level`, and the fraction of `y` `covered` by them.
compute_region_coverage <- function(response, pred, y, level) UseMethod("compute_region_coverage")

#' @export
compute_region_coverage.metatrees_response <- function(response, pred, y, level) {
  region <- hd_region(pred, level)
  observed <- if (is_joint(pred)) y else decode_response(response, y[, 1])
  data.frame(
    mass = compute_mean_mass(region, pred),
    covered = stats::weighted.mean(covers(region, observed), get_score_weights(pred))
  )
}

compute_mean_mass <- function(region, pred) {
  min(sum(region$mass * proportions(get_score_weights(pred))[region$row]), 1)
}

# Unweighted residuals of a `type` that residuals.glm() accepts.
compute_residuals <- function(response, pred, y, type) UseMethod("compute_residuals")

#' @export
compute_residuals.metatrees_response <- function(response, pred, y, type) {
  compute_glm_residuals(if (is_joint(pred)) y else y[, 1], mean(pred), type, stats::gaussian())
}

# The autoplot() types that compare predictions with observations.
list_calibration_plots <- function(response) UseMethod("list_calibration_plots")

# Printing -----------------------------------------------------------------------------------------

# Lines for print() on the inferred support.
describe_support <- function(response) UseMethod("describe_support")

#' @export
describe_support.metatrees_response <- function(response) NULL

# Lines for print() on the parameters that all leaves share.
describe_shared_parameters <- function(response, model) UseMethod("describe_shared_parameters")

#' @export
describe_shared_parameters.metatrees_response <- function(response, model) NULL

# For map_tree(): a list of the `text` that describes each node, and any `coefficients`. Each node
# has an element of `posteriors` (its hyperparameters), of `pred`, and of `regressors` (a matrix).
describe_leaf_posteriors <- function(response, model, posteriors, pred, regressors) {
  UseMethod("describe_leaf_posteriors")
}

# A short string for each distribution, and the legend that explains those strings.
format_distributions <- function(response, pred, digits) UseMethod("format_distributions")
format_legend <- function(response) UseMethod("format_legend")

# The label of the mean. For classes, the mean is the probability of class number `category`.
format_mean_label <- function(response, category) UseMethod("format_mean_label")

#' @export
format_mean_label.metatrees_response <- function(response, category) {
  paste("mean of", response$label)
}

# The ensemble -------------------------------------------------------------------------------------

# Returns the `name` of a response type in src/core/ensemble/response_types.cpp, and the `settings`
# that its likelihood and calibrator read in configure().
describe_likelihood <- function(response, model) UseMethod("describe_likelihood")
