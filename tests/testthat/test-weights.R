# The untrained model, which has read the weights.
build_model <- function(formula, data, weights = NULL) {
  new_model(
    "metaforest",
    parse_fit_call(formula, data, NULL, NULL, rlang::quo(!!weights), NULL),
    NULL
  )
}

count_observations <- function(...) {
  distinct <- summarise_identical_rows(suppressMessages(build_model(...)))
  sum(distinct$observation_counts * distinct$observation_weights)
}

compute_kish_size <- function(weights) sum(weights)^2 / sum(weights^2)

simulate_survey <- function(
  row_count,
  level_count = 5,
  draw_response = function(n) runif(n) < 0.3
) {
  data <- as.data.frame(replicate(4, sample(letters[seq_len(level_count)], row_count, TRUE)))
  transform(data, y = draw_response(row_count))
}

simulate_grid <- function(row_count) {
  data <- data.frame(a = sample(10, row_count, TRUE), b = sample(10, row_count, TRUE))
  data$y <- data$a / 3 + rnorm(row_count)
  data
}

# Reading the weights ------------------------------------------------------------------------------

test_that("contingency tables and their margins are counts, without a message", {
  cases <- list(
    list(Survived ~ Class + Sex + Age, Titanic),
    list(Survived ~ Sex, Titanic),
    list(Admit ~ Gender, UCBAdmissions),
    list(Eye ~ Hair, HairEyeColor),
    list(destination ~ origin, occupationalStatus)
  )
  for (case in cases) {
    table <- as.data.frame(case[[2]])
    expect_silent(build_model(case[[1]], table, table$Freq))
    expect_close(count_observations(case[[1]], table, table$Freq), sum(case[[2]]))
  }

  # Absent rows unbalance this margin, so only the unused column `b` shows that it is a table.
  withr::local_seed(1)
  table <- expand.grid(a = letters[1:4], b = letters[1:8], y = c(FALSE, TRUE))[-c(1, 2, 9), ]
  counts <- rpois(61, 40)
  expect_close(count_observations(y ~ a, table, counts), sum(counts))
  expect_close(
    count_observations(y ~ a, transform(table, b = 1:61), counts),
    compute_kish_size(counts)
  )
})

test_that("survey weights are relative, for any number of cells and type of response", {
  withr::local_seed(1)
  responses <- list(function(n) runif(n) < 0.3, function(n) rpois(n, 8), rnorm)
  for (level_count in c(2, 5, 8)) {
    for (draw_response in responses) {
      data <- simulate_survey(600, level_count, draw_response)
      for (weights in list(sample(500:5000, 600, TRUE), sample(6, 600, TRUE))) {
        expect_close(count_observations(y ~ ., data, weights), compute_kish_size(weights), 0.05)
      }
    }
  }
  expect_close(count_observations(dist ~ speed, cars, rep(10, 50)), 50)
})

test_that("an ambiguous reading gives a message, and hardhat's types decide without one", {
  withr::local_seed(1)
  data <- simulate_survey(200, 3)
  weights <- sample(500:5000, 200, TRUE)
  expect_message(build_model(y ~ ., data, weights), "relative", class = "metatrees_weight_type")
  expect_silent(build_model(y ~ ., transform(data, V1 = runif(200)), weights))

  skip_if_not_installed("hardhat")
  frequencies <- hardhat::frequency_weights(weights)
  expect_silent(build_model(y ~ ., data, frequencies))
  expect_close(count_observations(y ~ ., data, frequencies), sum(weights))
  table <- as.data.frame(UCBAdmissions)
  expect_close(
    count_observations(Admit ~ Gender + Dept, table, hardhat::importance_weights(table$Freq)),
    compute_kish_size(table$Freq)
  )
})

test_that("a large count of one numeric value is a point mass, as in the expanded rows", {
  withr::local_seed(1)
  table <- data.frame(group = rep(letters[1:5], each = 100), y = c(5000, rnorm(499, 22, 5)))
  for (other_counts in list(rep(1, 499), sample(5, 499, TRUE))) {
    counts <- c(300, other_counts)
    expect_message(model <- build_model(y ~ group, table, counts), "frequency counts")
    weighted <- summarise_identical_rows(model)
    expanded <- summarise_identical_rows(build_model(y ~ group, table[rep(1:500, counts), ]))
    expect_identical(weighted$observation_counts, expanded$observation_counts)
    expect_close(weighted$observation_counts[1], 300 / mean(other_counts), 0.02)
  }
})

