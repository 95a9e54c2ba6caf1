# Student t mixtures with point masses and bounds, compared with pt() and numerical quadrature.

make_stored_mixture <- function(mixture, ...) {
  mixtures <- list(
    component_type = "student",
    width = 3L,
    weight = as.double(mixture$weight),
    parameters = as.double(rbind(mixture$df, mixture$centre, mixture$scale^2)),
    ends = length(mixture$weight),
    point_mass_values = as.double(mixture$values),
    point_mass_probabilities = as.double(mixture$masses),
    point_mass_ends = length(mixture$values),
    bounds = mixture$bounds %||% c(-Inf, Inf)
  )
  if (!is.null(mixture$support_points)) {
    mixtures <- discretize_mixtures_cpp(
      mixtures,
      mixture$support_points,
      mixture$unseen_value_probability
    )
  }
  view <- list(kind = "stored", mixtures = mixtures, ...)
  new_predictive(view, 1, list(type = "continuous", label = "y"))
}

# The exact cdf. It uses log probabilities of the smaller tail to avoid cancellation.
compute_exact_cdf <- function(mixture, y) {
  continuous_cdf <- 0
  for (component in seq_along(mixture$weight)) {
    tail_sign <- if (mixture$centre[component] < mixture$bounds[1]) -1 else 1
    compute_log_tail <- function(x) {
      pt(
        tail_sign * (x - mixture$centre[component]) / mixture$scale[component],
        mixture$df[component],
        log.p = TRUE
      )
    }
    log_tails_at_bounds <- compute_log_tail(mixture$bounds)
    rescale_tail <- function(x) exp(x - max(log_tails_at_bounds))
    tail_at_y <- rescale_tail(compute_log_tail(pmin(pmax(y, mixture$bounds[1]), mixture$bounds[2])))
    continuous_cdf <- continuous_cdf +
      mixture$weight[component] *
        (tail_at_y - rescale_tail(log_tails_at_bounds[1])) /
        diff(rescale_tail(log_tails_at_bounds))
  }
  continuous_cdf + vapply(y, function(y) sum(mixture$masses[mixture$values <= y]), 1)
}

draw_random_mixture <- function(is_extreme) {
  component_count <- sample(6, 1)
  bounds <- list(c(-Inf, Inf), c(0, Inf), c(-Inf, 1), c(0, 1))[[sample(4, 1)]]
  values <- sort(sample(c(0, 0.25, 0.3, 1), sample(0:3, 1)))
  probabilities <- proportions(sample(3, component_count + length(values), TRUE))
  list(
    weight = probabilities[1:component_count],
    df = sample(c(if (is_extreme) c(1, 2), 4, 7, 100, 1e5), component_count, TRUE),
    centre = rnorm(component_count, 0.5, if (is_extreme) 10^runif(component_count, 0, 2) else 1),
    scale = 10^runif(component_count, if (is_extreme) -3 else -1, 0.5),
    values = values,
    masses = probabilities[-(1:component_count)],
    bounds = bounds
  )
}

test_that("quantiles invert the cdf of narrow, distant, truncated components and point masses", {
  withr::local_seed(1)
  probs <- c(1e-6, 1:23 / 24, 1 - 1e-6)
  errors <- replicate(300, {
    mixture <- draw_random_mixture(TRUE)
    pred <- make_stored_mixture(mixture)
    quantiles <- quantile(pred, probs)[1, ]
    epsilon <- 1e-15 * abs(quantiles) + 1e-300
    c(
      max(
        probs - compute_exact_cdf(mixture, quantiles + epsilon),
        compute_exact_cdf(mixture, quantiles - epsilon) - probs
      ),
      max(abs(cdf(pred, quantiles) - compute_exact_cdf(mixture, quantiles))),
      any(quantiles < mixture$bounds[1] | quantiles > mixture$bounds[2])
    )
  })
  expect_lt(max(errors), 1e-6)
})

test_that("regions have mass `level` and equal density at their endpoints", {
  withr::local_seed(2)
  errors <- replicate(200, {
    mixture <- draw_random_mixture(runif(1) < 0.5)
    pred <- make_stored_mixture(mixture)
    level <- sample(c(0.5, 0.9, 0.99), 1)
    region <- hd_region(pred, level)
    lower_point_mass <- vapply(
      region$lower,
      function(y) sum(mixture$masses[mixture$values == y]),
      1
    )
    mass <- compute_exact_cdf(mixture, region$upper) -
      compute_exact_cdf(mixture, region$lower) +
      lower_point_mass
    endpoints <- setdiff(c(region$lower, region$upper), c(mixture$values, mixture$bounds))
    endpoint_log_densities <- density(pred, endpoints, log = TRUE)
    probe_values <- setdiff(quantile(pred, ppoints(200)), mixture$values)
    outside_log_densities <- density(pred, probe_values[!covers(region, probe_values)], log = TRUE)
    c(
      max(abs(mass - region$mass)),
      if (sum(mixture$masses) < level) abs(sum(mass) - level) else level - sum(mass),
      if (length(endpoints) > 0) {
        max(endpoint_log_densities, outside_log_densities) - min(endpoint_log_densities)
      } else {
        0
      }
    )
  })
  expect_lt(max(errors[1:2, ]), 1e-6)
  expect_lt(max(errors[3, ]), 1e-3)
})

