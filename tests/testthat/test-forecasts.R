test_that("the filtered level is the Gaussian process's prediction from the earlier rows", {
  withr::local_seed(1)
  data <- data.frame(time = cumsum(sample(c(1, 1, 1, 3), 80, replace = TRUE)))
  data$y <- 3 * sin(data$time / 9) + sample(c(-0.5, 0.5), 80, replace = TRUE)
  ensemble <- get_model(metaforest(y ~ 1, data, 1, time = time, seed = 1))$ensemble
  filter <- utils::tail(ensemble$base_learners$random_effects$levels, 1)[[1]]
  # These are the null model's residuals.
  residuals <- (data$y - mean(data$y)) / ensemble$likelihood$parameters$standard_deviations
  distances <- as.matrix(dist(data$time))
  covariance <- with(filter, {
    smooth_variance *
      (1 + distances / smooth_range) *
      exp(-distances / smooth_range) +
      rough_variance * exp(-distances / rough_range)
  })
  weights <- solve(covariance[-80, -80] + diag(filter$noise_variance, 79), covariance[-80, 80])
  state <- filter$final_states
  gain <- covariance[80, 80] - sum(weights * covariance[-80, 80])
  expected_variance <- gain * filter$noise_variance / (gain + filter$noise_variance)
  forecast <- sum(weights * residuals[-80])
  expected_level <- forecast + gain / (gain + filter$noise_variance) * (residuals[80] - forecast)
  expect_near(state[1] + state[3], expected_level, 1e-5)
  expect_near(sum(matrix(state[-(1:3)], 3)[-2, -2]), expected_variance, 1e-8)
})

test_that("a forecast starts from the recent level, and widens with its horizon", {
  withr::local_seed(1)
  level <- c(arima.sim(list(ar = 0.9), 300))
  data <- data.frame(day = 1:300, x = rnorm(300))
  level[291:300] <- level[290] + 1:10 * (5 - level[290]) / 10
  data$y <- level + data$x + rnorm(300, sd = 0.3)
  # The time is not a predictor, so only the filter can follow the level.
  fit <- metaforest(y ~ x, data, 10, time = day, seed = 1)
  newdata <- data.frame(day = 300 + c(1, 5, 60), x = 0)
  pred <- predictive(fit, newdata)
  horizons <- newdata$day - 300
  expect_near(mean(pred), 5 * 0.9^horizons, 1)
  expect_near(sqrt(variance(pred) / cumsum(0.81^(0:59))[horizons]), rep(1, 3), 0.35)
  # Most of that variance is the level's, and so is part of the mean's.
  mean_fractions <- variance(predictive(fit, newdata, of = "mean")) / variance(pred)
  expect_gt(mean(mean_fractions), 0.5)
  expect_lt(max(mean_fractions), 1)

  shap <- contributions(fit, newdata)
  expect_identical(colnames(shap), c("x", "day"))
  expect_near(rowSums(shap) + attr(shap, "baseline"), mean(pred), 1e-6)
})

test_that("recent rows count for more if an effect has drifted", {
  withr::local_seed(1)
  data <- data.frame(day = 1:300, x = rnorm(300))
  data$y <- (data$day / 50 - 3) * data$x + rnorm(300)
  fit <- metaforest(y ~ x, data, 5, time = day, seed = 1)
  # The slope is 3 on the last day, and 0 on average.
  expect_near(diff(predict(fit, data.frame(day = 301, x = 0:1))), 3, 1.2)
})

test_that("each series continues with its own level, noise and weekdays", {
  skip_on_cran()
  withr::local_seed(1)
  data <- expand.grid(date = as.Date("2024-01-01") + 0:76, shop = letters[1:6])
  is_sunday <- as.POSIXlt(data$date)$wday == 0
  noise_scales <- c(0.3, 1.2)[2 - as.integer(data$shop) %% 2]
  levels <- c(replicate(6, cumsum(rnorm(77, sd = 0.1)))) + 5 * (as.integer(data$shop) - 4)
  data$truth <- levels + is_sunday * c(-4, -4, 0, 0, 4, 4)[data$shop]
  data$y <- data$truth + rnorm(nrow(data), sd = noise_scales)
  is_future <- data$date > max(data$date) - 7
  fit <- metaforest(y ~ date, data[!is_future, ], 5, groups = shop, time = date, seed = 1)
  pred <- predictive(fit, data[is_future, ])
  # With one weekly pattern for all shops, the error would exceed 1.2.
  expect_lt(compute_rms(mean(pred) - data$truth[is_future]), 0.75)
  deviations <- tapply(sqrt(variance(pred)), noise_scales[is_future], mean)
  expect_gt(deviations[[2]] / deviations[[1]], 2)
  new_shop <- predictive(fit, transform(data[is_future, ][1, ], shop = "z"))
  # The predictive t distribution from 6 normal values has 7 / 6 * 5 / 3 times their variance.
  expected_variance <- 7 / 6 * 5 / 3 * var(tapply(data$y, data$shop, mean))
  expect_near(sqrt(variance(new_shop) / expected_variance), 1, 0.3)
})

test_that("the fitted values of a trend follow the rows before the first rolling origin", {
  withr::local_seed(1)
  data <- data.frame(day = 1:400, x = runif(400))
  data$y <- rnorm(400, -data$day / 40, 3)
  fit <- metaforest(y ~ ., data, 5, time = day, seed = 1)
  # The standard error of this mean is 0.3.
  expect_near(mean(residuals(fit)[1:100]), 0, 0.6)
})
