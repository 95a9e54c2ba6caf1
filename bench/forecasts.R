# Rolling forecasts from a plain table of dates and values, beside seasonal naive and ETS.
# `Rscript bench/forecasts.R tune` prints the scores of the series that defaults may be chosen on.
source("bench/report.R")
source("bench/comparison.R")
source("bench/forecast-problems.R")

crps_probs <- 1:99 / 100
interval_probs <- c(0.05, 0.95)

# Methods ------------------------------------------------------------------------------------------

# A method takes a split from make_forecast_splits(). It returns the `quantiles` of the test rows at
# `crps_probs`, and may return the `total_limits` of each of `split$total_rows`.

forecast_metaforest <- function(split) {
  fit <- if (is.null(split$train$id)) {
    metaforest(y ~ date, split$train, time = date, seed = 1)
  } else {
    metaforest(y ~ date, split$train, groups = "id", time = date, seed = 1)
  }
  pred <- predictive(fit, split$test)
  compute_limits <- function(rows) quantile(sum(pred[rows]), interval_probs)
  list(
    quantiles = quantile(pred, crps_probs),
    total_limits = if (split$has_totals) t(vapply(split$total_rows, compute_limits, numeric(2)))
  )
}

# Makes a method of `forecast_series(history, split)`, which calls the forecast package. Its
# intervals are taken as normal, so the 90% interval gives every quantile.
make_peer_method <- function(forecast_series) {
  function(split) {
    histories <- split(split$train$y, split$train$id %||% 1)
    quantiles <- lapply(histories, function(history) {
      forecasts <- forecast_series(history, split)
      standard_deviations <- c(forecasts$upper - forecasts$lower) / (2 * qnorm(0.95))
      c(forecasts$mean) + outer(standard_deviations, qnorm(crps_probs))
    })
    list(quantiles = do.call(rbind, quantiles))
  }
}

# ets() takes periods up to 24, so both peers have one seasonal period.
peer_methods <- list(
  naive = make_peer_method(function(history, split) {
    forecast::snaive(ts(history, frequency = split$period), split$horizon, level = 90)
  }),
  ets = make_peer_method(function(history, split) {
    fit <- forecast::ets(ts(history, frequency = split$period))
    forecast::forecast(fit, split$horizon, level = 90)
  })
)

# Scores -------------------------------------------------------------------------------------------

# The mean scores of `method` over the origins of the series `name`. `below` and `above` are the
# fractions outside the 90% interval; `early` and `late` are its coverage in the first and the last
# third of the horizon. With `has_totals`, the same are given for totals.
score_forecasts <- function(name, method = forecast_metaforest, has_totals = TRUE) {
  set.seed(1) # Some ETS intervals are simulated.
  scores <- sapply(make_forecast_splits(name), function(split) {
    split$has_totals <- has_totals
    timing <- system.time(forecasts <- method(split))
    c(score_split(forecasts, split), seconds = timing[["user.self"]] + timing[["sys.self"]])
  })
  rowMeans(scores)
}

score_split <- function(forecasts, split) {
  y <- split$test$y
  errors <- y - forecasts$quantiles
  pinball_losses <- errors * (rep(crps_probs, each = length(y)) - (errors < 0))
  limits <- forecasts$quantiles[, match(interval_probs, crps_probs)]
  score_rows <- function(rows) score_intervals(y[rows], limits[rows, , drop = FALSE])
  totals <- vapply(split$total_rows, function(rows) sum(y[rows]), 1)
  total_scores <- score_intervals(totals, forecasts$total_limits %||% cbind(NA, NA))
  c(
    crps = 2 * mean(pinball_losses),
    score_rows(TRUE),
    early = score_rows(split$test$step <= split$horizon / 3)[["coverage"]],
    late = score_rows(split$test$step > 2 * split$horizon / 3)[["coverage"]],
    setNames(total_scores, paste0("total_", names(total_scores)))
  )
}

# `limits` has a lower and an upper column.
score_intervals <- function(y, limits) {
  below <- mean(y < limits[, 1])
  above <- mean(y > limits[, 2])
  c(coverage = 1 - below - above, below = below, above = above)
}

# A matrix of peers by scores. It does not depend on metatrees, so it can be cached.
score_forecast_peers <- function(name) {
  t(sapply(peer_methods, score_forecasts, name = name))
}

# `ours` and `peers` are lists, named by series, of the results of score_forecasts() and of
# score_forecast_peers(). The summaries leave out the panel.
tabulate_forecasts <- function(ours, peers) {
  ratios <- t(sapply(names(ours), function(name) ours[[name]][["crps"]] / peers[[name]][, "crps"]))
  colnames(ratios) <- c("CRPS over naive", "Over ETS")
  headings <- c(
    coverage = "90% coverage",
    below = "Below",
    above = "Above",
    early = "First third",
    late = "Last third",
    total_coverage = "Totals",
    total_below = "Totals below",
    total_above = "Totals above"
  )
  fractions <- select_scores(do.call(rbind, ours), headings)
  is_panel <- endsWith(names(ours), "_panel")
  table <- rbind(
    summarise_comparison(ratios[!is_panel, , drop = FALSE], fractions[!is_panel, , drop = FALSE]),
    cbind(floor_ratios(ratios), fractions)[is_panel, , drop = FALSE]
  )
  by_name("Series", table)
}

if (sys.nframe() == 0) {
  set_name <- match.arg(c(commandArgs(TRUE), "report")[1], names(forecast_sets))
  series_names <- setNames(nm = names(forecast_sets[[set_name]]))
  table <- tabulate_forecasts(
    lapply(series_names, score_forecasts),
    lapply(series_names, score_forecast_peers)
  )
  if (set_name == "report") write_section("forecasts", table) else print(table, digits = 3)
}
