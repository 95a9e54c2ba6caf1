# The treatment of outliers. A response is judged by its out-of-fold residual:
#
# * One that the predictors explain is signal.
# * One or two isolated ones are probably errors. find_lone_outliers() marks them in
#   `rows$is_outlier`, and they are left out of the fit.
# * Several are a tail. They are winsorised for the base learners (src/core/data/outliers.h) or the
#   leaves (clip_responses()), and return in the predictive distribution: in a forest's tail model
#   (src/core/calibration/tail_model.h), or a meta-tree's noise mixture.
#
# A predictor has no residual, so winsorise_predictor() judges it by its own distribution.

# All of these settings are chosen empirically.
outlier_rule <- list(
  max_lone_count = 2,
  rows_per_extreme_value = 400, # At most one value of a predictor in this many is extreme.
  min_distance_ratio = 10, # Between the distances of an outlier and of the next value.
  min_inlier_count = 10, # Rows other than the median that must remain.
  neighbour_count = 12
)
negligible_weight <- 1e-6
max_regressor_clipping_loss <- 3 # In log evidence.
clip_thresholds <- c(lenient = 4, strict = 1.8) # In predictive standard deviations.
min_clipping_rows <- 30

# The indices of the `distances`, at most `max_count`, that lie beyond a jump by a factor of
# `min_distance_ratio`. Even Cauchy samples seldom have such a jump, and then only at the maximum.
find_distances_beyond_jump <- function(distances, max_count) {
  max_count <- min(max_count, sum(distances > 0) - outlier_rule$min_inlier_count)
  if (max_count < 1) {
    return(integer())
  }
  first_rank <- length(distances) - max_count
  largest <- sort(sort.int(distances, partial = first_rank)[first_rank:length(distances)])
  precedes_jump <- largest[-1] / outlier_rule$min_distance_ratio > largest[-length(largest)]
  which(distances > min(Inf, largest[c(precedes_jump, FALSE)]))
}

# Predictors ---------------------------------------------------------------------------------------

# Clips the extreme values of a predictor to the range of its other values.
winsorise_predictor <- function(x) {
  max_count <- ceiling(length(x) / outlier_rule$rows_per_extreme_value)
  clip_to_others(x, find_distances_beyond_jump(abs(x - compute_approximate_median(x)), max_count))
}

clip_to_others <- function(values, indices) {
  if (length(indices) > 0) clamp(values, range(values[-indices])) else values
}

winsorise_columns <- function(x) {
  x[] <- vapply(seq_len(ncol(x)), function(j) winsorise_predictor(x[, j]), numeric(nrow(x)))
  x
}

# Responses ----------------------------------------------------------------------------------------

# Runs a pilot for each column of `y`, and marks the lone outliers in `model$rows$is_outlier`.
# Returns that `model`, and the `pilots` of the other rows.
screen_outliers <- function(model, y) {
  unique_rows <- deduplicate_rows(model, seed = 0)
  representative_rows <- unique_rows$representative_rows
  run_pilots <- function() {
    lapply(seq_len(ncol(y)), function(j) run_pilot(model, y[, j], unique_rows))
  }
  pilots <- run_pilots()
  outlier_rows <- integer()
  # A large outlier biases the pilot, and so can mask a smaller one.
  while (length(outlier_rows) < outlier_rule$max_lone_count) {
    max_count <- outlier_rule$max_lone_count - length(outlier_rows)
    new_rows <- unique(unlist(lapply(pilots, find_lone_outliers, model, max_count)))
    if (length(new_rows) == 0) {
      break
    }
    outlier_rows <- c(outlier_rows, new_rows)
    model$rows$is_outlier <- representative_rows %in% outlier_rows
    is_kept <- !unique_rows$rows %in% new_rows
    unique_rows <- list(rows = unique_rows$rows[is_kept], weights = unique_rows$weights[is_kept])
    pilots <- run_pilots()
  }
  list(model = model, pilots = pilots)
}

# The rows, at most `max_count`, whose residual is far larger than all others under every learner of
# `pilot`.
find_lone_outliers <- function(pilot, model, max_count) {
  residuals <- Reduce(pmin, asplit(abs(pilot$y - pilot$predictions), 2))
  # Rows at the median may be a point mass, beside which any other value would be isolated.
  residuals[pilot$y == compute_approximate_median(pilot$y)] <- 0
  distances <- ifelse(pilot$error > 0, residuals / pilot$error, 0)
  candidates <- find_distances_beyond_jump(distances, max_count)
  # Beside a jump in the regression function, a row is mispredicted but has a neighbour like itself.
  is_lone <- vapply(
    candidates,
    function(index) {
      neighbours <- setdiff(find_neighbours(pilot, model, index), candidates)
      all(abs(pilot$y[neighbours] - pilot$y[index]) > residuals[index] / 2)
    },
    NA
  )
  pilot$rows[candidates[is_lone]]
}

