# Random prediction problems with a known truth, and checks of a fit against that truth. An integer
# id fixes a problem. test-generative.R runs a few ids, and bench/generative.R runs many.

# Response distributions ---------------------------------------------------------------------------

# A distribution is a list of functions of `rows`, a data frame of each row's true parameters: the
# linear predictor `eta`, `dispersion`, `exposure`, `trials` and `censoring_time`.
#
# - draw() gives the responses. Classes are numbered from 0.
# - log_density() and cdf() evaluate the responses `y`.
# - mean() and variance() are of the response or, for a time, of whether its event is observed.
# - has_mass() says whether log_density() is a log probability.

make_finite_distribution <- function(compute_mass, max_value) {
  values <- 0:max_value
  tabulate_masses <- function(rows) {
    vapply(values, \(value) compute_mass(rep(value, nrow(rows)), rows), numeric(nrow(rows)))
  }
  compute_moment <- function(rows, order) drop(tabulate_masses(rows) %*% values^order)
  list(
    draw = \(rows) apply(tabulate_masses(rows), 1, \(masses) sample(values, 1, prob = masses)),
    log_density = \(y, rows) log(compute_mass(y, rows)),
    cdf = \(y, rows) rowSums(tabulate_masses(rows) * outer(y, values, ">=")),
    mean = \(rows) compute_moment(rows, 1),
    variance = \(rows) compute_moment(rows, 2) - compute_moment(rows, 1)^2,
    has_mass = \(y, rows) TRUE
  )
}

# `dispersion` is the reciprocal of the beta distribution's concentration.
compute_beta_binomial_mass <- function(y, rows) {
  a <- plogis(rows$eta - 1) / rows$dispersion
  b <- plogis(1 - rows$eta) / rows$dispersion
  failures <- pmax(rows$trials - y, 0)
  exp(lchoose(rows$trials, y) + lbeta(y + a, failures + b) - lbeta(a, b))
}

compute_multinomial_mass <- function(y, rows) {
  odds <- exp(cbind(1, rows$eta) %*% rbind(c(0, 0.5, -1, -0.5), c(0, -1, 0.5, 1.5)))
  odds[cbind(seq_along(y), y + 1)] / rowSums(odds)
}

compute_ordered_probit_mass <- function(y, rows) {
  cutpoints <- c(-Inf, -1.5, -0.5, 0.3, 1.6, Inf)
  pnorm(cutpoints[y + 2] - rows$eta) - pnorm(cutpoints[y + 1] - rows$eta)
}

# Proportional hazards with a Weibull baseline of shape 1 / `dispersion`. A response equal to its
# censoring time is censored.
make_survival_distribution <- function() {
  compute_scale <- \(rows) (rows$exposure * exp(rows$eta))^-rows$dispersion
  evaluate_weibull <- \(f, y, rows, ...) f(y, 1 / rows$dispersion, compute_scale(rows), ...)
  compute_event_probability <- \(rows) evaluate_weibull(pweibull, rows$censoring_time, rows)
  is_censored <- \(y, rows) y == rows$censoring_time
  list(
    draw = \(rows) pmin(evaluate_weibull(rweibull, nrow(rows), rows), rows$censoring_time),
    log_density = function(y, rows) {
      log_survival <- evaluate_weibull(pweibull, y, rows, lower.tail = FALSE, log.p = TRUE)
      ifelse(is_censored(y, rows), log_survival, evaluate_weibull(dweibull, y, rows, log = TRUE))
    },
    cdf = \(y, rows) ifelse(is_censored(y, rows), 1, evaluate_weibull(pweibull, y, rows)),
    mean = compute_event_probability,
    variance = \(rows) compute_event_probability(rows) * (1 - compute_event_probability(rows)),
    has_mass = is_censored
  )
}

