# `row_count` rows in each of `group_count` groups, whose intercepts have standard deviation 2.
simulate_groups <- function(group_count, row_count, seed = 1) {
  withr::local_seed(seed)
  id <- rep(seq_len(group_count), each = row_count)
  data <- data.frame(id, x = runif(length(id), -2, 2), effect = rnorm(group_count, sd = 2)[id])
  data$truth <- 2 * sin(2 * data$x) + data$effect
  data$y <- data$truth + rnorm(length(id))
  data
}

grouped_data <- simulate_groups(200, 8)
is_grouped_training <- grouped_data$id <= 100 & seq_len(1600) %% 2 == 0
grouped_train <- grouped_data[is_grouped_training, c("id", "x", "y")]
seen_rows <- grouped_data[grouped_data$id <= 100 & !is_grouped_training, ]
new_rows <- grouped_data[grouped_data$id > 100, ]
grouped_fit <- metaforest(y ~ . + (1 | id), grouped_train, 10, seed = 1)

test_that("a seen group gets its own effect, and a new one the population's", {
  seen <- predictive(grouped_fit, seen_rows)
  new <- predictive(grouped_fit, new_rows)
  # With 4 rows in a group, the best possible error is sqrt(1 / (4 + 1 / 4)) = 0.49.
  expect_lt(compute_rms(mean(seen) - seen_rows$truth), 0.62)
  expect_near(compute_central_coverage(seen, seen_rows$y), 0.9, 0.045)
  expect_near(compute_central_coverage(new, new_rows$y), 0.9, 0.06)
  expect_near(mean(sqrt(variance(seen))), sqrt(1 + 0.49^2), 0.15)
  expect_near(mean(sqrt(variance(new))), sqrt(1 + 4), 0.35)
  means <- predictive(grouped_fit, seen_rows, of = "mean")
  expect_near(compute_central_coverage(means, seen_rows$truth), 0.9, 0.08)
})

test_that("an unseen label, a missing label and a missing column are alike", {
  expected <- quantile(predictive(grouped_fit, data.frame(x = 1)))
  for (id in list(999, NA, "other")) {
    expect_identical(quantile(predictive(grouped_fit, data.frame(x = 1, id))), expected)
  }
})

test_that("a label matches as a number, as text or as a factor, among any other rows", {
  expected <- mean(predictive(grouped_fit, data.frame(x = 1, id = 7)))
  for (id in list(7L, "7", factor(7))) {
    expect_identical(mean(predictive(grouped_fit, data.frame(x = 1, id))), expected)
  }
  mixed <- data.frame(x = c(1, NA, 1), id = rep(c(999, 7, 7), 40))
  means <- mean(predictive(grouped_fit, mixed))
  expect_identical(means[seq(3, 120, 3)], rep(expected, 40))
  expect_near(means[2], grouped_data$effect[grouped_data$id == 7][1], 1.5)
})

test_that("`groups` gives the same fit as the formula's term, and it can be saved", {
  fit <- metaforest(y ~ ., grouped_train, 10, groups = id, threads = 1, seed = 1)
  fit <- unserialize(serialize(fit, NULL))
  rows <- rbind(seen_rows[1:5, ], new_rows[1:5, ])
  expect_identical(quantile(predictive(fit, rows)), quantile(predictive(grouped_fit, rows)))
  expect_identical(formula(grouped_fit), y ~ x + (1 | id), ignore_attr = TRUE)
})

test_that("summary() has the variances, and scores for seen groups and for new ones", {
  result <- summary(grouped_fit)
  effects <- grouped_data$effect[!duplicated(grouped_data$id)][1:100]
  expect_identical(result$random_intercepts$factor, c("id", "Residual"))
  expect_near(result$random_intercepts$sd, c(sd(effects), 1), 0.15)
  compute_crps <- function(rows) mean(assess(predictive(grouped_fit, rows))$crps)
  expect_near(result$seen_scores[["crps"]] / compute_crps(seen_rows), 1, 0.15)
  expect_near(result$scores[["crps"]] / compute_crps(new_rows), 1, 0.2)
  expect_output(print(result), "New groups  Seen groups")
  expect_metatrees_error(held_out(metaforest(dist ~ speed, cars, 1), "seen"), "no random")
})

