test_that("posterior reads chains, parameters and predictions", {
  skip_if_not_installed("posterior")
  fit <- metatree(dist ~ speed, cars, seed = 1)
  draws <- posterior::as_draws(fit)
  expect_identical(dim(draws), c(fit$model$chains$draws, fit$model$chains$chains, 3L))
  expect_close(
    posterior::rhat(posterior::extract_variable_matrix(draws, "log_likelihood")),
    summary(fit)$diagnostics$rhat[1],
    1e-4
  )
  post <- update_posterior(niw(c(3, 70), 1, 4, diag(2)), faithful)
  expect_close(colMeans(posterior::as_draws(post, 4000, seed = 1)), unlist(coef(post)), 0.02)
  forest <- fit_functions$metaforest(dist ~ speed, cars)
  expect_near(
    colMeans(posterior::as_draws(forest, 4000, seed = 1, newdata = cars[c(1, 50), ])),
    fitted(forest)[c(1, 50)],
    2
  )
})

test_that("loo() matches refitting without each row", {
  skip_if_not_installed("loo")
  data <- simulate_mixed_data(30)
  structures <- list(
    tree_split("a", 0.5, tree_split("b", 0)),
    tree_split("a", 0.45, right = tree_split("f", "red"))
  )
  for (case in list(
    list(y ~ a + b + f, normal_gamma_lm(0, 1, 2, 1)),
    list(count ~ a + b + f, gamma_poisson(1, 1))
  )) {
    for (structure_count in 1:2) {
      fit_rows <- function(rows) {
        metatree(
          case[[1]],
          data[rows, ],
          leaf = case[[2]],
          structures = structures[1:structure_count]
        )
      }
      exact <- vapply(1:30, function(i) assess(predictive(fit_rows(-i), data[i, ]))$log_density, 1)
      # With one structure the result is exact, because there is no importance sampling.
      expect_near(
        suppressWarnings(loo::loo(fit_rows(1:30)))$pointwise[, "elpd_loo"],
        exact,
        c(1e-8, 0.1)[structure_count]
      )
    }
  }
  expect_s3_class(
    suppressWarnings(loo::loo(fit_functions$metatree(dist ~ speed, cars))),
    "psis_loo"
  )
})

test_that("distributional vectors give the same statistics as the predictive", {
  pred <- predictive(fit_functions$metaforest(dist ~ speed, cars), cars[c(1, 50), ])
  dist <- as_distribution(pred)
  expect_equal(
    c(mean(dist), variance(dist), cdf(dist, 40), density(dist, 40), quantile(dist, 0.2)),
    c(mean(pred), variance(pred), cdf(pred, 40), density(pred, 40), quantile(pred, 0.2))
  )
  expect_identical(lengths(distributional::generate(dist, 3)), c(3L, 3L))
  expect_identical(is.na(as_distribution(pred[c(NA, 1)])), c(TRUE, FALSE))
  classes <- predictive(fit_functions$metatree(Species ~ ., iris), iris[c(1, 150), ])
  expect_equal(
    distributional::parameters(as_distribution(classes))$p[[2]],
    unname(probabilities(classes)[2, ])
  )
})

test_that("ggdist plots distributional vectors", {
  skip_if_not_installed("ggdist")
  for (family in c("linear", "poisson")) {
    pred <- predictive(fit_family(fit_functions$metaforest, family))[1:2]
    plot <- ggplot2::ggplot(
      data.frame(row = 1:2, dist = as_distribution(pred)),
      ggplot2::aes(y = row, xdist = dist)
    ) +
      ggdist::stat_halfeye(.width = 0.8)
    layer <- ggplot2::layer_data(plot)
    expect_equal(layer$xmax[layer$datatype == "interval"], c(quantile(pred, 0.9)))
    expect_gt(max(layer$pdf, na.rm = TRUE), 0)
  }
})

test_each_model("as.party() has the leaves of the MAP tree", function(fit_model, family) {
  skip_if_not_installed("partykit")
  data <- transform(simulate_mixed_data(200), b = b > 0)
  model <- fit_model(data)
  if (inherits(model, "metaforest")) {
    return(expect_metatrees_error(map_tree(model), "a fit from `metatree\\(\\)`"))
  }
  nodes <- map_tree(model)$nodes
  party <- partykit::as.party(model)
  expect_equal(tabulate(predict(party, data, type = "node"), nrow(nodes)), nodes$n * nodes$leaf)
  expect_output(print(party), "Fitted party")
})

