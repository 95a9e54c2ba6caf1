test_that("the Gaussian process gets most of the weight on a smooth, oblique signal", {
  draw_response <- function(x, n) sin(4 * (x$x1 + x$x2 - x$x3)) + rnorm(n, sd = 0.05)
  data <- simulate_train_test(draw_response, 600, 300)
  fit <- metaforest(y ~ ., data$train, seed = 1)
  expect_lt(compute_rms(predict(fit, data$test) - data$test$y), 0.07)
  weights <- summary(fit)$members
  expect_named(weights, c("boosting", "linear", "process", "smooth", "trees", "constant"))
  expect_equal(sum(weights), 1)
  expect_gt(weights[["process"]], 0.5)
})

test_that("held-out scores of large data, solved in partitions, match those of new rows", {
  skip_on_cran()
  data <- simulate_train_test(
    function(x, n) sin(4 * (x$x1 + x$x2 - x$x3)) + rnorm(n, sd = 0.05),
    5000
  )
  fit <- metaforest(y ~ ., data$train, trees = 5, seed = 1)
  test_crps <- mean(assess(predictive(fit, data$test))$crps)
  expect_close(summary(fit)$scores[["crps"]], test_crps, 0.1)
  expect_lt(test_crps, 1.15 * 0.05 / sqrt(pi))
})

test_that("a noise-free relation is predicted almost exactly", {
  draw_response <- function(x, n) ifelse(x$x1 > 0.5, 30 - 10 * x$x2, -30 + 20 * x$x3) + x$x4
  data <- simulate_train_test(draw_response, 1500, 300)
  expect_lt(median(abs(median(predict_with_forest(data)) - data$test$y)), 0.01)
  data <- withr::with_seed(1, as.data.frame(matrix(rlnorm(3000, 0, 1.3), 1000)))
  data$y <- data$V1 + 2 * data$V2
  fit <- metaforest(y ~ ., data[1:500, ], seed = 1)
  expect_close(predict(fit, data[-(1:500), ]), data$y[-(1:500)], 0.02)
})

test_that("the neural network gets weight on an oblique class boundary", {
  data <- simulate_train_test(
    function(x, n) (x$x1 - x$x2)^2 + (x$x3 + x$x4 - 1)^2 < 0.25,
    1500,
    500
  )
  fit <- metaforest(y ~ ., data$train, seed = 1)
  expect_gt(summary(fit)$members[["network"]], 0.15)
  expect_gt(mean(assess(predictive(fit, data$test))$correct), 0.96)
})

test_that("intervals for the mean cover the true mean", {
  skip_on_cran()
  compute_score <- function(x) 2 * (x$x1 > 0.5) + sin(5 * x$x2) - 1
  cases <- list(
    linear = list(identity, function(mean) mean + rnorm(length(mean))),
    bernoulli = list(plogis, function(mean) runif(length(mean)) < mean),
    poisson = list(exp, function(mean) rpois(length(mean), mean))
  )
  for (leaf in names(cases)) {
    compute_true_mean <- function(x) cases[[leaf]][[1]](compute_score(x))
    covered <- sapply(1:6, function(seed) {
      data <- simulate_train_test(
        function(x, n) cases[[leaf]][[2]](compute_true_mean(x)),
        300,
        100,
        seed
      )
      fit <- metaforest(y ~ ., data$train, leaf = leaf, seed = 1)
      compute_central_coverage(
        predictive(fit, data$test, of = "mean"),
        compute_true_mean(data$test),
        0.95
      )
    })
    expect_near(mean(covered), 0.935, 0.06)
  }
})

test_that("a fit that is modified after its checksum was verified raises an error", {
  fit <- metaforest(dist ~ speed, cars, trees = 5, seed = 1)
  expect_length(predict(fit), 50)
  fit$model$ensemble$stacker$weights[2] <- 2
  expect_metatrees_error(predict(fit), "edited or damaged")
})

test_that("stored parameters with a missing key, a wrong type or a wrong length raise an error", {
  fit <- metaforest(dist ~ speed, cars, trees = 5, seed = 1)
  predict_with_stacker <- function(...) {
    model <- fit$model
    model$ensemble$stacker <- utils::modifyList(model$ensemble$stacker, list(...))
    predict(new_fit(model, NULL))
  }
  weights <- fit$model$ensemble$stacker$weights
  expect_identical(predict_with_stacker(weights = weights), predict(fit))
  expect_error(predict_with_stacker(weights = NULL), "`weights` is missing")
  expect_error(predict_with_stacker(weights = seq_along(weights)), "`weights` has the wrong type")
  expect_error(predict_with_stacker(weights = weights[-1]), "`weights` has the wrong length")
})

test_that("the summary prints labels for the base learners' registered names", {
  fit_summary <- summary(fit_functions$metaforest(dist ~ speed, cars))
  fit_summary$members <- c(process = 0.4, network = 0.3, trees = 0.2, sparse_linear = 0.1)
  expect_match(
    paste(trimws(capture.output(print(fit_summary))), collapse = " "),
    "Gaussian process 40%, neural network 30%, meta-trees 20%, sparse linear 10%"
  )
})