test_that("the variances of a balanced nested design are those of its analysis of variance", {
  withr::local_seed(1)
  data <- expand.grid(row = 1:3, class = factor(1:4), school = factor(1:15))
  data$y <- rep(rnorm(15, sd = 3), each = 12) + rep(rnorm(60, sd = 2), each = 3) + runif(180, -2, 2)
  mean_squares <- anova(lm(y ~ school / class, data))[["Mean Sq"]]
  expected <- c(-diff(mean_squares) / c(12, 3), mean_squares[3])
  fit <- metaforest(y ~ (1 | school / class), data, 5, seed = 1)
  table <- summary(fit)$random_intercepts
  expect_identical(table$factor, c("school", "school:class", "Residual"))
  expect_equal(table$variance, expected, tolerance = 0.02)

  # A new class of a seen school lies between a seen class and a new school.
  pred <- predictive(fit, data.frame(school = c(1, 1, 99), class = c(1, 99, 1)))
  expect_false(is.unsorted(variance(pred)))
  expect_near(sqrt(variance(pred)[2]), sqrt(1.25 * expected[2] + expected[3]), 0.4)
  expect_near(mean(pred)[2], mean(data$y[data$school == 1]), 0.6)
})

test_that("crossed intercepts predict unobserved combinations", {
  withr::local_seed(1)
  data <- expand.grid(person = 1:30, item = 1:20)
  truth <- rnorm(30, sd = 2)[data$person] + rnorm(20)[data$item]
  data$y <- truth + rnorm(600, sd = 0.5)
  rows <- sample(600, 300)
  fit <- metaforest(y ~ (1 | person) + (1 | item), data[rows, ], 5, seed = 1)
  least_squares <- lm(y ~ factor(person) + factor(item), data[rows, ])
  compute_error <- function(model) compute_rms(predict(model, data[-rows, ]) - truth[-rows])
  expect_lt(compute_error(fit), 1.1 * compute_error(least_squares))
})

test_that("counts, classes, event times and several outcomes get random intercepts", {
  skip_on_cran()
  skip_if_not_installed("survival")
  withr::local_seed(1)
  effects <- seq(-1.5, 1.5, length.out = 12)
  data <- data.frame(id = rep(1:12, each = 25), x = runif(300))
  latent <- effects[data$id]
  data$count <- rpois(300, exp(1 + latent))
  data$success <- runif(300) < plogis(1.5 * latent)
  data$class <- cut(1.5 * latent + rlogis(300), c(-Inf, -1, 1, Inf))
  data$time <- rexp(300, exp(-latent))
  data$y <- latent + rnorm(300)
  predict_groups <- function(response, ...) {
    fit <- metaforest(reformulate(c("x", "(1 | id)"), response), data, 5, seed = 1, ...)
    predictive(fit, data.frame(id = 1:12, x = 0.5))
  }
  # The effects have a standard deviation of 0.94.
  expect_effects <- function(estimates, limit) expect_lt(sd(estimates - effects), limit)
  expect_effects(log(mean(predict_groups("count", leaf = "poisson"))), 0.25)
  expect_effects(qlogis(mean(predict_groups("success"))) / 1.5, 0.45)
  expect_effects(qlogis(probabilities(predict_groups("class"))[, 3]) / 1.5, 0.45)
  expect_effects(log(median(predict_groups("survival::Surv(time)"))), 0.35)
  expect_effects(mean(predict_groups("cbind(x2 = count, y)"))[, "y"], 0.3)
})

test_that("invalid grouping factors raise an error that names them", {
  data <- transform(grouped_train, site = 1, ward = replace(id, 3, NA))
  expect_metatrees_error(metaforest(y ~ x + (1 | site), data), "site")
  expect_metatrees_error(metaforest(y ~ x + (1 | ward), data), "`ward` is missing in row 3")
  expect_metatrees_error(metaforest(y ~ x + (1 | idd), data), "idd")
  expect_metatrees_error(metaforest(y ~ x + (1 | 2), data), "no grouping variable")
})

test_that("contributions include the row's own group", {
  rows <- rbind(seen_rows[1, ], new_rows[1, ])
  shap <- contributions(grouped_fit, rows)
  expect_near(rowSums(shap) + attr(shap, "baseline"), predict(grouped_fit, rows), 1e-6)
  expect_near(shap[, "id"], c(rows$effect[1] - mean(grouped_train$y), 0), 1)
  expect_identical(colnames(contributions(grouped_fit, rows["x"])), "x")
})
