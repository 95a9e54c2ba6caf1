# Accuracy and time on the UCI sets, on splits that no default was chosen on.
source("bench/report.R")
source("bench/problems.R")
source("bench/methods.R")

small <- c("boston", "concrete", "energy", "wine", "yacht")
methods <- c("metaforest", "dbarts", "ranger")
for (package in methods[-1]) {
  loadNamespace(package)
}

# A measure by method by problem array of means over the splits.
scores <- sapply(uci_names, simplify = "array", function(name) {
  splits <- if (name %in% small) {
    11:14
  } else if (name == "protein") {
    2
  } else {
    11
  }
  runs <- sapply(splits, simplify = "array", function(split) {
    set.seed(split)
    sapply(regression_methods[methods], score_regression, regression_problems[[name]](split))
  })
  rowMeans(runs, dims = 2)
})
crps <- t(scores["crps", , ])
time <- t(scores["seconds", , ])
table <- cbind(
  CRPS = crps[, "metaforest"],
  `Over the better peer's` = crps[, "metaforest"] / pmin(crps[, "dbarts"], crps[, "ranger"]),
  `90% coverage` = scores["coverage", "metaforest", ],
  Seconds = time[, "metaforest"],
  `Times faster than dbarts` = time[, "dbarts"] / time[, "metaforest"],
  `Than ranger` = time[, "ranger"] / time[, "metaforest"]
)
counted <- table[rownames(table) != "naval", ]
summaries <- rbind(
  `Geometric mean` = apply(counted, 2, geometric_mean),
  Median = apply(counted, 2, median)
)
summaries[, c("CRPS", "Seconds")] <- NA
write_section("uci", by_name("Set", rbind(table, summaries)))
