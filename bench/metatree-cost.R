# The cost of a default metatree() and of count mixtures, beside version 0.2.0. Arguments pick
# parts: fits, counts. About 4 minutes.

source("bench/report.R")
source("bench/versions.R")
parts <- commandArgs(TRUE)
is_selected <- function(part) length(parts) == 0 || part %in% parts

# The score is the CRPS, as twice the mean pinball loss over nine quantiles, or else the log loss.
measure_default_fits <- function() {
  draw_classes <- function(x, n) cut(friedman_mean(x) + rlogis(n), c(-Inf, 12, 17, Inf))
  draw_counts <- function(x, n) rnbinom(n, 8, mu = exp(friedman_mean(x) / 8))
  problems <- list(
    "Numbers, 2,000 rows" = list(generate = friedman(10), row_count = 2000),
    "Numbers, 20,000 rows" = list(generate = friedman(10), row_count = 20000),
    "Classes, 3,000 rows" = list(generate = with_response(10, draw_classes), row_count = 3000),
    "Counts, 5,000 rows" = list(
      generate = with_response(10, draw_counts),
      row_count = 5000,
      leaf = "poisson"
    )
  )
  compute_score <- function(fit, test) {
    if (is.factor(test$y)) {
      probabilities <- as.matrix(predict(fit, test, type = "prob"))
      return(-mean(log(probabilities[cbind(seq_along(test$y), as.integer(test$y))])))
    }
    probs <- (1:9 - 0.5) / 9
    errors <- t(test$y - quantile(predictive(fit, test), probs))
    2 * mean(pmax(errors * probs, errors * (probs - 1)))
  }
  t(sapply(problems, function(problem) {
    data <- simulated_problem(problem$generate, problem$row_count)(1)
    time <- measure_cpu_seconds(fit <- metatree(y ~ ., data$train, leaf = problem$leaf, seed = 1))
    # Quantiles of counts are slow in 0.2.0.
    test <- if (is.null(problem$leaf)) data$test else head(data$test, 300)
    c(
      `Time, s` = time,
      `Size, MB` = length(serialize(fit, NULL)) / 1e6,
      Score = compute_score(fit, test)
    )
  }))
}

if (is_selected("fits")) {
  table <- tabulate_version_ratios(measure_versions(measure_default_fits), "Response")
  write_section("metatree-cost", table, digits = 4)
}

# The milliseconds per row of each query on `row_count` rows. Trees have 1,000 draws, and 800
# training rows. A continuous tree is fitted to the same counts.
measure_count_queries <- function(row_count, problems) {
  control <- mcmc_control(burn = 100, draws = 250, chains = 4)
  measure_queries <- function(fit, test, ...) {
    pred <- predictive(fit, test, ...)
    seconds <- c(
      Interval = measure_cpu_seconds(quantile(pred, c(0.05, 0.95)), 0.1),
      `99 quantiles` = measure_cpu_seconds(quantile(pred, 1:99 / 100), 0.1),
      Region = measure_cpu_seconds(hd_region(pred), 0.1),
      `cdf()` = measure_cpu_seconds(cdf(pred, test$y), 0.1),
      `assess()` = measure_cpu_seconds(assess(pred, test$y), 0.1)
    )
    1000 * seconds / nrow(test)
  }
  lapply(problems, function(problem) {
    is_binomial <- !is.null(problem$trials)
    draw_counts <- function(x, n) {
      score <- x$x1 + x$x2 * x$x3 - 0.8
      if (is_binomial) {
        rbinom(n, problem$trials, plogis(score + rnorm(n, sd = 0.3)))
      } else {
        rnbinom(n, 5, mu = problem$mean * exp(score))
      }
    }
    data <- simulated_problem(with_response(5, draw_counts), 800)(1)
    test <- head(data$test, row_count)
    formula <- if (is_binomial) eval(bquote(cbind(y, .(problem$trials) - y) ~ .)) else y ~ .
    leaf <- if (is_binomial) "binomial" else "poisson"
    tree <- metatree(formula, data$train, leaf = leaf, control = control, seed = 1)
    forest <- metaforest(formula, data$train, leaf = leaf, seed = 1)
    rbind(
      tree = measure_queries(tree, test, size = problem$trials),
      forest = measure_queries(forest, test, size = problem$trials),
      continuous = measure_queries(metatree(y ~ ., data$train, control = control, seed = 1), test)
    )
  })
}

if (is_selected("counts")) {
  problems <- list(
    "Counts near 5" = list(mean = 5),
    "Counts near 70" = list(mean = 70),
    "Counts near 5,000" = list(mean = 5000),
    "Counts near 1,000,000" = list(mean = 1e6),
    "500 trials" = list(trials = 500),
    "100,000 trials" = list(trials = 1e5)
  )
  times <- measure_version("new", measure_count_queries, 100, problems)
  old_times <- measure_version("old", measure_count_queries, 10, problems["Counts near 70"])
  tabulate_costs <- function(times, version) {
    rows <- Map(
      function(name, times) {
        ratios <- sweep(times[c("tree", "forest"), ], 2, times["continuous", ], `/`)
        data.frame(
          Version = version,
          Data = name,
          Fit = c("metatree", "metaforest"),
          `Interval, ms per row` = times[c("tree", "forest"), "Interval"],
          ratios,
          check.names = FALSE
        )
      },
      names(times),
      times
    )
    do.call(rbind, rows)
  }
  table <- rbind(tabulate_costs(times, "Current"), tabulate_costs(old_times, "0.2.0"))
  write_section("count-mixtures", table)
}
