# The public tables that no default was chosen on, beside version 0.1.0 and the peers.
source("bench/report.R")
source("bench/problems.R")
source("bench/methods.R")

set.seed(1)
index <- read.csv(file.path(tables_directory, "index.csv"), row.names = 1)
listed <- index[index$use == "report" & index$task == "regression", ]
score_on <- function(method, names, directory) {
  t(sapply(names, function(name) {
    problem <- listed_problem(name, directory)
    # dbarts fails on a table whose columns leave its first guess at the noise undefined.
    tryCatch(
      suppressWarnings(score_regression(regression_methods[[method]], problem)),
      error = function(error) {
        if (method == "dbarts") c(crps = NA, coverage = NA, seconds = NA) else stop(error)
      }
    )
  }))
}
score_both <- function(names, directory) {
  code <- bquote(.(score_on)("metaforest", .(names), .(directory)))
  do.call(both_versions, list(code))
}
ours <- score_both(rownames(listed), "regression")
large <- score_both(sub(".csv.gz", "", dir(file.path(tables_directory, "large"))), "large")

classes <- index[index$use == "report" & index$task == "classification", ]
log_loss <- sapply(rownames(classes), function(name) {
  mean(sapply(1:2, function(fold) {
    problem <- listed_problem(name, "classification", fold)
    suppressWarnings(score_classification(classification_methods$metaforest, problem))[[1]]
  }))
})

continuous <- vapply(
  rownames(listed),
  function(name) {
    support <- metaforest(y ~ ., listed_problem(name, "regression")$train, 1)$model$response$support
    length(c(support$point_masses, support$support_points)) == 0
  },
  TRUE
)
# One fold has 200 to 600 rows, so chance alone puts its coverage 0.01 to 0.02 from the truth.
coverage <- sapply(rownames(listed)[continuous], function(name) {
  mean(sapply(1:5, function(fold) {
    problem <- listed_problem(name, "regression", fold)
    suppressWarnings(score_regression(regression_methods$metaforest, problem))[["coverage"]]
  }))
})
distance <- abs(coverage - 0.9)
ratio <- function(new, old) ratio_summary(pmax(new / old, 0.5))
timing <- function(scores) ratio_summary(scores$new[, "seconds"] / scores$old[, "seconds"])
stored <- c("ranger", "dbarts", "ngboost", "catboost")
write_section(
  "tables",
  by_name(
    "Over 0.1.0",
    rbind(
      "CRPS, 39 tables" = ratio(ours$new[, "crps"], listed$metatrees_0.1.0),
      "Class log loss, 13 tables" = ratio(log_loss, classes$metatrees_0.1.0),
      "CRPS, 6 large tables" = ratio(large$new[, "crps"], large$old[, "crps"]),
      "Time, 39 tables" = timing(ours),
      "Time, 6 large tables" = timing(large)
    )
  )
)
write_section(
  "tables-calibration",
  measures(
    "Share of the 39 tables on which we beat every stored peer" = mean(
      ours$new[, "crps"] < apply(listed[stored], 1, min, na.rm = TRUE)
    ),
    "Tables whose response has no atoms" = sum(continuous),
    "Their 90% coverage over all five folds: mean" = mean(coverage),
    "Its distance from 0.90: mean" = mean(distance),
    "The same: median" = median(distance),
    "The same: worst" = max(distance),
    "The mean distance on fold 1 alone" = mean(abs(ours$new[continuous, "coverage"] - 0.9))
  )
)

against <- function(crps, seconds = NA) {
  c(
    ratio_summary(ours$new[, "crps"] / crps),
    `Times faster` = geometric_mean(seconds / ours$new[, "seconds"])
  )
}
peers <- sapply(c("ranger", "dbarts", "lightgbm"), function(method) {
  scores <- score_on(method, rownames(listed), "regression")
  against(scores[, "crps"], scores[, "seconds"])
})
peers <- cbind(
  peers,
  "ngboost (stored)" = against(listed$ngboost),
  "catboost (stored)" = against(listed$catboost)
)
write_section("tables-peers", by_name("Our CRPS over", t(peers)))
