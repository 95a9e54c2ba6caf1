skip_if_not_installed("survival")
Surv <- survival::Surv # nolint: object_name_linter.

apply_censoring <- function(event_time, x, censored_fraction = 0.4) {
  censoring_time <- rexp(length(event_time))
  censoring_time <- censoring_time * quantile(event_time / censoring_time, 1 - censored_fraction)
  data.frame(
    time = pmin(event_time, censoring_time),
    event = as.double(event_time <= censoring_time),
    event_time,
    x
  )
}

simulate_weibull_data <- function(row_count, seed, compute_shape = function(x) 3) {
  withr::local_seed(seed)
  x <- data.frame(a = runif(row_count), b = runif(row_count))
  apply_censoring(rweibull(row_count, compute_shape(x), exp(x$b)), x)
}

lung <- survival::lung[c("time", "status", "age", "sex", "ph.ecog")]

for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]

  test_that(paste("a", model_name, "learns an increasing hazard"), {
    fit <- fit_function(Surv(time, event) ~ a + b, simulate_weibull_data(1500, 1))
    test <- simulate_weibull_data(4000, 12)
    pred <- predictive(fit, test)
    probs <- c(0.05, 0.25, 0.75, 0.95)
    expect_near(colMeans(test$event_time < quantile(pred, probs)), probs, 0.04)
    expect_near(mean(covers(hd_region(pred[1:2000], 0.5), test$event_time[1:2000])), 0.5, 0.05)
    expect_near(mean(assess(pred[1:2000], level = 0.5)$covered), 0.5, 0.05)
  })

  test_that(paste("the distribution methods agree for survival times from a", model_name), {
    fit <- fit_function(Surv(time, status) ~ ., lung)
    pred <- predictive(fit, lung[7, ])
    compute_survival <- function(times) 1 - cdf(pred, times)
    integrate_midpoint <- function(integrand, upper = 5e4) {
      sum(integrand((1:5e4 - 0.5) / 5e4 * upper)) * upper / 5e4
    }
    expect_equal(cdf(pred, quantile(pred, 1:9 / 10)[1, ]), 1:9 / 10)
    expect_equal(
      integrate_midpoint(function(times) density(pred, times), 400),
      cdf(pred, 400),
      tolerance = 1e-6
    )
    expect_equal(
      restricted_mean(pred, 400),
      integrate_midpoint(compute_survival, 400),
      tolerance = 1e-6
    )
    expect_equal(mean(pred), integrate_midpoint(compute_survival), tolerance = 1e-3)
    expect_equal(
      variance(pred),
      integrate_midpoint(function(times) 2 * times * compute_survival(times)) - mean(pred)^2,
      tolerance = 0.02
    )
    expect_equal(mean(predictive(fit, lung[7, ], of = "mean")), mean(pred), tolerance = 0.02)
    crps <- integrate_midpoint(function(times) (compute_survival(times) - (times < 200))^2)
    expect_equal(assess(pred, 200)$crps, crps, tolerance = 1e-4)
    expect_gt(ks.test(cdf(pred, c(simulate(pred, 2000, seed = 1))), "punif")$p.value, 1e-3)
    expect_gt(ks.test(cdf(pred, unlist(simulate(fit, 500, 1, lung[7, ]))), "punif")$p.value, 1e-3)
    region <- hd_region(pred, 0.6)
    expect_equal(sum(cdf(pred, region$upper) - cdf(pred, region$lower)), 0.6)
    grid <- 1:2000
    expect_lte(
      max(density(pred, grid[!covers(region, grid)])),
      min(density(pred, grid[covers(region, grid)]))
    )
    expect_equal(
      survival_at(pred, c(100, 365))[1, ],
      compute_survival(c(100, 365)),
      ignore_attr = TRUE
    )
    expect_message(survival_at(pred, 5000), "extrapolated")
    expect_output(print(fit), "extrapolated")
    year_fit <- fit_function(Surv(time / 365, status) ~ ., lung)
    expect_equal(median(predictive(year_fit, lung[7, ])) * 365, median(pred), tolerance = 0.02)
  })

  test_that(paste("a", model_name, "accounts for left truncation"), {
    data <- simulate_weibull_data(4000, 3, function(x) 1.5)
    data$start <- withr::with_seed(1, pmax(runif(4000, -0.5, 2), 0))
    fit <- fit_function(Surv(start, time, event) ~ a + b, data[data$time > data$start, ])
    expect_near(colMeans(data$event_time < quantile(predictive(fit, data), 1:3 / 4)), 1:3 / 4, 0.04)
    truncated_rows <- data[data$time > data$start & data$start > 0 & data$event == 1, ][1:5, ]
    pred <- predictive(fit, truncated_rows)
    expect_equal(
      assess(pred)$log_density,
      log(density(pred, truncated_rows$time) / (1 - cdf(pred, truncated_rows$start)))
    )
  })

  for (leaf in c("exponential", "survival")) {
    test_that(paste("rounded times are covered by a", model_name, "of", leaf, "leaves"), {
      withr::local_seed(4)
      data <- data.frame(x = runif(2000), y = round(rexp(2000)))
      pred <- predictive(fit_function(y ~ x, data[1:1000, ], leaf = leaf), data[-(1:1000), ])
      expect_gte(mean(assess(pred)$covered), 0.93)
      expect_near(mean(density(pred, 0)), mean(data$y[1:1000] == 0), 0.04)
    })
  }

  test_that(paste("a", model_name, "handles degenerate survival data"), {
    for (rows in list(1:2, 1:12, which(lung$status == 1), which(lung$time == 163))) {
      fit <- fit_function(Surv(time, status == 2) ~ ., lung[rows, ])
      expect_true(all(is.finite(quantile(predictive(fit, lung[1:20, ])))))
    }
    expect_finite_predictions(fit_function(Surv(time, status) ~ 1, lung), lung[1:2, ])
    expect_metatrees_error(
      fit_function(Surv(time, time + 1, type = "interval2") ~ age, lung),
      "right-censored"
    )
    expect_metatrees_error(
      fit_function(Surv(time - 1, time, status) ~ age, lung, leaf = "exponential"),
      "entry"
    )
  })
}

