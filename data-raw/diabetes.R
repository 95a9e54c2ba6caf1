# Builds data/diabetes.rda. Run from the top of the repository; R/data.R gives the credit.
diabetes <- read.csv("data-raw/diabetes.csv")
diabetes$sex <- factor(diabetes$sex)
diabetes$set <- factor(diabetes$set, c("train", "test"))
save(diabetes, file = "data/diabetes.rda", compress = "bzip2", version = 2)
