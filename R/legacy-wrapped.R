# Converts the survival, exponential, ordinal and binomial forests of formats 1 and 2. Each wraps a
# plain forest, which migrate_forest() has converted to a "poisson" or "categorical" `ensemble`.
# src/core/legacy/wrapped_forests.cpp reads what is named "format2" here.
convert_wrapped_forest <- function(ensemble, old_model) {
  if (isTRUE(old_model$family$is_event_time)) {
    ensemble$likelihood$name <- "exponential"
    ensemble$likelihood$parameters$time_resolution <- as.double(old_model$shared$spacing %||% 0)
  }
  if (!is.null(old_model[["hazards"]])) {
    convert_survival_forest(ensemble, old_model[["hazards"]])
  } else if (!is.null(old_model[["ordinal"]])) {
    convert_ordinal_forest(ensemble, old_model[["ordinal"]])
  } else if (!is.null(old_model$shared$correlation)) {
    convert_binomial_forest(ensemble, old_model$shared$correlation)
  } else {
    ensemble
  }
}

convert_binomial_forest <- function(ensemble, correlation) {
  ensemble$likelihood$name <- "binomial"
  ensemble$likelihood$parameters$correlation <- correlation
  ensemble$calibrator <- list(class_calibrator = ensemble$calibrator, correlation = correlation)
  ensemble
}

# The constants were in the code of that version.
convert_survival_forest <- function(ensemble, hazards) {
  # `blend` has the coefficients of: the additive model and its time-varying effect, the survival
  # trees and theirs, the plain forest, and the four terms in the risk score.
  hazard_model <- list(
    knot_times = hazards$baseline$time,
    knot_hazards = hazards$baseline$hazard,
    stages = hazards$stage,
    reference_cumulative_hazards = hazards$expected,
    mean_risk_score = hazards$usual_consensus,
    coefficients = hazards$blend[c(6:9, 2, 4)],
    time_resolution = hazards$spacing
  )
  ensemble$likelihood$name <- "format2_survival"
  ensemble$calibrator <- list(
    hazard_model = hazard_model,
    rate_calibrator = ensemble$calibrator,
    pseudocount = 0.03 * hazards$usual_events,
    risk_weights = c(0.45, 0.35, 0.25),
    offset_weights = hazards$blend[c(1, 3, 5)]
  )
  insert_format2_learner(ensemble, hazards)
}

convert_ordinal_forest <- function(ensemble, ordinal) {
  ensemble$likelihood$name <- "format2_ordinal"
  ensemble$calibrator <- list(
    class_calibrator = ensemble$calibrator,
    cutpoints = ordinal$stretch * ordinal$additive$intercepts - ordinal$shift,
    additive_weight = ordinal$additive_weight,
    rank_weight = ordinal$rank_weight,
    pool_weight = ordinal$share
  )
  insert_format2_learner(ensemble, ordinal)
}

# Inserts the learner that evaluates the additive model and any survival trees of `wrapper`. It
# precedes the meta-trees, and has a stacking weight of 0.
insert_format2_learner <- function(ensemble, wrapper) {
  additive <- wrapper$additive
  parameters <- list(
    additive = list(
      features = additive$feature,
      knot_ends = additive$ends,
      knots = additive$knot,
      main_effects = additive$main,
      time_slopes = additive$drift,
      intercepts = additive$intercepts
    ),
    trees = list(
      roots = as.integer(wrapper$roots),
      nodes = structure(as.integer(wrapper$nodes), layout = "ii"),
      thresholds = as.double(wrapper$cuts),
      leaves = structure(as.integer(wrapper$leaves), layout = "ffffffff")
    )
  )
  learners <- ensemble$base_learners$learners
  preceding_count <- length(learners) - 1L
  learner <- list(name = "format2", parameters = parameters)
  ensemble$base_learners$learners <- append(learners, list(learner), preceding_count)
  input_count <- ensemble$stacker$input_count
  for (key in c("weights", "gates", "reference_variances", "lower_bounds", "upper_bounds")) {
    by_output <- matrix(ensemble$stacker[[key]], input_count)
    ensemble$stacker[[key]] <- c(apply(by_output, 2, append, 0, preceding_count))
  }
  ensemble$stacker$input_count <- input_count + 1L
  ensemble
}
