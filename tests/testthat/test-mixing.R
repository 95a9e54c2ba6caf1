make_tiny_model <- function(formula, prior, data = tiny_data) {
  leaf <- normal_gamma(0, 1, 2, 0.5)
  get_model(metatree(formula, data, leaf = leaf, prior = prior, control = mcmc_control(0, 1, 1)))
}

# The frequency of each sampled pruned tree, with the names that enumerate_trees() uses.
count_sampled_trees <- function(model, trees) {
  name_subtree <- function(node, rows) {
    split <- read_split(model, trees, node)
    if (is.null(split)) {
      return(".")
    }
    is_left <- is_routed_left(split, model$x[rows, split$feature])
    child_order <- if (is_left[1]) 1:2 else 2:1
    is_left <- is_left == is_left[1]
    child_names <- c(
      name_subtree(split$children[child_order[1]], rows[is_left]),
      name_subtree(split$children[child_order[2]], rows[!is_left])
    )
    paste(split$feature, toString(rows[is_left]), child_names[1], child_names[2])
  }
  nodes <- read_nodes_cpp(trees, NULL)
  is_subset_split <- c(0, model$level_counts)[nodes$feature + 1] > 2
  nodes$threshold[is_subset_split] <- trees$level_masks[nodes$threshold[is_subset_split] + 1] %%
    32 %/%
    2
  draw <- rep(seq_along(trees$roots), diff(c(-1, trees$roots)))
  keys <- vapply(split(paste(nodes$feature, nodes$threshold), draw), toString, "")
  is_first <- !duplicated(keys)
  tree_names <- vapply(trees$roots[is_first] + 1, name_subtree, "", seq_len(nrow(model$x)))
  table(tree_names[match(keys, keys[is_first])])
}

test_that("each move preserves the enumerated posterior under adapted proposals", {
  skip_on_cran()
  data <- transform(tiny_data, g = factor(c(1, 2, 3, 4, 2, 3, 4, 1, 1)), c = round(b) %% 3)
  compute_log_evidence <- make_gaussian_log_evidence(matrix(1, 9), tiny_data$y, 4, diag(1))
  prior <- tree_prior(2, 0.8)
  for (features in list(c("a", "c"), "g")) {
    exact <- enumerate_trees(data[features], compute_log_evidence, prior)$probabilities
    model <- make_tiny_model(reformulate(features, "y"), prior, data)
    adaptation_trees <- get_round_values(run_round(new_sampler(model, 1, 1, 1L), 50L, 20), "trees")
    # Only insertions and deletions make the chain irreducible, so each move is mixed with those.
    # The last case mixes all moves, and skips some of those on more than one split.
    for (move in c(names(move_weights)[-2], "skipped")) {
      is_tested <- move == "skipped" | names(move_weights) == move
      plan <- list(
        inverse_temperatures = 1,
        step_fractions = 1,
        move_weights = c(2L, 3L, integer(5)) + 5L * is_tested,
        full_rate_split_count = if (move == "skipped") 1 else Inf,
        draws = 4000L,
        steps = if (move == "skipped") 1000 else 400,
        start = 1,
        round = 1L
      )
      trees <- run_round_cpp(
        1L,
        model,
        plan,
        NULL,
        adaptation_trees,
        NULL,
        1,
        make_runtime_options("Testing")
      )[[1]]$trees
      observed <- count_sampled_trees(model, trees)
      expect_true(all(names(observed) %in% names(exact)))
      observed <- replace(0 * exact, names(observed), observed)
      is_frequent <- exact > 0.002
      counts <- c(observed[is_frequent], sum(observed[!is_frequent]))
      expected <- 4000 * c(exact[is_frequent], sum(exact[!is_frequent]))
      # Each cell contributes about 1 to Pearson's statistic.
      expect_lt(mean((counts - expected)^2 / pmax(expected, 1)), 1.6, label = move)
    }
  }
})

