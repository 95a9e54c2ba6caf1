# Checks the analytic derivatives of the meta-tree's leaf families against central differences.

test_that("the ordinal shift's gradient and Hessian match central differences", {
  step_size <- 1e-5
  cases <- list(
    two_classes = list(alpha = c(0.5, 0.5), counts = c(7, 2)),
    empty_classes = list(alpha = c(0.2, 1, 0.4, 2, 0.1), counts = c(0, 12, 0, 3, 0)),
    fractional_counts = list(alpha = c(3, 1, 6, 2), counts = c(0.25, 140.5, 31.75, 8)),
    no_rows = list(alpha = c(1, 2, 3), counts = c(0, 0, 0))
  )
  for (case_name in names(cases)) {
    case <- cases[[case_name]]
    for (shift in c(-6, -0.7, 0, 1.3, 5)) {
      actual <- evaluate_ordinal_shift_cpp(case$alpha, case$counts, shift)
      upper <- evaluate_ordinal_shift_cpp(case$alpha, case$counts, shift + step_size)
      lower <- evaluate_ordinal_shift_cpp(case$alpha, case$counts, shift - step_size)
      expected_gradient <- (upper$value - lower$value) / (2 * step_size)
      expected_hessian <- (upper$gradient - lower$gradient) / (2 * step_size)
      label <- paste(case_name, "at shift", shift)
      expect_equal(actual$gradient, expected_gradient, tolerance = 1e-6, info = label)
      expect_equal(actual$hessian, expected_hessian, tolerance = 1e-6, info = label)
    }
  }
})
