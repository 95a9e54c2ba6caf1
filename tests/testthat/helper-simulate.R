# Training and test rows with five uniform predictors. `draw_response(x, row_count)` gives `y`.
simulate_train_test <- function(draw_response, row_count = 1000, test_row_count = 1000, seed = 1) {
  data <- simulate_friedman_data(row_count + test_row_count, 5, seed)
  data$y <- withr::with_seed(seed + 1000, draw_response(data, row_count + test_row_count))
  list(train = data[seq_len(row_count), ], test = data[-seq_len(row_count), ])
}

predict_with_forest <- function(data, ..., seed = 1) {
  predictive(metaforest(y ~ ., data$train, ..., seed = seed), data$test)
}

# The probability integral transform, uniform within any jump of the cdf (Brockwell, 2007).
compute_randomised_pit <- function(pred, y) {
  left_limit <- cdf(pred, y - 1e-9 * pmax(abs(y), 1))
  left_limit + withr::with_seed(1, runif(length(y))) * (cdf(pred, y) - left_limit)
}

compute_central_coverage <- function(pred, y, level = 0.9) {
  mean(abs(compute_randomised_pit(pred, y) - 0.5) < level / 2)
}

compute_rms <- function(x) sqrt(mean(x^2))
