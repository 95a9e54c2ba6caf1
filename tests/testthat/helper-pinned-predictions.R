# Data, model specifications and summaries for the tests that pin predictions. The generators in
# data-raw/ source this file, so it uses only the public API.

# Numeric and factor predictors, with one response column for each response type.
simulate_pinned_data <- function(row_count, seed) {
  withr::local_seed(seed)
  data <- data.frame(
    a = runif(row_count),
    b = rnorm(row_count),
    f = factor(sample(c("red", "green", "blue"), row_count, TRUE), c("blue", "green", "red")),
    exposure = runif(row_count, 0.5, 2),
    trials = sample(5:20, row_count, TRUE)
  )
  signal <- 1.5 * (data$a > 0.5) + data$b / 2 + (data$f == "red") / 2 - 1
  latent <- signal + rnorm(row_count, sd = 0.5)
  data$y <- latent
  data$z <- latent / 2 + data$a + rnorm(row_count, sd = 0.3)
  data$proportion <- pmin(pmax(0.5 + latent / 2, 0), 1)
  data$rating <- pmin(pmax(round(3 + 1.5 * latent), 1), 5)
  data$flag <- runif(row_count) < plogis(2 * signal)
  data$class <- cut(latent, c(-Inf, -0.7, 0.4, Inf), c("low", "mid", "high"))
  data$grade <- as.ordered(data$class)
  data$count <- rpois(row_count, data$exposure * exp(1 + signal))
  data$duration <- rexp(row_count, exp(signal))
  event_time <- rweibull(row_count, 2, exp(-signal / 2))
  censoring_time <- rexp(row_count, 0.3)
  data$follow_up <- pmin(event_time, censoring_time)
  data$event <- event_time <= censoring_time
  data$successes <- rbinom(row_count, data$trials, plogis(signal))
  data$failures <- data$trials - data$successes
  data
}

# The `formula` and `leaf` arguments for each response type.
pinned_responses <- list(
  continuous = list(formula = "y ~ a + b + f"),
  bounded = list(formula = "proportion ~ a + b + f"),
  integer_grid = list(formula = "rating ~ a + b + f"),
  multivariate = list(formula = "cbind(y, z) ~ a + b + f"),
  binary = list(formula = "flag ~ a + b + f"),
  multiclass = list(formula = "class ~ a + b + f"),
  ordinal = list(formula = "grade ~ a + b + f"),
  poisson = list(formula = "count ~ a + b + f + offset(log(exposure))", leaf = "poisson"),
  exponential = list(formula = "duration ~ a + b + f", leaf = "exponential"),
  survival = list(formula = "survival::Surv(follow_up, event) ~ a + b + f"),
  binomial = list(formula = "cbind(successes, failures) ~ a + b + f", leaf = "binomial")
)

fit_pinned_response <- function(fit_function, response, data, ...) {
  formula <- as.formula(response$formula, globalenv())
  suppressMessages(fit_function(formula, data, leaf = response$leaf, ...))
}

has_class_response <- function(fit, newdata) {
  prediction <- predict(fit, newdata)
  is.factor(prediction) || is.logical(prediction)
}

# A matrix with one row per distribution: the class probabilities, or the quantiles of each outcome.
compute_quantile_table <- function(fit, newdata, probs = c(0.05, 0.25, 0.5, 0.75, 0.95)) {
  pred <- predictive(fit, newdata)
  if (has_class_response(fit, newdata)) {
    return(unname(probabilities(pred)))
  }
  outcomes <- colnames(mean(pred))
  marginals <- if (is.null(outcomes)) list(pred) else lapply(outcomes, marginal, x = pred)
  unname(do.call(cbind, lapply(marginals, quantile, probs)))
}

# A matrix with the columns `fit`, `lwr` and `upr` of each outcome. It is NULL for more than two
# classes, which have no mean interval.
compute_mean_intervals <- function(fit, newdata) {
  if (has_class_response(fit, newdata) && ncol(predict(fit, newdata, type = "prob")) > 2) {
    return(NULL)
  }
  matrix(predict(fit, newdata, interval = "confidence"), nrow(newdata))
}

# Reference predictions ---------------------------------------------------------------------------

reference_fit_functions <- list(
  metatree = function(...) metatree(..., control = mcmc_control(100, 100, 2)),
  metaforest = function(...) metaforest(..., trees = 20)
)

