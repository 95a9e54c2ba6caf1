update_sequentially <- function(model, ...) Reduce(update_posterior, list(...), model)
get_beta_parameters <- function(model) c(model$a, model$b)

test_that("data common to the history of several shards count once", {
  common_post <- update_sequentially(beta_bernoulli(1, 1), rep(0:1, 50))
  successes <- rep(1, 10)
  shard <- update_sequentially(common_post, successes)
  expect_equal(
    get_beta_parameters(merge_posteriors(shard, update_sequentially(common_post, successes))),
    c(71, 51)
  )
  expect_equal(get_beta_parameters(merge_posteriors(shard, shard)), c(71, 51))
  expect_equal(get_beta_parameters(merge_posteriors(common_post, shard)), c(61, 51))
  expect_equal(get_beta_parameters(merge_posteriors(beta_bernoulli(1, 1), shard)), c(61, 51))
  expect_equal(
    get_beta_parameters(merge_posteriors(
      update_sequentially(common_post, successes[0]),
      update_sequentially(common_post, successes[0])
    )),
    c(51, 51)
  )
  expect_equal(nobs(merge_posteriors(shard, update_sequentially(common_post, 1, 0, 1))), 113)
  expect_equal(
    get_beta_parameters(merge_posteriors(shard, posterior_path(common_post, 0:1)[[1]])),
    c(61, 52)
  )
  saved <- unserialize(serialize(shard, NULL, ascii = TRUE))
  expect_equal(
    get_beta_parameters(merge_posteriors(saved, update_sequentially(common_post, 0))),
    c(61, 52)
  )
})

test_that("independent shards with equal first rows count in full", {
  prior <- beta_bernoulli(1, 1)
  expect_equal(
    get_beta_parameters(merge_posteriors(
      update_sequentially(prior, 1, 1, 0),
      update_sequentially(prior, 1, 1, 1)
    )),
    c(6, 2)
  )
})

test_that("any graph of updates and merges gives the posterior of all its rows", {
  withr::local_seed(1)
  data <- simulate_mixed_data(400)
  for (case in list(
    list(niw_lm(0, 1, 4, 1), cbind(y, z) ~ a + f),
    list(dirichlet_categorical(1), class ~ 1),
    list(gamma_poisson(1, 1), count ~ offset(log(a)))
  )) {
    update_with_rows <- function(model, rows) update_posterior(model, data[rows, ], case[[2]])
    pool <- list(list(model = update_with_rows(case[[1]], 1:3), rows = 1:3))
    for (step in 1:25) {
      parents <- pool[sample(length(pool), min(length(pool), sample(3, 1)))]
      rows <- 3 * step + 1:3
      model <- update_with_rows(merge_posteriors(lapply(parents, `[[`, "model")), rows)
      pool <- c(
        pool,
        list(list(model = model, rows = unique(c(extract_field(parents, "rows"), rows))))
      )
    }
    for (item in pool[c(10, 26)]) {
      expect_equal(unlist(item$model), unlist(update_with_rows(case[[1]], item$rows)))
    }
    expect_equal(
      unlist(merge_posteriors(lapply(pool, `[[`, "model"))),
      unlist(update_with_rows(case[[1]], 1:78))
    )
  }
})

test_that("long update sequences keep a bounded history, and merge exactly or raise an error", {
  update_repeatedly <- function(model, row_count) Reduce(update_posterior, rep(1, row_count), model)
  short_post <- update_repeatedly(beta_bernoulli(1, 1), 3)
  long_post <- update_repeatedly(short_post, 97)
  expect_lt(length(get_history(long_post)), 50)
  expect_equal(merge_posteriors(long_post, update_repeatedly(short_post, 60))$a, 161)
  expect_equal(
    merge_posteriors(update_repeatedly(long_post, 2), update_repeatedly(long_post, 60))$a,
    163
  )
  expect_metatrees_error(
    merge_posteriors(update_repeatedly(long_post, 60), update_repeatedly(long_post, 60)),
    "diverged too long ago"
  )
})

