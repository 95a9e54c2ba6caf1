# Successes out of a number of trials. The encoded columns are the proportion of successes and the
# number of trials, so the first has the same mean as a single trial.

# Integers up to this are exact in a double, with room for sums.
max_trial_count <- 1e15

#' @export
get_class_hierarchy.response_binomial <- function(response) c("binomial", "counts", "univariate")

# Encoding -----------------------------------------------------------------------------------------

is_binomial_matrix <- function(values) {
  NCOL(values) == 2 && !inherits(values, "Surv") && is.numeric(as.matrix(values))
}

#' @export
screen_response.response_binomial <- function(response, model, bounds) model

#' @export
encode_response.response_binomial <- function(response, values) {
  if (NCOL(values) == 1 && (is.logical(values) || all(values %in% c(0, 1, NA)))) {
    values <- cbind(as.double(values), 1 - values)
  }
  if (!is_binomial_matrix(values)) {
    abort_metatrees(
      "The response {.field {response$label}} must be two columns of counts.",
      i = "Write {.code cbind(successes, failures)}."
    )
  }
  count_response <- list(type = "counts", label = response$label)
  successes <- read_response(values[, 1], count_response)[, 1]
  failures <- read_response(values[, 2], count_response)[, 1]
  trials <- successes + failures
  cbind(ifelse(trials > 0, successes / trials, NA), trials, deparse.level = 0)
}

#' @export
get_response_width.response_binomial <- function(response) 2

# Trial counts of predictives ----------------------------------------------------------------------

# The trials that a predictive's `view` is for: its `size`, else the observed counts, else one.
get_trial_counts <- function(view) {
  trials <- view$size %||% if (is.matrix(view$observed)) view$observed[, 2] else 1
  as.double(replace(trials, is.na(trials), 1))
}

# Converts `pred` to distributions of the number of successes in `size` trials. Observed responses
# are kept only if they have that number of trials.
set_trial_counts <- function(pred, size) {
  size <- rep_len(size, length(pred))
  suffix <- if (vctrs::vec_unique_count(size) == 1) paste(" in", format_quantity(size[1], "trial"))
  response <- list(type = "counts", label = paste0("successes", suffix))
  map_views(pred, response, function(view, source_rows, element_indices) {
    view$trials <- get_trial_counts(list(size = size[element_indices]))
    observed <- if (is.matrix(view$observed)) view$observed[source_rows, , drop = FALSE]
    has_same_trials <- !is.null(observed) && all(observed[, 2] == view$trials, na.rm = TRUE)
    view$observed <- if (has_same_trials) count_successes(observed)
    view
  })
}

count_successes <- function(y) cbind(round(y[, 1] * y[, 2]))

# Applies the `size` argument of predictive().
apply_size_argument <- function(pred, size) {
  if (is.null(size)) {
    return(pred)
  }
  if (!inherits(get_response(pred), "response_binomial")) {
    abort_metatrees(
      "{.arg size} applies only to new observations of {.code cbind(successes, failures)}."
    )
  }
  size <- check_size(size, length(pred))
  set_trial_counts(if (length(pred) == 1) rep(pred, length(size)) else pred, size)
}

check_size <- function(size, row_count) {
  is_valid <- is.numeric(size) &&
    !anyNA(size) &&
    all(size >= 0 & size <= max_trial_count & size == round(size))
  is_recyclable <- length(size) > 0 && (row_count == 1 || length(size) %in% c(1, row_count))
  if (!is_valid || !is_recyclable) {
    abort_metatrees(
      "{.arg size} must be a whole number of trials, or one for each of the {row_count} row{?s}, \\
      not {describe_value(size)}."
    )
  }
  as.double(size)
}

# Fitting the leaves -------------------------------------------------------------------------------

#' @export
make_pooled_family_spec.response_binomial <- function(response, model, weights, strength) {
  y <- model$rows$y
  counts <- colSums(weights * y[, 2] * cbind(1 - y[, 1], y[, 1]))
  list(family_name = "categorical", alpha = strength * proportions(counts + 1))
}

