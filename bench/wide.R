# Calibration, held-out optimism and accuracy of metaforest() on tables with more columns than rows.
#
#   Rscript bench/wide.R             # the default seeds; rewrites the README's `wide` section
#   Rscript bench/wide.R 1:20        # other seeds; only prints
#   Rscript bench/wide.R 1:20 sparse # only the problems whose names match a regular expression
source("bench/report.R")

arguments <- commandArgs(trailingOnly = TRUE)
default_seeds <- 1:3
test_row_count <- 400

# The requirements, on means over seeds.
min_coverage <- 0.87
max_optimism <- 0.03
max_lasso_ratio <- 1.05

parse_seed_range <- function(text) {
  if (!grepl("^[0-9]+(:[0-9]+)?$", text)) {
    stop("The seed range must be an integer or FIRST:LAST, not \"", text, "\".")
  }
  limits <- as.integer(strsplit(text, ":")[[1]])
  seq(limits[1], limits[length(limits)])
}

sizes <- list(c(60, 300), c(100, 2000), c(300, 1000), c(150, 5000))

# On independent columns, each signal but the null one has variance 1.
signals <- list(
  null = function(x) numeric(nrow(x)),
  sparse = function(x) rowSums(x[, sample(ncol(x), 5)]) / sqrt(5),
  dense = function(x) c(x %*% rnorm(ncol(x))) / sqrt(ncol(x)),
  nonlinear = function(x) (sign(x[, 1]) + (abs(x[, 2]) - sqrt(2 / pi)) / sqrt(1 - 2 / pi)) / sqrt(2)
)

# The correlation of adjacent columns, which form a first-order autoregression.
correlations <- c(independent = 0, correlated = 0.9)

draw_features <- function(row_count, column_count, correlation) {
  x <- matrix(rnorm(row_count * column_count), row_count)
  for (j in seq_len(column_count)[-1]) {
    x[, j] <- correlation * x[, j - 1] + sqrt(1 - correlation^2) * x[, j]
  }
  colnames(x) <- paste0("x", seq_len(column_count))
  x
}

# `family` is glmnet's and `leaf` is metaforest()'s.
responses <- list(
  continuous = list(family = "gaussian", draw = function(signal) {
    0.7 * sqrt(5) * signal + rnorm(length(signal))
  }),
  count = list(family = "poisson", leaf = "poisson", draw = function(signal) {
    rpois(length(signal), exp(1 + 0.7 * signal))
  }),
  binary = list(family = "binomial", draw = function(signal) {
    runif(length(signal)) < plogis(2.5 * signal)
  })
)

# The fractions of rows below and above the equal-tailed 90% interval. The PIT is randomised within
# each jump of the cdf, so that a calibrated count has 0.05 in each tail.
compute_tail_fractions <- function(pred, y) {
  left_limit <- cdf(pred, y - 1e-9 * pmax(abs(y), 1))
  pit <- left_limit + runif(length(y)) * (cdf(pred, y) - left_limit)
  c(lower_tail = mean(pit < 0.05), upper_tail = mean(pit > 0.95))
}

# The loss is the CRPS, or the log loss for classes. For classes, coverage is that of 90% sets, and
# the squared error is that of the probability.
score_problem <- function(size, problem, seed) {
  set.seed(seed)
  response <- responses[[problem$response]]
  x <- draw_features(size[1] + test_row_count, size[2], correlations[[problem$columns]])
  y <- response$draw(signals[[problem$signal]](x))
  training_rows <- seq_len(size[1])
  test_x <- x[-training_rows, ]
  test_y <- y[-training_rows]

  fit <- metaforest(x = x[training_rows, ], y = y[training_rows], leaf = response$leaf, seed = seed)
  pred <- predictive(fit, test_x)
  test_scores <- assess(pred, test_y, level = 0.9)
  has_classes <- is.logical(y)
  compute_loss <- function(scores) if (has_classes) -mean(scores$log_density) else mean(scores$crps)
  tails <- c(lower_tail = NA, upper_tail = NA)
  if (!has_classes) {
    tails <- compute_tail_fractions(pred, test_y)
  }
  test_means <- if (has_classes) probabilities(pred)[, 2] else mean(pred)

  lasso <- glmnet::cv.glmnet(x[training_rows, ], y[training_rows], family = response$family)
  lasso_mse <- mean((predict(lasso, test_x, s = "lambda.min", type = "response") - test_y)^2)
  c(
    coverage = if (has_classes) mean(test_scores$covered) else 1 - sum(tails),
    tails,
    held_out_loss = compute_loss(assess(held_out(fit), level = 0.9)),
    test_loss = compute_loss(test_scores),
    mse = mean((test_means - test_y)^2),
    lasso_mse = lasso_mse
  )
}

# `scores` has a row for each fit. Optimism is the fraction by which the held-out loss is lower than
# the loss on new rows.
summarise_scores <- function(scores) {
  means <- colMeans(scores)
  loss_differences <- (scores[, "test_loss"] - scores[, "held_out_loss"]) / means[["test_loss"]]
  c(
    Coverage = means[["coverage"]],
    Below = means[["lower_tail"]],
    Above = means[["upper_tail"]],
    Optimism = mean(loss_differences),
    `Its standard error` = sd(loss_differences) / sqrt(nrow(scores)),
    `MSE / cv.glmnet` = means[["mse"]] / means[["lasso_mse"]]
  )
}

seeds <- if (length(arguments) > 0) parse_seed_range(arguments[1]) else default_seeds
problems <- expand.grid(
  signal = names(signals),
  response = names(responses),
  columns = names(correlations),
  stringsAsFactors = FALSE
)
problems <- problems[
  problems$columns == "independent" | problems$signal %in% c("sparse", "dense"),
]
rownames(problems) <- paste(problems$response, problems$signal, problems$columns, sep = ", ")
if (length(arguments) > 1) {
  problems <- problems[grepl(arguments[2], rownames(problems)), ]
  stopifnot(nrow(problems) > 0)
}

# Each problem pools all sizes. Every pair of a size and a seed has its own random stream.
runs <- expand.grid(size_index = seq_along(sizes), seed = seeds)
results <- t(sapply(rownames(problems), function(name) {
  score_run <- function(size_index, seed) {
    run_seed <- length(sizes) * seed + size_index
    score_problem(sizes[[size_index]], problems[name, ], run_seed)
  }
  summarise_scores(t(mapply(score_run, runs$size_index, runs$seed)))
}))

is_failure <- cbind(
  coverage = results[, "Coverage"] < min_coverage,
  optimism = results[, "Optimism"] > max_optimism,
  MSE = results[, "MSE / cv.glmnet"] > max_lasso_ratio
)
table <- by_name("Problem", results)
table$`Requirements not met` <- apply(is_failure, 1, function(row) toString(names(which(row))))
if (length(arguments) == 0 && "<!-- wide -->" %in% readLines("bench/README.md")) {
  write_section("wide", table)
} else {
  print(table, digits = 3, row.names = FALSE)
}
