# Extreme responses are judged by their residuals. Expected values are those of the truth.

simulate_line <- function(row_count, slope = 5) {
  withr::local_seed(1)
  x <- runif(row_count)
  data.frame(x, z = runif(row_count), y = 10 + slope * x + rnorm(row_count))
}

for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]

  test_that(paste("a rare regime is learnt:", model_name), {
    withr::local_seed(1)
    data <- data.frame(sale = 1:1460 %in% c(100, 465, 830, 1195), x = runif(1460))
    data$y <- 200 + 400 * data$sale + rnorm(1460, sd = 10)
    expect_no_message(fit <- fit_function(y ~ ., data))
    expect_near(predict(fit, data.frame(sale = c(TRUE, FALSE), x = 0.5)), c(600, 200), 30)
    expect_near(average_effect(fit, "sale", FALSE, TRUE)$estimate, 400, 30)

    data <- data.frame(plan = rep(c("a", "b", "c"), c(1000, 1000, 5)), x = runif(2005))
    data$y <- c(a = 20, b = 50, c = 5000)[data$plan] + rnorm(2005, sd = 2)
    means <- predict(fit_function(y ~ ., data), data.frame(plan = c("a", "c"), x = 0.5))
    expect_near(means / c(20, 5000), c(1, 1), 0.05)
  })

  test_that(paste("catastrophes count in the tail and the mean, with no cliff:", model_name), {
    withr::local_seed(1)
    data <- data.frame(x = runif(1200), y = rgamma(1200, 2, 1 / 500))
    catastrophes <- runif(15, 2e5, 6e5)
    for (count in c(3, 4, 15)) {
      data$y[1:count] <- catastrophes[1:count]
      pred <- predictive(fit_function(y ~ x, data), data[101:150, ])
      expect_near(mean(mean(pred)) / mean(data$y), 1, 0.08)
      expect_near(mean(1 - cdf(pred, 1e5)) / (count / 1200), 1, 0.2)
      expect_near(mean(median(pred)), qgamma(0.5, 2, 1 / 500), 90)
    }
  })

  test_that(paste("several codes for a missing value leave medians alone:", model_name), {
    data <- simulate_line(600)
    predict_medians <- function(data) median(predictive(fit_function(y ~ ., data), data[-(1:3), ]))
    clean_medians <- predict_medians(data)
    data$y[1:3] <- -999
    expect_near(predict_medians(data), clean_medians, 0.3)
  })

  test_that(paste("lone typos are left out, and their rows are named:", model_name), {
    data <- simulate_line(300, slope = 500)
    data$y[1] <- NA
    # The first lies within the range of the other responses.
    rows <- c(which.min(data$x), 300)
    data$y[rows] <- c(300, 1e12)
    expect_message(
      fit <- suppressMessages(fit_function(y ~ ., data), "metatrees_missing_response"),
      paste("rows", toString(rows)),
      class = "metatrees_outlier"
    )
    pred <- predictive(fit, data)
    expect_lt(compute_rms(mean(pred) - 10 - 500 * data$x), 1)
    expect_lt(median(variance(pred)), 2)
  })

  test_that(paste("an extreme value with a large frequency is part of the mean:", model_name), {
    data <- data.frame(group = rep(c("a", "b"), c(30, 31)), y = c(11:40, 11:40, 5000))
    counts <- c(rep(8:12, 12), 300)
    fit <- fit_function(y ~ group, data, weights = hardhat::frequency_weights(counts))
    expect_near(predict(fit, data[61, ]), weighted.mean(data$y[31:61], counts[31:61]), 150)
  })
}

test_that("the rows beside a jump without noise are not outliers", {
  data <- data.frame(x = withr::with_seed(1, runif(300)))
  expect_no_message(metaforest(10 * (x > 0.5) + x ~ x, data, trees = 10, seed = 1))
})
