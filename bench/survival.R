# Survival curves beside Cox's model and ranger's survival forest. About 3 minutes.

source("bench/report.R")
for (part in c("data", "score", "simulate")) {
  source(paste0("bench/survival-", part, ".R"))
}

tables <- survival_tables()
methods <- list(
  forest = our_curves(metaforest),
  tree = our_curves(quick_tree),
  cox = cox_curves,
  ranger = ranger_curves
)
scores <- lapply(methods, function(method) t(sapply(tables, cross_validate, method = method)))
brier <- sapply(scores, function(score) score[, "brier"])
ratio <- brier[, "forest"] / pmin(brier[, "cox"], brier[, "ranger"])
none <- c(NA, NA, NA)
write_section(
  "survival",
  data.frame(
    Data = c(names(tables), "Geometric mean", "Median", "Worst"),
    Rows = c(vapply(tables, function(data) format(nrow(data), big.mark = ","), ""), "", "", ""),
    rbind(brier, matrix(NA, 3, 4)),
    `Forest / better peer` = c(ratio, geometric_mean(ratio), median(ratio), max(ratio)),
    `Forest's gap` = c(scores$forest[, "gap"], none),
    `Tree's gap` = c(scores$tree[, "gap"], none),
    check.names = FALSE
  )
)

cases <- expand.grid(Hazard = names(hazard_shapes), Model = c("forest", "tree"))
shares <- Map(as.character(cases$Model), as.character(cases$Hazard), f = function(model, shape) {
  rowMeans(sapply(
    1:5,
    interval_shares,
    fitter = list(forest = metaforest, tree = quick_tree)[[model]],
    shape = shape
  ))
})
shares <- do.call(rbind, unname(shares))
colnames(shares) <- c(
  "Below 5%",
  "Below 25%",
  "Above 75%",
  "Above 95%",
  "In 50% region",
  "In 90% region"
)
write_section("survival-intervals", cbind(cases, shares))