test_that("moments, scores and draws agree with the cdf", {
  withr::local_seed(3)
  for (i in 1:25) {
    mixture <- draw_random_mixture(FALSE)
    pred <- make_stored_mixture(mixture)
    y <- rnorm(1, 0.5)
    breakpoints <- sort(unique(c(
      -Inf,
      Inf,
      y,
      mixture$values,
      mixture$bounds,
      quantile(pred, c(0.1, 0.5, 0.9))
    )))
    integrate_piecewise <- function(integrand) {
      integrate_segment <- function(lower, upper) {
        integrate(integrand, lower, upper, rel.tol = 1e-8, stop.on.error = FALSE)$value
      }
      sum(mapply(integrate_segment, head(breakpoints, -1), breakpoints[-1]))
    }
    compute_cdf_residual <- function(x) (x >= y) - compute_exact_cdf(mixture, x)
    expect_equal(mean(pred), y + integrate_piecewise(compute_cdf_residual), tolerance = 1e-6)
    second_moment <- integrate_piecewise(function(x) 2 * (x - y) * compute_cdf_residual(x))
    expect_equal(
      variance(pred),
      second_moment - integrate_piecewise(compute_cdf_residual)^2,
      tolerance = 1e-4
    )
    expect_equal(
      assess(pred, y)$crps,
      integrate_piecewise(function(x) compute_cdf_residual(x)^2),
      tolerance = 1e-5
    )
    expect_equal(
      exp(evaluate_predictive(pred, "log_survival", cbind(y))[1]),
      1 - compute_exact_cdf(mixture, y),
      tolerance = 1e-7
    )
    probe_values <- c(mixture$values, y)
    expect_lt(
      max(abs(
        ecdf(simulate(pred, 4000, seed = i))(probe_values) -
          compute_exact_cdf(mixture, probe_values)
      )),
      0.035
    )
  }
})

test_that("a component far outside the bounds concentrates at the nearer bound", {
  pred <- make_stored_mixture(list(
    weight = 1,
    df = Inf,
    centre = -1e4,
    scale = 1,
    bounds = c(0, Inf)
  ))
  expect_equal(
    quantile(pred, c(0.1, 0.9))[1, ],
    qexp(c(0.1, 0.9), 1e4),
    tolerance = 1e-6,
    ignore_attr = TRUE
  )
  expect_equal(density(pred, 1e-4, log = TRUE), dexp(1e-4, 1e4, log = TRUE))
  expect_equal(1e4 * sqrt(variance(pred)), 1, tolerance = 1e-3)
  expect_gte(min(simulate(pred, 20)), 0)
  normal <- make_stored_mixture(list(weight = 1, df = Inf, centre = 0, scale = 1))
  expect_equal(evaluate_predictive(normal, "log_survival", cbind(60))[1], pnorm(-60, log.p = TRUE))
})

zero_inflated_mixture <- list(weight = 0.4, df = 5, centre = 6, scale = 1, values = 0, masses = 0.6)

test_that("a point mass has its own probability, region interval and PIT", {
  pred <- make_stored_mixture(zero_inflated_mixture)
  expect_equal(density(pred, c(0, 6)), c(0.6, 0.4 * dt(0, 5)))
  expect_equal(
    hd_region(pred, 0.5)[-1],
    data.frame(lower = 0, upper = 0, mass = 0.6),
    ignore_attr = TRUE
  )
  expect_equal(hd_region(pred, 0.8)$upper, c(0, 6 + qt(0.75, 5)))
  expect_equal(assess(pred, 0)$pit, 0.3 + 0.4 * pt(-6, 5))
  expect_metatrees_error(probabilities(pred), "only a few values")
  expect_s3_class(ggplot2::ggplot_build(autoplot(pred)), "ggplot_built")
})

