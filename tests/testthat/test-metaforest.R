test_that("the forest is accurate, calibrated and unimodal on Friedman's function", {
  data <- simulate_friedman_data(2000, 10)
  fit <- metaforest(y ~ ., data[1:1000, ], seed = 1)
  pred <- predictive(fit, data[1001:2000, ])
  scores <- colMeans(assess(pred, level = 0.9))
  # The true model's CRPS is 1 / sqrt(pi).
  expect_lt(scores[["crps"]], 1.25 / sqrt(pi))
  expect_near(scores[["covered"]], 0.9, 0.04)
  expect_gte(mean(tabulate(hd_region(pred)$row) == 1), 0.95)
  expect_close(summary(fit)$scores[["crps"]], scores[["crps"]], 0.15)
})

test_that("held-out scores are not optimistic on noise", {
  data <- transform(simulate_friedman_data(300, 20), y = withr::with_seed(2, rnorm(300)))
  expect_gt(
    summary(metaforest(y ~ ., data, seed = 1))$scores[["crps"]],
    0.97 * sd(data$y) / sqrt(pi)
  )
})

test_that("a bimodal response gets a region of two short intervals", {
  data <- simulate_friedman_data(1300, 5)
  data$y <- withr::with_seed(
    2,
    sample(c(-1, 1), 1300, TRUE) * (1 + 2 * data$x1) + rnorm(1300, sd = 0.25)
  )
  scores <- colMeans(assess(
    predictive(metaforest(y ~ ., data[1:1000, ], seed = 1), data[-(1:1000), ]),
    level = 0.9
  ))
  expect_gt(scores[["covered"]], 0.85)
  expect_lt(scores[["width"]], 1.3 * 4 * qnorm(0.95) * 0.25)
})

test_that("hundreds of levels are grouped", {
  withr::local_seed(1)
  data <- data.frame(f = factor(sample(300, 4000, TRUE)), noise = runif(4000))
  truth <- 3 * (as.integer(data$f) %% 2)
  data$y <- truth + rnorm(4000)
  fits <- list(
    metaforest(y ~ ., data, seed = 1),
    metatree(y ~ ., data, control = mcmc_control(100, 40, 2), seed = 1)
  )
  for (fit in fits) {
    expect_lt(sd(fitted(fit) - truth), 0.4)
  }
})

test_that("extrapolated predictions widen and stay bounded", {
  pred <- predictive(metaforest(dist ~ speed, cars, seed = 1), data.frame(speed = c(25, 100)))
  expect_lt(mean(pred)[2], 2 * max(cars$dist))
  expect_gt(variance(pred)[2], 4 * variance(pred)[1])
})

test_that("counts account for exposure and overdispersion", {
  withr::local_seed(1)
  data <- data.frame(x = runif(2500), years = runif(2500, 0.5, 4))
  rate <- exp(1 + sin(6 * data$x)) * data$years
  data$y <- rnbinom(2500, 3, mu = rate)
  test_rows <- 1501:2500
  fit <- metaforest(y ~ x + offset(log(years)), data[-test_rows, ], leaf = "poisson", seed = 1)
  expect_near(
    mean(assess(predictive(fit, data[test_rows, ]))$log_density),
    mean(dnbinom(data$y, 3, mu = rate, log = TRUE)[test_rows]),
    0.04
  )
  expect_close(
    predict(fit, data.frame(x = 0.3, years = 6)),
    3 * predict(fit, data.frame(x = 0.3, years = 2))
  )
})

test_that("censoring does not bias event times", {
  skip_if_not_installed("survival")
  withr::local_seed(1)
  data <- data.frame(x = runif(2000))
  event_time <- rexp(2000, ifelse(data$x < 0.5, 1, 0.25))
  data <- transform(data, time = pmin(event_time, 2), event = event_time < 2)
  for (fit_function in list(metaforest, metatree)) {
    expect_close(
      median(predictive(
        fit_function(survival::Surv(time, event) ~ x, data, seed = 1),
        data.frame(x = c(0.25, 0.75))
      )),
      log(2) * c(1, 4),
      0.25
    )
  }
})

test_that("class probabilities are near the truth", {
  data <- simulate_friedman_data(2000, 5)
  truth <- plogis(4 * (data$x1 > 0.5) - 4 * data$x2)
  data$y <- withr::with_seed(2, runif(2000) < truth)
  expect_lt(
    mean(abs(predict(metaforest(y ~ ., data, seed = 1), type = "prob")[, "TRUE"] - truth)),
    0.06
  )
})

test_that("a joint region follows the correlation of the noise", {
  data <- simulate_friedman_data(2000, 5)
  data[c("u", "v")] <- cbind(3 * sin(4 * data$x1), 4 * data$x2 * data$x3) +
    rmvstudent(2000, c(0, 0), matrix(c(1, 0.8, 0.8, 1), 2) / 4, Inf, seed = 1)
  pred <- predictive(metaforest(cbind(u, v) ~ . - y, data[1:1000, ], seed = 1), data[-(1:1000), ])
  scores <- colMeans(assess(pred, level = 0.9))
  expect_near(scores[["covered"]], 0.9, 0.06)
  expect_close(scores[["width"]], pi * qchisq(0.9, 2) * 0.6 / 4, 0.4)
  expect_close(
    mean(variance(conditional(pred, data[-(1:1000), "u", drop = FALSE]))),
    0.36 / 4,
    0.35
  )
})

test_that("a predictor of weight zero is not split on", {
  data <- simulate_mixed_data(200)
  for (fit_function in fit_functions) {
    fit <- fit_function(
      y ~ a + b + f,
      data,
      leaf = "normal",
      prior = tree_prior(feature_weights = c(a = 0))
    )
    expect_identical(predict(fit, transform(data, a = 0)), predict(fit, data))
  }
})