test_that("the forest learns crossing hazards", {
  compute_shape <- function(x) ifelse(x$a > 0.5, 3, 0.8)
  fit <- metaforest(
    Surv(time, event) ~ a + b,
    simulate_weibull_data(1500, 5, compute_shape),
    trees = 20,
    seed = 1
  )
  newdata <- data.frame(a = c(0.2, 0.8), b = 0.5)
  truth <- outer(compute_shape(newdata), c(0.6, 2.5), function(shape, times) {
    pweibull(times, shape, exp(0.5), FALSE)
  })
  expect_near(survival_at(predictive(fit, newdata), c(0.6, 2.5)), truth, 0.08)
})

test_that("the forest learns a lognormal accelerated failure time model", {
  withr::local_seed(6)
  x <- data.frame(a = runif(5000), b = runif(5000))
  data <- apply_censoring(rlnorm(5000, 3 * x$a - 2 * x$b, 0.5), x)
  fit <- metaforest(Surv(time, event) ~ a + b, data[1:2000, ], trees = 20, seed = 1)
  test <- data[-(1:2000), ]
  probs <- c(0.05, 0.25, 0.75, 0.95)
  expect_near(colMeans(test$event_time < quantile(predictive(fit, test), probs)), probs, 0.035)
})

test_that("the one-year risk of death matches Kaplan-Meier", {
  skip_on_cran()
  for (fit_function in fit_functions) {
    fit <- fit_function(Surv(dtime, death) ~ age + size + grade + nodes + pgr, survival::rotterdam)
    expect_near(1 - mean(survival_at(predictive(fit), 365)), 0.0198, 0.007)
  }
})

test_that("scores for censored times match the survival package and a direct computation", {
  fit <- fit_functions$metaforest(Surv(time, status) ~ ., lung)
  pred <- predictive(fit, lung)
  table <- assess_survival(pred, times = c(163, 400))
  kaplan_meier <- summary(survival::survfit(Surv(time, status) ~ 1, lung), c(163, 400))
  expect_equal(table$observed, kaplan_meier$surv)
  expect_equal(table$at_risk, kaplan_meier$n.risk)
  # An event precedes a censoring at the same time.
  exit_time <- lung$time - 0.01 * (lung$status == 2)
  censoring <- survival::survfit(Surv(exit_time, lung$status == 1) ~ 1)
  compute_censoring_survival <- stepfun(censoring$time, c(1, censoring$surv))
  compute_brier_score <- function(horizon) {
    is_alive <- lung$time > horizon
    weight <- ifelse(
      is_alive,
      1 / compute_censoring_survival(horizon),
      (lung$status == 2) / compute_censoring_survival(exit_time)
    )
    mean(weight * (is_alive - survival_at(pred, horizon))^2)
  }
  expect_equal(table$brier, c(compute_brier_score(163), compute_brier_score(400)))
  times <- quantile(lung$time, 0.9) * 1:20 / 20
  scores <- assess(pred)
  expect_equal(mean(scores$brier), mean(vapply(times, compute_brier_score, 1)))
  mean_survival <- rowMeans(survival_at(pred, times))
  expect_equal(
    mean(scores$concordance),
    survival::concordance(Surv(time, status) ~ mean_survival, lung)$concordance
  )
  entry <- floor(lung$time * (lung$age %% 3) / 4)
  truncated_response <- Surv(entry, lung$time, lung$status)
  expect_equal(
    mean(assess(pred, truncated_response)$concordance),
    survival::concordance(truncated_response ~ mean_survival)$concordance
  )
  expect_near(summary(fit, level = 0.5)$scores[["covered"]], 0.5, 0.08)
  expect_output(print(summary(fit)), "Concordance")
})

