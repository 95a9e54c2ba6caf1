# Held-out predictions must not depend on the responses that they are scored against. Each test
# builds data on which a leak would show as held-out skill that new rows do not have.

# For each response type, the `leaf` argument and a function that draws responses whose location is
# monotone in `signal`.
validation_responses <- list(
  continuous = list(draw = function(signal) signal + rnorm(length(signal))),
  binary = list(draw = function(signal) {
    runif(length(signal)) < plogis(1.5 * signal)
  }),
  multiclass = list(draw = function(signal) {
    cut(1.5 * signal + rlogis(length(signal)), c(-Inf, -0.8, 0.8, Inf))
  }),
  ordinal = list(draw = function(signal) {
    cut(1.5 * signal + rlogis(length(signal)), c(-Inf, -1.2, 0, 1.2, Inf), ordered_result = TRUE)
  }),
  poisson = list(leaf = "poisson", draw = function(signal) {
    rpois(length(signal), exp(1 + signal / 2))
  }),
  survival = list(draw = function(signal) {
    event_time <- rweibull(length(signal), 2, exp(signal / 2))
    censoring_time <- rexp(length(signal), 0.2)
    survival::Surv(pmin(event_time, censoring_time), event_time <= censoring_time)
  }),
  binomial = list(leaf = "binomial", draw = function(signal) {
    successes <- rbinom(length(signal), 5, plogis(signal))
    cbind(successes, failures = 5 - successes)
  })
)

get_validation_response <- function(response_type) {
  if (response_type == "survival") {
    skip_if_not_installed("survival")
  }
  validation_responses[[response_type]]
}

draw_normal_predictors <- function(row_count, column_count) {
  column_names <- paste0("x", seq_len(column_count))
  matrix(rnorm(row_count * column_count), row_count, dimnames = list(NULL, column_names))
}

# The mean over `seeds` of each statistic that `compute_statistics(seed)` returns.
average_over_seeds <- function(seeds, compute_statistics) {
  statistics <- lapply(seeds, function(seed) {
    withr::with_seed(seed, compute_statistics(seed))
  })
  colMeans(do.call(rbind, statistics))
}

# One number per distribution that increases with the signal: the expected class index, the median
# event time or the mean.
compute_locations <- function(pred, response_type) {
  if (response_type %in% c("binary", "multiclass", "ordinal")) {
    class_probabilities <- probabilities(pred)
    return(c(class_probabilities %*% seq_len(ncol(class_probabilities))))
  }
  if (response_type == "survival") median(pred) else mean(pred)
}

# The rank correlation of a fit's held-out locations with `target`, which has a value per row.
compute_held_out_correlation <- function(fit, response_type, target) {
  pred <- held_out(fit)
  locations <- compute_locations(pred, response_type)
  if (sd(locations) == 0) {
    0
  } else {
    cor(locations, target[attr(pred, "rows")], method = "spearman")
  }
}

# The area under the ROC curve, from the Mann-Whitney statistic.
compute_auc <- function(scores, labels) {
  (mean(rank(scores)[labels]) - (sum(labels) + 1) / 2) / sum(!labels)
}

# Wide data ---------------------------------------------------------------------------------------

# Each row's out-of-fold scores from every base learner and the null model, on the link scale.
predict_base_out_of_fold <- function(spec) {
  predictions <- predict_base_out_of_fold_cpp(spec, make_runtime_options("Testing"))
  scores <- matrix(predictions$scores, length(predictions$rows), byrow = TRUE)
  scores[order(predictions$rows), ]
}

for (response_type in names(validation_responses)) {
  test_that(paste("a fold's", response_type, "responses do not affect its base predictions"), {
    response <- get_validation_response(response_type)
    withr::local_seed(1)
    x <- draw_normal_predictors(80, 400)
    y <- response$draw(x[, 1])
    # Grouped folds are not stratified, so they stay the same when the classes change.
    make_spec <- function(y) make_test_spec(x, y, response$leaf, groups = rep(1:40, 2))
    rows <- make_folds_cpp(make_spec(y))[[2]]$validation_rows
    other_y <- response$draw(-x[, 2])
    changed_y <- y
    if (is.matrix(y)) {
      changed_y[rows, ] <- other_y[rows, ]
    } else {
      changed_y[rows] <- other_y[rows]
    }
    before <- predict_base_out_of_fold(make_spec(y))
    after <- predict_base_out_of_fold(make_spec(changed_y))
    # Scores are stored in single precision, on a scale that depends on all rows.
    expect_lt(max(abs(after - before)[rows, ]), 1e-5)
    expect_gt(max(abs(after - before)[-rows, ]), 0.05)
  })
}

test_that("random labels on 2,000 columns have a held-out AUC of 0.5", {
  skip_on_cran()
  # The AUC of one seed has an SD near 0.07, so the mean has a standard error near 0.018.
  auc <- average_over_seeds(1:15, function(seed) {
    x <- draw_normal_predictors(100, 2000)
    y <- runif(100) < 0.5
    pred <- held_out(metaforest(x = x, y = y, seed = seed))
    compute_auc(probabilities(pred)[, 2], y[attr(pred, "rows")])
  })
  expect_near(auc, 0.5, 0.04)
})

