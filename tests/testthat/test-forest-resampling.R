compute_mean_true_probability <- function(pred) mean(probabilities(pred)[, "TRUE"])

test_that("a weighted class gets its weighted frequency", {
  data <- simulate_train_test(
    function(x, row_count) seq_len(row_count) %% 20 == 0,
    test_row_count = 200
  )
  for (weight in c(5, 15)) {
    pred <- predict_with_forest(data, weights = ifelse(data$train$y, weight, 1))
    expect_near(compute_mean_true_probability(pred), weight / (weight + 19), 0.04)
  }
})

test_that("a frequency table gives the same fit as its expanded rows", {
  table <- as.data.frame(UCBAdmissions)
  women <- data.frame(Gender = "Female", Dept = c("A", "D"))
  predict_admission <- function(...) {
    predict(metaforest(Admit ~ ., ..., seed = 1), women, type = "prob")[, 1]
  }
  weighted_probabilities <- predict_admission(table, weights = Freq)
  expect_near(weighted_probabilities, c(0.8, 0.33), 0.04)
  expect_close(predict_admission(table[rep(1:24, table$Freq), 1:3]), weighted_probabilities, 1e-4)
})

test_that("duplicated rows and constant weights do not change the fit", {
  random_labels <- simulate_train_test(function(x, row_count) runif(row_count) < 0.5, 600, 500)
  counts <- simulate_train_test(function(x, row_count) rpois(row_count, 2), 300, 50)
  for (case in list(list(random_labels, "bernoulli"), list(counts, "poisson"))) {
    data <- case[[1]]
    row_count <- nrow(data$train)
    fit_model <- function(...) metaforest(y ~ ., ..., leaf = case[[2]], seed = 1)
    expected <- summarise_predictions(fit_model(data$train), data$test)
    expect_close(
      summarise_predictions(fit_model(rbind(data$train, data$train)), data$test),
      expected,
      1e-6
    )
    for (weight in c(2, 100, 1 / row_count)) {
      expect_close(
        summarise_predictions(fit_model(data$train, weights = rep(weight, row_count)), data$test),
        expected,
        1e-6
      )
    }
  }
  fit <- metaforest(y ~ ., random_labels$train, weights = rep(100, 600), seed = 1)
  expect_near(summary(fit)$scores[["correct"]], 0.5, 0.08)
  expect_near(mean(assess(predictive(fit, random_labels$test))$log_density), -log(2), 0.02)
})

test_that("duplicating a table of factors does not change the fit", {
  data <- simulate_train_test(function(x, row_count) runif(row_count) < 0.5, 300, 1)$train
  data[1:5] <- lapply(data[1:5], function(x) factor(x > 0.5))
  original_fit <- metaforest(y ~ ., data, seed = 1)
  expect_close(
    summarise_predictions(metaforest(y ~ ., rbind(data, data), seed = 1), data),
    summarise_predictions(original_fit, data),
    1e-6
  )
})

test_that("a response determined by a factor is learnt from repeated rows", {
  data <- data.frame(f = rep(letters, 20), y = rep(sin(1:26), 20))
  expect_near(median(predictive(metaforest(y ~ f, data, seed = 1), data[1:26, ])), sin(1:26), 0.05)
})

test_that("the fit is invariant to the scale of importance weights", {
  data <- simulate_train_test(function(x, row_count) x$y, 200, 20)
  weights <- withr::with_seed(1, runif(200, 0.5, 2))
  expected <- mean(predict_with_forest(data, weights = weights))
  expect_close(mean(predict_with_forest(data, weights = weights / 1000)), expected, 1e-4)
  skip_if_not_installed("hardhat")
  integer_weights <- rep(1:2, 100)
  expect_close(
    mean(predict_with_forest(data, weights = hardhat::importance_weights(100 * integer_weights))),
    mean(predict_with_forest(data, weights = integer_weights / 3)),
    1e-4
  )
})

test_that("one dominant weight does not narrow the intervals", {
  data <- simulate_train_test(function(x, row_count) 10 * x$x1 + rnorm(row_count))
  expect_gt(
    compute_central_coverage(predict_with_forest(data, weights = c(1e4, rep(1, 999))), data$test$y),
    0.85
  )
})

test_that("a rare class keeps its frequency", {
  skip_on_cran()
  for (positive_count in c(3, 10)) {
    data <- simulate_train_test(function(x, row_count) seq_len(row_count) <= positive_count, 10000)
    expect_close(
      compute_mean_true_probability(predict_with_forest(data, trees = 20)),
      positive_count / 10000,
      1 / 3
    )
  }
})

test_that("with `groups`, scores and intervals are for new groups", {
  skip_if_not_installed("survival")
  visits <- survival::pbcseq
  is_test_row <- visits$id %% 3 == 0
  fit <- metaforest(log(bili) ~ ., visits[!is_test_row, ], groups = id, seed = 1)
  expect_false("id" %in% all.vars(formula(fit)))
  expect_near(summary(fit, level = 0.9)$scores[["covered"]], 0.9, 0.05)
  expect_near(mean(assess(predictive(fit, visits[is_test_row, ]), level = 0.9)$covered), 0.9, 0.05)
  expect_output(print(fit), "208 groups")
})

make_test_folds <- function(row_count, groups = NULL, time = NULL) {
  x <- cbind(x = seq_len(row_count))
  make_folds_cpp(make_test_spec(x, sin(x[, 1]), groups = groups, time = time))
}

