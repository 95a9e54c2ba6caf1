# data-raw/saved-fits.R wrote the files under saved/. They are never rewritten.
for (file in list.files(test_path("saved"), "^format-[0-9]+[.]rds$", full.names = TRUE)) {
  test_that(paste("every model in", basename(file), "loads and reproduces its predictions"), {
    saved <- readRDS(file)
    expect_gte(length(saved$models), 23)
    for (name in names(saved$models)) {
      model <- saved$models[[name]]
      expect_close(summarise_predictions(model, saved$newdata), saved$answers[[name]], 1e-5)
      expect_output(print(model))
    }
    expect_identical(nobs(update_posterior(saved$models$metatree_linear, saved$newdata)), 43L)
    expect_close(mean(saved$predictive), saved$answers$metaforest_linear[, 1], 1e-5)
    expect_equal(saved$path[[3]]$mean, saved$path_mean)
  })
}

test_that("a new process predicts identically", {
  data <- simulate_mixed_data()
  shift <- 3
  rescale <- function(x) 2 * x + shift
  fits <- lapply(fit_functions, function(fit_function) {
    fit_function(y ~ rescale(a) + poly(b, 2) + f, data)
  })
  fits$regression <- update_posterior(normal_gamma_lm(0, 1, 1, 1), data, y ~ rescale(a) + f)
  file <- withr::local_tempfile()
  saveRDS(fits, file)
  compute_regions <- function(file, data) {
    lapply(readRDS(file), function(fit) hd_region(predictive(fit, data)))
  }
  expect_identical(run_in_new_process(compute_regions, file, data), compute_regions(file, data))
})

test_that("a fit does not retain its caller's objects", {
  fit_with_local_object <- function(local_object) fit_functions$metaforest(log(dist) ~ speed, cars)
  get_serialised_size <- function(x) length(serialize(x, NULL))
  expect_identical(
    get_serialised_size(fit_with_local_object(rnorm(1e5))),
    get_serialised_size(fit_with_local_object(1))
  )
})

# The recursive index of every non-empty numeric vector in a nested list.
find_numeric_paths <- function(x, path = integer()) {
  if (!is.list(x)) {
    return(if (is.numeric(x) && length(x) > 0) list(path))
  }
  do.call(c, lapply(seq_along(x), function(i) find_numeric_paths(x[[i]], c(path, i))))
}

test_each_model(
  "any modification of a fit is an error",
  families = c("linear", composite_families),
  function(fit_model, family) {
    fit <- fit_model()
    pred <- predictive(fit)[1]
    evaluate_statistic <- if (family == "ordinal") probabilities else mean
    modifications <- list(function(x) x[-1], function(x) replace(x, 1, 123456L), function(x) NULL)
    # Each modification raises two errors per vector, which is slow, so one family gets all three.
    if (family != "linear") {
      modifications <- modifications[2]
    }
    messages <- sapply(find_numeric_paths(fit$model), function(path) {
      sapply(modifications, function(modify) {
        fit$model[[path]] <- modify(fit$model[[path]])
        attr(pred, "sources")[[1]]$model <- fit$model
        c(
          tryCatch(predict(fit), error = conditionMessage)[1],
          tryCatch(evaluate_statistic(pred), error = conditionMessage)
        )
      })
    })
    expect_gt(length(messages), 200 * length(modifications) / 3)
    expect_match(messages, "edited or damaged")
  }
)

test_each_model(
  "a truncated or newer-format fit is an error",
  families = c("linear", composite_families),
  function(fit_model, family) {
    fit <- fit_model()
    for (removed_index in seq_along(fit$model)) {
      expect_metatrees_error(
        predict(replace(fit, "model", list(fit$model[-removed_index]))),
        "edited or damaged"
      )
    }
    expect_equal(predict(unserialize(serialize(fit, NULL, ascii = TRUE))), predict(fit))
    expect_metatrees_error(predict(structure(fit[1:2], class = class(fit))), "edited or damaged")
    fit$format <- format_version + 1L
    expect_metatrees_error(predict(fit), "later version.*Update the package")
  }
)

test_that("a corrupted conjugate model, path or predictive is an error", {
  post <- update_posterior(niw(c(3, 70), 1, 4, diag(2)), faithful)
  pred <- predictive(post)
  attr(post, "state")$statistics <- 1
  expect_metatrees_error(predictive(post), "edited or damaged")
  vctrs::field(pred, "row") <- 5L
  expect_error(mean(pred), "edited or damaged")
  path <- unclass(posterior_path(beta_bernoulli(1, 1), c(TRUE, FALSE)))
  path$rows$y[1] <- 1e9
  expect_metatrees_error(structure(path, class = "posterior_path")[[2]], "edited or damaged")
})
