test_that("both moves match the enumerated posteriors, with and without replica exchange", {
  exact <- read_reference("metatree-enumerated")
  for (problem in exact$problems) {
    data <- transform(as.data.frame(problem$data), b = factor(b))
    for (move in c("redraw", "local")) {
      for (temperatures in c(1, 4)) {
        control <- mcmc_control(
          200,
          if (move == "local") 4000 else 50000,
          2,
          temperatures,
          move = move
        )
        fit <- metatree(
          y ~ .,
          data,
          leaf = make_published_leaf(),
          prior = tree_prior(2, threshold = "midpoint"),
          control = control,
          seed = 1
        )
        ids <- unlist(lapply(fit$model$tree_sets, function(tree_set) {
          node_indices <- matrix(tree_set$node_indices, 4) + 1
          get_feature_name <- function(node) c("-", "x1", "x2", "b")[node_indices[1, node] + 1]
          paste(
            get_feature_name(tree_set$roots + 1),
            get_feature_name(node_indices[2, tree_set$roots + 1]),
            get_feature_name(node_indices[3, tree_set$roots + 1]),
            sep = "/"
          )
        }))
        structures <- structure_weights(fit)
        weights <- tapply(
          structures$weight,
          factor(ids, extract_field(problem$structures, "id")),
          sum,
          default = 0
        )
        expect_near(weights, extract_field(problem$structures, "posterior_probability"), 0.015)
        expect_near(
          tapply(structures$weight, structures$root, sum)[c("x1", "x2", "b")],
          unlist(problem$root_feature_posterior),
          0.02
        )
        pred <- predictive(fit, problem$new_points)
        expect_near(
          c(mean(pred), variance(pred), density(pred, grid = exact$density_at_y)),
          unlist(problem$predictive),
          0.025
        )
      }
    }
  }
})

expect_enumerated_posterior <- function(
  formula,
  leaf,
  compute_log_evidence,
  prior,
  moves = c("redraw", "local"),
  data = tiny_data
) {
  exact <- enumerate_trees(data[attr(terms(formula), "term.labels")], compute_log_evidence, prior)
  for (move in moves) {
    control <- mcmc_control(100, if (move == "local") 1500 else 12000, 2, 2, move = move)
    fit <- metatree(formula, data, leaf = leaf, prior = prior, control = control, seed = 1)
    expect_near(compute_leaf_cooccurrence(fit), exact$cooccurrence, 0.03)
    expect_near(map_tree(fit)$probability, exact$map_probability, 0.02)
  }
}

test_that("every threshold rule, feature weighting and feature type matches enumeration", {
  skip_on_cran()
  leaf <- normal_gamma(0, 1, 2, 0.5)
  compute_log_evidence <- make_gaussian_log_evidence(matrix(1, 9), tiny_data$y, 4, diag(1))
  for (rule in c("sampled", "midpoint", "kmeans")) {
    expect_enumerated_posterior(
      y ~ a + b,
      leaf,
      compute_log_evidence,
      tree_prior(2, 0.75, rule, c(1, 4))
    )
    expect_enumerated_posterior(y ~ a, leaf, compute_log_evidence, tree_prior(3, 0.8, rule))
  }
  expect_enumerated_posterior(
    y ~ a + b + z,
    leaf,
    compute_log_evidence,
    tree_prior(2, 0.9, "midpoint", c(1, 5, 12))
  )
  expect_enumerated_posterior(
    y ~ a + f + b,
    leaf,
    compute_log_evidence,
    tree_prior(2, 0.6, feature_weights = c(1, 2, 0))
  )
  expect_enumerated_posterior(y ~ f, leaf, compute_log_evidence, tree_prior(2))
})

test_that("every family matches enumeration", {
  skip_on_cran()
  skip_if_not_installed("survival")
  prior <- tree_prior(2, threshold = "midpoint")
  x <- cbind(1, tiny_data$a, tiny_data$b)
  expect_enumerated_posterior(
    y ~ a + b,
    normal_gamma_lm(0, 1, 2, 0.5),
    make_gaussian_log_evidence(x, tiny_data$y, 4, diag(1)),
    prior
  )
  expect_enumerated_posterior(
    cbind(y, z) ~ a + b,
    niw(0, 1, 4, diag(2)),
    make_gaussian_log_evidence(matrix(1, 9), tiny_data[c("y", "z")], 4, diag(2)),
    prior
  )
  expect_enumerated_posterior(
    cbind(y, z) ~ a + b,
    niw_lm(0, 1, 4, 1),
    make_gaussian_log_evidence(x, tiny_data[c("y", "z")], 4, diag(2)),
    prior
  )
  expect_enumerated_posterior(
    y > 1 ~ a + b,
    beta_bernoulli(0.3, 0.5),
    make_categorical_log_evidence(factor(tiny_data$y > 1), c(0.5, 0.3)),
    prior
  )
  expect_enumerated_posterior(
    f ~ a + z,
    dirichlet_categorical(0.4),
    make_categorical_log_evidence(tiny_data$f, rep(0.4, 3)),
    prior
  )
  expect_enumerated_posterior(
    count ~ a + b + offset(z / 4),
    gamma_poisson(1, 0.5),
    make_rate_log_evidence(tiny_data$count, exp(tiny_data$z / 4), 1, 0.5),
    prior
  )
  expect_enumerated_posterior(
    survival::Surv(exp(y), event) ~ a + b,
    gamma_exponential(1, 1),
    make_rate_log_evidence(tiny_data$event, exp(tiny_data$y), 1, 1),
    prior
  )
})

test_that("the published analysis is reproduced for five seeds", {
  data <- load_standardised_diabetes()
  for (seed in 1:5) {
    fit <- metatree(
      progression ~ . - set,
      data$train,
      leaf = make_published_leaf(),
      prior = tree_prior(max_depth = 10, split_prob = 0.75, threshold = "midpoint"),
      control = mcmc_control(burn = 100, draws = 500, chains = 1, temperatures = 8, max_keep = 0.9),
      seed = seed
    )
    scores <- colMeans(assess(predictive(fit, data$test)))
    expect_near(scores[["covered"]], 0.9375, 0.0175)
    expect_near(scores[["width"]], 2.7, 0.05)
  }
})

test_that("the defaults are as accurate as a linear model on diabetes", {
  data <- split(diabetes[-12], diabetes$set)
  linear_prediction <- predict(lm(progression ~ ., data$train), data$test, se.fit = TRUE)
  predictive_sd <- sqrt(linear_prediction$se.fit^2 + linear_prediction$residual.scale^2)
  z_score <- (data$test$progression - linear_prediction$fit) / predictive_sd
  linear_crps <- mean(
    predictive_sd * (z_score * (2 * pnorm(z_score) - 1) + 2 * dnorm(z_score) - 1 / sqrt(pi))
  )
  expect_lt(
    mean(assess(predictive(metatree(progression ~ ., data$train, seed = 1), data$test))$crps),
    1.02 * linear_crps
  )
})

test_that("max_keep is tuned towards an acceptance rate of 0.3", {
  fit <- metatree(
    Sepal.Width ~ .,
    iris,
    leaf = "normal",
    prior = tree_prior(threshold = "midpoint"),
    control = mcmc_control(3000, 3000, 4),
    seed = 1
  )
  expect_near(mean(summary(fit)$acceptance), 0.3, 0.15)
})