make_count_distribution <- function() {
  compute_mean <- \(rows) rows$exposure * exp(1 + rows$eta)
  list(
    draw = \(rows) rnbinom(nrow(rows), 1 / rows$dispersion, mu = compute_mean(rows)),
    log_density = \(y, rows) dnbinom(y, 1 / rows$dispersion, mu = compute_mean(rows), log = TRUE),
    cdf = \(y, rows) pnbinom(y, 1 / rows$dispersion, mu = compute_mean(rows)),
    mean = compute_mean,
    variance = \(rows) compute_mean(rows) + rows$dispersion * compute_mean(rows)^2,
    has_mass = \(y, rows) TRUE
  )
}

make_normal_distribution <- function() {
  list(
    draw = \(rows) rnorm(nrow(rows), 20 + rows$eta, rows$dispersion),
    log_density = \(y, rows) dnorm(y, 20 + rows$eta, rows$dispersion, log = TRUE),
    cdf = \(y, rows) pnorm(y, 20 + rows$eta, rows$dispersion),
    mean = \(rows) 20 + rows$eta,
    variance = \(rows) rows$dispersion^2,
    has_mass = \(y, rows) FALSE
  )
}

# `dispersion` is the squared coefficient of variation.
make_gamma_distribution <- function() {
  evaluate_gamma <- function(f, y, rows, ...) {
    f(y, 1 / rows$dispersion, scale = exp(rows$eta) * rows$dispersion, ...)
  }
  list(
    draw = \(rows) evaluate_gamma(rgamma, nrow(rows), rows),
    log_density = \(y, rows) evaluate_gamma(dgamma, y, rows, log = TRUE),
    cdf = \(y, rows) evaluate_gamma(pgamma, y, rows),
    mean = \(rows) exp(rows$eta),
    variance = \(rows) rows$dispersion * exp(2 * rows$eta),
    has_mass = \(y, rows) FALSE
  )
}

# Response types and designs -----------------------------------------------------------------------

max_generative_trials <- 40

# For each response type: its distribution, the designs that apply, the left side of its formula,
# the dispersions to choose from, and the number of linear predictors that a model must estimate.
# The designs take their sizes from `regime`, `tail` and `series_range`, on the scale of `eta`.
generative_responses <- list(
  counts = list(
    distribution = make_count_distribution(),
    designs = c("plain", "regime", "typos", "tail", "offset", "scales", "trend"),
    leaf = "poisson",
    dispersions = c(1e-6, 0.1, 1.5),
    regime = list(shift = 3, row_counts = 4:15),
    tail = list(eta = 6, dispersion = 0.15),
    series_range = c(-1.5, 7)
  ),
  binomial = list(
    distribution = make_finite_distribution(compute_beta_binomial_mass, max_generative_trials),
    designs = c("plain", "regime", "scales", "trend"),
    left_side = "cbind(y, trials - y)",
    leaf = "binomial",
    dispersions = c(1e-6, 0.1),
    regime = list(shift = 4, row_counts = 4:15),
    series_range = c(-4, 3)
  ),
  classes = list(
    distribution = make_finite_distribution(compute_multinomial_mass, 3),
    designs = c("plain", "regime", "trend"),
    left_side = "factor(y, 0:3)",
    output_count = 3,
    regime = list(shift = 4, row_counts = 15:25)
  ),
  ordered = list(
    distribution = make_finite_distribution(compute_ordered_probit_mass, 4),
    designs = c("plain", "regime", "trend"),
    left_side = "ordered(y, 0:4)",
    output_count = 2,
    regime = list(shift = 3, row_counts = 15:25)
  ),
  survival = list(
    distribution = make_survival_distribution(),
    designs = c("plain", "regime", "offset", "scales", "trend"),
    left_side = "survival::Surv(y, y < censoring_time)",
    dispersions = c(0.5, 1, 1.4),
    regime = list(shift = 2.5, row_counts = 15:25),
    series_range = c(-2, 3)
  ),
  normal = list(
    distribution = make_normal_distribution(),
    designs = c("regime", "typos", "tail"),
    regime = list(shift = 40, row_counts = 4:15),
    tail = list(eta = 300, dispersion = 60)
  ),
  amounts = list(
    distribution = make_gamma_distribution(),
    designs = c("regime", "tail", "scales"),
    dispersions = c(0.01, 0.3),
    regime = list(shift = 4, row_counts = 4:15),
    tail = list(eta = 6, dispersion = 0.15),
    series_range = c(1, 11.5)
  )
)

