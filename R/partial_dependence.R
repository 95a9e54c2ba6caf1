#' Partial dependence, ICE curves and marginal effects
#'
#' `partial_dependence()` estimates the mean response over the population, with one or two
#' predictors set to each value of a grid. `row_curves()` gives the fit's individual conditional
#' expectation (ICE) curve for each row. `local_slopes()` gives marginal effects: the slope of each
#' row's mean in every numeric predictor.
#'
#' Regularisation shrinks weak effects, so the average of the fit's predictions, in the column
#' `fitted`, is too flat. `partial_dependence()` debiases it with out-of-fold residuals as
#' [average_effect()] does, and that page lists the assumptions under which the curve is a causal
#' dose-response curve. For censored times it gives the restricted mean up to `horizon`. The
#' curve of a date with calendar features is not debiased, and its default grid has observed dates.
#'
#' Curves have two bands. `lower` to `upper` is the prediction interval for a new observation;
#' classes have none. `mean_lower` to `mean_upper` is the confidence interval for the curve. For an
#' ICE curve it is that of [predict()][predict.metatrees_fit]. For the population it includes the
#' sampling error of the rows. That band has its nominal coverage on average along the curve: it
#' covers less often at a sharp peak or a small step, and more often elsewhere. For the restricted
#' mean of a single row, the band is approximate: the event times are rescaled so that their mean is
#' at each limit of its own interval.
#'
#' With linear leaves, a meta-tree's marginal effect is the posterior mean of its leaves' slopes.
#' Other fits also change at their splits, so it is a central finite difference over half a standard
#' deviation of the predictor. Each slope costs two predictions, so choose a few rows if there are
#' hundreds of predictors. A date's calendar features change with it, and a step of over two weeks
#' (or days) is rounded so that the weekday (or hour) stays the same.
#'
#' @inheritParams feature_importance
#' @inheritParams average_effect
#' @param feature The name of a predictor; for `partial_dependence()`, one or two names.
#' @param newdata The rows; for `partial_dependence()`, by default the training rows. Give the
#'   training data for a column that enters the formula only inside a function, as in `poly(x, 2)`.
#' @param grid The values of `feature`; for two features, a list of two vectors. By default the
#'   levels, or 25 values over the range; for two features, 12 of each.
#' @param level The probability inside each band.
#' @param rows The number of randomly sampled rows from which `fitted`, `lower` and `upper` are
#'   computed.
#' @param outcome The classes or outcomes to report. By default all, or the second of two classes.
#'   `local_slopes()` takes one.
#' @param scale `"response"` inverts a log or square root in the formula. `partial_dependence()`
#'   then estimates the mean on that scale. An ICE curve is back-transformed, which after a log
#'   makes it a geometric mean, and `fitted` averages those.
#' @returns Curves are a data frame of `outcome`, `value`, `estimate`, `mean_lower`, `mean_upper`,
#'   `lower` and `upper`. `row_curves()` adds `row`. `partial_dependence()` adds `fitted`, and
#'   `value2` for a second feature. They have an [autoplot()][plot-effects] method.
#'
#'   `local_slopes()` gives a matrix of rows by numeric predictors, in the units of the data.
#' @examples
#' fit <- metaforest(mpg ~ wt + hp, mtcars, trees = 10, seed = 1)
#' autoplot(partial_dependence(fit, "wt", seed = 1))
#' autoplot(partial_dependence(fit, c("wt", "hp"), rows = 10, seed = 1))
#' autoplot(row_curves(fit, "hp", mtcars[c(1, 15), ]))
#' local_slopes(fit, mtcars[c(1, 15), ])
#' @order 1
#' @export
partial_dependence <- function(
  fit,
  feature,
  newdata = NULL,
  grid = NULL,
  level = 0.95,
  rows = 100,
  outcome = NULL,
  seed = NULL,
  scale = c("model", "response"),
  horizon = NULL
) {
  model <- get_model(fit, arg = "fit")
  seed <- resolve_seed(seed)
  tail_probabilities <- get_tail_probabilities(level)
  outcomes <- select_outcomes(model$response, outcome)
  estimand <- new_estimand(model, check_choice(scale), horizon)
  tables <- read_tables(model, newdata)
  table <- tables$target %||% tables$training
  features <- find_features(model, feature, table, max_features = 2)
  grid <- make_feature_grid(model, features, tables, grid)

  sampled_rows <- sample_indices(nrow(table$x), check_count(rows), seed, table$weights)
  sample_size <- length(sampled_rows)
  grid_rows <- set_feature_values(model, table, sampled_rows, features, grid)
  grid_indices <- rep(seq_len(nrow(grid)), each = sample_size)
  average_over_rows <- function(values) unname(rowsum(values, grid_indices)) / sample_size
  fitted <- average_over_rows(estimand$predict(grid_rows))
  draws <- if (estimand$has_prediction_interval) {
    draw_grid_responses(model, estimand, grid_rows, sample_size, ncol(fitted), seed)
  }
  effect_data <- if (can_debias_curve(model, features, tables)) {
    new_effect_data(model, estimand, features, grid, tables)
  }

  curves <- lapply(outcomes, function(outcome_index) {
    if (is.null(effect_data)) {
      estimate <- fitted[, outcome_index]
      confidence_band <- average_over_rows(
        compute_row_interval(model, estimand, grid_rows, outcome_index, "mean", tail_probabilities)
      )
    } else {
      range <- model$response$outcome_bounds[, outcome_index] %||% estimand$range
      estimates <- clamp(estimate_effects(effect_data, outcome_index, level, grid), range)
      estimate <- estimates[, 1]
      confidence_band <- estimates[, 2:3, drop = FALSE]
    }
    prediction_band <- if (!is.null(draws)) {
      t(apply(draws[,,, outcome_index, drop = FALSE], 2, function(values) {
        quantile(values, tail_probabilities, names = FALSE, type = estimand$quantile_type)
      }))
    }
    curve <- make_curve_table(grid[[1]], estimate, confidence_band, prediction_band)
    curve$fitted <- fitted[, outcome_index]
    if (length(features) == 2) cbind(curve[1], value2 = grid[[2]], curve[-1]) else curve
  })
  new_effect_curves(curves, model$response, estimand, feature, level)
}

