simulate_known_tree_data <- function() {
  withr::local_seed(1)
  data <- data.frame(
    dose = runif(400, 0, 100),
    noise = rnorm(400),
    site = sample(c("north", "south", "east"), 400, TRUE)
  )
  data$y <- ifelse(data$dose < mean(range(data$dose)), 0, ifelse(data$site == "south", 10, 5)) +
    rnorm(400, sd = 0.5)
  data
}

test_that("map_tree() recovers a known tree, with the original names and levels", {
  data <- simulate_known_tree_data()
  for (rule in c("sampled", "midpoint")) {
    tree <- map_tree(metatree(
      y ~ .,
      data,
      leaf = "normal",
      prior = tree_prior(threshold = rule),
      seed = 1
    ))
    expect_identical(tree$nodes$feature, c("dose", NA, "site", NA, NA))
    is_high_dose <- data$dose >= mean(range(data$dose))
    expect_setequal(
      tree$nodes$n[tree$nodes$leaf],
      c(sum(!is_high_dose), table(data$site[is_high_dose] == "south"))
    )
    expect_near(sort(unlist(tree$coefficients)), c(0, 5, 10), 0.2)
    expect_output(print(tree), "site = south")
  }
})

test_that("the MAP tree's probability sums over the structures that contain it", {
  data <- transform(
    as.data.frame(read_reference("metatree-enumerated")$problems$main$data),
    b = factor(b)
  )
  prior <- tree_prior(2, threshold = "midpoint")
  exact <- enumerate_trees(
    data[1:3],
    make_gaussian_log_evidence(cbind(1, data$x1, data$x2), data$y, 4.2, matrix(2)),
    prior
  )
  tree <- map_tree(metatree(
    y ~ .,
    data,
    leaf = make_published_leaf(),
    prior = prior,
    control = mcmc_control(100, 10000),
    seed = 1
  ))
  expect_near(c(tree$probability, exact$map_probability), c(0.232, 0.232), 0.01)
  expect_equal(sort(tree$nodes$n[tree$nodes$leaf]), exact$map_leaf_sizes)
})

test_that("the five informative predictors of 50 rank first", {
  importance <- feature_importance(
    metaforest(y ~ ., simulate_friedman_data(500, 50), seed = 1),
    seed = 1
  )
  for (measure in c("permutation", "evidence")) {
    expect_setequal(importance$feature[order(-importance[[measure]])[1:5]], paste0("x", 1:5))
  }
})

test_that("the MAP tree's probability sums over supplied structures that share it", {
  data <- simulate_known_tree_data()[1:30, ]
  structures <- lapply(c(-0.5, 0, 0.5), function(threshold) {
    tree_split("dose", 50, tree_split("noise", threshold))
  })
  fit <- metatree(
    y ~ .,
    data,
    leaf = normal_gamma(3, 1, 2, 8),
    prior = tree_prior(split_prob = 0.6),
    structures = structures
  )
  compute_log_evidence <- make_gaussian_log_evidence(matrix(1, 30), data$y - 3, 4, matrix(16))
  compute_partition_evidence <- function(...) {
    exp(sum(vapply(split(1:30, list(...), drop = TRUE), compute_log_evidence, 1)))
  }
  deep_tree_masses <- vapply(
    c(-0.5, 0, 0.5),
    function(threshold) {
      0.36 * compute_partition_evidence(data$dose < 50, data$dose < 50 & data$noise < threshold)
    },
    1
  )
  tree_masses <- c(
    3 * 0.4 * compute_partition_evidence(1),
    3 * 0.24 * compute_partition_evidence(data$dose < 50),
    deep_tree_masses
  )
  expect_close(map_tree(fit)$probability, max(tree_masses) / sum(tree_masses))
})

simulate_linear_data <- function() {
  data <- simulate_friedman_data(500, 5)
  data$y <- 4 * data$x1 - 2 * data$x2 + withr::with_seed(2, rnorm(500, sd = 0.3))
  data
}

test_that("a predictor that acts only through leaf slopes has importance and a local slope", {
  data <- simulate_linear_data()
  for (fit_function in list(metatree, metaforest)) {
    fit <- fit_function(y ~ ., data, seed = 1)
    importance <- feature_importance(fit, seed = 1)
    expect_identical(importance$feature[1:2], c("x1", "x2"))
    expect_gt(min(importance$probability[1:2]), 0.95)
    expect_close(importance$permutation[1], 2 * 16 / 12 / var(data$y), 0.25)
    expect_near(colMeans(local_slopes(fit, data[1:50, ])), c(4, -2, 0, 0, 0), 0.3)
  }
})