# Ids cycle through these cases.
generative_cases <- do.call(
  rbind,
  Map(names(generative_responses), generative_responses, USE.NAMES = FALSE, f = \(name, type) {
    data.frame(response = name, design = type$designs)
  })
)

generative_signals <- list(
  none = \(x) numeric(nrow(x)),
  linear = \(x) 2.5 * (x$x1 - 0.5) - 0.6 * x$x2,
  curved = \(x) sin(6 * x$x1) + 0.9 * tanh(2 * x$x2),
  interaction = \(x) ifelse(x$x3 == "a", 1, -1) * 2.5 * (x$x1 - 0.5) + (x$x2 > 0) - 0.5
)

choose_element <- function(options) options[[sample.int(length(options), 1)]]

draw_generative_spec <- function(id) {
  spec <- as.list(generative_cases[(id - 1) %% nrow(generative_cases) + 1, ])
  type <- generative_responses[[spec$response]]
  c(
    list(id = id),
    spec,
    row_count = choose_element(c(200, 400, 1000)),
    signal = choose_element(names(generative_signals)),
    signal_scale = choose_element(c(0.4, 0.8)),
    dispersion = choose_element(type$dispersions %||% 1),
    regime_row_count = choose_element(type$regime$row_counts),
    regime_encoding = choose_element(c("indicator", "level", "threshold")),
    typo_count = choose_element(1:2),
    tail_row_count = choose_element(3:12),
    trend_slope = choose_element(c(-2.5, 2.5)),
    trend_end = choose_element(c(0.5, Inf, Inf)),
    uses_time = choose_element(c(TRUE, FALSE))
  )
}

# Exactly `count` of the training rows, and the same expected fraction of any other `part`.
draw_rare_flags <- function(spec, part, row_count, count) {
  if (part == "training") {
    sample(row_count) <= count
  } else {
    runif(row_count) < count / spec$row_count
  }
}

# Each design changes the plain `rows` of one `part`: "training", "new", or "focus", which has only
# rows of the rare regime or of the smallest series. It may add the predictor `x5`.
generative_designs <- list(
  plain = \(rows, spec, type, part) rows,
  regime = function(rows, spec, type, part) {
    rows$is_focus <- part == "focus" |
      draw_rare_flags(spec, part, nrow(rows), spec$regime_row_count)
    rows$eta <- rows$eta + type$regime$shift * rows$is_focus
    rows$x5 <- switch(
      spec$regime_encoding,
      indicator = as.numeric(rows$is_focus),
      level = factor(ifelse(rows$is_focus, 3, sample(2, nrow(rows), TRUE)), 1:3),
      threshold = runif(nrow(rows)) + 1.2 * rows$is_focus
    )
    rows
  },
  typos = function(rows, spec, type, part) {
    rows$is_typo <- part == "training" & sample(nrow(rows)) <= spec$typo_count
    rows
  },
  tail = function(rows, spec, type, part) {
    rows$is_tail <- draw_rare_flags(spec, part, nrow(rows), spec$tail_row_count)
    rows
  },
  offset = function(rows, spec, type, part) {
    rows$exposure <- exp(runif(nrow(rows), -2, 2) + rows$x1 - 0.5)
    rows
  },
  scales = function(rows, spec, type, part) {
    series_levels <- seq(type$series_range[1], type$series_range[2], length.out = 8)
    series <- if (part == "focus") 1 else rep_len(seq_along(series_levels), nrow(rows))
    rows$is_focus <- series == 1
    rows$eta <- rows$eta / 2 + series_levels[series]
    rows$x5 <- factor(series, c(5, 2, 8, 1, 4, 7, 3, 6))
    rows
  },
  # New rows cover the next quarter of the training period. The trend may have ended halfway.
  trend = function(rows, spec, type, part) {
    position <- seq_len(nrow(rows)) / nrow(rows)
    rows$x5 <- if (part == "training") position else 1 + position / 4
    rows$eta <- rows$eta + spec$trend_slope * (pmin(rows$x5, spec$trend_end) - 0.5)
    rows
  }
)

