# Checks the log evidence and each one-step predictive, and that batch, sequential, merged and
# weighted updates give the same posterior, which it returns.
expect_updates <- function(case, prior, data, formula = NULL, observed = data) {
  slice_rows <- function(x, indices) vctrs::vec_slice(x, indices)
  post <- update_posterior(prior, data, formula)
  expect_close(log_evidence(prior, data, formula), case$log_marginal_likelihood)
  path <- posterior_path(prior, data, formula)
  for (step in seq_along(case$one_step_log_predictive)) {
    pred <- predictive(path[[step - 1]], if (!is.null(formula)) slice_rows(data, step))
    expect_close(
      density(pred, slice_rows(observed, step), log = TRUE),
      case$one_step_log_predictive[step]
    )
    expect_close(
      log_evidence(path[[step - 1]], slice_rows(data, step)),
      case$one_step_log_predictive[step]
    )
  }
  first_shard <- update_posterior(prior, slice_rows(data, 1:3), formula)
  merged <- merge_posteriors(
    first_shard,
    update_posterior(prior, slice_rows(data, -(1:3)), formula)
  )
  for (equivalent in list(
    path[[length(path)]],
    update_posterior(first_shard, slice_rows(data, -(1:3))),
    merged
  )) {
    expect_close(unlist(equivalent), unlist(post), 1e-12)
  }
  weights <- c(2, 0, rep(1, NROW(data) - 2))
  expanded_data <- slice_rows(data, rep(seq_along(weights), weights))
  expect_close(
    unlist(update_posterior(prior, data, formula, weights)),
    unlist(update_posterior(prior, expanded_data, formula)),
    1e-12
  )
  expect_close(
    log_evidence(prior, data, formula, weights),
    log_evidence(prior, expanded_data, formula),
    1e-12
  )
  expect_close(unlist(post), unlist(case$posterior))
  post
}

test_that("beta-Bernoulli matches exact values", {
  case <- read_reference("conjugate")$beta_bernoulli
  post <- expect_updates(case, beta_bernoulli(case$prior$alpha, case$prior$beta), case$data$x)
  expect_close(probabilities(predictive(post)), case$predictive$pmf)
  successes <- 0:10
  expect_close(
    density(predictive(post, size = 10), successes),
    choose(10, successes) * beta(post$a + successes, post$b + 10 - successes) / beta(post$a, post$b)
  )
})

test_that("Dirichlet-categorical matches exact values", {
  case <- read_reference("conjugate")$dirichlet_categorical
  post <- expect_updates(
    case,
    dirichlet_categorical(case$prior$alpha),
    factor(case$data$x, case$levels)
  )
  expect_close(probabilities(predictive(post)), case$predictive$pmf)
  expect_identical(colnames(probabilities(predictive(post))), case$levels)
})

test_that("gamma-Poisson matches exact values", {
  case <- read_reference("conjugate")$gamma_poisson
  pred <- predictive(expect_updates(
    case,
    gamma_poisson(case$prior$alpha, case$prior$beta),
    case$data$x
  ))
  with(case$predictive, {
    expect_close(density(pred, x), pmf)
    expect_close(cdf(pred, x), pnbinom(x, size, prob))
  })
})

test_that("gamma-exponential matches exact values", {
  case <- read_reference("conjugate")$gamma_exponential
  pred <- predictive(expect_updates(
    case,
    gamma_exponential(case$prior$alpha, case$prior$beta),
    case$data$x
  ))
  expect_close(density(pred, case$predictive$x), case$predictive$density)
  with(case$predictive, expect_close(cdf(pred, x), 1 - (1 + x / scale)^-shape))
})

expect_student <- function(pred, exact, points) {
  expect_close(mean(pred), exact$location)
  expect_close(variance(pred), exact$variance)
  expect_close(quantile(pred, 0.9), exact$location + exact$scale * qt(0.9, exact$df))
  expect_close(density(pred, points), exact$density)
}

expect_joint_student <- function(pred, exact, points) {
  expect_close(mean(pred), exact$location)
  expect_close(covariance(pred), exact$scale_matrix * exact$df / (exact$df - 2))
  expect_close(density(pred, points), exact$density)
  expect_close(density(pred, points, log = TRUE), exact$log_density)
  expect_close(dmvstudent(points, exact$location, exact$scale_matrix, exact$df), exact$density)
}

test_that("normal-gamma matches exact values", {
  case <- read_reference("conjugate")$normal_gamma
  post <- expect_updates(case, do.call(normal_gamma, unname(case$prior)), case$data$x)
  expect_student(predictive(post), case$predictive, case$predictive$x)
})

test_that("normal-gamma regression matches exact values", {
  case <- read_reference("conjugate")$normal_gamma_regression
  data <- data.frame(x1 = case$data$X[, 2], x2 = case$data$X[, 3], y = case$data$y)
  post <- expect_updates(
    case,
    do.call(normal_gamma_lm, unname(case$prior)),
    data,
    y ~ x1 + x2,
    data$y
  )
  for (query in case$predictive) {
    expect_student(predictive(post, data.frame(x1 = query$x[2], x2 = query$x[3])), query, query$y)
  }
})

test_that("normal-inverse-Wishart matches exact values", {
  case <- read_reference("conjugate")$normal_inverse_wishart
  prior <- do.call(niw, unname(case$prior))
  models <- list(prior = prior, posterior = expect_updates(case, prior, case$data$X))
  expect_joint_student(predictive(models$posterior), case$predictive, case$predictive$x)
  point <- case$log_densities_at_point
  for (stage in names(models)) {
    model <- models[[stage]]
    expect_close(coef(model)$cov, case$Sigma_summaries[[stage]]$mean)
    expect_close(coef(model, "mode")$cov, case$Sigma_summaries[[stage]]$marginal_mode)
    expect_close(coef(model, "joint_mode")$cov, case$Sigma_summaries[[stage]]$joint_mode)
    wishart_log_density <- dinvwishart(point$Sigma, model$df, model$scale, log = TRUE)
    expect_close(wishart_log_density, point[[stage]]$inverse_wishart_log_density)
    expect_close(
      wishart_log_density +
        dmvstudent(point$mu, model$mean, point$Sigma / model$kappa, Inf, log = TRUE),
      point[[stage]]$normal_inverse_wishart_log_density
    )
  }
})

test_that("multivariate regression matches exact values", {
  case <- read_reference("conjugate")$matrix_normal_inverse_wishart_regression
  data <- setNames(data.frame(case$data$X[, -1], case$data$Y), c("x1", "x2", "y1", "y2"))
  post <- expect_updates(
    case,
    do.call(niw_lm, unname(case$prior)),
    data,
    cbind(y1, y2) ~ x1 + x2,
    data[3:4]
  )
  for (query in case$predictive) {
    expect_joint_student(
      predictive(post, data.frame(x1 = query$x[2], x2 = query$x[3])),
      query,
      query$y
    )
  }
})
