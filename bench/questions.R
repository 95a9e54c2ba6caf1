# The time of each question to a forest, over version 0.1.0's.
source("bench/report.R")
source("bench/problems.R")
source("bench/methods.R")

times <- both_versions({
  names <- c("boston", "kin8nm", "houses", "wine_quality", "bike_sharing_demand")
  by_table <- sapply(names, function(name) {
    problem <- listed_problem(name, "regression")
    fit <- metaforest(y ~ ., problem$train, seed = 1)
    new <- problem$test[rep_len(seq_len(nrow(problem$test)), 1000), ]
    c(
      Means = cpu_seconds(predict(fit, new[rep(1:1000, 4), ])),
      Intervals = cpu_seconds(predict(fit, new[rep(1:1000, 2), ], interval = "prediction")),
      `99 quantiles` = cpu_seconds(quantile(predictive(fit, new), probs)),
      "`assess()`" = cpu_seconds(assess(predictive(fit, new)))
    )
  })
  protein <- regression_problems$protein(2)
  fit <- metaforest(y ~ ., protein$train, seed = 1)
  one_row <- cpu_seconds(
    for (i in 1:100) {
      predict(fit, protein$test[i, ], interval = "prediction")
    }
  )
  list(by_table = by_table, one_row = one_row)
})
table <- rbind(
  t(apply(times$new$by_table / times$old$by_table, 1, ratio_summary)),
  "One row with an interval, from the protein forest" = c(
    times$new$one_row / times$old$one_row,
    NA,
    NA
  )
)
write_section("questions", by_name("Time over 0.1.0's", table))
