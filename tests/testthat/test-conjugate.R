example_scale <- matrix(c(2, 0.6, -0.3, 0.6, 1.5, 0.4, -0.3, 0.4, 1.2), 3)

test_that("NIW draws pass simulation-based calibration", {
  withr::local_seed(1)
  prior <- niw(c(1, -1), 2, 5, example_scale[1:2, 1:2])
  ranks <- replicate(400, {
    cov <- solve(rWishart(1, prior$df, solve(prior$scale))[,, 1])
    mean <- prior$mean + drop(rnorm(2) %*% chol(cov / prior$kappa))
    x <- t(mean + t(matrix(rnorm(8), 4) %*% chol(cov)))
    draws <- draw_parameters(update_posterior(prior, x), 99)
    rowSums(rbind(t(draws$mean), matrix(draws$cov, 4)) < c(mean, cov))
  })
  for (j in 1:6) {
    expect_gt(chisq.test(tabulate(ranks[j, ] %/% 10 + 1, 10))$p.value, 1e-3)
  }
})

test_that("each marginal is the distribution of the draws", {
  multivariate_regression <- update_posterior(niw_lm(0, 0.1, 4, 1), mtcars, cbind(mpg, qsec) ~ wt)
  univariate_regression <- update_posterior(normal_gamma_lm(0, 0.1, 2, 1), cars, dist ~ speed)
  cases <- list(
    list(niw(1:3, 2, 6, example_scale), "cov[1,3]", function(parameters) parameters$cov[1, 3, ]),
    list(niw(1:3, 2, 6, example_scale), "cov[2,2]", function(parameters) parameters$cov[2, 2, ]),
    list(niw(1:3, 2, 6, example_scale), "mean[3]", function(parameters) parameters$mean[, 3]),
    list(multivariate_regression, "coef[wt,qsec]", function(parameters) parameters$coef[2, 2, ]),
    list(multivariate_regression, "cov[qsec,mpg]", function(parameters) parameters$cov[1, 2, ]),
    list(univariate_regression, "speed", function(parameters) parameters$coef[, 2]),
    list(univariate_regression, "precision", function(parameters) 1 / parameters$variance),
    list(normal_gamma(1, 2, 3, 4), "variance", function(parameters) parameters$variance),
    list(beta_bernoulli(0.5, 3), "prob", function(parameters) parameters$prob),
    list(dirichlet_categorical(c(a = 1, b = 2, c = 0.3)), "prob[c]", function(parameters) {
      parameters$prob[, 3]
    }),
    list(gamma_poisson(0.7, 2), "rate", function(parameters) parameters$rate)
  )
  for (case in cases) {
    draws <- case[[3]](draw_parameters(case[[1]], 4000, seed = 1))
    expect_gt(ks.test(cdf(marginal(case[[1]], case[[2]]), draws), "punif")$p.value, 1e-3)
  }
})

test_that("the joint density is the product of a marginal and a conditional", {
  pred <- predictive(niw(c(a = 1, b = 2, c = 3), 2, 7, example_scale))
  point <- c(a = 0.3, b = 2.5, c = 1)
  factorised_density <- density(marginal(pred, c("a", "c")), point[-2]) *
    density(conditional(pred, point[-2]), point[2])
  expect_close(factorised_density, density(pred, point))
  region <- hd_region(pred, 0.9)
  expect_close(region$radius^2, 3 * qf(0.9, 3, 5))
  expect_near(mean(covers(region, simulate(pred, 20000, seed = 1)[1, , ])), 0.9, 0.01)
})

test_that("a path's table has the exact intervals", {
  path <- posterior_path(beta_bernoulli(1, 2), c(TRUE, FALSE, TRUE))
  table <- as.data.frame(path, level = 0.9)
  expect_named(table, c("t", "term", "estimate", "lower", "upper"))
  expect_close(table$lower, qbeta(0.05, c(1, 2, 2, 3), c(2, 2, 3, 3)))
  expect_close(table$estimate, c(1 / 3, 1 / 2, 2 / 5, 1 / 2))
  expect_metatrees_error(path[[4]], "from 0 to 3")
})

