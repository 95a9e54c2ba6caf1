simulate_confounded_data <- function(row_count, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(
    a = runif(row_count),
    b = runif(row_count),
    site = sample(c("north", "south"), row_count, TRUE)
  )
  data$treated <- runif(row_count) < plogis(3 * (data$a - 0.5))
  data$dose <- data$a + rnorm(row_count, sd = 0.5)
  data$y <- 3 * data$a + data$b + 0.35 * data$treated + 0.5 * data$dose + rnorm(row_count)
  data
}

get_estimate_and_interval <- function(effect) {
  unlist(as.data.frame(effect)[c("estimate", "lower", "upper")])
}

# The estimates are within 1.5 half-widths of `truth`, and the half-widths are below `max_margin`.
expect_covers <- function(effect, truth, max_margin) {
  margin <- (effect$upper - effect$lower) / 2
  expect_lt(max(abs(effect$estimate - truth) / margin), 1.5)
  expect_lt(max(margin), max_margin)
}

test_that("with no other predictor, an effect matches Welch's t-test", {
  for (fit_function in fit_functions) {
    effect <- average_effect(fit_function(len ~ supp, ToothGrowth), "supp", "VC", "OJ")
    expect_near(
      get_estimate_and_interval(effect),
      c(3.7, t.test(len ~ supp, ToothGrowth)$conf.int),
      0.02
    )
    curve <- partial_dependence(fit_function(len ~ supp, ToothGrowth), "supp")
    expect_near(
      c(curve$mean_lower[1], curve$mean_upper[1]),
      t.test(ToothGrowth$len[31:60])$conf.int,
      0.03
    )
  }
})

test_that("effects agree with a correctly specified lm()", {
  data <- simulate_confounded_data(600)
  model <- lm(y ~ ., data)
  for (fit_function in fit_functions) {
    fit <- fit_function(y ~ ., data)
    effect <- average_effect(fit, "treated")
    expect_near(get_estimate_and_interval(effect), c(coef(model)[[5]], confint(model)[5, ]), 0.06)
    expect_close(average_effect(fit, "treated", TRUE, FALSE)$upper, -effect$lower)
    expect_close(diff(partial_dependence(fit, "treated")$estimate), effect$estimate)
    expect_near(average_effect(fit, "dose", 0, 1:0)$estimate, c(coef(model)[[6]], 0), 0.1)
  }
})

test_that("effect intervals and partial dependence bands cover under confounding", {
  skip_on_cran()
  coverage <- vapply(
    1:40,
    function(seed) {
      fit <- fit_functions$metaforest(y ~ ., simulate_confounded_data(150, seed))
      effect <- average_effect(fit, "treated", level = 0.8)
      curve <- partial_dependence(fit, "b", grid = 1:9 / 10, level = 0.8, rows = 2)
      truth <- 1.5 + 0.175 + 0.25 + curve$value
      c(
        effect$lower < 0.35 & 0.35 < effect$upper,
        mean(curve$mean_lower < truth & truth < curve$mean_upper)
      )
    },
    numeric(2)
  )
  expect_near(rowMeans(coverage), c(0.8, 0.8), 0.15)
})

test_that("subgroups and `newdata` get their own effects", {
  data <- simulate_confounded_data(1500)
  data$y <- data$y + data$treated * ((data$site == "south") + 4 * (data$a - 0.5))
  true_effects <- 0.35 + (data$site == "south") + 4 * (data$a - 0.5)
  fit <- fit_functions$metaforest(y ~ ., data)
  expect_covers(average_effect(fit, "treated"), mean(true_effects), 0.2)
  site_effects <- average_effect(fit, "treated", by = "site")
  expect_identical(site_effects$n, c(table(data$site), use.names = FALSE))
  expect_covers(site_effects, tapply(true_effects, data$site, mean), 0.3)
  expect_close(
    get_estimate_and_interval(average_effect(fit, "treated", by = data$site)),
    get_estimate_and_interval(site_effects)
  )
  labelled <- average_effect(fit, "treated", newdata = cbind(data, z = data$site), by = "z")
  expect_close(get_estimate_and_interval(labelled), get_estimate_and_interval(site_effects))
  expect_covers(
    average_effect(fit, "treated", by = "treated"),
    tapply(true_effects, data$treated, mean),
    0.25
  )
  is_high <- data$a > 0.7
  expect_covers(
    average_effect(fit, "treated", newdata = data[is_high, ]),
    mean(true_effects[is_high]),
    0.35
  )
  expect_identical(ggplot2::layer_data(autoplot(site_effects), 2)$xmin, site_effects$lower)
})

