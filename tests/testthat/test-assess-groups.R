test_that("grouped scores are the means of the row scores, with binom.test()'s interval", {
  data <- simulate_mixed_data(200, 2)
  pred <- predictive(fit_functions$metaforest(y ~ a + b + f, simulate_mixed_data()), data)
  y <- replace(data$y, 1, NA)
  row_scores <- assess(pred, y, level = 0.5)
  group_scores <- assess(pred, y, level = 0.5, by = data$f)
  expect_identical(group_scores$group, sort(unique(data$f)))
  expect_identical(group_scores$n, c(table(data$f[-1]), use.names = FALSE))
  for (score in names(row_scores)) {
    expect_close(group_scores[[score]], tapply(row_scores[[score]], data$f, mean, na.rm = TRUE))
  }
  exact_interval <- binom.test(
    round(group_scores$covered[1] * group_scores$n[1]),
    group_scores$n[1]
  )$conf.int
  expect_close(c(group_scores$covered_lower[1], group_scores$covered_upper[1]), c(exact_interval))
  layer <- ggplot2::layer_data(autoplot(pred, "coverage", y, level = 0.5, by = data$f), 2)
  expect_identical(layer$xmax, group_scores$covered_upper)

  crossed_scores <- assess(pred, by = list(colour = replace(data$f, 1:2, NA), high = data$a > 0.5))
  expect_identical(names(crossed_scores)[1:3], c("colour", "high", "n"))
  expect_identical(sum(crossed_scores$n), 200L)
  expect_metatrees_error(assess(pred, by = 1:3), "a value for each of the 200 rows")
})

test_that("held-out predictions are grouped by a column of the training data", {
  data <- simulate_mixed_data()
  data$y[c(2, 5)] <- NA
  pred <- held_out(suppressMessages(fit_functions$metaforest(y ~ a + b, data)))
  expect_identical(assess(pred, by = data$f), assess(pred, by = data$f[!is.na(data$y)]))
})
