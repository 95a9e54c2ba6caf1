# Whether 90% intervals for totals cover, on simulated data, and what sum() costs.
source("bench/report.R")
source("bench/problems.R")

seeds <- 1:6
training_count <- 240
level <- 0.9

# Each maps a linear predictor to a response.
total_responses <- list(
  Normal = function(eta) 10 + eta + rnorm(length(eta)),
  Skewed = function(eta) rgamma(length(eta), 2, exp(-eta / 2)),
  Claims = function(eta) rbinom(length(eta), 1, plogis(eta / 2 - 1.5)) * rlnorm(length(eta), 6),
  Counts = function(eta) rpois(length(eta), exp(1 + eta / 2)),
  `Two classes` = function(eta) runif(length(eta)) < plogis(eta)
)

simulate_autoregression <- function(count) c(arima.sim(list(ar = 0.8), count, sd = 0.4))

# Each returns the key columns of the training rows and then the new rows, with the `effect` that
# those share, and for independent rows any `weight`.
total_designs <- list(
  Independent = function() data.frame(effect = numeric(training_count + 600)),
  Weighted = function() data.frame(effect = 0, weight = rlnorm(training_count + 600, 0, 0.6)),
  `New groups` = function() {
    id <- rep(1:70, each = 8)
    data.frame(id, effect = rnorm(70, sd = 0.7)[id])
  },
  `Seen groups` = function() {
    id <- rep_len(1:30, training_count + 600)
    data.frame(id, effect = rnorm(30, sd = 0.7)[id])
  },
  `One series` = function() {
    data.frame(day = 1:(training_count + 28), effect = simulate_autoregression(training_count + 28))
  },
  `Six series` = function() {
    day_count <- training_count / 6 + 8
    keys <- expand.grid(id = 1:6, day = seq_len(day_count))
    persistence <- c(t(replicate(6, simulate_autoregression(day_count))))
    cbind(keys, effect = persistence + rnorm(day_count, sd = 0.4)[keys$day])
  }
)

# The probability integral transforms of the total of all new rows, and of the totals of the lowest
# and the highest quarter by each of two predictors. Those of counts are randomised.
compute_total_ranks <- function(response_name, design_name, seed) {
  set.seed(
    1000 *
      seed +
      10 * match(response_name, names(total_responses)) +
      match(design_name, names(total_designs))
  )
  keys <- total_designs[[design_name]]()
  x <- uniform_predictors(nrow(keys), 5)
  eta <- 2 * (x$x1 - 0.5) + sin(6 * x$x2) / 2 + 4 * (x$x3 - 0.5) * (x$x4 - 0.5) + keys$effect
  data <- cbind(x, keys[intersect(c("id", "day"), names(keys))])
  data$y <- total_responses[[response_name]](eta)
  training <- seq_len(training_count)
  fit <- rlang::inject(suppressMessages(metaforest(
    y ~ .,
    data[training, ],
    weights = !!keys$weight[training],
    groups = !!(if (!is.null(keys$id)) quote(id)),
    time = !!(if (!is.null(keys$day)) quote(day)),
    seed = seed
  )))
  test <- data[-training, ]
  pred <- predictive(fit, test)
  subsets <- list(TRUE, test$x1 < 0.25, test$x1 > 0.75, test$x2 < 0.25, test$x2 > 0.75)
  totals <- do.call(c, lapply(subsets, function(rows) sum(pred[rows])))
  observed <- vapply(subsets, function(rows) sum(test$y[rows]), 1)
  below <- cdf(totals, observed - 1e-3)
  data.frame(
    response = response_name,
    design = design_name,
    is_subset = seq_along(subsets) > 1,
    rank = below + runif(length(subsets)) * (cdf(totals, observed) - below)
  )
}

summarise_ranks <- function(ranks) {
  tabulate_tails <- function(values) {
    tails <- c(mean(values < (1 - level) / 2), mean(values > (1 + level) / 2))
    c(1 - sum(tails), tails)
  }
  totals <- ranks$rank[!ranks$is_subset]
  setNames(
    c(length(totals), tabulate_tails(totals), tabulate_tails(ranks$rank[ranks$is_subset])),
    c("Fits", "Total covered", "Below", "Above", "Subset covered", "Subset below", "Subset above")
  )
}

cases <- expand.grid(
  response_name = names(total_responses),
  design_name = names(total_designs),
  seed = seeds,
  stringsAsFactors = FALSE
)
ranks <- do.call(rbind, do.call(Map, c(compute_total_ranks, cases)))
split_in_order <- function(column) split(ranks, factor(ranks[[column]], unique(ranks[[column]])))
rank_groups <- c(list(All = ranks), split_in_order("response"), split_in_order("design"))
write_section("totals", by_name("Scenarios", t(sapply(rank_groups, summarise_ranks))), digits = 3)

setup <- quote({
  source("bench/problems.R")
  options(metatrees.threads = 1)
  set.seed(1)
  pred <- predictive(metaforest(y ~ ., friedman(10)(2000), seed = 1), friedman(10)(1e5))
})
measure_cost <- function(code) do.call(extra_memory, list(setup, code))
intervals <- measure_cost(quote(quantile(pred, c(0.05, 0.95))))
total <- measure_cost(quote(sum(pred)))
by_group <- measure_cost(quote(aggregate(pred, by = rep_len(1:1000, length(pred)))))
write_section(
  "totals-speed",
  measures(
    "`quantile(pred, c(0.05, 0.95))`, 100,000 rows: seconds" = intervals[["seconds"]],
    "`sum(pred)`: time over that" = total[["seconds"]] / intervals[["seconds"]],
    "`sum(pred)`: extra MB" = total[["extra"]],
    "`aggregate()`, 1,000 groups: time over that" = by_group[["seconds"]] / intervals[["seconds"]],
    "`aggregate()`, 1,000 groups: extra MB" = by_group[["extra"]]
  )
)
