# A fit stores compressed held-out mixtures, and moments that were computed before the compression.

get_stored_moments <- function(fit, field) {
  get_model(fit)$held_out[[field]][attr(held_out(fit), "rows"), ]
}

test_that("single-precision components keep their moments, whatever the origin of the response", {
  data <- simulate_mixed_data()
  for (origin in c(0, 1e8)) {
    fit <- metaforest(y + origin ~ a + f, data, trees = 5, seed = 1)
    expect_length(get_model(fit)$held_out$mixtures$parameters, 0)
    pred <- held_out(fit)
    variances <- get_stored_moments(fit, "variances")
    expect_lt(max(abs(mean(pred) - get_stored_moments(fit, "means")) / sqrt(variances)), 1e-6)
    expect_equal(variance(pred), variances, tolerance = 1e-6)
  }
})

test_that("classes and many outcomes keep one component with the moments of the mixture", {
  withr::local_seed(1)
  data <- simulate_mixed_data()
  class_fit <- metaforest(class ~ a + f, data, trees = 10, seed = 1)
  expect_identical(get_model(class_fit)$held_out$mixtures$ends, seq_len(nrow(data)))
  expect_equal(
    probabilities(held_out(class_fit)),
    get_stored_moments(class_fit, "means"),
    ignore_attr = TRUE
  )

  data$outcomes <- matrix(data$a + rnorm(8 * nrow(data)), ncol = 8)
  fit <- metaforest(outcomes ~ a + f, data, trees = 10, seed = 1, support = c(-Inf, Inf))
  expect_identical(get_model(fit)$held_out$mixtures$ends, seq_len(nrow(data)))
  pred <- held_out(fit)
  expect_equal(mean(pred), get_stored_moments(fit, "means"), ignore_attr = TRUE)
  expect_equal(variance(pred), get_stored_moments(fit, "variances"), ignore_attr = TRUE)
})