test_that("any step of a long path equals the batch update on its rows", {
  prior <- update_posterior(niw(c(3, 70), 1, 4, diag(2)), faithful[1:5, ])
  path <- posterior_path(prior, faithful)
  for (step in c(0, 127, 128, 129, 272)) {
    expect_close(
      unlist(path[[step]]),
      unlist(update_posterior(prior, faithful[seq_len(step), ])),
      1e-12
    )
  }
  expect_close(
    as.data.frame(path, t = c(130, 260))$upper,
    c(confint(path[[130]])[, 2], confint(path[[260]])[, 2])
  )
})

test_that("exposures and censoring enter the posterior of a rate", {
  skip_if_not_installed("survival")
  data <- data.frame(y = c(3, 0, 5), years = c(2, 0.5, 4), event = c(1, 0, 1))
  post <- update_posterior(gamma_poisson(1, 2), data, y ~ offset(log(years)))
  expect_close(unlist(post), c(9, 8.5))
  expect_close(mean(predictive(post, data)), 9 / 8.5 * data$years)
  compute_joint_density <- function(rate) {
    vapply(rate, function(one_rate) prod(dpois(data$y, one_rate * data$years)), 1) *
      dgamma(rate, 1, 2)
  }
  expect_close(
    log_evidence(gamma_poisson(1, 2), data, y ~ offset(log(years))),
    log(integrate(compute_joint_density, 0, 20, rel.tol = 1e-12)$value)
  )
  expect_close(
    unlist(update_posterior(gamma_exponential(1, 2), survival::Surv(data$years, data$event))),
    c(3, 8.5)
  )
})

test_that("NIW updates handle empty batches, single rows and large offsets", {
  prior <- niw(c(0, 0), 1, 4, diag(2))
  x <- rbind(c(1, 2), c(3, 0))
  expect_close(unlist(update_posterior(prior, x)), c(4 / 3, 2 / 3, 3, 6, c(17, -2, -2, 11) / 3))
  expect_equal(unlist(update_posterior(prior, x[0, ])), unlist(prior))
  expect_equal(update_posterior(prior, x[1, ])$mean, c(0.5, 1))
  expect_identical(dim(update_posterior(niw(0, 1, 3, 1), 1:5)$scale), c(1L, 1L))
  centred_data <- withr::with_seed(1, matrix(round(rnorm(400) * 1024) / 1024, 200))
  expect_close(
    update_posterior(niw(c(1e9, 1e9), 1, 4, diag(2)), centred_data + 1e9)$scale,
    update_posterior(prior, centred_data)$scale,
    1e-6
  )
})

test_that("a regression interprets formulas as lm() does", {
  formula <- log(Sepal.Length) ~ Species * Petal.Width + poly(Sepal.Width, 2)
  post <- update_posterior(normal_gamma_lm(0, 1e-10, 1, 1), iris, formula)
  expect_equal(post$mean, coef(lm(formula, iris)), tolerance = 1e-6)
  expect_close(
    mean(predictive(post, iris[c(1, 150), 5:2])),
    predict(lm(formula, iris), iris[c(1, 150), ]),
    1e-6
  )
})

test_that("errors identify invalid data and priors", {
  expect_metatrees_error(update_posterior(gamma_poisson(1, 1), c(1, -2)), "row 2 is -2")
  expect_metatrees_error(update_posterior(gamma_poisson(1, 1), c(1, 2, 0.5)), "row 3")
  expect_metatrees_error(update_posterior(gamma_exponential(1, 1), c(1, -2)), "row 2")
  expect_metatrees_error(update_posterior(beta_bernoulli(1, 1), c(0, 1, 2)), "row 3")
  expect_metatrees_error(
    update_posterior(niw(c(0, 0), 1, 4, diag(2)), cbind(a = 1:2, b = c(1, Inf))),
    "b has an infinite value: row 2"
  )
  expect_metatrees_error(
    update_posterior(normal_gamma(0, 1, 1, 1), 1:3, weights = c(1, -1, 1)),
    "row 2"
  )
  expect_metatrees_error(niw(c(0, 0), 1, 1, diag(2)), "above 1")
  expect_metatrees_error(
    merge_posteriors(gamma_poisson(1, 1), gamma_poisson(2, 1)),
    "does not share"
  )
  expect_message(post <- update_posterior(normal_gamma(0, 1, 1, 1), c(1, NA, 3)), "1 row")
  expect_equal(post$kappa, 3)
})
