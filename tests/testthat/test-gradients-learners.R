# The learners compute in single precision, so the steps are long and the tolerances loose.
differentiate_numerically <- function(
  compute_loss,
  values,
  indices = seq_along(values),
  step = 0.01
) {
  vapply(
    indices,
    function(index) {
      offset <- replace(numeric(length(values)), index, step)
      (compute_loss(values + offset) - compute_loss(values - offset)) / (2 * step)
    },
    numeric(1)
  )
}

make_tuning_problem <- function(row_count, output_count, has_mixing) {
  dimension <- 3
  inputs <- matrix(rnorm(row_count * dimension), row_count)
  list(
    parameters = list(
      log_variances = c(0.2, -0.7, -1, -1.5),
      log_matern_scales = rnorm(dimension, sd = 0.3),
      log_exponential_scales = rnorm(dimension, -0.5, 0.3),
      mixing = rnorm(if (has_mixing) dimension^2 else 0, sd = 0.2)
    ),
    warped_inputs = inputs,
    linear_inputs = cbind(inputs, rnorm(row_count), 1),
    targets = sin(inputs[, 1]) + matrix(rnorm(row_count * output_count, sd = 0.5), row_count),
    inverse_weights = matrix(runif(row_count, 0.5, 2))
  )
}

test_that("the Gaussian process's loss equals that of explicit leave-one-out predictions", {
  set.seed(1)
  problem <- make_tuning_problem(row_count = 70, output_count = 2, has_mixing = TRUE)
  parameters <- problem$parameters
  variances <- exp(parameters$log_variances)
  scale_inputs <- function(log_scales) problem$warped_inputs %*% diag(exp(log_scales))
  transposed_mixing <- diag(3) + matrix(parameters$mixing, 3)
  matern_distances <- as.matrix(dist(
    scale_inputs(parameters$log_matern_scales) %*% transposed_mixing
  ))
  exponential_distances <- as.matrix(dist(scale_inputs(parameters$log_exponential_scales)))
  covariance <- variances[1] *
    (1 + matern_distances + matern_distances^2 / 3) *
    exp(-matern_distances) +
    variances[2] * exp(-exponential_distances) +
    variances[3] / 4 * tcrossprod(problem$linear_inputs) +
    variances[4] * diag(c(problem$inverse_weights))
  row_losses <- sapply(seq_len(70), function(i) {
    coefficients <- solve(covariance[-i, -i], covariance[-i, i])
    squared_error <- mean((problem$targets[i, ] - coefficients %*% problem$targets[-i, ])^2)
    variance <- covariance[i, i] - sum(coefficients * covariance[-i, i])
    log_score <- log(variance) / 2 - log(dt(sqrt(squared_error / variance), 4) / dt(0, 4))
    0.2 * log_score + 0.8 * sqrt(2 * (squared_error + 1)) / problem$inverse_weights[i]
  })
  expected <- sum(row_losses)
  expect_equal(do.call(compute_process_objective_cpp, problem)$loss, expected, tolerance = 1e-3)
})

test_that("the Gaussian process's gradient matches central differences", {
  set.seed(2)
  problems <- list(
    make_tuning_problem(row_count = 16, output_count = 1, has_mixing = FALSE),
    make_tuning_problem(row_count = 70, output_count = 3, has_mixing = TRUE)
  )
  for (problem in problems) {
    gradient <- do.call(compute_process_objective_cpp, problem)
    for (name in names(problem$parameters)) {
      compute_loss <- function(values) {
        problem$parameters[[name]] <- values
        do.call(compute_process_objective_cpp, problem)$loss
      }
      expected <- differentiate_numerically(compute_loss, problem$parameters[[name]])
      expect_equal(gradient[[name]], expected, tolerance = 5e-3, label = name)
    }
  }
})

test_that("the network's backpropagation matches central differences", {
  set.seed(3)
  for (row_count in c(1, 9)) {
    inputs <- matrix(rnorm(row_count * 4), row_count)
    output_gradients <- matrix(rnorm(row_count * 3), row_count)
    weights <- rnorm(2000, sd = 0.4)
    evaluate <- function(weights) backpropagate_network_cpp(weights, inputs, output_gradients, 17)
    gradient <- evaluate(weights)$gradient
    expected <- differentiate_numerically(
      \(values) evaluate(values)$loss,
      weights,
      seq_along(gradient)
    )
    expect_equal(gradient, expected, tolerance = 2e-3)
  }
})
