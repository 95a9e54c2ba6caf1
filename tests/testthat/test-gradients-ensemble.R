# The derivatives of the likelihoods, the stacker's objective and the variance model's objective,
# against central finite differences.

gradient_responses <- list(
  gaussian = function(signal) list(y = signal + rt(length(signal), 3)),
  multivariate = function(signal) {
    list(y = cbind(a = signal, b = -signal) + rnorm(2 * length(signal)))
  },
  binary = function(signal) list(y = signal + rlogis(length(signal)) > 0),
  multiclass = function(signal) list(y = cut(signal + rlogis(length(signal)), c(-Inf, -1, 1, Inf))),
  poisson = function(signal) list(y = rpois(length(signal), exp(1 + signal / 2)), leaf = "poisson"),
  binomial = function(signal) {
    successes <- rbinom(length(signal), 6, plogis(signal))
    list(y = cbind(successes, failures = 6 - successes), leaf = "binomial")
  }
)

make_gradient_spec <- function(response_type) {
  withr::local_seed(1)
  x <- cbind(a = rnorm(150), b = rnorm(150))
  response <- gradient_responses[[response_type]](x[, 1] + sin(2 * x[, 2]))
  make_test_spec(x, response$y, response$leaf)
}

# A matrix whose columns are `point`, then a step up each coordinate, then a step down each.
make_difference_points <- function(point, step) {
  steps <- diag(step, length(point))
  cbind(point, point + steps, point - steps)
}

compute_central_differences <- function(values, step) {
  count <- (length(values) - 1) / 2
  (values[1 + seq_len(count)] - values[1 + count + seq_len(count)]) / (2 * step)
}

for (response_type in names(gradient_responses)) {
  test_that(paste("the", response_type, "loss has the gradient and curvature that it reports"), {
    output_count <- switch(response_type, multivariate = 2, multiclass = 3, 1)
    outputs <- seq_len(output_count)
    points <- make_difference_points(c(0.4, -0.3, 0.1)[outputs], 0.01)
    spec <- make_gradient_spec(response_type)
    for (row in 1:3) {
      results <- evaluate_likelihood_cpp(spec, row, points, make_runtime_options("Testing"))
      results <- matrix(results, ncol = ncol(points))
      expect_near(-results[1 + outputs, 1], compute_central_differences(results[1, ], 0.01), 1e-3)
      curvatures <- vapply(
        outputs,
        function(output) -compute_central_differences(results[1 + output, ], 0.01)[output],
        1
      )
      expect_near(results[1 + output_count + outputs, 1], curvatures, 1e-3)
    }
  })
}

expect_objective_gradient <- function(spec, name, step, tolerance) {
  evaluate <- function(offsets) {
    evaluate_ensemble_objective_cpp(spec, name, offsets, make_runtime_options("Testing"))
  }
  parameter_count <- nrow(evaluate(cbind(0))) - 1
  offset <- sin(seq_len(parameter_count)) / 2
  is_free <- rep(TRUE, parameter_count)
  # With an identity link, the stacker's total weight and shift are fixed.
  if (name == "stacker" && spec$likelihood$name == "gaussian") {
    is_free[parameter_count - 0:1] <- FALSE
  }
  results <- evaluate(make_difference_points(offset * is_free, step))
  gradient <- results[-1, 1][is_free]
  expect_gt(max(abs(gradient)), 1)
  expect_near(gradient, compute_central_differences(results[1, ], step)[is_free], tolerance)
}

for (response_type in names(gradient_responses)) {
  test_that(paste("the stacker's gradient is right for a", response_type, "response"), {
    # Losses with a logit link are evaluated in single precision.
    expect_objective_gradient(make_gradient_spec(response_type), "stacker", 0.005, 0.01)
  })
}

test_that("the gradient of the variance model's objective is right", {
  expect_objective_gradient(make_gradient_spec("gaussian"), "variance", 1e-5, 1e-5)
})