test_that("each support point gets the mass of the values nearest to it", {
  mixture <- list(
    weight = c(0.7, 0.3),
    df = c(5, 30),
    centre = c(2, 4),
    scale = c(0.6, 0.3),
    unseen_value_probability = 0
  )
  mixture$bounds <- c(-Inf, Inf)
  compute_exact_masses <- function(support_points) {
    diff(c(0, compute_exact_cdf(mixture, support_points[-1] - diff(support_points) / 2), 1))
  }
  rating <- make_stored_mixture(c(mixture, list(support_points = 1:5)))
  expect_equal(probabilities(rating), rbind(setNames(compute_exact_masses(1:5), 1:5)))
  expect_equal(
    hd_region(rating, 0.75)[2:3],
    data.frame(lower = c(1, 4), upper = c(2, 4)),
    ignore_attr = TRUE
  )
  expect_type(distributional::generate(as_distribution(rating), 3)[[1]], "integer")
  expect_s3_class(ggplot2::ggplot_build(autoplot(rating)), "ggplot_built")
  support_points <- -200:399 / 10
  fine_grid <- make_stored_mixture(c(mixture, list(support_points = support_points)))
  masses <- probabilities(fine_grid)[1, ]
  expect_true(all(masses > 0))
  expect_lt(
    sum(compute_exact_masses(support_points) * log(compute_exact_masses(support_points) / masses)),
    1e-4
  )
  expect_lt(max(abs(log(compute_exact_masses(support_points) / masses))), 0.3)
  expect_identical(density(fine_grid, 0.1 + 0.2), density(fine_grid, 0.3))
})

test_that("transforms apply to point masses and bounds", {
  mixture <- list(weight = 0.8, df = 4, centre = 9, scale = 1, values = log(50000), masses = 0.2)
  mixture$bounds <- c(-Inf, log(50000))
  pred <- make_stored_mixture(mixture, transform = "log")
  expect_identical(unname(quantile(pred, c(0.9, 1))[1, ]), c(50000, 50000))
  expect_equal(density(pred, 50000), 0.2)
  compute_survival <- function(y) 1 - compute_exact_cdf(mixture, log(y))
  expect_equal(mean(pred), integrate(compute_survival, 0, 50000, rel.tol = 1e-9)$value)
  expect_equal(sum(hd_region(pred, 0.9)$mass), 0.9)
})

test_that("a forest's lognormal means are finite and sum to the observed total", {
  withr::local_seed(4)
  data <- data.frame(x = runif(1500))
  data$price <- rlnorm(1500, 3 + 2 * data$x, 0.6)
  fit <- metaforest(log(price) ~ x, data, trees = 20, seed = 1)
  pred <- predictive(fit, data, scale = "response")
  expect_equal(sum(mean(pred)), sum(data$price), tolerance = 0.05)
  probs <- c(0.01, 0.5, 0.999)
  expect_equal(quantile(pred[1:5], probs), exp(quantile(predictive(fit, data[1:5, ]), probs)))
  quantiles <- quantile(pred[1], ppoints(2e4))[1, ]
  expect_equal(mean(pred[1]), mean(quantiles), tolerance = 2e-3)
  expect_equal(variance(pred[1]), var(quantiles), tolerance = 0.2)
  expect_equal(
    assess(pred[1], 50)$crps,
    2 * mean(((50 < quantiles) - ppoints(2e4)) * (quantiles - 50)),
    tolerance = 1e-3
  )
  expect_equal(sum(hd_region(pred[1], 0.9995)$mass), 0.9995)
})

test_that("a square-root transform is inverted for the gamma-exponential model", {
  data <- data.frame(w = (1:40 / 10)^2)
  post <- update_posterior(gamma_exponential(1, 1), data, sqrt(w) ~ 1)
  for (target in c("observation", "mean")) {
    sqrt_pred <- predictive(post, of = target)
    pred <- predictive(post, scale = "response", of = target)
    expect_equal(quantile(pred), quantile(sqrt_pred)^2)
    expect_equal(mean(pred), variance(sqrt_pred) + mean(sqrt_pred)^2)
    expect_equal(density(pred, 4), density(sqrt_pred, 2) / 4)
    expect_equal(sum(hd_region(pred, 0.9)$mass), 0.9)
  }
})

test_that("a censoring time in the far tail has an exact log score", {
  skip_if_not_installed("survival")
  pred <- predictive(gamma_exponential(1000, 1000))
  expect_equal(assess(pred, survival::Surv(40, 0))$log_density, -1000 * log1p(0.04))
})

test_that("medians are accurate when large weights make a meta-tree's components narrow", {
  withr::local_seed(5)
  data <- data.frame(x1 = runif(300), x2 = runif(300))
  data$y <- 10 * sin(3 * data$x1 * data$x2) + rnorm(300)
  fit <- fit_functions$metatree(
    y ~ .,
    data,
    leaf = normal_gamma_lm(5, 0.01, 1, 1),
    weights = rep(100, 300)
  )
  pred <- predictive(fit, data.frame(x1 = runif(500), x2 = runif(500)))
  expect_near(cdf(pred, median(pred)), rep(0.5, 500), 1e-9)
})
