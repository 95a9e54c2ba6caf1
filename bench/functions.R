# Every exported function that takes data, on usual, tenfold and wide inputs.
source("bench/report.R")
source("bench/problems.R")
options(warn = -1)
shapes <- list(
  "1,000 x 10" = c(1000, 10),
  "10,000 x 10" = c(10000, 10),
  "200 x 300" = c(200, 300)
)

inputs <- function(n, p) {
  set.seed(7)
  data <- with_response(p, function(x, n) exp(x$x1) * cos(6 * x$x2) + rgamma(n, 2 + 3 * x$x3))(n)
  new <- data[seq_len(n / 10), ]
  list(
    n = n,
    p = p,
    data = data,
    x = as.matrix(data[1:p]),
    y = data$y,
    new = new,
    new_x = as.matrix(new[1:p]),
    event = runif(n) < 0.7,
    id = sample(n / 10, n, TRUE),
    prior = niw(numeric(p), 1, p + 2, diag(p))
  )
}

# Processor time, over as many runs as fill a twentieth of a second.
cpu_milliseconds <- function(call, place) {
  used <- function() sum(proc.time()[c("user.self", "sys.self")])
  start <- used()
  runs <- 0
  while (runs == 0 || used() - start < 0.05) {
    suppressMessages(eval(call, place))
    runs <- runs + 1
  }
  1000 * (used() - start) / runs
}

regression <- normal_gamma_lm(0, 1, 2, 1)

# By default a meta-tree samples until its chains agree, which would swamp the other costs.
short_tree <- function(...) metatree(..., control = mcmc_control(20, 10, 2))

draw <- function(plot) withr::with_pdf(NULL, print(plot))

# Calls run in order in one environment, so a later one may use what an earlier one made.
shared_calls <- alist(
  by_matrix <- fitter(x = x, y = y),
  zeros <- fitter(pmax(y - 3, 0) ~ ., data),
  classes <- fitter(cut(y, 3) ~ ., data),
  fitter(round(abs(y)) ~ ., data, leaf = "poisson"),
  times <- fitter(survival::Surv(abs(y), event) ~ ., data),
  fitter(cbind(round(abs(y)), 5) ~ ., data, leaf = "binomial"),
  fitter(cut(y, 5, ordered_result = TRUE) ~ ., data),
  joint <- fitter(cbind(y, x1) ~ ., data),
  predict(fit, new),
  predict(by_matrix, new_x),
  predict(fit, new, interval = "prediction"),
  predict(fit, new, interval = "confidence"),
  pred <- predictive(fit, new),
  variance(pred),
  cdf(pred, new$y),
  density(pred, new$y),
  simulate(pred, 100),
  region <- hd_region(pred),
  covers(region, new$y),
  assess(pred),
  assess(pred, by = new$x1 > 0.5),
  assess(predictive(zeros, new)),
  mean(as_distribution(pred[1:20])),
  probabilities(predictive(classes, new)),
  median(lives <- predictive(times, new)),
  survival_at(lives, 1:5),
  assess(predictive(times, cbind(new, event = TRUE))),
  covariance(both <- predictive(joint, new)),
  mean(conditional(both, c(x1 = 0.5))),
  mean(marginal(both, "y")),
  assess(both),
  simulate(fit, 10, newdata = new),
  residuals(fit),
  summary(fit),
  summary(times),
  feature_importance(fit),
  partial_dependence(fit, "x1"),
  average_effect(fit, "x1", 0.25, 0.75),
  average_effect(by_matrix, "x1", 0.25, 0.75),
  contributions(fit, new[1:5, ]),
  contributions(by_matrix, new_x[1:2, ], of = "width"),
  row_curves(fit, "x1", new[1:20, ]),
  local_slopes(fit, new[1:20, ]),
  tidy(fit),
  glance(fit),
  augment(fit, new),
  draw(autoplot(pred, "regions"))
)
tree_calls <- function(fitter) {
  lapply(shared_calls, function(call) do.call(substitute, list(call, list(fitter = fitter))))
}

groups <- list(
  forest = c(
    alist(fit <- metaforest(y ~ ., data)),
    tree_calls(quote(metaforest)),
    alist(
      held_out(fit),
      metaforest(y ~ ., data, groups = id),
      metaforest(x = x, y = y, time = seq_len(n))
    )
  ),
  metatree = c(
    alist(fit <- metatree(y ~ ., data)),
    tree_calls(quote(short_tree)),
    alist(
      map_tree(fit),
      structure_weights(fit),
      update_posterior(fit, new),
      partykit::as.party(fit),
      metatree(y ~ ., data, structures = list(tree_split("x1", 0.5), tree_split("x2", 0.5))),
      simulate(tree_prior(), newdata = data, leaf = regression, regressors = ~x1)
    )
  ),
  other = alist(
    post <- update_posterior(prior, x),
    update_posterior(prior, data[1:p]),
    log_evidence(prior, x),
    path <- posterior_path(prior, x),
    path[[n - 1]],
    merge_posteriors(post, post),
    draw_parameters(post, 10),
    line <- update_posterior(regression, data, y ~ .),
    update_posterior(niw_lm(0, 1, 4, diag(2)), data, cbind(y, x1) ~ .),
    hd_region(predictive(line, data)),
    tidy(line),
    residuals(line, data = data),
    as.data.frame(posterior_path(normal_gamma(0, 1, 2, 1), y)),
    update_posterior(beta_bernoulli(1, 1), y > 3),
    update_posterior(dirichlet_categorical(1), cut(y, 3)),
    update_posterior(gamma_poisson(1, 1), round(abs(y))),
    update_posterior(gamma_exponential(1, 1), abs(y)),
    rmvstudent(n, numeric(p), diag(p), 5),
    dmvstudent(x, numeric(p), diag(p), 5),
    dinvwishart(rinvwishart(10, p + 2, diag(p)), p + 2, diag(p)),
    hd_region(y),
    hd_region(t(x))
  )
)

invisible(lapply(c("survival", "partykit"), loadNamespace))
chosen <- commandArgs(TRUE)
for (group in if (length(chosen) > 0) chosen else names(groups)) {
  calls <- groups[[group]]
  times <- sapply(shapes, function(shape) {
    place <- list2env(inputs(shape[1], shape[2]))
    sapply(calls, cpu_milliseconds, place)
  })
  labels <- paste0("`", sapply(calls, deparse1), "`")
  write_section(group, data.frame(Milliseconds = labels, times, check.names = FALSE))
}