test_that("a frequency table gives the standardised difference", {
  table <- as.data.frame(UCBAdmissions)
  rates <- prop.table(UCBAdmissions, 2:3)["Rejected", , ]
  department_fractions <- prop.table(margin.table(UCBAdmissions, 3))
  effect <- suppressWarnings(average_effect(
    metaforest(Admit ~ Gender + Dept, table, trees = 10, weights = Freq, seed = 1),
    "Gender",
    "Male",
    "Female"
  ))
  expect_near(
    effect$estimate,
    sum(department_fractions * (rates["Female", ] - rates["Male", ])),
    0.015
  )
  expect_near(effect$upper - effect$estimate, 0.036, 0.008)
})

test_that("effects respect frequency and importance weights, and scale with the response", {
  data <- simulate_confounded_data(200)
  estimate_effect <- function(...) {
    get_estimate_and_interval(average_effect(fit_functions$metatree(y ~ treated, ...), "treated"))
  }
  expect_close(
    estimate_effect(data, weights = rep(1:2, 100)),
    estimate_effect(data[rep(1:200, rep(1:2, 100)), ]),
    1e-3
  )
  expect_close(
    estimate_effect(data, weights = 0.5 + data$b),
    estimate_effect(data, weights = 50 + 100 * data$b),
    1e-6
  )
  expect_close(estimate_effect(transform(data, y = y * 1e-9)) * 1e9, estimate_effect(data), 1e-6)
})

test_that("duplicated rows do not change an effect's interval", {
  data <- simulate_confounded_data(200)
  estimate_effect <- function(data) average_effect(fit_functions$metaforest(y ~ ., data), "treated")
  expect_near(
    get_estimate_and_interval(estimate_effect(rbind(data, data, data))),
    get_estimate_and_interval(estimate_effect(data)),
    0.03
  )
})

test_that("a treatment assigned by cluster gets a cluster-level interval", {
  data <- withr::with_seed(1, data.frame(id = rep(1:40, each = 15), a = runif(600), y = rnorm(600)))
  data$treated <- data$id > 20
  data$y <- data$y + withr::with_seed(2, rnorm(40))[data$id]
  means <- tapply(data$y, data$id, mean)
  effect <- average_effect(metaforest(y ~ ., data, trees = 10, groups = id, seed = 1), "treated")
  expect_near(c(effect$lower, effect$upper), t.test(means[21:40], means[1:20])$conf.int, 0.1)
})

test_that("each class gets a change in probability", {
  data <- simulate_confounded_data(1500)
  data$class <- cut(data$y, c(-Inf, 1.5, 3, Inf), c("low", "mid", "high"))
  compute_class_probabilities <- function(shift) {
    centre <- 3 * data$a + data$b + 0.5 * data$dose + shift
    diff(c(0, mean(pnorm(1.5 - centre)), mean(pnorm(3 - centre)), 1))
  }
  effect <- average_effect(fit_functions$metaforest(class ~ . - y, data), "treated")
  expect_identical(effect$outcome, levels(data$class))
  expect_covers(effect, compute_class_probabilities(0.35) - compute_class_probabilities(0), 0.06)
})

test_that("censored times get a restricted mean", {
  skip_if_not_installed("survival")
  data <- simulate_confounded_data(1500)
  compute_scale <- function(treated) exp(0.5 * treated + data$a)
  withr::with_seed(2, {
    time <- rweibull(1500, 2, compute_scale(data$treated))
    censoring_time <- rexp(1500, 0.15 + 0.2 * data$treated)
  })
  data$y <- survival::Surv(pmin(time, censoring_time), time < censoring_time)
  compute_restricted_mean <- function(treated) {
    mean(compute_scale(treated) * sqrt(pi) * (pnorm(3 * sqrt(2) / compute_scale(treated)) - 0.5))
  }
  fit <- fit_functions$metaforest(y ~ treated + a + b, data)
  expect_covers(
    average_effect(fit, "treated", horizon = 3),
    compute_restricted_mean(1) - compute_restricted_mean(0),
    0.13
  )
  expect_metatrees_error(
    average_effect(fit, "treated", horizon = 1e3),
    "exceeds the longest follow-up"
  )

  lung <- survival::lung
  curve <- partial_dependence(
    fit_functions$metaforest(survival::Surv(time, status) ~ sex, lung),
    "sex",
    horizon = 600
  )
  kaplan_meier <- summary(
    survival::survfit(survival::Surv(time, status) ~ sex, lung),
    rmean = 600
  )$table
  expect_close(curve$estimate, kaplan_meier[, "rmean"], 3e-3)
  expect_close((curve$mean_upper - curve$estimate) / 1.98, kaplan_meier[, "se(rmean)"], 0.05)
})

