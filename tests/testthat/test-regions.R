expect_region <- function(region, exact) {
  width <- pmax(extract_field(exact$pieces, "upper") - extract_field(exact$pieces, "lower"), 1e-300)
  expect_close(region$lower, extract_field(exact$pieces, "lower"), 1e-7, width)
  expect_close(region$upper, extract_field(exact$pieces, "upper"), 1e-7, width)
  expect_near(region$mass, extract_field(exact$pieces, "mass"), 1e-8)
}

test_that("t mixtures match exact regions, modes, quantiles and scores", {
  for (case in read_reference("hd-regions")$student_t_mixtures) {
    pred <- make_mixture("student", case$weights, rbind(case$df, case$locations, case$scales^2))
    for (exact in case$regions) {
      region <- hd_region(pred, exact$level)
      expect_region(region, exact)
      expect_close(sum(region$upper - region$lower), exact$total_length, 1e-7)
      expect_close(density(pred, region$upper[1]), exact$density_threshold, 1e-7)
    }
    expect_region(hd_region(function(y) density(pred, y), exact$level), exact)
    expect_close(
      density(pred, extract_field(case$modes, "location")),
      extract_field(case$modes, "density")
    )
    values <- extract_field(case$quantiles, "value")
    expect_close(
      quantile(pred, extract_field(case$quantiles, "probability")),
      values,
      unit = pmax(abs(values), 1)
    )
    expect_close(
      assess(pred, extract_field(case$crps, "y"))$crps,
      extract_field(case$crps, "value"),
      1e-7
    )
    expect_identical(is.nan(mean(pred)), !case$mean_exists)
    expect_identical(is.infinite(variance(pred)), any(case$df <= 2))
  }
})

test_that("regions reach the boundary of a support", {
  for (case in read_reference("hd-regions")$other_continuous) {
    parameters <- as.double(unlist(case$parameters))
    pred <- switch(
      case$family,
      exponential = make_mixture("gamma", 1, cbind(c(1, parameters))),
      make_mixture(tolower(case$family), 1, cbind(parameters))
    )
    for (exact in case$regions) {
      expect_region(hd_region(pred, exact$level), exact)
      expect_region(
        hd_region(
          function(y) density(pred, y),
          exact$level,
          support = c(0, if (case$family == "beta") 1 else Inf)
        ),
        exact
      )
    }
  }
  grid <- seq(0, 1, length.out = 2001)
  expect_near(unlist(hd_region(dbeta(grid, 1, 3), 0.9, grid = grid)), c(1, 0, 0.53584, 0.9), 1e-5)
})

test_that("regions of counts match exact values", {
  for (case in read_reference("hd-regions")$discrete) {
    pred <- make_mixture(
      "negative_binomial",
      case$weights,
      with(case, rbind(size, size * (1 - prob) / prob)),
      "counts"
    )
    for (exact in case$regions) {
      region <- hd_region(pred, exact$level)
      expect_region(region, exact)
      expect_equal(which(covers(region, 0:500)) - 1, exact$values)
      expect_close(sum(region$mass), exact$mass)
      expect_close(min(density(pred, exact$values)), exact$smallest_included_pmf)
      expect_close(max(density(pred, setdiff(0:500, exact$values))), exact$largest_excluded_pmf)
    }
  }
})

test_that("regions from draws have the same intervals as their distribution", {
  withr::local_seed(1)
  exponential_draws <- rexp(1e5)
  region <- hd_region(exponential_draws)
  expect_near(c(region$lower, region$upper), c(0, 3), 0.05)
  expect_gte(region$lower, min(exponential_draws))
  region <- hd_region(rnorm(1e4, c(0, 200)))
  expect_near(c(region$lower, region$upper), c(-1.96, 198.04, 1.96, 201.96), 0.2)
  expect_identical(hd_region(matrix(rnorm(5e5), 50))$row, 1:50)
  expect_equal(unlist(hd_region(rep(2.5, 40))), c(row = 1, lower = 2.5, upper = 2.5, mass = 1))
  expect_equal(
    unlist(hd_region(rep(c(1L, 2L, 3L, 9L), c(40, 30, 2, 28)))[2:3], use.names = FALSE),
    c(1, 9, 2, 9)
  )
})

