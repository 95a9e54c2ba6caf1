test_that("an affine map of a t distribution is the t distribution of the mapped values", {
  pred <- make_mixture("student", 1, cbind(c(5, 2, 9)))
  probs <- c(0.01, 0.3, 0.9)
  values <- c(-30, -4, 0, 11)
  for (scale in c(1.1, -2.5)) {
    mapped <- scale * pred + 5
    location <- 2 * scale + 5
    spread <- 3 * abs(scale)
    expect_close(quantile(mapped, probs), location + spread * qt(probs, 5))
    expect_close(cdf(mapped, values), pt((values - location) / spread, 5))
    expect_close(density(mapped, values), dt((values - location) / spread, 5) / spread)
    expect_close(c(mean(mapped) - location + 1, variance(mapped)), c(1, spread^2 * 5 / 3))
    expected <- make_mixture("student", 1, cbind(c(5, location, spread^2)))
    expect_equal(assess(mapped, values), assess(expected, values), tolerance = 1e-6)
    expect_equal(simulate(mapped, 3, seed = 1), scale * simulate(pred, 3, seed = 1) + 5)
  }
  expect_close(quantile(-(10 - pred * 3) / 2, probs), (3 * quantile(pred, probs) - 10) / 2)
})

test_that("a mapped count keeps its point masses, under a negative factor too", {
  pred <- predictive(gamma_poisson(3, 1))
  counts <- 0:12
  expect_close(density(pred * 1.1 + 0.3, counts * 1.1 + 0.3), dnbinom(counts, 3, 0.5))
  expect_close(cdf(pred * 0.1, counts / 10), pnbinom(counts, 3, 0.5))
  expect_identical(density(pred * 2, 3), 0)
  negated <- -pred
  probabilities <- cdf(negated, -counts)
  expect_close(probabilities, pnbinom(counts - 1, 3, 0.5, lower.tail = FALSE))
  expect_equal(c(quantile(negated, probabilities)), -counts)
  expect_equal(assess(pred * 1.1, 1.1 * 4)$crps, 1.1 * assess(pred, 4)$crps)
  expect_equal(mean(c(pred, pred * 1.5, pred * 2)), c(3, 4.5, 6))
  expect_true(all(compute_numeric_density_points(pred * 1.1, 0.9)$is_point_mass))

  constant <- pred * 0 + 7
  expect_equal(c(quantile(constant, 0:1), variance(constant), density(constant, 7)), c(7, 7, 0, 1))
})

test_each_model(
  "an affine map follows the elements and their observed responses",
  families = c("joint", "bernoulli", "binomial", "survival"),
  function(fit_model, family) {
    data <- simulate_mixed_data(40)
    pred <- predictive(fit_model(data), data)[c(9, 2, 5)]
    if (family == "joint") {
      pred <- conditional(pred, list(z = c(-1, 0, 1)))
    }
    observed <- with(data[c(9, 2, 5), ], {
      switch(family, joint = y, bernoulli = flag, binomial = successes, ifelse(event, duration, NA))
    })
    scales <- c(2, -0.5, 3)
    mapped <- (pred * scales + 1)[3:1] - 4
    expect_close(mean(mapped), rev(scales * mean(pred) - 3))
    expect_close(variance(mapped), rev(scales^2 * variance(pred)))
    expect_equal(assess(mapped), assess(mapped, rev(scales * observed - 3)))
    if (family == "survival") {
      expect_equal(assess(pred * 30)$pit, assess(pred)$pit)
      expect_close(restricted_mean(pred * 30, 15), 30 * restricted_mean(pred, 0.5), 1e-6)
    }
  }
)

test_that("other operations are errors that point to totals", {
  pred <- rep(predictive(gamma_poisson(3, 1)), 3)
  for (call in expression(pred + pred, 1 / pred, pred^2, pred > 1, max(pred), cumsum(pred))) {
    expect_metatrees_error(eval(call), "use `sum\\(\\)`, or `aggregate\\(\\)`")
  }
  expect_metatrees_error(pred * 1:2, "one for each of the 3 distributions")
  expect_metatrees_error(pred + "a", "one finite number")
  expect_metatrees_error(pred / 0, "divided by 0")
  expect_metatrees_error(predictive(dirichlet_categorical(c(1, 1, 1))) * 2, "not 3 classes")
  expect_identical(is.na(pred * c(1, NA, 2)), c(FALSE, TRUE, FALSE))
  expect_length(pred[0] * 2, 0)
})
