# The log link, level shifts and smooth quantiles of a forest. Expected values are those of the
# truth.

fit_small_forest <- function(...) metaforest(..., trees = 20, seed = 1)

test_that("series of unlike scale get a log link, and keep their relative accuracy", {
  withr::local_seed(1)
  levels <- 10^seq(0.5, 5, length.out = 12)
  data <- data.frame(series = factor(rep(1:12, 50)), x = runif(600))
  data$y <- levels[data$series] * exp(rnorm(600, sd = 0.05))
  fit <- fit_small_forest(y ~ ., data)
  expect_output(print(fit), "Link: log")
  relative_limits <- predict(fit, data[1:12, ], interval = "prediction") / levels
  expect_near(unname(relative_limits), matrix(c(1, 0.907, 1.103), 12, 3, byrow = TRUE), 0.06)
  confidence_limits <- predict(fit, data[1:12, ], interval = "confidence") / levels
  expect_near(median(confidence_limits[, 3] - confidence_limits[, 2]), 0.05, 0.04)
  expect_no_match(capture.output(fit_small_forest(y ~ ., data, support = c(-Inf, Inf))), "Link")
})

test_that("additive effects keep the identity link", {
  withr::local_seed(1)
  data <- data.frame(x = runif(300), z = runif(300))
  data$y <- 2 + 10 * data$x + 10 * data$z + rnorm(300, sd = 0.5)
  expect_no_match(capture.output(fit_small_forest(y ~ ., data, support = c(0, Inf))), "Link")
})

test_that("links that are compared on a sample follow the truth, under nested folds too", {
  withr::local_seed(1)
  data <- data.frame(matrix(runif(1100 * 2), 1100))
  data$y <- exp(4 * data$X1 + 2 * data$X2 + rnorm(1100, sd = 0.1))
  fit <- fit_small_forest(y ~ ., data)
  expect_output(print(fit), "Link: log")
  expect_length(held_out(fit), 1100)
  grouped <- fit_small_forest(y ~ ., data, groups = rep(1:50, 22))
  expect_output(print(grouped), "nested(.|\n)*Link: log|Link: log(.|\n)*nested")
  data$y <- 2 + 10 * data$X1 + 10 * data$X2 + rnorm(1100, sd = 0.5)
  expect_no_match(capture.output(fit_small_forest(y ~ ., data)), "Link")
})

test_that("growing counts are forecast with the default leaf", {
  rates <- 0.4 * (12.7 / 0.4)^((1:730) / 730)
  data <- data.frame(t = 1:730, y = withr::with_seed(1, rpois(730, rates)))
  pred <- predictive(fit_small_forest(y ~ t, data[1:600, ], time = t), data[601:730, ])
  expect_lt(mean(ppois(quantile(pred, 0.95), rates[601:730], lower.tail = FALSE)), 0.08)
  expect_near(mean(pred)[130], 12.7, 3.5)
  expect_identical(median(pred), round(median(pred)))
})

test_that("forecasts follow a level shift, and held-out scores still count it", {
  withr::local_seed(1)
  data <- data.frame(t = 1:395, y = rep(c(100, 30), c(340, 55)) + rnorm(395, sd = 3))
  fit <- fit_small_forest(y ~ t, data[1:365, ], time = t)
  pred <- predictive(fit, data[366:395, ])
  expect_near(mean(pred), rep(30, 30), 2)
  # The true model's expected CRPS is 3 / sqrt(pi).
  expect_lt(mean(assess(pred)$crps), 1.3 * 3 / sqrt(pi))
  expect_near(predict(fit, data[c(340, 341), ]), c(100, 30), 3)
  held_out_pred <- held_out(fit)
  expect_near(median(mean(held_out_pred)[attr(held_out_pred, "rows") > 340]), 100, 5)

  data$policy <- data$t > 340
  expect_no_match(capture.output(fit_small_forest(y ~ ., data, time = t)), "Level shifts")
})

test_that("quantiles of a smooth, skewed response are continuous and right", {
  withr::local_seed(1)
  compute_quantile <- function(age, z) 12 + (3 + 0.02 * age^2) * exp((0.3 + age / 100) * z)
  data <- data.frame(age = runif(2000, 0, 20))
  data$bmi <- compute_quantile(data$age, rnorm(2000))
  grid <- data.frame(age = seq(1, 19, length.out = 1000))
  pred <- predictive(fit_small_forest(bmi ~ age, data), grid)
  quantiles <- quantile(pred, c(0.03, 0.97))
  deviations <- sqrt(variance(pred))
  expect_lt(max(abs(diff(quantiles)) / deviations[-1]), 0.1)
  errors <- (quantiles - outer(grid$age, qnorm(c(0.03, 0.97)), compute_quantile)) / deviations
  expect_lt(compute_rms(errors), 0.25)
  expect_identical(nrow(hd_region(pred)), 1000L)
})

test_that("a jump in the truth is not smoothed", {
  withr::local_seed(1)
  data <- data.frame(x = runif(600))
  data$y <- 5 * (data$x > 0.5) + rnorm(600)
  expect_near(predict(fit_small_forest(y ~ x, data), data.frame(x = c(0.48, 0.52))), c(0, 5), 0.8)
})

test_that("forecasts of rare claims keep the probability of zero", {
  withr::local_seed(1)
  data <- data.frame(t = 1:1000, x = runif(1000))
  data$y <- (runif(1000) < 0.06) * rlnorm(1000, 7)
  pred <- predictive(fit_small_forest(y ~ ., data[1:800, ], time = t), data[801:1000, ])
  expect_near(mean(cdf(pred, 0)), 0.94, 0.04)
})