move_to_tail <- function(rows, type, is_tail = TRUE) {
  rows$eta[is_tail] <- type$tail$eta
  rows$dispersion[is_tail] <- type$tail$dispersion
  rows
}

draw_generative_rows <- function(spec, type, part, row_count) {
  rows <- data.frame(
    x1 = runif(row_count),
    x2 = rnorm(row_count),
    x3 = factor(sample(c("a", "b", "c"), row_count, TRUE, 3:1), c("a", "b", "c")),
    x4 = rlnorm(row_count),
    dispersion = spec$dispersion,
    exposure = 1,
    trials = sample(5:max_generative_trials, row_count, TRUE),
    censoring_time = runif(row_count, 0.2, 2),
    is_focus = FALSE,
    is_typo = FALSE,
    is_tail = FALSE
  )
  rows$eta <- spec$signal_scale * generative_signals[[spec$signal]](rows)
  rows <- generative_designs[[spec$design]](rows, spec, type, part)
  rows$y <- type$distribution$draw(
    if (spec$design == "tail") move_to_tail(rows, type, rows$is_tail) else rows
  )
  rows$y[rows$is_typo] <- 100 * max(rows$y) * seq_len(sum(rows$is_typo))
  rows
}

draw_generative_problem <- function(id, new_row_count = 1000) {
  withr::local_seed(id)
  spec <- draw_generative_spec(id)
  type <- generative_responses[[spec$response]]
  list(
    spec = spec,
    type = type,
    training = draw_generative_rows(spec, type, "training", spec$row_count),
    new = draw_generative_rows(spec, type, "new", new_row_count),
    focus = if (spec$design %in% c("regime", "scales")) {
      draw_generative_rows(spec, type, "focus", new_row_count / 5)
    }
  )
}

# Evaluating rows ----------------------------------------------------------------------------------

# An evaluation has, for each row: the `log_density` of its response, the `cdf` there, the `mass` of
# the cdf's jump, and the `mean` as the distributions above define it.

# Under the true distribution, at the parameters in `rows`. This also gives the `variance`.
evaluate_truth <- function(problem, rows) {
  distribution <- problem$type$distribution
  evaluate_component <- function(rows) {
    mean <- distribution$mean(rows)
    cbind(cdf = distribution$cdf(rows$y, rows), mean, square = distribution$variance(rows) + mean^2)
  }
  moments <- as.data.frame(mix_with_tail(problem, rows, evaluate_component))
  density <- compute_true_density(problem, rows)
  data.frame(
    log_density = log(density),
    cdf = moments$cdf,
    mass = density * distribution$has_mass(rows$y, rows),
    mean = moments$mean,
    variance = moments$square - moments$mean^2
  )
}

mix_with_tail <- function(problem, rows, evaluate) {
  if (problem$spec$design != "tail") {
    return(evaluate(rows))
  }
  probability <- problem$spec$tail_row_count / problem$spec$row_count
  (1 - probability) * evaluate(rows) + probability * evaluate(move_to_tail(rows, problem$type))
}

compute_true_density <- function(problem, rows) {
  mix_with_tail(problem, rows, \(rows) exp(problem$type$distribution$log_density(rows$y, rows)))
}

# The best prediction that ignores the predictors: the true distribution, mixed over the training
# rows' linear predictors.
compute_baseline_log_density <- function(problem, rows) {
  etas <- quantile(problem$training$eta, seq(0, 1, length.out = 100), type = 1)
  compute_density <- \(eta) compute_true_density(problem, replace(rows, "eta", eta))
  log(rowMeans(vapply(etas, compute_density, numeric(nrow(rows)))))
}

