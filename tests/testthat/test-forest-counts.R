# The means of a forest's counts, under overdispersion and extreme values.

simulate_counts <- function(draw_counts, row_count = 600) {
  withr::local_seed(1)
  data <- data.frame(x = runif(row_count), noise = runif(row_count))
  data$mean <- exp(2.5 * data$x)
  data$y <- draw_counts(data$mean)
  data
}

fit_counts <- function(data) metaforest(y ~ x + noise, data, leaf = "poisson", seed = 1)

test_that("the means of overdispersed counts add up, overall and by decile", {
  generators <- list(
    function(mean) rnbinom(length(mean), size = 0.5, mu = mean),
    function(mean) rpois(length(mean), mean * rlnorm(length(mean), 0, 1.5))
  )
  for (draw_counts in generators) {
    data <- simulate_counts(draw_counts)
    means <- predict(fit_counts(data), data)
    expect_close(sum(means), sum(data$y), 0.02)
    # Standard errors are for the constant coefficient of variation that both generators have.
    deciles <- ceiling(10 * rank(means, ties.method = "first") / nrow(data))
    standard_errors <- sd(data$y / data$mean) * sqrt(rowsum(means^2, deciles))
    expect_lt(max(abs(rowsum(data$y - means, deciles)) / standard_errors), 3)
  }
})

test_that("several unexplained counts are a tail, which leaves the other rows alone", {
  data <- simulate_counts(\(mean) c(c(4, 5, 7, 8, 10, 14) * 100, rpois(594, mean[-(1:6)])))
  fit <- fit_counts(data)
  pred <- predictive(fit, data)
  expect_close(sum(mean(pred)), sum(data$y), 0.02)
  expect_close(mean(mean(predictive(fit, data, of = "mean"))), mean(data$y), 0.02)
  expect_near(log(mean(1 - cdf(pred, 200))), log(0.01), log(2))
  expect_lt(mean(abs(median(pred) - qpois(0.5, data$mean))), 0.5)
  expect_true(all(is.finite(density(pred, data$y, log = TRUE))))
})

test_that("large counts that a predictor explains are not a tail", {
  data <- simulate_counts(\(mean) rpois(length(mean), mean))
  data$noise <- as.numeric(seq_len(nrow(data)) <= 6)
  data$y[1:6] <- withr::with_seed(1, rpois(6, 100 * data$mean[1:6]))
  means <- predict(fit_counts(data), data)
  expect_close(sum(means[1:6]), sum(data$y[1:6]), 0.15)
  expect_close(sum(means[-(1:6)]), sum(data$y[-(1:6)]), 0.15)
})
