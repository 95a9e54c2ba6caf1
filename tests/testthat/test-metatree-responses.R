fit_short_metatree <- function(data, ...) {
  metatree(y ~ ., data, control = mcmc_control(100, 25, 4), seed = 1, ...)
}

# Training and test rows with two uniform predictors. `draw_response(x1, row_count)` gives `y`.
simulate_two_predictor_data <- function(draw_response, row_count = 1000, test_row_count = 1000) {
  withr::local_seed(1)
  data <- data.frame(x1 = runif(row_count + test_row_count), x2 = runif(row_count + test_row_count))
  data$y <- draw_response(data$x1, row_count + test_row_count)
  list(train = data[seq_len(row_count), ], test = data[-seq_len(row_count), ])
}

expect_calibrated_quantiles <- function(pred, y) {
  probs <- c(0.05, 0.25, 0.5, 0.75, 0.95)
  expect_near(colMeans(y <= quantile(pred, probs)), probs, 0.06)
}

test_that("skewed and heavy-tailed noise is modelled without extra splits", {
  noise_generators <- list(rlnorm, rcauchy)
  for (draw_noise in noise_generators) {
    data <- simulate_two_predictor_data(function(x, row_count) 5 * x + draw_noise(row_count))
    fit <- fit_short_metatree(data$train)
    pred <- predictive(fit, data$test)
    expect_calibrated_quantiles(pred, data$test$y)
    expect_lte(sum(map_tree(fit)$nodes$leaf), 3)
    expect_output(print(fit), "Noise: not normal")
  }
  expect_near(mean(quantile(pred, c(0.05, 0.95)) %*% c(-1, 1)), 14, 2.5)
})

test_that("a localised peak is not clipped as an outlier", {
  data <- simulate_two_predictor_data(function(x, row_count) 30 * (x > 0.98) + rnorm(row_count))
  expect_near(predict(fit_short_metatree(data$train), data.frame(x1 = 0.995, x2 = 0.5)), 30, 1.5)
})

test_that("amounts are bounded at zero, unless `support` or a supplied leaf overrides it", {
  data <- simulate_two_predictor_data(function(x, row_count) rlnorm(row_count, 3 + 2 * x, 0.9))
  fit <- fit_short_metatree(data$train)
  pred <- predictive(fit, data$test)
  expect_calibrated_quantiles(pred, data$test$y)
  expect_identical(max(cdf(pred, 0)), 0)
  expect_gt(min(simulate(fit, 3, seed = 1)), 0)
  small_data <- data$train[1:100, ]
  compute_negative_mass <- function(...) {
    min(cdf(predictive(fit_short_metatree(small_data, ...), small_data), 0))
  }
  leaf <- normal_gamma_lm(0, 0.01, 2, 1e4)
  expect_gt(compute_negative_mass(support = c(-Inf, Inf)), 0)
  expect_gt(compute_negative_mass(leaf = leaf), 0)
  expect_identical(compute_negative_mass(leaf = leaf, support = c(0, Inf)), 0)
  expect_metatrees_error(fit_short_metatree(small_data, support = c(50, Inf)), "outside `support`")
})

test_that("a point mass at zero is consistent across methods and updates", {
  data <- simulate_two_predictor_data(function(x, row_count) {
    rbinom(row_count, 1, 0.38) * rgamma(row_count, 2, 2 / (200 + 600 * x))
  })
  fit <- fit_short_metatree(data$train)
  pred <- predictive(fit, data$test)
  expect_near(mean(density(pred, 0)), 0.62, 0.04)
  expect_identical(max(cdf(pred, -1e-9)), 0)
  expect_near(mean(unlist(simulate(fit, 10, seed = 1)) == 0), 0.62, 0.04)
  expect_close(mean(predictive(fit, data$test[1:20, ], of = "mean")), mean(pred[1:20]), 1e-6)
  expect_output(print(map_tree(fit)), "0 in 6.%, otherwise y =")
  updated_with_zeros <- suppressMessages(update_posterior(fit, transform(data$test, y = 0)))
  expect_near(mean(density(predictive(updated_with_zeros, data$test), 0)), 0.81, 0.04)
  updated_with_negatives <- suppressMessages(update_posterior(
    fit,
    transform(data$test[1:30, ], y = -x1)
  ))
  expect_gt(min(cdf(predictive(updated_with_negatives, data$test[1:5, ]), -1e-9)), 0)
})

