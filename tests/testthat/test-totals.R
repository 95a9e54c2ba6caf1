# A total is fitted to 4,096 draws, so its cdf has a standard error of at most 0.008.
cdf_tolerance <- 0.025

test_that("a conjugate model's totals have their exact distributions", {
  counts <- sum(rep(predictive(gamma_poisson(3, 2)), 4))
  expect_near(cdf(counts, 0:30), pnbinom(0:30, 3, mu = 6), cdf_tolerance)
  expect_close(c(mean(counts), sum(density(counts, 0:200))), c(6, 1))
  expect_identical(density(counts, c(-1, 2.5)), c(0, 0))

  large_counts <- sum(rep(predictive(gamma_poisson(30, 0.01)), 5))
  values <- qnbinom(1:9 / 10, 30, mu = 15000)
  expect_near(cdf(large_counts, values), pnbinom(values, 30, mu = 15000), cdf_tolerance)
  expect_close(density(large_counts, values), dnbinom(values, 30, mu = 15000), 0.15)
  region <- hd_region(large_counts, 0.9)
  expect_close(region$mass, sum(density(large_counts, region$lower:region$upper)), 1e-6)
  expect_gte(region$mass, 0.9)

  classes <- beta_bernoulli(2, 5)
  expected <- cdf(predictive(classes, size = 12), 0:12)
  expect_near(cdf(sum(rep(predictive(classes), 12)), 0:12), expected, cdf_tolerance)
  expect_near(cdf(sum(predictive(classes, size = c(4, 8))), 0:12), expected, cdf_tolerance)

  # The total of exponential times with a gamma rate has a beta prime distribution.
  times <- sum(rep(predictive(gamma_exponential(6, 2)), 3))
  expect_near(cdf(times, 1:20 / 4), pbeta(1:20 / (1:20 + 8), 3, 6), cdf_tolerance)
  expect_equal(c(quantile(times, 0:1)), c(0, Inf))
})

test_that("a regression's weighted totals of observations and means have their t distributions", {
  posterior <- update_posterior(normal_gamma_lm(0, 0.01, 2, 200), cars[1:10, ], dist ~ speed)
  weights <- c(2, 1, -1, 3)
  newdata <- data.frame(speed = c(5, 12, 20, 25))
  contrast <- colSums(weights * cbind(1, newdata$speed))
  for (of in c("observation", "mean")) {
    noise <- if (of == "observation") sum(weights^2) else 0
    leverage <- sum(contrast * solve(posterior$precision, contrast))
    scale <- sqrt(posterior$rate / posterior$shape * (noise + leverage))
    quantiles <- sum(contrast * posterior$mean) + scale * qt(1:19 / 20, 2 * posterior$shape)
    total <- aggregate(predictive(posterior, newdata, of = of), weights = weights)
    expect_near(cdf(total, quantiles), 1:19 / 20, cdf_tolerance)
  }
})

test_that("a total lacks the moments that its terms lack", {
  expect_identical(variance(sum(rep(predictive(normal_gamma(0, 1, 0.9, 1)), 3))), Inf)
  expect_identical(mean(sum(rep(predictive(normal_gamma(0, 1, 0.4, 1)), 3))), NaN)
})

test_each_model(
  "a total has the sum of the means, and the distribution of simulated totals",
  families = c("linear", "bernoulli", "poisson", "survival", "binomial"),
  function(fit_model, family) {
    data <- simulate_mixed_data(40)
    fit <- fit_model(data)
    pred <- predictive(fit, data[1:6, ])
    total <- sum(pred)
    expect_close(mean(total), sum(mean(pred)), 1e-6)
    simulated <- colSums(matrix(unlist(simulate(fit, 1000, 1, data[1:6, ])), 6))
    values <- quantile(simulated, 1:9 / 10, type = 1)
    expect_near(cdf(total, values), ecdf(simulated)(values), 0.055)
  }
)

claims <- withr::with_seed(1, {
  data <- data.frame(x = runif(300), segment = sample(c("b", "a", "c"), 300, TRUE))
  transform(data, y = rbinom(300, 1, 0.3) * rgamma(300, 2, exp(-x)))
})
claims_fit <- fit_functions$metaforest(y ~ x, claims)
claims_pred <- predictive(claims_fit, claims[1:30, ])
segments <- claims$segment[1:30]

