# The stated support of several outcomes.

bounded_data <- withr::with_seed(1, {
  x <- runif(80)
  noise <- rnorm(80)
  data.frame(
    x,
    amount = pmax(3 * x + noise, 0),
    share = plogis(2 * x + noise + rnorm(80)),
    level = 5 - noise + rnorm(80)
  )
})
bounded_support <- list(amount = c(0, Inf), share = c(0, 1))
bounded_formula <- cbind(amount, share, level) ~ x

fit_small_metatree <- function(formula, data, ...) {
  control <- mcmc_control(burn = 20, draws = 20, chains = 1)
  suppressWarnings(metatree(formula, data, control = control, seed = 1, ...))
}

integrate_closely <- function(f, lower, upper) integrate(f, lower, upper, rel.tol = 1e-6)$value

for (model_name in c("metatree", "metaforest")) {
  fit <- if (model_name == "metatree") {
    fit_small_metatree(bounded_formula, bounded_data, support = bounded_support)
  } else {
    metaforest(bounded_formula, bounded_data, support = bounded_support, seed = 1)
  }
  # The trend of `amount` has crossed its bound at the second row.
  newdata <- data.frame(x = c(0.1, -2, NA))
  pred <- predictive(fit, newdata)

  test_that(paste(model_name, "has a joint density that its marginals and conditionals match"), {
    pair <- marginal(pred[1], c("amount", "share"))
    amount <- marginal(pred[1], "amount")
    share <- marginal(pred[1], "share")
    expect_near(integrate_closely(function(y) density(amount, y), 0, Inf), 1, 1e-5)
    for (value in c(0, 0.7)) {
      over_share <- integrate_closely(
        function(y) density(pair, cbind(value, y, deparse.level = 0)),
        0,
        1
      )
      expect_close(over_share, density(amount, value), 1e-4)
      over_amount <- integrate_closely(function(y) density(pair, unname(cbind(y, value))), 0, Inf)
      expect_close(over_amount, density(share, value), 1e-4)
    }
    point <- c(amount = 0.2, share = 0.9, level = 6)
    for (known in list(1, 2, 3, 1:2, 2:3)) {
      expect_close(
        density(conditional(pred, point[known]), unname(point[-known])) *
          density(marginal(pred, known), unname(point[known])),
        density(pred, point),
        1e-4
      )
    }
    expect_identical(density(pred, rbind(c(-0.1, 0.5, 5), c(1, 1.1, 5), c(1, -0.1, 5))), numeric(3))
    expect_metatrees_error(conditional(pred, c(share = 2)), "share has 3 values in `given` outside")
  })

  test_that(paste(model_name, "has draws within the bounds that match its other statistics"), {
    draw_count <- 20000
    regions <- hd_region(pred, 0.9)
    for (draws in list(
      simulate(pred, draw_count, seed = 1),
      simulate(fit, draw_count, seed = 1, newdata = newdata)
    )) {
      expect_gte(min(draws[,, 1:2]), 0)
      expect_lte(max(draws[,, 2]), 1)
      for (i in seq_along(pred)) {
        sds <- sqrt(variance(pred[i]))
        expect_near((colMeans(draws[i, , ]) - mean(pred[i])) / sds, numeric(3), 0.04)
        expect_near(cor(draws[i, , ]), cov2cor(covariance(pred[i])[1, , ]), 0.05)
        expect_near(colMeans(t(t(draws[i, , ]) < c(median(pred[i])))), rep(0.5, 3), 0.015)
        expect_near(mean(covers(regions[i, ], draws[i, 1:1000, ])), 0.9, 0.04)
      }
    }
  })

  test_that(paste(model_name, "has intervals and plots within the bounds"), {
    for (interval in c("prediction", "confidence")) {
      limits <- predict(fit, newdata, interval = interval, level = 0.999)
      expect_gte(min(limits[,, 1:2]), 0)
      expect_lte(max(limits[,, 2]), 1)
      expect_close(limits[, "fit", 1:2], predict(fit, newdata)[, 1:2], 1e-6)
    }
    expect_lt(mean(pred)[2, "amount"], 1.5 * sqrt(variance(pred)[2, "amount"]))
    boundary <- compute_region_boundaries(marginal(pred[1], 1:2), "1", 0.95)
    expect_identical(c(min(boundary$x), max(boundary$y)), c(0, 1))
    expect_output(print(fit), "Support: amount at least 0; share from 0 to 1")
    if (model_name == "metaforest") {
      expect_identical(unique(c(quantile(marginal(held_out(fit), "share"), c(0, 1)))), c(0, 1))
      expect_true(all(is.finite(summary(fit)$scores)))
    }
  })
}

