expect_exact_counts <- function(pred, mass) {
  values <- seq_along(mass) - 1
  cumulative_mass <- cumsum(mass)
  probs <- c(0.001, 1:9 / 10 + 0.003, 0.999)
  expect_equal(
    quantile(pred, probs)[1, ],
    findInterval(probs, cumulative_mass, left.open = TRUE),
    ignore_attr = TRUE
  )
  for (y in c(0, values[which.max(cumulative_mass > 0.3)], length(mass) - 1)) {
    expect_equal(assess(pred, y)$crps, sum((cumulative_mass - (values >= y))^2), tolerance = 1e-6)
  }
  for (level in c(0.05, 0.6, 0.99)) {
    region <- hd_region(pred, level)
    expect_equal(sum(region$mass), sum(mass[covers(region, values)]), tolerance = 1e-6)
    expect_equal(sum(region$upper - region$lower + 1), which.max(cumsum(sort(mass, TRUE)) >= level))
  }
}

test_that("large counts match their enumerated probability mass function", {
  cases <- list(
    cbind(c(1e6, 1e5)),
    cbind(c(0.4, 2000)),
    cbind(c(50, 5), c(3, 3000), c(1e5, 20000))
  )
  for (case in cases) {
    weights <- proportions(seq_len(ncol(case)))
    mass <- apply(case, 2, function(parameters) {
      dnbinom(0:150000, parameters[1], mu = parameters[2])
    }) %*%
      weights
    expect_exact_counts(make_mixture("negative_binomial", weights, case, "counts"), c(mass))
  }
})

test_that("many binomial trials match their enumerated probability mass function", {
  for (shapes in list(c(0.5, 0.7), c(3, 20), c(1e6, 3e6))) {
    successes <- 0:20000
    mass <- exp(
      lchoose(20000, successes) +
        lbeta(successes + shapes[1], 20000 - successes + shapes[2]) -
        lbeta(shapes[1], shapes[2])
    )
    expect_exact_counts(predictive(beta_bernoulli(shapes[1], shapes[2]), size = 20000), mass)
  }
})

test_that("counts in the billions have a region", {
  region <- hd_region(predictive(gamma_poisson(1, 1e-9)))
  expect_equal(c(region$lower, region$upper), c(0, qgeom(0.95, 1e-9)), tolerance = 1e-5)
})

for (kernel in c("portable", "avx2")) {
  test_that(paste("count mixtures match pnbinom() at every scale, with", kernel, "kernels"), {
    local_kernel(kernel)
    probs <- c(1e-9, 1e-6, 1e-4, 1:19 / 20, 1 - 1e-4, 1 - 1e-6)
    for (mean in c(0.01, 5, 70, 900, 5000, 1e6)) {
      for (size in c(0.3, 6, 1e7)) {
        sizes <- size * c(1, 0.8, 1.5, 2, 1.1)
        means <- mean * c(1, 0.9, 1.02, 1.1, 0.7)
        weights <- proportions(5:1)
        compute_cdf <- function(y) vapply(y, \(y) sum(weights * pnbinom(y, sizes, mu = means)), 1)
        pred <- make_mixture("negative_binomial", weights, rbind(sizes, means), "counts")
        quantiles <- c(quantile(pred, probs))
        expected <- compute_cdf(quantiles)
        expect_near(cdf(pred, quantiles), expected, if (mean <= 5) 1e-12 else 1e-8)
        expect_close(cdf(pred, quantiles[1]), expected[1], 1e-6)
        expect_true(all(expected >= probs * (1 - 2e-12))) # Within rounding error counts as reached.
        expect_true(all(compute_cdf(quantiles - 1) < probs))
      }
    }
  })
}

test_that("merging a meta-tree's leaves keeps the moments, and barely changes the cdf", {
  withr::local_seed(1)
  data <- data.frame(a = runif(300), b = runif(300))
  rate <- exp(data$a + data$b - 1)
  control <- mcmc_control(burn = 20, draws = 50, chains = 2)
  expect_close_to_unmerged <- function(fit, ...) {
    unmerged_fit <- new_fit(replace(fit$model, "merges_leaves", FALSE), NULL)
    merged <- predictive(fit, data[1:5, ], ...)
    unmerged <- predictive(unmerged_fit, data[1:5, ], ...)
    expect_close(mean(merged), mean(unmerged))
    expect_close(variance(merged), variance(unmerged), 1e-7)
    for (probability in c(0.01, 0.3, 0.5, 0.9, 0.99)) {
      y <- c(quantile(unmerged, probability))
      errors <- cdf(merged, y) - cdf(unmerged, y)
      expect_lt(max(abs(errors)), 0.002)
    }
    expect_gt(max(abs(errors)), 0)
  }
  for (mean in c(5, 70, 5000, 1e6)) {
    data$y <- rnbinom(300, 6, mu = mean * rate)
    fit <- metatree(y ~ a + b, data, leaf = "poisson", control = control, seed = 1)
    expect_close_to_unmerged(fit)
  }
  data$y <- rbinom(300, 40, rate / 3)
  fit <- metatree(cbind(y, 40 - y) ~ a + b, data, leaf = "binomial", control = control, seed = 1)
  expect_close_to_unmerged(fit, size = 40)
  expect_close_to_unmerged(fit, size = 1e5)
})
