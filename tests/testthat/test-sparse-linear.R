simulate_wide_features <- function(row_count, column_count) {
  x <- matrix(rnorm(row_count * column_count), row_count)
  colnames(x) <- paste0("x", seq_len(column_count))
  x
}

test_that("the sparse linear learner is used only with many features for each row", {
  set.seed(1)
  x <- simulate_wide_features(110, 22)
  y <- x[, 1] + rnorm(110)
  get_learner_names <- function(x) names(summary(metaforest(x = x, y = y, trees = 4))$members)
  expect_true("sparse_linear" %in% get_learner_names(x))
  expect_false("sparse_linear" %in% get_learner_names(x[, 1:21]))
})

test_that("a sparse signal in wide data is predicted almost as if its columns were known", {
  set.seed(2)
  x <- simulate_wide_features(400, 300)
  training_rows <- 1:100
  signal <- x[, 10] - x[, 150] + x[, 300]
  y <- signal + rnorm(400)
  fit <- metaforest(x = x[training_rows, ], y = y[training_rows], seed = 1)
  expect_gt(summary(fit)$members[["sparse_linear"]], 0.5)
  # Least squares on the three columns has an expected error of 0.04, and the lasso about 0.3.
  expect_lt(mean((predict(fit, x[-training_rows, ]) - signal[-training_rows])^2), 0.15)
})

test_that("a nonlinear signal in wide data overrides the prior for the sparse linear learner", {
  set.seed(3)
  x <- simulate_wide_features(400, 200)
  training_rows <- 1:100
  signal <- 3 * abs(x[, 7])
  y <- signal + rnorm(400, sd = 0.5)
  fit <- metaforest(x = x[training_rows, ], y = y[training_rows], seed = 1)
  expect_lt(summary(fit)$members[["sparse_linear"]], 0.2)
  expect_lt(mean((predict(fit, x[-training_rows, ]) - signal[-training_rows])^2), 0.4)
})

test_that("wide data may have several classes, factors and constant columns", {
  set.seed(4)
  data <- as.data.frame(simulate_wide_features(280, 90))
  data$constant <- 1
  data$group <- factor(sample(letters[1:4], 280, replace = TRUE))
  data$y <- factor(ifelse(data$group == "c", "third", ifelse(data$x5 > 0, "first", "second")))
  fit <- metaforest(y ~ ., data[1:80, ], trees = 8, seed = 1)
  expect_gt(mean(assess(predictive(fit, data[-(1:80), ]))$correct), 0.9)
})

test_that("wide data may have a response that is constant in some folds", {
  set.seed(5)
  x <- simulate_wide_features(25, 40)
  y <- replace(numeric(25), 3, 1)
  for (leaf in list(NULL, "poisson")) {
    fit <- metaforest(x = x, y = y, leaf = leaf, trees = 4, seed = 1)
    expect_true(all(is.finite(predict(fit, x))))
  }
})
