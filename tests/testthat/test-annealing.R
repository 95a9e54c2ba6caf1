make_annealing_sampler <- function(data) {
  model <- get_model(metatree(y ~ ., data, control = mcmc_control(1, 1, 1), seed = 1))
  run_round(new_sampler(model, 1, 1, 4L), 4L, 50)
}

test_that("the relative error is the standard deviation of the pooled density over its mean", {
  withr::local_seed(1)
  chain_ids <- rep(1:8, each = 3)
  # Draws within a chain are identical, so only the 8 chains count as independent.
  densities <- matrix(rgamma(4000 * 8, shape = 50), 4000)[, chain_ids]
  expect_close(compute_relative_error(log(densities) - 2000, chain_ids), 1 / sqrt(50 * 8), 0.02)
})

test_that("annealed chains are added only until their predictions are precise", {
  skip_on_cran()
  data <- simulate_friedman_data(800, 5)
  schedule <- utils::modifyList(
    annealed_schedule,
    list(steps_per_split = 0, min_chain_steps = 2500)
  )
  anneal <- function(sampler, work = 1e10, ...) {
    run_annealed_chains(sampler, list(...), work, schedule)
  }
  sampler <- make_annealing_sampler(data[1:500, ])
  pooled <- anneal(sampler)
  expect_gt(pooled$chains, annealed_schedule$chain_counts[["first_batch"]])
  expect_lt(pooled$chains, annealed_schedule$chain_counts[["max"]])
  expect_lte(estimate_prediction_error(pooled), max_prediction_error)
  expect_identical(anneal(replace(sampler, "threads", 2))$results, pooled$results)
  expect_identical(anyDuplicated(get_round_values(pooled, "trace")), 0L)

  model <- sampler$model
  model$tree_sets <- make_equally_weighted_tree_sets(complete_sampled_trees(pooled))
  errors <- predict(new_fit(model, NULL), data[-(1:500), ]) - data$y[-(1:500)]
  expect_lt(sqrt(mean(errors^2)), 1.5)

  expect_equal(anneal(sampler, work = 1)$chains, 8)
  expect_equal(anneal(sampler, chains = 3L)$chains, 3)
  noise_sampler <- make_annealing_sampler(transform(data[1:500, ], y = rev(y)))
  expect_equal(anneal(noise_sampler)$chains, 16)
})

test_that("a fit to large data reports that its annealed chains have not converged", {
  skip_on_cran()
  withr::local_seed(1)
  data <- data.frame(a = runif(1600), b = runif(1600))
  data$y <- rpois(1600, exp(2 + 2 * data$a * data$b))
  fit <- metatree(y ~ ., data, leaf = "poisson", control = mcmc_control(chains = 4), seed = 1)
  expect_equal(summary(fit)$control$temperatures, 1)
  expect_gt(summary(fit)$rhat, max_converged_rhat)
  expect_match(capture_output(print(fit)), "not converged")
})

test_that("a converged fit to large data stores a fifth of its draws, and can be updated", {
  withr::local_seed(1)
  data <- data.frame(x = runif(1700))
  data$y <- factor(runif(1700) < ifelse(data$x > 0.5, 0.8, 0.2))
  fit <- metatree(y ~ x, data[1:1600, ], seed = 1)
  expect_lte(summary(fit)$rhat, 1.05)
  expect_identical(dim(fit$model$chains$trace), c(250L, 4L))
  expect_length(get_structure_values(fit$model, "draws"), 200)
  expect_no_message(update_posterior(fit, data[-(1:1600), ]))
  skip_if_not_installed("posterior")
  draws <- posterior::extract_variable_matrix(posterior::as_draws(fit), "log_likelihood")
  expect_equal(draws, fit$model$chains$trace[5 * 1:50, ], ignore_attr = TRUE)
})
