# Numeric and factor predictors, with a response for every family.
simulate_mixed_data <- function(row_count = 80, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(
    a = runif(row_count),
    b = rnorm(row_count),
    f = factor(sample(c("red", "green", "blue"), row_count, TRUE))
  )
  signal <- 2 * (data$a > 0.5) + data$b / 2 + (data$f == "red") - 1
  data$y <- signal + rnorm(row_count, sd = 0.3)
  data$z <- data$y / 2 + rnorm(row_count, sd = 0.3)
  data$flag <- runif(row_count) < plogis(2 * signal)
  data$class <- cut(
    signal + rnorm(row_count, sd = 0.5),
    c(-Inf, -0.3, 1, Inf),
    c("low", "mid", "high")
  )
  data$count <- rpois(row_count, exp(signal))
  data$duration <- rexp(row_count, exp(signal))
  data$event <- runif(row_count) < 0.75
  data$grade <- as.ordered(data$class)
  trials <- sample(3:12, row_count, TRUE)
  data$successes <- rbinom(row_count, trials, plogis(signal))
  data$failures <- trials - data$successes
  data
}

# The left-hand side of the formula for each family.
family_responses <- list(
  linear = quote(y),
  normal = quote(y),
  joint = quote(cbind(y, z)),
  bernoulli = quote(flag),
  categorical = quote(class),
  poisson = quote(count),
  exponential = quote(duration),
  survival = quote(survival::Surv(duration, event)),
  ordinal = quote(grade),
  binomial = quote(cbind(successes, failures))
)

# These families extend a simpler one with parameters that all leaves share: a baseline hazard,
# cutpoints or a correlation between trials.
composite_families <- c("survival", "ordinal", "binomial")

fit_functions <- list(
  metatree = function(..., seed = 1) metatree(..., control = mcmc_control(15, 10, 2), seed = seed),
  metaforest = function(..., seed = 1) metaforest(..., trees = 10, seed = seed)
)

# The models of each family that not all of `fit_functions` support, as in `tweedie = "metaforest"`.
family_models <- list()

list_supported_families <- function(model_name, families = names(family_responses)) {
  unsupported <- Filter(function(model_names) !model_name %in% model_names, family_models)
  setdiff(families, names(unsupported))
}

make_family_formula <- function(family, predictors = quote(a + b + f)) {
  if (family == "survival") {
    testthat::skip_if_not_installed("survival")
  }
  as.formula(call("~", family_responses[[family]], predictors), globalenv())
}

fit_family <- function(
  fit_function,
  family,
  data = simulate_mixed_data(),
  predictors = quote(a + b + f),
  ...
) {
  fit_function(
    make_family_formula(family, predictors),
    data,
    leaf = if (!family %in% c("joint", "ordinal")) family,
    ...
  )
}

# Defines a test for each model and each of the `families` that it supports. It calls
# check(fit_model, family), where fit_model(data, predictors, ...) fits that model to that family.
test_each_model <- function(description, check, families = names(family_responses)) {
  for (model_name in names(fit_functions)) {
    for (family in list_supported_families(model_name, families)) {
      test_that(paste0(description, " [", model_name, ", ", family, "]"), {
        check(function(...) fit_family(fit_functions[[model_name]], family, ...), family)
      })
    }
  }
}

# A matrix with a row per distribution: the class probabilities, or the means and SDs.
summarise_predictions <- function(fit, newdata) {
  pred <- predictive(fit, newdata)
  unname(
    if (get_response(pred)$type == "categorical") {
      probabilities(pred)
    } else {
      cbind(mean(pred), sqrt(variance(pred)))
    }
  )
}

expect_finite_predictions <- function(fit, newdata) {
  values <- summarise_predictions(fit, newdata)
  expect_identical(nrow(values), nrow(newdata))
  expect_true(all(is.finite(values)))
  expect_false(anyNA(hd_region(predictive(fit, head(newdata, 2)))$mass))
}

simulate_friedman_data <- function(row_count, column_count, seed = 1) {
  withr::local_seed(seed)
  x <- as.data.frame(matrix(
    runif(row_count * column_count),
    row_count,
    dimnames = list(NULL, paste0("x", seq_len(column_count)))
  ))
  x$y <- 10 * sin(pi * x$x1 * x$x2) + 20 * (x$x3 - 0.5)^2 + 10 * x$x4 + 5 * x$x5 + rnorm(row_count)
  x
}