# The prediction band is estimated from this many draws per grid point, and from this many of a
# meta-tree's structures. Chosen empirically.
prediction_band_draws <- 1e4
prediction_band_structures <- 100

# Returns draws of the response as an array of sampled rows by grid points by draws by outcomes.
draw_grid_responses <- function(model, estimand, grid_rows, sample_size, outcome_count, seed) {
  pred <- make_tree_predictive(thin_structures(model, prediction_band_structures), grid_rows)
  draws <- simulate(pred, ceiling(prediction_band_draws / sample_size), seed = seed)
  grid_size <- length(pred) / sample_size
  array(estimand$inverse_transform(draws), c(sample_size, grid_size, ncol(draws), outcome_count))
}

# Debiasing needs the features' training values, and a population of more than one row. It smooths
# over the features, and so would remove a calendar effect.
can_debias_curve <- function(model, features, tables) {
  if (any(vapply(features, `[[`, TRUE, "has_calendar"))) {
    return(FALSE)
  }
  is_recoverable <- all(vapply(features, is_feature_recoverable, TRUE, model, tables$training))
  if (!is_recoverable) {
    cli::cli_inform(c(
      "!" = "This is the average of the ICE curves, without the correction for shrinkage bias.",
      i = "Give the training data as {.arg newdata} to apply it."
    ))
  }
  is_recoverable && !identical(nrow(tables$target$x), 1L)
}

#' @rdname partial_dependence
#' @order 2
#' @export
row_curves <- function(
  fit,
  feature,
  newdata,
  grid = NULL,
  level = 0.95,
  outcome = NULL,
  scale = c("model", "response")
) {
  model <- get_model(fit, arg = "fit")
  tail_probabilities <- get_tail_probabilities(level)
  outcomes <- select_outcomes(model$response, outcome)
  estimand <- new_estimand(model, check_choice(scale), Inf)
  table <- encode_table(model, newdata)
  features <- find_features(model, feature, table)
  tables <- list(training = get_training_table(model), target = table)
  grid <- make_feature_grid(model, features, tables, grid)
  rows <- seq_len(nrow(table$x))
  grid_rows <- set_feature_values(model, table, rows, features, grid)
  means <- estimand$predict(grid_rows)

  curves <- lapply(outcomes, function(outcome_index) {
    compute_band <- function(of) {
      compute_row_interval(model, estimand, grid_rows, outcome_index, of, tail_probabilities)
    }
    curve <- make_curve_table(
      value = rep(grid[[1]], each = length(rows)),
      estimate = means[, outcome_index],
      confidence_band = compute_band("mean"),
      prediction_band = if (estimand$has_prediction_interval) compute_band("observation")
    )
    curve <- vctrs::vec_cbind(row = rep(rows, nrow(grid)), curve)
    vctrs::vec_slice(curve, order(curve$row))
  })
  new_effect_curves(curves, model$response, estimand, feature, level)
}

# The limits for each of the encoded `rows`; `of` is "mean" or "observation".
compute_row_interval <- function(model, estimand, rows, outcome_index, of, tail_probabilities) {
  pred <- make_tree_predictive(model, rows, of, get_category(model$response, outcome_index))
  pred <- select_outcome_distribution(get_response(pred), pred, outcome_index)
  limits <- estimand$inverse_transform(quantile(pred, tail_probabilities))
  if (of == "mean") estimand$convert_mean_limits(rows, limits) else limits
}

# Each band is a matrix of lower and upper limits; `prediction_band` may be NULL.
make_curve_table <- function(value, estimate, confidence_band, prediction_band) {
  prediction_band <- prediction_band %||% array(NA_real_, dim(confidence_band))
  data.frame(
    value,
    estimate,
    mean_lower = confidence_band[, 1],
    mean_upper = confidence_band[, 2],
    lower = prediction_band[, 1],
    upper = prediction_band[, 2],
    row.names = NULL
  )
}

# `curves` is a list of data frames, named by outcome.
new_effect_curves <- function(curves, response, estimand, feature, level) {
  names(curves) <- format_curve_outcomes(response, estimand$label, names(curves))
  vctrs::new_data_frame(
    vctrs::vec_rbind(!!!curves, .names_to = "outcome"),
    feature = feature,
    label = estimand$label,
    level = level,
    class = "effect_curves"
  )
}
