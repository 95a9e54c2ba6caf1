# Installs the package and runs the diabetes analysis.
source("tools/install.R")
library(metatrees)

patients <- split(diabetes, diabetes$set)
fit <- metatree(progression ~ . - set, patients$train, seed = 1)
print(fit)
pred <- predictive(fit, patients$test)
print(hd_region(pred[1:5], level = 0.95))
print(colMeans(assess(pred, level = 0.95)))