test_that("with one leaf, intervals and curves are those of lm()", {
  data <- simulate_linear_data()
  fit <- suppressWarnings(metatree(
    y ~ .,
    data,
    leaf = normal_gamma_lm(0, 1e-8, 1e-8, 1e-8),
    prior = tree_prior(0),
    seed = 1
  ))
  newdata <- transform(data[c(1, 1), ], x1 = 0:1)
  curves <- row_curves(fit, "x1", data[1, ], grid = 0:1)
  for (interval in c("confidence", "prediction")) {
    expected <- predict(lm(y ~ ., data), newdata, interval = interval)
    expect_near(predict(fit, newdata, interval = interval), expected, 0.005)
    expect_near(
      unlist(curves[c(
        "estimate",
        if (interval == "confidence") c("mean_lower", "mean_upper") else c("lower", "upper")
      )]),
      expected,
      0.005
    )
  }
  dependence <- partial_dependence(fit, "x1", grid = c(0.3, 0.7), rows = 500, seed = 1)
  mean_rows <- transform(as.data.frame(t(colMeans(data)))[c(1, 1), ], x1 = c(0.3, 0.7))
  expect_near(dependence$fitted, predict(lm(y ~ ., data), mean_rows), 0.001)
  # The interval is for the population mean, so it includes the standard error of the mean of x2.
  std_error <- sqrt(
    predict(lm(y ~ ., data), mean_rows, se.fit = TRUE)$se.fit^2 + 4 * var(data$x2) / 500
  )
  expect_close(dependence$mean_upper - dependence$estimate, 1.96 * std_error, 0.25)
  expect_true(all(
    dependence$upper - dependence$lower > 10 * (dependence$mean_upper - dependence$mean_lower)
  ))
})

test_each_model(
  "the fitted partial dependence is the mean of the ICE curves",
  function(fit_model, family) {
    data <- simulate_mixed_data()
    model <- fit_model()
    expect_identical(nrow(feature_importance(model, data, seed = 1)), 3L)
    for (feature in c("a", "f")) {
      curves <- row_curves(model, feature, data[1:5, ])
      dependence <- partial_dependence(model, feature, data[1:5, ], seed = 1)
      outcome <- factor(curves$outcome, unique(curves$outcome))
      curve_means <- tapply(curves$estimate, list(curves$value, outcome), mean)
      if (family == "survival") {
        # The partial dependence is of the restricted mean, and the ICE curves are of the mean.
        expect_true(all(dependence$fitted > 0 & dependence$fitted < curve_means))
      } else {
        expect_close(dependence$fitted, curve_means)
      }
    }
    # For a single row, the interval of the unrestricted mean equals that of its ICE curve.
    curve <- row_curves(model, "f", data[1, ], level = 0.8)
    dependence <- partial_dependence(model, "f", data[1, ], level = 0.8, seed = 1, horizon = Inf)
    interval_columns <- c("mean_lower", "mean_upper")
    expect_close(unlist(dependence[interval_columns]), unlist(curve[interval_columns]))
  }
)

test_each_model(
  "a single row's restricted mean has its own interval",
  families = c("survival", "exponential"),
  function(fit_model, family) {
    data <- simulate_mixed_data(300)
    fit <- fit_model(data)
    compute_curve <- function(horizon) {
      suppressMessages(partial_dependence(fit, "f", data[1, ], seed = 1, horizon = horizon))
    }
    restricted <- compute_curve(1)
    expect_true(all(restricted$mean_lower < restricted$estimate))
    expect_true(all(restricted$estimate < restricted$mean_upper & restricted$mean_upper < 1))

    unrestricted <- compute_curve(Inf)
    interval_columns <- c("mean_lower", "mean_upper")
    limits <- unlist(unrestricted[interval_columns])
    expect_close(unlist(compute_curve(1e6)[interval_columns]), limits, 0.01)
    # The simulated times are exponential, for which the restricted mean is a function of the mean.
    expect_near(unlist(restricted[interval_columns]), limits * (1 - exp(-1 / limits)), 0.1)
  }
)

test_each_model(
  "ICE curves have the mean intervals of predict()",
  function(fit_model, family) {
    model <- fit_model()
    newdata <- simulate_mixed_data(1, seed = 2)
    curve <- row_curves(model, "a", newdata, grid = c(0.2, 0.8))
    interval <- predict(
      model,
      transform(newdata[c(1, 1), ], a = c(0.2, 0.8)),
      interval = "confidence"
    )
    expect_close(c(curve$mean_lower, curve$mean_upper), interval[, c("lwr", "upr")], 1e-6)
  },
  families = c("linear", "bernoulli", "poisson", "survival", "binomial")
)

test_that("a column inside poly() is varied as a whole", {
  fit <- fit_functions$metatree(dist ~ poly(speed, 2), cars)
  expect_close(
    partial_dependence(fit, "speed", cars, grid = c(5, 20))$fitted,
    predict(fit, data.frame(speed = c(5, 20)))
  )
  expect_metatrees_error(partial_dependence(fit, "speed"), "give the data as `newdata`")
})
