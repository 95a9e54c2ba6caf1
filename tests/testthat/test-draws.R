test_that("every as_draws format applies its arguments", {
  skip_if_not_installed("posterior")
  regression <- update_posterior(normal_gamma_lm(0, 1, 1, 1), cars, dist ~ speed)
  models <- c(
    lapply(fit_functions, function(fit_function) fit_function(dist ~ speed, cars)),
    list(regression)
  )
  for (format in c("df", "matrix", "array", "list", "rvars")) {
    convert_draws <- getExportedValue("posterior", paste0("as_draws_", format))
    get_draw_matrix <- function(...) matrix(posterior::as_draws_matrix(convert_draws(...)), 7)
    for (model in models) {
      pred <- predictive(model, cars[c(1, 50), ])
      expected <- t(simulate(pred, 7, seed = 1))
      expect_equal(
        get_draw_matrix(model, ndraws = 7, seed = 1, newdata = cars[c(1, 50), ]),
        expected
      )
      expect_equal(get_draw_matrix(pred, ndraws = 7, seed = 1), expected)
      expect_metatrees_error(convert_draws(model, new_data = cars), "Unknown argument")
    }
    expect_s3_class(convert_draws(models$metatree), paste0("draws_", format))
    expect_metatrees_error(convert_draws(models$metatree, ndraws = 7), "take no `ndraws`")
  }
})

test_that("rvars keep their dimensions for any variable names", {
  skip_if_not_installed("posterior")
  get_dimnames <- function(x) lapply(posterior::as_draws_rvars(x, ndraws = 5), dimnames)
  classes <- update_posterior(dirichlet_categorical(1), mtcars$cyl)
  expect_identical(get_dimnames(classes), list(prob = list(c("4", "6", "8"))))
  regression <- update_posterior(
    niw_lm(0, 1, 4, 1),
    mtcars,
    cbind(mpg, `y[1]` = hp) ~ poly(wt, 2) + cut(qsec, 2)
  )
  expect_identical(get_dimnames(regression)$coef, dimnames(regression$mean))
  draws <- posterior::as_draws_rvars(predictive(regression, mtcars[1:3, ]))
  expect_identical(lengths(draws), c(mpg = 3L, `y[1]` = 3L))
})

test_that("MCMC draws get a region for each variable", {
  skip_if_not_installed("posterior")
  withr::local_seed(1)
  values <- cbind(a = rnorm(400), b = rexp(400))
  expected <- hd_region(t(values), 0.8)
  expected$variable <- colnames(values)[expected$row]
  draws <- posterior::as_draws_matrix(values)
  for (format in c("matrix", "df", "array", "list", "rvars")) {
    convert_draws <- getExportedValue("posterior", paste0("as_draws_", format))
    expect_equal(hd_region(convert_draws(draws), 0.8), expected)
  }
  expect_equal(hd_region(structure(values, class = "mcmc"), 0.8), expected)
  expect_equal(hd_region(posterior::rvar(values), 0.8)$upper, expected$upper)
  expect_metatrees_error(hd_region(posterior::weight_draws(draws, 1:400)), "weighted draws")
})

test_that("p_loo is the log predictive density minus elpd_loo", {
  skip_if_not_installed("loo")
  leaf <- normal_gamma_lm(0, 0.01, 2, 200)
  splits <- list(tree_split("speed", 15), tree_split("speed", 22))
  for (structures in list(NULL, splits[1], splits)) {
    fit <- metatree(dist ~ speed, cars, leaf = leaf, structures = structures, seed = 1)
    result <- suppressWarnings(loo::loo(fit))
    pointwise <- result$pointwise
    expect_near(
      pointwise[, "p_loo"] + pointwise[, "elpd_loo"],
      assess(predictive(fit))$log_density,
      if (is.null(structures)) 0.01 else 1e-3
    )
    expect_equal(result$estimates[, "Estimate"], colSums(pointwise[, rownames(result$estimates)]))
    if (!is.null(structures)) {
      expect_silent(loo::loo(fit))
      expect_length(loo::pareto_k_ids(result), 0)
      expect_output(print(result), "All Pareto k estimates are good")
    }
  }
})