test_that("effects account for left truncation, as Kaplan-Meier does", {
  skip_if_not_installed("survival")
  data <- withr::with_seed(1, {
    entry <- runif(600) * rbinom(600, 1, 0.7)
    data.frame(
      treated = 0:1,
      entry,
      time = rweibull(600, 1.5, 1:2),
      censoring_time = entry + rexp(600, 0.3)
    )
  })
  data <- transform(
    data[data$time > data$entry, ],
    end = pmin(time, censoring_time),
    died = time < censoring_time
  )
  formula <- survival::Surv(entry, end, died) ~ treated
  curves <- survival::survfit(formula, data)
  compute_restricted_mean <- function(curve) {
    is_before_horizon <- curve$time < 2
    sum(diff(c(0, curve$time[is_before_horizon], 2)) * c(1, curve$surv[is_before_horizon]))
  }
  effect <- average_effect(fit_functions$metaforest(formula, data), "treated", horizon = 2)
  expect_near(
    effect$estimate,
    compute_restricted_mean(curves[2]) - compute_restricted_mean(curves[1]),
    0.005
  )
})

test_that("a binomial response gives the change in the pooled proportion", {
  data <- withr::with_seed(1, data.frame(treated = 0:1, a = runif(80), size = rpois(80, 15) + 1))
  data$successes <- withr::with_seed(2, rbinom(80, data$size, 0.3 + 0.2 * data$treated))
  fit <- fit_functions$metaforest(
    cbind(successes, size - successes) ~ treated + a,
    data,
    leaf = "binomial"
  )
  totals <- rowsum(data[c("successes", "size")], data$treated)
  pooled <- prop.test(rev(totals$successes), rev(totals$size), correct = FALSE)$conf.int
  expect_near(
    get_estimate_and_interval(average_effect(fit, "treated")),
    c(mean(pooled), pooled),
    0.015
  )
})

test_that("effects and curves invert a log transform with `scale = \"response\"`", {
  data <- transform(
    simulate_confounded_data(1000),
    price = exp(a + 0.3 * treated + (y - fitted(lm(y ~ a + b + dose + treated))) / 2)
  )
  fit <- fit_functions$metaforest(log(price) ~ a + treated, data)
  means <- (exp(1) - 1) * exp(1 / 8 + c(0, 0.3))
  expect_covers(average_effect(fit, "treated", scale = "response"), diff(means), 0.25)
  expect_near(partial_dependence(fit, "treated", scale = "response")$estimate, means, 0.2)
  curves <- lapply(c("model", "response"), function(scale) {
    row_curves(fit, "a", data[1, ], scale = scale)
  })
  expect_close(unlist(curves[[2]][4:8]), exp(unlist(curves[[1]][4:8])))
  augmented <- augment(fit, newdata = data[1:3, ], scale = "response")
  expect_close(
    unlist(augmented[c(".fitted", ".lower", ".upper")]),
    predict(fit, data[1:3, ], interval = "prediction", scale = "response")
  )
  expect_close(augmented$.resid, data$price[1:3] - augmented$.fitted)
})

test_that("partial dependence recovers a step and a two-feature interaction", {
  data <- simulate_confounded_data(800)
  noise <- withr::with_seed(3, rnorm(800, sd = 0.2))
  data$y <- 2 * (data$b > 0.4) + noise
  curve <- partial_dependence(
    fit_functions$metatree(y ~ a + b, data),
    "b",
    grid = c(0.1, 0.39, 0.41, 0.9)
  )
  expect_near(curve$estimate, c(0, 0, 2, 2), 0.08)
  data$y <- 3 * data$a * data$b + data$a * (data$site == "south") + noise
  fit <- fit_functions$metaforest(y ~ a + b + site, data)
  surface <- partial_dependence(fit, c("a", "b"), grid = list(b = 1:5 / 6, a = 1:6 / 7), rows = 5)
  expect_near(surface$estimate, surface$value * (3 * surface$value2 + 0.5), 0.12)
  expect_identical(nrow(ggplot2::layer_data(autoplot(surface))), 30L)
  panels <- partial_dependence(fit, c("site", "a"), rows = 5)
  expect_near(panels$estimate, panels$value2 * (1.5 + (panels$value == "south")), 0.15)
  expect_identical(nlevels(ggplot2::layer_data(autoplot(panels))$PANEL), 2L)
})

