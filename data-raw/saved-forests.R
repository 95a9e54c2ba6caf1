# Writes tests/testthat/saved/format-N-forests.rds, where N is the installed package's format:
# small metaforest() fits with their outputs. Run it from the top of the repository, once for each
# format. It does not overwrite a fixture.
library(metatrees)
source("tests/testthat/helper-pinned-predictions.R")

# Adds a cluster id, a time, weights and a factor with 15 levels.
simulate_forest_data <- function(row_count, seed) {
  data <- simulate_pinned_data(row_count, seed)
  withr::local_seed(seed + 100)
  data$id <- sample(8, row_count, TRUE)
  data$day <- seq_len(row_count)
  data$frequency <- sample(1:4, row_count, TRUE)
  data$importance <- rexp(row_count)
  data$site <- factor(sample(letters[1:15], row_count, TRUE), letters[1:15])
  data
}

# Four typical rows, two beyond the training range, and two with missing predictors.
make_forest_newdata <- function(row_count = 8, seed = 2) {
  newdata <- simulate_forest_data(row_count, seed)
  newdata$a[5:7] <- c(1.6, -20, NA)
  newdata$b[c(5, 6, 8)] <- c(-4, 50, NA)
  newdata$day[5:6] <- c(70, 5000)
  newdata$f[8] <- NA
  newdata
}

fit_saved_forests <- function(row_count, tree_count, seed = 1) {
  data <- simulate_forest_data(row_count, seed)
  fit_forest <- function(formula, data, ...) {
    environment(formula) <- globalenv()
    suppressMessages(metaforest(formula, data, trees = tree_count, seed = seed, ...))
  }
  incomplete_data <- data
  incomplete_data$a[seq(2, row_count, 7)] <- NA
  incomplete_data$f[seq(3, row_count, 9)] <- NA
  incomplete_data$y[4] <- NA
  outlier_data <- data
  outlier_data$y[3] <- 1e6
  fit_response <- function(response) {
    fit_pinned_response(metaforest, response, data, trees = tree_count, seed = seed)
  }
  c(
    lapply(pinned_responses, fit_response),
    list(
      groups = fit_forest(y ~ a + b, data, groups = "id"),
      time = fit_forest(I(y + day / 10) ~ a + day, data, time = "day"),
      frequency_weights = fit_forest(flag ~ a + f, data, weights = frequency),
      importance_weights = fit_forest(y ~ a + b, data, weights = data$importance),
      many_levels = fit_forest(I(y + as.integer(site) %% 3) ~ a + site, data),
      missing_values = fit_forest(y ~ a + b + f, incomplete_data),
      outlier = fit_forest(y ~ a + b, outlier_data),
      supplied_leaf = fit_forest(y ~ a + b, data, leaf = normal_gamma_lm(0, 1, 2, 1)),
      neural_network = fit_forest(class ~ a + b, simulate_forest_data(max(row_count, 200), seed)),
      few_rows = fit_forest(y ~ a + b, data[1:7, ]),
      few_rows_binary = fit_forest(flag ~ a + b, data[1:7, ])
    )
  )
}

if (sys.nframe() == 0) {
  fits <- fit_saved_forests(row_count = 60, tree_count = 2)
  newdata <- make_forest_newdata()
  output_path <- sprintf("tests/testthat/saved/format-%d-forests.rds", fits[[1]]$format)
  stopifnot(!file.exists(output_path))
  outputs <- lapply(fits, compute_forest_outputs, newdata)
  saveRDS(list(fits = fits, newdata = newdata, outputs = outputs), output_path, compress = "xz")
}
