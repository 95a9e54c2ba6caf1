# Installs the package and runs its tests. A test that needs a suggested package is skipped
# unless that package is installed.
source("tools/install.R")
install_missing(c("callr", "jsonlite", "testthat (>= 3.1.5)", "withr"))
Sys.setenv(NOT_CRAN = "true")

# testthat adds and deletes snapshots, so it gets a copy of the tests.
invisible(file.copy("tests/testthat", tempdir(), recursive = TRUE))
results <- as.data.frame(testthat::test_dir(
  file.path(tempdir(), "testthat"),
  package = "metatrees",
  load_package = "installed",
  reporter = "check",
  stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error
cat(sum(!failed & !results$skipped), "passed,", sum(failed), "failed\n")
quit(status = any(failed))
