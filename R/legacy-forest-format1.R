# Converts a forest of format 1 to format 2. It has two base learners besides its trees, no
# conditional density, and its stacking parameters in one vector. The constants here were in the
# code of that version, and the keys are those of format 2.
convert_format1_forest <- function(model) {
  stage <- model$stage
  feature_count <- length(model$level_counts)
  family <- migrate_family(model$cascade)
  outcome_count <- length(family$unit)
  model$scaling <- list(
    centre = stage$centre,
    unit = stage$unit,
    knot_starts = integer(feature_count + 1)
  )
  infinities <- readBin(writeBin(c(-Inf, Inf), raw(), size = 4), "integer", 2)
  model$stage <- list(
    members = list(
      boosting = list(batches = convert_format1_boosted(stage$boosted), share = 1 / 5),
      linear = list(coefficients = stage$linear)
    ),
    constants = stage$constants,
    low = rep(infinities[1], feature_count),
    high = rep(infinities[2], feature_count),
    importance = stage$importance,
    least_weight = 0.08
  )
  model$trees <- lapply(model$trees, convert_format1_tree, outcome_count)
  no_score_variance <- list(mean_floor = 0, mean_doubt = 0, mean_discord = 0)
  settings <- model$calibration
  model$stack <- switch(
    family$family_name,
    gaussian = convert_format1_continuous(settings, outcome_count),
    categorical = c(convert_format1_categorical(settings, length(family$alpha)), no_score_variance),
    rate = c(convert_format1_rate(settings), no_score_variance)
  )
  if (outcome_count > 0) {
    family$support <- migrate_support(model$steps)
    model$response$support <- if (!is.null(model$steps)) family$support
  }
  model$family <- family
  rows <- model$held_out$rows
  model$held_out$weights <- (model$rows$weights[rows] %||% 1) / tabulate(rows)[rows]
  model[setdiff(names(model), c("cascade", "calibration", "steps"))]
}

convert_format1_continuous <- function(settings, outcome_count) {
  keys <- c("boosted", "linear", "spread", "scale", "floor", "low", "high")
  old <- split(settings[seq_len(7 * outcome_count)], factor(keys, keys))
  zeros <- numeric(outcome_count)
  weights <- rbind(old$boosted, old$linear, pmax(1 - old$boosted - old$linear, 0), 0)
  list(
    weight = c(proportions(weights, 2)),
    low = c(rbind(-Inf, old$low, -Inf, -Inf)),
    high = c(rbind(Inf, old$high, Inf, Inf)),
    usual_doubt = 0,
    credence = zeros,
    spread = old$spread,
    scale = old$scale,
    floor = old$floor,
    doubt = zeros,
    discord = zeros,
    mean_spread = old$spread,
    mean_scale = old$scale,
    mean_floor = zeros,
    mean_doubt = zeros,
    mean_discord = zeros,
    narrowing = zeros + 1,
    tightness = 1,
    heaviness = 0,
    correlation = settings[7 * outcome_count + seq_len(outcome_count^2)],
    pull = settings[length(settings)]
  )
}

convert_format1_categorical <- function(settings, class_count) {
  list(
    weight = settings[c(2, 3, 1)],
    smoothing = rep(0.004 / class_count, class_count),
    least_probability = 1e-5,
    mean_rows = 4
  )
}

convert_format1_rate <- function(settings) {
  linear_weight <- min(max(settings[2], 0), 1)
  list(
    weight = c(1 - linear_weight - settings[1], linear_weight, settings[1]),
    bias = settings[3],
    dispersion = settings[4:5]
  )
}