test_that("bounds far from the data leave the predictive distribution unchanged", {
  free <- predictive(fit_small_metatree(bounded_formula, bounded_data))[1:3]
  bounded <- predictive(fit_small_metatree(bounded_formula, bounded_data, support = c(-1e6, 1e6)))
  expect_close(mean(bounded[1:3]), mean(free), 1e-6)
  expect_close(covariance(bounded[1:3]), covariance(free), 1e-3)
  expect_close(density(bounded[1:3], c(1, 0.5, 5)), density(free, c(1, 0.5, 5)), 1e-6)
})

test_that("a density with more terms than are summed exactly is close to their sum", {
  outcome_count <- 16
  location <- rep(1, outcome_count)
  scale <- 0.7 * diag(outcome_count) + 0.3
  mixtures <- list(
    component_type = "student",
    width = as.integer(1 + outcome_count + outcome_count^2),
    weight = 1,
    parameters = c(8, location, scale),
    ends = 1L
  )
  response <- list(type = "continuous", label = "y", outcomes = letters[seq_len(outcome_count)])
  response$outcome_bounds <- read_outcome_bounds(c(0, Inf), response$outcomes)
  pred <- new_predictive(list(kind = "stored", mixtures = mixtures), 1, response)
  point <- seq(0.1, 1.6, 0.1)
  preimages <- unname(as.matrix(expand.grid(lapply(point, `*`, c(-1, 1)))))
  expect_close(density(pred, point), sum(dmvstudent(preimages, location, scale, 8)), 0.01)
})

test_that("`support` takes a pair, a list or a matrix", {
  expected <- cbind(a = c(lower = 0, upper = Inf), b = c(0, 1))
  for (support in list(
    list(b = 0:1, a = c(0, Inf)),
    list(c(0, Inf), c(0, 1)),
    expected[, 2:1],
    t(expected),
    unname(expected),
    unname(t(expected)),
    data.frame(lower = 0, upper = c(Inf, 1))
  )) {
    expect_identical(read_outcome_bounds(support, c("a", "b")), expected)
  }
  expect_identical(c(read_outcome_bounds(0:1, c("a", "b"))), c(0, 1, 0, 1))
  expect_null(read_outcome_bounds(c(-Inf, Inf), c("a", "b")))
  expect_metatrees_error(read_outcome_bounds(matrix(1:4, 2), c("a", "b")), "rows or its columns")
})

test_that("an invalid `support`, or a value outside it, raises an error", {
  fit_with <- function(support) fit_small_metatree(bounded_formula, bounded_data, support = support)
  expect_metatrees_error(fit_with(c(1, 0)), "larger upper bound, not 1 and 0")
  expect_metatrees_error(fit_with(list(share = c(0, NA))), "for share must be a lower bound")
  expect_metatrees_error(fit_with(c(amount = 0, share = 1)), "for amount must be a lower bound")
  expect_metatrees_error(fit_with(list(shares = 0:1)), '"shares" is not an outcome')
  expect_metatrees_error(fit_with(list(0:1, 0:1)), "each of the 3 outcomes")
  expect_metatrees_error(fit_with(diag(3)), "A matrix `support`")
  expect_metatrees_error(
    fit_with(list(level = c(-2, -1))),
    "level has 80 values in the data outside"
  )
  expect_metatrees_error(
    update_posterior(fit_with(bounded_support), transform(bounded_data[1, ], share = 2)),
    "share has 1 value in the data outside"
  )
})
