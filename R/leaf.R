# The leaf family of a tree model, and the prior of its leaves.

# A user's Gaussian prior triggers a warning if the response mean is more than `location` prior
# predictive standard deviations from the prior mean, or if the response's standard deviation and
# the prior noise scale differ by more than the factor `scale`. Both are chosen empirically.
prior_mismatch_thresholds <- c(location = 30, scale = 50)

# The standard deviation assigned to a constant column, relative to its magnitude. Chosen
# empirically.
constant_column_relative_sd <- 1e-6

# Converts the `leaf` argument to a list of the family's `name`, its response `type`, whether it is
# `linear`, its `classes` (labels or a count) and any `conjugate_prior` that the user supplied.
resolve_leaf <- function(leaf, y) {
  if (inherits(leaf, "conjugate_model")) {
    leaf <- check_conjugate_model(leaf, "leaf")
    state <- get_state(leaf)
    # The model's current posterior becomes the prior of every leaf.
    conjugate_prior <- do.call(class(leaf)[1], get_hyperparameters(leaf))
    return(list(
      name = state$title,
      type = state$type,
      linear = state$regression,
      classes = get_state(conjugate_prior)$classes,
      conjugate_prior = conjugate_prior
    ))
  }
  name <- check_choice(leaf %||% choose_default_leaf(y), names(leaf_response_types), "leaf")
  list(
    name = name,
    type = leaf_response_types[[name]],
    linear = name == "linear",
    classes = if (name == "bernoulli") 2L
  )
}

# The weighted `mean` and `sd` of each column of `x`, and whether it is `constant`.
compute_column_moments <- function(x, weights) {
  fractions <- if (is.null(weights)) 1 / nrow(x) else weights / sum(weights)
  # Shifting by the first value avoids cancellation, and scaling avoids overflow in the squares.
  compute_moments <- function(j) {
    shifted <- x[, j] - x[1, j]
    scale <- max(abs(shifted))
    shifted_mean <- sum(fractions * shifted)
    sd <- if (scale > 0) scale * sqrt(sum(fractions * ((shifted - shifted_mean) / scale)^2)) else 0
    c(x[1, j] + shifted_mean, sd)
  }
  moments <- vapply(seq_len(ncol(x)), compute_moments, numeric(2))
  means <- moments[1, ]
  is_constant <- moments[2, ] == 0
  constant_sds <- constant_column_relative_sd * ifelse(means == 0, 1, abs(means))
  list(mean = means, sd = ifelse(is_constant, constant_sds, moments[2, ]), constant = is_constant)
}

# The family specification of a non-Gaussian leaf whose prior is centred on the pooled training data
# and has `strength` pseudo-observations (rows or events).
make_pooled_prior <- function(model, strength) {
  weights <- model$rows$weights %||% rep(1, nrow(model$rows$y))
  spec <- make_pooled_family_spec(model$response, model, weights, strength)
  add_shared_parameters(spec, model)
}

# A gamma prior on a rate. Its mean is the pooled rate, with the half event of Jeffreys' prior added
# to keep it positive.
make_rate_family_spec <- function(shape, event_count, exposure, is_event_time) {
  list(
    family_name = "rate",
    shape = shape,
    rate = shape * exposure / (event_count + 0.5),
    is_event_time = is_event_time
  )
}

# The family specification of the user's conjugate prior, resized to the response and
# `coefficients`.
resolve_user_prior <- function(model, coefficients) {
  spec <- get_family_spec(resize_prior(model$leaf$conjugate_prior, coefficients, model$response))
  if (spec$family_name == "gaussian" && nrow(model$x) > 2) {
    warn_prior_mismatch(spec, compute_column_moments(model$rows$y, model$rows$weights))
  }
  add_shared_parameters(spec, model)
}

# Compares a Gaussian family specification with the `moments` of the response.
warn_prior_mismatch <- function(spec, moments) {
  noise_scale <- sqrt(diag(spec$scale) / spec$df)
  prior_mean <- matrix(spec$mean, nrow(spec$precision))[1, ]
  predictive_sd <- noise_scale * sqrt(1 + 1 / spec$precision[1])
  max_distance <- prior_mismatch_thresholds[["location"]] * predictive_sd
  max_ratio <- prior_mismatch_thresholds[["scale"]]
  is_mismatched <- abs(moments$mean - prior_mean) > max_distance |
    moments$sd > max_ratio * noise_scale |
    moments$sd < noise_scale / max_ratio
  if (any(is_mismatched & !moments$constant)) {
    cli::cli_warn(c(
      "The {.arg leaf} prior is far from the scale of the data, and is used as given.",
      i = "Its mean is {signif(prior_mean, 3)} and its noise scale {signif(noise_scale, 3)}; the \\
      response has mean {signif(moments$mean, 3)} and standard deviation {signif(moments$sd, 3)}.",
      i = "Standardise the data, or pass a family name as {.arg leaf}."
    ))
  }
}
