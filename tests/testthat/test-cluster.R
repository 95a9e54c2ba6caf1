local_cluster <- function(frame = parent.frame()) {
  skip_on_cran()
  skip_if_not_installed("future")
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
  cluster <- parallel::makePSOCKcluster(2)
  previous_plan <- future::plan(future::cluster, workers = cluster)
  withr::local_options(metatrees.future = TRUE, .local_envir = frame)
  withr::defer(envir = frame, {
    for (i in 1:2) {
      try(parallel::stopCluster(cluster[i]), silent = TRUE)
    }
    future::plan(previous_plan)
  })
  cluster
}

test_that("two workers give the same fit as the local process, for every family", {
  fit_all_models <- function() {
    sapply(names(fit_functions), simplify = FALSE, function(model_name) {
      families <- list_supported_families(model_name)
      lapply(families, fit_family, fit_function = fit_functions[[model_name]])
    })
  }
  local_fits <- fit_all_models()
  cluster <- local_cluster()
  expect_identical(fit_all_models(), local_fits)
  expect_identical(
    parallel::clusterEvalQ(cluster, isNamespaceLoaded("metatrees")),
    list(TRUE, TRUE)
  )
})

test_that("a killed worker gives a clear error, and R stays usable", {
  skip_on_os("windows")
  cluster <- local_cluster()
  parallel::clusterEvalQ(cluster[1], {
    trace(
      "run_learner_tasks_cpp",
      quote(tools::pskill(Sys.getpid(), tools::SIGKILL)),
      where = asNamespace("metatrees")
    )
  })
  expect_metatrees_error(metaforest(dist ~ speed, cars), "worker of the future plan failed or died")
  withr::local_options(metatrees.future = FALSE)
  expect_identical(nobs(metaforest(dist ~ speed, cars)), 50L)
})

test_that("shard posteriors from workers merge, counting the prior once", {
  cluster <- local_cluster()
  data <- simulate_mixed_data()
  cases <- list(
    list(niw_lm(1, 2, 4, 1), cbind(y, z) ~ a + f),
    list(normal_gamma(1, 2, 2, 1), y ~ 1),
    list(dirichlet_categorical(2), class ~ 1),
    list(gamma_poisson(2, 3), count ~ offset(log(a)))
  )
  for (case in cases) {
    shards <- parallel::parLapply(
      cluster,
      split(data, 1:4),
      update_posterior,
      prior = case[[1]],
      formula = case[[2]]
    )
    expect_close(
      unlist(merge_posteriors(shards)),
      unlist(update_posterior(case[[1]], data, case[[2]])),
      unit = 1
    )
  }
  expect_metatrees_error(
    merge_posteriors(gamma_poisson(1, 1), gamma_poisson(2, 1)),
    "does not share"
  )
})

test_that("workers predict many rows as the local process does, and few rows stay local", {
  data <- simulate_mixed_data()
  fit <- metaforest(y ~ a + f, data, trees = 5, seed = 1)
  joint_fit <- metaforest(cbind(y, z) ~ a + f, data, trees = 5, seed = 1)
  rlang::env_binding_unlock(asNamespace("metatrees"), "min_distributed_row_count")
  rlang::local_bindings(min_distributed_row_count = 20, .env = asNamespace("metatrees"))
  # Missing and reordered elements separate the positions, which key the draws, from the rows.
  pred <- predictive(fit, data)[c(NA, rev(seq_len(nrow(data))))]
  y <- c(0, rev(data$y))
  evaluate_all_queries <- function() {
    list(
      intervals = predict(fit, data, interval = "prediction"),
      regions = hd_region(pred),
      scores = assess(pred[-1], y[-1]),
      cdf = evaluate_predictive(pred, "cdf", cbind(y)),
      draws = evaluate_predictive(pred, rep("draw", 2), seed = 1),
      joint_draws = evaluate_joint_predictive(predictive(joint_fit, data), "draw", 2, seed = 1)
    )
  }
  local_results <- evaluate_all_queries()
  cluster <- local_cluster()
  is_package_loaded <- function() {
    unlist(parallel::clusterEvalQ(cluster, isNamespaceLoaded("metatrees")))
  }

  predict(fit, data[1:19, ])
  expect_identical(is_package_loaded(), c(FALSE, FALSE))
  expect_identical(evaluate_all_queries(), local_results)
  expect_identical(is_package_loaded(), c(TRUE, TRUE))
})

test_that("nested, rolling-origin and shared folds give the same forest on workers", {
  set.seed(1)
  data <- data.frame(a = runif(400), t = 1:400, id = rep(1:20, 20))
  data$y <- sin(6 * data$a) + rnorm(20)[data$id] + rnorm(400, sd = 0.3)
  fit_forests <- function() {
    list(
      metaforest(y ~ a, data[1:40, ], seed = 1),
      metaforest(y ~ a + t, data[1:120, ], time = t, groups = id, seed = 1),
      metaforest(y > 0 ~ a, data, seed = 1)
    )
  }
  local_fits <- fit_forests()
  cluster <- local_cluster()
  parallel::clusterEvalQ(cluster, {
    trace(
      "fit_folds_cpp",
      quote(options(test.has_fitted_folds = TRUE)),
      where = asNamespace("metatrees"),
      print = FALSE
    )
  })
  expect_identical(lapply(fit_forests(), `[[`, "model"), lapply(local_fits, `[[`, "model"))
  expect_true(any(unlist(parallel::clusterEvalQ(cluster, getOption("test.has_fitted_folds")))))
})
