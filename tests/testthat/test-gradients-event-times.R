# `differentiate` returns the value, gradient and Hessian of an objective at its argument.
expect_derivatives_match <- function(differentiate, parameters, step = 1e-5) {
  differences <- sapply(seq_along(parameters), function(index) {
    offset <- replace(numeric(length(parameters)), index, step)
    upper <- differentiate(parameters + offset)
    lower <- differentiate(parameters - offset)
    c(upper$value - lower$value, upper$gradient - lower$gradient) / (2 * step)
  })
  actual <- differentiate(parameters)
  expect_equal(actual$gradient, differences[1, ], tolerance = 1e-6)
  expect_equal(actual$hessian, c(differences[-1, ]), tolerance = 1e-6)
}

# Censored times, a third of them with delayed entry.
simulate_event_matrix <- function(row_count) {
  time <- rweibull(row_count, 1.5)
  cbind(time, rbinom(row_count, 1, 0.7), time * runif(row_count) * rbinom(row_count, 1, 1 / 3))
}

test_that("the cumulative logit loss is the negative log likelihood", {
  classes <- c(1, 2, 2, 3, 4)
  weights <- c(1, 0.5, 2, 1, 3)
  cutpoints <- c(-1, 0.2, 1.5)
  probabilities <- diff(c(0, plogis(cutpoints - 0.4), 1))
  actual <- differentiate_additive_loss_cpp(cbind(classes), weights, c(0.4, 0, cutpoints))
  expect_equal(actual$value, -sum(weights * log(probabilities[classes])))
})

test_that("the derivatives of the cumulative logit loss match central differences", {
  set.seed(1)
  classes <- cbind(as.double(sample(5, 40, replace = TRUE)))
  weights <- runif(40, 0.5, 2)
  expect_derivatives_match(
    function(parameters) differentiate_additive_loss_cpp(classes, weights, parameters),
    c(0.3, 0, -1.2, -0.5, 0.4, 1.7)
  )
})

test_that("the derivatives of the Poisson loss by stage match central differences", {
  set.seed(2)
  y <- simulate_event_matrix(60)
  weights <- runif(60, 0.5, 2)
  expect_derivatives_match(
    function(parameters) differentiate_additive_loss_cpp(y, weights, parameters),
    rnorm(6, sd = 0.4)
  )
})

test_that("the derivatives of the Cox objective match central differences", {
  set.seed(3)
  y <- simulate_event_matrix(80)
  weights <- runif(80, 0.5, 2)
  covariates <- matrix(rnorm(80 * 9, sd = 0.7), 80)
  run <- make_runtime_options("Differentiating", 1L)
  expect_derivatives_match(
    function(parameters) differentiate_cox_objective_cpp(y, weights, covariates, parameters, run),
    rnorm(6, sd = 0.4)
  )
})
