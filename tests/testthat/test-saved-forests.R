# data-raw/saved-forests.R wrote each fixture with the release that introduced its format. Fixtures
# are never rewritten. The tolerance allows for single-precision rounding in other vector kernels.
skip_if_not_installed("survival")

for (path in list.files(test_path("saved"), "-forests[.]rds$", full.names = TRUE)) {
  fixture <- readRDS(path)
  for (fit_name in names(fixture$fits)) {
    test_that(sprintf("the %s forest in %s reproduces its outputs", fit_name, basename(path)), {
      fit <- fixture$fits[[fit_name]]
      expected <- fixture$outputs[[fit_name]]
      expected$joint_draws <- NULL # The dependence between rows is not part of a fit.
      actual <- compute_forest_outputs(fit, fixture$newdata)
      expect_named(actual, names(expected))
      for (output_name in names(expected)) {
        expect_lt(
          compute_max_relative_difference(actual[[output_name]], expected[[output_name]]),
          1e-4,
          label = paste("Relative difference of", output_name)
        )
      }
      expect_identical(NROW(simulate(fit, 2, 1, fixture$newdata)), nrow(fixture$newdata))
      expect_output(print(fit))
      expect_output(print(summary(fit)))
    })
  }
}
