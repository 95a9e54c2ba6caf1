density_generators <- list(
  skewed = function(x, row_count) 5 * x$x1 + rlnorm(row_count),
  amounts = function(x, row_count) rlnorm(row_count, 3 + 2 * x$x1, 0.9),
  zero_inflated = function(x, row_count) {
    (runif(row_count) > 0.62) * rgamma(row_count, 2, 2 / (200 + 600 * x$x1))
  },
  rating = function(x, row_count) {
    pmin(pmax(round(1 + 4 * x$x1 + rnorm(row_count, sd = 0.8)), 1), 5)
  },
  cauchy = function(x, row_count) 10 * x$x1 + rcauchy(row_count)
)

for (name in names(density_generators)) {
  test_that(paste("quantiles are calibrated:", name), {
    skip_on_cran()
    pit <- sapply(1:4, function(seed) {
      data <- simulate_train_test(density_generators[[name]], seed = seed)
      compute_randomised_pit(predict_with_forest(data), data$test$y)
    })
    probs <- c(0.05, 0.25, 0.5, 0.75, 0.95)
    expect_near(colMeans(outer(c(pit), probs, "<")), probs, 0.04)
  })
}

test_that("amounts and proportions stay inside their bounds, unless `support` removes them", {
  data <- simulate_train_test(density_generators$amounts, 300, 100)
  expect_identical(cdf(predict_with_forest(data), 0), numeric(100))
  expect_true(all(cdf(predict_with_forest(data, support = c(-Inf, Inf)), 0) > 0))
  ozone_fit <- metaforest(Ozone ~ ., airquality[!is.na(airquality$Ozone), ], seed = 1)
  for (interval_type in c("prediction", "confidence")) {
    interval <- predict(ozone_fit, interval = interval_type)
    expect_gt(min(interval), 0)
    expect_close(interval[, "fit"], predict(ozone_fit), 1e-5)
  }
  expect_metatrees_error(predict_with_forest(data, support = c(50, Inf)), "outside `support`")
  expect_metatrees_error(predict_with_forest(data, support = 0), "lower bound and a larger upper")
  proportions <- simulate_train_test(function(x, row_count) rbeta(row_count, 0.5 + 2 * x$x1, 1))
  expect_output(print(metaforest(y ~ ., proportions$train, seed = 1)), "from 0 to 1")
  skip_if_not_installed("MASS")
  proportion_fit <- metaforest(I(age / 100) ~ ., MASS::Boston, seed = 1)
  expect_lte(max(quantile(predictive(proportion_fit), 0.9999)), 1)
})

test_that("a response that is positive only by chance gets no bound", {
  y <- withr::with_seed(1, rnorm(300, 3.5))
  expect_gt(min(y), 0)
  data <- data.frame(x = seq_along(y), y)
  expect_identical(infer_test_support(data), unbounded_support)
  expect_identical(infer_test_support(data[rep(1:300, 3), ]), unbounded_support)
})

test_that("zeros get a point mass, with no mass below it", {
  data <- simulate_train_test(density_generators$zero_inflated, 2000)
  pred <- predict_with_forest(data)
  expect_near(mean(density(pred, 0)), 0.62, 0.04)
  expect_identical(max(cdf(pred, -1e-9)), 0)
  expect_close(mean(mean(pred)), 0.38 * 500, 0.12)
})

test_that("rare, large claims have a CRPS close to that of the empirical distribution", {
  draw_claims <- function(x, row_count) (runif(row_count) < 0.07) * rlnorm(row_count, 7, 1.2)
  data <- simulate_train_test(draw_claims, 3000)
  y <- data$train$y
  empirical_crps <- mean(abs(outer(y, data$test$y, "-"))) - mean(stats::dist(y)) / 2
  expect_lt(mean(assess(predict_with_forest(data))$crps), 1.005 * empirical_crps)
})

test_that("a rating's distribution consists of point masses", {
  data <- simulate_train_test(density_generators$rating, 500, 20)
  fit <- metaforest(y ~ ., data$train, seed = 1)
  pred <- predictive(fit, data$test)
  masses <- probabilities(pred)
  expect_identical(colnames(masses), as.character(1:5))
  expect_close(rowSums(masses), rep(1, 20))
  expect_close(cdf(pred, 1), masses[, 1])
  expect_setequal(unlist(simulate(fit, 5, seed = 1)), 1:5)
})

test_that("the log score is stable when a scale gains one value", {
  compute_log_score <- function(max_value) {
    draw_rating <- function(x, row_count) {
      pmin(pmax(round(1 + 12 * x$x1 + rnorm(row_count)), 1), max_value)
    }
    data <- simulate_train_test(draw_rating, 600, 500)
    mean(density(predict_with_forest(data), data$test$y, log = TRUE))
  }
  expect_near(compute_log_score(12), compute_log_score(13), 0.15)
  expect_near(compute_log_score(13), -1.4, 0.15)
})

