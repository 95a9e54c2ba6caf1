# Simulated studies whose effects are known. Each has five uniform covariates and four features:
# `trial` is randomised; `chosen`, `dose` and `idle` are confounded, and `idle` has no effect.

study_means <- list(
  linear = function(d) with(d, 2 * x1 - x2 + x3 + 0.35 * trial + 0.35 * chosen + 0.4 * dose),
  nonlinear = function(d) {
    with(d, {
      level <- 2 * sin(pi * x1 * x2) + 6 * (x3 - 0.5)^2 + (x4 > 0.5)
      level + 0.35 * trial + (0.2 + x1^2) * chosen + sin(2 * dose) * (0.25 + x5 / 2)
    })
  },
  classes = function(d) plogis(study_means$nonlinear(d) - 2.5),
  counts = function(d) exp(study_means$nonlinear(d) / 2),
  steps = function(d) with(d, ifelse(x2 > 0.4, 1 + 2 * (x3 > 0.7), chosen)),
  skewed = function(d) study_means$nonlinear(d)
)

draw_study <- function(kind, n, seed) {
  set.seed(seed)
  d <- as.data.frame(matrix(runif(5 * n), n, dimnames = list(NULL, paste0("x", 1:5))))
  lean <- if (kind == "linear") {
    2.5 * (d$x1 - d$x2)
  } else {
    2 * sin(pi * d$x1 * d$x2) + 6 * (d$x3 - 0.5)^2 - 1.5
  }
  d$trial <- rbinom(n, 1, 0.5)
  d$chosen <- rbinom(n, 1, plogis(lean))
  d$idle <- rbinom(n, 1, plogis(lean - 0.5))
  d$dose <- lean / 3 + rnorm(n, sd = 0.7)
  mean <- study_means[[kind]](d)
  d$y <- switch(
    kind,
    classes = runif(n) < mean,
    counts = rpois(n, mean),
    skewed = mean + (0.3 + 1.4 * d$x1) * (rexp(n) - 1),
    mean + rnorm(n)
  )
  d
}

dose_grid <- seq(-1.2, 1.2, by = 0.2)
contrasts <- list(trial = 0:1, chosen = 0:1, idle = 0:1, dose = c(-0.6, 0.6))

# The population's mean with a feature held at each value.
true_curve <- function(kind, feature, values) {
  population <- draw_study(kind, 5e5, 0)
  vapply(values, function(value) mean(study_means[[kind]](replace(population, feature, value))), 1)
}

# The rows that run(seed) gives for every seed. With `METATREES_CACHE` set to a directory they are
# kept there in batches, so that a run can be resumed; empty it after changing the package.
simulate_studies <- function(name, run) {
  directory <- Sys.getenv("METATREES_CACHE", tempdir())
  batches <- parallel::mclapply(split(1:200, 0:199 %/% 25), function(seeds) {
    file <- file.path(directory, paste0("effects-", name, "-", seeds[1], ".rds"))
    if (!file.exists(file)) {
      saveRDS(do.call(rbind, lapply(seeds, run)), file)
    }
    readRDS(file)
  })
  do.call(rbind, batches)
}

# grf's estimates of the effect of `chosen`. Its default of 2,000 trees is cut to 500 on large data.
grf_estimates <- function(n) {
  simulate_studies(paste0("grf-", n), function(seed) {
    d <- draw_study("nonlinear", n, seed)
    forest <- grf::causal_forest(
      d[setdiff(names(d), c("y", "chosen"))],
      d$y,
      d$chosen,
      num.trees = if (n > 1000) 500 else 2000,
      num.threads = 1,
      seed = seed
    )
    suppressWarnings(grf::average_treatment_effect(forest))
  })
}