test_that("the first update fixes the status coding and the time units", {
  prior <- gamma_exponential(1, 1)
  first_post <- update_posterior(prior, lung[1, ], Surv(time, status) ~ 1)
  stepwise <- Reduce(function(post, i) update_posterior(post, lung[i, ]), 2:40, first_post)
  expect_equal(stepwise$shape, 1 + sum(lung$status[1:40] == 2))
  censored <- lung[lung$status == 1, ]
  pred <- predictive(fit_functions$metatree(Surv(time, status) ~ age, lung), censored)
  expect_equal(assess(pred)$log_density, log1p(-cdf(pred, censored$time)))
  ambiguous <- update_posterior(prior, censored, Surv(time, status) ~ 1)
  expect_metatrees_error(update_posterior(ambiguous, lung), "status == 2")
  start <- as.POSIXct("2020-01-01", tz = "UTC")
  make_interval_data <- function(hours) {
    data.frame(from = start, to = start + 3600 * hours, dead = 1)
  }
  post <- update_posterior(prior, make_interval_data(48), Surv(to - from, dead) ~ 1)
  expect_equal(update_posterior(post, make_interval_data(12))$rate, 3.5)
})

test_that("a survival meta-tree supports updates, log_evidence() and map_tree()", {
  fit <- fit_functions$metatree(Surv(time, status) ~ ., lung[1:200, ])
  updated <- suppressMessages(update_posterior(fit, lung[201:228, ]))
  expect_identical(nobs(updated), 228L)
  new_row <- lung[201, ]
  expect_equal(
    log_evidence(fit, new_row),
    assess(predictive(fit, new_row))$log_density,
    tolerance = 0.01
  )
  expect_output(print(map_tree(fit)), "relative hazard.*median")
})

test_that("survival plots stay within follow-up", {
  pred <- predictive(fit_functions$metaforest(Surv(time, status) ~ ., lung), lung)
  for (type in c("survival", "calibration", "density")) {
    layers <- ggplot2::ggplot_build(autoplot(pred, type))$data
    expect_lte(max(unlist(lapply(layers, `[[`, "x"))), max(lung$time))
    expect_true(3 %in% unlist(lapply(layers, `[[`, "shape")))
  }
  for (type in c("regions", "pit", "coverage")) {
    expect_s3_class(ggplot2::ggplot_build(autoplot(pred, type)), "ggplot_built")
  }
  expect_metatrees_error(survival_at(predictive(normal_gamma(0, 1, 2, 1)), 1), "time to an event")
  expect_metatrees_error(restricted_mean(pred, -1), "non-negative times")
})

test_that("parsnip's censored regression is scored in a resampled workflow", {
  for (package in c("parsnip", "workflows", "tune", "rsample", "yardstick", "censored")) {
    skip_if_not_installed(package, if (package == "parsnip") "1.3.0")
  }
  data <- data.frame(lung[c("age", "sex", "ph.ecog")], event_time = Surv(lung$time, lung$status))
  spec <- meta_forest("censored regression", trees = 10)
  fit <- parsnip::fit(spec, event_time ~ ., data)
  curves <- predict(fit, data[1:2, ], type = "survival", eval_time = c(100, 300))
  pred <- predictive(fit$fit, data[1:2, ])
  expect_equal(
    curves$.pred[[2]]$.pred_survival,
    survival_at(pred, c(100, 300))[2, ],
    ignore_attr = TRUE
  )
  expect_equal(predict(fit, data[1:2, ], type = "time")$.pred_time, median(pred))
  withr::local_seed(1)
  results <- tune::fit_resamples(
    workflows::workflow(event_time ~ ., spec),
    rsample::vfold_cv(data, 3),
    metrics = yardstick::metric_set(yardstick::brier_survival, yardstick::concordance_survival),
    eval_time = 300
  )
  expect_near(tune::collect_metrics(results)$mean, c(0.24, 0.61), 0.06)
})

test_that("a forest stacks the additive model and the survival forest with its other learners", {
  data <- simulate_weibull_data(200, 1)
  weights <- summary(metaforest(Surv(time, event) ~ a + b, data, trees = 10, seed = 1))$members
  expect_true(all(c("additive", "survival_forest", "boosting", "trees") %in% names(weights)))
  expect_equal(sum(weights), 1)
})

test_that("early rows determine the late hazard if the held-out rows have short follow-up", {
  withr::local_seed(1)
  data <- data.frame(start = runif(600, 0, 3), x = runif(600))
  event_time <- rlnorm(600, data$x - 0.5, 0.7)
  data$time <- pmin(event_time, 3 - data$start)
  data$event <- event_time == data$time
  fit <- metaforest(Surv(time, event) ~ x, data, time = start, trees = 10, seed = 1)
  expect_near(cdf(predictive(fit, data.frame(x = 0.9)), 2.5), plnorm(2.5, 0.4, 0.7), 0.12)
})
