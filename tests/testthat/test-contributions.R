# Exact Shapley values from a sum over all feature subsets, using only the public API.
compute_exact_shapley_values <- function(
  predict_rows,
  row,
  background,
  weights = rep(1, nrow(background))
) {
  subsets <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), length(background))))
  subset_values <- apply(subsets, 1, function(in_subset) {
    background[in_subset] <- row[rep(1, nrow(background)), names(background)[in_subset]]
    weighted.mean(predict_rows(background), weights)
  })
  feature_count <- ncol(subsets)
  vapply(
    seq_len(feature_count),
    function(j) {
      subsets_without_feature <- which(!subsets[, j])
      marginal_gains <- subset_values[subsets_without_feature + 2^(j - 1)] -
        subset_values[subsets_without_feature]
      sum(
        marginal_gains /
          (feature_count *
            choose(feature_count - 1, rowSums(subsets[subsets_without_feature, , drop = FALSE])))
      )
    },
    1
  )
}

test_that("contributions match the sum over all subsets", {
  data <- simulate_friedman_data(200, 5)
  data$f <- factor(rep(c("a", "b", "c", "d"), 50))
  data$y <- data$y + 8 * (data$f == "b") * data$x4 * (data$x1 > 0.5)
  x <- data[names(data) != "y"]
  for (fit_function in fit_functions) {
    fit <- fit_function(y ~ ., data)
    expected <- t(sapply(1:2, function(i) {
      compute_exact_shapley_values(function(rows) predict(fit, rows), x[i, ], x)
    }))
    sampled <- contributions(fit, data[1:2, ])
    expect_identical(colnames(sampled), names(x))
    expect_near(sampled, expected, 0.02 * sd(data$y))
    expect_near(contributions(fit, data[1, ], tolerance = 0), expected[1, ], 1e-9)
    expect_near(attr(sampled, "baseline"), mean(predict(fit, data)), 1e-9)
    expect_identical(c(contributions(fit, data[2, ])), unname(sampled[2, ]))
  }
})

test_that("subsampling tree structures changes contributions little and preserves their sum", {
  data <- simulate_friedman_data(100, 5)[c("x1", "x2", "x4", "y")]
  fit <- metatree(y ~ ., data, control = mcmc_control(50, 300, 2, 1), seed = 1)
  expect_gt(nrow(structure_weights(fit)), 400)
  shap_values <- contributions(fit, data[1:2, ])
  expect_near(shap_values, contributions(fit, data[1:2, ], tolerance = 0), 0.02 * sd(data$y))
  expect_close(rowSums(shap_values) + attr(shap_values, "baseline"), predict(fit, data[1:2, ]))
  expect_close(attr(shap_values, "baseline"), mean(predict(fit, data)))
})

test_that("contributions of high-order interactions are accurate, with calibrated errors", {
  withr::local_seed(1)
  x <- data.frame(matrix(runif(1200), 200), f = sample(6, 200, TRUE))
  predict_rows <- function(x) {
    4 *
      x[, 1] *
      x[, 2] *
      x[, 3] +
      3 * (x[, 4] > 0.5) * (x[, 5] > 0.4) * x[, 7] %in% c(2, 5) * x[, 1]
  }
  expected <- t(sapply(1:12, function(i) compute_exact_shapley_values(predict_rows, x[i, ], x)))
  background <- list(
    x = as.matrix(x),
    level_counts = c(integer(6), 6L),
    weights = rep(1 / 200, 200),
    feature_group = 0:6,
    group_count = 7L
  )
  # The four sub-models differ by terms that sum to zero.
  predict_submodel <- function(x, submodel_index) {
    predict_rows(x) + c(0, -1, 1, 0.5, -0.5)[submodel_index + 1] * x[, 2] * x[, 6]
  }
  for (submodel_count in c(0L, 4L)) {
    estimates <- compute_shapley_values_cpp(
      predict_submodel,
      submodel_count,
      background,
      as.matrix(x[1:12, ]),
      c(0.01, 0.01)
    )
    expect_near(estimates$values, expected, 0.04)
    expect_lt(sqrt(mean((estimates$values - expected)^2)), 1.3 * sqrt(mean(estimates$errors^2)))
  }
})

test_that("subsets of a meta-tree's structures average to its prediction", {
  data <- transform(simulate_mixed_data(150), g = factor(rep(1:10, 15)))
  fit <- metatree(y ~ a + b + f + g, data, control = mcmc_control(30, 40, 2), seed = 1)
  model <- get_model(fit)
  rows <- encode_rows(model, data[1:20, ])
  draw_counts <- unlist(lapply(model$tree_sets, function(tree_set) tabulate(tree_set$draws)))
  extracted_model <- add_checksum(replace(
    model,
    "tree_sets",
    list(extract_tree_sets_cpp(model, draw_counts, NULL))
  ))
  expect_close(
    variance(make_tree_predictive(extracted_model, rows)),
    variance(make_tree_predictive(model, rows)),
    1e-10
  )
  subsamples <- make_structure_subsamples(model, 128, 10, imputes = FALSE)
  subset_means <- sapply(subsamples, predict_outcome_means, rows)
  standard_errors <- apply(subset_means, 1, sd) / sqrt(128)
  expect_gt(min(standard_errors), 0)
  expect_close(rowMeans(subset_means), predict(fit, data[1:20, ]), 4, unit = standard_errors)
})

