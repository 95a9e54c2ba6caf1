# Counts, and the shapes of regions. Each figure is a mean over five simulated data sets.
source("bench/report.R")
source("bench/problems.R")
over_seeds <- function(problem, score) rowMeans(sapply(111:115, function(s) score(problem(s))))

counts <- function(draw) {
  simulated_problem(with_response(10, function(x, n) draw(n, exp(friedman_mean(x) / 6 - 1))), 2000)
}

# The number of rounds is chosen by cross-validation.
boosted_rate <- function(problem) {
  settings <- list(
    objective = "poisson",
    learning_rate = 0.05,
    num_leaves = 8,
    num_threads = 1,
    verbose = -1
  )
  data <- function() lightgbm::lgb.Dataset(as.matrix(problem$train[1:10]), label = problem$train$y)
  rounds <- lightgbm::lgb.cv(settings, data(), 2000, 5, early_stopping_rounds = 30)$best_iter
  predict(lightgbm::lgb.train(settings, data(), rounds), as.matrix(problem$test[1:10]))
}

score_counts <- function(problem) {
  y <- problem$test$y
  forest <- metaforest(y ~ ., problem$train, leaf = "poisson")
  glm <- suppressWarnings(MASS::glm.nb(y ~ ., problem$train))
  -c(
    metaforest = mean(density(predictive(forest, problem$test), y, log = TRUE)),
    glm.nb = mean(dnbinom(y, glm$theta, mu = predict(glm, problem$test, "response"), log = TRUE)),
    lightgbm = mean(dpois(y, boosted_rate(problem), log = TRUE))
  )
}

scores <- rbind(
  Poisson = over_seeds(counts(rpois), score_counts),
  Overdispersed = over_seeds(counts(function(n, mu) rnbinom(n, 2, mu = mu)), score_counts)
)
write_section("counts", data.frame(Counts = rownames(scores), scores))

pieces <- over_seeds(simulations$friedman_10, function(problem) {
  region <- hd_region(predictive(metaforest(y ~ ., problem$train), problem$test))
  c(mean(table(region$row) == 1), mean(covers(region, problem$test$y)))
})

branches <- over_seeds(simulations$two_branches, function(problem) {
  ours <- assess(predictive(metaforest(y ~ ., problem$train), problem$test), level = 0.9)
  peer <- ranger::ranger(y ~ ., problem$train, quantreg = TRUE, mtry = 3)
  limits <- predict(peer, problem$test, type = "quantiles", quantiles = c(0.05, 0.95))$predictions
  c(mean(ours$width) / mean(limits[, 2] - limits[, 1]), mean(ours$covered))
})

two_outcomes <- simulated_problem(function(n) {
  x <- uniform_predictors(n, 5)
  noise <- matrix(rnorm(2 * n), n) %*% chol(matrix(c(1, 0.8, 0.8, 1), 2))
  cbind(x, y1 = 3 * sin(5 * x$x1) + noise[, 1], y2 = 4 * x$x2 * (x$x3 > 0.5) + noise[, 2])
})
joint <- over_seeds(two_outcomes, function(problem) {
  pred <- predictive(metaforest(cbind(y1, y2) ~ ., problem$train), problem$test)
  side <- function(outcome) quantile(marginal(pred, outcome), c(0.025, 0.975)) %*% c(-1, 1)
  ours <- assess(pred, level = 0.9)
  c(mean(ours$width) / mean(side("y1") * side("y2")), mean(ours$covered))
})

table <- rbind(
  "Friedman's function: share of 95% regions in one piece" = pieces,
  "Two branches: length of the 90% region over ranger's interval" = branches,
  "Two outcomes, correlation 0.8: area of the 90% region over a box of 95% intervals" = joint
)
write_section(
  "regions",
  data.frame(Measure = rownames(table), Value = table[, 1], Coverage = table[, 2])
)