test_that("one response outlier has little effect on other rows", {
  data <- simulate_train_test(function(x, row_count) x$y, 500, 500)
  compute_crps <- function(value) {
    data$train$y[7] <- value
    mean(assess(suppressMessages(predict_with_forest(data)))$crps)
  }
  expect_lt(
    max(sapply(c(45, 150, 999999, -1e100), compute_crps)),
    1.1 * compute_crps(data$train$y[7])
  )

  linear_data <- simulate_train_test(function(x, row_count) {
    replace(10 * x$x1 + rnorm(row_count), 1, 999999)
  })$train
  expect_message(fit <- metaforest(y ~ ., linear_data, seed = 1), "row 1[.]")
  interval <- predict(fit, transform(linear_data[2:21, ], x1 = 0.7), interval = "prediction")
  expect_near(colMeans(interval), c(7, 5.04, 8.96), 0.3)
  expect_output(print(fit), "as an outlier: row 1")
})

test_that("one count outlier is ignored", {
  data <- simulate_train_test(
    function(x, row_count) replace(rpois(row_count, 5), 1, 999999),
    600,
    20
  )
  for (leaf in c("linear", "poisson")) {
    interval <- quantile(suppressMessages(predict_with_forest(data, leaf = leaf)), c(0.025, 0.975))
    expect_near(apply(interval, 2, median), c(1, 10), 1.01)
  }
})

test_that("a heavy tail is kept in the upper quantiles and the mean", {
  interval <- quantile(
    predict_with_forest(simulate_train_test(density_generators$cauchy, test_row_count = 200)),
    c(0.05, 0.95)
  )
  expect_near(mean(interval[, 2] - interval[, 1]), 2 * qcauchy(0.95), 2.5)
  data <- simulate_train_test(function(x, row_count) rlnorm(row_count, 0, 1.5), 2000, 200)
  pred <- predict_with_forest(data)
  expect_close(mean(quantile(pred, 0.99)), qlnorm(0.99, 0, 1.5), 0.3)
  expect_close(mean(mean(pred)), mean(data$train$y), 0.1)
})

test_that("one predictor outlier has little effect", {
  data <- simulate_train_test(
    function(x, row_count) sin(4 * x$x1) + 2 * x$x2 + rnorm(row_count, sd = 0.3),
    300
  )
  compute_rmse <- function(data) compute_rms(mean(predict_with_forest(data)) - data$test$y)
  clean_rmse <- compute_rmse(data)
  data$train$x1[1] <- 9999
  expect_lt(compute_rmse(data), 1.05 * clean_rmse)
})

test_that("intervals cover with very few rows", {
  for (row_count in c(3, 5, 9, 15)) {
    covered <- sapply(1:30, function(seed) {
      data <- simulate_train_test(
        function(x, row_count) 3 * x$x1 + rnorm(row_count),
        row_count,
        30,
        seed
      )
      compute_central_coverage(predict_with_forest(data, trees = 10), data$test$y, 0.95)
    })
    expect_gt(mean(covered), 0.9)
  }
})

test_that("means on the response scale sum to the true total", {
  data <- simulate_train_test(
    function(x, row_count) exp(10 + 2 * x$x1 + rnorm(row_count, sd = 0.6)),
    2000
  )
  pred <- predictive(metaforest(log(y) ~ ., data$train, seed = 1), data$test, scale = "response")
  expect_close(sum(mean(pred)), sum(exp(10.18 + 2 * data$test$x1)), 0.05)
  expect_true(all(is.finite(assess(pred[1:20])$crps)))
})

test_that("coverage does not depend on the number of trees", {
  skip_on_cran()
  for (tree_count in c(10, 200)) {
    covered <- sapply(1:3, function(seed) {
      data <- simulate_train_test(function(x, row_count) x$y, seed = seed)
      compute_central_coverage(predict_with_forest(data, trees = tree_count), data$test$y)
    })
    expect_near(mean(covered), 0.905, 0.025)
  }
})

test_that("simulated data sets have the predictive's marginal distribution", {
  data <- simulate_train_test(density_generators$skewed, 300, 3)
  fit <- metaforest(y ~ ., data$train, seed = 1)
  draws <- as.matrix(simulate(fit, 2000, seed = 1, newdata = data$test))
  pit <- cdf(predictive(fit, data$test), draws)
  expect_near(rowMeans(pit < 0.25), rep(0.25, 3), 0.04)
  expect_lt(cor(pit[1, ], pit[2, ]), 0.3)
})
