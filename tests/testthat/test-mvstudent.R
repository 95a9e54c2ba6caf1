test_that("the t density is correct at extreme arguments", {
  for (df in c(1e15, Inf)) {
    expect_close(dmvstudent(c(1, 1), c(0, 0), diag(2), df, log = TRUE), -log(2 * pi) - 1)
  }
  expect_close(dmvstudent(c(0, 0), c(0, 0), diag(c(1e-12, 1e12)), 5, log = TRUE), -log(2 * pi))
  expect_close(dmvstudent(c(-3, 0.1, 40), 1, 4, 0.7), dt((c(-3, 0.1, 40) - 1) / 2, 0.7) / 2)
  expect_equal(dmvstudent(rbind(c(Inf, 0), c(NA, 0)), c(0, 0), diag(2), 3), c(0, NA))
})

test_that("t draws have F-distributed distances", {
  scale <- 0.6^abs(outer(1:7, 1:7, "-"))
  for (df in c(0.8, 5, Inf)) {
    x <- rmvstudent(5000, 1:7, scale, df, seed = 1)
    expect_gt(ks.test(mahalanobis(x, 1:7, scale) / 7, "pf", 7, df)$p.value, 1e-3)
    expect_gt(ks.test(x[, 7] - 7, "pt", df)$p.value, 1e-3)
  }
  expect_identical(dim(rmvstudent(0, 1:2, diag(2), 3)), c(0L, 2L))
  expect_identical(
    withr::with_seed(1, rmvstudent(2, 0, 1, 3)),
    withr::with_seed(1, rmvstudent(2, 0, 1, 3))
  )
})

test_that("inverse-Wishart draws are symmetric, also at a fractional df", {
  scale <- diag(3) + 0.5
  draws <- rinvwishart(4000, 2.5, scale, seed = 1)
  expect_identical(draws, aperm(draws, c(2, 1, 3)))
  for (j in 1:3) {
    expect_gt(ks.test(scale[j, j] / draws[j, j, ], "pchisq", 0.5)$p.value, 1e-3)
  }
  expect_close(dinvwishart(matrix(2), 3, matrix(5)), dgamma(1 / 2, 1.5, 2.5) / 4)
})

test_that("errors identify an invalid scale matrix", {
  expect_metatrees_error(
    rmvstudent(1, c(0, 0), matrix(c(1, 0.5, 0.2, 1), 2), 3),
    "`scale` is not symmetric"
  )
  expect_metatrees_error(
    niw(c(0, 0), 1, 4, matrix(c(1, 2, 2, 1), 2)),
    "`scale` is not positive definite"
  )
  expect_identical(dim(rinvwishart(1, 4, matrix(c(1, 0.5, 0.5 + 1e-15, 1), 2))), c(2L, 2L, 1L))
})