test_that("the default sampler weights two distant modes correctly, unlike an untempered chain", {
  # The response is the parity of a and b, and also of c and d. No intermediate tree fits it.
  data <- expand.grid(a = 0:1, b = 0:1, c = 0:1, copy = 1:6)
  data$d <- (data$a + data$b + data$c) %% 2
  data$y <- 3 * xor(data$a, data$b) + withr::with_seed(1, rnorm(48, sd = 0.3))
  data[c("a", "b", "c", "d")] <- lapply(data[c("a", "b", "c", "d")], factor)
  prior <- tree_prior(2, feature_weights = c(1, 1, 1.5, 1.5))
  compute_log_evidence <- make_gaussian_log_evidence(matrix(1, 48), data$y, 4, diag(1))
  exact <- enumerate_trees(data[c("a", "b", "c", "d")], compute_log_evidence, prior)$probabilities
  mode_weight <- sum(exact[grepl("^[12] ", names(exact))])
  expect_near(mode_weight, 0.25, 0.15)
  fit_model <- function(...) {
    metatree(
      y ~ a + b + c + d,
      data,
      leaf = normal_gamma(0, 1, 2, 0.5),
      prior = prior,
      seed = 1,
      ...
    )
  }
  compute_mode_weight_by_chain <- function(fit) {
    structures <- structure_weights(fit)
    tapply(structures$weight * structures$root %in% c("a", "b"), structures$chain, sum) *
      max(structures$chain)
  }
  expect_near(mean(compute_mode_weight_by_chain(fit_model())), mode_weight, 0.05)
  untempered_weights <- compute_mode_weight_by_chain(fit_model(control = mcmc_control(100, 200, 4)))
  expect_true(all(untempered_weights < 0.01 | untempered_weights > 0.99))
})

# A chain updates its leaf statistics incrementally. This recomputes each log likelihood from the
# rows, by a separate code path.
expect_trace_matches_recomputation <- function(
  model,
  sampler = run_round(new_sampler(model, 1, 1, 1L), 20L, 500)
) {
  chain <- sampler$results[[1]]
  recomputed <- vapply(
    chain$trees$roots,
    function(root) {
      tree <- replace(chain$trees, "roots", root)
      compute_tree_evidence_cpp(
        model,
        list(model$family),
        list(tree),
        1,
        make_runtime_options("Testing")
      )
    },
    1
  )
  expect_gt(length(unique(recomputed)), 5)
  expect_near(chain$trace, recomputed, 1e-6)
}

make_nonlinear_model <- function(
  formula,
  row_count = 300,
  noise_column_count = 0,
  ...,
  move = NULL
) {
  withr::local_seed(1)
  data <- data.frame(
    a = runif(row_count),
    b = runif(row_count),
    f = factor(sample(40, row_count, TRUE))
  )
  data$g <- factor(sample(5, row_count, TRUE))
  data$y <- sin(20 * data$a * data$b) + (as.integer(data$f) %% 2) + rnorm(row_count, sd = 0.2)
  data[sprintf("x%d", seq_len(noise_column_count))] <- replicate(
    noise_column_count,
    rnorm(row_count),
    simplify = FALSE
  )
  get_model(metatree(formula, data, control = mcmc_control(1, 1, 1, move = move), ...))
}

test_that("a chain's incremental log likelihood equals a recomputed one", {
  for (rule in c("sampled", "midpoint", "kmeans")) {
    prior <- tree_prior(12, 0.5, rule)
    expect_trace_matches_recomputation(make_nonlinear_model(
      pmax(y, 0) ~ .,
      prior = prior,
      move = "local"
    ))
  }
  expect_trace_matches_recomputation(make_nonlinear_model(y ~ ., 2100))
  expect_trace_matches_recomputation(make_nonlinear_model(
    cbind(y, b) ~ .,
    weights = rep(c(0.3, 1, 2.5), 100)
  ))
  # Far from the prior mean, uncentred sums of squares would lose the noise to cancellation.
  expect_trace_matches_recomputation(make_nonlinear_model(
    I(y + 20 * a + 1e4) ~ a + b,
    leaf = normal_gamma_lm(0, 1e-8, 2, 0.1),
    regressors = ~1
  ))
})

test_that("the incremental log likelihood is correct for any slope count and either kernel", {
  for (kernel in c("portable", "avx2")) {
    local_kernel(kernel)
    for (noise_column_count in c(0:4, 9, 17)) {
      expect_trace_matches_recomputation(make_nonlinear_model(
        y ~ .,
        noise_column_count = noise_column_count
      ))
    }
  }
})