test_that("a feature is changed in every term that uses it", {
  data <- transform(simulate_confounded_data(500), y = y + 2 * dose * b + dose^2)
  fit <- fit_functions$metatree(y ~ dose * b + I(dose^2) + a + treated, data)
  expect_covers(average_effect(fit, "dose", 0, 1), 2.5, 0.45)
  fit <- fit_functions$metatree(y ~ poly(dose, 2) + b + a, data)
  expect_covers(average_effect(fit, "dose", 0, 1, newdata = data), 2.5, 0.45)
  expect_metatrees_error(average_effect(fit, "dose", 0, 1), "give the data as `newdata`")
  expect_message(partial_dependence(fit, "dose", data[1:9, ]), "without the correction")
})

test_that("poor overlap between the compared values gives a warning", {
  data <- simulate_confounded_data(400)
  fit <- fit_functions$metaforest(y ~ ., data)
  expect_silent(average_effect(fit, "treated"))
  expect_silent(average_effect(fit, "b", 0, 1))
  expect_warning(average_effect(fit, "b", 0.5, 3), "poor overlap")
  fit <- fit_functions$metaforest(y ~ ., transform(data, treated = a > 0.5))
  expect_warning(average_effect(fit, "treated"), "poor overlap")
})

test_that("too few rows give an infinite interval, and an absent level gives NA", {
  data <- simulate_confounded_data(60)
  data$treated <- c(FALSE, TRUE)
  fit <- fit_functions$metaforest(y ~ treated + a, data)
  expect_warning(
    effect <- average_effect(fit, "treated", 0, 1, by = c(1, 1, 2, rep(3, 57))),
    "lack"
  )
  expect_identical(effect$upper[1:2], c(Inf, NA))
  expect_close(effect$estimate[1], data$y[2] - data$y[1], 0.5)
})

test_that("a logical feature can be multiplied in the formula", {
  data <- transform(simulate_confounded_data(400), y = y + 2 * treated * b)
  fit <- fit_functions$metatree(y ~ treated + a + b + dose + I(treated * b), data)
  expect_covers(average_effect(fit, "treated"), 1.35, 0.3)
  expect_close(diff(partial_dependence(fit, "treated")$fitted), 1.35, 0.3)
})

test_that("partial dependence respects the response's bounds", {
  for (formula in c(Ozone ~ Wind + Temp, sqrt(Ozone) ~ Wind + Temp)) {
    support <- if (is.call(formula[[2]])) c(-Inf, Inf)
    fit <- fit_functions$metaforest(formula, na.omit(airquality), support = support)
    curve <- partial_dependence(fit, "Wind", grid = c(10, 60), rows = 2, scale = "response")
    expect_identical(curve$mean_lower[2], 0)
    expect_near(curve$estimate[1], 38, 8)
  }
})

test_that("invalid arguments raise errors", {
  fit <- fit_functions$metaforest(y ~ ., transform(simulate_confounded_data(40), constant = 1))
  expect_metatrees_error(average_effect(fit, "sight"), "`feature` must be one of")
  expect_metatrees_error(average_effect(fit, "a"), "Give `from` and `to`")
  expect_metatrees_error(average_effect(fit, "a", 0, NA), "`to` must have some values")
  expect_metatrees_error(average_effect(fit, "site", "north", "west"), "`to` must hold levels")
  expect_metatrees_error(average_effect(fit, "constant", 1, 2), "is constant")
  expect_metatrees_error(average_effect(fit, "site", by = "ward"), "does not store")
  expect_metatrees_error(average_effect(fit, "site", by = 1:3), "a value for each of the 40 rows")
  expect_metatrees_error(average_effect(fit, "site", horizon = 2), "only to an event-time response")
})
