# data-raw/reference-predictions.R writes reference/predictions.json. On the platform that wrote an
# entry, a seeded fit must reproduce it up to rounding. On other platforms, rounding can change a
# split or an MCMC move, so the fit must only agree within its Monte Carlo error.
skip_if_not_installed("jsonlite")
skip_if_not_installed("survival")

references <- jsonlite::read_json(test_path("reference", "predictions.json"), simplifyVector = TRUE)
platform <- get_platform_fingerprint()

for (model_name in names(reference_fit_functions)) {
  is_same_platform <- identical(references[[model_name]]$platform, platform)
  comparison <- if (is_same_platform) "exactly" else "within Monte Carlo error"
  for (response_name in names(pinned_responses)) {
    test_that(sprintf("%s() matches its %s reference %s", model_name, response_name, comparison), {
      entry <- references[[model_name]]$responses[[response_name]]
      predictions <- compute_reference_predictions(fit_reference_model(model_name, response_name))
      expect_named(predictions, names(entry$outputs))
      for (output_name in names(predictions)) {
        actual <- predictions[[output_name]]
        expected <- entry$outputs[[output_name]]
        expect_identical(dim(actual), dim(expected$values))
        errors <- compute_standardised_errors(actual, expected$values, expected$predictive_sd)
        if (is_same_platform) {
          expect_lt(max(errors), 1e-9, label = paste("Maximum error of", output_name))
        } else {
          expect_lt(mean(errors), expected$tolerance, label = paste("Mean error of", output_name))
        }
      }
    })
  }
}
