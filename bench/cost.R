# The time and size of a forest on the large tables, beside version 0.2.0 and lightgbm. About 3
# minutes.
source("bench/report.R")
source("bench/versions.R")

# `method` is "metaforest" or "lightgbm".
measure_costs <- function(table_name, method = "metaforest") {
  source("bench/methods.R")
  measure_forest <- function(train, test) {
    fit_seconds <- measure_cpu_seconds(fit <- metaforest(y ~ ., train, seed = 1))
    predict_interval <- function(rows) predict(fit, rows, interval = "prediction", level = 0.9)
    errors <- t(test$y - quantile(predictive(fit, test), probs))
    c(
      fit = fit_seconds,
      mean = measure_cpu_seconds(predict(fit, test), 0.3),
      interval = measure_cpu_seconds(predict_interval(test), 0.3),
      region = measure_cpu_seconds(hd_region(predictive(fit, test), 0.9), 0.3),
      row = measure_cpu_seconds(predict_interval(test[1, ]), 0.3),
      size = length(serialize(fit, NULL)),
      crps = 2 * mean(pmax(errors * probs, errors * (probs - 1)))
    )
  }
  measure_lightgbm <- function(train, test) {
    x <- dummy_matrices(fill_gaps(list(train = train, test = test)))
    fit_seconds <- measure_cpu_seconds(
      models <- lapply(c(0.05, 0.5, 0.95), fit_lightgbm_quantile, x$train, train$y)
    )
    predict_quantiles <- function(rows) sapply(models, predict, rows)
    c(
      fit = fit_seconds,
      mean = measure_cpu_seconds(predict(models[[2]], x$test), 0.3),
      interval = measure_cpu_seconds(predict_quantiles(x$test), 0.3),
      region = NA,
      row = measure_cpu_seconds(predict_quantiles(x$test[1, , drop = FALSE]), 0.3),
      size = sum(vapply(models, function(model) nchar(model$save_model_to_string()), 0)),
      crps = NA
    )
  }
  measure <- if (method == "lightgbm") measure_lightgbm else measure_forest
  # The first fit of a process loads packages.
  metaforest(dist ~ speed, cars)
  do.call(measure, listed_problem(table_name, "large"))
}

source("bench/problems.R")
table_names <- sub(".csv.gz", "", dir(file.path(tables_directory, "large")))
results <- measure_cases(table_names, measure_costs)
costs <- results$new
release_ratios <- costs / results$old
lightgbm_costs <- t(sapply(table_names, function(table_name) {
  measure_version("new", measure_costs, table_name, "lightgbm")
}))

row_count <- 2000
units <- c(
  "Fit, s" = 1,
  "Mean, \u00b5s a row" = 1e6 / row_count,
  "90% interval, \u00b5s a row" = 1e6 / row_count,
  "90% region, \u00b5s a row" = 1e6 / row_count,
  "One row with an interval, ms" = 1e3,
  "Size, MB" = 1e-6,
  "CRPS" = NA
)
table <- cbind(
  Ours = units * apply(costs, 2, geometric_mean),
  lightgbm = units * apply(lightgbm_costs, 2, geometric_mean),
  t(apply(release_ratios, 2, ratio_summary))
)
colnames(table)[3] <- "Over 0.2.0: geometric mean"
write_section("cost", by_name("Measure", table), digits = 4)
