# The variance of the total of `pred` over the sum of its elements' variances.
compute_design_effect <- function(pred) variance(sum(pred)) / sum(variance(pred))

# The correlation between the joint draws of the rows of `newdata`.
simulate_correlations <- function(fit, newdata) {
  cor(t(as.matrix(simulate(fit, 1000, seed = 1, newdata = newdata))))
}

test_that("the rows of a forest share the error of a mean of the training rows", {
  withr::local_seed(1)
  data <- data.frame(x = runif(500))
  data$y <- 10 + 3 * data$x + rnorm(500)
  new_rows <- data[101:500, ]
  fit <- fit_functions$metaforest(y ~ x, data[1:100, ])
  pred <- predictive(fit, new_rows)
  # The total of m rows, after a fit to n, has the design effect 1 + m / n.
  expect_close(compute_design_effect(pred), 1 + 400 / 100, 0.15)
  halves <- c(predictive(fit, new_rows[1:200, ]), predictive(fit, new_rows[201:400, ]))
  expect_close(variance(sum(halves)), variance(sum(pred)), 0.05)
  expect_close(variance(sum(predictive(fit, new_rows, of = "mean"))), 400^2 / 100, 0.4)

  weights <- rep(c(0.5, 4.5), c(80, 20))
  weighted_fit <- fit_functions$metaforest(y ~ x, data[1:100, ], weights = weights)
  weighted_pred <- predictive(weighted_fit, new_rows)
  effective_count <- sum(weights)^2 / sum(weights^2)
  expect_close(compute_design_effect(weighted_pred), 1 + 400 / effective_count, 0.2)
  expect_close(
    variance(sum(pred, weighted_pred)),
    variance(sum(pred)) + variance(sum(weighted_pred)),
    0.1
  )
})

test_that("the error of a rate grows with the exposure of the new rows", {
  withr::local_seed(1)
  data <- data.frame(x = runif(100), exposure = 1, y = rpois(100, 4))
  fit <- fit_functions$metaforest(y ~ x + offset(log(exposure)), data, leaf = "poisson")
  total <- sum(predictive(fit, transform(data, exposure = 10)))
  # The total is 1,000 times the rate, which has the variance 4 / 100.
  expect_close(sqrt(variance(total)), sqrt(1000 * 4 + 1000^2 * 4 / 100), 0.3)
})

test_that("classes, ordered classes and several outcomes share the error of the fit", {
  data <- simulate_mixed_data(50)
  new_rows <- simulate_mixed_data(200, seed = 2)
  for (family in c("categorical", "ordinal", "joint")) {
    fit <- fit_family(fit_functions$metaforest, family, data)
    draws <- simulate(fit, 200, seed = 1, newdata = new_rows)
    pred <- predictive(fit, new_rows)
    values <- if (family == "joint") draws[,, "z"] else sapply(draws, `==`, "high")
    means <- if (family == "joint") mean(pred)[, "z"] else probabilities(pred)[, "high"]
    expect_near(mean(values), mean(means), 0.02)
    expect_close(var(colSums(values)) / sum(apply(values, 1, var)), 1 + 200 / 50, 0.5)
  }
})

test_that("rows share the effect of a new group, and the uncertainty about a seen one", {
  withr::local_seed(1)
  data <- data.frame(id = rep(1:60, 4), x = runif(240))
  effects <- c(scale(rnorm(60)))
  data$y <- data$x + effects[data$id] + rnorm(240)
  fit <- fit_functions$metaforest(y ~ x, data, groups = id)
  newdata <- data.frame(id = c(99, 99, 98, 1, 1, NA, NA), x = c(0.2, 0.8, 0.8, 0.2, 0.8, 0.2, 0.8))
  correlations <- simulate_correlations(fit, newdata)
  # A seen group's effect has the posterior variance 1 / (1 + 4).
  expected <- c(1 / 2, 0, 0.2 / 1.2, 0)
  expect_near(correlations[cbind(c(1, 1, 4, 6), c(2, 3, 5, 7))], expected, 0.11)
})

test_that("forecasts share a date's shock and a series' persistence", {
  withr::local_seed(1)
  data <- expand.grid(day = 1:120, id = 1:4)
  persistence <- c(replicate(4, arima.sim(list(ma = c(1, 1)), 120, sd = sqrt(1 / 3))))
  data$y <- 10 * data$id + persistence + rnorm(120)[data$day]
  fit <- fit_functions$metaforest(y ~ day, data, groups = id, time = day)
  correlations <- simulate_correlations(fit, data.frame(day = c(126, 126, 127, 127), id = 1:2))
  # Half of the variance is the shock, and the rest has the autocorrelation 2 / 3.
  expect_near(correlations[1, 2:4], c(1 / 2, 1 / 3, 0), 0.2)
  expect_gt(min(correlations[1, 2:3]), correlations[1, 4] + 0.1)
})

test_that("joint draws of narrow and wide counts have their predictive distributions", {
  withr::local_seed(1)
  data <- data.frame(x = runif(60), exposure = 1, y = rnbinom(60, 5, mu = 20))
  fit <- fit_functions$metaforest(y ~ x + offset(log(exposure)), data, leaf = "poisson")
  newdata <- data.frame(x = 0.5, exposure = c(0.05, 1, 500))
  pred <- predictive(fit, newdata)
  draws <- as.matrix(simulate(fit, 2000, seed = 1, newdata = newdata))
  for (i in 1:3) {
    values <- c(quantile(pred[i], 1:9 / 10))
    expect_near(ecdf(draws[i, ])(values), cdf(pred[i], values), 0.035)
  }
  total <- sum(pred)
  expect_near(cdf(total, quantile(colSums(draws), 1:9 / 10)), 1:9 / 10, 0.045)
})

test_that("a back-transformed total is the sum of back-transformed draws", {
  for (fit_function in fit_functions) {
    fit <- fit_function(log(dist) ~ speed, cars)
    pred <- predictive(fit, cars[41:45, ], scale = "response")
    simulated <- colSums(exp(simulate(fit, 1000, seed = 1, newdata = cars[41:45, ])))
    total <- sum(pred)
    expect_near(cdf(total, quantile(simulated, 1:9 / 10)), 1:9 / 10, 0.055)
    expect_close(mean(total), sum(mean(pred)), 1e-6)
  }
})

test_that("a total of rare counts has the variance of its noise and of the training mean", {
  skip_on_cran()
  withr::local_seed(2)
  data <- data.frame(x = runif(4000))
  data$y <- rpois(4000, exp(data$x - 2.5))
  fit <- metaforest(y ~ x, data[1:2000, ], 5, leaf = "poisson", seed = 1)
  pred <- predictive(fit, data[-(1:2000), ])
  expect_near(sqrt(variance(sum(pred)) / (2 * sum(variance(pred)))), 1, 0.12)
})