test_each_model("loo() uses the fit's predictive density", function(fit_model, family) {
  skip_if_not_installed("loo")
  model <- fit_model()
  if (inherits(model, "metaforest")) {
    return(expect_metatrees_error(loo::loo(model), "held_out"))
  }
  pointwise <- suppressWarnings(loo::loo(model))$pointwise
  expect_equal(
    pointwise[, "p_loo"] + pointwise[, "elpd_loo"],
    assess(predictive(model))$log_density
  )
  expect_gt(sum(pointwise[, "p_loo"]), 1)
})

test_that("loo() matches refitting for zero-inflated, skewed and discrete responses", {
  skip_if_not_installed("loo")
  skip_on_cran()
  withr::local_seed(1)
  data <- data.frame(a = runif(80))
  for (generator_name in c("zero_inflated", "skewed", "rating")) {
    data$y <- response_generators[[generator_name]](2 * (data$a > 0.5) - 1)
    fit_rows <- function(rows) {
      metatree(y ~ a, data[rows, ], structures = list(tree_split("a", 0.5)), seed = 1)
    }
    refitted <- sapply(1:80, function(i) assess(predictive(fit_rows(-i), data[i, ]))$log_density)
    expect_near(median(loo::loo(fit_rows(1:80))$pointwise[, "elpd_loo"] - refitted), 0, 0.06)
  }
})

test_that("two classes convert to a Bernoulli distribution", {
  for (formula in c(flag ~ a, factor(flag, labels = c("no", "yes")) ~ a)) {
    pred <- predictive(fit_functions$metatree(formula, simulate_mixed_data()))[1:4]
    success_probability <- probabilities(pred)[, 2]
    dist <- as_distribution(pred)
    expect_equal(
      c(mean(dist), variance(dist), cdf(dist, 0), density(dist, 1), quantile(dist, 0.4)),
      c(
        success_probability,
        success_probability * (1 - success_probability),
        1 - success_probability,
        success_probability,
        qbinom(0.4, 1, success_probability)
      )
    )
    expect_equal(density(dist, colnames(probabilities(pred))[2]), success_probability)
    expect_equal(
      distributional::parameters(dist)$p[[3]],
      c(1 - success_probability[3], success_probability[3])
    )
  }
})

test_that("a serialised distributional vector holds one copy of its fit", {
  pred <- predictive(fit_functions$metaforest(dist ~ speed, cars), cars[1:30, ])
  saved <- serialize(as_distribution(pred), NULL)
  expect_lt(length(saved), 1.3 * length(serialize(pred, NULL)))
  expect_equal(mean(unserialize(saved)[c(30, 2)]), mean(pred)[c(30, 2)])
})

test_that("a party object predicts every row from the fit's original columns", {
  skip_if_not_installed("partykit")
  data <- simulate_mixed_data(200)
  incomplete_data <- transform(
    data,
    a = replace(a, 1:30, NA),
    b = replace(b, 5:8, NA),
    f = replace(f, 31:45, NA)
  )
  for (case in list(
    list(I(5 * a * b + y / 9) ~ a * b, data),
    list(y ~ scale(a) + scale(b), data),
    list(y ~ poly(a, 2) + log(b + 9) + f, data),
    list(y ~ a + b + f, incomplete_data),
    list(class ~ a + ordered(f), transform(incomplete_data, f = as.character(f)))
  )) {
    fit <- fit_functions$metatree(
      case[[1]],
      case[[2]],
      leaf = if (case[[1]][[2]] != "class") "normal"
    )
    party <- partykit::as.party(fit)
    expect_gt(partykit::width(party), 1)
    expect_equal(unname(predict(party, case[[2]])), unname(predict(party)))
    expect_equal(unname(predict(party, case[[2]][c(40, 6), ])), unname(predict(party))[c(40, 6)])
    expect_length(predict(partykit::nodeprune(party, 2), case[[2]], type = "node"), 200)
  }
})
