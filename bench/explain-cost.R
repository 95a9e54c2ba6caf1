# The time of contributions() for 100 rows and of average_effect(), beside version 0.2.0. About 2
# minutes.

source("bench/report.R")
source("bench/versions.R")

# Meta-trees have 400 draws in both versions.
measure_explanations <- function(case) {
  simulate_study <- function(row_count) {
    data <- uniform_predictors(row_count, 9)
    data$treatment <- factor(runif(row_count) < plogis(2 * data$x1 - 1))
    data$y <- friedman_mean(data) + 2 * (data$treatment == "TRUE") + rnorm(row_count)
    data
  }
  set.seed(1)
  houses <- as.data.frame(package_data("Sacramento", "modeldata"))
  tables <- list(
    "1,000 x 10" = simulate_study(1100),
    "10,000 x 10" = simulate_study(10100),
    "Sacramento" = data.frame(
      houses[setdiff(names(houses), c("price", "baths"))],
      treatment = factor(houses$baths > 2),
      y = houses$price
    )[sample(nrow(houses)), ]
  )
  fit_functions <- list(
    metaforest = function(data) metaforest(y ~ ., data, seed = 1),
    metatree = function(data) metatree(y ~ ., data, control = mcmc_control(100, 100, 4), seed = 1)
  )
  model <- sub(",.*", "", case)
  data <- tables[[sub("^\\w+, ", "", case)]]
  # The first effect of a process loads packages.
  average_effect(fit_functions[[model]](tables[[1]][1:50, ]), "treatment")
  fit <- fit_functions[[model]](data[-(1:100), ])
  c(
    `contributions(), s` = measure_cpu_seconds(shap <- contributions(fit, data[1:100, ])),
    `Its standard error, %` = 100 * sqrt(mean(attr(shap, "error")^2)) / sd(data$y),
    `average_effect(), s` = measure_cpu_seconds(effect <- average_effect(fit, "treatment")),
    `Its width, %` = 100 * (effect$upper - effect$lower) / sd(data$y)
  )
}

cases <- paste0(
  rep(c("metaforest, ", "metatree, "), each = 3),
  c("1,000 x 10", "10,000 x 10", "Sacramento")
)
write_section(
  "explain-cost",
  tabulate_version_ratios(measure_cases(cases, measure_explanations), "Fit")
)
