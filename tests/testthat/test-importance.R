# test-validation.R checks that noise has no importance in a forest, for each response type.

simulate_importance_data <- function(row_count, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(
    signal = rnorm(row_count),
    uniform_noise = runif(row_count),
    factor_noise = factor(sample(150, row_count, TRUE))
  )
  data$y <- data$signal + rnorm(row_count)
  data
}

# A matrix of predictors, by name, with the columns `permutation` and `std_error`.
compute_importance <- function(fit, ..., seed = 1) {
  importance <- feature_importance(fit, ..., seed = seed)
  estimates <- cbind(permutation = importance$permutation, std_error = importance$std_error)
  rownames(estimates) <- importance$feature
  estimates
}

test_each_model(
  "out-of-fold importance finds the strongest predictor",
  function(fit_model, family) {
    importance <- feature_importance(fit_model(simulate_mixed_data(150)), seed = 1)
    expect_named(importance, c("feature", "probability", "evidence", "permutation", "std_error"))
    expect_identical(importance$feature[1], "a")
    expect_gt(importance$permutation[1], importance$std_error[1])
    expect_true(all(is.finite(importance$std_error)))
  }
)

test_that("importance depends only on the fit and the seed", {
  for (fit_function in fit_functions) {
    fit <- fit_function(y ~ ., simulate_importance_data(120))
    expected <- withr::with_options(list(metatrees.threads = 1), compute_importance(fit))
    expect_identical(compute_importance(fit), expected)
    expect_false(identical(compute_importance(fit, seed = 2), expected))
  }
})

test_that("noise has no importance in a meta-tree, even if it was selected as a regressor", {
  data <- withr::with_seed(1, data.frame(matrix(rnorm(100 * 200), 100), y = rnorm(100)))
  importance <- compute_importance(fit_functions$metatree(y ~ ., data), top = 24)[1:24, ]
  expect_lt(mean(importance[, "permutation"]), 0.5 * mean(importance[, "std_error"]))
})

test_that("supplied structures are refitted without the validation rows", {
  data <- simulate_importance_data(60)
  data$y <- data$y - data$signal
  # The prior forces seven splits on noise, which fit the training rows.
  split_range <- function(lower, upper) {
    middle <- (lower + upper) / 2
    if (upper - lower > 1 / 8) {
      tree_split("uniform_noise", middle, split_range(lower, middle), split_range(middle, upper))
    }
  }
  fit <- metatree(
    y ~ uniform_noise,
    data,
    leaf = normal_gamma(0, 0.1, 1, 1),
    prior = tree_prior(split_prob = 1),
    structures = list(split_range(0, 1))
  )
  average_seeds <- function(...) {
    mean(vapply(1:10, function(seed) compute_importance(fit, ..., seed = seed)[1], 1))
  }
  expect_lt(average_seeds(), average_seeds(newdata = data) - 0.1)
})

test_that("copies of rows change neither the importance nor its standard error", {
  data <- simulate_importance_data(150)
  fit_model <- function(...) fit_functions$metaforest(y ~ signal + uniform_noise, ...)
  expected <- compute_importance(fit_model(data))
  expect_close(compute_importance(fit_model(rbind(data, data, data))), expected, 1e-4)
  expect_close(compute_importance(fit_model(data, weights = rep(50, 150))), expected, 1e-4)
})

test_that("importance follows frequency and importance weights", {
  table <- as.data.frame(UCBAdmissions)
  expanded <- table[rep(1:24, table$Freq), 1:3]
  data <- simulate_importance_data(400)
  is_even <- seq_len(400) %% 2 == 0
  data$y <- ifelse(is_even, data$signal, sqrt(12) * (data$uniform_noise - 0.5))
  for (fit_function in fit_functions) {
    expect_near(
      compute_importance(fit_function(Admit ~ ., table, weights = Freq)),
      compute_importance(fit_function(Admit ~ ., expanded)),
      0.01
    )
    fit <- fit_function(y ~ signal + uniform_noise, data, weights = ifelse(is_even, 1, 0.01))
    expect_near(compute_importance(fit)[c("signal", "uniform_noise"), 1], c(2, 0), 0.4)
  }
})

test_that("standard errors are clustered by `groups`, in new data too", {
  simulate_groups <- function(seed) {
    withr::local_seed(seed)
    id <- rep(1:25, each = 20)
    data <- data.frame(id, signal = rnorm(25)[id], noise = rnorm(500))
    transform(data, y = signal + rnorm(25, sd = 0.5)[id] + rnorm(500, sd = 0.2))
  }
  fit <- fit_functions$metaforest(y ~ ., simulate_groups(1), groups = id)
  newdata <- simulate_groups(2)
  unclustered <- compute_importance(fit, newdata[-1])["signal", "std_error"]
  expect_gt(compute_importance(fit, newdata)["signal", "std_error"], 2 * unclustered)
  expect_gt(compute_importance(fit)["signal", "std_error"], 2 * unclustered)
})

test_that("only the folds that `rows` needs are refitted, and they precede their validation rows", {
  data <- simulate_importance_data(600)
  fit <- fit_functions$metaforest(y ~ signal, data, time = seq_len(600))
  test_sets <- sample_validation_sets(get_model(fit), 70, seed = 1)
  expect_length(test_sets, 2)
  for (test_set in test_sets) {
    expect_lt(max(match(test_set$model$rows$y, data$y)), min(match(test_set$y, data$y)))
  }
  expect_gt(compute_importance(fit)[, "permutation"], 0.5)
})

test_that("an extreme outlier does not dominate the importance", {
  data <- simulate_importance_data(300)
  data$y[1] <- 1e9
  for (fit_function in fit_functions) {
    expect_near(compute_importance(fit_function(y ~ ., data))["signal", "permutation"], 1, 0.35)
  }
})

test_that("importance is NA without folds, and beyond `top`", {
  data <- simulate_importance_data(8)
  for (fit_function in fit_functions) {
    fit <- fit_function(y ~ signal + uniform_noise, data)
    expect_message(importance <- feature_importance(fit, seed = 1), "too few rows")
    expect_true(all(is.na(importance[c("permutation", "std_error")])))
    expect_silent(ggplot2::ggplot_build(autoplot(importance)))
    expect_identical(unname(is.na(compute_importance(fit, data, top = 1)[, 2])), c(FALSE, TRUE))
  }
})

test_that("the plot draws one standard error on each side", {
  importance <- feature_importance(fit_family(fit_functions$metatree, "linear"), seed = 1)
  lines <- ggplot2::layer_data(autoplot(importance), 2)
  expect_close(lines$xmax, importance$permutation + importance$std_error)
  expect_close(lines$xmin, importance$permutation - importance$std_error)
})