for (response_type in setdiff(names(validation_responses), "binary")) {
  test_that(paste("a", response_type, "response of noise has no held-out skill on wide data"), {
    skip_on_cran()
    response <- get_validation_response(response_type)
    # The mean has a standard error near 0.06. Cross-validation biases it below 0, so only the upper
    # side indicates a leak.
    correlation <- average_over_seeds(1:6, function(seed) {
      x <- draw_normal_predictors(80, 400)
      y <- response$draw(numeric(80))
      fit <- metaforest(x = x, y = y, leaf = response$leaf, seed = seed)
      compute_held_out_correlation(fit, response_type, as.matrix(unclass(y))[, 1])
    })
    expect_lt(correlation, 0.15)
  })
}

test_that("a sparse signal in 2,000 columns has calibrated regions and unbiased held-out scores", {
  skip_on_cran()
  scores <- average_over_seeds(1:12, function(seed) {
    x <- draw_normal_predictors(400, 2000)
    y <- 0.7 * rowSums(x[, 1:5]) + rnorm(400)
    training_rows <- 1:100
    fit <- metaforest(x = x[training_rows, ], y = y[training_rows], seed = seed)
    held_out_pred <- held_out(fit)
    test_pred <- predictive(fit, x[-training_rows, ])
    c(
      held_out_coverage = mean(assess(held_out_pred)$covered),
      test_coverage = mean(assess(test_pred, y[-training_rows])$covered),
      held_out_mse = mean((mean(held_out_pred) - y[attr(held_out_pred, "rows")])^2),
      test_mse = mean((mean(test_pred) - y[-training_rows])^2)
    )
  })
  expect_gte(scores[["test_coverage"]], 0.92)
  # The margins are about two standard errors of the differences.
  expect_lte(scores[["held_out_coverage"]], scores[["test_coverage"]] + 0.02)
  expect_gte(scores[["held_out_mse"]], 0.9 * scores[["test_mse"]])
})

test_that("noise in 100 rows and 100 columns has an R-squared near 0, held out and on new rows", {
  skip_on_cran()
  compute_r_squared <- function(pred, y) {
    1 - mean((mean(pred) - y)^2) / mean((y - mean(y))^2)
  }
  r_squared <- average_over_seeds(1:10, function(seed) {
    x <- draw_normal_predictors(600, 100)
    y <- rnorm(600)
    training_rows <- 1:100
    fit <- metaforest(x = x[training_rows, ], y = y[training_rows], seed = seed)
    held_out_pred <- held_out(fit)
    c(
      held_out = compute_r_squared(held_out_pred, y[attr(held_out_pred, "rows")]),
      test = compute_r_squared(predictive(fit, x[-training_rows, ]), y[-training_rows])
    )
  })
  expect_lt(r_squared[["held_out"]], 0.03)
  expect_gt(r_squared[["held_out"]], -0.08)
  expect_gt(r_squared[["test"]], -0.06)
})

# Time and groups ---------------------------------------------------------------------------------

# Twelve periods, each with its own predictor, which is 0 in every other period. Earlier rows carry
# no information on a period's slope, but a random fold does.
simulate_period_data <- function(row_count, response) {
  period <- ceiling(12 * seq_len(row_count) / row_count)
  values <- rnorm(row_count)
  x <- outer(period, 1:12, `==`) * values
  colnames(x) <- paste0("x", 1:12)
  signal <- 2 * values * sample(rep(c(-1, 1), 6))[period]
  list(x = x, y = response$draw(signal), period = period, signal = signal)
}

# The later half of the rows is held out. Around 200 rows, the training set of an early fold can be
# too small for a base learner that the full data allow.
for (response_type in c("binary", "multiclass")) {
  test_that(paste("a", response_type, "forest runs the rolling-origin folds that it prints"), {
    for (row_count in c(199, 200, 208, 217, 230)) {
      withr::local_seed(row_count)
      x <- draw_normal_predictors(row_count, 3)
      y <- validation_responses[[response_type]]$draw(x[, 1])
      fit <- metaforest(x = x, y = y, time = seq_len(row_count), trees = 10, seed = 1)
      expect_output(print(fit), "forward in time|rolling.origin", ignore.case = TRUE)
      held_out_rows <- attr(held_out(fit), "rows")
      label <- paste("The first held-out row of", row_count)
      expect_gte(min(held_out_rows), floor(row_count / 2), label = label)
      expect_lte(min(held_out_rows), 0.6 * row_count, label = label)
      expect_equal(held_out_rows, min(held_out_rows):row_count)
    }
  })
}

