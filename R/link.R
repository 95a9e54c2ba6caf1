# Chooses between the identity and a log link for a forest of one non-negative outcome. A pilot
# (R/pilot.R) on each scale may propose the log link. It overstates the gain, since a forest adapts
# to interactions and unequal variances by itself, so the forest is then fitted with both links.

# All of these settings are chosen empirically. A gain is a log ratio of out-of-fold errors.
link_rule <- list(
  min_rows = 30,
  shift_probability = 0.1,
  min_ratio = 1.5, # Between the 0.95 and 0.05 quantiles. Below it, the logarithm is nearly linear.
  # A table with more than `min_sampled_rows` distinct rows compares trial forests on a sample.
  min_sampled_rows = 1000,
  sample_fraction = 0.25,
  sample_size_range = c(600, 1500),
  min_pilot_gain = 0.05,
  min_linear_gain = 0.02,
  max_linear_loss = 0.025,
  min_relative_gain = 0.15 # In CRPS relative to each row's own, which outweighs a loss in its mean.
)

identity_link <- list(is_active = FALSE, shift = 0)

# What is added to non-negative `y` before its logarithm. With zeros it is half of a small value
# of `y`: for counts 1/2, which makes the logarithm nearly unbiased (Anscombe, 1948).
choose_log_shift <- function(y) {
  if (min(y) > 0 || max(y) == 0) {
    return(0)
  }
  stats::quantile(y[y > 0], link_rule$shift_probability, type = 1, names = FALSE) / 2
}

# The log link for responses `y`; the identity if they rule it out.
make_candidate_link <- function(model, y) {
  if (model$response$support$lower < 0 || length(y) < link_rule$min_rows || ncol(model$x) == 0) {
    return(identity_link)
  }
  shift <- choose_log_shift(y)
  quantiles <- stats::quantile(y, c(0.05, 0.5, 0.95), names = FALSE)
  # Where most responses are 0, so is the prediction with the least absolute error on any scale.
  if (quantiles[2] == 0 || quantiles[3] + shift <= link_rule$min_ratio * (quantiles[1] + shift)) {
    return(identity_link)
  }
  list(is_active = TRUE, shift = shift, is_log_linear = FALSE)
}

# Returns the fields of LogLink in C++, and whether the response `is_log_linear`. `pilot` is on the
# scale of the response.
propose_link <- function(model, pilot) {
  rule <- link_rule
  y <- pilot$y
  link <- make_candidate_link(model, y)
  if (!link$is_active) {
    return(link)
  }
  shift <- link$shift
  log_pilot <- predict_pilot(model, pilot$rows, log(y + shift), pilot$training_weights)
  compute_gain <- function(identity_location, log_location) {
    compute_link_gain(y + shift, identity_location + shift, exp(log_location), pilot$weights)
  }
  # A model that is linear only on the log scale is simpler there, and extrapolates rightly.
  is_log_linear <- compute_gain(pilot$location, log_pilot$linear) > -rule$max_linear_loss &&
    compute_gain(pilot$linear, log_pilot$linear) > rule$min_linear_gain
  is_better <- is_log_linear ||
    compute_gain(pilot$location, log_pilot$location) > rule$min_pilot_gain
  if (!isTRUE(is_better)) {
    return(identity_link)
  }
  list(is_active = TRUE, shift = shift, is_log_linear = is_log_linear)
}

# Returns `fit_model(model)`, with the proposed link or the identity, by their held-out CRPS.
fit_with_best_link <- function(model, fit_model) {
  # The pilot has neither groups nor forecasts, so it cannot rule the log link out for them.
  has_keys <- isTRUE(model$is_conditional) || !is.null(model$rows$time)
  if (has_keys && isFALSE(model$log_link$is_active)) {
    model$log_link <- make_candidate_link(model, clip_lone_outliers(model$rows)[, 1])
  }
  # A few blocks of dependent forecast errors are too noisy to overrule a log-linear trend.
  is_settled <- !is.null(model$rows$time) && isTRUE(model$log_link$is_log_linear)
  if (!isTRUE(model$log_link$is_active) || is_settled) {
    return(fit_model(model))
  }
  sampled_rows <- if (!has_keys) sample_link_rows(model)
  if (is.null(sampled_rows)) {
    return(fit_both_links(model, fit_model))
  }
  trial <- slice_model(model, sampled_rows)
  trial$is_trial <- TRUE
  model$log_link <- fit_both_links(trial, fit_model)$log_link
  fit_model(model)
}

# The rows on which the links are compared, with all their copies; NULL for all rows.
sample_link_rows <- function(model) {
  if (nrow(model$x) <= link_rule$min_sampled_rows) {
    return(NULL)
  }
  row_ids <- find_distinct_rows(model)$row_ids
  if (max(row_ids) > link_rule$min_sampled_rows) {
    sample_size <- clamp(link_rule$sample_fraction * max(row_ids), link_rule$sample_size_range)
    which(row_ids %in% sample_indices(max(row_ids), round(sample_size), seed = 0))
  }
}

# Returns the better of the fits with the model's log link and with the identity.
fit_both_links <- function(model, fit_model) {
  proposed <- fit_model(model)
  model$log_link <- identity_link
  fallback <- fit_model(model)
  rows <- intersect(proposed$held_out$rows, fallback$held_out$rows)
  rows <- setdiff(rows, which(model$rows$is_outlier %||% FALSE))
  weights <- proposed$held_out$weights[match(rows, proposed$held_out$rows)]
  log_crps <- compute_held_out_crps(proposed, rows)
  identity_crps <- compute_held_out_crps(fallback, rows)
  compute_gain <- function(weights) log(sum(weights * identity_crps) / sum(weights * log_crps))
  max_loss <- if (proposed$log_link$is_log_linear) link_rule$max_linear_loss else 0
  is_better <- compute_gain(weights) > -max_loss ||
    compute_gain(weights / (identity_crps + log_crps)) > link_rule$min_relative_gain
  if (isTRUE(is_better)) proposed else fallback
}

# For each of the model's `rows`, the CRPS of its first held-out prediction.
compute_held_out_crps <- function(model, rows) {
  view <- list(kind = "stored", mixtures = model$held_out$mixtures)
  pred <- new_predictive(view, length(model$held_out$rows), model$response)
  y <- model$rows$y[rows, , drop = FALSE]
  evaluate_predictive(pred[match(rows, model$held_out$rows)], "crps", y)[, 1]
}

# The mean of two log ratios: of the predictions' absolute errors, and of their relative errors. The
# first is ruled by the largest responses, and the second counts every row alike.
compute_link_gain <- function(y, identity_location, log_location, weights) {
  identity_location <- pmax(identity_location, min(y))
  compute_gain <- function(weights) {
    # The two predict different centres of a skewed response, so each gets its best multiple.
    compute_error <- function(location) {
      multiple <- compute_weighted_median(y / location, weights * location)
      sum(weights * abs(y - multiple * location))
    }
    log(compute_error(identity_location) / compute_error(log_location))
  }
  (compute_gain(weights) + compute_gain(weights / sqrt(identity_location * log_location))) / 2
}

compute_weighted_median <- function(values, weights) {
  ranked <- order(values)
  values[ranked][which.max(cumsum(weights[ranked]) >= sum(weights) / 2)]
}

apply_link <- function(link, y) if (isTRUE(link$is_active)) log(y + link$shift) else y

describe_link <- function(link) {
  if (isTRUE(link$is_active)) {
    shift <- if (link$shift > 0) paste(" of the response plus", format_support_values(link$shift))
    paste0("Link: log", shift, "; predictions are on the scale of the response")
  }
}