test_that("ties in independent rows are not copies", {
  withr::local_seed(1)
  data <- simulate_grid(3000)
  for (y in list(round(data$y, 1), pmax(data$y, 3), rpois(3000, data$a), data$a > data$b)) {
    data$y <- y
    expect_close(count_observations(y ~ ., data), 3000)
  }
  # The predictors are nested, so most of their combinations are impossible.
  nested <- data.frame(town = factor(rep(1:40, 6)), region = factor(rep(1:8, 30)))
  expect_close(count_observations(y ~ ., transform(nested, y = rep(runif(40) < 0.5, 6))), 240)
})

# Fits ---------------------------------------------------------------------------------------------

for (model_name in names(fit_functions)) {
  fit_model <- function(...) suppressMessages(fit_functions[[model_name]](...))

  test_that(paste("survey weights do not make noise significant for", model_name), {
    withr::local_seed(3)
    data <- simulate_survey(600)
    fit <- fit_model(y ~ ., data, weights = sample(500:5000, 600, TRUE))
    scores <- assess(predictive(fit, simulate_survey(1000)))
    expect_near(mean(scores$log_density), 0.3 * log(0.3) + 0.7 * log(0.7), 0.03)
    effect <- average_effect(fit, "V1", "a", "b")
    # Each level has a fifth of about 490 effective rows.
    expect_close(effect$upper - effect$estimate, 1.96 * sqrt(2 * 0.21 / 98), 0.25)
  })

  test_that(paste("a dominant weight gives the weighted mean, imprecisely, for", model_name), {
    withr::local_seed(1)
    data <- data.frame(x = runif(100), y = c(5, rnorm(99)))
    weights <- c(400, rep(1, 99))
    fit <- fit_model(y ~ x, data, weights = weights)
    expect_near(weighted.mean(predict(fit, data), weights), weighted.mean(data$y, weights), 0.3)
    interval <- predict(fit, data[1, ], interval = "confidence")
    expect_gt(interval[, "upr"] - interval[, "lwr"], 2 * 1.96 / sqrt(compute_kish_size(weights)))
  })

  test_that(paste("copied rows on a small grid keep their coverage for", model_name), {
    withr::local_seed(2)
    fit <- fit_model(y ~ ., simulate_grid(300)[rep(1:300, sample(6, 300, TRUE)), ])
    expect_near(mean(assess(predictive(fit, simulate_grid(500)), level = 0.9)$covered), 0.9, 0.05)
  })
}

test_that("an update reads its weights as the fit did", {
  data <- simulate_mixed_data(60)
  weights <- rep(c(1000, 3000), 15)
  fit <- metatree(y ~ a, data[1:30, ], weights = weights, structures = list(tree_split("a", 0.5)))
  count_added <- function(...) {
    updated <- get_model(update_posterior(fit, data[31:60, ], ...))
    expect_false(is_frequency_weights(updated$rows$weights))
    sum(get_leaf_training_rows(updated)$weights[31:60])
  }
  expect_close(count_added(weights = weights), compute_kish_size(weights))
  expect_close(count_added(), compute_kish_size(weights))
  skip_if_not_installed("hardhat")
  expect_close(count_added(weights = hardhat::frequency_weights(rep(2L, 30))), 60)
})

test_that("loo() leaves out a row with an importance weight whole", {
  skip_if_not_installed("loo")
  data <- simulate_mixed_data(12)
  weights <- seq(0.5, 3, length.out = 12)
  normalized <- weights * sum(weights) / sum(weights^2)
  prior <- normal_gamma_lm(0, 1, 2, 1)
  fit <- metatree(
    y ~ a,
    data,
    leaf = prior,
    weights = weights,
    prior = tree_prior(split_prob = 1e-12),
    structures = list(tree_split("a", 0.5))
  )
  compute_log_density <- function(i) {
    posterior <- update_posterior(prior, data[-i, ], y ~ a, weights = normalized[-i])
    assess(predictive(posterior, data[i, ]))$log_density
  }
  expect_near(
    loo::loo(fit)$pointwise[, "elpd_loo"],
    vapply(1:12, compute_log_density, 1) * weights / mean(weights),
    1e-6
  )
})

test_that("loo() leaves out the copies of a row together", {
  skip_if_not_installed("loo")
  data <- simulate_mixed_data(40)
  compute_elpd <- function(...) {
    suppressWarnings(loo::loo(fit_functions$metatree(y ~ b, ...)))$estimates["elpd_loo", 1]
  }
  expect_near(compute_elpd(rbind(data, data, data)), compute_elpd(data), 2)
  expect_near(compute_elpd(data, weights = rep(c(999, 1001), 20)), compute_elpd(data), 2)
})

# Held-out rows ------------------------------------------------------------------------------------

