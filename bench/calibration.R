# Whether the forest's quantiles and bands mean what they say, on simulated data.
source("bench/report.R")
source("bench/problems.R")
source("bench/methods.R")
seeds <- 111:118
levels <- c(0.05, 0.25, 0.5, 0.75, 0.95)

# The cdf at each test response, at a random point of any jump there.
test_ranks <- function(problem, ...) {
  pred <- predictive(metaforest(y ~ ., problem$train, ...), problem$test)
  y <- problem$test$y
  below <- cdf(pred, y - 1e-9 * pmax(abs(y), 1))
  below + runif(length(y)) * (cdf(pred, y) - below)
}

shares <- t(sapply(response_shapes, function(response) {
  ranks <- sapply(seeds, function(seed) {
    test_ranks(simulated_problem(with_response(5, response))(seed))
  })
  setNames(colMeans(outer(c(ranks), levels, "<")), paste0(100 * levels, "%"))
}))
write_section("quantiles", by_name("Response", shares))

coverage <- t(sapply(c(`With noise` = 1, `Without noise` = 0), function(noise) {
  problem <- simulated_problem(with_response(10, function(x, n) {
    friedman_mean(x) + noise * rnorm(n)
  }))
  sapply(
    c(`10 trees` = 10, `50 trees` = 50, `100 trees` = 100, `400 trees` = 400),
    function(trees) {
      mean(
        abs(sapply(seeds[1:4], function(seed) test_ranks(problem(seed), trees = trees)) - 0.5) <
          0.45
      )
    }
  )
}))
write_section("tree-counts", by_name("Friedman's function", coverage))

wild_values <- c(0, 40, 100, 999999, -1e100)
wild <- sapply(seeds[1:4], function(seed) {
  problem <- simulated_problem(friedman(10), 500)(seed)
  crps <- function(value) {
    problem$train$y[1] <- value
    set.seed(seed)
    score_regression(regression_methods$metaforest, problem)[["crps"]]
  }
  sapply(wild_values, crps) / crps(problem$train$y[1])
})
rownames(wild) <- as.character(wild_values)
write_section("wild", by_name("Value", t(apply(wild, 1, ratio_summary))))

continuous <- both_versions(sapply(
  regression_problems[c("boston", "concrete", "energy", "yacht", names(simulations))],
  function(problem) {
    rowMeans(sapply(11:13, function(split) {
      data <- problem(split)
      scores <- assess(predictive(metaforest(y ~ ., data$train, seed = split), data$test))
      colMeans(scores[c("crps", "log_density")])
    }))
  }
))
change <- cbind(
  `CRPS over 0.1.0's` = continuous$new[1, ] / continuous$old[1, ],
  `Log density less 0.1.0's` = continuous$new[2, ] - continuous$old[2, ]
)
mean <- c(geometric_mean(change[, 1]), mean(change[, 2]))
write_section(
  "continuous",
  by_name("Set", rbind(change, Mean = mean, Median = apply(change, 2, median)))
)