fit_reference_model <- function(model_name, response_name, seed = 1) {
  fit_pinned_response(
    reference_fit_functions[[model_name]],
    pinned_responses[[response_name]],
    simulate_pinned_data(150, seed = 1),
    seed = seed
  )
}

make_reference_newdata <- function() simulate_pinned_data(8, seed = 2)

compute_reference_predictions <- function(fit) {
  newdata <- make_reference_newdata()
  predictions <- list(
    quantiles = compute_quantile_table(fit, newdata),
    mean_intervals = compute_mean_intervals(fit, newdata)
  )
  Filter(Negate(is.null), predictions)
}

# Absolute differences in units of `predictive_sd`, which has one value per row.
compute_standardised_errors <- function(actual, expected, predictive_sd) {
  abs(actual - expected) / predictive_sd
}

# The compiler identification strings in the package's shared library.
read_compiler_versions <- function() {
  path <- getLoadedDLLs()[["metatrees"]][["path"]]
  bytes <- readBin(path, "raw", file.size(path))
  offsets <- c(
    grepRaw("GCC: (", bytes, fixed = TRUE, all = TRUE),
    grepRaw("clang version ", bytes, fixed = TRUE, all = TRUE)
  )
  read_string <- function(offset) readBin(bytes[offset + 0:199], "character")
  sort(unique(vapply(offsets, read_string, "")))
}

# Everything outside the package's source that can change rounding. The CPU model determines the
# vector kernel and Eigen's block sizes.
get_platform_fingerprint <- function() {
  cpu_info <- if (file.exists("/proc/cpuinfo")) readLines("/proc/cpuinfo", 40)
  cpu_model <- unique(sub(".*: ", "", grep("^(model|cpu family)", cpu_info, value = TRUE)))
  list(
    system = paste(R.version$platform, utils::osVersion, getRversion()),
    compiler = toString(read_compiler_versions()),
    eigen = toString(suppressWarnings(utils::packageDescription("RcppEigen", fields = "Version"))),
    cpu = toString(cpu_model),
    kernel = if (any(grepl("\\bavx2\\b", cpu_info))) "avx2" else "portable",
    sanitizer = nzchar(Sys.getenv("ASAN_OPTIONS"))
  )
}

# Saved forests -----------------------------------------------------------------------------------

# The outputs that a saved forest must reproduce, as a named list of numeric vectors or matrices.
compute_forest_outputs <- function(fit, newdata) {
  pred <- predictive(fit, newdata)
  has_classes <- has_class_response(fit, newdata)
  # Classes become their level indices.
  as_numbers <- function(draws) {
    draws <- unlist(draws, use.names = FALSE)
    as.double(if (is.character(draws)) match(draws, colnames(probabilities(pred))) else draws)
  }
  fit_summary <- summary(fit)
  held_out_pred <- held_out(fit)
  outputs <- list(
    quantiles = compute_quantile_table(fit, newdata),
    means = if (!has_classes) unname(mean(pred)),
    mean_intervals = compute_mean_intervals(fit, newdata),
    independent_draws = as_numbers(simulate(pred, 3, seed = 1)),
    held_out_rows = attr(held_out_pred, "rows"),
    held_out_scores = if (length(held_out_pred) > 0) fit_summary$scores,
    held_out_log_densities = if (length(held_out_pred) > 0) assess(held_out_pred)$log_density,
    learner_weights = fit_summary$members,
    density_weights = fit_summary$shape
  )
  Filter(function(output) length(output) > 0, outputs)
}

# The largest elementwise relative difference. Elements near zero are compared relative to 1% of
# the median magnitude. It is Inf if the lengths or any non-finite values differ.
compute_max_relative_difference <- function(actual, expected) {
  actual <- as.double(actual)
  expected <- as.double(expected)
  is_finite <- is.finite(expected)
  if (length(actual) != length(expected) || !identical(actual[!is_finite], expected[!is_finite])) {
    return(Inf)
  }
  magnitude <- abs(expected[is_finite])
  denominator <- pmax(magnitude, 0.01 * median(magnitude), 1e-12)
  differences <- abs(actual - expected)[is_finite] / denominator
  if (anyNA(differences)) Inf else max(differences, 0)
}