test_that("an update on continuous data is reproducible", {
  compute_posterior <- function() update_posterior(niw(0, 1, 4, 1), faithful)
  expect_true(identical(compute_posterior(), compute_posterior()))
  expect_true(all.equal(
    compute_posterior(),
    update_sequentially(niw(0, 1, 4, 1), faithful[1:2, ], faithful[-(1:2), ])
  ))
})

test_that("shards with different responses or terms raise errors", {
  prior <- normal_gamma_lm(0, 1, 1, 1)
  data <- simulate_mixed_data()
  merge_with_formulas <- function(first_formula, second_formula) {
    merge_posteriors(
      update_posterior(prior, data[1:40, ], first_formula),
      update_posterior(prior, data[41:80, ], second_formula)
    )
  }
  expect_metatrees_error(
    merge_with_formulas(duration ~ a, log(duration) ~ a),
    "share the first one's response"
  )
  expect_metatrees_error(merge_with_formulas(y ~ a, z ~ a), "response")
  expect_metatrees_error(merge_with_formulas(scale(y) ~ a, scale(y) ~ a), "response")
  expect_metatrees_error(merge_with_formulas(y ~ poly(a, 2), y ~ poly(a, 2)), "terms")
  make_power_formula <- function(exponent) y ~ I(a^exponent)
  expect_metatrees_error(
    merge_with_formulas(make_power_formula(2), make_power_formula(3)),
    "constants"
  )
  expect_equal(
    merge_with_formulas(make_power_formula(2), make_power_formula(2)),
    update_posterior(prior, data, make_power_formula(2))
  )
  fit_rate <- function(...) update_posterior(gamma_poisson(1, 1), ...)
  expect_metatrees_error(
    merge_posteriors(fit_rate(data, count ~ 1), fit_rate(data, count ~ offset(b))),
    "terms"
  )
  expect_metatrees_error(
    merge_posteriors(fit_rate(data$count), fit_rate(data, I(2 * count) ~ 1)),
    "response"
  )
  expect_equal(nobs(merge_posteriors(fit_rate(data$count), fit_rate(data, count ~ 1))), 160)
})

test_that("shards in different time units are converted", {
  hour_data <- transform(
    simulate_mixed_data(),
    duration = as.difftime(duration, units = "hours"),
    a = as.difftime(a, units = "hours")
  )
  minute_data <- transform(
    hour_data,
    duration = `units<-`(duration, "mins"),
    a = `units<-`(a, "mins")
  )
  merge_across_units <- function(prior, formula) {
    merge_posteriors(
      update_posterior(prior, hour_data[1:30, ], formula),
      update_posterior(prior, minute_data[31:80, ], formula)
    )
  }
  cases <- list(
    list(gamma_exponential(1, 1), duration ~ 1),
    list(normal_gamma(0, 1, 1, 1), duration ~ 1),
    list(normal_gamma_lm(0, 1, 1, 1), duration ~ a * f + b)
  )
  if (rlang::is_installed("survival")) {
    cases <- c(cases, list(list(gamma_exponential(1, 1), survival::Surv(duration, flag) ~ 1)))
  }
  for (case in cases) {
    expect_equal(
      merge_across_units(case[[1]], case[[2]]),
      update_posterior(case[[1]], hour_data, case[[2]])
    )
  }
  regression_case <- cases[[3]]
  expect_equal(
    residuals(merge_across_units(regression_case[[1]], regression_case[[2]])),
    residuals(update_posterior(regression_case[[1]], hour_data, regression_case[[2]]))
  )
  expect_metatrees_error(merge_across_units(regression_case[[1]], y ~ log(as.numeric(a))), "units")
})

test_that("shards with different status codings raise an error", {
  skip_if_not_installed("survival")
  shards <- split(survival::lung, survival::lung$status)
  merge_with_formulas <- function(formula) {
    merge_posteriors(lapply(
      shards,
      update_posterior,
      prior = gamma_exponential(1, 1),
      formula = formula
    ))
  }
  expect_metatrees_error(merge_with_formulas(survival::Surv(time, status) ~ 1), "status == 2")
  expect_equal(merge_with_formulas(survival::Surv(time, status == 2) ~ 1)$shape, 166)
})