test_that("regions from draws have their level as true mass, and no spurious intervals", {
  withr::local_seed(1)
  # Each shape has a sampler, a cdf and a number of modes.
  shapes <- list(
    normal = list(rnorm, pnorm, 1),
    skewed = list(rexp, pexp, 1),
    bounded = list(runif, punif, 1),
    heavy_tailed = list(rcauchy, pcauchy, 1),
    bimodal = list(
      function(n) rnorm(n, sample(c(0, 20), n, TRUE)),
      function(q) (pnorm(q) + pnorm(q, 20)) / 2,
      2
    )
  )
  sample_count <- 400
  for (shape in shapes) {
    draws <- matrix(shape[[1]](100 * sample_count), sample_count)
    for (level in c(0.8, 0.95)) {
      region <- hd_region(draws, level)
      true_mass <- sum(shape[[2]](region$upper) - shape[[2]](region$lower)) / sample_count
      expect_near(true_mass, level, 0.01)
      expect_near(nrow(region) / sample_count, shape[[3]], 0.03)
    }
  }
  region <- hd_region(matrix(rnorm(500 * 200), 200))
  expect_near(sum(pnorm(region$upper) - pnorm(region$lower)) / 200, 0.95, 0.005)
})

test_that("the mass of a region is at most what the range of the draws covers", {
  expect_equal(unlist(hd_region(1:9 + 0.5)), c(row = 1, lower = 1.5, upper = 9.5, mass = 0.8))
})

test_that("integer and rounded draws give regions without spurious gaps", {
  withr::local_seed(1)
  region <- hd_region(matrix(rpois(100 * 300, 30), 300))
  expect_lt(nrow(region), 306)
  expect_identical(c(region$lower, region$upper) %% 1, numeric(2 * nrow(region)))
  expect_near(sum(ppois(region$upper, 30) - ppois(region$lower - 1, 30)) / 300, 0.95, 0.01)
  expect_equal(unlist(hd_region(rpois(1e4, 3))[2:3]), c(lower = 0, upper = 6))
  expect_near(unlist(hd_region(round(rnorm(1e4), 1))[2:3]), c(-1.96, 1.96), 0.15)
})

test_that("a uniform density gets a region of the requested mass", {
  region <- hd_region(dunif, 0.8, support = c(-1, 2))
  expect_near(sum(region$upper - region$lower), 0.8, 1e-6)
})

test_that("an invalid `level` raises an error", {
  for (level in list(95, 0, 1, NA)) {
    for (x in list(rnorm(10), dnorm, predictive(gamma_poisson(1, 1)))) {
      expect_metatrees_error(hd_region(x, level), "probability mass inside the region")
    }
  }
})

test_that("inverting a transform applies its Jacobian", {
  newdata <- data.frame(speed = 15)
  for (name in c("log", "log10", "log1p", "sqrt")) {
    post <- update_posterior(
      normal_gamma_lm(0, 0.01, 1, 0.1),
      cars,
      reformulate("speed", call(name, quote(dist)))
    )
    pred <- predictive(post, newdata, scale = "response")
    expect_close(get(name)(median(pred)), median(predictive(post, newdata)), 1e-6)
    region <- hd_region(pred, 0.9)
    expect_close(
      integrate(function(y) density(pred, y), region$lower, region$upper, rel.tol = 1e-10)$value,
      0.9,
      1e-7
    )
    expect_close(density(pred, region$lower), density(pred, region$upper), 1e-6)
    expect_identical(is.finite(mean(pred)), name == "sqrt")
  }
})

test_that("narrow modes of a density function are found far from zero", {
  compute_endpoints <- function(density) unlist(hd_region(density)[c("lower", "upper")])
  expect_near(compute_endpoints(function(x) dnorm(x, 1e6, 3)), qnorm(c(0.025, 0.975), 1e6, 3), 1e-4)
  expect_near(
    compute_endpoints(function(x) (dnorm(x, 0, 0.05) + dnorm(x, 2024, 0.05)) / 2),
    qnorm(c(0.025, 0.025, 0.975, 0.975), c(0, 2024), 0.05),
    1e-5
  )
})
