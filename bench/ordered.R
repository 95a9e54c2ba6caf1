# Log loss on ordered responses, by five folds. About a minute.

source("bench/report.R")

ranked <- function(data, response, without = NULL) {
  data <- stats::na.omit(data[setdiff(names(data), without)])
  data$y <- droplevels(as.ordered(data[[response]]))
  droplevels(data[names(data) != response])
}
repeated <- function(data, count) {
  data[rep(seq_len(nrow(data)), data[[count]]), names(data) != count]
}
set.seed(1)
diamonds <- as.data.frame(ggplot2::diamonds[sample(53940, 1500), ])
survey <- transform(MASS::survey, Exer = factor(Exer, c("None", "Some", "Freq")))
tables <- list(
  housing = ranked(repeated(MASS::housing, "Freq"), "Sat"),
  `diamonds, cut` = ranked(diamonds, "cut"),
  `diamonds, clarity` = ranked(diamonds, "clarity"),
  `pbc, stage` = ranked(survival::pbc[1:312, ], "stage", c("id", "time", "status", "chol", "trig")),
  `nwtco, stage` = ranked(survival::nwtco, "stage", c("seqno", "in.subcohort")),
  `gbsg, grade` = ranked(survival::gbsg, "grade", "pid"),
  `stagec, gleason` = ranked(
    transform(rpart::stagec, gleason = pmin(pmax(gleason, 4), 9)),
    "gleason"
  ),
  `survey, exercise` = ranked(survey[c("Exer", "Sex", "Pulse", "Height", "Age")], "Exer")
)

ours <- function(fitter, ordered) {
  function(train, test) {
    train$y <- factor(train$y, levels(train$y), ordered = ordered)
    predict(fitter(y ~ ., train, seed = 1), test, type = "prob")
  }
}
quick_tree <- function(...) metatree(..., control = mcmc_control(300, 100))
methods <- list(
  Forest = ours(metaforest, TRUE),
  `Forest, unordered` = ours(metaforest, FALSE),
  Tree = ours(quick_tree, TRUE),
  `Tree, unordered` = ours(quick_tree, FALSE),
  polr = function(train, test) {
    start <- c(
      numeric(ncol(model.matrix(y ~ ., train)) - 1),
      qlogis(head(cumsum(proportions(table(train$y))), -1))
    )
    predict(
      MASS::polr(y ~ ., train, start = start, control = list(maxit = 1000)),
      test,
      type = "probs"
    )
  }
)

losses <- t(sapply(tables, function(data) {
  numbers <- vapply(data, is.numeric, TRUE)
  data[numbers] <- lapply(data[numbers], function(x) c(scale(x)))
  set.seed(1)
  fold <- sample(rep_len(1:5, nrow(data)))
  sapply(methods, function(method) {
    right <- lapply(1:5, function(k) {
      test <- data[fold == k, ]
      method(data[fold != k, ], test)[cbind(seq_len(nrow(test)), test$y)]
    })
    -mean(log(pmax(unlist(right), 1e-15)))
  })
}))
ratios <- cbind(
  `Forest / unordered` = losses[, 1] / losses[, 2],
  `Forest / polr` = losses[, 1] / losses[, 5],
  `Tree / unordered` = losses[, 3] / losses[, 4]
)
summaries <- apply(ratios, 2, function(ratio) c(geometric_mean(ratio), median(ratio), max(ratio)))
write_section(
  "ordered",
  data.frame(
    Data = c(names(tables), "Geometric mean", "Median", "Worst"),
    rbind(losses[, c(1, 3, 5)], matrix(NA, 3, 3)),
    rbind(ratios, summaries),
    check.names = FALSE
  )
)
