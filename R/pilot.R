# The pilot is a quick cross-validation of the response, by boosting and a linear model
# (src/core/ensemble/pilot.h). Both tree functions use it to judge a response given its predictors:
# to find outliers (R/outliers.R) and bounds (R/bounds.R), and to choose the link (R/link.R).

# All of these settings are chosen empirically.
pilot_rule <- list(
  min_rows = 10, # With fewer, every prediction is the median.
  max_random_rows = 2000,
  extreme_rows = 20, # At each end of the response. They are always in the sample.
  max_relative_distance = 1e4, # From the median. Keeps single precision meaningful.
  blend_fractions = seq(0, 1, 0.25),
  # The typical error is this quantile of the absolute residuals: overall, and in bins of
  # predictions.
  error_probability = 0.9,
  min_bin_rows = 40,
  max_bin_count = 10,
  clip_threshold = 5 # In typical errors.
)

# Adds what the training rows show of the response: `rows$is_outlier`, and for one continuous
# outcome its support and link. `bounds` is NULL or the user's.
screen_response <- function(response, model, bounds) UseMethod("screen_response")

#' @export
screen_response.metatrees_response <- function(response, model, bounds) model

# Cross-validates `y`, which has a value for each of the model's rows. Returns, for a sample:
# * `rows`: their indices, in which a row with a frequency weight recurs;
# * `y` and `weights`, which make the sample represent all the observations;
# * `predictions`: a column for each learner, and `location`, their best blend;
# * `error`: the typical absolute residual, and `clipped_y`, which is winsorised by it;
# and the `feature_importance`. `unique_rows` is from deduplicate_rows().
run_pilot <- function(model, y, unique_rows) {
  pilot <- sample_pilot_rows(y, unique_rows)
  fitted <- predict_pilot(model, pilot$rows, pilot$y, pilot$training_weights)
  pilot <- c(pilot, fitted)
  pilot$error <- compute_typical_errors(pilot$y - pilot$location, pilot$location, pilot$y)
  limit <- pilot_rule$clip_threshold * pilot$error
  pilot$clipped_y <- pmin(pmax(pilot$y, pilot$location - limit), pilot$location + limit)
  pilot
}

sample_pilot_rows <- function(y, unique_rows) {
  sample <- sample_with_extremes(
    y[unique_rows$rows],
    pilot_rule$max_random_rows,
    pilot_rule$extreme_rows
  )
  rows <- unique_rows$rows[sample$indices]
  weights <- unique_rows$weights[sample$indices]
  list(
    rows = rows,
    y = y[rows],
    training_weights = weights,
    weights = sample$multipliers * (weights %||% 1)
  )
}

# Returns the out-of-fold `predictions` of `y`, the `linear` model's, their blend `location`, and
# the `feature_importance`.
predict_pilot <- function(model, rows, y, weights) {
  centre <- compute_approximate_median(y)
  distances <- abs(y - centre)
  if (length(rows) < pilot_rule$min_rows || ncol(model$x) == 0 || all(distances == 0)) {
    location <- rep(centre, length(rows))
    return(list(predictions = cbind(location), location = location, feature_importance = 0))
  }
  limit <- pilot_rule$max_relative_distance * stats::median(distances[distances > 0])
  y <- clamp(y, centre + c(-limit, limit))
  spec <- list(
    x = model$x[rows, , drop = FALSE],
    level_counts = model$level_counts,
    allows_split = rep(1L, ncol(model$x)),
    allows_slope = rep(1L, ncol(model$x)),
    y = y,
    weights = weights,
    cluster_ids = seq_along(rows) - 1L
  )
  fitted <- cross_validate_pilot_cpp(spec, make_runtime_options("Screening the response"))
  fitted$predictions <- matrix(fitted$predictions, length(rows))
  fitted$linear <- fitted$predictions[, fitted$is_parametric == 1]
  fractions <- pilot_rule$blend_fractions
  blends <- cbind(fitted$predictions[, fitted$is_parametric == 0], fitted$linear) %*%
    rbind(fractions, 1 - fractions)
  # Rounding lets the first blend win a tie in any units.
  losses <- colSums((weights %||% 1) * abs(y - blends))
  fitted$location <- blends[, which.min(round(losses / sum(distances), 6))]
  fitted
}

# For each row, the larger of the typical absolute residual of all rows and that of rows with a
# similar `location`. Rows at the median of `y` are left out, since they may be a point mass.
compute_typical_errors <- function(residuals, location, y) {
  rule <- pilot_rule
  is_used <- y != compute_approximate_median(y)
  if (!any(is_used)) {
    return(numeric(length(y)))
  }
  errors <- abs(residuals[is_used])
  compute_error <- function(errors) stats::quantile(errors, rule$error_probability, names = FALSE)
  bin_count <- clamp(length(errors) %/% rule$min_bin_rows, c(1, rule$max_bin_count))
  breaks <- stats::quantile(location[is_used], seq_len(bin_count - 1) / bin_count, names = FALSE)
  bins <- factor(findInterval(location, breaks))
  local_errors <- tapply(errors, bins[is_used], compute_error)[bins]
  pmax(as.vector(local_errors), compute_error(errors), na.rm = TRUE)
}

# `y` at all of the model's rows, winsorised as the pilot's sample is, or else to that sample's
# range.
winsorise_by_pilot <- function(y, pilot) {
  clipped_y <- clamp(y, range(pilot$clipped_y))
  clipped_y[pilot$rows] <- pilot$clipped_y
  clipped_y
}