test_that("grouped folds partition the rows and keep each group together", {
  groups <- rep(1:23, 1:23)
  folds <- make_test_folds(length(groups), groups)
  expect_length(folds, 5)
  expect_identical(sort(unlist(lapply(folds, `[[`, "validation_rows"))), seq_along(groups))
  for (fold in folds) {
    expect_setequal(c(fold$training_rows, fold$validation_rows), seq_along(groups))
    expect_length(intersect(groups[fold$training_rows], groups[fold$validation_rows]), 0)
  }
})

test_that("rolling-origin folds train on earlier rows, and hold out groups that are not series", {
  time <- rep(50:1, 3)
  series <- rep(1:3, each = 50)
  short_groups <- (time - 1L) %/% 3L + 20L * series
  for (groups in list(NULL, series, short_groups)) {
    folds <- make_test_folds(150, groups, time)
    expect_length(folds, 6)
    for (fold in folds) {
      start <- min(time[fold$validation_rows])
      is_validation_group <- short_groups %in% short_groups[fold$validation_rows]
      is_excluded <- identical(groups, short_groups) & is_validation_group
      expect_identical(fold$training_rows, which(time < start & !is_excluded))
    }
  }
  data <- data.frame(x = sin(1:150), y = cos(1:150))
  expect_output(
    print(metaforest(y ~ x, data, 5, groups = series, time = time)),
    "3 groups are series"
  )
  expect_output(
    print(metaforest(y ~ x, data, 5, groups = short_groups, time = time)),
    "by 51 groups"
  )
})

test_that("invalid `groups` and `time` raise errors", {
  data <- transform(simulate_mixed_data(), id = replace(1:80, 4, NA))
  expect_metatrees_error(metaforest(y ~ a, data, groups = id), "`groups` is missing in row 4")
  expect_metatrees_error(metaforest(y ~ a, data, groups = 1:3), "each of the 80 rows")
  expect_metatrees_error(metaforest(y ~ a, data, groups = rep(1, 80)), "only one value")
  expect_metatrees_error(metaforest(y ~ a, data, time = f), "numbers, dates")
  expect_metatrees_error(metaforest(y ~ a, data[1:15, ], time = b), "no later rows")
})

test_that("held-out predictions record their row indices", {
  data <- transform(simulate_mixed_data(), y = replace(y, c(2, 5), NA))
  pred <- held_out(suppressMessages(metaforest(y ~ a + b, data, seed = 1)))
  expect_identical(attr(pred, "rows"), setdiff(1:80, c(2L, 5L)))
  expect_equal(assess(pred, data$y[attr(pred, "rows")]), assess(pred))
})

test_that("a trend is extrapolated", {
  data <- withr::with_seed(1, data.frame(t = 1:260, y = 10 + 0.5 * (1:260) + rnorm(260)))
  for (time in list(NULL, 1:200)) {
    fit <- metaforest(y ~ t, data[1:200, ], time = time, seed = 1)
    expect_lt(compute_rms(predict(fit, data[201:260, ]) - data$y[201:260]), 2)
  }
})

test_that("forecasts are accurate and their intervals cover", {
  skip_on_cran()
  data <- data.frame(time = c(time(co2)), month = c(cycle(co2)), y = c(co2))
  scores <- sapply(468 - 12 * 1:10, function(last_training_row) {
    pred <- predictive(
      metaforest(y ~ ., data[1:last_training_row, ], time = time, seed = 1),
      data[last_training_row + 1:12, ]
    )
    y <- data$y[last_training_row + 1:12]
    c(covered = compute_central_coverage(pred, y), error = mean(abs(mean(pred) - y)))
  })
  expect_gt(mean(scores["covered", ]), 0.8)
  expect_lt(mean(scores["error", ]), 0.6)
})

test_that("an empty predictor range gets a wide interval that contains the mean response", {
  data <- withr::with_seed(1, data.frame(x = runif(300) + c(0, 9), noise = rnorm(300, sd = 0.1)))
  data$y <- 3 * sin(data$x) + data$noise
  interval <- predict(metaforest(y ~ x, data, seed = 1), data.frame(x = 5), interval = "prediction")
  expect_lt(interval[, "lwr"], mean(data$y))
  expect_gt(interval[, "upr"], mean(data$y))
  expect_gt(interval[, "upr"] - interval[, "lwr"], diff(range(data$y)))
})

test_that("regions cover when a strong predictor is missing only in new rows", {
  covered <- sapply(1:3, function(seed) {
    data <- simulate_train_test(
      function(x, row_count) 10 * x$x1 + rnorm(row_count),
      test_row_count = 600,
      seed = seed
    )
    data$test$x1 <- NA
    covers(hd_region(predict_with_forest(data), 0.9), data$test$y)
  })
  expect_near(mean(covered), 0.905, 0.025)
})

test_that("differences far smaller than a predictor's range are resolved", {
  withr::local_seed(1)
  x <- rep(c(1001:1010, 2e9 + 1:10), 20)
  fit <- metaforest(y ~ x, data.frame(x, y = 5 * x %% 2 + rnorm(400, sd = 0.3)), seed = 1)
  expect_near(fitted(fit), 5 * x %% 2, 0.5)
  x <- c(runif(300, 0, 1.5e9), 1.7e9 + runif(200, 0, 60))
  fit <- metaforest(y ~ x, data.frame(x, y = 5 * (x > 1.7e9 + 30) + rnorm(500, sd = 0.3)), seed = 1)
  expect_near(predict(fit, data.frame(x = 1.7e9 + c(15, 45))), c(0, 5), 0.5)
})