test_that("the log evidence of hurdle and negative binomial leaves matches its definition", {
  rows <- list(inputs = matrix(1, 9), y = cbind(replace(tiny_data$y, 1:4, 0)))
  compute_log_evidence <- function(spec) {
    compute_log_evidence_cpp(
      spec,
      compute_statistics_cpp(spec, rows, make_runtime_options("Testing"))
    ) +
      compute_log_base_measure(spec, rows)
  }
  gaussian_spec <- list(
    family_name = "gaussian",
    mean = 0,
    precision = diag(1),
    df = 4,
    scale = diag(1)
  )
  expect_close(
    compute_log_evidence(list(
      family_name = "hurdle",
      continuous = gaussian_spec,
      regressors = 1L,
      point_masses = 0,
      alpha = c(2, 1)
    )),
    make_gaussian_log_evidence(matrix(1, 9), tiny_data$y, 4, diag(1))(5:9) +
      lbeta(2 + 5, 1 + 4) -
      lbeta(2, 1)
  )
  rows <- list(inputs = cbind(exp(tiny_data$z / 4)), y = cbind(tiny_data$count))
  # A gamma prior of shape 2 and rate 1, at size 3, corresponds to a Beta(7, 4) prior.
  compute_joint_density <- Vectorize(function(probability) {
    prod(dnbinom(tiny_data$count, 3 * rows$inputs, probability)) * dbeta(probability, 7, 4)
  })
  expect_close(
    compute_log_evidence(list(family_name = "negative_binomial", shape = 2, rate = 1, size = 3)),
    log(integrate(compute_joint_density, 0, 1, rel.tol = 1e-10, abs.tol = 0)$value),
    1e-7
  )
})

test_that("a rating's distribution consists of point masses", {
  data <- simulate_two_predictor_data(
    function(x, row_count) pmin(pmax(round(5 * x + rnorm(row_count)), 1), 5),
    500
  )
  masses <- probabilities(predictive(fit_short_metatree(data$train), data$test))
  expect_near(colMeans(masses), proportions(table(data$test$y)), 0.06)
})

test_that("one outlier has little effect on a fit or an update", {
  newdata <- data.frame(x1 = 0.7, x2 = 0.5)
  predict_interval <- function(fit) unlist(predict(fit, newdata, interval = "prediction"))
  data <- simulate_two_predictor_data(function(x, row_count) 10 * x + rnorm(row_count))
  clean_fit <- fit_short_metatree(data$train)
  expect_near(
    predict_interval(update_posterior(clean_fit, cbind(newdata, y = 999999))),
    c(7, 5, 9),
    0.35
  )
  outlier_data <- data$train
  outlier_data$y[5] <- 999999
  expect_near(predict_interval(fit_short_metatree(outlier_data)), c(7, 5, 9), 0.35)
  outlier_data <- data$train
  outlier_data$x1[5] <- 9999
  expect_near(predict_interval(fit_short_metatree(outlier_data)), predict_interval(clean_fit), 0.15)
  counts <- simulate_two_predictor_data(function(x, row_count) {
    replace(rpois(row_count, 5), 5, 999999)
  })
  expect_near(
    predict_interval(fit_short_metatree(counts$train, leaf = "poisson")),
    c(5, 1, 10),
    0.3
  )
})

test_that("counts get a negative binomial leaf only if they are overdispersed", {
  data <- simulate_two_predictor_data(
    function(x, row_count) rnbinom(row_count, size = 1, mu = 100),
    test_row_count = 500
  )
  fit <- fit_short_metatree(data$train, leaf = "poisson")
  expect_gte(mean(assess(predictive(fit, data$test))$covered), 0.92)
  expect_output(print(fit), "negative binomial of size 1\\b")
  expect_close(sd(unlist(simulate(fit, 5, seed = 1))), 100, 0.15)
  data <- simulate_two_predictor_data(function(x, row_count) rpois(row_count, 20 + 30 * (x > 0.5)))
  expect_identical(
    fit_short_metatree(data$train, leaf = "poisson")$model$family$family_name,
    "rate"
  )
})

