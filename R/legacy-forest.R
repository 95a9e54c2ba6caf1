# Converts a forest of format 2 to the parameters that EnsembleModel::serialize() reads.
# migrate_model() has already verified the checksum and renamed the keys that forests share with
# meta-trees, and adds the new checksum.
migrate_forest <- function(model, format) {
  if (format == 1) {
    model <- convert_format1_forest(model)
  }
  link <- c(gaussian = "identity", categorical = "logit", rate = "log")[[model$family$family_name]]
  output_count <- length(model$stage$constants)
  ensemble <- list(
    likelihood = convert_likelihood(model$family, link),
    scaler = convert_scaler(model$scaling),
    base_learners = convert_base_learners(model, link, output_count),
    stacker = convert_stacker(model$stack, link, output_count),
    calibrator = convert_calibrator(model, link, output_count)
  )
  model$ensemble <- convert_wrapped_forest(ensemble, model)
  model$feature_importance <- model$stage$importance
  model$has_default_regressors <- !isFALSE(model$family$on_scores)
  model$resampling <- infer_legacy_resampling(model)
  old_keys <- c("family", "scaling", "stage", "trees", "evidence", "stack")
  model[c(old_keys, "shared", "hazards", "ordinal", "quick")] <- NULL
  model
}

as_float_array <- function(bits) structure(as.integer(bits), layout = "f")

convert_likelihood <- function(family, link) {
  switch(
    link,
    identity = list(
      name = "gaussian",
      parameters = list(
        log_link = identity_link,
        means = as.double(family$mean),
        mean_remainders = numeric(length(family$unit)),
        standard_deviations = family$unit,
        huber_deltas = family$reach %||% rep(Inf, length(family$unit)),
        root_prior = lapply(family[c("kappa", "df", "scale")], as.double)
      )
    ),
    logit = list(
      name = "categorical",
      parameters = list(root_concentrations = as.double(family$alpha))
    ),
    log = list(
      name = "poisson",
      parameters = list(
        root_shape = as.double(family$shape),
        root_rate = as.double(family$rate),
        dispersion = 0
      )
    )
  )
}

convert_scaler <- function(scaling) {
  list(
    centres = scaling$centre,
    scales = scaling$unit,
    knot_offsets = scaling$knot_starts,
    knot_inputs = as.double(scaling$knot_from),
    knot_outputs = as.double(scaling$knot_to)
  )
}

convert_base_learners <- function(model, link, output_count) {
  stage <- model$stage
  converters <- list(
    boosting = convert_boosting,
    linear = convert_linear,
    process = convert_gaussian_process,
    network = convert_mlp
  )
  learners <- lapply(names(stage$members), function(name) {
    parameters <- converters[[name]](stage$members[[name]], model$level_counts, output_count)
    list(name = name, parameters = parameters)
  })
  trees <- convert_meta_trees(
    model$trees,
    link,
    output_count,
    stage$least_weight,
    model$stack$smoothing,
    model$evidence
  )
  list(
    learners = c(learners, list(list(name = "trees", parameters = trees))),
    null_scores = as_float_array(stage$constants),
    level_counts = model$level_counts,
    feature_minima = as_float_array(stage$low),
    feature_maxima = as_float_array(stage$high),
    trends = list(),
    random_effects = list(intercepts = list(), levels = list())
  )
}

convert_stacker <- function(stack, link, output_count) {
  # With a logit or log link, the outputs share weights, and the null model is in the intercepts.
  weights <- if (link == "identity") stack$weight else rep(c(stack$weight, 0), output_count)
  size <- length(weights)
  list(
    input_count = size %/% output_count,
    intercepts = stack$bias %||% numeric(output_count),
    weights = weights,
    gates = stack$gate %||% numeric(size),
    reference_variances = stack$typical_variance %||% numeric(size),
    lower_bounds = stack$low %||% rep(-Inf, size),
    upper_bounds = stack$high %||% rep(Inf, size),
    max_pilot_distance = if (link == "log") 3 else Inf,
    centres_inputs = link == "logit" && output_count > 1
  )
}

convert_calibrator <- function(model, link, output_count) {
  stack <- model$stack
  if (link == "identity") {
    return(convert_continuous_calibrator(stack, model$family$support, output_count))
  }
  score_variance <- list(
    intercept = stack$mean_floor,
    model_variance_weight = stack$mean_doubt,
    between_learner_weight = stack$mean_discord
  )
  if (link == "log") {
    no_tail <- list(probability = 0, multiplier = 0, exponent = 0, squared_variation = 0)
    return(list(
      score_variance = score_variance,
      dispersion_roots = stack$dispersion,
      tail = no_tail
    ))
  }
  list(
    score_variance = score_variance,
    smoothing = rep(stack$least_probability, length(stack$smoothing)),
    tree_variance_divisor = stack$mean_rows,
    min_beta_shape = 0
  )
}

convert_continuous_calibrator <- function(stack, support, output_count) {
  old_keys <- c(
    spread = "spread",
    within_weight = "scale",
    intercept = "floor",
    model_weight = "doubt",
    between_learner_weight = "discord"
  )
  variance_models <- lapply(seq_len(output_count), function(outcome) {
    list(
      observation = lapply(old_keys, function(key) stack[[key]][outcome]),
      mean = lapply(old_keys, function(key) stack[[paste0("mean_", key)]][outcome]),
      final_error_ratio = stack$narrowing[outcome],
      max_training_model_variance = stack$usual_doubt,
      out_of_distribution_weight = stack$credence[outcome]
    )
  })
  has_conditional_density <- !is.null(stack[["pool"]])
  list(
    support = describe_calibrator_support(support),
    log_link = identity_link,
    level_shifts = no_level_shifts,
    variance_models = variance_models,
    added_inverse_df = stack$heaviness,
    typical_errors = stack$typical_error %||% rep(1, output_count),
    residual_correlations = stack$correlation,
    correlation_shrinkage = stack$pull,
    inverse_df_multiplier = 1,
    scale_multiplier = stack$tightness,
    rounds_df = FALSE,
    has_conditional_density = has_conditional_density,
    conditional_density = if (has_conditional_density) convert_conditional_density(stack),
    has_smooth_density = FALSE,
    max_link_residual = 0,
    first_time_step = Inf,
    tail = list(
      residuals = numeric(),
      scales = numeric(),
      fractions = numeric(),
      probability = 0,
      log_odds = list()
    ),
    balance = list(centre = 0, intercept = 0, slope = 0),
    mean_surrogate = list(
      knots = set_layout(integer(), "f"),
      mean_coefficients = numeric(),
      log_variance_coefficients = numeric()
    )
  )
}

# Formats 1 and 2 do not record their folds. Only rolling origin leaves out all of the early rows.
infer_legacy_resampling <- function(model) {
  held_out_rows <- model$held_out$rows
  time <- model$rows$time
  method <- if (length(held_out_rows) == 0) {
    "none"
  } else if (!is.null(time) && min(time[held_out_rows]) >= sort(time)[20]) {
    "rolling_origin"
  } else if (!is.null(model$rows$group)) {
    "grouped_k_fold"
  } else {
    "k_fold"
  }
  list(method = method, fold_count = NA_integer_, is_nested = method == "rolling_origin")
}
