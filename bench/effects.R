# Whether effects, curves and rows' means are covered as often as their intervals say.

source("bench/report.R")
source("bench/effect-problems.R")

# One fit serves every measure in its line. "curve" is the partial dependence on `dose`.
studies <- read.table(
  header = TRUE,
  text = "
  kind      n    model  measures
  linear    200  forest chosen,trial,dose,row
  nonlinear 200  forest chosen,idle,dose,curve,row
  classes   200  forest chosen,idle,dose,curve,row
  counts    200  forest chosen,trial,dose,curve,row
  steps     200  forest row
  skewed    200  forest chosen,row
  linear    200  tree   idle,dose,row
  nonlinear 200  tree   trial,curve,row
  classes   200  tree   chosen,row
  counts    200  tree   idle,row
  steps     200  tree   row
  skewed    200  tree   row
  linear    2000 forest dose,row
  nonlinear 2000 forest chosen,curve,row
  classes   2000 forest trial,row
  counts    2000 forest idle,row
  linear    2000 tree   chosen,row
  nonlinear 2000 short  idle,row
  classes   2000 short  chosen,row
  counts    2000 short  chosen,row
  "
)

fit_study <- function(kind, model, d, seed) {
  leaf <- if (kind == "counts") "poisson"
  if (model == "forest") {
    metaforest(y ~ ., d, leaf = leaf, seed = seed)
  } else {
    control <- if (model == "short") mcmc_control(30, 30, chains = 2) else mcmc_control()
    metatree(y ~ ., d, leaf = leaf, control = control, seed = seed)
  }
}

run_study <- function(kind, n, model, measures) {
  name <- paste(kind, n, model, measures, sep = "-")
  measures <- strsplit(measures, ",")[[1]]
  truth <- lapply(setNames(nm = setdiff(measures, "row")), function(measure) {
    if (measure == "curve") {
      true_curve(kind, "dose", dose_grid)
    } else {
      diff(true_curve(kind, measure, contrasts[[measure]]))
    }
  })
  results <- simulate_studies(name, function(seed) {
    d <- draw_study(kind, n, seed + 1000 * (model != "forest"))
    fit <- fit_study(kind, model, d, seed)
    line <- function(measure, limits, truth, lm_length = NA) {
      data.frame(
        measure,
        error = mean(limits[, 1] - truth),
        above = mean(limits[, 2] > truth),
        below = mean(limits[, 3] < truth),
        length = mean(limits[, 3] - limits[, 2]) / lm_length
      )
    }
    lines <- lapply(measures, function(measure) {
      if (measure == "row") {
        new <- draw_study(kind, 100, seed + 5000)
        return(line(measure, predict(fit, new, interval = "confidence"), study_means[[kind]](new)))
      }
      if (measure == "curve") {
        curve <- partial_dependence(fit, "dose", grid = dose_grid, rows = 1, seed = 1)
        return(line(measure, curve[c("estimate", "mean_lower", "mean_upper")], truth$curve))
      }
      ends <- contrasts[[measure]]
      effect <- suppressWarnings(average_effect(fit, measure, ends[1], ends[2]))
      lm_length <- if (kind == "linear") diff(confint(lm(y ~ ., d))[measure, ]) * diff(ends) else NA
      line(measure, effect, truth[[measure]], unname(lm_length))
    })
    do.call(rbind, lines)
  })
  cbind(kind, n, model, results, row.names = NULL)
}

results <- do.call(rbind, do.call(Map, c(run_study, studies)))

summarise <- function(lines) {
  cells <- split(lines, lines[c("measure", "kind", "model", "n")], drop = TRUE)
  tables <- lapply(unname(cells), function(cell) {
    data.frame(
      Rows = as.character(cell$n[1]),
      Fit = cell$model[1],
      Response = cell$kind[1],
      Of = cell$measure[1],
      Coverage = 1 - mean(cell$above + cell$below),
      "Too high" = mean(cell$above),
      "Too low" = mean(cell$below),
      "Length over lm()'s" = mean(cell$length),
      check.names = FALSE
    )
  })
  do.call(rbind, tables)
}

bands <- results$measure %in% c("curve", "row")
write_section("effects", summarise(results[!bands, ]))
write_section("bands", summarise(results[bands, ])[1:7])

truth <- diff(true_curve("nonlinear", "chosen", 0:1))
peer <- lapply(c(200, 2000), function(n) {
  ours <- results[results$n == n & results$model == "forest" & results$kind == "nonlinear", ]
  ours <- ours[ours$measure == "chosen", ]
  theirs <- grf_estimates(n)
  errors <- c(sqrt(mean(ours$error^2)), sqrt(mean((theirs[, 1] - truth)^2)))
  data.frame(
    Rows = as.character(n),
    RMSE = errors[1],
    "grf's" = errors[2],
    Ratio = errors[1] / errors[2],
    "grf's coverage" = mean(abs(theirs[, 1] - truth) < qnorm(0.975) * theirs[, 2]),
    check.names = FALSE
  )
})
write_section("effects-grf", do.call(rbind, peer))
