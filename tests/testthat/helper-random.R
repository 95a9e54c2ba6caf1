# Functions that draw responses of many distributions from a `signal` near zero.
response_generators <- list(
  zero_inflated = function(signal) {
    rbinom(length(signal), 1, plogis(signal)) * rgamma(length(signal), 2, exp(-signal / 2))
  },
  capped = function(signal) pmin(signal + rnorm(length(signal)), 1),
  proportion = function(signal) pmin(pmax(0.5 + (signal + rnorm(length(signal))) / 4, 0), 1),
  rating = function(signal) pmin(pmax(round(3 + signal + rnorm(length(signal))), 1), 5),
  skewed = function(signal) rlnorm(length(signal), signal),
  outlier = function(signal) replace(signal + rnorm(length(signal)), 2, 1e6),
  counts = function(signal) rnbinom(length(signal), 1.5, mu = exp(2 + signal)),
  censored = function(signal) {
    event_time <- rweibull(length(signal), 2, exp(signal / 2))
    censoring_time <- rexp(length(signal), 0.3)
    survival::Surv(pmin(event_time, censoring_time), event_time <= censoring_time)
  },
  ordinal = function(signal) {
    cut(signal + rlogis(length(signal)), c(-Inf, -1, 0, 1, Inf), ordered_result = TRUE)
  },
  binomial = function(signal) {
    trials <- sample(20, length(signal), TRUE)
    successes <- rbinom(length(signal), trials, plogis(signal + rnorm(length(signal), sd = 0.5)))
    cbind(successes, failures = trials - successes)
  }
)

# Fits `model_name` to a response from the named generator. `seed` determines the row count, units,
# weights and folds.
fit_random_model <- function(model_name, generator_name, seed) {
  withr::local_seed(seed)
  row_count <- sample(c(12, 60, 250), 1)
  data <- data.frame(
    a = runif(row_count),
    b = rnorm(row_count),
    id = sample(8, row_count, TRUE),
    day = seq_len(row_count)
  )
  data$y <- response_generators[[generator_name]](2 * (data$a > 0.5) + data$b / 2 - 1)
  if (!generator_name %in% c("counts", "censored", "ordinal", "binomial")) {
    data$y <- data$y * 10^sample(-6:6, 1)
  }
  data$b[runif(row_count) < 0.1] <- NA
  extra_arguments <- list(
    weights = list(NULL, sample(0:3, row_count, TRUE), rexp(row_count) / row_count)[[sample(3, 1)]],
    leaf = switch(generator_name, counts = "poisson", binomial = "binomial")
  )
  if (model_name == "metaforest" && row_count > 12) {
    extra_arguments <- c(
      extra_arguments,
      list(NULL, list(groups = data$id), list(time = data$day))[[sample(3, 1)]]
    )
  }
  suppressMessages(do.call(
    fit_functions[[model_name]],
    c(list(y ~ a + b, data, seed = seed), extra_arguments)
  ))
}

# Checks the identities between the cdf, quantiles, draws, regions and scores of a univariate
# distribution, which may have point masses and bounds.
expect_consistent_distribution <- function(pred, seed) {
  probs <- (1:1000 - 0.5) / 1000
  quantiles <- c(quantile(pred, probs))
  expect_true(all(is.finite(quantiles)) && !is.unsorted(quantiles))
  epsilon <- 1e-9 * (abs(quantiles) + quantiles[900] - quantiles[100]) + 1e-300
  expect_true(all(
    cdf(pred, quantiles + epsilon) >= probs - 1e-7 & cdf(pred, quantiles - epsilon) <= probs + 1e-7
  ))

  draws <- c(simulate(pred, 4000, seed))
  expect_near(ecdf(draws)(quantiles), cdf(pred, quantiles), 0.04)
  support_limits <- quantile(pred, 0:1)
  expect_true(all(draws >= support_limits[1] & draws <= support_limits[2]))

  region <- hd_region(pred, 0.8)
  expect_gte(sum(region$mass), 0.8 - 1e-3)
  expect_near(mean(covers(region, draws)), sum(region$mass), 0.03)
  expect_true(all(region$lower >= support_limits[1] & region$upper <= support_limits[2]))

  y <- quantiles[700]
  scores <- assess(pred, y)
  expect_equal(scores$log_density, density(pred, y, log = TRUE))
  # The grid omits the far tails, so the pinball loss is a lower bound on the CRPS.
  pinball_crps <- 2 * mean((y - quantiles) * (probs - (y < quantiles)))
  expect_gte(scores$crps, 0.99 * pinball_crps)
  if (quantiles[1000] - quantiles[1] < 100 * pinball_crps) {
    expect_lte(scores$crps, 1.02 * pinball_crps)
  }
}

# The corresponding identities for a distribution over ordered classes.
expect_consistent_ordinal_distribution <- function(pred, seed) {
  class_probabilities <- probabilities(pred)[1, ]
  classes <- names(class_probabilities)
  expect_true(all(class_probabilities > 0))
  expect_equal(sum(class_probabilities), 1)
  expect_close(cdf(pred, grid = classes), cumsum(class_probabilities))
  draws <- factor(simulate(pred, 4000, seed), classes)
  expect_near(proportions(table(draws)), class_probabilities, 0.04)
  region <- hd_region(pred, 0.8)
  expect_gte(sum(region$mass), 0.8)
  expect_close(region$mass, class_probabilities[as.character(region$class)])
}