test_that("a slope fitted to nearly equal values is not extrapolated to the split threshold", {
  withr::local_seed(218)
  x <- matrix(rnorm(360 * 300), 360, dimnames = list(NULL, paste0("x", 1:300)))
  rates <- exp(1 + rowSums(x[, 1:5]) / sqrt(5) / 2)
  y <- rpois(360, rates)
  fit <- metaforest(x = x[1:60, ], y = y[1:60], leaf = "poisson", seed = 218)
  expect_lt(max(predict(fit, x[-(1:60), ])), 2 * max(rates))
})

test_that("a default forest has more trees where they predict better than the other learners", {
  set.seed(1)
  x <- matrix(runif(800 * 4), 800)
  count_trees <- function(y, ...) glance(metaforest(x = x, y = y, seed = 1, ...))$trees
  checkerboard <- (floor(3 * x[, 1]) + floor(3 * x[, 2]) + (x[, 3] > 0.4)) %% 2
  expect_identical(count_trees(x[, 1] - x[, 2] + rnorm(800, sd = 0.3)), 10L)
  expect_gte(count_trees(checkerboard + rnorm(800, sd = 0.05)), 30)
  expect_identical(count_trees(checkerboard + rnorm(800, sd = 0.05), trees = 7), 7L)
})

test_that("the Gaussian process is solved exactly only where it beats boosting", {
  set.seed(1)
  x <- matrix(runif(1400 * 4), 1400)
  count_partition_nodes <- function(y) {
    model <- metaforest(x = x, y = y, trees = 5, seed = 1)$model
    index <- match("process", get_learner_names(model))
    length(model$ensemble$base_learners$learners[[index]]$parameters$nodes)
  }
  smooth_count <- count_partition_nodes(
    sin(4 * (x[, 1] + x[, 2] - x[, 3])) + rnorm(1400, sd = 0.05)
  )
  step_count <- count_partition_nodes((x[, 1] > 0.5) - (x[, 2] > 0.3) + rnorm(1400, sd = 0.05))
  # One leaf, against three leaves and their two splits.
  expect_equal(step_count / smooth_count, 5)
})

test_that("the Gaussian process keeps a feature that is constant among near neighbours", {
  set.seed(2)
  x <- cbind(sample(c(-1, 1), 3000, TRUE), matrix(sample(-1:1, 3000 * 8, TRUE), 3000))
  truth <- ifelse(x[, 1] > 0, 3 + x[, 2:4] %*% 3:1, -3 + x[, 5:7] %*% 3:1)
  fit <- metaforest(x = x[1:2400, ], y = truth[1:2400] + rnorm(2400), trees = 5, seed = 1)
  spec <- make_training_spec(fit$model, deduplicate_rows(fit$model, 1), seed = 1, tree_count = 5L)
  out_of_fold <- predict_base_out_of_fold_cpp(spec, make_runtime_options("Testing"))
  scores <- matrix(out_of_fold$scores, ncol = length(out_of_fold$rows))
  errors <- scores[match("process", get_learner_names(fit$model)), ] - truth[out_of_fold$rows]
  expect_lt(sqrt(mean(errors^2)), 0.35)
})

test_that("forests of many classes and many outcomes are accurate and small", {
  set.seed(3)
  x <- matrix(runif(1200 * 2), 1200)
  classes <- factor(ceiling(6 * x[, 1]) + 6 * ceiling(6 * x[, 2]))
  fit <- metaforest(x = x[1:900, ], y = classes[1:900], trees = 5, seed = 1)
  expect_gt(mean(predict(fit, x[-(1:900), ], type = "class") == classes[-(1:900)]), 0.85)
  trees <- get_tree_parameters(fit$model)
  expect_lt(length(trees$leaf_parameters), 10 * length(trees$regression_headers) / 2)

  means <- outer(sin(6 * x[, 1]), 1:9)
  y <- means + rnorm(length(means)) + rnorm(1200)
  fit <- metaforest(x = x[1:500, ], y = y[1:500, ], trees = 5, seed = 1)
  pred <- predictive(fit, x[-(1:500), ])
  expect_lt(sqrt(mean((as.matrix(mean(pred)) - means[-(1:500), ])^2)), 0.3)
  expect_gt(mean(covers(hd_region(pred, 0.9), y[-(1:500), ])), 0.88)
  # The true covariance is the identity plus ones, whose determinant is 10.
  negative_entropy <- -(9 * log(2 * pi * exp(1)) + log(10)) / 2
  expect_gt(mean(assess(pred, y[-(1:500), ])$log_density), negative_entropy - 1)
})

test_that("joint regions of normal outcomes have their level, and those of t outcomes too", {
  withr::local_seed(1)
  x <- matrix(runif(1500 * 2), 1500)
  normal_noise <- matrix(rnorm(1500 * 4), 1500) + rnorm(1500)
  for (noise in list(normal_noise, normal_noise / sqrt(rchisq(1500, 4) / 4))) {
    y <- outer(sin(6 * x[, 1]), 1:4) + noise
    fit <- metaforest(x = x[1:700, ], y = y[1:700, ], trees = 10, seed = 1)
    region <- hd_region(predictive(fit, x[-(1:700), ]), 0.9)
    expect_lt(abs(mean(covers(region, y[-(1:700), ])) - 0.9), 0.035)
  }
})
