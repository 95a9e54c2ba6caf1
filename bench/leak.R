# How optimistic held-out scores are on either side of the limit at which folds stop being nested.
# About 2 minutes.
source("bench/report.R")

signals <- list(
  null = function(x) numeric(nrow(x)),
  nonlinear = function(x) x[, 1] + sin(2 * x[, 2])
)
cases <- data.frame(Columns = c(5, 5, 5, 20, 20), Rows = c(134, 135, 540, 359, 360))
seeds <- 1:30

# The CRPS of the held-out rows and of new rows. Each is divided by that of the true distribution on
# the same rows, which removes most of the noise of sampling them.
score_fit <- function(row_count, column_count, signal, seed) {
  set.seed(seed)
  x <- matrix(rnorm((row_count + 1000) * column_count), ncol = column_count)
  colnames(x) <- paste0("x", seq_len(column_count))
  noise <- rnorm(nrow(x))
  y <- signal(x) + noise
  true_crps <- noise * (2 * pnorm(noise) - 1) + 2 * dnorm(noise) - 1 / sqrt(pi)
  rows <- seq_len(row_count)
  fit <- metaforest(x = x[rows, ], y = y[rows], seed = seed)
  new_scores <- assess(predictive(fit, x[-rows, ]), y[-rows], level = 0.9)
  c(
    held_out = mean(assess(held_out(fit))$crps) / mean(true_crps[rows]),
    new = mean(new_scores$crps) / mean(true_crps[-rows]),
    covered = mean(new_scores$covered),
    is_nested = any(grepl("nested", capture.output(print(fit))))
  )
}

cases <- merge(cases, data.frame(Signal = names(signals)))
results <- Map(cases$Rows, cases$Columns, signals[cases$Signal], f = function(...) {
  scores <- sapply(seeds, function(seed) score_fit(..., seed = seed))
  optimism <- 1 - scores["held_out", ] / scores["new", ]
  data.frame(
    Folds = if (all(scores["is_nested", ] == 1)) "nested" else "shared",
    Optimism = mean(optimism),
    `Its standard error` = sd(optimism) / sqrt(length(seeds)),
    `90% coverage` = mean(scores["covered", ]),
    check.names = FALSE
  )
})
write_section("leak", cbind(cases, do.call(rbind, results)))