test_that("a total keeps its point mass at zero and its bounds", {
  total <- sum(claims_pred[1:3])
  expect_near(cdf(total, 0), prod(cdf(claims_pred[1:3], 0)), cdf_tolerance)
  expect_equal(c(quantile(total, 0:1), cdf(total, -1e-9)), c(0, Inf, 0))
  expect_consistent_distribution(total, 1)
  expect_equal(quantile(sum(claims_pred[2])), quantile(claims_pred[2]))
  expect_equal(c(quantile(sum(claims_pred[0]), 0:1)), c(0, 0))
})

test_that("aggregate() gives each group's sum, with its name and its observed total", {
  totals <- aggregate(claims_pred, segments)
  expect_named(totals, c("a", "b", "c"))
  expect_named(mean(totals[c("c", "a")]), c("c", "a"))
  expect_equal(c(quantile(totals["b"])), c(quantile(sum(claims_pred[segments == "b"]))))
  expect_equal(assess(totals), assess(totals, c(tapply(claims$y[1:30], segments, sum))))
  expect_s3_class(ggplot2::ggplot_build(autoplot(totals)), "ggplot_built")

  by <- data.frame(segment = c("b", "a", "b", NA), year = c(2, 10, 2, 10))
  expect_named(aggregate(claims_pred[1:4], by), c("a.10", "b.2", "NA.10"))
  incomplete <- claims_pred[c(1, NA, 3, 4)]
  expect_equal(unname(is.na(aggregate(incomplete, c(1, 1, 2, 2)))), c(TRUE, FALSE))
  expect_equal(quantile(sum(incomplete, na.rm = TRUE)), quantile(sum(incomplete[-2])))

  skip_if_not_installed("dplyr")
  groups <- dplyr::group_by(vctrs::data_frame(segment = segments, pred = claims_pred), segment)
  expect_equal(c(quantile(dplyr::summarise(groups, pred = sum(pred))$pred)), c(quantile(totals)))
})

test_that("totals compose with each other and with affine maps", {
  totals <- aggregate(claims_pred, segments)
  expected <- quantile(sum(claims_pred))
  expect_equal(quantile(sum(totals)), expected)
  expect_equal(quantile(sum(claims_pred[1:10], sum(claims_pred[11:30]))), expected)
  expect_equal(quantile(sum(claims_pred * 2 + 1)), 2 * expected + 30, tolerance = 1e-6)
  expect_equal(quantile(sum(totals * 2 + 1)), 2 * expected + 3, tolerance = 1e-6)
  expect_equal(assess(sum(totals * 2 + 1))$pit, assess(sum(claims_pred))$pit, tolerance = 1e-6)
})

test_that("totals are deterministic, and do not depend on threads or blocks of rows", {
  # The second group straddles a block of 1,024 terms.
  pred <- rep_len(claims_pred, 1060)
  groups <- rep(1:2, c(1000, 60))
  withr::local_seed(1)
  random_state <- .Random.seed
  compute_quantiles <- function(thread_count) {
    withr::local_options(metatrees.threads = thread_count)
    dependence_cache$models <- NULL
    quantile(aggregate(pred, groups))
  }
  quantiles <- compute_quantiles(1)
  expect_identical(compute_quantiles(2), quantiles)
  expect_identical(unname(quantiles[2, ]), c(quantile(sum(pred[groups == 2]))))
  expect_identical(.Random.seed, random_state)
})

test_that("what has no total is an error", {
  data <- simulate_mixed_data(30)
  expect_metatrees_error(sum(predictive(dirichlet_categorical(c(1, 1, 1)))), "not 3 classes")
  joint <- predictive(update_posterior(niw(c(0, 0), 1, 4, 1), data[c("y", "z")]))
  expect_metatrees_error(sum(joint), "needs one outcome")
  expect_metatrees_error(sum(marginal(joint, "y"), marginal(joint, "z")), "Different outcomes")
  expect_metatrees_error(sum(conditional(joint, c(z = 1))), "only from `metaforest\\(\\)`")
  expect_metatrees_error(sum(held_out(claims_fit)), "cannot total `held_out\\(\\)`")
  expect_metatrees_error(sum(marginal(gamma_poisson(1, 1), 1)), "draw_parameters")
  expect_metatrees_error(aggregate(claims_pred, 1:2), "`by` must have a value for each of the 30")
  expect_metatrees_error(aggregate(claims_pred, weights = Inf), "`weights` must be one finite")
  expect_metatrees_error(aggregate(claims_pred, segments, FUN = mean), "Unknown argument")
})