test_that("parsnip fits and predicts every type, without dummy-coding factors", {
  skip_if_not_installed("parsnip", "1.3.0")
  data <- simulate_mixed_data()
  data$a[1] <- NA
  direct_fit <- fit_functions$metaforest(y ~ a + b + f, data, prior = tree_prior(4))
  spec <- parsnip::set_engine(
    meta_forest("regression", trees = 10, tree_depth = 4),
    "metatrees",
    seed = 1
  )
  fit <- parsnip::fit(spec, y ~ a + b + f, data)
  expect_equal(predict(fit, data)$.pred, predict(direct_fit, data))
  xy_fit <- parsnip::fit_xy(spec, data[c("a", "b", "f")], data$y)
  expect_equal(predict(xy_fit, data)$.pred, predict(direct_fit, data))
  expect_equal(
    predict(fit, data, "pred_int", level = 0.8)$.pred_upper,
    predict(direct_fit, data, interval = "prediction", level = 0.8)[, "upr"]
  )
  expect_equal(
    predict(fit, data, "conf_int")$.pred_lower,
    predict(direct_fit, data, interval = "confidence")[, "lwr"]
  )
  expected <- unname(quantile(predictive(direct_fit, data), c(0.1, 0.7)))
  expect_equal(
    as.matrix(predict(fit, data, "quantile", quantile_levels = c(0.1, 0.7))$.pred_quantile),
    expected
  )
  quantile_fit <- parsnip::fit(
    parsnip::set_mode(spec, "quantile regression", quantile_levels = c(0.1, 0.7)),
    y ~ a + b + f,
    data
  )
  expect_equal(as.matrix(predict(quantile_fit, data)$.pred_quantile), expected)
  weighted_fit <- parsnip::fit(
    spec,
    y ~ a + b + f,
    data,
    case_weights = hardhat::frequency_weights(rep(0:1, 40))
  )
  expect_identical(nobs(weighted_fit$fit), 40L)
  classifier <- parsnip::fit(update(meta_forest("classification"), trees = 10), Species ~ ., iris)
  expect_named(predict(classifier, iris, "prob"), paste0(".pred_", levels(iris$Species)))
  expect_gt(mean(predict(classifier, iris)$.pred_class == iris$Species), 0.9)
})

test_that("a workflow tunes under tune_grid()", {
  skip_if_not_installed("parsnip", "1.3.0")
  for (package in c("tune", "workflows", "rsample")) {
    skip_if_not_installed(package)
  }
  withr::local_seed(1)
  workflow <- workflows::workflow(
    y ~ a + b + f,
    meta_forest("regression", trees = tune::tune(), tree_depth = tune::tune())
  )
  tuned <- tune::tune_grid(
    workflow,
    rsample::vfold_cv(simulate_mixed_data(150), 2),
    grid = data.frame(trees = 10, tree_depth = c(0, 8))
  )
  expect_identical(tune::select_best(tuned, metric = "rmse")$tree_depth, 8)
  expect_identical(tune::extract_parameter_set_dials(workflow)$name, c("trees", "tree_depth"))
})

test_that("parsnip passes engine arguments and weight types, and gives intervals for classes", {
  skip_if_not_installed("parsnip", "1.3.0")
  data <- simulate_mixed_data()
  make_spec <- function(mode, ...) {
    parsnip::set_engine(meta_forest(mode, trees = 10, tree_depth = 4), "metatrees", seed = 1, ...)
  }
  spec <- make_spec("regression", prior = tree_prior(split_prob = 0.3), support = c(0, Inf))
  direct_fit <- fit_functions$metaforest(
    duration ~ a,
    data,
    prior = tree_prior(4, 0.3),
    support = c(0, Inf)
  )
  expect_equal(
    predict(parsnip::fit(spec, duration ~ a, data), data)$.pred,
    predict(direct_fit, data)
  )

  predict_with_weights <- function(weights) {
    fit <- parsnip::fit(make_spec("regression"), y ~ a + b, data, case_weights = weights)
    predict(fit, data, "pred_int")
  }
  predict_with_importance_weights <- function(scale) {
    predict_with_weights(hardhat::importance_weights(scale * rep(1:2, 40)))
  }
  expect_equal(predict_with_importance_weights(100), predict_with_importance_weights(0.01))

  for (formula in c(class ~ a + b, factor(flag) ~ a + b)) {
    fit <- parsnip::fit(make_spec("classification"), formula, data)
    class_probabilities <- as.matrix(predict(fit, data, "prob"))
    intervals <- predict(fit, data, "conf_int", level = 0.99)
    expect_true(all(
      intervals[sub("_", "_lower_", colnames(class_probabilities))] < class_probabilities
    ))
    expect_true(all(
      intervals[sub("_", "_upper_", colnames(class_probabilities))] > class_probabilities
    ))
  }
})
