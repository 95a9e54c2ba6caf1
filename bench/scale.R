# Time and peak memory of a forest on large problems, beside version 0.2.0. Each fit has a fresh
# process and two threads. About 4 minutes.
source("bench/report.R")
source("bench/versions.R")

measure_fit <- function(problem) {
  set.seed(1)
  data <- switch(
    problem,
    "1,000,000 rows of 20 predictors" = friedman(20)(1e6),
    "1,000 classes on 5,000 rows" = with_response(10, function(x, n) {
      factor(ceiling(rank(friedman_mean(x) + rnorm(n)) / 5))
    })(5000),
    "50 outcomes on 2,000 rows" = with_response(10, function(x, n) {
      outer(friedman_mean(x), runif(50)) + rnorm(50 * n)
    })(2000)
  )
  time <- system.time(fit <- metaforest(y ~ ., data, threads = 2, seed = 1))
  peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
  c(
    `Time, s` = time[["elapsed"]],
    `Peak memory, MB` = as.numeric(gsub("\\D", "", peak)) / 1024,
    `Size, MB` = as.numeric(object.size(fit)) / 2^20
  )
}

problems <- c(
  "1,000,000 rows of 20 predictors",
  "1,000 classes on 5,000 rows",
  "50 outcomes on 2,000 rows"
)
results <- measure_cases(problems, measure_fit)
write_section("scale", tabulate_version_ratios(results, "Problem"))