test_that("pruned trees are drawn with their posterior probabilities", {
  fit <- metatree(
    y ~ a,
    tiny_data,
    leaf = "normal",
    structures = list(tree_split("a", mean(tiny_data$a)))
  )
  model <- get_model(fit)
  split_prob <- read_nodes_cpp(model$tree_sets[[1]], model$tree_sets[[1]]$roots + 1L)$split_prob
  trees <- extract_tree_sets_cpp(model, 10000L, 1)[[1]]
  is_split <- read_nodes_cpp(trees, trees$roots + 1L)$split_prob
  expect_setequal(is_split, 0:1)
  expect_near(sum(trees$weight * is_split), split_prob, 0.015)
})

test_each_model("contributions sum to the prediction", function(fit_model, family) {
  model <- fit_model()
  newdata <- simulate_mixed_data(3, 2)
  newdata$a[2] <- NA
  outcome <- switch(family, joint = "z", categorical = "mid", ordinal = "mid", bernoulli = "TRUE")
  shap_values <- contributions(model, newdata, outcome = outcome, tolerance = 0.05)
  has_classes <- family %in% c("bernoulli", "categorical", "ordinal")
  predictions <- as.matrix(predict(model, newdata, type = if (has_classes) "prob" else "response"))
  expect_close(rowSums(shap_values) + attr(shap_values, "baseline"), predictions[, outcome %||% 1])
})

test_that("interval width is attributed to the predictor that determines the noise", {
  data <- simulate_friedman_data(600, 5)[c("x1", "x2", "x3")]
  data$y <- 3 * data$x1 + withr::with_seed(1, rnorm(600, sd = ifelse(data$x2 > 0.5, 2, 0.3)))
  fit <- fit_functions$metaforest(y ~ ., data)
  newdata <- data.frame(x1 = 0.9, x2 = c(0.1, 0.9), x3 = 0.5)
  shap_values <- contributions(fit, newdata, of = "width", level = 0.9)
  interval <- predict(fit, newdata, interval = "prediction", level = 0.9)
  expect_close(
    rowSums(shap_values) + attr(shap_values, "baseline"),
    interval[, "upr"] - interval[, "lwr"]
  )
  expect_near(shap_values[, "x2"], c(-1, 1) * qnorm(0.95) * 1.7, 1)
  expect_lt(max(abs(shap_values[, -2])), 0.8)
})

test_that("a column is one feature in every formula term that uses it", {
  data <- transform(simulate_mixed_data(), hours = 1 + a, times = rep(1:2, 40))
  x <- data[c("a", "b", "f")]
  fit <- fit_functions$metatree(y ~ a * b + I(a^2) + poly(b, 2) + f, data, weights = times)
  shap_values <- contributions(fit, data[1, ], tolerance = 0)
  expect_identical(colnames(shap_values), names(x))
  expect_near(
    shap_values,
    compute_exact_shapley_values(function(rows) predict(fit, rows), x[1, ], x, data$times),
    1e-8
  )

  fit <- fit_functions$metatree(count ~ b + offset(log(hours)), data, leaf = "poisson")
  shap_values <- contributions(fit, data[1, ], background = data[2:9, ])
  expect_identical(colnames(shap_values), c("b", "hours"))
  expect_close(
    c(shap_values),
    compute_exact_shapley_values(
      function(rows) predict(fit, rows),
      data[1, ],
      data[2:9, colnames(shap_values)]
    )
  )
})

test_that("an unused predictor contributes 0, and contributions scale with the response", {
  data <- simulate_friedman_data(300, 5)
  shap_values <- lapply(c(1, 1e-9), function(unit) {
    fit <- metatree(
      I(y * unit) ~ .,
      data,
      leaf = "normal",
      structures = list(tree_split("x4", 0.5))
    )
    contributions(fit, data[1:3, ])
  })
  expect_true(all(shap_values[[1]][, -4] == 0))
  expect_close(shap_values[[2]][, 4] * 1e9, shap_values[[1]][, 4])
})

test_that("contributions invert a log transform, and can be subset, printed and plotted", {
  fit <- fit_functions$metaforest(log(mpg) ~ wt + hp + factor(am), mtcars)
  shap_values <- contributions(fit, mtcars[1:4, ], scale = "response")
  expect_close(
    rowSums(shap_values) + attr(shap_values, "baseline"),
    predict(fit, mtcars[1:4, ], scale = "response")
  )
  expect_identical(attr(shap_values[2:3, ], "data")$hp, mtcars$hp[2:3])
  expect_identical(class(abs(shap_values) * 2), c("matrix", "array"))
  expect_identical(dim(contributions(fit, mtcars[0, ])), c(0L, 3L))
  expect_output(print(shap_values), "mpg: contributions")
  bars <- ggplot2::layer_data(autoplot(shap_values, row = 2, top = 1), 3)
  expect_close(bars$xmax[2], predict(fit, mtcars[2, ], scale = "response"))
  expect_setequal(ggplot2::layer_data(autoplot(shap_values), 2)$x, c(shap_values))
  expect_metatrees_error(autoplot(shap_values, row = 5), "`row` must be")
  expect_metatrees_error(contributions(fit, mtcars, tolerance = -1), "`tolerance` must be")
  expect_metatrees_error(
    contributions(fit_functions$metaforest(Species ~ ., iris), iris),
    "must name one of"
  )
})

test_that("shapviz() accepts contributions", {
  skip_if_not_installed("shapviz")
  shap_values <- contributions(fit_functions$metaforest(mpg ~ wt + hp, mtcars), mtcars[1:4, ])
  shapviz_object <- shapviz::shapviz(shap_values)
  expect_identical(shapviz::get_baseline(shapviz_object), attr(shap_values, "baseline"))
  expect_identical(shapviz::get_feature_values(shapviz_object)$wt, mtcars$wt[1:4])
})