for (response_type in names(validation_responses)) {
  test_that(paste("with `time`, no learner of a", response_type, "forest trains on later rows"), {
    skip_on_cran()
    response <- get_validation_response(response_type)
    # The mean has a standard error near 0.05.
    correlation <- average_over_seeds(1:3, function(seed) {
      data <- simulate_period_data(c(204, 300, 480)[seed], response)
      fit <- metaforest(
        x = data$x,
        y = data$y,
        leaf = response$leaf,
        time = data$period,
        trees = 10,
        seed = seed
      )
      compute_held_out_correlation(fit, response_type, data$signal)
    })
    expect_lt(correlation, 0.2)
  })

  for (has_time in c(FALSE, TRUE)) {
    arguments <- if (has_time) "`groups` and `time`" else "`groups`"
    test_that(sprintf("with %s, a %s forest holds out whole groups", arguments, response_type), {
      skip_on_cran()
      response <- get_validation_response(response_type)
      # The predictors identify the group and are independent of its effect. Each of 60 groups has
      # five rows within a quarter of the time range. The mean has a standard error near 0.1.
      correlation <- average_over_seeds(1:4, function(seed) {
        group <- rep(1:60, each = 5)
        x <- draw_normal_predictors(60, 4)[group, ]
        x <- cbind(x, row_noise = rnorm(300))
        signal <- 2 * rnorm(60)[group]
        row_time <- group + runif(300, 0, 20)
        fit <- metaforest(
          x = x,
          y = response$draw(signal),
          leaf = response$leaf,
          groups = group,
          time = if (has_time) row_time,
          trees = 10,
          seed = seed
        )
        compute_held_out_correlation(fit, response_type, signal)
      })
      expect_lt(correlation, 0.3)
    })
  }
}

# Feature importance ------------------------------------------------------------------------------

for (response_type in c("continuous", "binary", "ordinal", "poisson", "survival", "binomial")) {
  test_that(paste("noise has no permutation importance for a", response_type, "response"), {
    skip_on_cran()
    response <- get_validation_response(response_type)
    features <- c("signal", "uniform_noise", "factor_noise")
    # A mean over six seeds has 0.4 of the standard error of one fit.
    tables <- lapply(1:6, function(seed) {
      withr::local_seed(seed)
      x <- data.frame(
        signal = rbinom(500, 1, 0.5),
        uniform_noise = runif(500),
        factor_noise = factor(sample(150, 500, TRUE))
      )
      y <- response$draw(0.7 * (x$signal - 0.5))
      fit <- metaforest(x = x, y = y, leaf = response$leaf, trees = 20, seed = seed)
      importance <- feature_importance(fit, seed = seed)
      importance[match(features, importance$feature), ]
    })
    average_column <- function(name) {
      setNames(rowMeans(sapply(tables, `[[`, name)), features)
    }
    permutation <- average_column("permutation")
    expect_lt(max(abs(permutation[-1])), 0.15 * permutation[["signal"]])

    expect_true("std_error" %in% names(tables[[1]]))
    std_error <- average_column("std_error")
    expect_lte(abs(permutation[["uniform_noise"]]), std_error[["uniform_noise"]])
    expect_lte(abs(permutation[["factor_noise"]]), std_error[["factor_noise"]])
    expect_gt(permutation[["signal"]], 2 * std_error[["signal"]])
  })
}

# Small samples -----------------------------------------------------------------------------------

test_that("12 rows do not give a near-zero probability where the true one is above 0.1", {
  withr::local_seed(35)
  x <- runif(12)
  y <- runif(12) < plogis(8 * (x - 0.5))
  fit <- metaforest(y ~ x, data.frame(x, y))
  # The true probability runs from 0.1 to 0.9.
  newdata <- data.frame(x = seq(0.23, 0.77, by = 0.01))
  expect_gt(min(predict(fit, newdata, type = "prob")), 0.02)
  interval <- predict(fit, newdata, interval = "confidence")
  expect_true(all(
    interval[, "lwr"] <= interval[, "fit"] &
      interval[, "fit"] <= interval[, "upr"]
  ))
})

for (response_type in c("binary", "multiclass", "ordinal")) {
  test_that(paste("few, nearly separable rows bound the probabilities of", response_type, "fits"), {
    newdata <- data.frame(x = seq(0.1, 0.9, by = 0.05))
    for (row_count in c(10, 12, 20)) {
      min_probabilities <- vapply(
        1:15,
        function(seed) {
          withr::local_seed(seed)
          data <- data.frame(x = runif(row_count))
          data$y <- validation_responses[[response_type]]$draw(8 * (data$x - 0.5))
          fit <- suppressMessages(metaforest(y ~ x, data, seed = seed))
          min(predict(fit, newdata, type = "prob"))
        },
        1
      )
      # The rule of succession gives a class without rows about 1 / row_count. A smooth trend can
      # justify less, so the bound is 2% of that.
      label <- paste("The minimum probability from", row_count, "rows")
      expect_gt(min(min_probabilities), 0.02 / row_count, label = label)
    }
  })
}
