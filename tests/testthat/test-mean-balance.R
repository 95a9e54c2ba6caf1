# Predicted means add up to the responses.

simulate_claims <- function(row_count, draw_amounts) {
  withr::local_seed(1)
  x <- runif(row_count)
  has_claim <- runif(row_count) < 0.02 + 0.08 * x
  data.frame(x, z = runif(row_count), y = has_claim * draw_amounts(row_count))
}

for (model_name in names(fit_functions)) {
  test_that(paste("the means and variances of rare claims match the data's:", model_name), {
    generators <- list(function(n) rgamma(n, 2, 1 / 500), function(n) rlnorm(n, 7))
    for (draw_amounts in generators) {
      data <- simulate_claims(2500, draw_amounts)
      fit <- fit_functions[[model_name]](y ~ ., data)
      pred <- predictive(fit, data)
      expect_near(mean(mean(pred)) / mean(data$y), 1, 0.03)
      expect_near(sqrt(mean(variance(pred))) / sd(data$y), 1, 0.25)

      fit_summary <- summary(fit)
      expect_close(fit_summary$means, c(mean(mean(pred)), mean(data$y)), 0.01)
      expect_output(print(fit_summary), "predicted [0-9.]+, observed [0-9.]+")
    }
  })
}

test_that("means balance over all rows when a sample of them calibrates the forest", {
  data <- simulate_claims(24000, function(n) rlnorm(n, 7, 1.3))
  means <- summary(metaforest(y ~ x, data, trees = 5, seed = 1))$means
  expect_near(means[["predicted"]] / mean(data$y), 1, 0.03)
})

test_that("means balance when the rows that the balance predicts may have none of the claims", {
  withr::local_seed(1)
  data <- data.frame(x = runif(5000), y = c(2000, 3000, 4000, 5000, rep(0, 4996)) + rexp(5000))
  for (seed in 1:2) {
    fit <- metaforest(y ~ x, data, trees = 5, seed = seed)
    expect_near(mean(predict(fit, data)), mean(data$y), sd(data$y) / sqrt(5000) / 4)
  }
})
