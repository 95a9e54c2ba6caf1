simulate_ordinal_data <- function(row_count, seed) {
  withr::local_seed(seed)
  data <- data.frame(a = rnorm(row_count), b = rnorm(row_count), c = rnorm(row_count))
  grades <- c("poor", "fair", "good", "great", "best")
  data$grade <- cut(
    data$a - data$b + rlogis(row_count),
    c(-Inf, -2, -0.5, 0.5, 2, Inf),
    grades,
    ordered_result = TRUE
  )
  data
}

for (model_name in names(fit_functions)) {
  test_that(paste("ordinal predictions from a", model_name, "have a cdf and quantiles"), {
    data <- simulate_ordinal_data(100, 1)
    pred <- predictive(fit_functions[[model_name]](grade ~ ., data), data[1:6, ])
    cumulative_probabilities <- unname(t(apply(probabilities(pred), 1, cumsum)))
    expect_equal(cdf(pred, "good"), cumulative_probabilities[, 3])
    expect_equal(cdf(pred, grid = levels(data$grade)), cumulative_probabilities)
    expect_equal(cdf(pred, data$grade[1:6]), cumulative_probabilities[cbind(1:6, data$grade[1:6])])
    compute_class_quantile <- function(probability) {
      factor(
        levels(data$grade)[rowSums(cumulative_probabilities < probability) + 1],
        levels(data$grade),
        ordered = TRUE
      )
    }
    expect_identical(median(pred), compute_class_quantile(0.5))
    expect_identical(dim(quantile(pred, c(0.1, 0.9))), c(6L, 2L))
    expect_identical(quantile(pred, c(0.1, 0.9))[, "90%"], compute_class_quantile(0.9))
    expect_metatrees_error(mean(pred), "no `mean")
    expect_metatrees_error(cdf(pred, "so-so"), "does not know")
  })
}

test_that("a forest has lower log loss with ordered than with unordered classes", {
  train <- simulate_ordinal_data(200, 2)
  test <- simulate_ordinal_data(3000, 3)
  compute_log_loss <- function(data) {
    fit <- metaforest(grade ~ ., data, trees = 20, seed = 1)
    -mean(assess(predictive(fit, test))$log_density)
  }
  ordinal_loss <- compute_log_loss(train)
  expect_lt(
    ordinal_loss,
    compute_log_loss(transform(train, grade = factor(grade, ordered = FALSE))) - 0.01
  )
  cumulative_probabilities <- cbind(0, plogis(outer(test$b - test$a, c(-2, -0.5, 0.5, 2), `+`)), 1)
  class_index <- as.integer(test$grade)
  oracle_loss <- -mean(log(
    cumulative_probabilities[cbind(1:3000, class_index + 1)] -
      cumulative_probabilities[cbind(1:3000, class_index)]
  ))
  expect_lt(ordinal_loss, 1.04 * oracle_loss)
})

test_that("an ordinal response may have classes without rows", {
  data <- simulate_ordinal_data(80, 4)
  for (rows in list(!data$grade %in% c("good", "best"), 1:4, data$grade == "fair")) {
    class_probabilities <- predict(
      fit_functions$metaforest(grade ~ ., data[rows, ]),
      data,
      type = "prob"
    )
    expect_true(all(class_probabilities > 0))
    expect_equal(rowSums(class_probabilities), rep(1, 80))
  }
})

test_that("an ordinal leaf's probabilities match quadrature over its latent shift", {
  alpha <- c(0.5, 0.8, 0.4, 0.3)
  counts <- c(1, 6, 9, 14)
  cutpoints <- qlogis(cumsum(alpha)[1:3] / 2) * sqrt(1 + 0.346 * 3.29 / 2)
  shifts <- seq(-10, 10, by = 0.01)
  class_probabilities <- t(apply(cbind(0, plogis(outer(-shifts, cutpoints, `+`)), 1), 1, diff))
  shift_model_mass <- 0.9 *
    dnorm(shifts, 0, sqrt(3.29 / 2)) *
    exp(c(log(class_probabilities) %*% counts)) *
    0.01
  unordered_model_mass <- 0.1 *
    exp(sum(lgamma(alpha + counts) - lgamma(alpha)) - lgamma(32) + lgamma(2))
  expected <- (colSums(shift_model_mass * class_probabilities) +
    unordered_model_mass * (alpha + counts) / 32) /
    (sum(shift_model_mass) + unordered_model_mass)
  model <- compute_hyperparameters_cpp(list(family_name = "ordinal", alpha = alpha), counts)
  expect_near(proportions(model), expected, 0.01)
})