evaluate_predictive_rows <- function(problem, pred, rows) {
  response <- problem$spec$response
  if (response %in% c("classes", "ordered")) {
    masses <- probabilities(pred)
    values <- as.numeric(colnames(masses))
    log_density <- log(rowSums(masses * outer(rows$y, values, "==")))
    cdf <- rowSums(masses * outer(rows$y, values, ">="))
    mean <- drop(masses %*% values)
  } else {
    log_density <- density(pred, rows$y, log = TRUE)
    cdf <- cdf(pred, rows$y)
    mean <- if (response == "survival") cdf(pred, rows$censoring_time) else mean(pred)
  }
  has_mass <- problem$type$distribution$has_mass(rows$y, rows)
  if (response == "survival") {
    log_density[has_mass] <- log1p(-cdf[has_mass])
    cdf[has_mass] <- 1
  }
  data.frame(log_density, cdf, mass = exp(log_density) * has_mass, mean)
}

# A single tree has no trend beyond the data.
get_generative_models <- function(problem) {
  c("metaforest", if (problem$spec$design != "trend") "metatree")
}

fit_generative_problem <- function(problem, model) {
  spec <- problem$spec
  predictors <- grep("^x", names(problem$training), value = TRUE)
  formula <- reformulate(
    c(predictors, if (spec$design == "offset") "offset(log(exposure))"),
    str2lang(problem$type$left_side %||% "y")
  )
  arguments <- list(formula, problem$training, leaf = problem$type$leaf, seed = spec$id)
  if (spec$design == "trend" && spec$uses_time) {
    arguments$time <- problem$training$x5
  }
  if (model == "metatree") {
    arguments$control <- mcmc_control(burn = 100, draws = 25, chains = 4)
  }
  do.call(model, arguments)
}

# The evaluations that check_generative_problem() takes. Held-out rows are compared with new rows
# only where both have the same distribution.
evaluate_fit <- function(problem, fit) {
  evaluate_part <- \(rows) evaluate_predictive_rows(problem, predictive(fit, rows), rows)
  evaluations <- lapply(Filter(length, problem[c("training", "new", "focus")]), evaluate_part)
  if (inherits(fit, "metaforest") && problem$spec$design != "trend") {
    pred <- held_out(fit)
    indices <- attr(pred, "rows")
    evaluations$held_out <- evaluate_predictive_rows(problem, pred, problem$training[indices, ])
    evaluations$held_out$index <- indices
  }
  evaluations
}

# Checks -------------------------------------------------------------------------------------------

# A check fails if its statistic exceeds its limit. `finite` counts rows, and the others are in
# standard errors. A fitted mean has seen the responses that `balance` compares it with.
generative_limits <- c(
  lower_tail = 4,
  upper_tail = 4,
  finite = 0,
  balance = 1,
  deciles = 4,
  held_out = 4,
  baseline = 4,
  oracle = 4,
  focus = 4
)

compute_standard_error <- function(x) sd(x) / sqrt(length(x))

# The number of rows whose mean is as precise as a fit's level at the new rows. A line through
# equally spaced rows, evaluated an eighth of their range beyond them, has this variance ratio.
count_effective_rows <- function(problem) {
  variance_ratio <- if (problem$spec$design == "trend") 1 + 12 * (5 / 8)^2 else 1
  problem$spec$row_count / variance_ratio
}

# How much too often new rows fall in each 5% tail. A jump of the cdf is divided pro rata, as in the
# non-randomised probability integral transform of Czado, Gneiting and Held (2009).
check_tails <- function(problem, new) {
  compute_fraction_below <- function(probability) {
    mean(pmin(pmax(1 - (new$cdf - probability) / pmax(new$mass, 1e-300), 0), 1))
  }
  fractions <- c(
    lower_tail = compute_fraction_below(0.05),
    upper_tail = 1 - compute_fraction_below(0.95)
  )
  (fractions - 0.05) / sqrt(0.05 * 0.95 * (1 / nrow(new) + 1 / count_effective_rows(problem)))
}

# The training rows' means against their responses, apart from typos.
check_balance <- function(problem, training) {
  rows <- problem$training
  observed <- if (problem$spec$response == "survival") rows$y < rows$censoring_time else rows$y
  true_residuals <- (observed - evaluate_truth(problem, rows)$mean)[!rows$is_typo]
  abs(sum((observed - training$mean)[!rows$is_typo])) / sqrt(sum(true_residuals^2))
}

