# The time of effects beside that of the fit, and the time and error of contributions.

source("bench/report.R")
source("bench/effect-problems.R")

cases <- expand.grid(
  kind = c("linear", "nonlinear", "classes", "counts"),
  n = c(200, 2000),
  model = c("metaforest", "metatree"),
  stringsAsFactors = FALSE
)
effects <- Map(
  function(kind, n, model) {
    d <- draw_study(kind, n, 1)
    leaf <- if (kind == "counts") "poisson"
    # In turn, so that a slow spell of the machine touches all three alike.
    once <- function() {
      c(
        seconds(fit <- match.fun(model)(y ~ ., d, leaf = leaf, seed = 1), 1),
        seconds(average_effect(fit, "chosen"), 1),
        seconds(average_effect(fit, "dose", -0.6, 0.6), 1)
      )
    }
    times <- cbind(once())
    if (times[1] < 1) {
      times <- cbind(times, replicate(6, once()))
    }
    data.frame(
      Fit = model,
      Rows = as.character(n),
      Response = kind,
      "Fit, s" = median(times[1, ]),
      "Effect of a level, in fits" = median(times[2, ] / times[1, ]),
      "Of a number" = median(times[3, ] / times[1, ]),
      check.names = FALSE
    )
  },
  cases$kind,
  cases$n,
  cases$model
)
write_section("effects-speed", do.call(rbind, effects))

set.seed(1)
x <- as.data.frame(matrix(runif(1100 * 20), 1100))
tables <- list(
  Friedman = transform(
    x,
    y = 10 * sin(pi * V1 * V2) + 20 * (V3 - 0.5)^2 + 10 * V4 + 5 * V5 + rnorm(1100)
  ),
  "Ames, log price" = local({
    ames <- as.data.frame(modeldata::ames)[sample(2930, 1100), ]
    strength <- sapply(ames, function(column) {
      if (length(unique(column)) > 1) summary(lm(log(ames$Sale_Price) ~ column))$r.squared else 0
    })
    cbind(ames[order(-strength)[2:21]], y = log(ames$Sale_Price))
  })
)
explained <- Map(
  function(name, model) {
    d <- tables[[name]]
    fit <- match.fun(model)(y ~ ., d[-(1:100), ], seed = 1)
    explain <- function(...) suppressWarnings(contributions(fit, ...))
    withr::local_options(metatrees.threads = 2)
    time <- seconds(parts <- explain(d[1:100, ]), 3)
    errors <- (parts[1:10, ] -
      explain(d[1:10, ], tolerance = 0.0015)) /
      sd(d$y)
    data.frame(
      Data = name,
      Fit = model,
      Seconds = time,
      "RMS error, %" = 100 * sqrt(mean(errors^2)),
      "Largest, %" = 100 * max(abs(errors)),
      check.names = FALSE
    )
  },
  rep(names(tables), 2),
  rep(c("metaforest", "metatree"), each = 2)
)
write_section("contributions", do.call(rbind, explained))
