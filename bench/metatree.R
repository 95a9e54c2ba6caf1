# How well and how fast metatree()'s chains agree. Arguments pick parts: mixing, efficiency, crps.

source("bench/report.R")
source("bench/problems.R")
parts <- commandArgs(TRUE)
wanted <- function(part) length(parts) == 0 || part %in% parts
old_library <- Sys.getenv("METATREES_OLD")

# The value of fun(...) under version 0.1.0.
in_old_version <- function(fun, ...) callr::r(fun, list(...), libpath = c(old_library, .libPaths()))

small <- list(
  diabetes = list(progression ~ . - set, diabetes[diabetes$set == "train", ]),
  airquality = list(Ozone ~ ., airquality[!is.na(airquality$Ozone), ]),
  quakes = list(stations ~ ., quakes),
  iris = list(Species ~ ., iris),
  birthwt = list(bwt ~ . - low, MASS::birthwt),
  Pima.tr = list(type ~ ., MASS::Pima.tr)
)

# Each shown split's probability, named by the features and sides on the way to it.
split_probabilities <- function(fit) {
  nodes <- map_tree(fit)$nodes
  path <- nodes$feature
  for (i in seq_along(path)[-1]) {
    parent <- nodes$parent[i]
    path[i] <- paste(path[parent], i == parent + 1, path[i])
  }
  stats::setNames(nodes$probability, path)[!nodes$leaf]
}

measure_mixing <- function(problem, seeds) {
  runs <- lapply(seeds, function(seed) {
    time <- system.time(fit <- metatree(problem[[1]], problem[[2]], threads = 2, seed = seed))
    pred <- predictive(fit, head(problem[[2]], 1000))
    classes <- is.factor(predict(fit, problem[[2]][1, ]))
    c(
      summary(fit)[c("rhat", "ess")],
      list(
        seconds = time[["elapsed"]],
        chains = summary(fit)$control$chains,
        median = if (classes) NA else median(pred),
        sd = if (classes) NA else sqrt(variance(pred)),
        splits = split_probabilities(fit)
      )
    )
  })
  each <- function(name) vapply(runs, `[[`, 1, name)
  worst_pair <- function(gap) max(combn(runs, 2, function(pair) gap(pair[[1]], pair[[2]])))
  data.frame(
    Chains = max(each("chains")),
    `R-hat` = sprintf("%.3f", max(each("rhat"))),
    `Effective size` = round(min(each("ess"))),
    Seconds = max(each("seconds")),
    Medians = worst_pair(function(a, b) sqrt(mean(((a$median - b$median) / a$sd)^2))),
    Splits = worst_pair(function(a, b) {
      max(0, abs(a$splits - b$splits[names(a$splits)]), na.rm = TRUE)
    }),
    check.names = FALSE
  )
}

if (wanted("mixing")) {
  set.seed(1)
  houses <- package_data("Sacramento", "modeldata")
  large <- list(
    Boston = list(medv ~ ., MASS::Boston),
    `Sacramento, price` = list(price ~ ., houses),
    `Sacramento, log price` = list(log(price) ~ ., houses),
    concrete = list(y ~ ., do.call(rbind, uci_problem("concrete")(1))),
    `Friedman, 20,000 by 10` = list(y ~ ., friedman(10)(20000))
  )
  rows <- c(lapply(small, measure_mixing, 1:5), lapply(large, measure_mixing, 1:3))
  write_section("mixing", cbind(Data = names(rows), do.call(rbind, rows)))
}

# Unmixed chains show about one effective draw each however short they are, so a setting counts only
# if its median R-hat is under 1.1, or else if it is among the longest.
draws_per_second <- function(problem, settings = list(), split_prob = NULL, always = TRUE) {
  arguments <- list(problem[[1]], problem[[2]], threads = 1)
  arguments$control <- do.call(metatrees::mcmc_control, settings)
  arguments$prior <- if (!is.null(split_prob)) metatrees::tree_prior(split_prob = split_prob)
  metatrees::metatree(mpg ~ wt, mtcars) # Loads the code.
  runs <- sapply(1:3, function(seed) {
    time <- system.time(fit <- do.call(metatrees::metatree, c(arguments, seed = seed)))
    trace <- posterior::extract_variable_matrix(posterior::as_draws(fit), "log_likelihood")
    c(posterior::rhat(trace), posterior::ess_bulk(trace), sum(time[1:2]))
  })
  if (always || median(runs[1, ]) < 1.1) sum(runs[2, ]) / sum(runs[3, ]) else 0
}

if (wanted("efficiency") && nzchar(old_library)) {
  # Burn-in, draws, chains and temperatures.
  settings <- list(
    list(100, 50, 8, 1),
    list(500, 2000, 4, 1),
    list(200, 600, 4, 4),
    list(200, 600, 4, 10),
    list(1000, 8000, 4, 1)
  )
  rows <- lapply(small, function(problem) {
    old <- max(vapply(
      seq_along(settings),
      function(i) in_old_version(draws_per_second, problem, settings[[i]], always = i > 3),
      1
    ))
    now <- c(draws_per_second(problem), draws_per_second(problem, split_prob = 0.75))
    data.frame(old, now[1], now[1] / old, now[2], now[2] / old)
  })
  table <- do.call(rbind, rows)
  names(table) <- c("0.1.0", "Default", "Gain", "`split_prob = 0.75`", "Gain with that")
  table <- rbind(table, `Geometric mean` = lapply(table, geometric_mean))
  table <- by_name("Data", table)
  write_section("efficiency", table)
}

table_crps <- function(file) {
  data <- read.csv(file, na.strings = "", stringsAsFactors = TRUE)
  test <- data[data$fold == 1, ]
  fit <- metatrees::metatree(y ~ . - fold, data[data$fold != 1, ], threads = 2, seed = 1)
  probs <- 1:99 / 100
  errors <- t(test$y - quantile(suppressWarnings(metatrees::predictive(fit, test)), probs))
  2 * mean(pmax(errors * probs, errors * (probs - 1)))
}

if (wanted("crps") && nzchar(old_library)) {
  directory <- Sys.getenv("METATREES_TABLES", "../shared/tables")
  index <- read.csv(file.path(directory, "index.csv"))
  names <- index$name[index$task == "regression" & index$use == "report"]
  files <- file.path(directory, "regression", paste0(names, ".csv.gz"))
  old <- vapply(files, function(file) in_old_version(table_crps, file), 1)
  ratios <- pmax(vapply(files, table_crps, 1) / old, 0.5)
  write_section(
    "tree-crps",
    measures(
      Tables = length(ratios),
      `Geometric mean` = geometric_mean(ratios),
      Median = median(ratios),
      Worst = max(ratios)
    )
  )
}
