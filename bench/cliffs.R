# How predictions change as extreme rows are added one at a time, and as data approach a bound.
source("bench/report.R")

fit_functions <- list(
  forest = function(data) metaforest(y ~ x, data, seed = 1),
  tree = function(data) metatree(y ~ x, data, control = mcmc_control(100, 50, 2), seed = 1)
)

set.seed(101)
losses <- data.frame(x = runif(4000), y = rgamma(4000, 2, 1 / 500))
catastrophes <- runif(15, 2e5, 6e5)
extremes <- t(sapply(3:15, function(count) {
  losses$y[1:count] <- catastrophes[1:count]
  preds <- lapply(fit_functions, function(fit) predictive(fit(losses), losses[1001:1200, ]))
  c(
    `Extreme rows` = count,
    `Mean: observed` = mean(losses$y),
    sapply(preds, function(pred) mean(mean(pred))),
    `Rows above 100,000` = sapply(preds, function(pred) 4000 * mean(1 - cdf(pred, 1e5)))
  )
}))
colnames(extremes) <- sub(".", ": ", colnames(extremes), fixed = TRUE)
write_section("cliffs-extremes", as.data.frame(extremes), digits = 4)

balance <- data.frame(x = 1:412, y = 1020 - 2.5 * (1:412) + rnorm(412, sd = 8))
approach <- t(sapply(398:412, function(count) {
  preds <- lapply(fit_functions, function(fit) {
    predictive(fit(balance[1:count, ]), data.frame(x = c(408, 460)))
  })
  c(
    Rows = count,
    Minimum = min(balance$y[1:count]),
    `Mean at 460` = sapply(preds, function(pred) mean(pred)[2]),
    `P(y < 0) at 408` = sapply(preds, function(pred) cdf(pred, 0)[1])
  )
}))
colnames(approach) <- sub(".", ": ", colnames(approach), fixed = TRUE)
write_section("cliffs-bound", as.data.frame(approach))
