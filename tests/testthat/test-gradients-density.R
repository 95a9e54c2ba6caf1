test_that("the linear pool's objective has the stated value and its finite-difference gradient", {
  withr::local_seed(1)
  estimate_count <- 7
  likelihoods <- matrix(runif(40 * estimate_count), 40)
  likelihoods[sample(length(likelihoods), 60)] <- 0
  row_weights <- rexp(40)
  crps <- crossprod(matrix(rnorm(20 * estimate_count), 20))
  pseudocounts <- runif(estimate_count, 0.1, 3)
  evaluate <- function(logits) {
    evaluate_pool_objective_cpp(logits, likelihoods, row_weights, crps, 0.7, pseudocounts)
  }

  for (logit_sd in c(0, 1, 3)) {
    logits <- rnorm(estimate_count, sd = logit_sd)
    weights <- exp(logits) / sum(exp(logits))
    expected_loss <- 0.7 *
      sum(weights * crps %*% weights) -
      sum(row_weights * log(likelihoods %*% weights)) -
      sum(pseudocounts * log(weights))
    expect_equal(evaluate(logits)$loss, expected_loss)

    expected_gradient <- apply(1e-5 * diag(estimate_count), 2, function(step) {
      (evaluate(logits + step)$loss - evaluate(logits - step)$loss) / 2e-5
    })
    expect_equal(evaluate(logits)$gradient, expected_gradient, tolerance = 1e-6)
  }
})
