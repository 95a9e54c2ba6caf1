test_that("a split's probability matches the enumerated posterior", {
  prior <- tree_prior(2, 0.9)
  y <- 2 * tiny_data$y
  exact <- enumerate_trees(
    tiny_data[c("a", "z")],
    make_gaussian_log_evidence(matrix(1, 9), y, 4, diag(1)),
    prior
  )
  fit <- metatree(
    tiny_data[c("a", "z")],
    y,
    leaf = normal_gamma(0, 1, 2, 0.5),
    prior = prior,
    seed = 1
  )
  root <- map_tree(fit)$nodes[1, ]
  root_probabilities <- tapply(
    exact$probabilities,
    substr(names(exact$probabilities), 1, 1),
    sum
  )[c("1", "2")]
  names(root_probabilities) <- c("a", "z")
  expect_near(
    c(root$probability, root$rival_probability),
    root_probabilities[c(root$feature, root$rival)],
    0.05
  )
})

test_that("a split's probability sums over thresholds, but not over other paths", {
  data <- simulate_mixed_data(200)
  child_split <- tree_split("b", 0)
  structures <- list(
    tree_split("a", 0.5, child_split, child_split),
    tree_split("a", 0.499, child_split, tree_split("f", "red")),
    tree_split("a", 0.505, NULL, child_split),
    tree_split("b", 0, tree_split("a", 0.5), tree_split("a", 0.5))
  )
  leaf <- normal_gamma(0, 0.1, 2, 1)
  prior <- tree_prior(split_prob = 1)
  fit <- metatree(y ~ a + b + f, data, leaf = leaf, prior = prior, structures = structures[1:3])
  weights <- structure_weights(fit)$weight
  nodes <- map_tree(fit)$nodes
  splits <- nodes[!nodes$leaf, ]
  expect_identical(splits$feature[1:2], c("a", "b"))
  expect_close(splits$probability[1:2], c(1, sum(weights[1:2])), 1e-9)
  expect_gte(splits$threshold_lower[1], 0.499)
  expect_lte(splits$threshold_upper[1], 0.505)
  # The last structure has the same leaves as the first, with its splits in the other order.
  equivalent_fit <- metatree(
    y ~ a + b + f,
    data,
    leaf = leaf,
    prior = prior,
    structures = structures[c(1, 4)]
  )
  expect_close(na.omit(map_tree(equivalent_fit)$nodes$probability), rep(0.5, 3), 1e-9)
})

test_that("rules and plots report non-convergence, and omit negligible tree probabilities", {
  unconverged_fit <- metatree(
    depth ~ lat + long,
    quakes,
    control = mcmc_control(0, 10, 4),
    seed = 1
  )
  expect_output(print(unconverged_fit), "The chains have not converged")
  tree <- map_tree(unconverged_fit)
  text <- gsub("\\s+", " ", capture_output(print(tree)))
  expect_match(text, "The chains have not converged.* all 4 chains.* of 4 chains")
  expect_no_match(text, "million|, posterior probability")
  expect_match(autoplot(tree)$labels$subtitle, "The chains have not converged")
})

test_that("printed leaf equations reproduce the predictions, without scientific notation", {
  withr::local_seed(1)
  data <- data.frame(
    lat = runif(400, 38.2, 38.9),
    size = runif(400, 500, 4000),
    unused = runif(400)
  )
  data$price <- 2e5 * (data$size > 2000) + 123456 * data$lat + 87.654 * data$size - 4.5e6
  data$price <- data$price + rnorm(400, sd = 3000)
  fit <- metatree(price ~ ., data, structures = tree_split("size", 2000), support = c(-Inf, Inf))
  tree <- map_tree(fit)
  for (side in 1:2) {
    model <- tree$nodes$model[1 + side]
    expect_no_match(model, "e[+-][0-9]")
    equation <- gsub("([0-9]) ([(a-z])", "\\1 * \\2", gsub(",|price = | \\(noise.*", "", model))
    noise_sd <- as.numeric(gsub(".*noise |[,)]", "", model))
    rows <- data[(data$size < 2000) == (side == 1), ]
    expect_near(eval(str2lang(equation), rows), predict(fit, rows), noise_sd / 100)
  }
  expect_true("400,000" %in% ggplot2::layer_scales(autoplot(tree))$y$labels)
  x <- cbind(1:10, 1:10)
  expect_identical(format_equation(-3, c(2, 1e-6), c("u", "v"), x, 0.01), "9 + 2 (u - 6)")
})
