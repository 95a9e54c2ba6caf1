# Fitting rotterdam and predicting its curves, beside ranger's defaults. About 2 minutes.

source("bench/report.R")
source("bench/survival-data.R")
library(survival)

data <- survival_tables()$rotterdam
ours <- seconds({
  fit <- metaforest(Surv(time, event) ~ ., data, seed = 1)
  survival_at(predictive(fit, data[1:500, ]), 1:100 * 50)
})
theirs <- seconds({
  fit <- ranger::ranger(Surv(time, event) ~ ., data, num.threads = 1, seed = 1, verbose = FALSE)
  predict(fit, data[1:500, ], num.threads = 1, verbose = FALSE)
})
write_section(
  "survival-speed",
  measures(
    `metaforest(), seconds` = ours,
    `ranger, seconds` = theirs,
    `Times faster` = theirs / ours
  )
)
