# Real tables with zeros, skew, caps and short scales, beside version 0.1.0 and ranger.
source("bench/report.R")
source("bench/problems.R")
source("bench/methods.R")

crps <- both_versions(sapply(everyday_tables, function(problem) {
  mean(sapply(1:3, function(split) {
    suppressWarnings(score_regression(regression_methods$metaforest, problem(split)))[["crps"]]
  }))
}))
ranger <- sapply(everyday_tables, function(problem) {
  mean(sapply(1:3, function(split) {
    score_regression(regression_methods$ranger, problem(split))[[1]]
  }))
})
ratios <- cbind(`Over 0.1.0` = crps$new / crps$old, `Over ranger` = crps$new / ranger)
summaries <- cbind(CRPS = NA, apply(ratios, 2, ratio_summary))
write_section("everyday", by_name("Table", rbind(cbind(CRPS = crps$new, ratios), summaries)))
