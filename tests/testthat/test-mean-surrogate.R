# A forest of many rows predicts means with a surrogate, and tilts its distributions to them.

# The interaction rules out the smooth density, which has no surrogate.
simulate_skewed_rows <- function(row_count) {
  data <- data.frame(a = runif(row_count), b = runif(row_count))
  data$true_mean <- 40 + 30 * data$a * sin(4 * data$b)
  data$y <- data$true_mean + (2 + 3 * data$b) * (rgamma(row_count, 2) - 2)
  data
}

has_mean_surrogate <- function(fit) {
  length(get_model(fit)$ensemble$calibrator$mean_surrogate$knots) > 0
}

# The integral of the quantile function, by the midpoint rule on the normal scale.
integrate_quantiles <- function(pred) {
  z <- seq(-7, 7, length.out = 4001)
  drop(quantile(pred, pnorm(z)) %*% dnorm(z)) / sum(dnorm(z))
}

withr::with_seed(1, {
  training_rows <- simulate_skewed_rows(4500)
  new_rows <- simulate_skewed_rows(500)
})
skewed_fit <- metaforest(y ~ a + b, training_rows, trees = 5, seed = 1)

test_that("the surrogate's means are accurate under skewed noise, and add up to the responses", {
  expect_true(has_mean_surrogate(skewed_fit))
  # The conditional median is about 1.1 below the mean.
  expect_lt(sqrt(mean((predict(skewed_fit, new_rows) - new_rows$true_mean)^2)), 0.75)
  expect_equal(sum(predict(skewed_fit)), sum(training_rows$y), tolerance = 0.005)
  outside <- predict(skewed_fit, new_rows, interval = "prediction", level = 0.9)
  expect_lt(abs(mean(new_rows$y < outside[, "lwr"]) - 0.05), 0.03)
  expect_lt(abs(mean(new_rows$y > outside[, "upr"]) - 0.05), 0.03)
})

test_that("a mean is that of the distribution, also for incomplete and extrapolated rows", {
  rows <- rbind(new_rows[1:8, c("a", "b")], data.frame(a = c(NA, 1.5, -0.5), b = 0.5))
  means <- predict(skewed_fit, rows)
  expect_equal(means, integrate_quantiles(predictive(skewed_fit, rows)), tolerance = 1e-5)
  expect_equal(
    means,
    predict(skewed_fit, rows, interval = "prediction")[, "fit"],
    tolerance = 1e-13
  )
  confidence <- predict(skewed_fit, rows[1:8, ], interval = "confidence")
  expect_equal(means[1:8], confidence[, "fit"], tolerance = 1e-9)
  expect_identical(means[3], predict(skewed_fit, rows[3, ]))
  expect_equal(mean(2 * predictive(skewed_fit, rows) + 1), 2 * means + 1)
})

test_that("held-out rows without a stored mixture have the moments of their residuals", {
  held_out <- get_model(skewed_fit)$held_out
  residuals <- ((training_rows$y - held_out$means) / sqrt(held_out$variances))[-held_out$rows]
  expect_lt(abs(mean(residuals)), 0.06)
  expect_lt(abs(sd(residuals) - 1), 0.12)
})

test_that("a grid keeps the surrogate's mean, and a transformed response has its own mean", {
  fit <- metaforest(round(y / 4) ~ a + b, training_rows, trees = 5, seed = 1)
  expect_true(has_mean_surrogate(fit))
  rows <- new_rows[1:8, ]
  masses <- density(predictive(fit, rows), grid = 0:100)
  expect_equal(predict(fit, rows), drop(masses %*% 0:100), tolerance = 1e-3)
  expect_equal(predict(fit, rows), predict(fit, rows, interval = "prediction")[, "fit"])

  fit <- metaforest(sqrt(y) ~ a + b, training_rows, trees = 5, seed = 1)
  expect_true(has_mean_surrogate(fit))
  root <- predictive(fit, rows)
  expect_equal(mean(predictive(fit, rows, scale = "response")), mean(root)^2 + variance(root))
})
