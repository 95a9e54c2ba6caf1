#' A calibrated forest of meta-trees
#'
#' The package's most accurate predictive distributions, with no tuning. It takes the same data and
#' families as [metatree()]. It is empirical Bayes, not an exact posterior: its priors and its
#' calibration are learnt from the data.
#'
#' 1. **Base learners.** Gradient-boosted piecewise-linear trees, a linear model regularised by
#'    early stopping, a Gaussian process, and the meta-trees. Classes add a small neural network,
#'    wide tables a spike-and-slab regression, ordered classes and event times an additive model,
#'    one numeric outcome with up to eight predictors a smooth additive model, event times a
#'    random survival forest, and `time` a linear model that discounts earlier rows. Each meta-tree
#'    draws its splits in proportion to their marginal likelihood, and sums over all of its
#'    prunings.
#' 2. **Cross-validation.** Rows are predicted by learners that were fitted without them.
#' 3. **Stacking** (Wolpert, 1992) weights the learners by those out-of-fold predictions.
#' 4. **Calibration** estimates each row's variance from the out-of-fold residuals. For one numeric
#'    outcome it also estimates the conditional density, from the residuals and responses of similar
#'    rows. This captures skewness, heavy tails, several modes and point masses. Where a smooth
#'    model of the location, scale and skewness predicts as well, it is used instead, so that
#'    quantiles are continuous in the predictors. That needs 120 rows, no `time` and no point
#'    masses.
#' 5. **Balancing** makes the training rows' means add up to their responses. From 4,000 rows on, an
#'    additive model of the densities' means usually predicts them directly, and each density is
#'    tilted to that mean.
#'
#' [summary()][summary.metatree] scores the out-of-fold predictions and gives the stacking weights.
#'
#' @section Cross-validation:
#' There are five folds, stratified by class, or grouped by `groups`. With `time` there are six
#' rolling-origin folds. With both, the population's folds still hold out a group whole, unless that
#' would remove over three quarters of a fold's training rows. `print()` says which folds were used.
#'
#' The folds are *nested* with `time`, and when there are fewer than 15 rows (or groups) for each
#' predictor, counting four more predictors than there are. Every learner is then tuned and fitted
#' again on each fold's training rows alone, which takes about three times as long. Otherwise each
#' fold has its own models, but the folds share early stopping and kernel hyperparameters.
#'
#' @inheritSection metatree Support and outliers
#'
#' @section Link and trends:
#' A non-negative response is fitted on a log scale if that predicts it clearly better, as with
#' series of unlike scale, or makes it linear, as with growth. `print()` says so. Predictions are
#' still for the response itself. Where both scales are plausible, as they usually are with `time`
#' or `groups`, both are fitted, which can double the time. A `support` that allows negative values
#' keeps the identity.
#'
#' A trend continues on the scale of the link, for counts, proportions, classes and event times too.
#' It is extrapolated for one range of the predictor beyond the data, and is constant after that.
#' There, and in gaps of the data, predictions widen.
#'
#' @section Groups and random intercepts:
#' `groups = id`, or `(1 | id)` in the formula, gives each group a random intercept on the scale of
#' the link. Write `(1 | school / class)` for nested factors, and `(1 | person) + (1 | item)` for
#' crossed ones. Random slopes are not supported.
#'
#' A new row of a group that was seen in training gets that group's effect, shrunk towards zero, and
#' a narrower interval. A row of a new group, or without the column, gets the population's
#' distribution. Each case has a forest of its own, which doubles the time and the size of the fit.
#' [summary()][summary.metatree] scores both, and gives the variances of the intercepts. They are
#' estimated by penalised quasi-likelihood (Breslow and Clayton, 1993), which understates them for
#' classes in groups of a few rows. Importance, effects and partial dependence are the population's.
#'
#' @section Forecasts:
#' A date or date-time also supplies its weekday, time of year and time of day, each if the training
#' rows cover two of its cycles. Times are read on the clock of the training column's time zone.
#' Importance, contributions and curves report them under the column's name. To leave them out,
#' convert the column with [as.numeric()].
#'
#' With `time`, a Kalman filter follows the level of each base learner's residuals, where they are
#' autocorrelated. A forecast then starts from the recent level, and widens with its horizon. A row
#' within the training period gets the level that the earlier rows predict. One or two abrupt,
#' lasting shifts in a numeric response are removed before the fit, unless a predictor marks them.
#' Forecasts do not allow for a further such shift, and held-out scores include their errors.
#'
#' With `groups` too, each combination of the grouping factors is a series that continues. The
#' series share the effects of the predictors. Each has its own intercept, level and noise scale,
#' and its own pattern by hour, weekday or month.
#'
#' @inheritSection metatree Weights and repeated rows
#'
#' @section Size:
#' Under 10 rows, or an effective sample size of 5, nothing is held out, and intervals are about
#' those of the responses alone. Above
#' 50,000 rows each tree sees a sample, which grows as the square root of the data, and the Gaussian
#' process sees 50,000. Stacking and calibration use up to 16,000 rows. Above 1,000 rows, two links
#' are compared on a quarter of them, within 600 to 1,500, unless there is a `time` or a random
#' intercept.
#'
#' @inheritParams metatree
#' @inheritSection metatree Predictors
#' @param leaf A family's name, as for [metatree()]. A conjugate model sets the family and the prior
#'   of each tree's root; of a regression's prior, the parts for the intercept and the noise are
#'   used.
#' @param trees The number of meta-trees. By default there are 10 to 50: more, the more they lower
#'   the out-of-fold error of the other learners.
#' @param groups Which rows are related, such as the visits of one patient: a column of `data`,
#'   which `.` then leaves out, or a vector. New rows give their group in a column of the same name.
#' @param time When each row was observed: a column of `data`, which stays among the predictors, or
#'   a vector. The later half of the rows is then held out in six parts, each predicted from the
#'   rows before it, so scores and intervals are for forecasts. This takes about three times as
#'   long.
#' @param prior A [tree_prior()] with sampled thresholds.
#' @returns A fit of class `metaforest`. It is plain R data, includes the encoded training rows, and
#'   can be saved with [saveRDS()].
#' @references Breslow, N. E. and Clayton, D. G. (1993). Approximate inference in generalized linear
#'   mixed models. *Journal of the American Statistical Association*, 88(421), 9-25.
#'
#' Wolpert, D. H. (1992). Stacked generalization. *Neural Networks*, 5(2), 241-259.
#' @seealso [predictive()], [predict()][predict.metatrees_fit], [feature_importance()], [totals].
#' @examples
#' fit <- metaforest(Ozone ~ ., airquality, seed = 1)
#' summary(fit)
#' predict(fit, airquality[1:3, ], interval = "prediction")
#'
#' # Each chick is weighed many times.
#' summary(metaforest(weight ~ Time + (1 | Chick), ChickWeight[1:150, ], trees = 10, seed = 1))
#' @export
metaforest <- function(
  formula = NULL,
  data = NULL,
  trees = NULL,
  ...,
  x = NULL,
  y = NULL,
  leaf = NULL,
  regressors = NULL,
  prior = tree_prior(),
  weights = NULL,
  groups = NULL,
  time = NULL,
  support = NULL,
  threads = NULL,
  seed = NULL
) {
  check_no_dots(...)
  trees <- if (is.null(trees)) default_tree_counts else check_count(trees, 1, 1e5)
  threads <- resolve_threads(threads)
  seed <- resolve_seed(seed)
  groups <- rlang::enquo(groups)
  weights <- rlang::enquo(weights)
  parsed_call <- parse_fit_call(formula, data, x, y, weights, regressors, groups)
  model <- new_model("metaforest", parsed_call, leaf, support, threads)
  model <- add_time(model, rlang::enquo(time), parsed_call)
  model <- add_groups(model, groups, parsed_call)
  check_regressors(regressors, model)
  model$prior <- resolve_prior(prior, 30L, model$recipe)
  if (model$prior$threshold != "sampled") {
    abort_metatrees(
      "A forest always samples its thresholds.",
      i = "Leave {.arg threshold} out of {.fn tree_prior}."
    )
  }
  report_lone_outliers(model)
  fit_model <- function(model) {
    model$level_shifts <- find_level_shifts(model$response, model)
    fit_forest(model, trees, seed, threads, is.null(regressors), reports_held_out_scores = TRUE)
  }
  conditional <- fit_conditional_forest(model, fit_model)
  model <- fit_with_best_link(model, fit_model)
  model$conditional <- conditional
  new_fit(model, normalize_call(match.call(), "metaforest", parsed_call))
}