# New rows' means against the truth, in the worst decile of prediction. The standard error is that
# of the mean of a tenth of the training rows.
check_deciles <- function(problem, new, truth) {
  decile <- ceiling(10 * rank(new$mean, ties.method = "first") / nrow(new))
  errors <- tapply(new$mean - truth$mean, decile, mean)
  variances <- tapply(truth$variance + (truth$mean - ave(truth$mean, decile))^2, decile, mean)
  max(abs(errors) / sqrt(variances / (count_effective_rows(problem) / 10)))
}

# How much better held-out rows score than new rows. Subtracting the true log density from each
# removes most of the noise of sampling the rows.
check_held_out <- function(problem, held_out, new_regrets) {
  rows <- problem$training[held_out$index, ]
  regrets <- (log(compute_true_density(problem, rows)) - held_out$log_density)[!rows$is_typo]
  variance <- compute_standard_error(regrets)^2 + compute_standard_error(new_regrets)^2
  (mean(new_regrets) - mean(regrets)) / sqrt(variance + 1e-12) # The truth itself has no regret.
}

# How far the log score is below a `reference`, beyond the cost of estimating the parameters. For k
# parameters and n rows, that cost is a chi-squared variable of k degrees of freedom over 2 n.
check_log_score <- function(problem, new, reference, parameters_per_output) {
  parameter_count <- parameters_per_output * (problem$type$output_count %||% 1)
  row_count <- count_effective_rows(problem)
  losses <- reference - new$log_density
  (mean(losses) - parameter_count / (2 * row_count)) /
    sqrt(compute_standard_error(losses)^2 + parameter_count / (2 * row_count^2))
}

# The mean of the rare regime or of the smallest series against its true mean: in new rows or, if
# nearer, in its few training rows. A regime may be shrunk by a prior that is worth one row.
check_focus <- function(problem, focus, new_truth) {
  training_rows <- problem$training[problem$training$is_focus, ]
  row_count <- nrow(training_rows)
  compute_statistic <- function(rows) {
    truth <- evaluate_truth(problem, rows)
    gap <- if (problem$spec$design == "regime") mean(truth$mean) - mean(new_truth$mean) else 0
    error <- abs(mean(focus$mean) - mean(truth$mean)) - abs(gap) / (row_count + 1)
    error / sqrt(mean(truth$variance) / row_count)
  }
  min(compute_statistic(problem$focus), compute_statistic(training_rows))
}

# The statistics, in the order of `generative_limits`; NA for a check that does not apply. A fit
# must score no worse than the baseline, and gain at least half of what the oracle gains over it.
check_generative_problem <- function(problem, evaluations) {
  new <- evaluations$new
  truth <- evaluate_truth(problem, problem$new)
  baseline <- compute_baseline_log_density(problem, problem$new)
  is_finite <- is.finite(new$log_density) & is.finite(new$mean) & is.finite(new$cdf)
  statistics <- c(
    check_tails(problem, new),
    finite = sum(!is_finite),
    balance = check_balance(problem, evaluations$training),
    deciles = check_deciles(problem, new, truth),
    held_out = if (!is.null(evaluations$held_out)) {
      check_held_out(problem, evaluations$held_out, truth$log_density - new$log_density)
    },
    baseline = check_log_score(problem, new, baseline, 5),
    oracle = check_log_score(problem, new, (baseline + truth$log_density) / 2, 10),
    focus = if (!is.null(problem$focus)) check_focus(problem, evaluations$focus, truth)
  )
  statistics[is.na(statistics)] <- Inf
  setNames(statistics[names(generative_limits)], names(generative_limits))
}

run_generative_checks <- function(problem, model) {
  suppressMessages({
    fit <- fit_generative_problem(problem, model)
    check_generative_problem(problem, evaluate_fit(problem, fit))
  })
}

find_failed_checks <- function(statistics) names(which(statistics > generative_limits))
