simulate_binomial_data <- function(row_count, correlation, seed) {
  withr::local_seed(seed)
  data <- data.frame(
    x = runif(row_count),
    z = runif(row_count),
    size = sample(5:80, row_count, TRUE)
  )
  data$probability <- plogis(2 * (data$x > 0.5) - 1.5)
  concentration <- 1 / max(correlation, 1e-9) - 1
  data$successes <- rbinom(
    row_count,
    data$size,
    rbeta(row_count, concentration * data$probability, concentration * (1 - data$probability))
  )
  data$failures <- data$size - data$successes
  data
}

for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]
  for (correlation in c(0, 0.15)) {
    test_that(paste("a", model_name, "estimates a correlation of", correlation, "between trials"), {
      fit <- fit_function(
        cbind(successes, failures) ~ x + z,
        simulate_binomial_data(400, correlation, 1),
        leaf = "binomial"
      )
      test <- simulate_binomial_data(1000, correlation, 2)
      expect_near(get_trial_correlation(fit$model), correlation, 0.035)
      expect_lt(mean(abs(predict(fit, test) - test$probability)), 0.04)
      pred <- predictive(fit, test)
      expect_equal(mean(pred), test$size * predict(fit, test))
      scores <- assess(pred, level = 0.8)
      expect_equal(scores$log_density, density(pred, test$successes, log = TRUE))
      expect_near(mean(scores$covered), sum(hd_region(pred, 0.8)$mass) / 1000, 0.04)
    })
  }

  test_that(paste("a binomial", model_name, "predicts any number of trials"), {
    data <- simulate_binomial_data(60, 0.1, 3)
    fit <- fit_function(cbind(successes, failures) ~ x + z, data, leaf = "binomial")
    newdata <- data[1:2, c("x", "z")]
    probability <- predict(fit, newdata)
    expect_equal(mean(predictive(fit, newdata)), probability)
    pred <- predictive(fit, newdata, size = c(10, 1e6))
    expect_equal(mean(pred), c(10, 1e6) * probability)
    expect_equal(cdf(pred[2], median(pred[2])), 0.5, tolerance = 1e-4)
    expect_equal(
      assess(predictive(fit, newdata), cbind(data$successes, data$failures)[1:2, ]),
      assess(predictive(fit, data[1:2, ]))
    )
    expect_equal(residuals(fit), data$successes / data$size - fitted(fit))
    expect_near(rowMeans(simulate(fit, 500, seed = 1)) / data$size, fitted(fit), 0.05)
    interval <- predict(fit, data[1:2, ], interval = "prediction")
    expect_true(all(
      interval[, "lwr"] < probability & probability < interval[, "upr"] & interval[, "upr"] <= 1
    ))
    expect_output(print(summary(fit)), "binomial")
    expect_true(all(is.finite(feature_importance(fit, seed = 1)$permutation)))
    expect_s3_class(ggplot2::ggplot_build(autoplot(predictive(fit), "pit")), "ggplot_built")
    expect_metatrees_error(predictive(fit, newdata, size = 1:3), "one for each")
    expect_metatrees_error(
      fit_function(cbind(successes, -failures) ~ x, data, leaf = "binomial"),
      "counts"
    )
    expect_metatrees_error(fit_function(successes ~ x, data, leaf = "binomial"), "cbind")
    expect_finite_predictions(
      fit_function(cbind(successes, failures) ~ x, data[1:3, ], leaf = "binomial"),
      data[1:2, ]
    )
  })
}

test_that("beta_bernoulli() updates on successes and failures", {
  data <- data.frame(successes = c(3, 0, 5), failures = c(7, 0, 1))
  post <- suppressMessages(update_posterior(
    beta_bernoulli(2, 1),
    data,
    cbind(successes, failures) ~ 1
  ))
  expect_equal(c(post$a, post$b), c(10, 9))
  expect_equal(update_posterior(post, c(TRUE, TRUE))$a, 12)
  expect_equal(
    log_evidence(beta_bernoulli(2, 1), cbind(c(3, 5), c(7, 1))),
    lchoose(10, 3) + lchoose(6, 5) + lbeta(10, 9) - lbeta(2, 1)
  )
  expect_equal(
    density(predictive(post, size = 4), 0:4),
    choose(4, 0:4) * beta(10:14, 13:9) / beta(10, 9)
  )
  expect_equal(mean(predictive(post, data)), c(10, 0, 6) * 10 / 19)
  expect_equal(mean(marginal(post, "prob")), 10 / 19)
})
