# Random intercepts, beside lmer() and glmer() with the same formula.
# `Rscript bench/groups.R tune` prints the scores of the data sets that defaults may be chosen on.
source("bench/report.R")
source("bench/comparison.R")
source("bench/group-problems.R")

# Methods ------------------------------------------------------------------------------------------

# A method takes a split from make_group_splits(). For each test row it returns the `mean`, and the
# probabilities of a response `below` the observed one and `at_most` that.

predict_metaforest <- function(split) {
  pred <- predictive(metaforest(split$formula, split$train, seed = 1), split$test)
  y <- split$test$y
  if (split$family == "binomial") {
    probability <- probabilities(pred)[, "TRUE"]
    return(list(
      mean = probability,
      below = y * (1 - probability),
      at_most = 1 - (1 - y) * probability
    ))
  }
  list(mean = mean(pred), below = cdf(pred, y - 1e-9 * pmax(abs(y), 1)), at_most = cdf(pred, y))
}

# Integrates over a normal approximation to each row's linear predictor.
predict_mixed_model <- function(split, node_count = 200) {
  fit <- if (split$family == "gaussian") {
    lme4::lmer(split$formula, split$train)
  } else {
    lme4::glmer(split$formula, split$train, family = split$family)
  }
  scores <- predict_linear_predictor(fit, split$test)
  means <- family(fit)$linkinv(scores$mean + outer(scores$sd, qnorm(ppoints(node_count))))
  compute_cdf <- function(y) {
    values <- switch(
      split$family,
      gaussian = pnorm(y, means, sigma(fit)),
      poisson = ppois(y, means),
      binomial = pbinom(y, 1, means)
    )
    rowMeans(matrix(values, length(y)))
  }
  y <- as.double(split$test$y)
  list(
    mean = rowMeans(means),
    below = compute_cdf(y - (split$family != "gaussian")),
    at_most = compute_cdf(y)
  )
}

# The `mean` and `sd` at each row of `test`. The variance adds that of the fixed effects, and each
# intercept's: conditional for a seen level, and from the prior for a new one. It ignores their
# correlations.
predict_linear_predictor <- function(fit, test) {
  design <- model.matrix(lme4::nobars(formula(fit)), test)[, names(lme4::fixef(fit)), drop = FALSE]
  means <- c(design %*% lme4::fixef(fit))
  variances <- rowSums((design %*% as.matrix(vcov(fit))) * design)
  intercepts <- lme4::ranef(fit, condVar = TRUE)
  for (term in names(intercepts)) {
    levels <- do.call(paste, c(test[all.vars(str2lang(term))], sep = ":"))
    indices <- match(levels, rownames(intercepts[[term]]))
    prior_variance <- c(lme4::VarCorr(fit)[[term]])
    means <- means + ifelse(is.na(indices), 0, intercepts[[term]][indices, 1])
    variances <- variances +
      ifelse(is.na(indices), prior_variance, attr(intercepts[[term]], "postVar")[indices])
  }
  list(mean = means, sd = sqrt(variances))
}

# Scores -------------------------------------------------------------------------------------------

# The scores of `method` on the problem `name`, over the test rows of all its splits, with the
# prefix `seen_` or `new_`. `rmse` is against the response, and `true_rmse` against a simulation's
# true mean. `below` and `above` are the tails of the 90% interval. A response with a point mass
# counts in a tail by the part of that mass which is there, so each should be 0.05 for classes too.
score_groups <- function(name, method = predict_metaforest, seed = 1) {
  splits <- make_group_splits(name, seed)
  timing <- system.time(predictions <- lapply(splits, function(split) data.frame(method(split))))
  predictions <- do.call(rbind, predictions)
  test <- do.call(rbind, lapply(splits, `[[`, "test"))
  score_rows <- function(rows, prefix) {
    scores <- score_predictions(predictions[rows, ], test[rows, ])
    setNames(scores, paste0(prefix, names(scores)))
  }
  c(
    score_rows(!test$is_new, "seen_"),
    score_rows(test$is_new, "new_"),
    seconds = (timing[["user.self"]] + timing[["sys.self"]]) / length(splits)
  )
}

score_predictions <- function(predictions, test) {
  compute_rmse <- function(target) sqrt(mean((predictions$mean - target)^2))
  # The distribution function of the randomised probability integral transform.
  compute_fraction_below <- function(probability) {
    masses <- pmax(predictions$at_most - predictions$below, .Machine$double.xmin)
    mean(punif((probability - predictions$below) / masses))
  }
  below <- compute_fraction_below(0.05)
  above <- 1 - compute_fraction_below(0.95)
  c(
    rmse = compute_rmse(test$y),
    true_rmse = compute_rmse(test$true_mean %||% NA),
    coverage = 1 - below - above,
    below = below,
    above = above
  )
}

# It does not depend on metatrees, so it can be cached.
score_group_peer <- function(name, seed = 1) score_groups(name, predict_mixed_model, seed)

# `ours` and `peers` are lists, named by problem, of the results of score_groups() and of
# score_group_peer().
tabulate_groups <- function(ours, peers) {
  peers <- do.call(rbind, peers[names(ours)])
  ours <- do.call(rbind, ours)
  ratio_headings <- c(
    seen_rmse = "RMSE over lme4's, seen",
    new_rmse = "New",
    if (!anyNA(ours[, "seen_true_rmse"])) c(seen_true_rmse = "Seen, against the true mean")
  )
  fraction_headings <- c(
    seen_coverage = "90% coverage, seen",
    seen_below = "Below, seen",
    seen_above = "Above, seen",
    new_coverage = "90% coverage, new",
    new_below = "Below, new",
    new_above = "Above, new"
  )
  by_name(
    "Data",
    summarise_comparison(
      select_scores(ours / peers, ratio_headings),
      select_scores(ours, fraction_headings)
    )
  )
}

compare_group_set <- function(set_name, seed = 1) {
  problem_names <- setNames(nm = names(group_sets[[set_name]]))
  tabulate_groups(
    lapply(problem_names, score_groups, seed = seed),
    lapply(problem_names, score_group_peer, seed = seed)
  )
}

if (sys.nframe() == 0) {
  if (identical(commandArgs(TRUE), "tune")) {
    print(compare_group_set("tune"), digits = 3)
  } else {
    write_section("groups", compare_group_set("report"))
    # Defaults may be chosen on the simulations with other seeds.
    write_section("groups-simulated", compare_group_set("simulations", seed = 100))
  }
}
