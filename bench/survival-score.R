# Scores of survival curves, and the curves of the peers.

library(survival)

# Twenty times, up to that by which 90% of the rows have left follow-up.
score_times <- function(data) quantile(data$time, 0.9, names = FALSE) * 1:20 / 20

quartiles <- function(data) quantile(data$time, 1:3 / 4, names = FALSE)

# The Brier score of Graf and others (1999), averaged over `times`.
integrated_brier <- function(curves, data, times) {
  censoring <- survfit(Surv(time, 1 - event) ~ 1, data)
  uncensored <- function(t, before) {
    c(1, censoring$surv)[findInterval(t, censoring$time, left.open = before) + 1]
  }
  mean(vapply(
    seq_along(times),
    function(k) {
      alive <- data$time > times[k]
      weight <- ifelse(
        alive,
        1 / uncensored(times[k], FALSE),
        data$event / uncensored(data$time, TRUE)
      )
      mean(weight * (alive - curves[, k])^2)
    },
    1
  ))
}

# A row of survival probabilities for each row of `data`, from five folds.
cross_validate <- function(method, data, seed = 1) {
  times <- c(score_times(data), quartiles(data))
  set.seed(seed)
  fold <- sample(rep_len(1:5, nrow(data)))
  curves <- matrix(0, nrow(data), length(times))
  for (k in 1:5) {
    curves[fold == k, ] <- method(data[fold != k, ], data[fold == k, ], times)
  }
  km <- summary(survfit(Surv(time, event) ~ 1, data), quartiles(data))$surv
  c(
    brier = integrated_brier(curves, data, times[1:20]),
    gap = max(abs(colMeans(curves[, 21:23]) - km))
  )
}

cox_curves <- function(train, test, times) {
  fit <- suppressWarnings(coxph(Surv(time, event) ~ ., train, model = TRUE))
  base <- basehaz(fit)
  hazard <- c(0, base$hazard)[findInterval(times, base$time) + 1]
  exp(-outer(predict(fit, test, type = "risk"), hazard))
}

# Its cost grows with the number of distinct times, so they are rounded up to a grid that holds the
# scored ones.
ranger_curves <- function(train, test, times, trees = if (nrow(train) > 2000) 150 else 500) {
  grid <- sort(unique(c(times, quantile(train$time, 1:30 / 30))))
  train$time <- grid[findInterval(train$time, grid, left.open = TRUE) + 1]
  fit <- ranger::ranger(
    Surv(time, event) ~ .,
    train,
    num.trees = trees,
    num.threads = 1,
    seed = 1,
    oob.error = FALSE
  )
  curves <- predict(fit, test, num.threads = 1)
  cbind(1, curves$survival)[, findInterval(times, curves$unique.death.times) + 1]
}

our_curves <- function(fitter) {
  function(train, test, times) {
    1 - cdf(predictive(fitter(Surv(time, event) ~ ., train, seed = 1), test), grid = times)
  }
}

# A fixed effort, so that the run is short.
quick_tree <- function(...) metatree(..., control = mcmc_control(300, 100))