test_that("an extended round keeps evenly spaced draws with their log likelihoods", {
  model <- make_nonlinear_model(y ~ .)
  sampler <- run_round(new_sampler(model, 1, 1, 1L), 21L, 100)
  for (multiplier in c(2, 1.5)) {
    extended <- extend_round(sampler, multiplier)
    expect_identical(extended$draws, 21L)
    expect_trace_matches_recomputation(model, extended)
  }
  doubled <- extend_round(sampler, 2)$results
  kept_draws <- seq(3, 21, by = 2)
  expect_identical(doubled[[1]]$trace[1:10], sampler$results[[1]]$trace[kept_draws])
  expect_identical(
    collect_monitored_predictions(doubled)[1:10, , ],
    collect_monitored_predictions(sampler$results)[kept_draws, , ]
  )
})

test_that("a population of replicas preserves the enumerated posterior", {
  skip_on_cran()
  compute_log_evidence <- make_gaussian_log_evidence(matrix(1, 9), tiny_data$y, 4, diag(1))
  prior <- tree_prior(2, 0.8)
  exact <- enumerate_trees(tiny_data[c("a", "b")], compute_log_evidence, prior)$probabilities
  model <- make_tiny_model(y ~ a + b, prior)
  sampler <- run_round(
    initialize_ladder(run_round(new_sampler(model, 1, 1, 4L), 4L, 50), 4L),
    4L,
    50
  )
  sampler <- run_long_tempered_chains(sampler, NULL, 3e8)
  expect_length(sampler$inverse_temperatures, max_temperature_count)
  observed <- unlist(lapply(get_round_values(sampler, "trees"), count_sampled_trees, model = model))
  sum_by_root <- function(weights) {
    proportions(tapply(weights, substr(names(weights), 1, 1), sum))
  }
  expect_near(sum_by_root(observed), sum_by_root(exact)[names(sum_by_root(observed))], 0.05)
})

test_that("R-hat and ESS match the posterior package", {
  skip_if_not_installed("posterior")
  withr::local_seed(1)
  simulate_chains <- function(draw_count, ar, between_chain_sd) {
    replicate(4, c(arima.sim(list(ar = ar), draw_count)) + rnorm(1, sd = between_chain_sd))
  }
  cases <- list(
    simulate_chains(1000, 0.7, 0.1),
    exp(3 * simulate_chains(251, 0.95, 2)),
    round(simulate_chains(200, 0.3, 0)),
    simulate_chains(300, -0.4, 0) %*% diag(1:4)
  )
  for (trace in cases) {
    expect_close(compute_chain_diagnostics(trace)$rhat, posterior::rhat(trace), 1e-3)
    expect_close(compute_chain_diagnostics(trace)$ess, posterior::ess_bulk(trace), 0.01)
  }
})

test_that("the default schedule runs until convergence, independently of the thread count", {
  fits <- lapply(1:2, function(threads) metatree(Species ~ ., iris, threads = threads, seed = 1))
  expect_lte(summary(fits[[1]])$rhat, 1.01)
  expect_gte(summary(fits[[1]])$ess, 400)
  expect_identical(fits[[1]]$model, fits[[2]]$model)
  expect_no_match(capture_output(print(fits[[1]])), "not converged")
})

test_that("explicit MCMC settings are used, and the leaf prior does not depend on the seed", {
  fit_model <- function(seed, ...) {
    metatree(mpg ~ wt, mtcars, control = mcmc_control(...), seed = seed)
  }
  get_settings <- function(fit) unlist(summary(fit)$control[-1])
  fixed_length_fit <- fit_model(1, 7, 9, 3, 2)
  expect_equal(get_settings(fixed_length_fit), c(chains = 3, burn = 7, draws = 9, temperatures = 2))
  expect_identical(dim(fixed_length_fit$model$chains$trace), c(9L, 3L))
  expect_equal(
    get_settings(fit_model(1, draws = 5)),
    c(chains = 8, burn = 100, draws = 5, temperatures = 1)
  )
  adaptive_fit <- fit_model(2, chains = 2, temperatures = 3)
  expect_equal(get_settings(adaptive_fit)[c(1, 4)], c(chains = 2, temperatures = 3))
  expect_identical(adaptive_fit$model$family, fixed_length_fit$model$family)
})