test_that("identical independent rows are each held out under their own row number", {
  withr::local_seed(1)
  data <- data.frame(f = sample(letters[1:5], 3000, TRUE), y = rbinom(3000, 1, 0.1) * rlnorm(3000))
  fit <- fit_functions$metaforest(y ~ f, data)
  pred <- held_out(fit)
  expect_identical(attr(pred, "rows"), 1:3000)
  scores <- assess(pred)
  expect_equal(assess(pred, data$y), scores)
  expect_near(mean(scores$covered), 0.95, 0.04)
  expect_close(mean(scores$covered), summary(fit)$scores[["covered"]])
  expect_identical(assess(pred, by = rep(1:3, 1000))$n, rep(1000L, 3))
})

test_that("scores and plots of a frequency table equal those of its expanded elements", {
  skip_if_not_installed("survival")
  withr::local_seed(1)
  table <- expand.grid(time = 1:6, status = 0:1, arm = c("a", "b"))
  table$n <- rpois(24, 300 * (1 + 3 * table$status) / table$time^(1 + (table$arm == "a")))
  pred <- held_out(fit_functions$metaforest(survival::Surv(time, status) ~ arm, table, weights = n))
  pred <- pred[seq(1, length(pred), 8)]
  weights <- attr(pred, "weights")
  expect_gt(max(weights), 2)
  rows <- rep(attr(pred, "rows"), weights)
  # Without its `held_out` field, each element is one observation.
  expanded <- map_views(rep(pred, weights), get_response(pred), function(view, rows, positions) {
    view$observed <- view$observed[rows, , drop = FALSE]
    view$held_out <- NULL
    view
  })
  expect_equal(assess(pred, by = table$arm), assess(expanded, by = table$arm[rows]))
  expect_equal(assess_survival(pred, times = 2:4), assess_survival(expanded, times = 2:4))
  scores <- assess(pred)
  expect_close(weighted.mean(scores$concordance, scores$weight), mean(assess(expanded)$concordance))
  for (type in c("pit", "coverage", "calibration")) {
    expect_equal(autoplot(pred, type)$data, autoplot(expanded, type)$data)
  }
})

test_that("importance weights set a group's mean scores and its effective sample size", {
  data <- simulate_mixed_data()
  weights <- data$a + 0.1
  pred <- held_out(fit_functions$metaforest(flag ~ b + f, data, weights = weights))
  is_red <- data$f == "red"
  red <- assess(pred, level = 0.6, by = is_red)[2, ]
  scores <- assess(pred, level = 0.6)[is_red, ]
  expect_identical(red$n, sum(is_red))
  expect_close(red$brier, weighted.mean(scores$brier, weights[is_red]))
  sample_size <- compute_kish_size(weights[is_red])
  expect_close(
    red$covered_lower,
    qbeta(0.025, red$covered * sample_size, (1 - red$covered) * sample_size + 1)
  )
  points <- autoplot(pred, "reliability")$data
  expect_close(weighted.mean(points$observed, points$row_count), weighted.mean(data$flag, weights))
})

test_that("row numbers and weights follow subsetting, reordering and c()", {
  fit <- suppressMessages(fit_functions$metaforest(Ozone ~ ., airquality, weights = Wind / 3))
  pred <- held_out(fit)
  indices <- order(mean(pred))
  assigned <- pred
  assigned[1:116] <- pred[indices]
  reordered <- list(pred[indices], c(pred[indices[1:9]], pred[indices[-(1:9)]]), assigned)
  for (other in reordered) {
    expect_identical(attr(other, "rows"), which(!is.na(airquality$Ozone))[indices])
    expect_identical(attr(other, "weights"), attr(pred, "weights")[indices])
    expect_equal(assess(other, by = airquality$Month), assess(pred, by = airquality$Month))
  }
  expect_metatrees_error(assess(pred[1:10], by = 1:116), "each of the 10 rows")
  mixed <- c(pred[1], predictive(fit, airquality[2, ]))
  expect_identical(attr(mixed, "rows"), c(1L, NA))
  expect_metatrees_error(assess(mixed, by = airquality$Month), "each of the 2 rows")
})

test_that("a predictor is matched to reordered predictions in either order", {
  data <- simulate_mixed_data()
  pred <- held_out(fit_functions$metaforest(y ~ a + f, data))
  indices <- order(mean(pred))
  expected <- assess(pred, by = data$f)
  expect_equal(expect_silent(assess(pred[indices], by = data$f)), expected)
  expect_equal(expect_silent(assess(pred[indices], by = data$f[indices])), expected)
  expect_message(assess(pred[indices], by = data$flag), class = "metatrees_reordered_rows")
})
