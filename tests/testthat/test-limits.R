test_that("an argument beyond a limit raises an error that states the limit", {
  expect_metatrees_error(tree_prior(max_depth = 101), "from 0 to 100")
  expect_metatrees_error(metaforest(dist ~ speed, cars, trees = 1e6), "100,000")
  expect_metatrees_error(mcmc_control(draws = 1e8), "10,000,000")
  expect_metatrees_error(metatree(dist ~ speed, cars, threads = 1e4), "1,024")
  expect_metatrees_error(niw(numeric(2001), 1, 3000, 1), "2,001 dimensions; the limit is 2,000")
  many_level_data <- data.frame(y = 1:40002, f = factor(rep(1:20001, 2)))
  expect_metatrees_error(
    metaforest(y ~ f, many_level_data),
    "Column f has 20,001 levels.*Group the rare levels"
  )
  expect_metatrees_error(metatree(f ~ y, many_level_data), "20,001 classes; the limit is 1,000")
  wide_matrix <- matrix(sin(1:2010), 10)
  expect_metatrees_error(metaforest(x = cars[1:10, ], y = wide_matrix[, 1:51]), "51 outcomes")
  expect_metatrees_error(
    metatree(x = wide_matrix, y = 1:10, leaf = make_published_leaf()),
    "201 regressors"
  )
  expect_metatrees_error(rmvstudent(2e9, c(0, 0), 1, 5), "4,000,000,000 numbers.*fewer draws")
  expect_metatrees_error(simulate(rep(predictive(gamma_poisson(1, 1)), 3), 1e9), "fewer draws")
})

test_that("a request that exceeds the memory limit raises an error, and R stays usable", {
  skip_on_os(c("windows", "mac", "solaris"))
  skip_on_cran()
  skip_if_sanitized()
  script <- withr::local_tempfile(
    lines = deparse(quote({
      library(metatrees)
      data <- data.frame(x = runif(1e5), y = runif(1e5))
      fit <- metaforest(dist ~ speed, cars, trees = 5)
      for (request in expression(
        rmvstudent(2e8, c(0, 0), 1, 5),
        rinvwishart(1e8, 5, diag(2)),
        draw_parameters(niw(c(0, 0), 1, 4, 1), 1e8),
        simulate(fit, 1e7),
        simulate(predictive(fit), 1e7),
        density(predictive(fit), grid = 1:1e7),
        metaforest(y ~ x, data, trees = 1e5),
        metatree(y ~ x, data, control = mcmc_control(draws = 1e7))
      )) {
        cat(grepl("GB of memory", tryCatch(eval(request), error = conditionMessage)), "")
      }
      cat(length(predict(fit)))
    }))
  )
  command <- paste(
    "ulimit -v 2000000;",
    shQuote(file.path(R.home("bin"), "Rscript")),
    shQuote(script)
  )
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = ":"), OPENBLAS_NUM_THREADS = 1)
  expect_identical(system(command, intern = TRUE), paste0(strrep("TRUE ", 8), "50"))
})

test_that("an interrupt stops each long call, and leaves R usable with no leaked thread", {
  skip_on_os(c("windows", "mac", "solaris"))
  skip_if_sanitized()
  # Each call would run for many minutes without the interrupt.
  interrupt_long_calls <- function() {
    data <- data.frame(x = runif(2e4), z = runif(2e4), y = rnorm(2e4))
    joint <- predictive(metaforest(cbind(y, z) ~ x, data[1:500, ]), data)
    thread_count <- length(dir("/proc/self/task"))
    was_interrupted <- vapply(
      expression(
        metatree(y ~ ., data, control = mcmc_control(burn = 1e7)),
        metaforest(y ~ ., data, trees = 20000),
        hd_region(rep(joint, 10))
      ),
      function(call) {
        system(paste("(sleep 2; kill -INT", Sys.getpid(), ")"), wait = FALSE)
        tryCatch(is.null(eval(call)), interrupt = function(signal) TRUE)
      },
      TRUE
    )
    list(
      was_interrupted,
      length(dir("/proc/self/task")) - thread_count,
      nobs(metatree(dist ~ speed, cars))
    )
  }
  result <- run_in_new_process(interrupt_long_calls, start_process = function(...) {
    callr::r(..., timeout = 120)
  })
  expect_identical(result, list(rep(TRUE, 3), 0L, 50L))
})