test_that("intervals are calibrated with few rows", {
  skip_on_cran()
  withr::local_seed(1)
  for (row_count in c(3, 5, 9)) {
    tail_fractions <- replicate(40, {
      data <- data.frame(x = runif(row_count + 50), y = rnorm(row_count + 50))
      pred <- predictive(fit_functions$metatree(y ~ x, data[1:row_count, ]), data[-(1:row_count), ])
      colMeans(data$y[-(1:row_count)] < quantile(pred, c(0.025, 0.975)))
    })
    expect_near(rowMeans(tail_fractions), c(0.025, 0.975), 0.03)
  }
})

test_that("duplicated rows and large weights do not inflate the evidence", {
  random_labels <- simulate_two_predictor_data(function(x, row_count) runif(row_count) < 0.5, 300)
  compute_log_loss <- function(fit) -mean(assess(predictive(fit, random_labels$test))$log_density)
  expect_near(
    compute_log_loss(fit_short_metatree(random_labels$train, weights = rep(100, 300))),
    log(2),
    0.015
  )
  expect_near(
    compute_log_loss(fit_short_metatree(rbind(random_labels$train, random_labels$train))),
    log(2),
    0.015
  )

  imbalanced_data <- simulate_two_predictor_data(function(x, row_count) {
    runif(row_count) < 0.05
  })$train
  weights <- ifelse(imbalanced_data$y, 15, 1)
  true_class_probabilities <- predict(
    fit_short_metatree(imbalanced_data, weights = weights),
    random_labels$test,
    type = "prob"
  )[, 2]
  expect_near(mean(true_class_probabilities), weighted.mean(imbalanced_data$y, weights), 0.04)

  table <- as.data.frame(UCBAdmissions)
  fit <- metatree(Admit ~ Gender + Dept, table, weights = Freq, seed = 1)
  women <- data.frame(Gender = "Female", Dept = c("A", "D"))
  expect_near(predict(fit, women, type = "prob")[, 1], c(0.8, 0.33), 0.04)

  data <- simulate_two_predictor_data(
    function(x, row_count) 10 * sin(3 * x) + rnorm(row_count),
    300,
    200
  )
  predict_test_rows <- function(...) predictive(fit_short_metatree(data$train, ...), data$test)
  expect_close(
    median(predict_test_rows(weights = rep(1 / 300, 300))),
    median(predict_test_rows()),
    1e-6
  )
  large_weight_pred <- predict_test_rows(weights = rep(100, 300))
  expect_near(cdf(large_weight_pred, median(large_weight_pred)), rep(0.5, 200), 1e-6)
  dominant_weight_pred <- predict_test_rows(weights = c(1e4, rep(1, 299)))
  expect_gte(mean(assess(dominant_weight_pred, level = 0.9)$covered), 0.8)
})

test_that("an update keeps the weight scale of the first fit", {
  data <- simulate_two_predictor_data(function(x, row_count) x + rnorm(row_count), 50, 50)
  compute_mean_variance <- function(weight) {
    fit <- fit_short_metatree(data$train, weights = rep(weight, 50))
    fit <- suppressMessages(update_posterior(fit, data$test, weights = rep(weight, 50)))
    variance(predictive(fit, data$test[1:3, ], of = "mean"))
  }
  expect_close(compute_mean_variance(0.001), compute_mean_variance(1), 1e-6)
})

test_that("after a log transform, means on the response scale are finite and sum to the total", {
  data <- transform(simulate_mixed_data(400), price = 1e5 * exp(y / 2))
  pred <- predictive(fit_functions$metatree(log(price) ~ a + b + f, data), data, scale = "response")
  expect_close(sum(mean(pred)), sum(data$price), 0.05)
  expect_true(all(is.finite(assess(pred[1:20])$crps)))
})
