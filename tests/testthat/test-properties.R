draw_random_predictive <- function(seed) {
  withr::local_seed(seed)
  family <- c("linear", "normal", "poisson", "exponential")[seed %/% 2 %% 4 + 1]
  data <- simulate_mixed_data(sample(c(8, 30, 150), 1), seed)
  data$y <- switch(
    sample(4, 1),
    data$y,
    data$y + sample(c(0, 8), nrow(data), TRUE),
    round(data$y),
    exp(2 * data$y)
  ) *
    10^runif(1, -6, 6)
  data$b[runif(nrow(data)) < 0.1] <- NA
  fit <- fit_family(fit_functions[[seed %% 2 + 1]], family, data)
  predictive(
    fit,
    data.frame(a = runif(1, -0.2, 1.2), b = sample(c(NA, rnorm(2)), 1), f = data$f[1])
  )
}

test_that("densities, cdfs, quantiles and regions agree on random fits", {
  for (seed in 1:48) {
    pred <- draw_random_predictive(seed)
    level <- c(0.5, 0.9, 0.99)[seed %% 3 + 1]
    region <- hd_region(pred, level)
    probs <- c(1e-4, 1:399 / 400, 1 - 1e-4)
    quantiles <- c(quantile(pred, probs))
    if (get_response(pred)$type == "counts") {
      mass <- density(pred, 0:max(quantiles))
      expect_near(cumsum(mass), cdf(pred, 0:max(quantiles)), 1e-9)
      expect_true(all(cdf(pred, quantiles) >= probs - 1e-12 & cdf(pred, quantiles - 1) < probs))
      expect_gte(sum(region$mass), level)
      expect_equal(
        sum(region$upper - region$lower + 1),
        which(cumsum(sort(mass, TRUE)) >= level)[1]
      )
      next
    }
    if (nrow(get_point_masses(pred)) > 0) {
      point_masses <- evaluate_predictive(pred, rep("mass", length(quantiles)), rbind(quantiles))
      expect_true(all(
        cdf(pred, quantiles) >= probs - 1e-9 & cdf(pred, quantiles) - point_masses <= probs + 1e-9
      ))
      expect_gte(sum(region$mass), level - 1e-8)
      next
    }
    expect_near(cdf(pred, quantiles), probs, 1e-9)
    expect_near(sum(cdf(pred, region$upper) - cdf(pred, region$lower)), level, 1e-8)
    grid <- sort(c(
      approx(quantiles, n = 2e4)$y,
      seq(quantiles[1], quantiles[length(quantiles)], length.out = 2e4)
    ))
    cell_widths <- diff(grid)
    densities <- density(pred, grid[-1] - cell_widths / 2)
    expect_near(sum(densities * cell_widths), 1 - 2e-4, 2e-3)
    density_order <- order(-densities)
    min_length <- sum(cell_widths[density_order][seq_len(which(
      cumsum(diff(cdf(pred, grid))[density_order]) >= level
    )[1])])
    expect_lte(sum(region$upper - region$lower), min_length * (1 + 1e-6))
    expect_gt(ks.test(cdf(pred, c(simulate(pred, 2000, seed))), "punif")$p.value, 1e-4)
  }
})

test_that("CRPS is the mean pinball loss", {
  for (seed in 1:8) {
    pred <- draw_random_predictive(seed)
    probs <- (1:4000 - 0.5) / 4000
    quantiles <- c(quantile(pred, probs))
    y <- quantiles[3000]
    expect_close(assess(pred, y)$crps, 2 * mean((y - quantiles) * (probs - (y < quantiles))), 2e-3)
  }
})

test_each_model(
  "results do not depend on the thread count or on forking",
  function(fit_model, family) {
    single_thread_fit <- fit_model(threads = 1)
    expect_identical(fit_model(threads = 2)$model, single_thread_fit$model)
    expect_false(identical(fit_model(seed = 2)$model, single_thread_fit$model))
    compute_outputs <- function() {
      list(
        summarise_predictions(single_thread_fit, NULL),
        simulate(single_thread_fit, 2, seed = 1),
        simulate(predictive(single_thread_fit), 2, seed = 1),
        hd_region(predictive(single_thread_fit)[1:3])
      )
    }
    expect_identical(
      withr::with_options(list(metatrees.threads = 1), compute_outputs()),
      compute_outputs()
    )
    expect_identical(
      withr::with_seed(1, fit_model(seed = NULL)$model),
      withr::with_seed(1, fit_model(seed = NULL)$model)
    )
    skip_on_os("windows")
    expect_identical(
      parallel::mclapply(1:2, function(i) fit_model()$model$id, mc.cores = 2),
      rep(list(single_thread_fit$model$id), 2)
    )
  }
)

for (model_name in names(fit_functions)) {
  for (generator_name in names(response_generators)) {
    test_that(
      paste(
        "a",
        model_name,
        "of",
        generator_name,
        "responses is self-consistent with any weights and folds"
      ),
      {
        skip_if(generator_name == "censored" && !rlang::is_installed("survival"))
        for (seed in 10 * match(generator_name, names(response_generators)) + 1:2) {
          fit <- fit_random_model(model_name, generator_name, seed)
          newdata <- data.frame(a = c(0.2, 1.1), b = c(0, NA))
          pred <- if (generator_name == "binomial") {
            predictive(fit, newdata, size = 30)
          } else {
            predictive(fit, newdata)
          }
          if (generator_name == "ordinal") {
            expect_consistent_ordinal_distribution(pred[seed %% 2 + 1], seed)
          } else {
            expect_consistent_distribution(pred[seed %% 2 + 1], seed)
          }
          if (generator_name == "censored") {
            medians <- median(pred)
            log_survival <- assess(pred, survival::Surv(medians, c(0, 0)))$log_density
            expect_near(log_survival, log(1 - cdf(pred, medians)), 1e-6)
          }
        }
      }
    )
  }
}

test_each_model(
  "an extreme predictor value gives a finite distribution",
  families = composite_families,
  function(fit_model, family) {
    model <- fit_model(predictors = quote(b))
    pred <- predictive(model, data.frame(b = c(1e9, 1e160, -1e308)))
    expect_true(all(is.finite(if (family == "ordinal") probabilities(pred) else quantile(pred))))
    expect_setequal(hd_region(pred)$row, 1:3)
  }
)

test_that("an extreme predictor value gives a distribution or an error", {
  data <- transform(simulate_mixed_data(), rating = pmin(pmax(round(y), -1), 2), zeros = pmax(y, 0))
  extreme_data <- data.frame(b = c(1e9, 1e160, -1e308))
  for (fit_function in fit_functions) {
    for (formula in c(y ~ b, rating ~ b, zeros ~ b)) {
      pred <- predictive(fit_function(formula, data), extreme_data)
      expect_true(all(is.finite(quantile(pred))))
      expect_setequal(hd_region(pred)$row, 1:3)
    }
  }
  regression <- update_posterior(normal_gamma_lm(0, 1, 1, 1), data, y ~ b)
  expect_metatrees_error(predictive(regression, extreme_data), "b is too large to square: row 2")
})
