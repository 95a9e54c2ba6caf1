# The meta-trees rank splits with single-precision kernels. Up to a constant, a split's score should
# be the log evidence of its two children under a conjugate model.
simulate_split_problem <- function(row_count, seed) {
  withr::local_seed(seed)
  latent <- runif(row_count)
  x <- 5 + latent + matrix(rnorm(5 * row_count, sd = 0.1), row_count)
  list(
    x = x,
    thresholds = apply(x, 2, quantile, c(0.2, 0.45, 0.6, 0.85)),
    weights = sample(c(0.5, 1, 2), row_count, TRUE),
    heteroscedastic = rnorm(row_count) * (1 + (latent > 0.5)) / 8,
    linear = 3 * (latent - 0.5) + (latent > 0.6) / 3 + rnorm(row_count) / 20,
    class = rbinom(row_count, 2, latent),
    count = rpois(row_count, 1 + 8 * latent)
  )
}

expect_split_scores <- function(compute_evidence, model, problem, y, prior) {
  scores <- score_splits_cpp(model, problem$x, problem$thresholds, y, problem$weights, prior)
  compute_split_evidence <- function(threshold, column) {
    children <- split(seq_along(y), problem$x[, column] < threshold)
    sum(sapply(children, function(rows) {
      compute_evidence(y[rows], problem$weights[rows], problem$x[rows, ], column)
    }))
  }
  expected <- mapply(compute_split_evidence, problem$thresholds, col(problem$thresholds))
  expect_gt(diff(range(expected)), 2)
  expect_near(scores - mean(scores), expected - mean(expected), 0.05)
}

# A slope's prior precision is `slope_precision` times the variance of its regressor in the child.
compute_regression_evidence <- function(y, weights, x, slope_precision) {
  moments <- cov.wt(cbind(x), weights, method = "ML")
  prior <- normal_gamma_lm(0, unname(c(1, slope_precision * diag(moments$cov))), 2, 0.5)
  log_evidence(prior, data.frame(y, sweep(cbind(x), 2, moments$center)), y ~ ., weights)
}

make_evidence_function <- function(prior, convert_response = identity) {
  function(y, weights, x, column) log_evidence(prior, convert_response(y), weights = weights)
}

for (kernel in c("portable", "avx2")) {
  for (row_count in c(60, 1000)) {
    test_that(paste(kernel, "split scores on", row_count, "rows match the conjugate evidence"), {
      local_kernel(kernel)
      problem <- simulate_split_problem(row_count, seed = row_count)

      alpha <- c(0.3, 1, 2.5)
      categorical <- make_evidence_function(dirichlet_categorical(alpha), \(y) factor(y, 0:2))
      expect_split_scores(categorical, "categorical", problem, problem$class, alpha)

      poisson <- make_evidence_function(gamma_poisson(2, 0.4))
      expect_split_scores(poisson, "poisson", problem, problem$count, c(2, 0.4))

      normal <- make_evidence_function(normal_gamma(0, 1, 2, 0.5))
      expect_split_scores(normal, "mean", problem, problem$heteroscedastic, c(2, 3))

      on_all_columns <- \(y, weights, x, column) compute_regression_evidence(y, weights, x, 3)
      expect_split_scores(on_all_columns, "regression", problem, problem$linear, c(2, 3))

      # The line kernel omits a slope that explains too little, which needs few rows.
      if (row_count > 100) {
        on_split_column <- function(y, weights, x, column) {
          compute_regression_evidence(y, weights, x[, column], 3)
        }
        expect_split_scores(on_split_column, "line", problem, problem$linear, c(2, 3))
      }
    })
  }
}
