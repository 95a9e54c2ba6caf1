test_that("a conjugate regression's methods match those of lm()", {
  data <- transform(mtcars, mpg = replace(mpg, c(2, 5), NA))
  reference <- lm(mpg ~ wt + hp, data, weights = carb)
  prior <- normal_gamma_lm(0, 1e-12, 1, 1)
  first_post <- suppressMessages(update_posterior(
    prior,
    data[1:9, ],
    mpg ~ wt + hp,
    weights = carb
  ))
  post <- update_posterior(first_post, data[-(1:9), ], weights = carb)
  expect_equal(fitted(post), fitted(reference))
  for (type in c("response", "working", "pearson", "deviance")) {
    expect_equal(residuals(post, type), residuals(reference, type))
  }
  expect_equal(weights(post), weights(reference))
  expect_equal(formula(post), mpg ~ wt + hp, ignore_attr = TRUE)
  expect_equal(unname(fitted(post, data)), augment(post, data)$.fitted)
  expect_identical(tidy(post, conf.int = TRUE), tidy(post))
  expect_named(tidy(post, conf.int = FALSE), c("term", "estimate"))

  multivariate_post <- update_posterior(niw_lm(0, 1e-12, 4, 1), mtcars, cbind(mpg, qsec) ~ wt)
  expect_equal(residuals(multivariate_post), residuals(lm(cbind(mpg, qsec) ~ wt, mtcars)))
  path_post <- posterior_path(prior, cars, dist ~ speed)[[20]]
  expect_equal(fitted(path_post), fitted(lm(dist ~ speed, cars[1:20, ])))
  expect_null(weights(path_post))
  large_post <- update_posterior(
    normal_gamma_lm(0, 1e-12, 1e-9, 1e-9),
    cars[rep(1:50, 40), ],
    dist ~ speed
  )
  for (interval in c("none", "confidence", "prediction")) {
    expected <- predict(lm(dist ~ speed, cars[rep(1:50, 40), ]), cars, interval = interval)
    expect_near(predict(large_post, cars, interval = interval), expected, 0.05)
  }
  expect_metatrees_error(fitted(beta_bernoulli(1, 1)), "Only a regression")
})

test_that("a regression on many rows keeps only sufficient statistics", {
  large_data <- cars[rep(1:50, 500), ]
  post <- update_posterior(normal_gamma_lm(0, 1e-12, 1, 1), large_data, dist ~ speed)
  post <- update_posterior(post, large_data)
  expect_lt(length(serialize(post, NULL)), 1e4)
  expect_metatrees_error(residuals(post), "Pass the rows as `data`")
  expect_equal(residuals(post, data = cars), residuals(lm(dist ~ speed, cars)))
})

for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]
  test_that(paste("the residuals of a", model_name, "align with the data"), {
    data <- transform(mtcars, mpg = replace(mpg, c(2, 5), NA))
    for (action in c("na.omit", "na.exclude")) {
      withr::local_options(na.action = action)
      fit <- suppressMessages(fit_function(mpg ~ wt, data, weights = qsec))
      reference <- lm(mpg ~ wt, data, weights = qsec)
      expect_equal(fitted(fit) + residuals(fit), fitted(reference) + residuals(reference))
      expect_equal(na.action(fit), na.action(reference))
      expect_equal(weights(fit), unname(weights(reference)))
      expect_equal(residuals(fit, "pearson"), residuals(fit) * sqrt(weights(fit)))
    }
    expect_identical(augment(fit)$.rownames, rownames(data)[-c(2, 5)])
    expect_identical(tidy(fit, conf.int = TRUE), tidy(fit))
    expect_null(weights(fit_function(mpg ~ wt, mtcars)))
  })

  test_that(paste("the residuals of a", model_name, "match those of glm() for each type"), {
    data <- transform(simulate_mixed_data(), w = rep(1:2, 40))
    for (case in list(
      list("poisson", poisson()),
      list("bernoulli", binomial()),
      list("exponential", Gamma("log"))
    )) {
      fit <- fit_family(fit_function, case[[1]], data, weights = data$w)
      # A glm with no free parameters, whose means equal the fit's.
      linear_predictor <- case[[2]]$linkfun(mean(predictive(fit)))
      reference <- glm(
        data[[family_responses[[case[[1]]]]]] ~ 0 + offset(linear_predictor),
        case[[2]],
        weights = data$w
      )
      for (type in c(
        "response",
        "working",
        "pearson",
        if (case[[1]] != "exponential") "deviance"
      )) {
        expect_equal(residuals(fit, type), unname(residuals(reference, type)))
      }
    }
    expect_metatrees_error(residuals(fit, "partial"), "must be one of")
  })
}

test_that("deviance residuals of censored times match survreg()", {
  skip_if_not_installed("survival")
  formula <- survival::Surv(time, status) ~ 1
  fit <- metatree(formula, survival::veteran, leaf = gamma_exponential(1e-3, 1e-3), seed = 1)
  reference <- survival::survreg(formula, survival::veteran, dist = "exponential")
  expect_near(residuals(fit, "deviance"), residuals(reference, "deviance"), 0.15)
})

test_that("update() does not silently drop rows added by update_posterior()", {
  fit <- metatree(dist ~ speed, cars[1:40, ], control = mcmc_control(15, 10, 2), seed = 1)
  updated <- suppressMessages(update_posterior(fit, cars[41:50, ]))
  expect_metatrees_error(update(updated, leaf = "normal"), "would discard")
  all_rows <- cars
  expect_identical(nobs(update(updated, . ~ 1, data = all_rows)), 50L)
})

test_that("importance weights are relative even when they are integers", {
  skip_if_not_installed("hardhat")
  data <- simulate_mixed_data()
  for (fit_function in fit_functions) {
    fit_weighted <- function(scale) {
      fit_function(y ~ a + b, data, weights = hardhat::importance_weights(scale * rep(0:3, 20)))
    }
    expect_equal(
      summarise_predictions(fit_weighted(100), data),
      summarise_predictions(fit_weighted(0.01), data)
    )
    expect_equal(weights(fit_weighted(100)), 100 * rep(1:3, 20))
  }
})
