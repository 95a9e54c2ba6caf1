# Bounds, point masses and grids are inferred on evidence. Expected values are those of the truth.

predict_trend <- function(fit_function, y, time, ...) {
  fit <- fit_function(y ~ t, data.frame(t = seq_along(y), y), ...)
  predictive(fit, data.frame(t = time))
}

for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]

  test_that(paste("a trend crosses a bound that the data have not tested:", model_name), {
    withr::local_seed(1)
    balance <- 1020 - 2.5 * (1:400) + rnorm(400, sd = 8)
    expect_near(median(predict_trend(fit_function, balance, 460)), -130, 10)
    expect_near(median(predict_trend(fit_function, round(balance), 460)), -130, 10)
    fraction <- 0.2 + 0.002 * (1:390) + rnorm(390, sd = 0.01)
    expect_near(median(predict_trend(fit_function, fraction, 460)), 1.12, 0.02)
    score <- round(10 + 0.85 * (1:100) + rnorm(100, sd = 2))
    expect_near(median(predict_trend(fit_function, score, 125)), 116, 4)
  })

  test_that(paste("a grid continues beyond its last value:", model_name), {
    y <- withr::with_seed(1, round(20 + (1:360) / 15 + rnorm(360, sd = 0.4)))
    scores <- assess(predict_trend(fit_function, y[1:300], 301:360), y[301:360])
    expect_gt(mean(scores$covered), 0.9)
    expect_gt(min(scores$log_density), -8)
  })

  test_that(paste("only a stated support or a negative count has no log score:", model_name), {
    withr::local_seed(1)
    counts <- sample(0:2, 300, TRUE, c(0.7, 0.25, 0.05))
    pred <- predict_trend(fit_function, counts, 150)
    expect_true(all(is.finite(density(pred[c(1, 1, 1)], c(13, 1e6, 0.5), log = TRUE))))
    expect_identical(density(pred, -1), 0)
    expect_identical(density(predict_trend(fit_function, counts, 150, support = c(0, 2)), 13), 0)

    capped <- predict_trend(fit_function, pmin(rnorm(300), 1), 150)
    expect_near(density(capped, 1), pnorm(-1), 0.07)
    expect_identical(cdf(capped, 1), 1)
    expect_true(is.finite(density(capped, 1.5, log = TRUE)))
  })

  test_that(paste("a few claims among many zeros are continuous:", model_name), {
    claims <- withr::with_seed(1, sample(c(numeric(1000), rlnorm(15, 7))))
    pred <- predict_trend(fit_function, claims, 500, support = c(0, Inf))
    draws <- simulate(pred, 5000, seed = 1)
    expect_identical(min(draws), 0)
    expect_gt(sum(draws > 0), 20)
    expect_false(any(draws[draws > 0] %in% claims))
  })
}

test_that("the largest value seen is not a bound", {
  withr::local_seed(1)
  temperatures <- transform(airquality[c("Wind", "Month")], y = airquality$Temp)
  expect_identical(infer_test_support(temperatures)$upper, Inf)
  weighted <- infer_test_support(data.frame(x = cars$speed, y = cars$dist), rep(10, 50))
  expect_identical(weighted[c("lower", "upper")], list(lower = 0, upper = Inf))
  for (repetition in 1:20) {
    support <- infer_test_support(data.frame(x = runif(100), y = rpois(100, 1)))
    expect_identical(support[c("lower", "upper")], list(lower = 0, upper = Inf))
  }
})

test_that("a lattice is described by its spacing", {
  y <- withr::with_seed(1, 25 * round(rnorm(300, 160, 10)))
  fit <- fit_functions$metatree(y ~ x, data.frame(x = seq_along(y), y))
  expect_output(print(fit), "multiples of 25")
})
