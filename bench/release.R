# Accuracy and fitting time beside version 0.2.0, from the library named by METATREES_RELEASE, and
# accuracy beside the peers' stored scores. About 14 minutes on two cores.
source("bench/report.R")
source("bench/problems.R")

index <- read.csv(file.path(tables_directory, "index.csv"), row.names = 1)
index <- index[index$use == "report", ]

# Runs in a process of its own. Returns a matrix of scores and seconds for each kind of response.
score_version <- function(tasks) {
  for (file in c("report", "problems", "methods", "survival-data", "survival-score")) {
    source(paste0("bench/", file, ".R"))
  }
  seconds <- 0
  fit_timed <- function(...) {
    seconds <<- seconds + cpu_seconds(fit <- suppressWarnings(metatrees::metaforest(...)))
    fit
  }
  # Each of `items` gives a row: the mean of its scores, and the time of its fits.
  score_each <- function(items, compute_scores) {
    t(sapply(items, function(item) {
      seconds <<- 0
      c(score = mean(suppressWarnings(compute_scores(item))), seconds = seconds)
    }))
  }
  score_table <- function(name) {
    sapply(1:5, function(fold) {
      problem <- listed_problem(name, tasks[[name]], fold)
      if (tasks[[name]] == "regression") {
        score_regression(run_metatrees(fit_timed), problem)[["crps"]]
      } else {
        predict_classes <- function(problem) {
          predict(fit_timed(y ~ ., problem$train), problem$test, type = "prob")
        }
        score_classification(predict_classes, problem)[["log_loss"]]
      }
    })
  }
  fit_timed(dist ~ speed, cars)
  first_fold_crps <- c()
  list(
    regression = score_each(names(which(tasks == "regression")), function(name) {
      scores <- score_table(name)
      first_fold_crps[name] <<- scores[1]
      scores
    }),
    everyday = score_each(everyday_tables, function(problem) {
      sapply(1:3, function(split) {
        score_regression(run_metatrees(fit_timed), problem(split))[["crps"]]
      })
    }),
    classification = score_each(names(which(tasks == "classification")), score_table),
    survival = score_each(survival_tables(), function(data) {
      cross_validate(our_curves(fit_timed), data)[["brier"]]
    }),
    first_fold_crps = first_fold_crps
  )
}

release_library <- Sys.getenv("METATREES_RELEASE")
stopifnot(utils::packageVersion("metatrees", release_library) == "0.2.0")
libraries <- list(new = .libPaths(), old = c(release_library, .libPaths()))
processes <- lapply(libraries, function(libraries) {
  tasks <- setNames(index$task, rownames(index))
  callr::r_bg(score_version, list(tasks), libpath = libraries, stdout = NULL, stderr = NULL)
})
results <- lapply(processes, function(process) process$wait()$get_result())

compare_versions <- function(kind, column) {
  ratios <- results$new[[kind]][, column] / results$old[[kind]][, column]
  c(ratio_summary(pmax(ratios, 0.5)), `Geometric mean, not floored` = geometric_mean(ratios))
}
write_section(
  "release",
  by_name(
    "Over 0.2.0",
    rbind(
      "CRPS, 39 tables" = compare_versions("regression", "score"),
      "CRPS, 16 everyday tables" = compare_versions("everyday", "score"),
      "Class log loss, 13 tables" = compare_versions("classification", "score"),
      "Survival Brier score, 7 tables" = compare_versions("survival", "score"),
      "Fitting time, 39 tables" = compare_versions("regression", "seconds"),
      "Fitting time, 16 everyday tables" = compare_versions("everyday", "seconds"),
      "Fitting time, 13 tables of classes" = compare_versions("classification", "seconds"),
      "Fitting time, 7 survival tables" = compare_versions("survival", "seconds")
    )
  ),
  digits = 4
)

published <- read.csv(file.path(tables_directory, "published.csv"))
compute_mean_crps <- function(name) {
  mean(sapply(1:5, function(fold) {
    problem <- listed_problem(name, "regression", fold)
    fit <- suppressMessages(metaforest(y ~ ., problem$train, threads = 2, seed = fold))
    assess(suppressWarnings(predictive(fit, problem$test)))$crps
  }))
}
published$crps <- sapply(published$name, compute_mean_crps)

crps <- results$new$first_fold_crps
peers <- index[names(crps), c("ranger", "dbarts", "ngboost", "catboost")]
compare_with_peer <- function(crps, peer) {
  c(ratio_summary(pmax(crps / peer, 0.5)), `Tables lost` = sum(crps > peer, na.rm = TRUE))
}
ratios <- cbind(
  sapply(peers, compare_with_peer, crps = crps),
  Ashlar = compare_with_peer(published$crps, published$ashlar_crps)
)
write_section("release-peers", by_name("Our CRPS over", t(ratios)))
