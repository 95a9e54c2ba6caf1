compute_smooth_mean <- function(x) 2 * sin(pi * x$x1 * x$x2) + 6 * (x$x3 - 0.5)^2 + (x$x4 > 0.5)

simulate_smooth_data <- function(
  row_count,
  seed,
  compute_mean = compute_smooth_mean,
  draw_response = function(means) means + rnorm(length(means))
) {
  data <- simulate_friedman_data(row_count, 5, seed)
  withr::local_seed(1e4 + seed)
  data$y <- draw_response(compute_mean(data))
  data
}

# The fractions of new rows whose true mean is below and above its 95% interval.
compute_miss_rates <- function(
  fit_function,
  row_count,
  compute_mean = compute_smooth_mean,
  ...,
  leaf = NULL
) {
  rowMeans(sapply(1:12, function(seed) {
    fit <- fit_function(
      y ~ .,
      simulate_smooth_data(row_count, seed, compute_mean, ...),
      leaf = leaf
    )
    newdata <- simulate_smooth_data(100, 100 + seed)
    interval <- predict(fit, newdata, interval = "confidence")
    c(
      sum(compute_mean(newdata) < interval[, "lwr"]),
      sum(compute_mean(newdata) > interval[, "upr"])
    ) /
      100
  }))
}

test_that("mean intervals cover smooth functions", {
  skip_on_cran()
  for (fit_function in fit_functions) {
    miss_rates <- cbind(
      compute_miss_rates(fit_function, 400),
      compute_miss_rates(fit_function, 400, \(x) plogis(compute_smooth_mean(x) - 2), \(means) {
        runif(length(means)) < means
      }),
      compute_miss_rates(
        fit_function,
        400,
        \(x) exp(compute_smooth_mean(x) / 2),
        \(means) rpois(length(means), means),
        leaf = "poisson"
      )
    )
    expect_lt(max(miss_rates), 0.08)
    expect_gt(min(colSums(miss_rates)), 0.005)
  }
})

test_that("a meta-tree's mean intervals account for skewed noise that its leaves clip", {
  skip_on_cran()
  compute_mean_amount <- \(x) exp(3 + 2 * x$x1)
  draw_response <- \(means) means * rlnorm(length(means), -0.9^2 / 2, 0.9)
  expect_lt(
    max(compute_miss_rates(fit_functions$metatree, 500, compute_mean_amount, draw_response)),
    0.1
  )
})

test_that("the posterior variance of a linear mean is close to its squared error", {
  skip_on_cran()
  compute_linear_mean <- \(x) 2 * x$x1 - x$x2 + x$x3
  for (fit_function in list(metatree, metaforest)) {
    variance_and_mse <- rowMeans(sapply(1:12, function(seed) {
      newdata <- simulate_smooth_data(100, 100 + seed)
      pred <- predictive(
        fit_function(y ~ ., simulate_smooth_data(600, seed, compute_linear_mean), seed = 1),
        newdata,
        of = "mean"
      )
      c(mean(variance(pred)), mean((mean(pred) - compute_linear_mean(newdata))^2))
    }))
    expect_near(log(variance_and_mse[1] / variance_and_mse[2]), 0, log(2))
  }
})

test_that("misspecification widens the mean's distribution without shifting it", {
  data <- simulate_mixed_data(150)
  data$b[1:12] <- NA
  fit_model <- function(formula, ...) {
    fit_functions$metatree(formula, data, prior = tree_prior(1), ...)
  }
  fits <- list(
    fit_model(y ~ a + b + f),
    fit_model(y ~ a + b + f, leaf = "normal", weights = a),
    fit_model(pmax(y, 0) ~ a + b + f),
    fit_model(cbind(y, z) ~ a + b + f),
    fit_model(flag ~ a + b + f),
    fit_model(ordered(class) ~ a + b + f),
    fit_model(count ~ a + b + f + offset(log(1 + a)), leaf = "poisson"),
    fit_model(cbind(count, 5) ~ a + b + f, leaf = "binomial"),
    update_posterior(fit_model(y ~ a + b + f), simulate_mixed_data(5, 2))
  )
  for (fit in fits) {
    model <- get_model(fit)
    rows <- encode_rows(model, data[11:30, ])
    widened <- make_tree_predictive(model, rows, "mean", 2L)
    unadjusted <- make_tree_predictive(model, rows, "mean", 2L, misspecification_ratio = NULL)
    expect_near(mean(widened), mean(unadjusted), 1e-3)
    expect_gt(mean(variance(widened) / variance(unadjusted)), 1.1)
  }
})

test_that("the misspecification adjustment, which is not stored, is the same in a new process", {
  fit <- fit_functions$metatree(y ~ ., simulate_smooth_data(100, 1))
  file <- withr::local_tempfile()
  saveRDS(fit, file)
  predict_intervals <- function(file) predict(readRDS(file), interval = "confidence")
  expect_identical(run_in_new_process(predict_intervals, file), predict_intervals(file))
})

test_that("degenerate data keep the unadjusted posterior interval", {
  data <- simulate_smooth_data(40, 1)
  for (training_data in list(
    data[1:10, ],
    transform(data, y = 1),
    data["y"],
    data[rep(1:2, 20), ]
  )) {
    interval <- predict(
      fit_functions$metatree(y ~ ., training_data),
      data[1:2, ],
      interval = "confidence"
    )
    expect_true(all(
      interval[, "lwr"] <= interval[, "fit"] & interval[, "fit"] <= interval[, "upr"]
    ))
  }
  supplied_leaf_fit <- fit_functions$metatree(y ~ ., data, leaf = normal_gamma(0, 1, 2, 1))
  expect_null(get_misspecification_ratio(get_model(supplied_leaf_fit)))
})

test_that("a frequency table and its expanded rows get a cell's binomial interval", {
  table <- as.data.frame(UCBAdmissions)
  fit_table <- function(rows) metatree(Admit ~ Gender + Dept, rows, weights = Freq, seed = 1)
  fit_expanded <- function(rows) {
    metatree(Admit ~ Gender + Dept, rows[rep(1:24, rows$Freq), ], seed = 1)
  }
  for (fit_function in list(fit_table, fit_expanded)) {
    # The estimated misspecification depends on the random folds, and so on the order of the rows.
    intervals <- sapply(1:5, function(seed) {
      fit <- fit_function(table[withr::with_seed(seed, sample(24)), ])
      predict(fit, table[1, ], interval = "confidence")[, -1]
    })
    expect_near(apply(intervals, 1, median), c(prop.test(313, 825)$conf.int), 0.05)
  }
})
