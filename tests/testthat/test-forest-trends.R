# A forest's trends on a log or logit scale, beyond the range of the training rows.

forecast_times <- data.frame(t = c(110, 120, 130), exposure = 1)

# The columns are the mean, and the limits of its 95% interval.
forecast_means <- function(fit, newdata = forecast_times) {
  pred <- predictive(fit, newdata, of = "mean")
  cbind(mean(pred), quantile(pred, c(0.025, 0.975)))
}

expect_forecast <- function(means, truth, link, tolerance) {
  expect_near(link(means[, 1]), link(truth), tolerance)
  expect_true(all(means[, 2] < truth & truth < means[, 3]))
  expect_true(all(diff(link(means[, 3]) - link(means[, 2])) > 0))
}

simulate_count_series <- function(compute_log_rate, exposure = 1) {
  t <- 1:100
  data.frame(t, exposure, y = withr::with_seed(1, rpois(100, exposure * exp(compute_log_rate(t)))))
}

test_that("counts keep growing exponentially, with or without a time or an offset", {
  compute_log_rate <- \(t) 1 + 0.03 * t
  truth <- exp(compute_log_rate(forecast_times$t))
  data <- simulate_count_series(compute_log_rate)
  fit <- metaforest(y ~ t, data, leaf = "poisson", seed = 1)
  expect_forecast(forecast_means(fit), truth, log, 0.15)
  fit <- metaforest(y ~ t, data, leaf = "poisson", time = t, seed = 1)
  expect_forecast(forecast_means(fit), truth, log, 0.15)
  expect_true(all(covers(hd_region(predictive(fit, forecast_times)), round(truth))))

  data <- simulate_count_series(compute_log_rate, exposure = seq(8, 1, length.out = 100))
  fit <- metaforest(y ~ t + offset(log(exposure)), data, leaf = "poisson", seed = 1)
  expect_forecast(forecast_means(fit), truth, log, 0.15)
})

test_that("a trend continues below the range too, and once among collinear predictors", {
  data <- simulate_count_series(\(t) 5 - 0.03 * t)
  newdata <- data.frame(t = c(-10, -20, -30))
  fit <- metaforest(y ~ t + I(t / 7), data, leaf = "poisson", seed = 1)
  expect_forecast(forecast_means(fit, newdata), exp(5 - 0.03 * newdata$t), log, 0.2)
})

test_that("a series that is flat, saturated or cyclic does not grow", {
  log_rates <- list(flat = \(t) 2 + 0 * t, saturated = \(t) 1 + 0.05 * pmin(t, 55))
  for (compute_log_rate in log_rates) {
    fit <- metaforest(y ~ t, simulate_count_series(compute_log_rate), leaf = "poisson", seed = 1)
    expect_forecast(forecast_means(fit), exp(compute_log_rate(forecast_times$t)), log, 0.3)
  }
  # The last rows are on the steepest part of a cycle.
  data <- simulate_count_series(\(t) 3 + sin(6 * pi * t / 100))
  fit <- metaforest(y ~ t, data, leaf = "poisson", seed = 1)
  expect_lt(max(predict(fit, data.frame(t = c(120, 150, 200, 1e6)))), exp(4))
})

test_that("proportions keep their trend in the log odds", {
  data <- data.frame(t = 1:100)
  data$y <- withr::with_seed(1, rbinom(100, 50, plogis(-4 + 0.04 * data$t)))
  truth <- plogis(-4 + 0.04 * forecast_times$t)
  for (time in list(NULL, data$t)) {
    fit <- metaforest(cbind(y, 50 - y) ~ t, data, leaf = "binomial", time = time, seed = 1)
    expect_forecast(forecast_means(fit), truth, qlogis, 0.3)
  }
})

test_that("the distribution of a new proportion widens with an uncertain trend", {
  data <- data.frame(t = 1:100)
  data$y <- withr::with_seed(1, rbinom(100, 500, plogis(-2 + 0.04 * pmin(data$t, 50))))
  fit <- metaforest(cbind(y, 500 - y) ~ t, data, leaf = "binomial", seed = 1)
  variances <- variance(predictive(fit, data.frame(t = c(100, 130)), size = 500))
  expect_gt(variances[2], 3 * variances[1])
})

test_that("class probabilities follow a logistic regression beyond the data", {
  data <- data.frame(t = seq(0, 100, length.out = 1000))
  data$y <- withr::with_seed(1, runif(1000) < plogis(-4 + 0.04 * data$t))
  expected <- predict(glm(y ~ t, binomial, data), forecast_times, type = "response")
  expect_forecast(forecast_means(metaforest(y ~ t, data, seed = 1)), expected, qlogis, 0.4)
})