# The rows of `pilot` nearest to its row `index`, in predictors weighted by their importance.
find_neighbours <- function(pilot, model, index) {
  distances <- numeric(length(pilot$rows))
  for (j in which(pilot$feature_importance > 0)) {
    values <- model$x[pilot$rows, j]
    differences <- if (model$level_counts[j] > 0) {
      values != values[index]
    } else {
      ((values - values[index]) / stats::sd(values))^2
    }
    distances <- distances + sqrt(pilot$feature_importance[j]) * differences
  }
  utils::head(order(distances), outlier_rule$neighbour_count + 1)
}

# `rows$y`, with its lone outliers clipped to the range of the other rows.
clip_lone_outliers <- function(rows) {
  y <- rows$y
  if (!is.null(rows$is_outlier)) {
    y[] <- apply(y, 2, clip_to_others, which(rows$is_outlier))
  }
  y
}

# Gives each lone outlier the median response and a negligible weight, so that it has no influence
# on a forest but still gets an out-of-fold prediction.
replace_lone_outliers <- function(rows) {
  if (any(rows$is_outlier)) {
    medians <- apply(rows$y, 2, compute_approximate_median)
    rows$y[rows$is_outlier, ] <- rep(medians, each = sum(rows$is_outlier))
    weights <- rows$weights %||% rep(1, nrow(rows$y))
    rows$weights <- replace(weights, rows$is_outlier, negligible_weight)
  }
  rows
}

# The numbers in the user's data of the rows that are left out, from the model's `first_row` on.
get_outlier_row_numbers <- function(model, first_row = 1) {
  input_rows <- setdiff(seq_len(nrow(model$x) + length(model$omitted_rows)), model$omitted_rows)
  input_rows[model$rows$is_outlier %||% FALSE & seq_along(input_rows) >= first_row]
}

report_lone_outliers <- function(model, first_row = 1) {
  rows <- get_outlier_row_numbers(model, first_row)
  if (length(rows) > 0) {
    cli::cli_inform(
      c(
        "!" = "Left {length(rows)} outlier{?s} out of the fit: \\
        {cli::qty(length(rows))}row{?s} {toString(rows)}.",
        i = "One or two responses that lie far from all that the predictors explain may be \\
        errors, so check the data. Three or more are kept, as a tail of the distribution."
      ),
      class = "metatrees_outlier"
    )
  }
}

describe_lone_outliers <- function(model) {
  rows <- get_outlier_row_numbers(model)
  if (length(rows) > 0) {
    paste0(
      "Left out of training as ",
      if (length(rows) > 1) "outliers: rows " else "an outlier: row ",
      toString(rows, 60)
    )
  }
}

# A meta-tree's leaves -----------------------------------------------------------------------------

remove_outlier_weights <- function(model) {
  if (!is.null(model$rows$is_outlier)) {
    weights <- as.vector(get_leaf_training_rows(model)$weights %||% rep(1, nrow(model$x)))
    model$rows$effective_weights <- replace(weights, model$rows$is_outlier, negligible_weight)
    model$weight_scale <- model$weight_scale %||% 1
  }
  model
}

# Sets the responses that the leaves are first fitted to.
winsorise_leaf_responses <- function(model, clipped_y) {
  model$rows$clipped_y <- clipped_y
  model$clip_threshold <- clip_thresholds[["lenient"]]
  model
}

# Clips each regressor to the range of its non-outlying values, unless that clearly lowers the
# evidence of a single regression on all rows.
winsorise_regressors <- function(model) {
  x <- model$x[, model$leaf_inputs$columns + 1, drop = FALSE]
  clipped_x <- winsorise_columns(x)
  changed <- which(colSums(clipped_x != x) > 0)
  if (length(changed) == 0) {
    return(model)
  }
  clipped_x <- clipped_x[, changed, drop = FALSE]
  moments <- compute_column_moments(clipped_x, get_leaf_training_rows(model)$weights)
  clipped_model <- model
  clipped_model$leaf_inputs$centre[changed] <- moments$mean
  clipped_model$leaf_inputs$scale[changed] <- moments$sd
  clipped_model$leaf_inputs$lower[changed] <- apply(clipped_x, 2, min)
  clipped_model$leaf_inputs$upper[changed] <- apply(clipped_x, 2, max)
  compute_evidence <- function(model) {
    tune_normal_prior(model, list(make_single_leaf_tree()), split_prob = 1)$log_evidence
  }
  min_evidence <- compute_evidence(model) - max_regressor_clipping_loss
  if (compute_evidence(clipped_model) > min_evidence) clipped_model else model
}

# Clips each response from `first_row` on to within `model$clip_threshold` of its leave-one-out
# prediction. Returns all the responses.
clip_responses <- function(model, threads = NULL, first_row = 1) {
  y <- get_leaf_training_rows(model)$y
  rows <- get_continuous_rows(model)
  if (length(rows) >= min_clipping_rows) {
    rows <- rows[rows >= first_row]
    family <- get_gaussian_family(model$family)
    runtime_options <- make_runtime_options("Clipping outliers", threads)
    y[rows, ] <- clip_responses_cpp(model, family, rows, model$clip_threshold, runtime_options)
  }
  y
}
