# The portable kernels are compared with R on every machine, and the AVX2 kernels where available.
for (kernel in c("portable", "avx2")) {
  test_that(paste("the", kernel, "kernels match R's results"), {
    local_kernel(kernel)
    scale <- diag(7) + 1
    x <- rmvstudent(301, 1:7, scale, 4, seed = 1)
    expect_close(
      dmvstudent(x, 1:7, scale, 4, log = TRUE),
      lgamma(5.5) -
        lgamma(2) -
        3.5 * log(4 * pi) -
        log(det(scale)) / 2 -
        5.5 * log1p(mahalanobis(x, 1:7, scale) / 4)
    )
    expect_close(
      update_posterior(niw(0, 1, 8, 1), x)$scale,
      diag(7) + 300 * cov(x) + 301 / 302 * tcrossprod(colMeans(x))
    )
    df <- c(1.5, 3, 7, 20, 55, 300, 1e4)
    centre <- c(-4, -1, 0, 0.5, 2, 3, 9)
    weights <- 1:7 / 28
    pred <- make_mixture("student", weights, rbind(df, centre, 1))
    points <- c(-30, -5, -0.2, 1, 4, 12, 80)
    standardised <- outer(-centre, points, `+`)
    expect_close(density(pred, points), colSums(weights * dt(standardised, df)), 1e-8)
    expect_close(cdf(pred, points), colSums(weights * pt(standardised, df)), 1e-7)
  })

  test_that(paste("the", kernel, "closed forms for even degrees of freedom match R's results"), {
    local_kernel(kernel)
    df <- c(4, 30, 8, 30, 6, 16, 28, 30)
    centre <- c(-1, 0, 0.5, 1, 2, 2.5, 3, 4)
    scale <- c(1, 0.3, 2, 0.5, 1, 1.5, 0.7, 1)
    for (bounds in list(c(-Inf, Inf), c(-1.5, Inf), c(-1, 5))) {
      pred <- make_mixture("student", 1:8 / 36, rbind(df, centre, scale^2), bounds = bounds)
      standardise <- function(y) outer(-centre, y, `+`) / scale
      bound_cdfs <- pt(standardise(bounds), df)
      weights <- 1:8 / 36 / (bound_cdfs[, 2] - bound_cdfs[, 1])
      compute_density <- function(y) colSums(weights / scale * dt(standardise(y), df))
      # The outer points have tail probabilities below the absolute error of the closed form.
      points <- Filter(function(y) y > bounds[1] && y < bounds[2], c(-1e5, -40, -0.9, 1.2, 4.9, 60))
      expected_cdfs <- colSums(weights * (pt(standardise(points), df) - bound_cdfs[, 1]))
      expect_equal(c(cdf(pred, points)) / expected_cdfs, rep(1, length(points)), tolerance = 1e-11)
      expect_close(log(density(pred, points)), log(compute_density(points)), 1e-11)

      moments <- vapply(1:2, FUN.VALUE = 1, function(order) {
        integrand <- function(y) y^order * compute_density(y)
        integrate(integrand, bounds[1], bounds[2], rel.tol = 1e-11)$value
      })
      expect_close(c(mean(pred), variance(pred)), moments - c(0, moments[1]^2), 1e-8)
    }
  })
}

test_that("the two kernels draw the same numbers", {
  draws <- lapply(c("portable", "avx2"), function(kernel) {
    local_kernel(kernel)
    rmvstudent(40, 1:7, diag(7) + 1, 4, seed = 1)
  })
  expect_close(draws[[1]], draws[[2]], 1e-8)
})

test_each_model("the two kernels give similar fits", function(fit_model, family) {
  data <- simulate_mixed_data(200)
  predict_with_kernel <- function(kernel, ...) {
    local_kernel(kernel)
    summarise_predictions(fit_model(data, ...), data)
  }
  avx2_predictions <- predict_with_kernel("avx2")
  expect_lt(
    mean(abs(predict_with_kernel("portable") - avx2_predictions)),
    1.5 * mean(abs(predict_with_kernel("avx2", seed = 2) - avx2_predictions)) + 1e-6
  )
})