# Unlike counts, trials have no dispersion in their prior: the shared correlation models it.
#' @export
tune_leaf_prior.response_binomial <- function(response, model, trees, split_prob) {
  tune_prior_strength(model, trees, split_prob)
}

# The seed is fixed, so that the posterior that metatree() samples does not depend on its `seed`.
#' @export
fit_shared_parameters.response_binomial <- function(response, model, threads) {
  list(correlation = estimate_pilot_correlation(model, seed = 0, threads))
}

#' @export
get_max_misspecification.response_binomial <- function(response) {
  max_probability_misspecification
}

# The beta-binomial variance of a proportion.
#' @export
compute_noise_variance.response_binomial <- function(
  response,
  model,
  rows,
  y,
  index,
  mean_moments
) {
  trials <- y[, 2]
  compute_bernoulli_variance(mean_moments) * (1 + (trials - 1) * model$shared$correlation) / trials
}

# Predicting and scoring ---------------------------------------------------------------------------

#' @export
predict_point.response_binomial <- function(response, pred, type) mean(set_trial_counts(pred, 1))

#' @export
predict_interval.response_binomial <- function(response, pred, tail_probabilities) {
  NextMethod() / get_sources(pred)[[1]]$view$trials
}

#' @export
align_observed_response.response_binomial <- function(response, pred, y) {
  if (length(pred) == 1 && vctrs::vec_unique_count(y[, 2]) > 1) {
    pred <- rep(pred, nrow(y))
  }
  list(pred = set_trial_counts(pred, y[, 2]), y = count_successes(y))
}

#' @export
score_rows.response_binomial <- function(response, pred, y, level, weights = NULL) {
  aligned <- align_observed_response(response, pred, y)
  score_rows(get_response(aligned$pred), aligned$pred, aligned$y, level)
}

#' @export
compute_residuals.response_binomial <- function(response, pred, y, type) {
  fitted <- mean(set_trial_counts(pred, 1))
  residuals <- compute_glm_residuals(y[, 1], fitted, type, stats::binomial())
  weight_residuals(residuals, type, y[, 2])
}

# Printing -----------------------------------------------------------------------------------------

#' @export
describe_shared_parameters.response_binomial <- function(response, model) {
  correlation <- get_trial_correlation(model) %||% 0
  if (correlation > 0) {
    paste(
      "Overdispersed: trials within a row have a correlation of",
      format_significant(correlation, 2)
    )
  }
}

# Each posterior starts with the pseudo-counts of failures and of successes.
#' @export
describe_leaf_posteriors.response_binomial <- function(
  response,
  model,
  posteriors,
  pred,
  regressors
) {
  failures <- get_posterior_elements(posteriors, 1)
  successes <- get_posterior_elements(posteriors, 2)
  list(text = paste("probability", format_fixed(successes / (failures + successes), 3)))
}

#' @export
format_mean_label.response_binomial <- function(response, category) {
  paste("probability of success in", response$label)
}

# The ensemble -------------------------------------------------------------------------------------

#' @export
describe_likelihood.response_binomial <- function(response, model) {
  prior <- get_user_root_prior(model)
  settings <- list(
    class_count = 2L,
    has_user_prior = !is.null(prior),
    root_concentrations = as.double(prior$alpha),
    estimates_correlation = can_estimate_correlation(model)
  )
  list(name = "binomial", settings = settings)
}

# A prior given as `leaf` is for independent trials, and a single trial has no correlation.
can_estimate_correlation <- function(model) {
  is.null(model$leaf$conjugate_prior) && any(model$rows$y[, 2] != 1)
}

# The intraclass correlation of binomial trials for metatree(), from a small forest.
estimate_pilot_correlation <- function(model, seed, threads) {
  if (!can_estimate_correlation(model)) {
    return(0)
  }
  model$prior <- NULL
  get_trial_correlation(fit_forest(model, tree_count = 10L, seed, threads))
}

# Of a forest or of a meta-tree.
get_trial_correlation <- function(model) {
  model$ensemble$calibrator$correlation %||% model$shared$correlation
}
